"""Training patches: sampled as detection samples them, then changed as other scenes, lenses and lights would."""

from functools import cache

import numpy as np

from gradet.engine import patches
from gradet.engine.jit import inline, kernel, routine
from gradet.engine.lanes import Lanes, Pointer, convert, load, magnitude, maximum, minimum, pointer, store, view
from gradet.engine.pyramid import LEVEL
from gradet.model.form import PATCH_CHANNELS

WAVES = 3
# An augmentation says how to change one patch. Lengths are fractions of the patch's sides, from its centre.
AUGMENTATION = np.dtype(
    [
        ("other", "f8", 6),  # the frame of a second patch, whose picture is -1 if none is needed
        ("kept", "f4", 5),  # centre, half sides and roundness of what the second patch does not replace
        ("hidden", "f4", 4),  # left, top, right and bottom of what it covers all the same
        ("bevel", "f4"),  # how much of those corners it leaves
        ("frame", "f4", 4),  # where the picture ends, and its border repeats
        ("defocus", "i4"),  # so many means over 3 × 3 pixels, one after another
        ("blur", "f4"),  # below zero it sharpens
        ("saturation", "f4"),
        ("tint", "f4", 4),  # a gain for each channel
        ("curve", "f4"),  # lifts or lowers the middle tones
        ("slope", "f4", 2),  # of the light, across and down
        ("waves", "f4", (WAVES, 4)),  # triangle waves: cycles across and down, phase and height
        ("shade", "f4", 2),  # it falls where their sum exceeds the first value, and takes this share of the light
        ("noise", "f4"),  # in grey levels, before the exposure
        ("grain", "i4"),  # where in the table of noise to start
        ("exposure", "f4"),
        ("haze", "f4"),  # grey levels added last
    ],
    align=True,
)
GRAINS = 1 << 16


def no_augmentations(count: int) -> np.ndarray:
    """Augmentations that change nothing."""
    augmentations = np.zeros(count, AUGMENTATION)
    augmentations["other"], augmentations["kept"], augmentations["frame"] = -1, (0, 0, 9, 9, 0), (-1, -1, 1, 1)
    augmentations["saturation"] = augmentations["tint"] = augmentations["exposure"] = 1
    return augmentations


