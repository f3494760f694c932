"""Every stage's count in the windows around a box, read from a trace of a sieve that lets no window die."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gradet.boxes import areas, cxcywh_to_xyxy, overlap
from gradet.engine import program as table
from gradet.engine import sieve, tiles
from gradet.engine.compaction import LANES, position
from gradet.engine.planes import BLOCK_COLUMNS, BLOCK_ROWS
from gradet.engine.program import Program
from gradet.engine.pyramid import Pyramid
from gradet.engine.scan import trace_tile
from gradet.engine.search import Engine, Scope

_HUGE = 1 << 30


class Windows(NamedTuple):
    """Windows of one level that would report through the same cells, from a root to a leaf.

    Attributes:
        stages: for each stage of those cells in turn, its cell's place in Model.walk and its own place in the cell.
        boxes: (N, 4) what each window would report.
        counts: (N, stages).
        needed: (stages,) the thresholds in this level.
    """

    stages: list[tuple[int, int]]
    boxes: np.ndarray
    counts: np.ndarray
    needed: np.ndarray


def windows_around(engine: Engine, pyramid: Pyramid, scope: Scope, box: np.ndarray, least: float) -> Iterator[Windows]:
    """All windows of an upright search whose intersection over union with the box is at least `least`."""
    program, middle = engine.program, np.array([pyramid.width, pyramid.height]) / 2
    leaves = np.flatnonzero(program.nodes[:, table.LEAF] >= 0).tolist()
    for whole in engine.tiles(pyramid, scope, np.zeros(1)):
        step = whole[tiles.STEP]
        edges = (box - np.tile(middle, 2)) / step  # in level pixels, which count from the picture's middle
        if (tile := _part_near(program, whole, edges, least)) is None:
            continue
        lanes, counts, needed = _count(engine, pyramid, tile)
        for leaf in leaves:
            anchors = lanes * program.layout.stride + program.nodes[leaf, [table.ANCHOR_X, table.ANCHOR_Y]]
            cell = program.cells[program.nodes[leaf, table.CELL]]
            centres, size = anchors + cell[[table.SHIFT_X, table.SHIFT_Y]], cell[[table.BOX_WIDTH, table.BOX_HEIGHT]]
            boxes = cxcywh_to_xyxy(np.hstack([centres, np.broadcast_to(size, centres.shape)]))
            near = (overlap(boxes, edges) >= least) & (np.abs(anchors) * step <= middle).all(axis=1)
            if near.any():
                rows, stages = _stages_down_to(program, leaf)
                yield Windows(stages, boxes[near] * step + np.tile(middle, 2), counts[near][:, rows], needed[rows])


def _part_near(program: Program, tile: np.ndarray, edges: np.ndarray, least: float) -> np.ndarray | None:
    """The tile, cut down to those of its own lanes that may overlap `edges` by `least`."""
    sizes = program.cells[:, [table.BOX_WIDTH, table.BOX_HEIGHT]]
    if not (np.abs(np.log(sizes.prod(axis=1) / areas(edges))) <= -np.log(least)).any():
        return None
    reach = (sizes / 2 + np.abs(program.cells[:, [table.SHIFT_X, table.SHIFT_Y]])).max(axis=0)
    low = np.floor((edges[:2] - reach) / program.layout.stride) - table.MAX_DRIFT
    high = np.ceil((edges[2:] + reach) / program.layout.stride)
    low = np.maximum(low, tile[[tiles.OWN_LEFT, tiles.OWN_TOP]])
    high = np.minimum(high, tile[[tiles.OWN_RIGHT, tiles.OWN_BOTTOM]])
    if (high <= low).any():
        return None
    part = tile.copy()
    part[[tiles.LEFT, tiles.TOP]], part[[tiles.COLUMNS, tiles.ROWS]] = low, high - low
    return part


def _count(engine: Engine, pyramid: Pyramid, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tile's (N, 2) lanes, their (N, S) counts for each of the program's stages, and the (S,) thresholds."""
    stages, tiers = engine.program.stages.copy(), engine.program.tiers.copy()
    stages[:, table.THRESHOLD], tiers[:, table.GATHER_COST] = -_HUGE, _HUGE  # every lane lives, and stays in place
    _, rows, _ = trace_tile(engine.program._replace(stages=stages, tiers=tiers), pyramid, tile, engine.strict_step)

    size = tile[[tiles.COLUMNS, tiles.ROWS]].astype(int)
    across, down = -(-size // (BLOCK_COLUMNS, BLOCK_ROWS))
    lanes = np.column_stack(position.py_func(np.arange(LANES * across * down), across))  # type: ignore[attr-defined]
    counts, needed = np.zeros((len(lanes), len(stages)), np.int32), engine.program.stages[:, table.THRESHOLD].copy()
    stage, numbers = rows[:, sieve.STAGE], rows[:, [sieve.START]] + np.arange(LANES)
    digits = sieve.traced_vectors(rows, sieve.DIGITS, sieve.MAX_BITS)
    counts[numbers, stage[:, None]] = sum(digits[:, bit].astype(np.int32) << bit for bit in range(sieve.MAX_BITS))
    needed[stage] -= rows[:, sieve.EASED]
    inside = (lanes < size).all(axis=1)
    return lanes[inside] + tile[[tiles.LEFT, tiles.TOP]], counts[inside] - stages[:, table.BIAS], needed


def _stages_down_to(program: Program, node: int) -> tuple[list[int], list[tuple[int, int]]]:
    """The rows of `program.stages` on the way from a root to the node, and each one's cell and place in it."""
    if node < 0:
        return [], []
    parent, first, end, cell = program.nodes[node, [table.PARENT, table.FIRST_STAGE, table.END_STAGE, table.CELL]]
    rows, stages = _stages_down_to(program, parent)
    return [*rows, *range(first, end)], [*stages, *((int(cell), place) for place in range(end - first))]
