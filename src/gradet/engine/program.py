"""A model's sieve, laid out as flat tables for the kernels.

Lanes lie on the grid of the largest stride. A cell with a finer stride becomes several *nodes*, one for each of its
anchors within a step of that grid. Nodes of equal depth form a *tier*.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from gradet.engine.compaction import WORD_COST, WORD_TESTS
from gradet.engine.planes import BLOCK_COLUMNS, BLOCK_ROWS, PlaneLayout, lay_out_planes, support
from gradet.errors import ModelError
from gradet.model import Cell, Model, Stage

GROUP = 8  # arrangements that are counted together
# Columns of `nodes`. LEAF is CELL, or -1 for a cell with children. COST is the tests that a block is expected to take.
PARENT, FIRST_STAGE, END_STAGE, ANCHOR_X, ANCHOR_Y, STRIDE, LEAF, CELL, COST = range(9)
# Columns of `stages`. TESTS counts padding too, and LENIENCY is in 256ths.
CODE, GATHERED_CODE, GROUPS, TESTS, BITS, CUMULATIVE, BIAS, THRESHOLD, LENIENCY = range(9)
FIRST_NODE, END_NODE, FIRST_WORD, WORDS, GATHER_COST = range(5)  # columns of `tiers`
BOX_WIDTH, BOX_HEIGHT, SHIFT_X, SHIFT_Y, ANGLE, SLOPE, INTERCEPT, CLASS = range(8)  # columns of `cells`
MAX_DRIFT = 3  # lanes from its own that a node's anchor may lie
_MAX_CODE = _MAX_BUFFER = 1 << 28


class Program(NamedTuple):
    """`code` holds groups: the number of tests in each arrangement, how many of the GROUP arrangements are real,
    whether to count their absence, and then GROUP locations for each test.
    """

    layout: PlaneLayout
    nodes: np.ndarray
    stages: np.ndarray
    code: np.ndarray
    tiers: np.ndarray
    words: np.ndarray  # where in the planes the words lie that each tier gathers
    cells: np.ndarray  # in the order of Model.walk
    tile: tuple[int, int]  # the most lanes across and down
    halo: int  # lanes by which tiles overlap, so that a local maximum sees all its neighbours
    corner: tuple[int, int]  # plane position (0, 0), from the first lane's origin
    span: tuple[int, int]  # how many more plane positions there are than lanes
    needed: tuple[int, int, int, int]  # the pixels that one lane reads, from plane position (0, 0)
    labels: int


class _Node(NamedTuple):
    cell: Cell
    parent: int
    anchor: tuple[int, int]

    def placed(self, stage: Stage) -> np.ndarray:
        """The stage's tests, from the lane's origin."""
        x, y = np.subtract(self.anchor, np.floor_divide(self.cell.window, 2))
        return stage.tests + np.array([0, x, y, 0])


def compile_sieve(model: Model) -> Program:
    stride = max(cell.stride for cell in model.cells)
    size = sum(
        (stride // cell.stride) ** 2 * int(np.abs(stage.weights).sum() + 2 * GROUP) * int(stage.sizes.max())
        for cell in model.walk()
        for stage in cell.stages
    )
    if size > _MAX_CODE:
        raise ModelError(f"the sieve has more than {_MAX_CODE} tests. Use fewer cells, or smaller weights.")
    nodes: list[_Node] = []
    tiers, tier = [], [node for cell in model.cells for node in _expand(cell, -1, (0, 0), stride)]
    while tier:
        tiers.append(tier)
        parents = list(enumerate(tier, len(nodes)))
        nodes += tier
        tier = [
            n for at, p in parents for child in p.cell.children for n in _expand(child, at, p.anchor, p.cell.stride)
        ]

    if max(max(node.anchor) for node in nodes) >= MAX_DRIFT * stride:
        raise ModelError("the cells' phases carry children too far from their root. Give them their parent's phase.")

    tests = np.vstack([node.placed(stage) for node in nodes for stage in node.cell.stages])
    corner = tests[:, 1:3].min(0)
    span = (tests[:, 1:3].max(0) - corner) // stride
    reads = np.array([support(plane) for plane in model.planes])[tests[:, 0]] + np.tile(tests[:, 1:3] - corner, 2)
    halo = (
        max(max(node.anchor) for node in nodes) + max(n.cell.stride for n in nodes if not n.cell.children)
    ) // stride
    # A tile's planes should fit the cache, but under a coarse root it must be tall for gathered blocks to fill up.
    tile = (7 * BLOCK_COLUMNS, 12 * BLOCK_ROWS) if stride == 1 else (5 * BLOCK_COLUMNS, 16 * BLOCK_ROWS)
    wanted = {divmod(int(pair), 2) for pair in np.flatnonzero(np.bincount(2 * tests[:, 0] + tests[:, 3]))}
    layout = lay_out_planes(model.planes, wanted, stride, *(int(n) for n in tile + span))
    if max(layout.bits_size, layout.greys_size) > _MAX_BUFFER:
        raise ModelError("the sieve's planes need too much memory. Use fewer planes, or a smaller stride.")

    index = {id(cell): number for number, cell in enumerate(model.walk())}
    tier_rows: list[list[int]] = []
    node_rows: list[list[int]] = []
    stage_rows: list[list[int]] = []
    words: list[int] = []
    code, length = [], 0
    for tier in tiers:
        placed = [node.placed(stage) - np.array([0, *corner, 0]) for node in tier for stage in node.cell.stages]
        in_place = [layout.location(*rows[:, [0, 3, 1, 2]].T) for rows in placed]
        needed, gathered = _words(layout, placed) if tier_rows else ([], [])  # roots always run in place
        tier_rows.append([len(node_rows), len(node_rows) + len(tier), len(words), len(needed), WORD_COST * len(needed)])
        words += needed
        locations = zip(*filter(None, (in_place, gathered)), strict=True)
        for node in tier:
            first, largest, bias = len(stage_rows), 0, 0
            for stage in node.cell.stages:
                starts = []
                for version in next(locations):
                    groups, count, run = _groups(stage, version)
                    starts.append(length)
                    code.append(groups)
                    length += len(groups)
                # A negative weight counts the arrangement's absence, which raises every count by the same amount.
                bias = bias * stage.cumulative - int(stage.weights.clip(max=0).sum())
                largest = largest * stage.cumulative + int(np.abs(stage.weights).sum())
                bits = max(largest.bit_length(), 3)
                rule = stage.cumulative, bias, stage.threshold, int(stage.leniency * 256)
                stage_rows.append([starts[0], starts[-1], count, run, bits, *rule])
            number, cost = index[id(node.cell)], sum(row[TESTS] for row in stage_rows[first:]) // 2
            leaf = -1 if node.cell.children else number
            node_rows.append([node.parent, first, len(stage_rows), *node.anchor, node.cell.stride, leaf, number, cost])
    return Program(
        layout,
        np.array(node_rows, np.int64),
        np.array(stage_rows, np.int64),
        np.concatenate(code).astype(np.int32),
        np.array(tier_rows, np.int64),
        np.array(words, np.int64),
        np.array([[*c.box, *c.shift, c.angle, *c.calibration, c.label] for c in model.walk()], np.float64),
        tile,
        int(halo),
        tuple(corner.tolist()),
        tuple(span.tolist()),
        (*reads[:, :2].min(0).tolist(), *reads[:, 2:].max(0).tolist()),
        len(model.classes),
    )


def _expand(cell: Cell, parent: int, start: tuple[int, int], extent: int) -> list[_Node]:
    """A node for each of the cell's anchors in the square of side `extent` from `start`."""
    xs, ys = (range(s + (p - s) % cell.stride, s + extent, cell.stride) for s, p in zip(start, cell.phase, strict=True))
    return [_Node(cell, parent, (x, y)) for y, x in product(ys, xs)]


