"""Augmentation: the bad light, lenses and surroundings that a few examples do not show."""

import numpy as np

from gradet.engine.pyramid import HEIGHT, WIDTH
from gradet.learn.data.examples import Examples
from gradet.learn.data.rendering import GRAINS, WAVES, no_augmentations

_DEFOCUS = 0.03, 0.11  # standard deviations, as shares of the object's size
_MOST_CYCLES = 5.0  # of shade across a patch


def random_augmentations(rng: np.random.Generator, count: int, side: int, strength: float = 1.0) -> np.ndarray:
    """Changes of light, colour, focus and framing, for patches of `side` pixels.

    `strength` scales how often the harsh ones are drawn.
    """
    augmentations = no_augmentations(count)

    def sometimes(chance: float) -> np.ndarray:
        return rng.random(count) < chance * strength

    def uniform(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, count)

    augmentations["blur"] = sometimes(0.4) * uniform(-0.15, 0.33)
    augmentations["saturation"] = ~sometimes(0.35) * np.exp(rng.normal(-0.1, 0.3, count))
    augmentations["tint"] = np.exp(rng.normal(0, 0.07, (count, 4)) * uniform(0, 2)[:, None])
    augmentations["curve"] = rng.normal(0, 0.4, count).clip(-0.9, 0.9)
    augmentations["slope"] = sometimes(0.4)[:, None] * rng.normal(0, 0.6, (count, 2))
    shaded = sometimes(0.33)
    _cast_shadows(rng, augmentations, shaded, side)
    augmentations["noise"], augmentations["grain"] = (
        sometimes(0.35) * np.exp(uniform(0.3, 2.6)),
        rng.integers(GRAINS, size=count),
    )
    augmentations["noise"][shaded] /= 4  # two hardships at once would leave nothing to learn from
    augmentations["slope"][shaded] /= 2
    dark, hazy = sometimes(0.15), sometimes(0.22)
    exposure = np.where(dark, np.exp(uniform(-3.2, -1)), np.exp(rng.normal(0, 0.25, count)))
    augmentations["exposure"] = np.where(hazy, np.exp(uniform(-2.5, -0.3)), exposure)
    augmentations["haze"] = hazy * uniform(0.1, 1) * 255 * (1 - augmentations["exposure"])
    cut = rng.random((count, 4)) < 0.03 * strength
    whole = sometimes(0.03)[:, None]  # an object that fills the frame
    ends = np.where(whole, rng.uniform(0.22, 0.42, (count, 4)), np.where(cut, rng.uniform(0.05, 0.42, (count, 4)), 1))
    augmentations["frame"] = ends * [-1, -1, 1, 1]
    return augmentations


def _cast_shadows(rng: np.random.Generator, augmentations: np.ndarray, chosen: np.ndarray, side: int) -> None:
    """One long wave is a wall's edge or light from the side, a short one is blinds, and several are leaves."""
    count = len(augmentations)
    usual = rng.uniform(np.log(0.4), np.log(np.clip(side / 4, 1, _MOST_CYCLES)), (count, 1))
    cycles = np.exp(usual + rng.normal(0, 0.2, (count, WAVES)))
    heights = rng.random((count, WAVES)) ** 2 * (rng.random((count, 1)) < 0.4)
    heights[:, 0] = 1
    # An edge is at least a pixel wide, as sampling would leave it.
    edges = np.hypot(0.9 / side, rng.random((count, 1)) ** 3 * 0.3 / cycles[:, :1])
    heights /= 4 * edges * np.linalg.norm(heights * cycles, axis=1, keepdims=True)
    angles = rng.uniform(0, 2 * np.pi, (count, WAVES))
    augmentations["waves"] = np.dstack(
        [cycles * np.cos(angles), cycles * np.sin(angles), rng.random((count, WAVES)), heights]
    )
    depths = chosen * rng.triangular(0.2, 0.8, 0.93, count)
    augmentations["shade"] = np.column_stack([heights[:, 0] * rng.normal(0, 0.25, count), depths])


def cast_colours(rng: np.random.Generator, augmentations: np.ndarray, share: float) -> None:
    """Light some patches in one strong colour, as a stage or a street lamp does."""
    chosen = np.flatnonzero(rng.random(len(augmentations)) < share)
    gains = np.exp(rng.normal(0, 0.9, (len(chosen), 3)))
    augmentations["tint"][chosen, :3], augmentations["saturation"][chosen] = gains / gains.max(1, keepdims=True), 1


