"""Turn a model's log-odds into probabilities, on pictures that it was not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradet import metrics
from gradet.detector import Detector
from gradet.labels import Dataset, LabelledImage
from gradet.learn.data.examples import Examples
from gradet.model import Model

ENOUGH = 30  # objects in fully labelled pictures, for cross-validation to say anything
_PLENTY = 600  # objects, from which a single held-out share costs little
_FOLDS = 3
_MAX_HELD_OUT = 300  # pictures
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
        curve = metrics.curve(self.log_odds, np.where(self.hits, metrics.HIT, metrics.FALSE_ALARM))
        precision = curve.hits[1:] / (curve.hits + curve.false_alarms)[1:]
        average = np.diff(curve.hits) @ np.maximum.accumulate(precision[::-1])[::-1] / self.objects
        slope, intercept = model.calibration
        kept = self.hits[metrics.sigmoid(slope * self.log_odds + intercept) >= model.threshold]
        return float(average), kept.sum() / self.objects, (~kept).sum() / self.pictures


def held_out(dataset: Dataset, examples: Examples, rng: np.random.Generator) -> list[np.ndarray]:
    """Sets of pictures to test on in turn: none for few examples, several folds for some, one share for plenty."""
    counts = np.bincount(examples.sources, minlength=len(dataset.images))
    whole = rng.permutation([number for number, image in enumerate(dataset.images) if image.exhaustive]).astype(int)
    # A class cannot be tested on the only pictures that teach it, so those of a rare one always train.
    classes, pictures = np.unique(np.column_stack([examples.labels, examples.sources]), axis=0).T
    whole = whole[~np.isin(whole, pictures[np.bincount(classes)[classes] < _FOLDS])]
    if counts[whole].sum() < ENOUGH or np.count_nonzero(counts[whole]) < 2 * _FOLDS:
        return []
    whole = whole[np.argsort(counts[whole] == 0, kind="stable")]  # so that every fold gets objects
    folds = _FOLDS if len(examples) < _PLENTY else max(10, len(whole) // _MAX_HELD_OUT)
    return [whole[fold::folds] for fold in range(_FOLDS if folds == _FOLDS else 1)]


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


def pooled(trials: Sequence[Trial]) -> Trial:
    log_odds, hits, objects, pictures = zip(*trials, strict=True)
    return Trial(np.concatenate(log_odds), np.concatenate(hits), sum(objects), sum(pictures))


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
