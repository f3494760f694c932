"""Training patches: sampled as detection samples them, then changed as other scenes, lenses and lights would."""

from functools import cache

import numpy as np

from gradet.engine import patches
from gradet.engine.jit import inline, kernel, routine
from gradet.engine.lanes import Pointer, lane, load, maximum, minimum, pointer, store
from gradet.engine.pyramid import LEVEL

# A look says how to change one patch. Lengths are fractions of the patch's sides, from its centre.
LOOK = np.dtype(
    [
        ("other", "f8", 6),  # the frame of a second patch, whose picture is -1 if none is needed
        ("kept", "f4", 5),  # centre, half sides and roundness of what the second patch does not replace
        ("hidden", "f4", 4),  # left, top, right and bottom of what it covers all the same
        ("frame", "f4", 4),  # where the picture ends, and its border repeats
        ("blur", "f4"),  # below zero it sharpens
        ("saturation", "f4"),
        ("tint", "f4", 4),  # a gain for each channel
        ("curve", "f4"),  # lifts or lowers the middle tones
        ("slope", "f4", 2),  # of the light, across and down
        ("shadow", "f4", 6),  # a band's normal, its middle and half width, the edge's sharpness, and its depth
        ("noise", "f4"),  # in grey levels, before the exposure
        ("grain", "i4"),  # where in the table of noise to start
        ("exposure", "f4"),
        ("haze", "f4"),  # grey levels added last
    ],
    align=True,
)
GRAINS = 1 << 16


def plain_looks(count: int) -> np.ndarray:
    """Looks that change nothing."""
    looks = np.zeros(count, LOOK)
    looks["other"], looks["kept"], looks["frame"] = -1, (0, 0, 9, 9, 0), (-1, -1, 1, 1)
    looks["saturation"] = looks["tint"] = looks["exposure"] = 1
    return looks


