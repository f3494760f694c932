"""Binary planes: one kind of elementary test, at every position of a tile.

Bit j of a plane's byte (x, y) is the test at (x, y + j). So one unaligned 32-byte load, at any offset, holds a test
for a compact block of 32 × 8 windows, with no bit shifts. For a stride above 1, each phase is a plane of its own.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from gradet.engine.jit import inline, routine
from gradet.engine.lanes import Lanes, Pointer, convert, greater, load, maximum, pointer, splat, store, view
from gradet.model import EdgePlane, Plane

BLOCK_COLUMNS, BLOCK_ROWS = 32, 8
CONTRAST = 8  # local contrast is the mean difference between neighbours in a square of this side

# Columns of the plane table. For a ratio, FIRST, SECOND and MARGIN (or -1) locate what it compares. For an edge,
# FIRST and SECOND are the steps across and along it. TRUE and FALSE locate the plane and its negation, or are -1.
_BEATS, _FIRST, _SECOND, _MARGIN, _FLOAT_X, _FLOAT_Y, _TRUE, _FALSE = range(8)
_GREY, _SPARE, _MEANS = range(3)  # the images in the `greys` buffer; those of margins follow the means


class PlaneLayout(NamedTuple):
    """Where everything lies in two buffers: int16 `greys` and uint8 `bits`."""

    table: np.ndarray
    regions: np.ndarray  # the width and height of each image of means
    margins: np.ndarray  # for each image of margins, its factor on the local contrast, in 16384ths
    stride: int
    grey_pitch: int
    grey_area: int
    origin: int  # where position (0, 0) lies in a grey image
    pitch: int
    area: int  # of one phase of one plane
    greys_size: int
    bits_size: int

    def location(self, plane: np.ndarray, negated: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Where in `bits` these tests lie, for the block at the origin."""
        phase = y % self.stride * self.stride + x % self.stride
        start = self.table[plane, _TRUE + negated]
        return start + phase * self.area + y // self.stride * self.pitch + x // self.stride


def support(plane: Plane, with_contrast: bool = True) -> tuple[int, int, int, int]:
    """The pixels that a test at (0, 0) reads, as left, top, right and bottom. The last two are exclusive."""
    if isinstance(plane, EdgePlane):
        boxes = [(x - 1, y - 1, x + 2, y + 2) for x, y in ((0, 0), plane.direction)]
    else:
        x, y = plane.displacement
        boxes = [(0, 0, *plane.brighter), (x, y, x + plane.darker[0], y + plane.darker[1])]
        if plane.margin and with_contrast:
            x, y = _contrast_corner(plane)
            boxes.append((x, y, x + CONTRAST + 1, y + CONTRAST + 1))
    left, top, right, bottom = zip(*boxes, strict=True)
    return min(left), min(top), max(right) + plane.floating[0] - 1, max(bottom) + plane.floating[1] - 1


def _contrast_corner(plane: Plane) -> tuple[int, int]:
    left, top, right, bottom = support(plane, with_contrast=False)
    return (left + right - plane.floating[0] + 1 - CONTRAST) // 2, (
        top + bottom - plane.floating[1] + 1 - CONTRAST
    ) // 2


