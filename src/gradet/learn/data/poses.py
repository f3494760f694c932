"""Candidate boxes near the examples, as a search would propose them, and the corrections that they need."""

from typing import NamedTuple

import numpy as np

from gradet.learn.data.examples import Examples


class Jitter(NamedTuple):
    """Standard deviations: of the shift as a fraction of the box, of the logs of size and shape, and of degrees."""

    shift: float
    scale: float
    stretch: float
    angle: float | np.ndarray
    wild: float = 0.0  # the share of candidates that are more than twice as far off


class Drawn(NamedTuple):
    """Examples, whether each is mirrored, and by how many degrees it is rotated."""

    chosen: np.ndarray
    mirrored: np.ndarray
    angles: np.ndarray


class Poses(NamedTuple):
    """`boxes` are rows of picture, centre x, centre y, width (negative if mirrored), height and angle.

    The rest tell where each object lies in its candidate's box, whose sides count as 1.
    """

    boxes: np.ndarray
    objects: np.ndarray  # centre x, centre y, width, height
    angles: np.ndarray
    keypoints: np.ndarray


def rotated_sides(examples: Examples, chosen: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The width and height of the upright box around each example, once it is rotated.

    The object is taken for an ellipse that touches its box, which is exact for quarter turns.
    """
    (width, height), radians = examples.boxes[chosen, 2:].T, np.radians(angles)
    cos, sin, skew = np.cos(radians), np.sin(radians), examples.slants[chosen] * width * height * np.sin(2 * radians)
    return np.sqrt(
        np.column_stack(
            [(width * cos) ** 2 + (height * sin) ** 2 - skew, (width * sin) ** 2 + (height * cos) ** 2 + skew]
        )
    )


def roundness(aspects: np.ndarray | float) -> np.ndarray:
    """How far a box of this shape may lean, against a square one: a long object sweeps out of its box sooner."""
    root = np.sqrt(aspects)
    return np.minimum(1.5 / np.maximum(root, 1 / root), 1)


def near(rng: np.random.Generator, examples: Examples, drawn: Drawn, aspects: np.ndarray, jitter: Jitter) -> Poses:
    """A candidate for each drawn example, of about its size and of the given ratio of width to height."""
    chosen, mirrored, rotated = drawn
    count, truth = len(chosen), examples.boxes[chosen]
    truth[:, 2:] = rotated_sides(examples, chosen, rotated)
    noise = rng.normal(0, 1, (count, 5)).clip(-2.3, 2.3)
    if jitter.wild:
        noise[rng.random(count) < jitter.wild, :3] *= 2.3
    size = np.sqrt(truth[:, 2] * truth[:, 3]) * np.exp(noise[:, 2] * jitter.scale)
    stretched = aspects * np.exp(noise[:, 3] * jitter.stretch)
    shape = np.sqrt(stretched)
    sides = np.column_stack([size * shape * np.where(mirrored, -1, 1), size / shape])
    # Most objects stand nearly upright, but some lean far.
    draws = np.where(rng.random(count) < 0.25, rng.uniform(-3.2, 3.2, count), noise[:, 4] * 0.8)
    angles = draws * jitter.angle * roundness(stretched)
    centres = truth[:, :2] + noise[:, :2] * jitter.shift * np.abs(sides)
    return placed(examples, drawn, np.hstack([centres, sides]), angles)


def placed(examples: Examples, drawn: Drawn, candidates: np.ndarray, angles: np.ndarray) -> Poses:
    """Where each drawn example lies in its candidate, which is a centre and sides, and leans by its angle."""
    chosen, mirrored, rotated = drawn
    centres, sides = candidates[:, :2], candidates[:, 2:]
    points = np.concatenate([examples.boxes[chosen, None, :2], examples.keypoints[chosen]], 1)
    x, y = np.moveaxis(points - centres[:, None], 2, 0)
    turned = angles + rotated
    cos, sin = np.cos(np.radians(turned))[:, None], np.sin(np.radians(turned))[:, None]
    points = np.dstack([x * cos - y * sin, y * cos + x * sin]) / sides[:, None]
    objects = np.hstack([points[:, 0], rotated_sides(examples, chosen, rotated) / np.abs(sides)])
    boxes = np.column_stack([chosen, centres, sides, turned])
    return Poses(boxes, objects, np.where(mirrored, angles, -angles), points[:, 1:])


def frames_of(boxes: np.ndarray, pixels: tuple[float, float]) -> np.ndarray:
    """Frames in which each box is so many pixels wide and high."""
    return boxes / [1, 1, 1, *pixels, 1]
