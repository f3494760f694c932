"""A model's sieve, laid out as flat tables for the kernels.

Lanes lie on the grid of the largest stride. A cell with a finer stride becomes several *nodes*, one for each of its
anchors within a step of that grid.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from gradet.engine.planes import BLOCK_COLUMNS, BLOCK_ROWS, PlaneLayout, lay_out_planes, support
from gradet.errors import ModelError
from gradet.model import Cell, Model, Stage

GROUP = 8  # arrangements that are counted together
PARENT, FIRST_STAGE, END_STAGE, ANCHOR_X, ANCHOR_Y, STRIDE, LEAF = range(7)  # columns of `nodes`; LEAF is a cell or -1
CODE, GROUPS, BITS, CUMULATIVE, BIAS, THRESHOLD, LENIENCY = range(7)  # columns of `stages`; LENIENCY is in 256ths
BOX_WIDTH, BOX_HEIGHT, SHIFT_X, SHIFT_Y, TILT, SLOPE, INTERCEPT, CLASS = range(8)  # columns of `cells`
_MAX_CODE = _MAX_BUFFER = 1 << 28


class Program(NamedTuple):
    """`code` holds groups: the number of tests in each arrangement, how many of the GROUP arrangements are real,
    whether to count their absence, and then GROUP locations for each test.
    """

    layout: PlaneLayout
    nodes: np.ndarray
    stages: np.ndarray
    code: np.ndarray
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
    for cell in model.cells:
        _expand(cell, -1, (0, 0), stride, nodes)

    tests = np.vstack([node.placed(stage) for node in nodes for stage in node.cell.stages])
    corner = tests[:, 1:3].min(0)
    span = (tests[:, 1:3].max(0) - corner) // stride
    reads = np.array([support(plane) for plane in model.planes])[tests[:, 0]] + np.tile(tests[:, 1:3] - corner, 2)
    halo = (
        max(max(node.anchor) for node in nodes) + max(n.cell.stride for n in nodes if not n.cell.children)
    ) // stride
    tile = (7 * BLOCK_COLUMNS, 12 * BLOCK_ROWS) if stride == 1 else (4 * BLOCK_COLUMNS, 8 * BLOCK_ROWS)
    wanted = {divmod(int(pair), 2) for pair in np.flatnonzero(np.bincount(2 * tests[:, 0] + tests[:, 3]))}
    layout = lay_out_planes(model.planes, wanted, stride, *(int(n) for n in tile + span))
    if max(layout.bits_size, layout.greys_size) > _MAX_BUFFER:
        raise ModelError("the sieve's planes need too much memory. Use fewer planes, or a smaller stride.")

    index = {id(cell): number for number, cell in enumerate(model.walk())}
    node_rows, stage_rows, code, length = [], [], [], 0
    for node in nodes:
        first, largest, bias = len(stage_rows), 0, 0
        for stage in node.cell.stages:
            plane, x, y, negated = node.placed(stage).T
            groups, count = _groups(stage, layout.location(plane, negated, x - corner[0], y - corner[1]))
            # A negative weight counts the arrangement's absence, which raises every count by the same amount.
            bias = bias * stage.cumulative - int(stage.weights.clip(max=0).sum())
            largest = largest * stage.cumulative + int(np.abs(stage.weights).sum())
            bits = max(largest.bit_length(), 3)
            stage_rows.append([length, count, bits, stage.cumulative, bias, stage.threshold, stage.leniency * 256])
            code.append(groups)
            length += len(groups)
        leaf = -1 if node.cell.children else index[id(node.cell)]
        node_rows.append([node.parent, first, len(stage_rows), *node.anchor, node.cell.stride, leaf])
    return Program(
        layout,
        np.array(node_rows, np.int64),
        np.array(stage_rows, np.int64),
        np.concatenate(code).astype(np.int32),
        np.array([[*c.box, *c.shift, c.angle, *c.calibration, c.label] for c in model.walk()], np.float64),
        tile,
        int(halo),
        tuple(corner.tolist()),
        tuple(span.tolist()),
        (*reads[:, :2].min(0).tolist(), *reads[:, 2:].max(0).tolist()),
        len(model.classes),
    )


def _expand(cell: Cell, parent: int, start: tuple[int, int], extent: int, nodes: list[_Node]) -> None:
    """Add a node for each of the cell's anchors in the square of side `extent` from `start`."""
    xs, ys = (range(s + (p - s) % cell.stride, s + extent, cell.stride) for s, p in zip(start, cell.phase, strict=True))
    for y, x in product(ys, xs):
        nodes.append(_Node(cell, parent, (x, y)))
        me = len(nodes) - 1
        for child in cell.children:
            _expand(child, me, (x, y), cell.stride, nodes)


def _groups(stage: Stage, locations: np.ndarray) -> tuple[np.ndarray, int]:
    """A stage's code and its number of groups. A weight of n is n copies, which is cheap while weights are small."""
    starts, longest = stage.sizes.cumsum() - stage.sizes, int(stage.sizes.max())
    parts, count = [], 0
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
        count += groups
    return np.concatenate(parts), count