def render_patches(tables: np.ndarray, frames: np.ndarray, looks: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(N, height, width, 4) inputs for a verifier.

    A frame is the number of a picture in `tables`, then what patches.sample takes: x, y, steps across and down, angle.
    """
    out = np.empty((len(frames), size[1], size[0], 4), np.float32)
    _run(tables, frames, looks, size, out, np.empty((0, 0, 0), np.int16))
    return out


def render_greys(tables: np.ndarray, frames: np.ndarray, looks: np.ndarray | None, size: tuple[int, int]) -> np.ndarray:
    """(N, height, width) pixels as a pyramid level would hold them. Frames are as for `render_patches`."""
    out = np.empty((len(frames), size[1], size[0]), np.int16)
    _run(tables, frames, plain_looks(len(frames)) if looks is None else looks, size, np.empty((0, 0, 0, 0), np.float32), out)
    return out


@cache
def _noise() -> np.ndarray:
    """Mostly in brightness, as from a camera."""
    rng = np.random.default_rng(0)
    return (rng.normal(0, 1, (GRAINS, 1)) + rng.normal(0, 0.3, (GRAINS, 4))).astype(np.float32)


def _run(
    tables: np.ndarray, frames: np.ndarray, looks: np.ndarray, size: tuple[int, int], inputs: np.ndarray, greys: np.ndarray
) -> None:
    floats = np.empty(3 * patches.scratch_size(*size), np.float32)
    _render(tables, np.ascontiguousarray(frames, np.float64), looks, size[0], size[1], _noise(), floats, inputs, greys)


@inline
def _sample(tables: np.ndarray, frame: Pointer, width: int, height: int, out: Pointer, spare: Pointer) -> None:
    table = pointer(tables, int(frame[0]) * tables.shape[1] * tables.shape[2])
    patches.sample(table, (frame[1], frame[2], frame[3], frame[4], frame[5]), width, height, out, spare)


@routine
def _paste(patch: Pointer, other: Pointer, width: int, height: int, kept: Pointer, hidden: Pointer) -> None:
    sharpness = np.float32(min(kept[2] * width, kept[3] * height) / 2)
    for j in range(height):
        y = np.float32((j + 0.5) / height - 0.5)
        v = ((y - kept[1]) / kept[3]) ** 2
        for i in range(width):
            x = np.float32((i + 0.5) / width - 0.5)
            u = ((x - kept[0]) / kept[2]) ** 2
            share = min(max((max(u, v) + kept[4] * min(u, v) - np.float32(1)) * sharpness, 0), 1)
            if hidden[0] < x < hidden[2] and hidden[1] < y < hidden[3]:
                share = 1
            at = 4 * (j * width + i)
            store(patch, at, load(patch, at, 4) + (load(other, at, 4) - load(patch, at, 4)) * share)


@routine
def _blur(patch: Pointer, width: int, height: int, amount: float, spare: Pointer) -> None:
    for given, out, step, count, other_step, lines in (
        (patch, spare, 4, width, 4 * width, height),
        (spare, patch, 4 * width, height, 4, width),
    ):
        for line in range(lines):
            for i in range(count):
                at = line * other_step + i * step
                here = load(given, at, 4)
                sides = load(given, at - step * (i > 0), 4) + load(given, at + step * (i < count - 1), 4)
                store(out, at, here + (sides - here - here) * amount)


@routine
def _relight(patch: Pointer, width: int, height: int, look: np.void, noise: Pointer) -> None:
    tint, shadow, one = load(look["tint"], 0, 4), look["shadow"], np.float32(1)
    saturation, curve, strength = look["saturation"], look["curve"], look["noise"]
    exposure, haze, grain = look["exposure"], look["haze"], look["grain"]
    tinted = min(saturation, one)  # a picture without colour has none in its noise either
    for j in range(height):
        y = np.float32((j + 0.5) / height - 0.5)
        for i in range(width):
            x, n = (np.float32(i) + np.float32(0.5)) * np.float32(1 / width) - np.float32(0.5), j * width + i
            inside = (shadow[3] - abs(x * shadow[0] + y * shadow[1] - shadow[2])) * shadow[4] + np.float32(0.5)
            light = one + x * look["slope"][0] + y * look["slope"][1]
            light = max(light, np.float32(0.1)) * (one - shadow[5] * min(max(inside, np.float32(0)), one))
            pixel = load(patch, 4 * n, 4) * tint
            grey = lane(pixel, 0) * np.float32(0.25) + lane(pixel, 1) * np.float32(0.625) + lane(pixel, 2) * np.float32(0.125)
            pixel = minimum((pixel - grey) * saturation + grey, 255.0)
            pixel = (pixel - pixel * (pixel * (1 / 255) - 1.0) * curve) * light
            at = 4 * ((grain + n) & (GRAINS - 1))
            pixel += ((load(noise, at, 4) - noise[at]) * tinted + noise[at]) * strength
            store(patch, 4 * n, minimum(maximum(pixel * exposure + haze, 0.0), 255.0))


@routine
def _cut(patch: Pointer, width: int, height: int, frame: Pointer) -> None:
    left, right = max(int((frame[0] + 0.5) * width), 0), min(int((frame[2] + 0.5) * width), width - 1)
    top, bottom = max(int((frame[1] + 0.5) * height), 0), min(int((frame[3] + 0.5) * height), height - 1)
    if left > 0 or top > 0 or right < width - 1 or bottom < height - 1:
        for j in range(height):
            for i in range(width):
                inside = max(min(max(j, top), bottom, height - 1), 0) * width + max(min(max(i, left), right, width - 1), 0)
                store(patch, 4 * (j * width + i), load(patch, 4 * inside, 4))


@kernel
def _render(
    tables: np.ndarray,
    frames: np.ndarray,
    looks: np.ndarray,
    width: int,
    height: int,
    noise: np.ndarray,
    floats: np.ndarray,
    inputs: np.ndarray,
    greys: np.ndarray,
) -> None:
    count = width * height
    other, spare = pointer(floats, 4 * count), pointer(floats, 8 * count)
    for n in range(len(frames)):
        look, patch = looks[n], pointer(inputs, 4 * count * n) if len(inputs) else pointer(floats, 0)
        _sample(tables, pointer(frames, 6 * n), width, height, patch, spare)
        if look["other"][0] >= 0:
            _sample(tables, pointer(look["other"], 0), width, height, other, spare)
            _paste(patch, other, width, height, pointer(look["kept"], 0), pointer(look["hidden"], 0))
        if look["blur"]:
            _blur(patch, width, height, look["blur"], spare)
        _relight(patch, width, height, look, pointer(noise, 0))
        _cut(patch, width, height, pointer(look["frame"], 0))
        if len(inputs):
            patches.describe(patch, count, spare)
        else:
            grey = pointer(greys, count * n)
            for i in range(count):
                grey[i] = (2 * patch[4 * i] + 5 * patch[4 * i + 1] + patch[4 * i + 2]) * (LEVEL / 8) + 0.5
