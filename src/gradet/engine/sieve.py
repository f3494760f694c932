"""The bit-sliced sieve: stages of arrangements, counted for a block of 32 × 8 windows at once.

Each window is one bit of a 256-bit vector. A count is kept as one such vector for each of its binary digits.
"""

from typing import NamedTuple

import numpy as np

from gradet.engine.compaction import LANES, gather, list_lanes, position
from gradet.engine.instructions import has_wide_vectors
from gradet.engine.jit import inline, routine
from gradet.engine.lanes import Lanes, Pointer, any_set, joined, load, load_like, pointer, splat, store, view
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
PAIR = 64  # bytes: a vector for each of two blocks that lie side by side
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
    digits: Pointer  # MAX_BITS pairs of vectors, and two to spare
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
def _count(block: Pointer, code: Pointer, groups: int, digits: Pointer, bits: int, none: Lanes) -> None:
    """Add a stage's arrangements to the counts in `digits`. The four lowest digits stay in registers.

    `none` is zeros, for one block or for a pair.
    """
    ones, twos = load_like(digits, 0, none), load_like(digits, PAIR, none)
    fours, eights, waiting = load_like(digits, 2 * PAIR, none), load_like(digits, 3 * PAIR, none), none
    for left in range(groups - 1, -1, -1):
        length, real, absent = code[0], code[1], code[2]
        code = pointer(code, 3)
        a = b = c = d = e = f = g = h = ~none
        for _ in range(length):
            a &= load_like(block, code[0], none)
            b &= load_like(block, code[1], none)
            c &= load_like(block, code[2], none)
            d &= load_like(block, code[3], none)
            e &= load_like(block, code[4], none)
            f &= load_like(block, code[5], none)
            g &= load_like(block, code[6], none)
            h &= load_like(block, code[7], none)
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
        if left & 1:  # two groups' carries go on together
            waiting = carry
            continue
        carry, eights = _carry_save(eights, waiting, carry)
        for bit in range(4, bits):
            digit = load_like(digits, PAIR * bit, none)
            store(digits, PAIR * bit, digit ^ carry)
            carry &= digit
    store(digits, 0, ones)
    store(digits, PAIR, twos)
    store(digits, 2 * PAIR, fours)
    store(digits, 3 * PAIR, eights)


@inline
def _at_least(digits: Pointer, bits: int, threshold: int) -> Lanes:
    threshold = max(threshold, 0)
    reached = splat(0 if threshold >> bits else 255, np.uint8, 32)
    for bit in range(0 if threshold >> bits else bits):
        digit = load(digits, PAIR * bit, 32)
        reached = (digit & reached) | ((digit | reached) & ((threshold >> bit & 1) - 1))
    return reached


@routine
def _run_node(
    program: Program, node: int, block: Pointer, gathered: int, alive: Pointer, octaves: float, work: Workspace
) -> None:
    """Leave in `alive` the lanes of a pair of blocks that pass all the node's stages. An empty block stops."""
    trace = work.trace
    for index in range(program.nodes[node, FIRST_STAGE], program.nodes[node, END_STAGE]):
        first, end = 0 if any_set(load(alive, 0, 32)) else 32, PAIR if any_set(load(alive, 32, 32)) else 32
        if first == end:
            break
        stage = pointer(program.stages, index * (LENIENCY + 1))
        if not stage[CUMULATIVE]:
            for bit in range(MAX_BITS):
                store(work.digits, PAIR * bit, splat(0, np.uint8, PAIR))
        code = pointer(program.code, stage[GATHERED_CODE if gathered else CODE])
        eased, together = int(stage[LENIENCY] * octaves / 256 + 0.5), has_wide_vectors() and end - first == PAIR
        if together:
            _count(block, code, stage[GROUPS], work.digits, stage[BITS], splat(0, np.uint8, PAIR))
        for at in range(first, end, 32):
            before, digits = load(alive, at, 32), pointer(work.digits, at)
            if not together:
                _count(pointer(block, at), code, stage[GROUPS], digits, stage[BITS], splat(0, np.uint8, 32))
            store(alive, at, before & _at_least(digits, stage[BITS], stage[THRESHOLD] - eased + stage[BIAS]))
            if trace[TRACED]:
                row = pointer(trace, TRACE_COLUMNS * trace[TRACED])
                row[STAGE], row[START], row[GATHERED], row[EASED] = index, trace[START] + 8 * at, gathered, eased
                store(view(pointer(row, BEFORE), np.uint8), 0, joined(before, load(alive, at, 32)))
                for bit in range(MAX_BITS):
                    store(view(pointer(row, DIGITS), np.uint8), 32 * bit, load(digits, PAIR * bit, 32))
                trace[TRACED] += 1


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
    masks, digits, mask, listed = work.masks, work.digits, pointer(work.digits, PAIR * MAX_BITS), 0
    alive, none = pointer(mask, PAIR), splat(0, np.uint8, 32)
    for depth in range(len(program.tiers)):
        tier, numbers = pointer(program.tiers, depth * (GATHER_COST + 1)), pointer(work.numbers, listed)
        sparse = _worth_gathering(program, tier, blocks, masks, numbers) if depth else 0
        alone, start = tier[END_NODE] - tier[FIRST_NODE] == 1, 0
        while start < (sparse if sparse else LANES * blocks):
            gathered, parent = min(sparse - start, LANES) if sparse else 0, -1
            x, y = position(start, across)
            block, paired = pointer(bits, y * pitch + x), alone and not sparse and x < 32 * (across - 1)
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
                living = mask if gathered else pointer(before, start >> 3)
                store(alive, 0, load(living, 0, 32))
                store(alive, 32, load(living, 32, 32) if paired else none)
                _run_node(program, node, block, gathered, alive, octaves, work)
                last = program.nodes[node, END_STAGE] - 1
                for at in range(0, 32 << paired, 32):
                    if not (gathered or leaf):
                        store(after, (start >> 3) + at, load(alive, at, 32))
                        continue
                    for index in range(list_lanes(pointer(alive, at), 1, work.offsets)):
                        lane = work.offsets[index] + 8 * at
                        number = numbers[start + lane] if gathered else start + lane
                        if not leaf:
                            after[number >> 3] |= 1 << (number & 7)
                            continue
                        survivor, count = pointer(survivors, 4 * found), -program.stages[last, BIAS]
                        for bit in range(program.stages[last, BITS]):
                            count += (digits[PAIR * bit + (lane >> 3)] >> (lane & 7) & 1) << bit
                        survivor[NODE], survivor[COUNT] = node, count
                        survivor[COLUMN], survivor[ROW] = position(number, across)
                        found += 1
            start += LANES << paired
        listed += sparse
    return found