def lay_out_planes(
    planes: Sequence[Plane], wanted: Collection[tuple[int, int]], stride: int, columns: int, rows: int
) -> PlaneLayout:
    """Room for the `wanted` (plane, negated) pairs, at up to columns × rows positions in each phase."""
    supports = np.array([support(plane) for plane in planes])
    (left, top), (right, bottom) = -supports[:, :2].min(0), supports[:, 2:].max(0)
    pitch = -(-columns // BLOCK_COLUMNS) * BLOCK_COLUMNS
    area = pitch * rows | 64  # an odd number of cache lines keeps planes out of each other's cache sets
    # Whole vectors, and the sums over regions, run a little past what is needed.
    grey_pitch = int(left + pitch * stride + right + 64 + 31) // 32 * 32 | 32
    grey_area = grey_pitch * int(top + rows * stride + bottom + 20)

    sizes = {size for plane in planes if not isinstance(plane, EdgePlane) for size in (plane.brighter, plane.darker)}
    regions = sorted(sizes - {(1, 1)})
    image = {(1, 1): _GREY} | {size: _MEANS + index for index, size in enumerate(regions)}
    margins = sorted({plane.margin for plane in planes if not isinstance(plane, EdgePlane)} - {0})
    slot = {pair: index * stride**2 * area for index, pair in enumerate(sorted(wanted))}

    def flat(pair: tuple[int, int]) -> int:
        return pair[1] * grey_pitch + pair[0]

    table = []
    for index, plane in enumerate(planes):
        if isinstance(plane, EdgePlane):
            test = [plane.beats, flat(plane.direction), flat(plane.direction[::-1]), -1]
        else:
            darker = image[plane.darker] * grey_area + flat(plane.displacement)
            test = [-1, image[plane.brighter] * grey_area, darker, -1]
            if plane.margin:
                test[3] = (_MEANS + len(regions) + margins.index(plane.margin)) * grey_area + flat(
                    _contrast_corner(plane)
                )
        table.append([*test, *plane.floating, slot.get((index, 0), -1), slot.get((index, 1), -1)])
    return PlaneLayout(
        np.array(table, np.int64),
        np.array(regions, np.int64).reshape(-1, 2),
        np.rint(np.array(margins) * 16384).astype(np.uint16),
        stride,
        grey_pitch,
        grey_area,
        int(top * grey_pitch + left),
        pitch,
        area,
        (_MEANS + len(regions) + len(margins)) * grey_area,
        len(slot) * stride**2 * area + BLOCK_COLUMNS,
    )


@routine
def _mean_along(image: Pointer, out: Pointer, step: int, count: int, pitch: int, columns: int, rows: int) -> None:
    """The mean of `count` pixels `step` apart. It is exact where they are equal, so flat areas hold no relation."""
    factor = -(-(1 << 18) // count)
    for y in range(rows):
        for at in range(y * pitch, y * pitch + columns, 16):
            if count == 2:
                store(out, at, (load(image, at, 16) + load(image, at + step, 16)) >> 1)
            else:
                sums = convert(load(image, at, 16), np.uint32)
                for i in range(1, count):
                    sums += convert(load(image, at + i * step, 16), np.uint32)
                store(out, at, convert(sums * factor >> 18, np.int16))


@inline
def _distance(a: Lanes, b: Lanes) -> Lanes:
    return maximum(a - b, b - a)


@routine
def _margins(layout: PlaneLayout, grey: Pointer, spare: Pointer, out: Pointer, columns: int, rows: int) -> None:
    """Each margin's multiple of the local contrast, in the square that starts at each pixel."""
    pitch = layout.grey_pitch
    for x in range(0, columns, 16):
        running = splat(0, np.int16, 16)
        for y in range(rows - 2, -1, -1):
            at = y * pitch + x
            here = load(grey, at, 16)
            change = (_distance(here, load(grey, at + 1, 16)) + _distance(here, load(grey, at + pitch, 16))) >> 3
            store(out, at, change)
            running += change
            if y + CONTRAST < rows - 1:
                running -= load(out, at + CONTRAST * pitch, 16)
            store(spare, at, running >> 2)
    for index in range(len(layout.margins)):
        factor, sums = layout.margins[index], view(spare, np.uint16)
        for y in range(rows - CONTRAST):
            for at in range(y * pitch, y * pitch + columns - CONTRAST, 16):
                contrast = load(sums, at, 16)
                for i in range(1, CONTRAST):
                    contrast += load(sums, at + i, 16)
                margin = convert(contrast, np.uint32) * factor >> 16
                store(out, index * layout.grey_area + at, convert(margin, np.int16))


@inline
def _holds(greys: Pointer, at: int, test: tuple[int, int, int, int]) -> Lanes:
    """One test at 32 positions in a row, as bytes of all ones or zero."""
    beats, first, second, margin = test
    if beats < 0:
        difference = load(greys, at + first, 32) - load(greys, at + second, 32)
        least = load(greys, at + margin, 32) if margin >= 0 else splat(0, np.int16, 32)
        return convert(greater(difference, least), np.uint8)
    bright, dark = load(greys, at, 32), load(greys, at + first, 32)
    difference, beaten = bright - dark, splat(1, np.int16, 32)
    for step in (-first, second, -second):
        beaten -= greater(difference, _distance(bright, load(greys, at + step, 32)))
        beaten -= greater(difference, _distance(dark, load(greys, at + first - step, 32)))
    return convert(greater(beaten, beats) & greater(difference, 0), np.uint8)


@inline
def _push(column: Lanes, holds: Lanes, bits: Pointer, at: int, true: int, false: int) -> Lanes:
    """Shift one more row's tests into the bytes below it, and store them."""
    column = column + column - holds
    if true >= 0:
        store(bits, true + at, column)
    if false >= 0:
        store(bits, false + at, ~column)
    return column


@inline
def _test(plane: Pointer) -> tuple[int, int, int, int]:
    return plane[_BEATS], plane[_FIRST], plane[_SECOND], plane[_MARGIN]


@routine
def _floating_plane(
    layout: PlaneLayout, plane: Pointer, greys: Pointer, bits: Pointer, columns: int, rows: int
) -> None:
    """The general case: mark where the test holds, let the marks float, and pack each phase."""
    stride, pitch, test = layout.stride, layout.grey_pitch, _test(plane)
    marks = view(pointer(greys, _SPARE * layout.grey_area), np.uint8)
    width, height = columns * stride + plane[_FLOAT_X] - 1, rows * stride + plane[_FLOAT_Y] - 1
    for y in range(height):
        for at in range(y * pitch, y * pitch + width, 32):
            store(marks, at, _holds(greys, layout.origin + at, test))
    for step, count in ((1, plane[_FLOAT_X]), (pitch, plane[_FLOAT_Y])):
        for y in range(height if count > 1 else 0):
            for at in range(y * pitch, y * pitch + width, 32):
                anywhere = load(marks, at, 32)
                for i in range(1, count):
                    anywhere |= load(marks, at + i * step, 32)
                store(marks, at, anywhere)
    for phase in range(stride * stride):
        for x in range(0, columns, 32):
            column = splat(0, np.uint8, 32)
            for y in range(rows - 1, -1, -1):
                row = pointer(marks, (y * stride + phase // stride) * pitch + x * stride + phase % stride)
                if stride == 1:
                    holds = load(row, 0, 32)
                elif stride == 2:
                    holds = convert(load(view(row, np.uint16), 0, 32), np.uint8)
                elif stride == 4:
                    holds = convert(load(view(row, np.uint32), 0, 32), np.uint8)
                else:
                    holds = convert(load(view(row, np.uint64), 0, 32), np.uint8)
                at = phase * layout.area + y * layout.pitch + x
                column = _push(column, holds, bits, at, plane[_TRUE], plane[_FALSE])


@routine
def make_planes(
    layout: PlaneLayout, greys: Pointer, known: tuple[int, int, int], bits: Pointer, columns: int, rows: int
) -> None:
    """Fill `bits` for columns × rows positions in each phase.

    `known` is the rectangle of `greys` that holds pixels: its flat start, width and height. A bit whose test reads
    anything outside it is arbitrary.
    """
    start, width, height = known
    pitch, area = layout.grey_pitch, layout.grey_area
    grey, spare = pointer(greys, start), pointer(greys, _SPARE * area + start)
    for index in range(len(layout.regions)):
        _mean_along(grey, spare, pitch, layout.regions[index, 1], pitch, width, height)
        means = pointer(greys, (_MEANS + index) * area + start)
        _mean_along(spare, means, 1, layout.regions[index, 0], pitch, width, height)
    if len(layout.margins):
        _margins(layout, grey, spare, pointer(greys, (_MEANS + len(layout.regions)) * area + start), width, height)

    for index in range(len(layout.table)):
        plane = pointer(layout.table, index * (_FALSE + 1))
        true, false, test = plane[_TRUE], plane[_FALSE], _test(plane)
        if max(true, false) < 0:
            continue
        if layout.stride * plane[_FLOAT_X] * plane[_FLOAT_Y] > 1:
            _floating_plane(layout, plane, greys, bits, columns, rows)
            continue
        # Row by row streams through memory. The bytes of the row below wait in the spare image.
        below = view(pointer(greys, _SPARE * area), np.uint8)
        for y in range(rows - 1, -1, -1):
            for x in range(0, columns, 32):
                holds = _holds(greys, layout.origin + y * pitch + x, test)
                store(below, x, _push(load(below, x, 32), holds, bits, y * layout.pitch + x, true, false))
