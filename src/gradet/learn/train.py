"""`gradet.train`: from labels to a calibrated detector."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from gradet.detector import Detector
from gradet.errors import GradetError, LabelError
from gradet.files import StrPath
from gradet.images import find_images
from gradet.labels import Dataset, LabelledImage, LabelSource, read_labels, shared_pictures
from gradet.learn.calibration import calibrated, try_out
from gradet.learn.data.examples import Examples, gather
from gradet.learn.holdout import PLENTY, held_out
from gradet.learn.methods import Sieve, learn_model
from gradet.learn.plan import Choices, Plan, make_plan
from gradet.learn.progress import Progress
from gradet.learn.report import report
from gradet.learn.symmetry import twins_in_background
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
        effort: "fast" takes about a fifth of the time, for a somewhat weaker model and no estimate of its own.
        mirror: whether an object's mirror image is an object too. By default, the examples decide for each class.
        rotation: how many degrees either way, up to 180, objects may be turned from the examples. The model then
            finds them in an upright search, in upright boxes. By default, the examples decide between 0 and 180.
            Only the boosted sieve learns this.
        verify: whether nets check what the sieve passes, which is far more accurate. By default they check the
            boosted sieve, and the papers' sieves are alone.
    """
    if method not in (*get_args(Sieve), "verified"):
        raise GradetError(f"method must be one of {', '.join(get_args(Sieve))}, not {method!r}")
    if verify not in (None, True, False):
        raise GradetError(f"verify must be True, False or None, not {verify!r}")
    sieve: Sieve = "boosted" if method == "verified" else method
    nets = sieve == "boosted" if verify is None else bool(verify)
    if method == "verified" and not nets:
        raise GradetError('the method "verified" always has nets; for its sieve alone, choose "boosted"')
    if not isinstance(seed, Integral) or seed < 0:
        raise GradetError(f"seed must be a whole number of at least 0, not {seed!r}")
    if effort not in ("best", "fast"):
        raise GradetError(f'effort must be "best" or "fast", not {effort!r}')
    if mirror not in (None, True, False):
        raise GradetError(f"mirror must be True, False or None, not {mirror!r}")
    if rotation is not None and not (isinstance(rotation, Real) and 0 <= rotation <= 180):
        raise GradetError(f"rotation must be a number of degrees from 0 to 180, not {rotation!r}")
    if sieve != "boosted":
        if rotation:
            raise GradetError(f"the {sieve} sieve learns objects as they stand; give rotation when you detect instead")
        rotation = 0
    dataset, shown = _read(labels, "train"), Progress(progress)
    checks = [] if validation is None else _validation_images(_read(validation, "val"), dataset)

    def learn(examples: Examples, share: float, earlier: Model | None = None) -> tuple[Plan, Model]:
        learner = partial(learn_model, sieve=sieve, verify=nets, earlier=earlier)
        plan = make_plan(examples, np.random.default_rng([seed, 1]), shown, Choices(effort, mirror, rotation))
        plan = replace(plan, budget=plan.budget.shortened(share))
        model, mirrors = learner(plan), plan.symmetry.mirrors
        twins = mirror is None and mirrors.any() and mirrors & twins_in_background(examples, model, plan.rng)
        if np.any(twins):
            plan = replace(plan, symmetry=plan.symmetry._replace(mirrors=mirrors & ~twins))
            model = learner(plan)
        return plan, model

    # The matrices are small: BLAS's threads would only spin, and its sums would depend on their number.
    with threadpool_limits(1, "blas"):
        rng = np.random.default_rng([seed, 0])
        examples = gather(dataset, _unlabelled(backgrounds, [*dataset.images, *checks]), rng, shown)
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
        logging.getLogger("gradet").warning("gradet: %s", message)
    return dataset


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
    if shared := shared_pictures(validation.images, training.images):
        raise LabelError(f"{shared[0].path} is in both the training and the validation labels; keep it in one")
    numbers = np.array([training.classes.index(name) for name in validation.classes], int)
    images = [replace(image, labels=numbers[image.labels]) for image in validation.images if image.exhaustive]
    if all(image.ignored.all() for image in images):
        raise LabelError(
            "the validation labels hold no object in a fully labelled picture; add some, or leave them out"
        )
    return images
