"""Everything that the verified learner decides from the data before it starts: shapes, mirroring and effort."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradet.learn.examples import Examples
from gradet.learn.progress import Progress
from gradet.learn.render import render_greys

OBJECT_SIZE = 10.0  # pixels in the sieve's window
_THINNEST = 4.5  # pixels across a long object there
_LONGEST = 120.0
_SHAPE_SPREAD = 0.4  # of the log of width over height, either way, within one shape
_MAX_SHAPES = 5


class Shape(NamedTuple):
    """Examples whose boxes are of about the same shape, and that box in the sieve's window."""

    members: np.ndarray
    box: tuple[float, float]


class Effort(NamedTuple):
    windows: int  # of each kind, for a stage of the sieve
    draws: int  # from those, for one arrangement
    ladder: tuple[tuple[int, float, float], ...]  # see sieve.Rung
    mined_pixels: float  # in one round
    nets: int
    patches: int  # that each trains on
    memory: float  # few examples make each net erratic, so their verdicts are averaged
    swapped: float  # share of objects that get other surroundings
    hidden: float  # share that are partly covered
    distortion: float  # extra stretch, for the views that the examples lack


def effort_for(examples: int, classes: int) -> Effort:
    """Effort grows, and invented variety shrinks, from ten examples to 50,000."""
    plenty = min(max(math.log(examples / 10) / math.log(5000), 0), 1)

    def between(few: float, many: float) -> float:
        return few * (many / few) ** plenty

    length = between(1, 1.75) * (1 + math.log2(classes) / 8)
    rungs = ((32, 0.04, 0.25), (32, 0.012, 0.12), (64, 0.004, 0.07), (128, 0.0016, 0.04))
    return Effort(
        windows=int(between(6000, 150_000)),
        draws=int(between(500, 12_000)),
        ladder=tuple((8 * round(count * length / 8), strict, lenient) for count, strict, lenient in rungs),
        mined_pixels=between(1e7, 2e9),
        nets=2 if examples < 1000 else 3,
        patches=int(between(50_000, 6e6)),
        memory=between(0.5, 0.2),
        swapped=between(0.6, 0.1),
        hidden=between(0.15, 0.15),
        distortion=between(0.1, 0.01),
    )


@dataclass(frozen=True, eq=False)
class Plan:
    """`mirrors` tells for each class whether its mirror image is an example too.

    `opposites` gives each keypoint's number in a mirror image, or is None if they do not pair up.
    """

    examples: Examples
    rng: np.random.Generator
    progress: Progress
    effort: Effort
    shapes: tuple[Shape, ...]
    mirrors: np.ndarray
    opposites: np.ndarray | None
    min_size: float
    colour: bool

    def draw(self, count: int, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Examples, and whether to mirror each. Rare classes are drawn more often than their share."""
        labels = self.examples.labels[among]
        chances = np.bincount(labels)[labels] ** -0.5
        chosen = self.rng.choice(among, count, p=chances / chances.sum())
        return chosen, self.mirrors[self.examples.labels[chosen]] & (self.rng.random(count) < 0.5)


def make_plan(examples: Examples, rng: np.random.Generator, progress: Progress) -> Plan:
    effort = effort_for(len(examples), len(examples.classes))
    min_size = float(np.clip(0.9 * np.percentile(examples.sizes, 25), 8, 24))
    return Plan(examples, rng, progress, effort, _shapes(examples), _mirrors(examples), _opposites(examples), min_size, _has_colour(examples))


def _has_colour(examples: Examples) -> bool:
    """Grey examples, also when saved as RGB, say nothing about the object's colour."""
    chips = (pyramid.image for pyramid in examples.pyramids[: len(examples)])
    return any(chip.ndim == 3 and np.ptp(chip, axis=2).mean() > 2 for chip in chips)


def _shapes(examples: Examples) -> tuple[Shape, ...]:
    """The fewest shapes that fit nearly every example of every class."""
    aspects = np.log(examples.boxes[:, 2] / examples.boxes[:, 3])
    weights = 1 / np.bincount(examples.labels)[examples.labels]
    order, unfit, centres = np.argsort(aspects, kind="stable"), np.ones(len(aspects), bool), []
    while len(centres) < _MAX_SHAPES and np.bincount(examples.labels, weights * unfit).max() > 0.12:
        left = order[unfit[order]]
        totals = np.r_[0, weights[left].cumsum()]
        ends = aspects[left].searchsorted(aspects[left] + 2 * _SHAPE_SPREAD, "right")
        first = int((totals[ends] - totals[:-1]).argmax())
        group = left[first : ends[first]]
        centres.append(np.median(aspects[group]))
        unfit[group] = False
    nearest = np.abs(aspects[:, None] - centres).argmin(1)
    shapes = []
    for index in np.unique(nearest):
        root = math.exp(centres[index] / 2)
        size = max(OBJECT_SIZE, _THINNEST * max(root, 1 / root))
        size = min(size, _LONGEST / max(root, 1 / root))
        shapes.append(Shape(np.flatnonzero(nearest == index), (max(size * root, 1.0), max(size / root, 1.0))))
    return tuple(shapes)


def _mirrors(examples: Examples) -> np.ndarray:
    """A class is mirrored unless that makes it look like another, or its many examples all face one way."""
    classes = range(len(examples.classes))
    some = np.concatenate([np.flatnonzero(examples.labels == label)[:100] for label in classes])
    frames = np.column_stack([some, examples.boxes[some] / [1, 1, 16, 16], np.zeros(len(some))])
    pictures = render_greys(examples.tables, frames, None, (16, 16)).astype(np.float32)
    pictures -= pictures.mean((1, 2), keepdims=True)
    pictures /= np.sqrt((pictures**2).sum((1, 2), keepdims=True)) + 1e-6
    plain = pictures.reshape(len(some), -1)
    alike, mirrored = plain @ plain.T, pictures[:, :, ::-1].reshape(plain.shape) @ plain.T
    itself = mirrored.diagonal().copy()
    np.fill_diagonal(alike, -1)
    np.fill_diagonal(mirrored, -1)
    answers = []
    for label in classes:
        own = examples.labels[some] == label
        others = [matrix[own][:, ~own].max(1, initial=-1) for matrix in (alike, mirrored)]
        fellows = [matrix[own][:, own].max(1, initial=-1) for matrix in (alike, mirrored)]
        confusing = np.median(others[1] - np.maximum.reduce([others[0], fellows[1], itself[own]])) > 0.15
        one_way = own.sum() >= 8 and np.percentile(fellows[0] - fellows[1], 10) > 0.25
        answers.append(own.any() and not (confusing or one_way))
    return np.array(answers)


def _opposites(examples: Examples) -> np.ndarray | None:
    """Pair each keypoint with the one whose mean place is its mirror image."""
    places = (examples.keypoints - examples.boxes[:, None, :2]) / examples.boxes[:, None, 2:]
    means = np.nansum(places, 0) / np.maximum(np.isfinite(places).sum(0), 1)
    if not len(means):
        return None
    means[:, 0] -= means[:, 0].mean()
    distances = np.linalg.norm(means[:, None] * [-1, 1] - means, axis=2)
    opposites = distances.argmin(1)
    return opposites if (opposites[opposites] == np.arange(len(means))).all() and distances.min(1).max() < 0.1 else None
