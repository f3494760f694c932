"""Searching a video's frames in part: where the picture changed, and near what was seen.

The parts are cut from the tiles of the whole search, so what is found in them is what that would find there.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from threading import Event
from typing import Any

import numpy as np

from gradet.detections import Detections
from gradet.detector import Detector, Effort
from gradet.engine import tiles as tile
from gradet.engine.candidates import HEIGHT, WIDTH, X, Y
from gradet.engine.pyramid import GREY, LEVEL, Pyramid
from gradet.engine.pyramid import HEIGHT as ROWS
from gradet.engine.pyramid import WIDTH as COLUMNS
from gradet.engine.search import Engine, Scope
from gradet.engine.suppression import ONE_OBJECT, suppress
from gradet.model.effort import stricter

_LEAST_PIXELS = 600_000  # in a smaller frame, planning costs much of what it saves
_BLOCK = 12  # lanes across and down
_BANDS, _PAUSE = 10, 6  # what has not changed is swept in so many parts, which are so many frames apart
_SIEVE_SLACK, _VERIFIER_SLACK = 0.5, 1.0  # of that sweep, in octaves of each stage's leniency and in log-odds
_OCTAVE = 3  # in which frames are compared
_CHANGE = 3 * LEVEL  # in good light
_MOST = 0.6  # of the blocks: if more have changed, the whole search is no slower
_CORE = 0.4  # of an object's side: a change further out does not make one appear
_CHANGED_SHARE = 0.15  # of an object's area
_NEAR_MISS = 2.0  # log-odds under the threshold from which a place is watched
_WATCH = 120  # frames for which it is then searched, unless it changes
_REACH, _GROWTH = 0.4, 1.45  # how far off, in its own sizes, and how much larger or smaller an object's windows are


def can_sweep(detector: Detector, size: tuple[int, int]) -> bool:
    """A sweep is led by the verifiers' near misses, which a template or a sieve alone does not have."""
    return math.prod(size) >= _LEAST_PIXELS and bool(detector.model.verifiers) and not detector.model.references


def sweep(detector: Detector, options: dict[str, Any], threads: int) -> Iterator[Callable[[np.ndarray], Detections]]:
    """A search for each frame of one video in turn, with the options of `Detector.detect`.

    They may run at once if they start in order. One that searches only a part waits for the one before, and so it
    takes `threads` of its own.
    """
    threshold = options.get("threshold", detector.threshold)
    whole = detector.engine(options.get("effort", "best"), options.get("rotation", 0), threshold)
    engine, turn = _SweepingEngine(whole, threshold, threads), None
    while True:
        turn = _Turn(engine, turn)
        yield partial(_FrameDetector(detector, turn).search, options)


class _Turn(Engine):
    """One frame's engine. It is `compared` once the next frame may use the sweep, and `done` once it has `found`."""

    found: np.ndarray

    def __init__(self, engine: _SweepingEngine, before: _Turn | None) -> None:
        vars(self).update(vars(engine.whole))
        self._engine, self._before, self.compared, self.done = engine, before, Event(), Event()

    def verified(
        self, pyramid: Pyramid, scope: Scope, threads: int = 1, angles: np.ndarray | None = None
    ) -> np.ndarray:
        before, self._before = self._before, None
        if before:
            before.compared.wait()
        touched = self._engine.compare(pyramid, scope, angles)
        if touched is None or not before:
            self.compared.set()
            self.found = self._engine.whole.verified(pyramid, scope, threads, angles)
        else:
            before.done.wait()
            self.found = self._engine.search_part(pyramid, scope, angles, touched, before.found)
        self.end()
        return self.found

    def end(self) -> None:
        self.compared.set()
        self.done.set()


class _FrameDetector(Detector):
    def __init__(self, detector: Detector, turn: _Turn) -> None:
        self._engines, self._names, self._turn = detector._engines, detector._names, turn

    def engine(self, effort: Effort, rotation: float = 0, threshold: float = 1) -> Engine:
        return self._turn

    def search(self, options: dict[str, Any], pixels: np.ndarray) -> Detections:
        try:
            return self.detect(pixels, **options)
        finally:
            self._turn.end()  # or a failure would leave the next frame waiting


