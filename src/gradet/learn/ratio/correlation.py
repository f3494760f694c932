"""Correlational learning (Sinha, section 3.4). A set of examples is a table of truth values, (examples, relations)."""

from collections.abc import Sequence

import numpy as np

from gradet.engine.planes import support
from gradet.learn.boosted.arrangements import Samples, fit_log_odds
from gradet.learn.data.windows import WindowTests
from gradet.model import RatioPlane
from gradet.model.template import Region, Relation, find_cycle

_DRAWS = 16_000
_CHANCE = 4.0  # standard errors that a correlation must exceed


class Measurements:
    """The paper's pre-processors: every relation of these kinds whose regions lie in a window."""

    def __init__(self, planes: Sequence[RatioPlane], window: tuple[int, int]) -> None:
        self._tests = WindowTests(planes, window)
        self.size, self.border = self._tests.size, self._tests.border
        self.relations, numbers = [], []
        for number, (index, y, x) in enumerate(np.ndindex(len(planes), window[1], window[0])):
            plane = planes[index]
            left, top, right, bottom = support(plane, with_contrast=False)
            if min(x + left, y + top) >= 0 and x + right <= window[0] and y + bottom <= window[1]:
                darker = Region(x + plane.displacement[0], y + plane.displacement[1], *plane.darker)
                self.relations.append(Relation(Region(x, y, *plane.brighter), darker, 1, plane.margin))
                numbers.append(number)
        self._numbers, self._count = np.array(numbers), len(planes) * window[0] * window[1]

    def __call__(self, pictures: np.ndarray, among: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        """Which of the relations numbered `among` hold in each picture. Pictures are as for WindowTests."""
        chunks = np.array_split(pictures, len(pictures) // 512 + 1)
        return np.vstack(
            [self._tests(chunk).reshape(-1, self._count).take(self._numbers[among], 1) for chunk in chunks]
        )


def correlations(on_objects: np.ndarray, on_background: np.ndarray) -> np.ndarray:
    """Each relation's correlation with the object's presence, from how often it holds, if both are equally common."""
    mean = (on_objects + on_background) / 2
    return (on_objects - on_background) / 2 / np.sqrt((mean * (1 - mean)).clip(1e-6))


def invariants(objects: np.ndarray, background: np.ndarray, steadiness: float) -> np.ndarray:
    """The numbers of the relations that survive, most correlated first.

    They hold on at least that share of the objects, and correlate with them by more than chance would give.
    """
    shares = objects.mean(0)
    strength = correlations(shares, background.mean(0))
    error = np.sqrt(1 / len(objects) + 1 / len(background)) / 2
    surviving = np.flatnonzero((shares >= steadiness) & (strength > _CHANCE * error))
    return surviving[np.argsort(-strength[surviving], kind="stable")]


def add_significance(
    rng: np.random.Generator,
    relations: Sequence[Relation],
    weights: np.ndarray,
    objects: np.ndarray,
    background: np.ndarray,
    units: int,
) -> None:
    """Add `units` to `weights`, one at a time, each to the relation that correlates best where doubt is left.

    Neighbouring relations say much the same, so plain correlation would count that many times. No cycle is let in.
    """
    on, off = (Samples(np.packbits(table, axis=1, bitorder="little")) for table in (objects, background))
    on.counts, off.counts = counts(objects, weights), counts(background, weights)
    byte, bit = np.divmod(np.arange(len(weights)), 8)
    numbers, barred, goal = bit * on.rows.shape[1] + byte, weights >= 127, weights.sum() + units
    while weights.sum() < goal and not barred.all():
        slope, intercept = fit_log_odds(on.counts, off.counts)
        doubtful = (on, on.draw(rng, _DRAWS, -slope, -intercept)), (off, off.draw(rng, _DRAWS, slope, intercept))
        shares = [samples.tally(drawn)[numbers] / _DRAWS for samples, drawn in doubtful]
        best = int(np.where(barred, -np.inf, correlations(*shares)).argmax())
        if not weights[best] and find_cycle(relations[number][:2] for number in (*np.flatnonzero(weights), best)):
            barred[best] = True
            continue
        weights[best] += 1
        barred[best] = weights[best] == 127
        on.counts, off.counts = on.counts + objects[:, best], off.counts + background[:, best]


def counts(examples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight of the relations that hold in each example."""
    return examples.compress(weights, 1) @ weights.compress(weights)


def figure(relations: Sequence[Relation], window: tuple[int, int]) -> np.ndarray:
    """(height, width): the significance of the relations that rest on each pixel. It is zero on the ground."""
    weights = np.zeros(window[::-1], int)
    for relation in relations:
        for x, y, width, height in relation[:2]:
            weights[y : y + height, x : x + width] += relation.weight
    return weights
