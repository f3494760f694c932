"""What a verifier sees: a colour patch around a box, made independent of exposure and contrast."""

import math

import numpy as np

from gradet.engine.jit import inline, routine
from gradet.engine.lanes import (
    Lanes,
    Pointer,
    convert,
    evens,
    interleave,
    load,
    odds,
    pointer,
    ramp,
    reinterpret,
    shuffle,
    splat,
    store,
    total,
    view,
)
from gradet.engine.levels import clamped
from gradet.engine.pyramid import CHANNELS, COLOUR, HEIGHT, LEVEL, WIDTH, octave_for

_two_colour_pixels = shuffle(lambda count: (0, 1, 2, 2, 3, 4, 5, 5))
_two_grey_pixels = shuffle(lambda count: (0, 0, 0, 0, 1, 1, 1, 1))
_evens_of = shuffle(lambda count: range(0, count, 2))
_odds_of = shuffle(lambda count: range(1, count, 2))
_left = shuffle(lambda count: range(4))
_right = shuffle(lambda count: range(4, 8))


def scratch_size(width: int, height: int) -> int:
    """How many float32 `sample` and `describe` need to spare."""
    return 4 * (width + 8) * height


@inline
def _image_pair(image: Pointer, at: int, last: int, channels: int) -> Lanes:
    """Two neighbouring pixels of the caller's array, with no read past its end."""
    start = min(at, last)
    word = reinterpret(reinterpret(load(image, start, 8), np.uint64) >> 8 * (at - start), np.uint8)
    pair = _two_colour_pixels(word, word) if channels == 3 else _two_grey_pixels(word, word)
    return convert(convert(pair, np.int32), np.float32)


@inline
def _bilinear(upper: Lanes, lower: Lanes, across: float, down: float) -> Lanes:
    pair = upper + (lower - upper) * down
    left = _left(pair, pair)
    return left + (_right(pair, pair) - left) * across


@routine
def sample(
    table: Pointer,
    frame: tuple[float, float, float, float, float],
    width: int,
    height: int,
    out: Pointer,
    spare: Pointer,
) -> None:
    """Write width × height pixels of red, green, blue and one unused float, in grey levels.

    `frame` is as for levels.resample, and its origin is the patch's centre.
    """
    x, y, across, down, angle = frame
    octave = octave_for(max(abs(across), down))
    row = pointer(table, 5 * octave)
    columns, rows, channels, scale = row[WIDTH], row[HEIGHT], row[CHANNELS], 1 / (1 << octave)
    cos, sin = math.cos(math.radians(angle)) * scale, math.sin(math.radians(angle)) * scale
    count = width * height
    indices, rightward, downward = view(spare, np.int32), pointer(spare, count + 8), pointer(spare, 2 * count + 16)
    for j in range(height):
        v = (j + 0.5 - height / 2) * down
        for i in range(0, width, 8):
            u = ramp(np.float32, 8) + (i + 0.5 - width / 2)
            left, fraction = clamped(u * (across * cos) + (x * scale - 0.5 + v * sin), columns)
            store(rightward, j * width + i, fraction)
            above, fraction = clamped(u * (-across * sin) + (y * scale - 0.5 + v * cos), rows)
            store(downward, j * width + i, fraction)
            store(indices, j * width + i, above * columns + left)
    if octave:
        colour = view(row[COLOUR], np.uint16)
        for n in range(count):
            upper = convert(load(colour, 4 * indices[n], 8), np.float32)
            lower = convert(load(colour, 4 * (indices[n] + columns), 8), np.float32)
            store(out, 4 * n, _bilinear(upper, lower, rightward[n], downward[n]) * (1 / LEVEL))
    else:
        image, last = view(row[COLOUR], np.uint8), columns * rows * channels - 8
        for n in range(count):
            upper = _image_pair(image, channels * indices[n], last, channels)
            lower = _image_pair(image, channels * (indices[n] + columns), last, channels)
            store(out, 4 * n, _bilinear(upper, lower, rightward[n], downward[n]))


@inline
def load_colours(patch: Pointer, first: int) -> tuple[Lanes, Lanes, Lanes]:
    """The red, green and blue of eight pixels."""
    left, right = load(patch, 4 * first, 16), load(patch, 4 * first + 16, 16)
    red_blue, green = evens(left, right), odds(left, right)
    return _evens_of(red_blue, red_blue), _evens_of(green, green), _odds_of(red_blue, red_blue)


@inline
def store_channels(patch: Pointer, first: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    store(patch, 4 * first, interleave(interleave(a, c), interleave(b, d)))


@inline
def _logarithm(value: Lanes) -> Lanes:
    """A float's bits are its base-2 logarithm, give or take 0.09, and the same on every CPU."""
    return convert(reinterpret(value, np.int32) - (127 << 23), np.float32) * (1 / (1 << 23))


@routine
def describe(patch: Pointer, count: int, spare: Pointer) -> None:
    """Replace `count` sampled pixels by the net's four channels.

    They are brightness and its logarithm, each with zero mean and unit variance, and two colour differences relative
    to brightness. In the logarithm, a shadow only adds a constant.
    """
    bright, red, blue, logs = spare, pointer(spare, count), pointer(spare, 2 * count), pointer(spare, 3 * count)
    sums = splat(0, np.float32, 8)
    for n in range(0, count, 8):
        r, g, b = load_colours(patch, n)
        store(red, n, r - g)
        store(blue, n, b - g)
        luma = g + (r - g) * 0.25 + (b - g) * 0.125
        store(bright, n, luma)
        sums += luma
    mean = total(sums) / count
    floor = 0.1 * mean + 0.5  # keeps the noise of black pixels from being magnified
    squares = log_sums = log_squares = splat(0, np.float32, 8)
    for n in range(0, count, 8):
        luma = load(bright, n, 8)
        log = _logarithm((luma + floor) * (1 / (mean + floor)))
        store(logs, n, log)
        squares += (luma - mean) * (luma - mean)
        log_sums += log
        log_squares += log * log
    log_mean = total(log_sums) / count
    gain = 1 / math.sqrt(total(squares) / count + 0.05)
    log_gain = 1 / math.sqrt(max(total(log_squares) / count - log_mean**2, 0) + 0.1 / (mean + floor) ** 2)
    for n in range(0, count, 8):
        luma = load(bright, n, 8)
        inverse = splat(2, np.float32, 8) / (luma + 3 * floor)
        standard, standard_log = (luma - mean) * gain, (load(logs, n, 8) - log_mean) * log_gain
        store_channels(patch, n, standard, standard_log, load(red, n, 8) * inverse, load(blue, n, 8) * inverse)
