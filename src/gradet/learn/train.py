"""`gradet.train`: from labels to a calibrated detector."""

import logging
from collections.abc import Iterable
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
from gradet.labels import Dataset, LabelledImage, LabelSource, read_labels, shared_pictures
from gradet.learn.calibration import calibrated, try_out
from gradet.learn.choices import Sieve, checked_choices
from gradet.learn.data.examples import Examples, gather
from gradet.learn.holdout import PLENTY, held_out
from gradet.learn.methods import learn_model
from gradet.learn.plan import Plan, make_plan
from gradet.learn.progress import Progress
from gradet.learn.report import LONE_CROPS, report
from gradet.model import Model

_MAX_NAMED = 100  # skipped boxes; the report counts them all
_EACH_PASS = 0.6  # of the usual training, first without the held-out pictures and then with them


def train(
    labels: LabelSource,
    method: Sieve | Literal["verified"] = "boosted",
    backgrounds: StrPath | Iterable[StrPath] | None = None,
    validation: LabelSource | None = None,
    seed: int = 0,
    progress: bool | None = None,
    effort: Literal["best", "fast"] = "best",
    mirror: bool | None = None,
    rotation: float | None = None,
    verify: bool | None = None,
) -> Detector:
    """Learn a detector. The same labels and seed give the same model.

    Args:
        labels: a label file in any supported format, a folder of them or of crops, or several of these.
        method: the sieve. "graded" and "ratio" are the two papers' own. "verified" is "boosted" with the nets.
        backgrounds: pictures, folders or globs in which the objects do not appear.
        validation: labels to calibrate the scores on, and never to train on. Without them, some of `labels` serve
            where there are enough.
        progress: whether to show progress on stderr. By default, only in a terminal.
        effort: "fast" takes about a third of the time, for a somewhat weaker model and no estimate of its own.
        mirror: whether an object's mirror image is an object too. By default, the examples decide for each class.
        rotation: how many degrees either way, up to 180, objects may be turned from the examples. The model then
            finds them in an upright search, in upright boxes. By default, the examples decide between 0 and 180.
            Only the boosted sieve learns this.
        verify: whether nets check what the sieve passes, which is far more accurate. By default they check the
            boosted sieve, and the papers' sieves are alone.
    """
    choices = checked_choices(method, verify, effort, mirror, rotation)
    if not isinstance(seed, Integral) or seed < 0:
        raise GradetError(f"seed must be a whole number of at least 0, not {seed!r}")
    dataset, shown = _read(labels, "train"), Progress(progress)
    checks = [] if validation is None else _validation_images(_read(validation, "val"), dataset)

    def learn(examples: Examples, share: float, earlier: Model | None = None) -> tuple[Plan, Model]:
        plan = make_plan(examples, np.random.default_rng([seed, 1]), shown, choices)
        return learn_model(replace(plan, budget=plan.budget.shortened(share)), earlier)

    # The matrices are small: BLAS's threads would only spin, and its sums would depend on their number.
    with threadpool_limits(1, "blas"):
        rng = np.random.default_rng([seed, 0])
        examples = gather(dataset, _unlabelled(backgrounds, [*dataset.images, *checks]), rng, shown)
        if examples.lone_crops:
            _warn(LONE_CROPS)
        held = np.zeros(0, int) if checks or effort == "fast" else held_out(dataset, examples, rng)
        tested, again = checks or [dataset.images[n] for n in held], len(held) and len(examples) < PLENTY
        plan, model = learn(examples.without(held), _EACH_PASS if again else 1.0)
        trial = try_out(model, tested) if tested else None
        if again:
            plan, model = learn(examples, _EACH_PASS, earlier=model)
    model = calibrated(model, trial) if trial else model
    how = "validation pictures" if checks else "held-out pictures"
    return Detector(replace(model, report=report(model, dataset, plan, trial, how)))


def _read(labels: LabelSource, split: Literal["train", "val"]) -> Dataset:
    dataset = read_labels(labels, split=split)
    for message in (*dataset.notes, *(f"skipped {box}" for box in dataset.skipped[:_MAX_NAMED])):
        _warn(message)
    return dataset


def _warn(message: str) -> None:
    logging.getLogger("gradet").warning("gradet: %s", message)


def _unlabelled(backgrounds: StrPath | Iterable[StrPath] | None, labelled: list[LabelledImage]) -> list[Path]:
    """A labelled picture taken as background would teach the model that its own examples are false alarms."""
    given = find_images(backgrounds) if backgrounds else []
    known = {image.path.resolve() for image in labelled} if given else set()
    kept = [path for path in given if path.resolve() not in known]
    if len(kept) < len(given):
        _warn(f"{len(given) - len(kept)} of the backgrounds have labels, so they are used with those, and not as empty")
    return kept


def _validation_images(validation: Dataset, training: Dataset) -> list[LabelledImage]:
    """The fully labelled pictures, with classes numbered as in training."""
    if unknown := sorted(set(validation.classes) - set(training.classes)):
        raise LabelError(f"the validation labels have classes that training lacks ({', '.join(unknown)}); rename them")
    if shared := shared_pictures(validation.images, training.images):
        raise LabelError(f"{shared[0].path} is in both the training and the validation labels; keep it in one")
    numbers = np.array([training.classes.index(name) for name in validation.classes], int)
    images = [replace(image, labels=numbers[image.labels]) for image in validation.images if image.exhaustive]
    if all(image.ignored.all() for image in images):
        raise LabelError(
            "the validation labels hold no object in a fully labelled picture; add some, or leave them out"
        )
    return images
