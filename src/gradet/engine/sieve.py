"""The bit-sliced sieve: stages of arrangements, counted for a block of 32 × 8 windows at once.

Each window is one bit of a 256-bit vector. A count is kept as one such vector for each of its binary digits.
"""

import numpy as np

from gradet.engine.jit import inline, routine
from gradet.engine.lanes import Lanes, Pointer, any_set, load, pointer, splat, store
from gradet.engine.planes import BLOCK_COLUMNS, BLOCK_ROWS
from gradet.engine.program import (
    BIAS,
    BITS,
    CODE,
    CUMULATIVE,
    END_STAGE,
    FIRST_STAGE,
    GROUP,
    GROUPS,
    LEAF,
    LENIENCY,
    PARENT,
    THRESHOLD,
    Program,
)

MAX_BITS = 16
NODE, COLUMN, ROW, COUNT = range(4)  # columns of a survivor


@inline
def _carry_save(a: Lanes, b: Lanes, c: Lanes) -> tuple[Lanes, Lanes]:
    either = a ^ b
    return (a & b) | (either & c), either ^ c


@inline
def _count(block: Pointer, code: Pointer, groups: int, digits: Pointer, bits: int) -> None:
    """Add a stage's arrangements to the counts in `digits`. The three lowest digits stay in registers."""
    ones, twos, fours = load(digits, 0, 32), load(digits, 32, 32), load(digits, 64, 32)
    for _ in range(groups):
        length, real, absent = code[0], code[1], code[2]
        code = pointer(code, 3)
        a = b = c = d = e = f = g = h = splat(255, np.uint8, 32)
        for _ in range(length):
            a &= load(block, code[0], 32)
            b &= load(block, code[1], 32)
            c &= load(block, code[2], 32)
            d &= load(block, code[3], 32)
            e &= load(block, code[4], 32)
            f &= load(block, code[5], 32)
            g &= load(block, code[6], 32)
            h &= load(block, code[7], 32)
            code = pointer(code, GROUP)
        if absent:
            a, b, c, d, e, f, g, h = ~a, ~b, ~c, ~d, ~e, ~f, ~g, ~h
        if real < GROUP:
            b, c, d, e = b & -(real > 1), c & -(real > 2), d & -(real > 3), e & -(real > 4)
            f, g, h = f & -(real > 5), g & -(real > 6), h & 0
        a, ones = _carry_save(ones, a, b)
        c, ones = _carry_save(ones, c, d)
        a, twos = _carry_save(twos, a, c)
        e, ones = _carry_save(ones, e, f)
        g, ones = _carry_save(ones, g, h)
        e, twos = _carry_save(twos, e, g)
        carry, fours = _carry_save(fours, a, e)
        for bit in range(3, bits):
            digit = load(digits, 32 * bit, 32)
            store(digits, 32 * bit, digit ^ carry)
            carry &= digit
    store(digits, 0, ones)
    store(digits, 32, twos)
    store(digits, 64, fours)


@inline
def _at_least(digits: Pointer, bits: int, threshold: int) -> Lanes:
    threshold = max(threshold, 0)
    reached = splat(0 if threshold >> bits else 255, np.uint8, 32)
    for bit in range(0 if threshold >> bits else bits):
        digit = load(digits, 32 * bit, 32)
        reached = (digit & reached) | ((digit | reached) & ((threshold >> bit & 1) - 1))
    return reached


@routine
def _run_node(program: Program, node: int, block: Pointer, alive: Lanes, octaves: float, digits: Pointer) -> Lanes:
    """Which of the living lanes pass all the node's stages. It stops once none is left."""
    for index in range(program.nodes[node, FIRST_STAGE], program.nodes[node, END_STAGE]):
        stage = pointer(program.stages, index * (LENIENCY + 1))
        if not stage[CUMULATIVE]:
            for bit in range(MAX_BITS):
                store(digits, 32 * bit, splat(0, np.uint8, 32))
        _count(block, pointer(program.code, stage[CODE]), stage[GROUPS], digits, stage[BITS])
        threshold = stage[THRESHOLD] - int(stage[LENIENCY] * octaves / 256 + 0.5)
        alive &= _at_least(digits, stage[BITS], threshold + stage[BIAS])
        if not any_set(alive):
            break
    return alive


@routine
def sift(
    program: Program,
    bits: Pointer,
    across: int,
    down: int,
    octaves: float,
    masks: Pointer,
    digits: Pointer,
    survivors: Pointer,
) -> int:
    """Run the tree over across × down blocks, list the lanes that pass a leaf, and return their number.

    `masks` has a vector for each block: first the lanes to test, then room for those that pass each node.
    """
    found, blocks = 0, across * down
    for node in range(len(program.nodes)):
        before = pointer(masks, 32 * blocks * (program.nodes[node, PARENT] + 1))
        after = pointer(masks, 32 * blocks * (node + 1))
        last = program.nodes[node, END_STAGE] - 1
        for block in range(blocks):
            x, y = block % across * BLOCK_COLUMNS, block // across * BLOCK_ROWS
            alive = load(before, 32 * block, 32)
            if any_set(alive):
                alive = _run_node(program, node, pointer(bits, y * program.layout.pitch + x), alive, octaves, digits)
            store(after, 32 * block, alive)
            if program.nodes[node, LEAF] < 0 or not any_set(alive):
                continue
            for column in range(BLOCK_COLUMNS):
                lanes = after[32 * block + column]
                for row in range(BLOCK_ROWS if lanes else 0):
                    if lanes >> row & 1:
                        count = -program.stages[last, BIAS]
                        for bit in range(program.stages[last, BITS]):
                            count += (digits[32 * bit + column] >> row & 1) << bit
                        survivor = pointer(survivors, 4 * found)
                        survivor[NODE], survivor[COLUMN], survivor[ROW] = node, x + column, y + row
                        survivor[COUNT] = count
                        found += 1
    return found
