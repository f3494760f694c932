"""Run the sieve over tiles, from grey octaves to candidates at the local maxima of the count."""

import math

import numpy as np

from gradet.engine import candidates as candidate
from gradet.engine import levels, tiles
from gradet.engine import program as table
from gradet.engine.compaction import LANES, WORD_TESTS
from gradet.engine.jit import inline, kernel, routine
from gradet.engine.lanes import Pointer, convert, greater, pointer, ramp, store
from gradet.engine.planes import BLOCK_COLUMNS, BLOCK_ROWS, make_planes
from gradet.engine.program import Program
from gradet.engine.pyramid import Pyramid
from gradet.engine.scratch import scratch
from gradet.engine.sieve import COLUMN, COUNT, MAX_BITS, NODE, PAIR, ROW, TRACE_COLUMNS, TRACED, Workspace, sift

LENIENT_OCTAVES = 3
_BORDER = table.MAX_DRIFT  # lanes to spare on each side of the map of best survivors


def scan(
    program: Program,
    pyramid: Pyramid,
    planned: np.ndarray,
    strict_step: float,
    maxima: bool = True,
    trace: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """The candidates in these tiles. Stages are at their strictest in levels whose step is `strict_step` or less.

    `trace` is for `trace_tile`: arrays to serve as the sieve's `numbers` and `trace`.
    """
    layout, (columns, rows) = program.layout, program.tile
    lanes = columns * rows
    buffers = (
        scratch("greys", layout.greys_size, np.int16),
        scratch("bits", layout.bits_size, np.uint8),
        scratch("rows", levels.scratch_size(layout.grey_pitch), np.int32),
        scratch("masks", lanes // 8 * (len(program.nodes) + 1), np.uint8),
        scratch("digits", PAIR * (MAX_BITS + 2), np.uint8),
        scratch("offsets", LANES + 1, np.int32),
        scratch("block", 32 * WORD_TESTS * len(program.words), np.uint8),
        scratch("survivors", 4 * lanes * len(program.nodes), np.int32),
        scratch("best", (columns + 2 * _BORDER) * (rows + 2 * _BORDER) * layout.stride**2, np.int32),
        scratch("kept", lanes * len(program.nodes), np.uint8),
        *(
            trace
            or (scratch("numbers", lanes * len(program.tiers), np.int32), scratch("trace", TRACE_COLUMNS, np.int32))
        ),
    )
    parts, room = [], lanes * len(program.nodes) if trace else 2048  # a traced tile must not be run twice
    while True:
        out = np.empty((room, candidate.KEYPOINTS), np.float32)
        size = pyramid.width, pyramid.height
        done, found = _scan(program, pyramid.table, size, planned, strict_step, maxima, buffers, out)
        parts.append(out[:found])
        if done == len(planned):
            return np.concatenate(parts) if len(parts) > 1 else parts[0]
        planned, room = planned[done:], 4 * room


def trace_tile(
    program: Program, pyramid: Pyramid, tile: np.ndarray, strict_step: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One tile's candidates, the rows of the sieve's trace, and the numbers of the lanes that it gathered."""
    lanes = program.tile[0] * program.tile[1]
    numbers = np.zeros(lanes * len(program.tiers) + LANES, np.int32)
    trace = np.empty((1 + len(program.stages) * lanes // LANES, TRACE_COLUMNS), np.int32)
    trace[0, TRACED] = 1
    found = scan(program, pyramid, tile[None], strict_step, trace=(numbers, trace.ravel()))
    return found, trace[1 : trace[0, TRACED]], numbers


@routine
def _mark_lanes(program: Program, tile: Pointer, size: tuple[int, int], across: int, down: int, masks: Pointer) -> None:
    """Set the lanes that lie in the tile, and may lie in the image."""
    width, height = tiles.size_in_lanes(program, size[0], size[1], tile[tiles.STEP])
    left, top = int(tile[tiles.LEFT]), int(tile[tiles.TOP])
    for band in range(down):
        rows = min(int(tile[tiles.ROWS]) - band * BLOCK_ROWS, BLOCK_ROWS)
        y = top + band * BLOCK_ROWS
        first, end = tiles.lanes_inside(width, height, tile[tiles.ANGLE], y, y + rows)
        end = min(end - left, int(tile[tiles.COLUMNS]))
        for block in range(across):
            columns = ramp(np.int32, 32) + block * BLOCK_COLUMNS
            inside = greater(columns, first - left - 1) & ~greater(columns, end - 1)
            store(masks, 32 * (band * across + block), convert(inside, np.uint8) & ((1 << rows) - 1))


@inline
def _cell(program: Program, survivor: Pointer) -> Pointer:
    return pointer(program.cells, program.nodes[survivor[NODE], table.LEAF] * (table.CLASS + 1))


@inline
def _log_odds(program: Program, survivor: Pointer) -> float:
    cell = _cell(program, survivor)
    return cell[table.SLOPE] * survivor[COUNT] + cell[table.INTERCEPT]


@inline
def _anchor(program: Program, survivor: Pointer, left: int, top: int) -> tuple[int, int]:
    """In level pixels, where the tile's first lane is number (left, top)."""
    node, stride = survivor[NODE], program.layout.stride
    x = (survivor[COLUMN] + left) * stride + program.nodes[node, table.ANCHOR_X]
    return x, (survivor[ROW] + top) * stride + program.nodes[node, table.ANCHOR_Y]


@routine
def _keep_maxima(program: Program, survivors: Pointer, count: int, best: Pointer, kept: Pointer) -> None:
    """Mark each survivor that beats all of its class within one stride. Of equals, the first in reading order wins.

    `best` is all zeros before and after.
    """
    pitch = (program.tile[0] + 2 * _BORDER) * program.layout.stride
    for label in range(program.labels):
        for phase in range(3):
            for index in range(count):
                survivor = pointer(survivors, 4 * index)
                if _cell(program, survivor)[table.CLASS] != label:
                    continue
                x, y = _anchor(program, survivor, 1, 1)
                here, mine = pointer(best, y * pitch + x), _log_odds(program, survivor)
                if phase == 0:
                    rival = pointer(survivors, 4 * here[0] - 4) if here[0] else survivor
                    other = _log_odds(program, rival)
                    if mine > other or (mine == other and survivor[NODE] <= rival[NODE]):
                        here[0] = index + 1
                elif phase == 1:
                    wins, radius = here[0] == index + 1, program.nodes[survivor[NODE], table.STRIDE]
                    for dy in range(-radius, radius + 1):
                        for at in range(dy * pitch - radius, dy * pitch + radius + 1):
                            if here[at] and at:
                                other = _log_odds(program, pointer(survivors, 4 * here[at] - 4))
                                wins &= mine > other or (mine == other and at > 0)
                    kept[index] = wins
                else:
                    here[0] = 0


@kernel
def _scan(
    program: Program,
    pyramid: np.ndarray,
    size: tuple[int, int],
    planned: np.ndarray,
    strict_step: float,
    maxima: bool,
    buffers: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> tuple[int, int]:
    """Returns the tiles done and the candidates written. It stops before a tile whose candidates may not fit."""
    greys, bits, rows_scratch, masks, digits, offsets, block, survivors, best, kept, numbers, trace = buffers
    work = Workspace(
        pointer(masks, 0),
        pointer(digits, 0),
        pointer(numbers, 0),
        pointer(offsets, 0),
        pointer(block, 0),
        pointer(trace, 0),
    )
    layout, found = program.layout, 0
    stride, (near_x, near_y, far_x, far_y) = layout.stride, program.needed
    for index in range(len(planned)):
        tile = pointer(planned, index * planned.shape[1])
        step, angle, left, top = tile[tiles.STEP], tile[tiles.ANGLE], int(tile[tiles.LEFT]), int(tile[tiles.TOP])
        columns, rows = int(tile[tiles.COLUMNS]), int(tile[tiles.ROWS])

        start = layout.origin + near_y * layout.grey_pitch + near_x
        width, height = (columns - 1) * stride + far_x - near_x, (rows - 1) * stride + far_y - near_y
        x, y = left * stride + program.corner[0] + near_x, top * stride + program.corner[1] + near_y
        frame = size[0] / 2, size[1] / 2, step, step, angle
        grey, spare = pointer(greys, start), pointer(rows_scratch, 0)
        levels.resample(pointer(pyramid, 0), frame, x, y, width, height, grey, layout.grey_pitch, spare)
        positions = columns + program.span[0], rows + program.span[1]
        make_planes(layout, pointer(greys, 0), (start, width, height), pointer(bits, 0), positions[0], positions[1])

        across, down = -(-columns // BLOCK_COLUMNS), -(-rows // BLOCK_ROWS)
        _mark_lanes(program, tile, size, across, down, pointer(masks, 0))
        octaves = min(max(math.log2(step / strict_step), 0.0), LENIENT_OCTAVES)
        listed = pointer(survivors, 0)
        passed = sift(program, pointer(bits, 0), across, down, octaves, work, listed)

        cos, sin = math.cos(math.radians(angle)) * step, math.sin(math.radians(angle)) * step
        count = 0
        for number in range(passed):  # drop anchors outside the image, which tiles do not all test
            x, y = _anchor(program, pointer(listed, 4 * number), left, top)
            if abs(x * cos + y * sin) <= size[0] / 2 and abs(y * cos - x * sin) <= size[1] / 2:
                for field in range(4):
                    listed[4 * count + field] = listed[4 * number + field]
                count += 1
        if found + count > len(out):
            return index, found
        if maxima:
            _keep_maxima(program, listed, count, pointer(best, 0), pointer(kept, 0))

        for number in range(count):
            survivor = pointer(listed, 4 * number)
            own = tile[tiles.OWN_LEFT] <= left + survivor[COLUMN] < tile[tiles.OWN_RIGHT]
            own &= tile[tiles.OWN_TOP] <= top + survivor[ROW] < tile[tiles.OWN_BOTTOM]
            if own and (not maxima or kept[number]):
                cell, row = _cell(program, survivor), pointer(out, found * candidate.KEYPOINTS)
                x, y = _anchor(program, survivor, left, top)
                u, v = x + cell[table.SHIFT_X], y + cell[table.SHIFT_Y]
                row[candidate.X], row[candidate.Y] = size[0] / 2 + u * cos + v * sin, size[1] / 2 + v * cos - u * sin
                row[candidate.WIDTH], row[candidate.HEIGHT] = (
                    cell[table.BOX_WIDTH] * step,
                    cell[table.BOX_HEIGHT] * step,
                )
                row[candidate.ANGLE], row[candidate.LOG_ODDS] = angle + cell[table.ANGLE], _log_odds(program, survivor)
                row[candidate.LABEL], row[candidate.CELL] = cell[table.CLASS], program.nodes[survivor[NODE], table.LEAF]
                found += 1
    return len(planned), found
