"""`gradet.train`: from labels to a calibrated detector."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from gradet.detector import Detector
from gradet.errors import GradetError, LabelError
from gradet.files import StrPath
from gradet.images import find_images
from gradet.labels import Dataset, LabelledImage, LabelSource, read_labels
from gradet.learn.calibration import calibrated, held_out, pooled, try_out
from gradet.learn.data.examples import Examples, gather
from gradet.learn.graded import learn_graded
from gradet.learn.progress import Progress
from gradet.learn.ratio import learn_ratio
from gradet.learn.report import report
from gradet.learn.verifier.cascade import learn_verified
from gradet.model import Model

Method = Literal["verified", "graded", "ratio"]
_MAX_NAMED = 100  # skipped boxes; the report counts them all

LEARNERS: dict[str, Callable[[Examples, np.random.Generator, Progress], Model]] = {
    "verified": learn_verified,
    "graded": learn_graded,
    "ratio": learn_ratio,
}


def train(
    labels: LabelSource | Sequence[LabelSource],
    method: Method = "verified",
    backgrounds: StrPath | Iterable[StrPath] | None = None,
    validation: LabelSource | Sequence[LabelSource] | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Detector:
    """Learn a detector. The same labels and seed give the same model.

    Args:
        labels: a label file in any supported format, a folder of them or of crops, or several of these.
        method: "verified" is the most accurate. "graded" and "ratio" are the two papers' own learners.
        backgrounds: pictures, folders or globs in which the objects do not appear.
        validation: labels to calibrate the scores on, and never to train on. Without them, some of `labels` serve
            where there are enough.
        progress: whether to show progress on stderr. By default, only in a terminal.
    """
    if method not in LEARNERS:
        raise GradetError(f"method must be one of {', '.join(LEARNERS)}, not {method!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise GradetError(f"seed must be a whole number of at least 0, not {seed!r}")
    dataset, shown = read_labels(labels), Progress(progress)
    checks = None if validation is None else _validation_images(read_labels(validation, split="val"), dataset)
    for message in (*dataset.notes, *(f"skipped {box}" for box in dataset.skipped[:_MAX_NAMED])):
        logging.getLogger("gradet").warning("gradet: %s", message)

    def learn(examples: Examples) -> Model:
        return LEARNERS[method](examples, np.random.default_rng([seed, 1]), shown)

    # The matrices are small: BLAS's threads would only spin, and its sums would depend on their number.
    with threadpool_limits(1, "blas"):
        rng = np.random.default_rng([seed, 0])
        examples = gather(dataset, _unlabelled(backgrounds, [*dataset.images, *(checks or ())]), rng, shown)
        folds = [] if checks else held_out(dataset, examples, rng)
        models = [learn(examples.without(fold)) for fold in folds]
        trials = [try_out(model, [dataset.images[n] for n in fold]) for model, fold in zip(models, folds, strict=True)]
        if len(folds) == 1:
            model, examples, how = models[0], examples.without(folds[0]), "held-out pictures"
        else:
            model, how = learn(examples), "validation pictures" if checks else f"{len(folds)}-fold cross-validation"
        trials += [try_out(model, checks)] if checks else []
    trial = pooled(trials) if trials else None
    model = calibrated(model, trial) if trial else model
    return Detector(replace(model, report=report(model, dataset, examples, trial, how)))


def _unlabelled(backgrounds: StrPath | Iterable[StrPath] | None, labelled: list[LabelledImage]) -> list[Path]:
    """A labelled picture taken as background would teach the model that its own examples are false alarms."""
    given = find_images(backgrounds) if backgrounds else []
    known = {image.path.resolve() for image in labelled} if given else set()
    kept = [path for path in given if path.resolve() not in known]
    if len(kept) < len(given):
        message = "gradet: %d of the backgrounds have labels, so they are used with those, and not as empty pictures"
        logging.getLogger("gradet").warning(message, len(given) - len(kept))
    return kept


def _validation_images(validation: Dataset, training: Dataset) -> list[LabelledImage]:
    """The fully labelled pictures, with classes numbered as in training."""
    if unknown := sorted(set(validation.classes) - set(training.classes)):
        raise LabelError(f"the validation labels have classes that training lacks ({', '.join(unknown)}); rename them")
    if shared := {image.path for image in validation.images} & {image.path for image in training.images}:
        raise LabelError(f"{min(shared)} is in both the training and the validation labels; keep it in one")
    numbers = np.array([training.classes.index(name) for name in validation.classes], int)
    images = [replace(image, labels=numbers[image.labels]) for image in validation.images if image.exhaustive]
    if all(image.ignored.all() for image in images):
        raise LabelError(
            "the validation labels hold no object in a fully labelled picture; add some, or leave them out"
        )
    return images