class _PartialEngine(Engine):
    """It searches the tiles that are `chosen`."""

    chosen: np.ndarray

    def __init__(self, whole: Engine) -> None:
        vars(self).update(vars(whole))

    def tiles(self, pyramid: Pyramid, scope: Scope, angles: np.ndarray | None = None) -> np.ndarray:
        return self.chosen


class _SweepingEngine(_PartialEngine):
    """Noise lifts a near miss over the threshold now and then. A lenient scout sweeps for those, to be watched."""

    def __init__(self, whole: Engine, threshold: float, threads: int) -> None:
        super().__init__(whole)
        self.whole, self._scout, self._threads = whole, _PartialEngine(_lenient(whole)), threads
        (slope, intercept), threshold = self.model.calibration, min(max(threshold, 1e-6), 1 - 1e-6)
        self._near_miss = (math.log(threshold / (1 - threshold)) - _NEAR_MISS - intercept) / slope
        self._size, self._frame, self._unscouted = (0, 0), 0, True

    def compare(self, pyramid: Pyramid, scope: Scope, angles: np.ndarray | None) -> np.ndarray | None:
        """Which blocks have changed in the next frame, or None if it is to be searched whole."""
        grey, size = _octave(pyramid), (pyramid.width, pyramid.height)
        if size != self._size:
            self._blocks = _Blocks(self, self.whole.tiles(pyramid, scope, angles), pyramid)
            self._watch, self._before = np.zeros(len(self._blocks.bands), int), grey
        blocks, changed, self._frame = self._blocks, _changed(grey, self._before), self._frame + 1
        np.copyto(self._before, grey, where=changed)  # so that a slow change adds up
        touched, fresh, self._size = blocks.touched(changed), size != self._size, size
        if fresh or touched.mean() > _MOST:
            self._watch[:], self._unscouted = 0, True
            return None
        return touched

    def search_part(
        self, pyramid: Pyramid, scope: Scope, angles: np.ndarray | None, touched: np.ndarray, before: np.ndarray
    ) -> np.ndarray:
        """The candidates in the `touched` blocks and in those that are watched, given the last frame's."""
        blocks, threads = self._blocks, self._threads
        self._watch = np.where(touched, 0, self._watch - 1)
        self._note(before)
        swept = ~touched & (self._unscouted | (blocks.bands * _PAUSE == self._frame % (_BANDS * _PAUSE)))
        if swept.any():
            self._scout.chosen, self._unscouted = blocks.tiles(swept), False
            self._note(self._scout.verified(pyramid, scope, threads, angles))
        wanted = touched | (self._watch > 0)
        wanted[-1] = True  # a search needs a tile, and the last is the least
        self.chosen = blocks.tiles(wanted)
        return self.verified(pyramid, scope, threads, angles)

    def _note(self, found: np.ndarray) -> None:
        self._watch[self._blocks.near(suppress(found, self._near_miss, ONE_OBJECT))] = _WATCH


@lru_cache(8)
def _lenient(engine: Engine) -> Engine:
    return Engine(stricter(engine.model, -_SIEVE_SLACK, -_VERIFIER_SLACK))


