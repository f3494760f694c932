"""Any rectangle of any pyramid level, at any scale and angle, sampled from the nearest grey octave."""

import math

import numpy as np

from gradet.engine.instructions import multiply_add, pick_four
from gradet.engine.jit import inline, routine
from gradet.engine.lanes import (
    Lanes,
    Pointer,
    convert,
    joined,
    load,
    maximum,
    minimum,
    pointer,
    ramp,
    reinterpret,
    splat,
    store,
    view,
)
from gradet.engine.pyramid import GREY, HEIGHT, WIDTH, octave_for


def scratch_size(columns: int) -> int:
    """How many int32 `resample` needs for rows of this length."""
    return 6 * (columns + 32)


@inline
def _clamped(position: Lanes, size: int) -> tuple[Lanes, Lanes]:
    """The pixel before each position, and how far past it that lies. The border repeats outward."""
    inside = minimum(maximum(position, 0.0), size - 1)  # in this order, a NaN becomes 0
    before = minimum(convert(inside, np.int32), size - 2)
    return before, inside - convert(before, np.float32)


@inline
def blended(first: Lanes, second: Lanes, share: Lanes) -> Lanes:
    """Between 14-bit values. `share` is the second's, in 32768ths."""
    change = convert((second - first) * 2, np.int32) * convert(share, np.int32)
    return first + convert(change >> 16, np.int16)


@inline
def _weights(fraction: Lanes) -> Lanes:
    """Two int16 weights that add up to 256."""
    second = convert(fraction * 256.0 + 0.5, np.int32)
    return second * 0xFFFF + 256


@inline
def _blend(pairs: Lanes, weights: Lanes) -> Lanes:
    return multiply_add(splat(128, np.int32, 16), pairs, weights) >> 8


@inline
def _gather_pairs(pixels: Pointer, indices: Pointer, out: Pointer, count: int) -> None:
    """Each indexed pixel with its right neighbour. Scalar loads beat the gather instructions of most CPUs."""
    for start in range(0, count, 8):
        for i in range(8):
            store(out, start + i, reinterpret(load(pixels, indices[start + i], 2), np.int32))


@inline
def _eight_pairs(line: Pointer, indices: Pointer, places: Pointer, i: int) -> Lanes:
    first = pick_four(pointer(line, indices[i]), load(places, i, 4))
    return joined(first, pick_four(pointer(line, indices[i + 4]), load(places, i + 4, 4)))


@routine
def resample(
    table: Pointer,
    frame: tuple[float, float, float, float, float],
    left: int,
    top: int,
    columns: int,
    rows: int,
    out: Pointer,
    pitch: int,
    scratch: Pointer,
) -> None:
    """Write level pixels from (left, top) on. Rows are filled up to a multiple of 16.

    `frame` is (x, y, step across, step down, degrees anticlockwise): where the level's origin lies in the image, and
    how it is laid over it. A negative step across mirrors. A pixel's value does not depend on the rectangle asked for.
    """
    x, y, across, down, angle = frame
    octave = octave_for(max(abs(across), down))
    octave += table[5 * octave + GREY] == 0
    grey = view(table[5 * octave + GREY], np.int16)
    width, height, scale = table[5 * octave + WIDTH], table[5 * octave + HEIGHT], 1 / (1 << octave)
    x, y, across, down = x * scale - 0.5, y * scale - 0.5, across * scale, down * scale
    columns = (columns + 15) & -16
    indices, weights, pairs = scratch, pointer(scratch, columns), pointer(scratch, 2 * columns)
    more = pointer(scratch, 3 * columns)
    centres = ramp(np.float32, 16) + (left + 0.5)

    if angle == 0 and 0 < across < 1.9:  # separable: blend two rows, then pick along the result
        for i in range(0, columns, 16):
            before, fraction = _clamped((centres + i) * across + x, width)
            store(indices, i, before)
            store(weights, i, _weights(fraction))
        for i in range(columns):  # four outputs lie within eight pixels, so their bytes can be looked up
            pairs[i] = (indices[i] - indices[i & -4]) * 0x0202_0202 + 0x0302_0100
        first, last = indices[0], indices[columns - 1] + 2
        line = pointer(view(more, np.int16), -first)
        for j in range(rows):
            position = min(max(y + (top + j + 0.5) * down, 0.0), height - 1.0)
            above = min(int(position), height - 2)
            share = splat(np.int16((position - above) * 16383 + 0.5) * 2, np.int16, 16)
            for i in range(first, last, 16):
                upper, lower = load(grey, above * width + i, 16), load(grey, (above + 1) * width + i, 16)
                store(line, i, blended(upper, lower, share))
            for i in range(0, columns, 16):
                picked = joined(_eight_pairs(line, indices, pairs, i), _eight_pairs(line, indices, pairs, i + 8))
                store(out, j * pitch + i, convert(_blend(picked, load(weights, i, 16)), np.int16))
        return

    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    vertical = pointer(scratch, 4 * columns)
    for j in range(rows):
        v = (top + j + 0.5) * down
        for i in range(0, columns, 16):
            column, fraction = _clamped((centres + i) * (across * cos) + (x + v * sin), width)
            store(weights, i, _weights(fraction))
            row, fraction = _clamped((centres + i) * (-across * sin) + (y + v * cos), height)
            store(vertical, i, _weights(fraction))
            store(indices, i, row * width + column)
        _gather_pairs(grey, indices, pairs, columns)
        _gather_pairs(pointer(grey, width), indices, more, columns)
        for i in range(0, columns, 16):
            weight = load(weights, i, 16)
            both = _blend(load(pairs, i, 16), weight) | _blend(load(more, i, 16), weight) << 16
            store(out, j * pitch + i, convert(_blend(both, load(vertical, i, 16)), np.int16))