def _words(layout: PlaneLayout, stages: list[np.ndarray]) -> tuple[list[int], list[np.ndarray]]:
    """The words that hold these stages' tests, and where each test lies once they are gathered."""
    plane, x, y, negated = np.vstack(stages).T
    column, row = ((values - values.min()) // layout.stride % 8 for values in (x, y))
    starts = layout.location(plane, negated, x - column * layout.stride, y - row * layout.stride)
    words, word = np.unique(starts, return_inverse=True)
    locations = BLOCK_COLUMNS * (word * WORD_TESTS + 8 * column + row)
    return words.tolist(), np.split(locations, np.cumsum([len(tests) for tests in stages[:-1]], dtype=int))


def _groups(stage: Stage, locations: np.ndarray) -> tuple[np.ndarray, int, int]:
    """A stage's code, groups and tests. A weight of n is n copies, which is cheap while weights are small."""
    starts, longest = stage.sizes.cumsum() - stage.sizes, int(stage.sizes.max())
    parts, count, tests = [], 0, 0
    for absent in (0, 1):
        chosen = np.flatnonzero((stage.weights < 0) == absent)
        chosen = chosen[np.argsort(-stage.sizes[chosen], kind="stable")]
        chosen = chosen.repeat(np.abs(stage.weights[chosen]))
        groups = math.ceil(len(chosen) / GROUP)
        members = np.resize(chosen, (groups, GROUP)) if groups else np.zeros((0, GROUP), int)
        real = np.minimum(len(chosen) - GROUP * np.arange(groups), GROUP)
        lengths = stage.sizes[members[:, 0]]
        # A short arrangement repeats its last test.
        steps = np.minimum(np.arange(longest)[:, None], stage.sizes[members][:, None] - 1)
        body = locations[starts[members][:, None] + steps].reshape(groups, longest * GROUP)
        rows = np.column_stack([lengths, real, np.full(groups, absent), body])
        parts.append(rows[np.arange(rows.shape[1]) < 3 + GROUP * lengths[:, None]])
        count, tests = count + groups, tests + GROUP * int(lengths.sum())
    return np.concatenate(parts), count, tests
