"""Everything that the verified learner decides from the data before it starts: shapes, mirroring and its budget."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradet.learn.budget import Budget, budget_for
from gradet.learn.choices import Choices
from gradet.learn.data.crowds import with_crowds
from gradet.learn.data.examples import Background, Examples
from gradet.learn.data.poses import Drawn, Jitter, Poses, near, rotated_sides
from gradet.learn.progress import Progress
from gradet.learn.symmetry import Symmetry, find_symmetry

OBJECT_SIZE = 10.0  # pixels in the sieve's window
_THINNEST = 4.5  # pixels across a long object there
_LONGEST = 120.0
_MAX_SHAPES = 5
_RARE = 0.02  # a share of the examples
_STEP = 15  # degrees between views


class Views(NamedTuple):
    """Every example at every angle that it is shown at. The first rows are the examples as they are, in their order."""

    examples: np.ndarray
    angles: np.ndarray
    aspects: np.ndarray  # of the upright box around it: width over height
    weights: np.ndarray  # those of one example add up to 1


class Shape(NamedTuple):
    """Views whose boxes are of about the same shape, and that box in the sieve's window."""

    members: np.ndarray
    box: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Plan:
    examples: Examples
    rng: np.random.Generator
    progress: Progress
    choices: Choices
    budget: Budget
    views: Views
    shapes: tuple[Shape, ...]
    symmetry: Symmetry
    min_size: float
    colour: bool
    crowds: tuple[Background, ...]  # pictures that can stand in for the chips, as many for each

    def draw(self, count: int, among: np.ndarray, weights: np.ndarray | float = 1.0) -> Drawn:
        """Some of these views to train on."""
        return self.drawn(self.choose(count, among, weights))

    def choose(self, count: int, among: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        chances = self.chances(among) * weights
        return self.rng.choice(among, count, p=chances / chances.sum())

    def chances(self, among: np.ndarray) -> np.ndarray:
        """Rare classes are chosen more often than their share, and so are the heavier views."""
        labels, own = self.examples.labels[self.views.examples[among]], self.views.weights[among]
        return np.asarray(np.bincount(labels, own)[labels] ** -0.5 * own)

    def drawn(self, views: np.ndarray) -> Drawn:
        chosen = self.views.examples[views]
        mirrored = self.symmetry.mirrors[self.examples.labels[chosen]] & (self.rng.random(len(views)) < 0.5)
        return Drawn(chosen, mirrored, self.views.angles[views])

    def poses(self, drawn: Drawn, aspects: np.ndarray, jitter: Jitter) -> Poses:
        """Candidates near these examples, of which some are seen in a crowd."""
        upright = self.symmetry.rotations[self.examples.labels[drawn.chosen]] <= _STEP
        angle = jitter.angle * np.where(upright, 1, 0.2)  # an object without an upright cannot lean
        jitter = jitter._replace(stretch=jitter.stretch + self.budget.distortion, angle=angle)
        poses = near(self.rng, self.examples, drawn, aspects, jitter)
        if each := len(self.crowds) // len(self.examples):
            some = np.flatnonzero(self.rng.random(len(aspects)) < self.budget.crowded)
            poses.boxes[some, 0] = (
                self.crowds[0].picture + drawn.chosen[some] * each + self.rng.integers(each, size=len(some))
            )
        return poses


def make_plan(examples: Examples, rng: np.random.Generator, progress: Progress, choices: Choices | None = None) -> Plan:
    choices = choices or Choices()
    budget = budget_for(len(examples), len(examples.classes), choices.effort)
    symmetry = find_symmetry(examples, choices.mirror, choices.rotation)
    # Sightings show no other angles, need surroundings, and cannot tell an object from a neighbour that overlaps it.
    if symmetry.rotations.any() or max(examples.cropped.mean(), examples.overlapping) > _RARE:
        budget = budget._replace(sighted=0.0)
    views = _views(examples, symmetry.rotations)
    min_size = float(np.clip(0.9 * np.percentile(examples.sizes, 25), 8, 24))
    shapes = _shapes(views, examples.labels[views.examples], budget.shape_spread)
    examples, crowds = with_crowds(examples, rng) if budget.crowded else (examples, ())
    colour = _has_colour(examples)
    return Plan(examples, rng, progress, choices, budget, views, shapes, symmetry, min_size, colour, crowds)


def _views(examples: Examples, rotations: np.ndarray) -> Views:
    steps, limits = np.arange(_STEP, 181, _STEP, dtype=float), rotations[examples.labels]
    steps = np.r_[0, steps, -steps][:, None]
    # The last step either way ends at the limit. A half turn is the same both ways, so it counts once.
    at, chosen = np.nonzero((np.abs(steps) - _STEP < limits) & ((steps > -180) | (limits < 180)))
    angles = steps[at, 0].clip(-limits[chosen], limits[chosen])
    # A box is exact only at quarter turns, and the examples' own angles are the likeliest.
    weights = np.where(angles == 0, 6.0, np.where(angles % 90, 1, 3.0))
    sides = rotated_sides(examples, chosen, angles)
    return Views(chosen, angles, sides[:, 0] / sides[:, 1], weights / np.bincount(chosen, weights)[chosen])


def _has_colour(examples: Examples) -> bool:
    """Grey examples, also when saved as RGB, say nothing about the object's colour."""
    chips = (pyramid.image for pyramid in examples.pyramids[: len(examples)])
    return any(chip.ndim == 3 and np.ptp(chip, axis=2).mean() > 2 for chip in chips)


def _shapes(views: Views, labels: np.ndarray, spread: float) -> tuple[Shape, ...]:
    """The fewest shapes that fit nearly every view of every class."""
    aspects, weights = np.log(views.aspects), views.weights / np.bincount(labels, views.weights)[labels]
    order, unfit = np.argsort(aspects, kind="stable"), np.ones(len(aspects), bool)
    centres: list[float] = []
    while len(centres) < _MAX_SHAPES and np.bincount(labels, weights * unfit).max() > 0.12:
        left = order[unfit[order]]
        totals = np.r_[0, weights[left].cumsum()]
        ends = aspects[left].searchsorted(aspects[left] + 2 * spread, "right")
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
