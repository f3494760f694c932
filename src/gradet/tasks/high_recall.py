"""A search for when a miss costs far more than a false alarm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gradet.boxes import areas, intersecting, overlap
from gradet.detections import Detections
from gradet.detector import Detector
from gradet.engine.suppression import ONE_OBJECT
from gradet.model.effort import WELL_TAUGHT, coarser, stricter
from gradet.video.tracking import Evidence

_CERTAIN = 12.0  # times the odds of the model's threshold
_FAINT = 4.0  # by how many times a faint sighting's odds may fall short of a doubtful one's
_SEAM = 1.2  # a search also finds objects so many times smaller than its smallest size
_CORE = 0.7  # of a box's sides: a detection whose core lies in another's box is a repeat of it


@dataclass(frozen=True)
class Caution:
    """How far to go beyond `detect`. `benchmarks/blur.py --sweep` shows what each value trades.

    The harm of leaving an object and the damage of covering a false alarm both grow with its area. So the odds that
    make a cover worth while are the same at every size.

    Attributes:
        harm: by how many times the odds may fall short of those of the model's threshold.
        budget: the share of a picture that doubtful boxes, likeliest first, may be expected to spoil before the rest
            are left. It bounds the damage from a model that is less sure of the background than it should be.
        rarity: by how many times the odds of a turned object are cut, in a picture that is itself upright.
        min_size: the smallest object, in pixels.
        sieve_slack: octaves of each stage's leniency.
        net_slack: log-odds by which the thresholds of well-taught verifiers are lowered. Others get less, since the
            last of them could not sort out what came through.
    """

    harm: float = 24.0
    budget: float = 0.045
    rarity: float = 24.0
    min_size: float = 14.0
    sieve_slack: float = 1.0
    net_slack: float = 1.0


class HighRecallSearch:
    """For each model, four searches: `detect`'s own, a lenient one, one for small objects, and one at every angle.

    The options are those of `Detector.detect`, with other defaults.
    """

    def __init__(
        self,
        detectors: Sequence[Detector],
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
        rotation: float = 180,
        caution: Caution | None = None,
    ) -> None:
        self.threshold, self.caution = threshold, caution or Caution()
        self._options: dict[str, Any] = {"min_size": min_size, "max_size": max_size, "threshold": threshold}
        self._rotation = rotation
        self._detectors = tuple(detectors)
        self._thresholds: dict[str, float] = {}
        for detector in detectors:
            detector.detect(np.zeros((32, 32), np.uint8), **self._options, rotation=rotation)  # a bad option fails now
            for name in detector.classes:
                self._thresholds[name] = min(detector.threshold, self._thresholds.get(name, 1))

    def __call__(self, *views: np.ndarray, threads: int | None = 1) -> Detections:
        """The candidates in any of these versions of one picture, best first. `evidence` tells which to cover."""
        parts = [part for view in views for each in self._detectors for part in self._searches(each, view, threads)]
        columns = ("xyxy", "scores", "labels", "angles")
        xyxy, scores, labels, angles = (np.concatenate([getattr(part, name) for part in parts]) for name in columns)
        found = Detections(xyxy, scores, labels, angles=angles)
        if self.threshold is None:
            found = found[self.odds(found) * self.caution.harm * _FAINT >= 1]
        return _distinct(found[np.argsort(-found.scores, kind="stable")])

    def odds(self, found: Detections) -> np.ndarray:
        """(N,) each detection's odds, over those of its model's threshold: 1 or more where `detect` would report it."""
        limits = np.array([self._thresholds[name] for name in found.labels.tolist()], np.float32)
        scores, limits = (each.astype(float).clip(1e-9, 1 - 1e-9) for each in (found.scores, limits))
        return scores * (1 - limits) / ((1 - scores) * limits)

    def evidence(self, found: Detections, size: tuple[int, int]) -> np.ndarray:
        """(N,) the `Evidence` of a picture's candidates. All but the faint ones are to be covered."""
        odds = self.odds(found)
        if self.threshold is not None:
            return np.where(odds >= _CERTAIN, Evidence.CERTAIN, Evidence.SURE)
        order = np.argsort(-odds, kind="stable")
        costs = (areas(found.xyxy) * (odds < 1) / (1 + odds) / np.prod(size))[order]
        spent = np.empty(len(found))
        spent[order] = costs.cumsum() - costs  # without its own, so that its size never counts against an object
        worth = (odds * self.caution.harm >= 1) & (spent < self.caution.budget)
        grades = {Evidence.CERTAIN: odds >= _CERTAIN, Evidence.SURE: odds >= 1, Evidence.DOUBTFUL: worth}
        return np.select(list(grades.values()), list(grades), Evidence.FAINT)

    def _searches(self, usual: Detector, view: np.ndarray, threads: int | None) -> list[Detections]:
        def search(detector: Detector, **changes: Any) -> Detections:
            return detector.detect(view, threads=threads, **self._options | changes)

        model, least, most = usual.model, self._options["min_size"], self._options["max_size"] or np.inf
        plain, (lenient, quick) = search(usual), _variants(usual, self.caution)
        sift = partial(search, threshold=self.threshold or 0)
        smallest = min(self.caution.min_size, model.min_size, most)
        if least or model.references:  # each of a template's pictures has a usual size of its own
            extra = [sift(lenient, min_size=least or smallest)]
        else:
            largest = max(min(model.min_size / _SEAM, most), smallest)
            extra = [sift(lenient)]
            if smallest < model.min_size:
                extra.append(sift(quick, min_size=smallest, max_size=largest))
        for found in extra:  # under the usual size there are more places to see an object wrongly than scores allow for
            _discount(found, (areas(found.xyxy) / model.min_size**2).clip(1e-6, 1))
        if not self._rotation:
            return [plain, *extra]
        smallest = least and min(max(least, model.min_size), most)
        around = partial(search, usual, min_size=smallest, rotation=self._rotation)
        # In an upright picture a turned object is rare, so it gets less time as well as lower odds.
        hasty = (self.odds(plain) >= _CERTAIN).any()
        turned = around(effort="fast" if hasty else "best")
        if _seems_upright(plain, turned, model.tilt):
            _discount(turned, np.where(abs(turned.angles) > model.tilt, 1 / self.caution.rarity, 1))
        elif hasty:
            return [plain, *extra, turned, around()]
        return [plain, *extra, turned]


