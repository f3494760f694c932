"""The bit-sliced sieve: stages of arrangements, counted for a block of 32 × 8 windows at once.

Each window is one bit of a 256-bit vector. A count is kept as one such vector for each of its binary digits.
"""

from typing import NamedTuple

import numpy as np

from gradet.engine.compaction import LANES, gather, list_lanes, position
from gradet.engine.jit import inline, routine
from gradet.engine.lanes import Lanes, Pointer, any_set, load, pointer, splat, store, view
from gradet.engine.program import (
    BIAS,
    BITS,
    CODE,
    COST,
    CUMULATIVE,
    END_NODE,
    END_STAGE,
    FIRST_NODE,
    FIRST_STAGE,
    FIRST_WORD,
    GATHER_COST,
    GATHERED_CODE,
    GROUP,
    GROUPS,
    LEAF,
    LENIENCY,
    PARENT,
    THRESHOLD,
    WORDS,
    Program,
)

MAX_BITS = 16
NODE, COLUMN, ROW, COUNT = range(4)  # columns of a survivor
# A trace has a row for each stage run on a block. The block starts at lane number START or, if it holds GATHERED lanes,
# at that place in `numbers`. Leniency lowered the threshold by EASED. BEFORE and AFTER are the block's masks, and
# DIGITS its counts. Row 0 has the number of rows in TRACED, or 0 for no trace.
STAGE, START, GATHERED, EASED, TRACED, BEFORE = range(6)
_VECTOR = 8  # columns
AFTER, DIGITS, TRACE_COLUMNS = (BEFORE + _VECTOR * vectors for vectors in (1, 2, 2 + MAX_BITS))


class Workspace(NamedTuple):
    """What `sift` writes."""

    masks: Pointer  # a vector for each block: first the lanes to test, then room for those that pass each node
    digits: Pointer  # MAX_BITS vectors, and two to spare
    numbers: Pointer  # of the gathered lanes, tier after tier
    offsets: Pointer  # room for one block's lanes
    block: Pointer  # the gathered tests
    trace: Pointer


def traced_vectors(rows: np.ndarray, column: int, count: int) -> np.ndarray:
    """(rows, count, LANES): the bits of `count` vectors, from that column of a trace on."""
    vectors = rows[:, column : column + _VECTOR * count].copy().view(np.uint8)
    return np.unpackbits(vectors, axis=1, bitorder="little").reshape(-1, count, LANES)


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
def _run_node(
    program: Program, node: int, block: Pointer, gathered: int, alive: Lanes, octaves: float, work: Workspace
) -> Lanes:
    """Which of the living lanes pass all the node's stages. It stops once none is left."""
    digits, trace = work.digits, work.trace
    for index in range(program.nodes[node, FIRST_STAGE], program.nodes[node, END_STAGE]):
        stage = pointer(program.stages, index * (LENIENCY + 1))
        if not stage[CUMULATIVE]:
            for bit in range(MAX_BITS):
                store(digits, 32 * bit, splat(0, np.uint8, 32))
        code = pointer(program.code, stage[GATHERED_CODE if gathered else CODE])
        _count(block, code, stage[GROUPS], digits, stage[BITS])
        eased = int(stage[LENIENCY] * octaves / 256 + 0.5)
        before = alive
        alive &= _at_least(digits, stage[BITS], stage[THRESHOLD] - eased + stage[BIAS])
        if trace[TRACED]:
            row = pointer(trace, TRACE_COLUMNS * trace[TRACED])
            row[STAGE], row[START], row[GATHERED], row[EASED] = index, trace[START], gathered, eased
            store(view(pointer(row, BEFORE), np.uint8), 0, before)
            store(view(pointer(row, AFTER), np.uint8), 0, alive)
            for bit in range(MAX_BITS):
                store(view(pointer(row, DIGITS), np.uint8), 32 * bit, load(digits, 32 * bit, 32))
            trace[TRACED] += 1
        if not any_set(alive):
            break
    return alive


