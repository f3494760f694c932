"""An image's octaves on one canvas, in 14-bit colour and grey.

Averaging gains precision that eight bits would round away, and a dark or hazy picture has none to spare.
Kernels see a pyramid as a table with one row an octave. Octave 0 in colour is the caller's own array.
"""

import numpy as np

from gradet.engine.jit import inline, kernel, routine
from gradet.engine.lanes import Lanes, Pointer, convert, evens, load, odds, pointer, prefetch, shuffle, store, view
from gradet.engine.scratch import scratch
from gradet.engine.threads import in_parallel

OCTAVES = 16
COLOUR, GREY, WIDTH, HEIGHT, CHANNELS = range(5)  # columns; the first two are addresses, and GREY may be 0
LEVEL = 64  # one 8-bit grey level
_SLACK = 64  # elements after each octave, which whole-vector loads may touch
_BAND_OCTAVES = 5  # a thread takes rows that stay its own for so many halvings
_MOST_KEPT = 1 << 25  # elements, which hold 20 megapixels. Fresh pages cost more than filling them
_FIELDS = 0x3FFF_3FFF_3FFF_3FFF

_three_colour_pixels = shuffle(lambda count: (0, 1, 2, 3, 6, 7, 8, 9, 12, 13, 14, 15, 0, 0, 0, 0))
_four_grey_pixels = shuffle(lambda count: (i // 4 * 2 for i in range(16)))
_reds, _greens, _blues = (shuffle(lambda count, first=first: range(first, 2 * count, 3)) for first in range(3))  # type: ignore[misc]


class Pyramid:
    """Owns the memory that `table` points to. Keep it alive while a kernel uses the table.

    `image` is contiguous uint8, (H, W) or (H, W, 3). With `fine`, there is grey at full size too. A `brief` one may
    borrow its memory, and is valid only until this thread makes another such.
    """

    def __init__(self, image: np.ndarray, fine: bool = False, threads: int = 1, brief: bool = False) -> None:
        self.height, self.width = image.shape[:2]
        if min(self.height, self.width) < 4:  # the samplers read eight bytes at a time
            padding = [(0, max(4 - side, 0)) for side in image.shape[:2]] + [(0, 0)] * (image.ndim - 2)
            image = np.pad(image, padding, "edge")
        self.image = image
        self.table = np.empty((OCTAVES, 5), np.int64)
        height, width = image.shape[:2]
        shape = width, height, 1 if image.ndim == 2 else 3, fine
        size = _lay_out(self.table, 0, 0, *shape)
        self.canvas = scratch("canvas", size, np.uint16) if brief and size <= _MOST_KEPT else np.empty(size, np.uint16)
        _lay_out(self.table, image.ctypes.data, self.canvas.ctypes.data, *shape)
        bands = -(-height >> _BAND_OCTAVES)
        # Small pictures are not worth a thread, and the least of them have rows that span bands.
        parts = min(threads, 1 + (width * height >> 20), max(bands // 2, 1))
        if parts == 1:
            _build(self.table, 0, OCTAVES, 0, 1 << 40)
            return
        edges = [bands * part // parts << _BAND_OCTAVES for part in range(parts)] + [1 << 40]
        in_parallel(lambda part: _build(self.table, 0, _BAND_OCTAVES + 1, *edges[part : part + 2]), parts, threads)
        _build(self.table, _BAND_OCTAVES + 1, OCTAVES, 0, 1 << 40)


@kernel
def _lay_out(table: np.ndarray, image: int, canvas: int, width: int, height: int, channels: int, fine: bool) -> int:
    """Fill in the table, and return the canvas's length."""
    used = 0
    for octave in range(OCTAVES):
        table[octave, COLOUR], table[octave, GREY] = image, 0
        table[octave, WIDTH], table[octave, HEIGHT], table[octave, CHANNELS] = width, height, channels
        room = (width * height + _SLACK) & -4
        if octave:
            table[octave, COLOUR] = canvas + 2 * used
            used += 4 * room
        if octave or fine:
            table[octave, GREY] = canvas + 2 * used
            used += room
        width, height, channels = max((width + 1) // 2, 2), max((height + 1) // 2, 2), 4
    return used


@inline
def _luma(colour: Lanes) -> Lanes:
    """2/8 red, 5/8 green and 1/8 blue, from pixels packed as four uint16."""
    green = (colour >> 16) & 0xFFFF
    return ((colour & 0xFFFF) * 2 + green * 5 + ((colour >> 32) & 0xFFFF)) >> 3


@inline
def _packed(row: Pointer, x: int, channels: int) -> np.int64:
    """A pixel of the caller's array as four uint16."""
    at, step = x * channels, channels >> 1
    return np.int64(row[at]) | np.int64(row[at + step]) << 16 | np.int64(row[at + 2 * step]) << 32


@routine
def _grey_row(row: Pointer, width: int, channels: int, out: Pointer) -> None:
    whole = width & -16 if channels == 3 else 0
    for x in range(0, whole, 16):
        a, b = load(row, 3 * x, 24), load(row, 3 * x + 24, 24)
        red, green = convert(_reds(a, b), np.uint16), convert(_greens(a, b), np.uint16)
        store(out, x, (red * 2 + green * 5 + convert(_blues(a, b), np.uint16)) * (LEVEL // 8))
    for x in range(whole, width):
        out[x] = _luma(_packed(row, x, channels) * LEVEL)


@routine
def _halve_image(upper: Pointer, lower: Pointer, width: int, channels: int, out: Pointer, count: int) -> None:
    x = 0
    while (2 * x + 1) * channels + 16 <= width * channels:
        at = 2 * x * channels
        prefetch(lower, width * channels + 2 * at)  # the next two rows, which come from main memory
        left = convert(load(upper, at, 16), np.uint16) + convert(load(lower, at, 16), np.uint16)
        at += channels
        sums = (left + convert(load(upper, at, 16), np.uint16) + convert(load(lower, at, 16), np.uint16)) << 4
        if channels == 3:
            store(view(out, np.uint16), 4 * x, _three_colour_pixels(sums, sums))
            x += 3
        else:
            store(view(out, np.uint16), 4 * x, _four_grey_pixels(sums, sums))
            x += 4
    while x < count:
        a, b = min(2 * x, width - 1), min(2 * x + 1, width - 1)
        pair = _packed(upper, a, channels) + _packed(upper, b, channels)
        out[x] = (pair + _packed(lower, a, channels) + _packed(lower, b, channels)) << 4
        x += 1


@routine
def _halve_octave(upper: Pointer, lower: Pointer, width: int, out: Pointer, count: int) -> None:
    """Four 14-bit values add up without a carry, so whole pixels are added as int64."""
    x = 0
    while 2 * x + 8 <= width:
        left = load(upper, 2 * x, 4) + load(lower, 2 * x, 4)
        right = load(upper, 2 * x + 4, 4) + load(lower, 2 * x + 4, 4)
        store(out, x, ((evens(left, right) + odds(left, right)) >> 2) & _FIELDS)
        x += 4
    while x < count:
        a, b = min(2 * x, width - 1), min(2 * x + 1, width - 1)
        out[x] = ((upper[a] + upper[b] + lower[a] + lower[b]) >> 2) & _FIELDS
        x += 1


@kernel
def _build(table: np.ndarray, first: int, last: int, top: int, bottom: int) -> None:
    """Fill octaves first..last-1 for the image's rows top..bottom-1."""
    for octave in range(first, last):
        width, above = table[octave, WIDTH], max(octave - 1, 0)
        for y in range(top >> octave, min(bottom >> octave, table[octave, HEIGHT])):
            grey = view(table[octave, GREY] + 2 * y * width, np.uint16)
            channels, full = table[above, CHANNELS], table[above, WIDTH]
            if octave == 0:
                row = view(table[0, COLOUR] + y * width * channels, np.uint8)
                if table[0, GREY]:
                    _grey_row(row, width, channels, grey)
                continue
            out = view(table[octave, COLOUR] + 8 * y * width, np.int64)
            upper, lower = min(2 * y, table[above, HEIGHT] - 1) * full, min(2 * y + 1, table[above, HEIGHT] - 1) * full
            if octave == 1:
                image = view(table[0, COLOUR], np.uint8)
                rows = pointer(image, upper * channels), pointer(image, lower * channels)
                _halve_image(rows[0], rows[1], full, channels, out, width)
            else:
                colour = view(table[above, COLOUR], np.int64)
                _halve_octave(pointer(colour, upper), pointer(colour, lower), full, out, width)
            for x in range(width):
                grey[x] = _luma(out[x])


@inline
def octave_for(step: float) -> int:
    """The octave in which samples `step` image pixels apart are 0.8 to 1.6 pixels apart."""
    octave = 0
    while step >= 1.6 and octave < OCTAVES - 1:
        step /= 2
        octave += 1
    return octave
