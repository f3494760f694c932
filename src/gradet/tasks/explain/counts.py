"""Every stage's count in the windows around a box. The engine stops at the first failure and keeps no count."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gradet.boxes import overlaps
from gradet.engine import levels, tiles
from gradet.engine.jit import kernel
from gradet.engine.lanes import pointer
from gradet.engine.pyramid import Pyramid
from gradet.engine.scan import LENIENT_OCTAVES
from gradet.engine.search import Engine, Scope
from gradet.learn.data.windows import WindowTests
from gradet.model import Cell, Model
from gradet.model.form import MAX_STRIDE

OVERLAP = 0.4  # at which a window, a candidate or a detection is taken to be about the box


class Windows(NamedTuple):
    """Windows of one level that would report through one chain of cells, from a root to a leaf.

    Attributes:
        boxes: (N, 4) what each would report.
        counts: (N, S) for the stages of all the cells in turn.
        needed: (S,) the stages' thresholds in this level.
    """

    chain: tuple[Cell, ...]
    boxes: np.ndarray
    counts: np.ndarray
    needed: np.ndarray


def chains(model: Model) -> Iterator[tuple[Cell, ...]]:
    """Each way down the tree of cells."""

    def down(chain: tuple[Cell, ...]) -> Iterator[tuple[Cell, ...]]:
        for child in chain[-1].children:
            yield from down((*chain, child))
        if not chain[-1].children:
            yield chain

    return (chain for root in model.cells for chain in down((root,)))


def windows_around(engine: Engine, pyramid: Pyramid, scope: Scope, box: np.ndarray) -> Iterator[Windows]:
    """All windows of an upright search that overlap the box enough."""
    model, middle = engine.model, np.array([pyramid.width, pyramid.height]) / 2
    spare = max(max(cell.window) // 2 + int(np.abs(cell.shift).max()) for cell in model.walk()) + 3 * MAX_STRIDE
    for step in np.unique(engine.tiles(pyramid, scope)[:, tiles.STEP]).tolist():
        edges = (box - np.tile(middle, 2)) / step  # in level pixels, which count from the picture's middle
        near = [(chain, *_anchors(chain[-1], edges, middle / step)) for chain in chains(model)]
        if not (near := [each for each in near if len(each[1])]):
            continue
        everywhere = np.concatenate([anchors for _, anchors, _ in near])
        corner = everywhere.min(0) - spare
        tests = WindowTests(model.planes, tuple((everywhere.max(0) + spare - corner).tolist()))
        grey = np.zeros((tests.size[1], tests.size[0] + 16), np.int16)
        frame, (left, top) = (*middle.tolist(), step, step, 0.0), (corner - tests.border).tolist()
        _level(pyramid.table, frame, left, top, grey, np.zeros(levels.scratch_size(tests.size[0]), np.int32))
        bits = tests(grey[None, :, :-16])[0]
        octaves = min(max(math.log2(step / engine.strict_step), 0), LENIENT_OCTAVES)
        for chain, anchors, boxes in near:
            counts: list[np.ndarray] = []
            for cell in reversed(chain):
                anchors = anchors - (anchors - cell.phase) % cell.stride
                counts[:0] = _counts(cell, bits, anchors - corner)
            stages = [stage for cell in chain for stage in cell.stages]
            needed = [s.threshold - int(int(s.leniency * 256) * octaves / 256 + 0.5) for s in stages]
            yield Windows(chain, boxes * step + np.tile(middle, 2), np.column_stack(counts), np.array(needed))


def _anchors(leaf: Cell, edges: np.ndarray, limit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leaf's anchors whose boxes overlap `edges` enough, and those boxes."""
    half, centre = np.divide(leaf.box, 2), (edges[:2] + edges[2:]) / 2 - leaf.shift
    reach = np.ceil(half / OVERLAP).astype(int)
    anchors = np.argwhere(np.ones(2 * reach + 1)) - reach + np.rint(centre).astype(int)
    anchors = anchors[((anchors % leaf.stride == leaf.phase) & (np.abs(anchors) <= limit)).all(1)]
    boxes = np.hstack([anchors + leaf.shift - half, anchors + leaf.shift + half])
    near = overlaps(boxes, edges[None])[:, 0] >= OVERLAP
    return anchors[near], boxes[near]


def _counts(cell: Cell, bits: np.ndarray, anchors: np.ndarray) -> list[np.ndarray]:
    corners, which = np.unique(anchors - np.floor_divide(cell.window, 2), axis=0, return_inverse=True)
    counts: list[np.ndarray] = []
    for stage in cell.stages:
        plane, x, y, negated = stage.tests.T[..., None]
        holds = bits[plane, y + corners[:, 1], x + corners[:, 0]] ^ negated.astype(bool)
        present = np.logical_and.reduceat(holds, stage.sizes.cumsum() - stage.sizes)
        counts.append((stage.weights.astype(int) @ present)[which.ravel()] + (counts[-1] if stage.cumulative else 0))
    return counts


@kernel
def _level(
    table: np.ndarray,
    frame: tuple[float, float, float, float, float],
    left: int,
    top: int,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    rows, pitch = out.shape
    levels.resample(pointer(table, 0), frame, left, top, pitch - 16, rows, pointer(out, 0), pitch, pointer(scratch, 0))
