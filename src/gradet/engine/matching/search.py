"""The pipeline of a model with references: sieve, glance, alignment, comparison, non-maximum suppression."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gradet.engine.candidates import ANGLE, CELL, HEIGHT, LOG_ODDS, WIDTH, X, Y
from gradet.engine.matching.alignment import Limits, align
from gradet.engine.matching.comparison import GAIN, buffer_size, compare
from gradet.engine.matching.flat import trimmed
from gradet.engine.matching.sampling import GLANCE, PLAIN, SMOOTH
from gradet.engine.matching.views import COLUMNS, ROWS, make_views, slides
from gradet.engine.pyramid import Pyramid
from gradet.engine.scan import scan
from gradet.engine.scratch import scratch
from gradet.engine.search import Engine, Scope
from gradet.engine.suppression import ONE_OBJECT, suppress
from gradet.engine.threads import in_parallel
from gradet.model import Model

_LIMITS = {
    GLANCE: Limits(at_first=0.3, least=0.65, hope=0.15, steps=2, settled=0.3),
    PLAIN: Limits(at_first=0.15, least=0.68, hope=0.2, steps=4, settled=0.25),
    SMOOTH: Limits(at_first=0.4, least=0.7, hope=0.08, steps=5, settled=0.08),
}
_FINEST_STEP = 0.6  # a level that is enlarged further shows nothing new
_FINE = 1.5  # a level with a smaller step needs grey at full size
_TILES_PER_JOB, _CANDIDATES_PER_JOB = 96, 4000


class Checked(NamedTuple):
    """The candidates that each step of the close check leaves.

    The LOG_ODDS of the first two are the share of variance that the reference explains. `measures` has a row, as in
    `comparison`, for each of `compared`.
    """

    glanced: np.ndarray
    aligned: np.ndarray
    compared: np.ndarray
    measures: np.ndarray


class MatchingEngine(Engine):
    """A model with references, compiled."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.views = [make_views(each, model.cells[each.cells[0]]) for each in model.references]
        self._buffer = max(
            buffer_size(*map(int, size)) for views in self.views for size in views.table[:, [COLUMNS, ROWS]]
        )
        self._slides = any(map(slides, self.views))
        self.owners = np.empty(len(model.cells), int)
        for number, reference in enumerate(model.references):
            self.owners[list(reference.cells)] = number
        self._boxes = np.sqrt([math.prod(cell.box) for cell in model.cells])
        own = np.array([reference.min_size for reference in model.references])[self.owners]
        self._own_sizes = own * model.min_size / own.min()
        # A match has contrast at its relations, which lie so near to its anchor.
        offsets = (cell.stages[0].tests[:, 1:3] - np.floor_divide(cell.window, 2) for cell in model.cells)
        self._reach = 1.0 + max(float(np.abs(offset).max()) for offset in offsets)

    def scope(self, width: int, height: int, min_size: float | None, max_size: float | None, rotation: float) -> Scope:
        if min_size is None and (max_size or math.inf) >= self.model.min_size:
            return Scope(self.model.min_size, float(max_size or math.inf), float(rotation), own_sizes=True)
        return super().scope(width, height, min_size, max_size, rotation)

    def first_step(self, scope: Scope) -> float:
        smallest = float((self.smallest(scope) / self._boxes).min())
        return max(smallest * 2 ** (0.5 / self.model.levels_per_octave), _FINEST_STEP)

    def pyramid(self, image: np.ndarray, scope: Scope, threads: int = 1, brief: bool = False) -> Pyramid:
        return Pyramid(image, self.first_step(scope) < _FINE, threads, brief)

    def tiles(self, pyramid: Pyramid, scope: Scope, angles: np.ndarray | None = None) -> np.ndarray:
        planned = super().tiles(pyramid, scope, angles)
        return trimmed(planned, pyramid, self._reach) if self.program.layout.stride == 1 else planned

    def propose(self, pyramid: Pyramid, scope: Scope, threads: int = 1, angles: np.ndarray | None = None) -> np.ndarray:
        """The sieve's local maxima or, if a reference has none to speak of, all its survivors."""
        sift = partial(scan, self.program, pyramid, strict_step=self.strict_step, maxima=not self._slides)
        return over_tiles(sift, self.tiles(pyramid, scope, angles), threads)

    def search(self, pyramid: Pyramid, scope: Scope, threads: int = 1, angles: np.ndarray | None = None) -> np.ndarray:
        found = self.check(pyramid, self.propose(pyramid, scope, threads, angles), scope, threads).compared
        found[:, ANGLE] = (
            found[:, ANGLE].clip(-scope.rotation, scope.rotation) if scope.rotation < 180 else found[:, ANGLE]
        )
        return suppress(found, -math.inf, ONE_OBJECT, sure=0.0)

    def check(self, pyramid: Pyramid, found: np.ndarray, scope: Scope, threads: int = 1) -> Checked:
        """Take the sieve's candidates through the close check. Jobs are cut alike for any number of threads."""
        owners = self.owners[found[:, CELL].astype(int)]
        jobs = [
            (number, rows[start : start + _CANDIDATES_PER_JOB])
            for number, rows in ((number, found[owners == number]) for number in range(len(self.views)))
            for start in range(0, len(rows) or 1, _CANDIDATES_PER_JOB)
        ]
        worth = 1 + len(found) // _CANDIDATES_PER_JOB
        parts = in_parallel(lambda index: self._check(pyramid, *jobs[index], scope), len(jobs), min(threads, worth))
        return Checked(*map(np.concatenate, zip(*parts, strict=True)))

    def _check(self, pyramid: Pyramid, number: int, found: np.ndarray, scope: Scope) -> Checked:
        views, buffer = self.views[number], scratch("matching", self._buffer, np.float32)
        smallest = self.smallest(scope)[self.model.references[number].cells[0]]
        lean, steps = min(scope.rotation + self.model.lean, 180.0), []
        for way, slack in ((GLANCE, 0.95), (PLAIN, 0.8), (SMOOTH, 0.85)):
            found = found[found[:, WIDTH] * found[:, HEIGHT] >= (slack * smallest) ** 2]
            align(views, pyramid.table, found, way, _LIMITS[way], lean, buffer)
            found = found[found[:, LOG_ODDS] > 0]
            steps.append(found := found if way == GLANCE else _distinct(found))
        found = found[found[:, WIDTH] * found[:, HEIGHT] >= (0.9 * smallest) ** 2]
        measures = np.empty((len(found), GAIN + 1), np.float32)
        compare(views, pyramid.table, found, views.coloured and pyramid.image.ndim == 3, measures, buffer)
        return Checked(steps[GLANCE], steps[SMOOTH], found, measures)

    def smallest(self, scope: Scope) -> np.ndarray:
        """For each cell, the smallest size to search for."""
        return self._own_sizes if scope.own_sizes else np.full(len(self._boxes), scope.min_size)


def over_tiles(job: Callable[[np.ndarray], np.ndarray], planned: np.ndarray, threads: int) -> np.ndarray:
    """The candidates that a job gives for each run of tiles, in order."""
    each = _TILES_PER_JOB if threads == 1 else max(min(len(planned) // (4 * threads), _TILES_PER_JOB), 12)
    return np.vstack(in_parallel(lambda index: job(planned[index * each :][:each]), -(-len(planned) // each), threads))


def _distinct(found: np.ndarray) -> np.ndarray:
    """Of candidates that have come to the same pose, the best. A few twins straddle the grid, and both stay."""
    if len(found) < 2:
        return found
    found = found[(-found[:, LOG_ODDS]).argsort(kind="stable")]
    sizes = np.rint(4 * np.log2(found[:, WIDTH] * found[:, HEIGHT]))
    places = found[:, [X, Y]] * 2 ** (4 - sizes / 8)[:, None]
    poses = np.column_stack([places, sizes, found[:, ANGLE] / 15]).round().astype(np.int64)
    return found[np.sort(np.unique(poses @ [1, 1 << 22, 1 << 44, 1 << 54], return_index=True)[1])]