def defocus(rng: np.random.Generator, augmentations: np.ndarray, side: float, share: float) -> None:
    """Leave some objects, which are `side` pixels large, with only as much detail as a small or distant one has."""
    chosen = np.flatnonzero(rng.random(len(augmentations)) < share)
    widths = side * np.exp(rng.uniform(np.log(_DEFOCUS[0]), np.log(_DEFOCUS[1]), len(chosen)))
    augmentations["defocus"][chosen] = 1.5 * widths**2 + rng.random(len(chosen))  # each mean has a variance of 2/3
    augmentations["noise"][chosen] /= 3


def negate(augmentations: np.ndarray, chosen: np.ndarray) -> None:
    """Swap light and dark but keep the hues, as between a white car and a black one."""
    exposure = augmentations["exposure"][chosen].clip(max=1)
    augmentations["haze"][chosen] += 255 * exposure
    augmentations["exposure"][chosen] = -exposure
    augmentations["saturation"][chosen] *= -1


def random_frames(rng: np.random.Generator, examples: Examples, count: int, size: tuple[int, int]) -> np.ndarray:
    """Frames for patches of `size`, anywhere in the backgrounds."""
    pictures = examples.backgrounds[0].picture + rng.integers(len(examples.backgrounds), size=count)
    sides = examples.tables[pictures, 0][:, [WIDTH, HEIGHT]]
    steps = np.maximum(sides.min(1) / max(size) * np.exp(rng.uniform(-3, -0.5, count)), 0.7)
    angles = rng.integers(4, size=count) * 90
    return np.column_stack([pictures, sides * rng.uniform(0.1, 0.9, (count, 2)), steps, steps, angles])


def change_surroundings(
    rng: np.random.Generator,
    augmentations: np.ndarray,
    others: np.ndarray,
    boxes: np.ndarray,
    swapped: float,
    hidden: float,
) -> None:
    """Put some objects before the `others` frames, and hide part of some behind them.

    `boxes` are the objects' centres and sides, as fractions of the patch.
    """
    count = len(augmentations)
    swap, hide = rng.random(count) < swapped, rng.random(count) < hidden
    augmentations["other"][swap | hide] = others[swap | hide]
    halves = boxes[:, 2:] / 2 * rng.uniform(0.92, 1.15, (count, 1))
    augmentations["kept"][swap] = np.column_stack([boxes[:, :2], halves, rng.uniform(0, 1.5, count).clip(0, 1)])[swap]
    direction = rng.uniform(0, 2 * np.pi, count)
    centres = boxes[:, :2] + np.column_stack([np.cos(direction), np.sin(direction)]) * boxes[:, 2:] * 0.55
    halves = boxes[:, 2:] * rng.uniform(0.15, 0.45, (count, 2))
    augmentations["hidden"][hide] = np.hstack([centres - halves, centres + halves])[hide]


def cover_lower_halves(
    rng: np.random.Generator, augmentations: np.ndarray, others: np.ndarray, boxes: np.ndarray, share: float
) -> None:
    """Hide the lower half of some objects behind something plain, as a mask, a scarf or a wall does.

    `others` and `boxes` are as for `change_surroundings`.
    """
    chosen = np.flatnonzero(rng.random(len(augmentations)) < share)
    count, covers = len(chosen), others[chosen]
    covers[:, 3:5] *= np.exp(rng.uniform(-5, -1.5, (count, 2)))  # magnified to a colour, or to a few folds
    corners = rng.uniform([-0.6, -0.04, 0.38, 0.42], [-0.38, 0.14, 0.6, 0.62], (count, 4))
    augmentations["other"][chosen] = covers
    augmentations["hidden"][chosen] = np.tile(boxes[chosen, :2], 2) + corners * np.tile(boxes[chosen, 2:], 2)
    augmentations["bevel"][chosen] = rng.uniform(0.05, 0.28, count) * boxes[chosen, 2:].min(1)


def cut_by_frame(
    rng: np.random.Generator, augmentations: np.ndarray, boxes: np.ndarray, size: tuple[int, int], share: float
) -> None:
    """End the picture within some objects, up to a little past their middle. Patches are of `size`."""
    chosen = np.flatnonzero(rng.random(len(augmentations)) < share)
    sides = rng.choice(4, len(chosen), p=[0.37, 0.1, 0.37, 0.16])  # left, top, right, bottom
    axes, outward = sides % 2, np.sign(sides - 1.5)
    beyond_middle = rng.triangular(-0.1, 0, 0.35, len(chosen)) * boxes[chosen, 2 + axes]
    augmentations["frame"][chosen] = -1, -1, 1, 1
    # The pixel that the edge falls in is kept whole.
    augmentations["frame"][chosen, sides] = boxes[chosen, axes] + outward * (beyond_middle - 0.5 / np.take(size, axes))