class _Blocks:
    """The tiles of a whole search, cut into squares of lanes. `bands` gives each its turn in the sweep."""

    def __init__(self, engine: Engine, tiles: np.ndarray, pyramid: Pyramid) -> None:
        own = tiles[:, tile.OWN_LEFT :].astype(int).tolist()
        rows = [
            (number, x, y, min(x + _BLOCK, right), min(y + _BLOCK, bottom))
            for number, (left, top, right, bottom) in enumerate(own)
            for y in range(top, bottom, _BLOCK)
            for x in range(left, right, _BLOCK)
        ]
        self._tiles, self._halo = tiles, engine.program.halo
        self._owners, self._lanes = np.array(rows)[:, 0], np.array(rows)[:, 1:]
        steps, turns = tiles[self._owners, tile.STEP], np.radians(tiles[self._owners, tile.ANGLE])
        self.bands = np.arange(len(rows)) * _BANDS // len(rows)
        pixels, cos, sin = steps * engine.program.layout.stride, np.cos(turns), np.sin(turns)
        u, v = (self._lanes[:, :2] + self._lanes[:, 2:]).T / 2 * pixels
        across, down = (self._lanes[:, 2:] - self._lanes[:, :2]).T / 2 * pixels
        centres = np.stack([pyramid.width / 2 + u * cos + v * sin, pyramid.height / 2 + v * cos - u * sin])
        halves = np.stack([across * abs(cos) + down * abs(sin), across * abs(sin) + down * abs(cos)])
        self._centres, self._halves = centres.astype(np.float32), halves.astype(np.float32)
        boxes = np.array([cell.box for cell in engine.model.walk() if not cell.children])
        sizes = np.sqrt(boxes.prod(1))
        self._smallest, self._largest = steps * sizes.min(), steps * sizes.max()
        # What the cores of each block's objects cover, in the pixels of the octave that is compared
        reach, limits = halves + steps * boxes.min() * _CORE / 2, pyramid.table[_OCTAVE, [COLUMNS, ROWS]][:, None]
        self._low = np.floor((centres - reach) / 2**_OCTAVE).clip(0, limits).astype(int)
        self._high = np.ceil((centres + reach) / 2**_OCTAVE).clip(0, limits).astype(int)
        area = np.minimum(np.square(self._smallest), pyramid.width * pyramid.height)
        self._least = _CHANGED_SHARE * area / 4**_OCTAVE

    def touched(self, changed: np.ndarray) -> np.ndarray:
        """Whether enough has changed about each block to alter an object of its size."""
        sums = np.zeros(np.add(changed.shape, 1), np.int32)
        changed.cumsum(0, np.int32).cumsum(1, out=sums[1:, 1:])
        (left, top), (right, bottom) = self._low, self._high
        return sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] > self._least

    def near(self, found: np.ndarray) -> np.ndarray:
        """Whether each block has windows on any of these candidates."""
        sizes = np.sqrt(found[:, [WIDTH]] * found[:, [HEIGHT]]).clip(self._smallest.min())  # nets can shrink a box
        pairs = (sizes * _GROWTH > self._smallest) & (sizes < self._largest * _GROWTH)
        for axis, centres, halves in zip((X, Y), self._centres, self._halves, strict=True):
            pairs &= abs(found[:, [axis]] - centres) <= halves + _REACH * sizes
        return np.asarray(pairs.any(0))

    def tiles(self, wanted: np.ndarray) -> np.ndarray:
        """The wanted blocks as tiles: neighbours in a row are joined, and then equal runs in a column."""
        runs = np.column_stack([self._owners, self._lanes])[wanted]
        runs = _joined(runs, along=1, same=[0, 2])
        runs = _joined(runs[np.lexsort(runs.T[[2, 3, 1, 0]])], along=2, same=[0, 1, 3])
        tiles = self._tiles[runs[:, 0]]
        corner, size = tiles[:, tile.LEFT : tile.TOP + 1], tiles[:, tile.COLUMNS : tile.ROWS + 1]
        low, high = np.maximum(runs[:, 1:3] - self._halo, corner), np.minimum(runs[:, 3:] + self._halo, corner + size)
        corner[:], size[:], tiles[:, tile.OWN_LEFT :] = low, high - low, runs[:, 1:]
        return tiles


def _joined(rows: np.ndarray, along: int, same: list[int]) -> np.ndarray:
    """Rows of (tile, left, top, right, bottom), with each joined to the one before if it goes on from that."""
    goes_on = (rows[1:, along] == rows[:-1, along + 2]) & (rows[1:, same] == rows[:-1, same]).all(1)
    joined = rows[np.concatenate([[True], ~goes_on])]
    joined[:, along + 2] = rows[np.concatenate([~goes_on, [True]]), along + 2]
    return joined


def _changed(grey: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Less counts for a change in a dark part or a hazy picture, where the detector needs less too."""
    usual = min(_CHANGE, int(np.ptp(grey)) // 24)
    return np.asarray(abs(grey - before) > np.minimum(before // 32 + LEVEL // 2, usual))


def _octave(pyramid: Pyramid) -> np.ndarray:
    address, width, height = pyramid.table[_OCTAVE, [GREY, COLUMNS, ROWS]].tolist()
    start = (address - pyramid.canvas.ctypes.data) // 2
    return pyramid.canvas[start : start + width * height].astype(np.int16).reshape(height, width)
