"""A picture's pixels on a view's grid. The reference and the searched picture are sampled alike."""

import numpy as np

from gradet.engine import levels, patches
from gradet.engine.jit import kernel, routine
from gradet.engine.lanes import Pointer, convert, evens, load, odds, pointer, store, view
from gradet.engine.pyramid import LEVEL, Pyramid
from gradet.engine.scratch import scratch

Frame = tuple[float, float, float, float, float]  # as for levels.resample, with the origin at the grid's centre
# Ways to sample, cheapest first: as the sieve does; at any size; without aliasing; and with two planes of chroma too.
GLANCE, PLAIN, SMOOTH, COLOURED = range(4)
GLANCE_WIDTH = 16


def spare_size(width: int, height: int) -> int:
    """How many float32 `sample` needs to spare."""
    return 2 * patches.scratch_size(2 * width + 8, 2 * height + 4) + levels.scratch_size(GLANCE_WIDTH)


def sampled(pyramid: Pyramid, frame: Frame, width: int, height: int, way: int) -> np.ndarray:
    """(planes, height, width): what `sample` writes."""
    out = np.empty((3 if way == COLOURED else 1, height, width), np.float32)
    _sampled(pyramid.table, frame, way, out, scratch("sampling", spare_size(width, height), np.float32))
    return out


@kernel
def _sampled(table: np.ndarray, frame: Frame, way: int, out: np.ndarray, spare: np.ndarray) -> None:
    sample(pointer(table, 0), frame, out.shape[2], out.shape[1], way, pointer(out, 0), pointer(spare, 0))


@routine
def _halve(dense: Pointer, width: int, height: int, out: Pointer, line: Pointer) -> None:
    """Every other pixel, after a binomial filter of six taps."""
    pitch = 2 * width + 8
    for y in range(height):
        for x in range(0, pitch, 8):
            at = pointer(dense, 2 * y * pitch + x)
            outer = load(at, 0, 8) + load(at, 5 * pitch, 8) + (load(at, pitch, 8) + load(at, 4 * pitch, 8)) * 5.0
            store(line, x, outer + (load(at, 2 * pitch, 8) + load(at, 3 * pitch, 8)) * 10.0)
        for x in range(0, width, 8):
            at = pointer(line, 2 * x + 2)
            a, b, c = load(at, 0, 8), load(at, 2, 8), load(at, 4, 8)
            d, e, f = load(at, 8, 8), load(at, 10, 8), load(at, 12, 8)
            first = evens(a + b * 10.0 + c * 5.0, d + e * 10.0 + f * 5.0)
            second = odds(a * 5.0 + b * 10.0 + c, d * 5.0 + e * 10.0 + f)
            store(out, y * width + x, (first + second) * (1 / 1024))


@routine
def sample(table: Pointer, frame: Frame, width: int, height: int, way: int, out: Pointer, spare: Pointer) -> None:
    """Write luma and, if COLOURED, red and blue less luma, in grey levels.

    `width` is a multiple of 8. For a GLANCE it is GLANCE_WIDTH, and `height` is even.
    """
    count = width * height
    if way == GLANCE:
        grey, rest = view(spare, np.int16), view(pointer(spare, count), np.int32)
        levels.resample(table, frame, -(width // 2), -(height // 2), width, height, grey, width, rest)
        for n in range(0, count, 8):
            store(out, n, convert(load(grey, n, 8), np.float32) * (1 / LEVEL))
        return
    if way == PLAIN:
        patches.sample(table, frame, width, height, spare, pointer(spare, 3 * count))
        for n in range(0, count, 8):
            store(out, n, patches.luma(load(spare, n, 8), load(spare, count + n, 8), load(spare, 2 * count + n, 8)))
        return
    x, y, across, down, angle = frame
    columns, rows = 2 * width + 8, 2 * height + 4
    dense, rest = columns * rows, pointer(spare, 3 * columns * rows)
    patches.sample(table, (x, y, across / 2, down / 2, angle), columns, rows, spare, rest)
    for n in range(0, dense, 8):
        red, blue = load(spare, n, 8), load(spare, 2 * dense + n, 8)
        luma = patches.luma(red, load(spare, dense + n, 8), blue)
        store(spare, n, luma)
        if way == COLOURED:
            store(spare, dense + n, red - luma)
            store(spare, 2 * dense + n, blue - luma)
    for plane in range(3 if way == COLOURED else 1):
        _halve(pointer(spare, plane * dense), width, height, pointer(out, plane * count), rest)
