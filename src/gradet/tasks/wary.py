"""A search for when a miss costs far more than a false alarm."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradet.detections import Detections
from gradet.detector import Detector
from gradet.model import Cell, Model

MIN_SIZE = 14.0
THRESHOLD = 0.05
_TURNED_ODDS = 4.0  # turned objects are rarer, and there are more places to see one wrongly
_SIEVE_SLACK = 2.0  # octaves of each stage's leniency
_VERIFIER_SLACK = 1.5  # log-odds


class WarySearch:
    """Two searches: an upright one for small and doubtful objects, and the usual one at every angle.

    The options are those of `Detector.detect`, with other defaults.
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
        self.detector, self.lenient = detector, Detector(_lenient(detector.model))
        threshold = min(THRESHOLD, detector.threshold) if threshold is None else threshold
        min_size = min(MIN_SIZE, usual, max_size or usual) if min_size is None else min_size
        self.upright: dict[str, Any] = {"min_size": min_size, "max_size": max_size, "threshold": threshold}
        self.turned: dict[str, Any] = self.upright | {"rotation": rotation}
        for options in (self.upright, self.turned):  # a bad option fails once, before any file
            detector.detect(np.zeros((32, 32), np.uint8), **options)
        self.turned["min_size"] = min(max(min_size, usual), max_size or np.inf)
        self.turned["threshold"] = threshold * _TURNED_ODDS / (1 + threshold * (_TURNED_ODDS - 1))

    def __call__(self, *views: np.ndarray, threads: int | None = 1) -> Detections:
        """The objects in any of these versions of one picture, best first."""
        parts = [self.lenient.detect(view, threads=threads, **self.upright) for view in views]
        if self.turned["rotation"]:
            parts += [self.detector.detect(view, threads=threads, **self.turned) for view in views]
        rows = sorted((row for part in parts for row in part), key=lambda row: -row.score)
        return _distinct(Detections(*zip(*rows, strict=True))) if rows else parts[0]


def _lenient(model: Model) -> Model:
    def eased(cell: Cell) -> Cell:
        stages = (replace(s, threshold=s.threshold - round(s.leniency * _SIEVE_SLACK)) for s in cell.stages)
        return replace(cell, stages=tuple(stages), children=tuple(map(eased, cell.children)))

    verifiers = (replace(net, threshold=net.threshold - _VERIFIER_SLACK) for net in model.verifiers)
    return replace(model, cells=tuple(map(eased, model.cells)), verifiers=tuple(verifiers))


def _distinct(found: Detections) -> Detections:
    """Drop each detection that a better one all but contains."""
    centres, sizes = found.corners.mean(1), np.sqrt(found.xywh[:, 2:].prod(1))
    kept: list[int] = []
    for row in range(len(found)):
        if not (np.linalg.norm(centres[kept] - centres[row], axis=1) + sizes[row] / 2 < 0.75 * sizes[kept]).any():
            kept.append(row)
    return found[kept]