def render_patches(
    tables: np.ndarray, frames: np.ndarray, augmentations: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """A row of int16 for each patch, as patches.describe writes it.

    A frame is the number of a picture in `tables`, then what patches.sample takes: x, y, steps across and down, angle.
    """
    if size[0] % 4 or size[1] % 4:
        raise ValueError("a patch's sides must be multiples of 4")
    out = np.empty((len(frames), size[1] * size[0] * PATCH_CHANNELS), np.int16)
    _run(tables, frames, augmentations, size, out, np.empty((0, 0, 0), np.int16))
    return out


def render_greys(
    tables: np.ndarray, frames: np.ndarray, augmentations: np.ndarray | None, size: tuple[int, int]
) -> np.ndarray:
    """(N, height, width) pixels as a pyramid level would hold them. Frames are as for `render_patches`."""
    out = np.empty((len(frames), size[1], size[0]), np.int16)
    _run(
        tables,
        frames,
        no_augmentations(len(frames)) if augmentations is None else augmentations,
        size,
        np.empty((0, 0), np.int16),
        out,
    )
    return out


@cache
def _noise() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(GRAINS, np.float32)


@cache
def _places(size: tuple[int, int]) -> np.ndarray:
    """The x and y of each pixel, as fractions of the patch from its centre."""
    y, x = np.indices(size[::-1]).reshape(2, -1) + 0.5
    return np.pad([x / size[0] - 0.5, y / size[1] - 0.5], ((0, 0), (0, -len(x) % 8))).astype(np.float32)


def _run(
    tables: np.ndarray,
    frames: np.ndarray,
    augmentations: np.ndarray,
    size: tuple[int, int],
    inputs: np.ndarray,
    greys: np.ndarray,
) -> None:
    floats = np.zeros(3 * patches.scratch_size(*size), np.float32)
    _render(
        tables,
        np.ascontiguousarray(frames, np.float64),
        augmentations,
        size[0],
        size[1],
        _places(size),
        _noise(),
        floats,
        inputs,
        greys,
    )


@inline
def _sample(tables: np.ndarray, frame: Pointer, width: int, height: int, out: Pointer, spare: Pointer) -> None:
    table = pointer(tables, int(frame[0]) * tables.shape[1] * tables.shape[2])
    patches.sample(table, (frame[1], frame[2], frame[3], frame[4], frame[5]), width, height, out, spare)


@inline
def _unit(values: Lanes) -> Lanes:
    return minimum(maximum(values, 0.0), 1.0)


@routine
def _paste(patch: Pointer, other: Pointer, places: np.ndarray, side: int, augmentation: np.void) -> None:
    count, kept, hidden = places.shape[1], pointer(augmentation["kept"], 0), pointer(augmentation["hidden"], 0)
    for n in range(0, count, 8):
        x, y = load(places, n, 8), load(places, count + n, 8)
        u, v = (x - kept[0]) * (1 / kept[2]), (y - kept[1]) * (1 / kept[3])
        u, v = u * u, v * v
        outside = (maximum(u, v) + minimum(u, v) * kept[4] - 1.0) * (min(kept[2], kept[3]) * side / 2)
        across, down = maximum(x - hidden[2], x * -1.0 + hidden[0]), maximum(y - hidden[3], y * -1.0 + hidden[1])
        covered = maximum(maximum(across, down), (across + down + augmentation["bevel"]) * 0.7)
        share = _unit(maximum(outside, covered * -side))
        for at in range(n, 3 * count, count):
            ours = load(patch, at, 8)
            store(patch, at, ours + (load(other, at, 8) - ours) * share)


@inline
def _smooth(given: Pointer, out: Pointer, step: int, end: int, amount: np.float32) -> None:
    for at in range(step, end - step, 8):
        here = load(given, at, 8)
        store(out, at, here + (load(given, at - step, 8) + load(given, at + step, 8) - here - here) * amount)


@routine
def _blur(plane: Pointer, width: int, height: int, amount: np.float32, spare: Pointer) -> None:
    """The outermost pixels are blurred along the edge only."""
    end, across, both = width * height, spare, pointer(spare, width * height + 8)
    _smooth(plane, across, 1, end, amount)
    for at in range(0, end, width):
        across[at], across[at + width - 1] = plane[at], plane[at + width - 1]
    _smooth(across, both, width, end, amount)
    for at in range(width):
        both[at], both[end - width + at] = across[at], across[end - width + at]
    for at in range(0, end, 8):
        store(plane, at, load(both, at, 8))


@inline
def _exposed(colour: Lanes, grey: Lanes, light: Lanes, noise: Lanes, tone: tuple[np.float32, ...]) -> Lanes:
    saturation, curve, exposure, haze = tone
    colour = minimum((colour - grey) * saturation + grey, 255.0)
    colour = (colour - colour * (colour * (1 / 255) - 1.0) * curve) * light + noise
    return minimum(maximum(colour * exposure + haze, 0.0), 255.0)


@inline
def _sum_of_waves(wave: Pointer, x: Lanes, y: Lanes) -> Lanes:
    heights = x * 0.0
    for _ in range(WAVES):
        cycles = magnitude(x * wave[0] + y * wave[1] + wave[2])
        cycles -= convert(convert(cycles, np.int32), np.float32)
        heights += (magnitude(cycles - 0.5) * 4.0 - 1.0) * wave[3]
        wave = pointer(wave, 4)
    return heights


@routine
def _relight(patch: Pointer, places: np.ndarray, augmentation: np.void, noise: Pointer) -> None:
    count, tint, slope, waves = places.shape[1], augmentation["tint"], augmentation["slope"], augmentation["waves"]
    level, depth = augmentation["shade"]
    tone, strength = (
        (augmentation["saturation"], augmentation["curve"], augmentation["exposure"], augmentation["haze"]),
        augmentation["noise"],
    )
    speckle = (
        strength * min(abs(tone[0]), 1) * 0.3
    )  # a camera's noise is mostly in brightness, and all of it without colour
    for n in range(0, count, 8):
        x, y = load(places, n, 8), load(places, count + n, 8)
        light = maximum(x * slope[0] + y * slope[1] + 1.0, 0.1)
        if depth:
            light *= _unit(_sum_of_waves(pointer(waves, 0), x, y) - level + 0.5) * -depth + 1.0
        red, green, blue = load(patch, n, 8), load(patch, count + n, 8), load(patch, 2 * count + n, 8)
        red, green, blue = red * tint[0], green * tint[1], blue * tint[2]
        grey, at = patches.luma(red, green, blue), (augmentation["grain"] + 3 * n) % (GRAINS - 24)
        grain = load(noise, at, 8) * strength
        store(patch, n, _exposed(red, grey, light, grain + load(noise, at + 8, 8) * speckle, tone))
        store(patch, count + n, _exposed(green, grey, light, grain, tone))
        store(patch, 2 * count + n, _exposed(blue, grey, light, grain + load(noise, at + 16, 8) * speckle, tone))


@routine
def _cut(plane: Pointer, width: int, height: int, frame: Pointer) -> None:
    left, right = max(int((frame[0] + 0.5) * width), 0), min(int((frame[2] + 0.5) * width), width - 1)
    top, bottom = max(int((frame[1] + 0.5) * height), 0), min(int((frame[3] + 0.5) * height), height - 1)
    if left > 0 or top > 0 or right < width - 1 or bottom < height - 1:
        for j in range(height):
            inside = pointer(plane, max(min(max(j, top), bottom), 0) * width)
            for i in range(width):
                plane[j * width + i] = inside[max(min(max(i, left), right), 0)]


@kernel
def _render(
    tables: np.ndarray,
    frames: np.ndarray,
    augmentations: np.ndarray,
    width: int,
    height: int,
    places: np.ndarray,
    noise: np.ndarray,
    floats: np.ndarray,
    inputs: np.ndarray,
    greys: np.ndarray,
) -> None:
    count = patches.plane_size(width, height)
    patch, other, spare = pointer(floats, 0), pointer(floats, len(floats) // 3), pointer(floats, len(floats) // 3 * 2)
    for n in range(len(frames)):
        augmentation = augmentations[n]
        _sample(tables, pointer(frames, 6 * n), width, height, patch, spare)
        if augmentation["other"][0] >= 0:
            _sample(tables, pointer(augmentation["other"], 0), width, height, other, spare)
            _paste(patch, other, places, min(width, height), augmentation)
        for _ in range(int(augmentation["defocus"])):
            for colour in range(3):
                _blur(pointer(patch, colour * count), width, height, np.float32(1 / 3), spare)
        for colour in range(3 if augmentation["blur"] else 0):
            _blur(pointer(patch, colour * count), width, height, augmentation["blur"], spare)
        _relight(patch, places, augmentation, pointer(noise, 0))
        for colour in range(3):
            _cut(pointer(patch, colour * count), width, height, pointer(augmentation["frame"], 0))
        if len(inputs):
            patches.describe(patch, width, height, view(pointer(inputs, n * inputs.shape[1]), np.int32), spare)
        else:
            grey = pointer(greys, width * height * n)
            for i in range(width * height):
                grey[i] = patches.luma(patch[i], patch[count + i], patch[2 * count + i]) * LEVEL + 0.5
