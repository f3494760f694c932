"""What a verifier sees: a colour patch around a box, made independent of exposure and contrast."""

import math

import numpy as np

from gradet.engine.jit import inline, routine
from gradet.engine.lanes import (
    Lanes,
    Pointer,
    convert,
    evens,
    first_half,
    joined,
    load,
    magnitude,
    maximum,
    minimum,
    odds,
    pointer,
    ramp,
    reinterpret,
    second_half,
    shuffle,
    splat,
    store,
    total,
    view,
)
from gradet.engine.levels import blended
from gradet.engine.products import ONE, limited, paired
from gradet.engine.pyramid import CHANNELS, COLOUR, HEIGHT, LEVEL, WIDTH, octave_for
from gradet.model.form import PATCH_CHANNELS

_KNEE = 1.5  # a slope of so many times the usual one reads as half of the steepest
_STEEPEST = 3.0
_PIXEL = 1 << 15  # positions have fifteen fractional bits

_lefts = shuffle(lambda count: (0, 4, 2, 6))
_rights = shuffle(lambda count: (1, 5, 3, 7))
_first_of_each = shuffle(lambda count: (i // 4 * 2 for i in range(16)))
_second_of_each = shuffle(lambda count: (i // 4 * 2 + 1 for i in range(16)))
_spread_colours = shuffle(lambda count: (count if i % 2 else i // 8 * 8 + i % 8 // 2 for i in range(count)))


def scratch_size(width: int, height: int) -> int:
    """How many float32 a sampled patch takes, and how many `sample` and `describe` need to spare."""
    return 4 * (width + 8) * (height + 1)


def input_offsets(width: int, height: int) -> np.ndarray:
    """(height, width, channels): where `describe` writes each value. Each pair of channels is a plane of its own."""
    planes = np.arange(PATCH_CHANNELS * height * width, dtype=np.int32).reshape(-1, height, width, 2)
    return np.concatenate(planes, axis=2)


@inline
def plane_size(width: int, height: int) -> int:
    return (width * height + 7) & -8


@inline
def _octave_pairs(colour: Pointer, indices: Pointer) -> tuple[Lanes, Lanes]:
    """Four pixels of an octave, and their right neighbours."""
    a = joined(load(colour, indices[0], 2), load(colour, indices[2], 2))
    b = joined(load(colour, indices[1], 2), load(colour, indices[3], 2))
    return reinterpret(_lefts(a, b), np.int16), reinterpret(_rights(a, b), np.int16)


@inline
def _words(image: Pointer, indices: Pointer) -> Lanes:
    """Eight bytes from each of four RGB pixels on."""
    a, b = load(image, 3 * indices[0], 8), load(image, 3 * indices[1], 8)
    c, d = load(image, 3 * indices[2], 8), load(image, 3 * indices[3], 8)
    return reinterpret(joined(joined(a, b), joined(c, d)), np.uint64)


@inline
def _colours(words: Lanes) -> Lanes:
    return reinterpret(_spread_colours(reinterpret(words, np.uint8), splat(0, np.uint8, 32)), np.int16) * LEVEL


@inline
def _grey_pairs(image: Pointer, indices: Pointer) -> tuple[Lanes, Lanes]:
    a, b = load(image, indices[0], 2), load(image, indices[1], 2)
    c, d = load(image, indices[2], 2), load(image, indices[3], 2)
    pairs = convert(joined(joined(a, b), joined(c, d)), np.int16) * LEVEL
    return _first_of_each(pairs, pairs), _second_of_each(pairs, pairs)


@inline
def _bilinear(upper: tuple[Lanes, Lanes], lower: tuple[Lanes, Lanes], fractions: Lanes) -> Lanes:
    across, down = _first_of_each(fractions, fractions), _second_of_each(fractions, fractions)
    return blended(blended(upper[0], lower[0], down), blended(upper[1], lower[1], down), across)


@inline
def _axis(first: float, size: int) -> tuple[int, int, int, int]:
    """A pixel near the first sample and, in fixed point from there, that sample and the ends of the picture."""
    near = min(first, size + 4096.0) if first > -4096.0 else -4096.0  # this also takes care of a NaN
    origin = min(max(int(near), 0), size - 2)
    low, high = max(-origin, -16384), min(size - 1 - origin, 16384)
    return origin, int((near - origin) * _PIXEL), low * _PIXEL, high * _PIXEL - 1


@routine
def sample(
    table: Pointer,
    frame: tuple[float, float, float, float, float],
    width: int,
    height: int,
    out: Pointer,
    spare: Pointer,
) -> None:
    """Write planes of red, green and blue, each of `plane_size`, in grey levels.

    `frame` is as for levels.resample, and its origin is the patch's centre.
    """
    x, y, across, down, angle = frame
    octave = octave_for(max(abs(across), down))
    row = pointer(table, 5 * octave)
    columns, rows, channels, scale = row[WIDTH], row[HEIGHT], row[CHANNELS], 1 / (1 << octave)
    cos, sin = math.cos(math.radians(angle)) * scale, math.sin(math.radians(angle)) * scale
    count = plane_size(width, height)
    indices, fractions = view(spare, np.int32), view(pointer(spare, count + 8), np.int32)
    pixels, shares = view(pointer(spare, 2 * count + 16), np.int16), view(fractions, np.int16)
    u, v = (0.5 - width / 2) * across, (0.5 - height / 2) * down
    left, first_x, low_x, high_x = _axis(x * scale - 0.5 + u * cos + v * sin, columns)
    top, first_y, low_y, high_y = _axis(y * scale - 0.5 - u * sin + v * cos, rows)
    along = round(across * cos * _PIXEL), round(-across * sin * _PIXEL)
    below = round(down * sin * _PIXEL), round(down * cos * _PIXEL)
    starts = ramp(np.int32, 8) * along[0] + first_x, ramp(np.int32, 8) * along[1] + first_y
    store(indices, count - 8, splat(0, np.int32, 8))
    for j in range(height):
        xs, ys = starts[0] + j * below[0], starts[1] + j * below[1]
        for n in range(j * width, (j + 1) * width, 8):
            a, b = minimum(maximum(xs, low_x), high_x), minimum(maximum(ys, low_y), high_y)  # the border repeats
            store(indices, n, (b >> 15) * columns + (a >> 15) + (top * columns + left))
            store(fractions, n, paired(a, b) & 0x7FFF_7FFF)
            xs, ys = xs + 8 * along[0], ys + 8 * along[1]
    colour, image = view(row[COLOUR], np.int64), view(row[COLOUR], np.uint8)
    for n in range(0, count, 4):
        some = pointer(indices, n)
        if octave:
            upper, lower = _octave_pairs(colour, some), _octave_pairs(pointer(colour, columns), some)
        elif channels == 3:  # the lower words end with their pixels, so that none reads past the caller's array
            a, b = _words(image, some), _words(pointer(image, 3 * columns - 2), some)
            upper, lower = (_colours(a), _colours(a >> 24)), (_colours(b >> 16), _colours(b >> 40))
        else:
            upper, lower = _grey_pairs(image, some), _grey_pairs(pointer(image, columns), some)
        store(pixels, 4 * n, _bilinear(upper, lower, load(shares, 2 * n, 8)))
    for n in range(0, count, 8):
        first, second = load(view(pixels, np.int32), 2 * n, 8), load(view(pixels, np.int32), 2 * n + 8, 8)
        red_green = evens(first, second)
        store(out, n, convert(red_green & 0xFFFF, np.float32) * (1 / LEVEL))
        store(out, count + n, convert(red_green >> 16, np.float32) * (1 / LEVEL))
        store(out, 2 * count + n, convert(odds(first, second) & 0xFFFF, np.float32) * (1 / LEVEL))


@inline
def luma(red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    return red * 0.25 + green * 0.625 + blue * 0.125


@inline
def _logarithm(value: Lanes) -> Lanes:
    """A float's bits are its base-2 logarithm, give or take 0.09, and the same on every CPU."""
    return convert(reinterpret(value, np.int32) - (127 << 23), np.float32) * (1 / (1 << 23))


@inline
def _added(sums: Lanes, values: Lanes) -> Lanes:
    return sums + first_half(values, values) + second_half(values, values)


@inline
def _slopes(logs: Pointer, n: int, width: int) -> tuple[Lanes, Lanes, Lanes]:
    here = load(logs, n, 16)
    across, down = load(logs, n + 1, 16) - here, load(logs, n + width, 16) - here
    return across, down, magnitude(across) + magnitude(down)


@routine
def describe(patch: Pointer, width: int, height: int, out: Pointer, spare: Pointer) -> None:
    """Write a sampled patch's channels as int16, two to each int32 of `out`. Its sides are multiples of 4.

    They are brightness and its logarithm, each with zero mean and unit variance; two colour differences relative to
    brightness; and the logarithm's slopes across and down. In the logarithm a shadow only adds a constant, so it
    changes the slopes only along its edge. There they saturate, and cannot drown the rest.
    """
    count = width * height
    red, green, blue, bright, logs = (
        patch,
        pointer(patch, count),
        pointer(patch, 2 * count),
        spare,
        pointer(spare, count),
    )
    sums = splat(0, np.float32, 8)
    for n in range(0, count, 16):
        grey = luma(load(red, n, 16), load(green, n, 16), load(blue, n, 16))
        store(bright, n, grey)
        sums = _added(sums, grey)
    mean = total(sums) / count
    floor = 0.1 * mean + 0.5  # keeps the noise of black pixels from being magnified
    squares = log_sums = log_squares = splat(0, np.float32, 8)
    for n in range(0, count, 16):
        grey = load(bright, n, 16)
        log = _logarithm((grey + floor) * (1 / (mean + floor)))
        store(logs, n, log)
        squares = _added(squares, (grey - mean) * (grey - mean))
        log_sums = _added(log_sums, log)
        log_squares = _added(log_squares, log * log)
    for n in range(count, count + width, 4):  # the last row has no slope down; a row's end leads on to the next row
        store(logs, n, load(logs, n - width, 4))
    least, log_slopes = 0.4 / (mean + floor), splat(0, np.float32, 8)
    for n in range(0, count, 16):
        log_slopes = _added(log_slopes, _logarithm(_slopes(logs, n, width)[2] + least))
    log_mean, knee = total(log_sums) / count, _KNEE * 2 ** (total(log_slopes) / count)
    gain = ONE / math.sqrt(total(squares) / count + 0.05)
    log_gain = ONE / math.sqrt(max(total(log_squares) / count - log_mean**2, 0) + 0.1 / (mean + floor) ** 2)
    for n in range(0, count, 16):
        grey, g = load(bright, n, 16), load(green, n, 16)
        store(out, n, paired(limited((grey - mean) * gain), limited((load(logs, n, 16) - log_mean) * log_gain)))
        inverse = splat(2 * ONE, np.float32, 16) / (grey + 3 * floor)
        store(out, count + n, paired((load(red, n, 16) - g) * inverse, (load(blue, n, 16) - g) * inverse))
        across, down, steepness = _slopes(logs, n, width)
        inverse = splat(_STEEPEST * ONE, np.float32, 16) / (steepness + knee)
        store(out, 2 * count + n, paired(across * inverse, down * inverse))
