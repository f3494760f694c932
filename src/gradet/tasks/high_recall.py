"""A search for when a miss costs far more than a false alarm."""

from typing import Any

import numpy as np

from gradet.boxes import areas, cxcywh_to_xyxy, intersecting, xyxy_to_cxcywh
from gradet.detections import Detections
from gradet.detector import Detector
from gradet.model.effort import stricter

MIN_SIZE = 14.0
_LEAST_ODDS = 0.07  # for objects up to the model's usual smallest size
_ROTATED_ODDS = 10.0  # rotated objects are rarer, and there are more places to see one wrongly
_MOST = 0.8  # of the model's threshold: what an upright object of any size is sure to be covered at
_SIEVE_SLACK = 1.25  # octaves of each stage's leniency
_VERIFIER_SLACK = 1.5  # log-odds


class HighRecallSearch:
    """Two searches: an upright one for small and doubtful objects, and the usual one at every angle.

    The options are those of `Detector.detect`, with other defaults. Without a `threshold`, the odds that an object
    needs grow with its area, since that is what covering a false alarm costs.
    """

    def __init__(
        self,
        detector: Detector,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
        rotation: float = 180,
    ) -> None:
        usual = detector.model.min_size
        self.detector, self.lenient, self.threshold = (
            detector,
            Detector(stricter(detector.model, -_SIEVE_SLACK, -_VERIFIER_SLACK)),
            threshold,
        )
        min_size = min(MIN_SIZE, usual, max_size or usual) if min_size is None else min_size
        self.upright: dict[str, Any] = {"min_size": min_size, "max_size": max_size, "threshold": threshold or 0}
        self.rotated: dict[str, Any] = self.upright | {"rotation": rotation}
        detector.detect(np.zeros((32, 32), np.uint8), **self.rotated)  # a bad option fails once, before any file
        self.rotated["min_size"] = min(max(min_size, usual), max_size or np.inf)

    def __call__(self, *views: np.ndarray, threads: int | None = 1) -> Detections:
        """The objects in any of these versions of one picture, best first."""
        parts = [self._likely(self.lenient.detect(view, threads=threads, **self.upright), 1, _MOST) for view in views]
        for view in views if self.rotated["rotation"] else ():
            parts.append(self._likely(self.detector.detect(view, threads=threads, **self.rotated), _ROTATED_ODDS, 1))
        rows = sorted((row for part in parts for row in part), key=lambda row: -row.score)
        return _distinct(Detections(*zip(*rows, strict=True))) if rows else parts[0]

    def certainty(self, found: Detections) -> np.ndarray:
        """(N,) scores to set against the model's threshold.

        Under the model's usual size there are more places to see an object wrongly, so the odds shrink with the area.
        """
        odds_for = found.scores * (areas(found.xyxy) / self.detector.model.min_size**2).clip(1e-6, 1)
        return odds_for / (odds_for + 1 - found.scores)

    def _likely(self, found: Detections, rarity: float, most: float) -> Detections:
        if self.threshold is not None:
            return found
        odds = rarity * _LEAST_ODDS * (areas(found.xyxy) / self.detector.model.min_size**2).clip(1)
        return found[found.scores >= np.minimum(odds / (1 + odds), most * self.detector.threshold)]


def _distinct(found: Detections) -> Detections:
    """Drop each detection that a better one all but contains."""
    centres, sizes = xyxy_to_cxcywh(found.xyxy)[:, :2], np.sqrt(areas(found.xyxy))
    rows, better = intersecting(found.xyxy, cxcywh_to_xyxy(np.column_stack([centres, 1.5 * sizes, 1.5 * sizes])))
    inside = np.linalg.norm(centres[better] - centres[rows], axis=1) + sizes[rows] / 2 < 0.75 * sizes[better]
    kept = np.ones(len(found), bool)
    for row, other in sorted(np.column_stack([rows, better])[inside & (better < rows)].tolist()):
        kept[row] &= not kept[other]
    return found[kept]
