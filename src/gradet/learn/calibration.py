"""Turn a model's log-odds into probabilities, on pictures that it was not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradet import metrics
from gradet.detector import Detector
from gradet.labels import LabelledImage
from gradet.model import Model

_FLATTENED = 0.1  # a slope at which no log-odds rounds to a score of 0 or 1
_PRIOR = 4.0  # how firmly the fit is held to the learner's own calibration


class Trial(NamedTuple):
    """The raw log-odds of detections in held-out pictures, whether each hit an object, and what there was to find."""

    log_odds: np.ndarray
    hits: np.ndarray
    objects: int
    pictures: int

    def figures(self, model: Model) -> tuple[float, float, float]:
        """Average precision, and recall and false alarms a picture at the model's threshold."""
        average = metrics.average_precision(self.log_odds, self.hits, self.objects)
        slope, intercept = model.calibration
        kept = self.hits[metrics.sigmoid(slope * self.log_odds + intercept) >= model.threshold]
        return average, kept.sum() / self.objects, (~kept).sum() / self.pictures


def try_out(model: Model, images: Sequence[LabelledImage]) -> Trial:
    """Run the model on pictures whose labels are numbered as its classes are."""
    detector = Detector(replace(model, calibration=(_FLATTENED, 0.0)))
    log_odds, hits = [], []
    for image in images:
        found = detector.detect(image.read(), threshold=0)[:1000]
        labels = np.array([model.classes.index(name) for name in found.labels], int)
        outcomes = metrics.match(found.xyxy.astype(float), found.scores, labels, image).outcomes
        scores = found.scores[outcomes != metrics.NEITHER].astype(float).clip(1e-7, 1 - 1e-7)
        log_odds.append(np.log(scores / (1 - scores)) / _FLATTENED)
        hits.append(outcomes[outcomes != metrics.NEITHER] == metrics.HIT)
    objects = sum(int((~image.ignored).sum()) for image in images)
    return Trial(np.concatenate(log_odds), np.concatenate(hits), objects, len(images))


def calibrated(model: Model, trial: Trial) -> Model:
    """Platt's scaling. A small trial moves the learner's own calibration only a little."""
    own = model.calibration[0] * trial.log_odds + model.calibration[1]
    inputs, start = np.column_stack([own, np.ones_like(own)]), np.array([1.0, 0.0])
    prior, fit = np.diag([_PRIOR, _PRIOR / 8]), start.copy()
    for _ in range(50):
        chances = metrics.sigmoid(inputs @ fit)
        curvature = inputs.T * (chances * (1 - chances)) @ inputs + prior
        step = np.linalg.solve(curvature, inputs.T @ (chances - trial.hits) + prior @ (fit - start))
        fit -= step / max(np.abs(step).max() * 2, 1)
    return replace(model, calibration=composed(model.calibration, (max(float(fit[0]), 0.05), float(fit[1]))))


def composed(first: tuple[float, float], then: tuple[float, float]) -> tuple[float, float]:
    """The slope and intercept of one calibration after another."""
    return then[0] * first[0], then[0] * first[1] + then[1]
