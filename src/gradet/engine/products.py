"""The one matrix product behind every convolution, forward and backward, in fixed point.

Each int32 of a factor holds two int16, or four bytes, that are neighbours along the sum. The left matrix is never
built: its element (m, k) is left[rows[m] + taps[k]].
"""

import math
from typing import NamedTuple

import numpy as np

from gradet.engine.instructions import has_wide_vectors, multiply_add
from gradet.engine.jit import inline, routine
from gradet.engine.lanes import (
    Lanes,
    Pointer,
    convert,
    load_like,
    load_runs,
    maximum,
    minimum,
    pointer,
    reinterpret,
    splat,
    store,
    view,
)

ROWS, COLUMNS = 6, 16  # a tile of sums that fills twelve of AVX2's sixteen registers
ONE = 256  # int16 activations have eight fractional bits
_FULL_BYTE = 127  # an activation at its layer's ceiling
_SWEEP = 18  # int32 of bytes that are summed in 16 bits, before those sums are widened


class Fixed(NamedTuple):
    """A layer in whole numbers. Its outputs are (`starts` + inputs × `weights`) × `scales`, rounded."""

    weights: np.ndarray
    starts: np.ndarray
    scales: np.ndarray


def convolution_offsets(
    places: np.ndarray, kernel: tuple[int, ...], stride: int, batch: int
) -> tuple[np.ndarray, np.ndarray]:
    """`rows` and `taps` for a kernel of (rows, columns, channels), and `batch` inputs whose values lie at `places`."""
    corners = places[: len(places) - kernel[0] + 1 : stride, : places.shape[1] - kernel[1] + 1 : stride, 0]
    rows = np.arange(batch, dtype=np.int32)[:, None] * places.size + corners.ravel()
    return rows.ravel(), places[: kernel[0], : kernel[1], : kernel[2]].ravel()


def output_offsets(size: tuple[int, int], channels: int) -> np.ndarray:
    """(height, width, channels): where a convolution writes each value."""
    return np.arange(size[1] * size[0] * channels, dtype=np.int32).reshape(size[1], size[0], channels)


def fixed_point(weights: np.ndarray, bias: np.ndarray, ceilings: tuple[float, float] = (0, 0)) -> Fixed:
    """`ceilings` are those of the input and the output. Values that have one are bytes, and the others int16."""
    unit_in, unit_out = (ceiling / _FULL_BYTE if ceiling else 1 / ONE for ceiling in ceilings)
    if ceilings[0]:
        gains = np.minimum(_byte_gains(weights), 2**30 * unit_in / (np.abs(bias) + 1))
    else:
        shift = min(12, int(math.log2(32767 / max(weights.max(), -weights.min(), 1))))
        gains = np.full(len(bias), 2.0**shift, np.float32)
    starts = np.rint(bias * gains / unit_in)
    whole = np.rint(weights * gains).astype(np.int8 if ceilings[0] else np.int16)
    return Fixed(whole, starts.astype(np.int32), (unit_in / unit_out / gains).astype(np.float32))


def _byte_gains(weights: np.ndarray) -> np.ndarray:
    """The largest factor on each channel's weights at which no input whatever can overflow a sum of 16 bits."""
    sweeps = np.pad(weights, ((0, -len(weights) % (4 * _SWEEP)), (0, 0))).reshape(-1, _SWEEP, 2, 2, weights.shape[1])
    worst = np.maximum(sweeps.clip(0).sum((1, 3)), (-sweeps).clip(0).sum((1, 3))).max((0, 1))
    room = 32767 // _FULL_BYTE - _SWEEP  # rounding may add a half to each weight
    return 1 / np.maximum(np.maximum(worst / room, np.abs(weights).max(0) / 127), 1e-5)