@lru_cache(8)  # compiling a model takes as long as searching a small picture
def _variants(detector: Detector, caution: Caution) -> tuple[Detector, Detector]:
    """The lenient detector and the quick one. Small windows are many, and only the clearest of them get a cover."""
    model = detector.model
    trust = WELL_TAUGHT / max([WELL_TAUGHT, *(net.sure for net in model.verifiers)])
    lenient = stricter(model, -caution.sieve_slack, -caution.net_slack * trust)
    return Detector(lenient), Detector(coarser(stricter(model, 0.4, 0.3)))


def _seems_upright(plain: Detections, turned: Detections, tilt: float) -> bool:
    """Whether the best object is upright. One that is found both ways up, as a plate is, counts as upright."""
    if not (leaning := abs(turned.angles) > tilt).any():
        return True
    rows, others = intersecting(turned.xyxy, plain.xyxy)
    leaning[rows[overlap(turned.xyxy[rows], plain.xyxy[others]) > ONE_OBJECT]] = False
    return bool(turned.scores[leaning].max(initial=0) < plain.scores.max(initial=0))


def _discount(found: Detections, factors: np.ndarray) -> None:
    """Multiply the odds."""
    weights = found.scores * factors
    found.scores[:] = weights / (weights + (1 - found.scores))


def _distinct(found: Detections) -> Detections:
    """Drop each detection that a better one of its class all but contains."""
    corners, bounds = found.corners, found.bounds
    centres, halves = corners.mean(1), (corners[:, [1, 3]] - corners[:, :1]) / 2
    rows, better = intersecting(bounds, bounds)
    rows, better = (each[(better < rows) & (found.labels[rows] == found.labels[better])] for each in (rows, better))
    # Along each of the better box's axes: how far off the centre is, and how far the core's ellipse reaches from there.
    offsets = abs(np.einsum("nak,nk->na", halves[better], centres[rows] - centres[better]))
    reaches = _CORE * np.linalg.norm(np.einsum("nak,nbk->nab", halves[better], halves[rows]), axis=2)
    inside = (offsets + reaches <= np.square(halves[better]).sum(2)).all(1)
    kept = np.ones(len(found), bool)
    for row, other in sorted(np.column_stack([rows, better])[inside].tolist()):
        kept[row] &= not kept[other]
    return found[kept]
