"""Everything that the verified learner decides from the data before it starts: shapes, mirroring and its budget."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradet.learn.data.examples import Examples
from gradet.learn.data.poses import Drawn
from gradet.learn.data.symmetry import Symmetry, find_symmetry
from gradet.learn.progress import Progress

OBJECT_SIZE = 10.0  # pixels in the sieve's window
_THINNEST = 4.5  # pixels across a long object there
_LONGEST = 120.0
_SHAPE_SPREAD = 0.4  # of the log of width over height, either way, within one shape
_MAX_SHAPES = 5


class Shape(NamedTuple):
    """Examples whose boxes are of about the same shape, and that box in the sieve's window."""

    members: np.ndarray
    box: tuple[float, float]


class StageGoal(NamedTuple):
    """A stage to learn: its new arrangements, and the share of all windows left after it, small and large."""

    arrangements: int
    strict: float
    lenient: float


_STAGE_GOALS = (
    StageGoal(arrangements=32, strict=0.06, lenient=0.3),
    StageGoal(arrangements=40, strict=0.015, lenient=0.15),
    StageGoal(arrangements=80, strict=0.005, lenient=0.08),
    StageGoal(arrangements=160, strict=0.0016, lenient=0.04),
)


class Budget(NamedTuple):
    windows: int  # of each kind, for a stage of the sieve
    draws: int  # from those, for one arrangement
    goals: tuple[StageGoal, ...]
    mined_pixels: float  # in one round
    patches: tuple[int, ...]  # that each net trains on
    passed: tuple[float, ...]  # share of its false alarms that each net but the last passes on
    sure: float  # log-odds that a net is hardly ever wrong about
    prior: float  # how far to rely on sizes; a well-taught net needs no such help
    memory: float  # few examples make each net erratic, so their verdicts are averaged
    swapped: float  # share of objects that get other surroundings
    hidden: float  # share that are partly covered
    negated: float  # share whose light and dark are swapped
    near_misses: int  # boxes around the objects to add to the background, where mining finds too few
    distortion: float  # extra stretch, for the views that the examples lack


def budget_for(examples: int, classes: int) -> Budget:
    """The budget grows, and invented variety shrinks, from ten examples to 50,000."""
    plenty = min(max(math.log(examples / 10) / math.log(5000), 0), 1)

    def between(few: float, many: float) -> float:
        return few * (many / few) ** plenty

    several = min(classes, 4)  # classes that share the nets get the time that they would have had alone
    length = between(1, 2.4) * (1 + math.log2(classes) / 8)
    return Budget(
        windows=int(between(6000, 150_000)),
        draws=int(between(500, 12_000)),
        goals=tuple(g._replace(arrangements=8 * round(g.arrangements * length / 8)) for g in _STAGE_GOALS),
        mined_pixels=between(1e7 * several**0.5, 2e9),
        patches=tuple(int(between(50_000 * several, many)) for many in (8e6, 10e6, 17e6))[
            : 2 if examples < 1000 else 3
        ],
        passed=(between(0.22, 0.17), between(0.22, 0.27)),
        sure=between(30, 4),
        prior=1 - plenty,
        memory=between(0.5, 0.2),
        swapped=between(0.3, 0.1),
        hidden=0.15,
        negated=0.06 * max(1 - 4 * plenty, 0),
        near_misses=3000 * (examples < 1000),
        distortion=between(0.1, 0.01),
    )


@dataclass(frozen=True, eq=False)
class Plan:
    examples: Examples
    rng: np.random.Generator
    progress: Progress
    budget: Budget
    shapes: tuple[Shape, ...]
    symmetry: Symmetry
    min_size: float
    colour: bool

    def draw(self, count: int, among: np.ndarray, weights: np.ndarray | float = 1.0) -> Drawn:
        """Examples to train on. Rare classes are drawn more often than their share, and so are the heavier."""
        labels = self.examples.labels[among]
        chances = np.bincount(labels)[labels] ** -0.5 * weights
        chosen = self.rng.choice(among, count, p=chances / chances.sum())
        mirrors, turns = (allowed[self.examples.labels[chosen]] for allowed in self.symmetry[:2])
        quarters = turns * self.rng.integers(4, size=count) if turns.any() else np.zeros(count, int)
        return Drawn(chosen, mirrors & (self.rng.random(count) < 0.5), quarters)


def make_plan(examples: Examples, rng: np.random.Generator, progress: Progress) -> Plan:
    budget = budget_for(len(examples), len(examples.classes))
    min_size = float(np.clip(0.9 * np.percentile(examples.sizes, 25), 8, 24))
    return Plan(
        examples, rng, progress, budget, _shapes(examples), find_symmetry(examples), min_size, _has_colour(examples)
    )


def _has_colour(examples: Examples) -> bool:
    """Grey examples, also when saved as RGB, say nothing about the object's colour."""
    chips = (pyramid.image for pyramid in examples.pyramids[: len(examples)])
    return any(chip.ndim == 3 and np.ptp(chip, axis=2).mean() > 2 for chip in chips)


def _shapes(examples: Examples) -> tuple[Shape, ...]:
    """The fewest shapes that fit nearly every example of every class."""
    aspects = np.log(examples.boxes[:, 2] / examples.boxes[:, 3])
    weights = 1 / np.bincount(examples.labels)[examples.labels]
    order, unfit = np.argsort(aspects, kind="stable"), np.ones(len(aspects), bool)
    centres: list[float] = []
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
