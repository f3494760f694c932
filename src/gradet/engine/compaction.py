"""Gather scattered lanes into one full block, so that fine pose cells do not test mostly idle lanes.

A *word* is eight bytes of a plane: one lane's tests at 8 × 8 offsets. Transposing one word of each of 256 lanes gives
64 vectors, one for each test. A lane's *number* is the place of its bit among a tile's masks.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gradet.engine.jit import inline, routine
from gradet.engine.lanes import Pointer, load, pointer, reinterpret, store, view
from gradet.engine.planes import BLOCK_COLUMNS, BLOCK_ROWS

LANES = BLOCK_COLUMNS * BLOCK_ROWS
WORD_TESTS = 64
WORD_COST = 700  # gathering one word takes about as long as this many tests of a block


@inline
def position(number: int, across: int) -> tuple[int, int]:
    """A lane's column and row in a tile that is `across` blocks wide."""
    block = number >> 8
    return block % across * BLOCK_COLUMNS + (number >> 3 & 31), block // across * BLOCK_ROWS + (number & 7)


@routine
def list_lanes(masks: Pointer, blocks: int, numbers: Pointer) -> int:
    """Write the numbers of the lanes that are set, and return how many there are."""
    count = 0
    for word in range(LANES // 64 * blocks):
        lanes = view(masks, np.int64)[word]
        while lanes:
            numbers[count] = 64 * word + trailing_zeros(lanes)
            count += 1
            lanes &= lanes - 1
    return count


@routine
def gather(bits: Pointer, offsets: Pointer, count: int, words: Pointer, word_count: int, block: Pointer) -> None:
    """Fill `block` with WORD_TESTS vectors for each word. Lane i < count is the one at `offsets[i]` in the planes."""
    for word in range(word_count):
        source, rows = pointer(bits, words[word]), pointer(view(block, np.int64), LANES * word)
        for i in range(count):
            store(rows, (i & 63) * 4 + (i >> 6), reinterpret(load(source, offsets[i], 8), np.int64))
        # Transpose four squares of 64 × 64 bits side by side, by swapping ever smaller corners.
        half, low = 32, 0xFFFF_FFFF
        while half:
            for pair in range(32):
                upper = 4 * (pair + (pair & -half))
                a, b = load(rows, upper, 4), load(rows, upper + 4 * half, 4)
                swapped = (reinterpret(reinterpret(a, np.uint64) >> half, np.int64) ^ b) & low
                store(rows, upper, a ^ (swapped << half))
                store(rows, upper + 4 * half, b ^ swapped)
            half >>= 1
            low ^= low << half