def right_factor(matrix: np.ndarray) -> np.ndarray:
    """A matrix of int16 or bytes as int32, one run of COLUMNS after another."""
    groups = matrix.reshape(-1, 4 // matrix.itemsize, matrix.shape[1] // COLUMNS, COLUMNS)
    return groups.transpose(2, 0, 3, 1).ravel().view(np.int32)


@inline
def product_tile(
    left: Pointer, rows: Pointer, last: int, taps: Pointer, depth: int, right: Pointer, pitch: int, start: Lanes
) -> tuple[Lanes, ...]:
    """`start` plus ROWS × COLUMNS of the product, or twice the columns. Rows past number `last` repeat it."""
    p0, p1, p2 = pointer(left, rows[0]), pointer(left, rows[min(1, last)]), pointer(left, rows[min(2, last)])
    p3, p4, p5 = pointer(left, rows[min(3, last)]), pointer(left, rows[min(4, last)]), pointer(left, rows[min(5, last)])
    s0 = s1 = s2 = s3 = s4 = s5 = start
    for k in range(depth):
        tap, column = taps[k], load_runs(right, k * pitch, depth * pitch, start)
        s0, s1 = multiply_add(s0, column, p0[tap]), multiply_add(s1, column, p1[tap])
        s2, s3 = multiply_add(s2, column, p2[tap]), multiply_add(s3, column, p3[tap])
        s4, s5 = multiply_add(s4, column, p4[tap]), multiply_add(s5, column, p5[tap])
    return s0, s1, s2, s3, s4, s5


@inline
def limited(values: Lanes) -> Lanes:
    """Reals, cut to the range of int16."""
    return minimum(maximum(values, -32767.0), 32767.0)


@inline
def paired(low: Lanes, high: Lanes) -> Lanes:
    """Two vectors of any type as the int16 halves of each int32."""
    return (convert(low, np.int32) & 0xFFFF) | (convert(high, np.int32) << 16)


@inline
def rounded(values: Lanes) -> Lanes:
    """The nearest int32, up to 2**22 either way. Adding 1.5 × 2**23 leaves that in a float's lowest bits."""
    return reinterpret(values + 12582912.0, np.int32) - 0x4B40_0000


@inline
def _widened(sums: Lanes, halves: Lanes) -> Lanes:
    return multiply_add(sums, reinterpret(halves, np.int32), 0x1_0001)


@inline
def _byte_tile(
    left: Pointer, rows: Pointer, last: int, taps: Pointer, depth: int, right: Pointer, start: Lanes
) -> tuple[Lanes, ...]:
    s0 = s1 = s2 = s3 = s4 = s5 = start
    for k in range(0, depth, _SWEEP):
        some, zeros = min(depth - k, _SWEEP), reinterpret(start * 0, np.int16)
        t = product_tile(left, rows, last, pointer(taps, k), some, pointer(right, k * COLUMNS), COLUMNS, zeros)
        s0, s1, s2 = _widened(s0, t[0]), _widened(s1, t[1]), _widened(s2, t[2])
        s3, s4, s5 = _widened(s3, t[3]), _widened(s4, t[4]), _widened(s5, t[5])
    return s0, s1, s2, s3, s4, s5


@inline
def _convolve_columns(
    left: Pointer,
    rows: Pointer,
    taps: Pointer,
    fixed: tuple[Pointer, Pointer, Pointer],
    shape: tuple[int, int, int],
    kinds: tuple[bool, bool, bool],
    out: Pointer,
    column: int,
    like: Lanes,
) -> None:
    (weights, starts, scales), (count, depth, channels), (bytes_in, bytes_out, rectified) = fixed, shape, kinds
    right, start, lowest = pointer(weights, column * depth), load_like(starts, column, like), 0 if rectified else -32768
    for row in range(0, count, ROWS):
        last, some = min(count - row, ROWS) - 1, pointer(rows, row)
        if not bytes_in:
            sums = product_tile(left, some, last, taps, depth, right, COLUMNS, start)
        elif has_wide_vectors():
            sums = product_tile(left, some, last, taps, depth, view(right, np.uint32), COLUMNS, start)
        else:
            sums = _byte_tile(left, some, last, taps, depth, right, start)
        scale = load_like(scales, column, convert(like, np.float32))
        for i in range(ROWS):
            scaled, at = convert(sums[i], np.float32) * scale, (row + min(i, last)) * channels + column
            if bytes_out:
                store(view(out, np.int8), at, convert(rounded(minimum(maximum(scaled, 0.0), _FULL_BYTE)), np.int8))
            else:
                store(out, at, maximum(convert(minimum(maximum(rounded(scaled), -32768), 32767), np.int16), lowest))


@routine
def convolve(
    left: Pointer,
    rows: Pointer,
    taps: Pointer,
    fixed: tuple[Pointer, Pointer, Pointer],
    shape: tuple[int, int, int],
    kinds: tuple[bool, bool, bool],
    out: Pointer,
) -> None:
    """One layer. `shape` is its number of rows, taps and channels.

    `kinds` tells whether the input is bytes, whether the output is, and whether it is rectified.
    """
    doubled = shape[2] // (2 * COLUMNS) * 2 * COLUMNS if has_wide_vectors() else 0
    for column in range(0, doubled, 2 * COLUMNS):
        _convolve_columns(left, rows, taps, fixed, shape, kinds, out, column, splat(0, np.int32, 32))
    for column in range(doubled, shape[2], COLUMNS):
        _convolve_columns(left, rows, taps, fixed, shape, kinds, out, column, splat(0, np.int32, 16))
