"""The one matrix product behind every convolution, forward and backward, in float32 or paired int16.

The left matrix is never built: its element (m, k) is left[rows[m] + taps[k]].
"""

import numpy as np

from gradet.engine.jit import inline
from gradet.engine.lanes import Lanes, Pointer, load, multiply_add, pointer

ROWS, COLUMNS = 6, 16  # a tile of sums that fills twelve of AVX2's sixteen registers


def convolution_offsets(
    size: tuple[int, int], kernel: tuple[int, ...], stride: int, batch: int
) -> tuple[np.ndarray, np.ndarray]:
    """`rows` and `taps` for `batch` inputs of (width, height), and a kernel of (rows, columns, channels)."""
    flat = np.arange(size[1] * size[0] * kernel[2], dtype=np.int32).reshape(size[1], size[0], kernel[2])
    corners = flat[: size[1] - kernel[0] + 1 : stride, : size[0] - kernel[1] + 1 : stride, 0]
    rows = np.arange(batch, dtype=np.int32)[:, None] * flat.size + corners.ravel()
    return rows.ravel(), flat[: kernel[0], : kernel[1]].ravel()


@inline
def product_tile(
    left: Pointer, rows: Pointer, last: int, taps: Pointer, depth: int, right: Pointer, pitch: int, start: Lanes
) -> tuple[Lanes, ...]:
    """`start` plus ROWS × COLUMNS of the product. Rows past number `last` repeat it."""
    p0, p1, p2 = pointer(left, rows[0]), pointer(left, rows[min(1, last)]), pointer(left, rows[min(2, last)])
    p3, p4, p5 = pointer(left, rows[min(3, last)]), pointer(left, rows[min(4, last)]), pointer(left, rows[min(5, last)])
    s0 = s1 = s2 = s3 = s4 = s5 = start
    for k in range(depth):
        tap, column = taps[k], load(right, k * pitch, 16)
        s0, s1 = multiply_add(s0, column, p0[tap]), multiply_add(s1, column, p1[tap])
        s2, s3 = multiply_add(s2, column, p2[tap]), multiply_add(s3, column, p3[tap])
        s4, s5 = multiply_add(s4, column, p4[tap]), multiply_add(s5, column, p5[tap])
    return s0, s1, s2, s3, s4, s5
