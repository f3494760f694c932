"""The search that a very low threshold adds: objects that only resemble a reference, ranked below its copies.

The same relations propose them, though far fewer need hold, and histograms of oriented gradients rank them.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradet.engine.candidates import ANGLE, CELL, HEIGHT, LOG_ODDS, WIDTH, X, Y
from gradet.engine.jit import kernel
from gradet.engine.lanes import load, maximum, pointer, splat, store
from gradet.engine.matching.sampling import PLAIN, sample, spare_size
from gradet.engine.matching.search import MatchingEngine, over_tiles
from gradet.engine.matching.views import layers
from gradet.engine.program import compile_sieve
from gradet.engine.pyramid import Pyramid
from gradet.engine.scan import scan
from gradet.engine.scratch import scratch
from gradet.engine.search import Scope
from gradet.engine.suppression import ONE_OBJECT, suppress
from gradet.model import Cell, Model, Reference, Stage
from gradet.model.effort import SIMILAR

_SHARE = 0.35  # of a cell's relations, that must hold
_CANDIDATES = 800  # are ranked for each reference, and one more for each copy of it that would fit in the picture
_LARGER = 0.05  # large windows are few, so each octave of size counts as this share of the relations
_BINS, _SIDE = 8, 4  # histograms along a square reference, and the samples along each
_SHARPNESS = 20.0  # the log-odds that a correlation stands for when boxes vote
_CANDIDATES_PER_JOB = 1000
_TURNS = np.arange(8) * np.pi / 4
_DIRECTIONS = np.array([np.cos(_TURNS), np.sin(_TURNS)], np.float32)


class _Exemplar(NamedTuple):
    weights: np.ndarray  # (rows, columns, 1): how much of each histogram's area counts
    descriptors: np.ndarray  # one row, or a second for light as dark


class SimilarityEngine(MatchingEngine):
    """Finds what MatchingEngine does from a score of SIMILAR up. The rest score SIMILAR times their correlation."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._lenient = compile_sieve(replace(model, cells=tuple(map(_lenient, model.cells))))
        self._exemplars = [_exemplar(reference) for reference in model.references]

    def search(self, pyramid: Pyramid, scope: Scope, threads: int = 1, angles: np.ndarray | None = None) -> np.ndarray:
        aligned = super().search(pyramid, scope, threads, angles)
        sure = aligned[:, LOG_ODDS] >= math.log(SIMILAR / (1 - SIMILAR))

        def propose(part: np.ndarray) -> np.ndarray:
            return self._likeliest(scan(self._lenient, pyramid, part, self.strict_step), pyramid, scope)

        proposed = over_tiles(propose, self.tiles(pyramid, scope, angles), threads)
        found = np.vstack([aligned[~sure], self._likeliest(proposed, pyramid, scope)])
        owners = self.owners[found[:, CELL].astype(int)]
        for number, (weights, descriptors) in enumerate(self._exemplars):
            rows = np.flatnonzero(owners == number)
            for part in np.array_split(rows, 1 + len(rows) // _CANDIDATES_PER_JOB):
                described = _described(_histograms(pyramid, found[part], weights.shape), weights)
                found[part, LOG_ODDS] = _SHARPNESS * np.einsum("nd,kd->kn", described, descriptors).max(0)
        copies = aligned[sure]
        copies[:, LOG_ODDS] = 2 * _SHARPNESS  # they hide what resembles them in the same place
        found = suppress(np.vstack([copies, found]), 1e-3, ONE_OBJECT, sure=-math.inf)
        found = found[found[:, LOG_ODDS] < 2 * _SHARPNESS]
        scores = SIMILAR * np.minimum(found[:, LOG_ODDS] / _SHARPNESS, 0.999)
        found[:, LOG_ODDS] = np.log(scores / (1 - scores))
        return np.vstack([aligned[sure], found])

    def _likeliest(self, found: np.ndarray, pyramid: Pyramid, scope: Scope) -> np.ndarray:
        """For each reference, the candidates with most relations."""
        cells, sizes = found[:, CELL].astype(int), np.sqrt(found[:, WIDTH] * found[:, HEIGHT])
        order = np.argsort(-found[:, LOG_ODDS] - _LARGER * np.log2(sizes), kind="stable")
        order = order[(sizes >= self.smallest(scope)[cells])[order]]
        owners, area = self.owners[cells[order]], pyramid.width * pyramid.height
        limits = (_CANDIDATES + area // each.pixels[..., 0].size for each in self.model.references)
        return found[np.concatenate([order[owners == number][:limit] for number, limit in enumerate(limits)])]


def _lenient(cell: Cell) -> Cell:
    tests = np.vstack([stage.tests for stage in cell.stages])
    ones = np.ones(len(tests), int)
    return replace(cell, stages=(Stage(tests, ones, ones, math.ceil(_SHARE * len(tests))),))


def _exemplar(reference: Reference) -> _Exemplar:
    height, width = reference.pixels.shape[:2]
    columns, rows = (max(round(_BINS * math.sqrt(ratio)), 2) for ratio in (width / height, height / width))
    colours, _ = layers(reference.pixels, reference.silhouette, 1)
    pose = np.zeros((1, LOG_ODDS + 1), np.float32)
    pose[0, [X, Y, WIDTH, HEIGHT]] = width / 2 + 1, height / 2 + 1, width, height
    histograms = _histograms(Pyramid(colours), pose, (rows, columns))
    if reference.inverted:
        histograms = np.vstack([histograms, np.roll(histograms, 4, axis=-1)])
    opaque = np.maximum.reduceat(reference.pixels[..., -1], np.arange(rows) * height // rows, axis=0)
    weights = np.maximum.reduceat(opaque, np.arange(columns) * width // columns, axis=1)[..., None] / np.float32(255)
    return _Exemplar(weights, _described(histograms, weights))


def _described(histograms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rows whose products are correlations. Each histogram counts about alike, and edges count without polarity too."""
    energy = np.sqrt(np.einsum("...k,...k", histograms, histograms))[..., None]
    signed = np.sqrt(histograms / (energy + 0.5 * energy.mean((1, 2), keepdims=True) + 1))
    both = np.concatenate([signed, signed[..., :4] + signed[..., 4:]], axis=-1)
    both -= (both * weights).mean((1, 2, 3), keepdims=True) / weights.mean()
    rows = (both * weights).reshape(len(both), both.shape[-1] * weights.size)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def _histograms(pyramid: Pyramid, found: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(candidates, rows, columns, 8): the slopes in each direction."""
    rows, columns = shape[:2]
    width, height = columns * _SIDE + 9 & -8, rows * _SIDE + 2
    out = np.zeros((len(found), rows + 2, columns + 2, 8), np.float32)
    buffer = scratch("similarity", width * height + spare_size(width, height), np.float32)
    _fill(pyramid.table, found, (width, height), _DIRECTIONS, out, buffer)
    return out[:, 1:-1, 1:-1]


@kernel
def _fill(
    table: np.ndarray,
    found: np.ndarray,
    size: tuple[int, int],
    directions: np.ndarray,
    out: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """Each slope is shared among the four nearest histograms, of which `out` has one more on every side."""
    (width, height), rows, columns = size, out.shape[1] - 2, out.shape[2] - 2
    luma, spare, pitch = pointer(buffer, 0), pointer(buffer, width * height), 8 * (columns + 2)
    cos, sin, left = load(directions, 0, 8), load(directions, 8, 8), (width - columns * _SIDE) // 2
    for index in range(len(found)):
        pose = pointer(found, index * found.shape[1])
        steps = np.float64(pose[WIDTH]) / (columns * _SIDE), np.float64(pose[HEIGHT]) / (rows * _SIDE)
        frame = np.float64(pose[X]), np.float64(pose[Y]), steps[0], steps[1], np.float64(pose[ANGLE])
        sample(pointer(table, 0), frame, width, height, np.int64(PLAIN), luma, spare)
        for y in range(rows * _SIDE):
            row, lower = (y + _SIDE // 2) // _SIDE, ((y + _SIDE // 2) % _SIDE + 0.5) / _SIDE
            for x in range(columns * _SIDE):
                column, right = (x + _SIDE // 2) // _SIDE, ((x + _SIDE // 2) % _SIDE + 0.5) / _SIDE
                at = pointer(luma, (y + 1) * width + left + x)
                across, down = at[1] - at[-1], at[width] - at[-width]
                # A slope goes to the two directions beside it.
                slope = cos * across + sin * down - math.sqrt((across * across + down * down) / 2)
                slope = maximum(slope, splat(0, np.float32, 8))
                bins = pointer(out, (index * (rows + 2) + row) * pitch + 8 * column)
                for offset, share in ((0, 1 - lower), (pitch, lower)):
                    store(bins, offset, load(bins, offset, 8) + slope * (share * (1 - right)))
                    store(bins, offset + 8, load(bins, offset + 8, 8) + slope * (share * right))