@routine
def _worth_gathering(program: Program, tier: Pointer, blocks: int, masks: Pointer, numbers: Pointer) -> int:
    """List the lanes that any of the tier's cells must test, and return their number if gathering them saves time.

    Otherwise return 0. It clears the tier's masks, and uses those of the tile itself, which only roots read.
    """
    in_place, each = 0, tier[GATHER_COST]
    for block in range(blocks):
        store(masks, 32 * block, splat(0, np.uint8, 32))
    for node in range(tier[FIRST_NODE], tier[END_NODE]):
        before, cost, busy = 32 * blocks * (program.nodes[node, PARENT] + 1), program.nodes[node, COST], 0
        for at in range(0, 32 * blocks, 32):
            alive = load(masks, before + at, 32)
            busy += any_set(alive)
            store(masks, at, load(masks, at, 32) | alive)
            store(masks, 32 * blocks * (node + 1) + at, splat(0, np.uint8, 32))
        in_place += busy * cost
        each += cost if busy else 0
    count = list_lanes(masks, blocks, numbers) if each < in_place else 0
    return count if -(-count // LANES) * each < in_place else 0


@routine
def sift(
    program: Program, bits: Pointer, across: int, down: int, octaves: float, work: Workspace, survivors: Pointer
) -> int:
    """Run the tree over across × down blocks, list the lanes that pass a leaf, and return their number.

    Each tier of the tree runs either in place or on gathered lanes, whichever is cheaper. The lanes that pass are the
    same.
    """
    found, blocks, pitch = 0, across * down, program.layout.pitch
    masks, digits, mask, listed = work.masks, work.digits, pointer(work.digits, 32 * MAX_BITS), 0
    for depth in range(len(program.tiers)):
        tier, numbers = pointer(program.tiers, depth * (GATHER_COST + 1)), pointer(work.numbers, listed)
        sparse = _worth_gathering(program, tier, blocks, masks, numbers) if depth else 0
        for start in range(0, sparse if sparse else LANES * blocks, LANES):
            gathered, parent = min(sparse - start, LANES) if sparse else 0, -1
            x, y = position(start, across)
            block = pointer(bits, y * pitch + x)
            if gathered:
                for lane in range(gathered):
                    x, y = position(numbers[start + lane], across)
                    work.offsets[lane] = y * pitch + x
                block = work.block
                gather(bits, work.offsets, gathered, pointer(program.words, tier[FIRST_WORD]), tier[WORDS], block)
            work.trace[START] = listed + start if gathered else start
            for node in range(tier[FIRST_NODE], tier[END_NODE]):
                before = pointer(masks, 32 * blocks * (program.nodes[node, PARENT] + 1))
                after, leaf = pointer(masks, 32 * blocks * (node + 1)), program.nodes[node, LEAF] >= 0
                if gathered and parent != program.nodes[node, PARENT]:
                    parent = program.nodes[node, PARENT]
                    store(mask, 0, splat(0, np.uint8, 32))
                    for lane in range(gathered):
                        number = numbers[start + lane]
                        mask[lane >> 3] |= (before[number >> 3] >> (number & 7) & 1) << (lane & 7)
                alive = load(mask if gathered else pointer(before, start >> 3), 0, 32)
                if any_set(alive):
                    alive = _run_node(program, node, block, gathered, alive, octaves, work)
                if not (gathered or leaf):
                    store(after, start >> 3, alive)
                elif any_set(alive):
                    store(mask, 32, alive)
                    last = program.nodes[node, END_STAGE] - 1
                    for index in range(list_lanes(pointer(mask, 32), 1, work.offsets)):
                        lane = work.offsets[index]
                        number = numbers[start + lane] if gathered else start + lane
                        if not leaf:
                            after[number >> 3] |= 1 << (number & 7)
                            continue
                        survivor = pointer(survivors, 4 * found)
                        survivor[NODE], survivor[COUNT] = node, -program.stages[last, BIAS]
                        survivor[COLUMN], survivor[ROW] = position(number, across)
                        for bit in range(program.stages[last, BITS]):
                            survivor[COUNT] += (digits[32 * bit + (lane >> 3)] >> (lane & 7) & 1) << bit
                        found += 1
        listed += sparse
    return found
