"""What sieves without nets share: a model made class by class, whose counts are turned into probabilities."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradet.boxes import cxcywh_to_xyxy, overlap
from gradet.engine.candidates import HEIGHT, LOG_ODDS, WIDTH, X, Y
from gradet.engine.pyramid import LEVEL, Pyramid
from gradet.engine.search import Engine, Scope
from gradet.errors import LabelError
from gradet.learn.calibration import Trial, calibrated, composed
from gradet.learn.data.augmentation import change_surroundings, random_augmentations, random_frames
from gradet.learn.data.mining import mine
from gradet.learn.data.poses import Jitter, frames_of, near
from gradet.learn.data.rendering import render_greys
from gradet.learn.plan import Plan
from gradet.learn.size_prior import size_prior
from gradet.metrics import MIN_OVERLAP
from gradet.model import Cell, Model, Plane

FULL_DETAIL = 1.75  # the least step at which to search backgrounds, whose grey may be kept at half size only
_PICTURE = 150e3 / 24**2  # a picture, taken to hold one object, has so many squares of the smallest size sought
_PICTURES = 30
_BLANK = 4  # grey levels from darkest to brightest
_SWAPPED_CROPS = 0.9  # a crop has no surroundings of its own to keep
_PLAIN = 0.25  # share of the new surroundings that are of one shade, as walls and pages are


def learn_each_class(plan: Plan, learn: Callable[[np.ndarray], Model]) -> Model:
    """Join the classes' cells on shared planes, each calibrated against its own false alarms.

    `learn` takes the examples of one class, and gives a model whose log-odds are roughly to scale.
    """
    planes: dict[Plane, int] = {}
    examples, cells, thresholds, sizes = plan.examples, [], [], []
    for label in np.unique(examples.labels).tolist():
        members = np.flatnonzero(examples.labels == label)
        # New surroundings would give even a blank crop an outline to learn.
        if np.median([np.ptp(examples.pyramids[member].image, (0, 1)).max() for member in members]) < _BLANK:
            raise LabelError(f"the examples of {examples.classes[label]} are blank; check that they show the object")
        model = learn(members)
        trial = _trial(plan, model, members)
        calibration = calibrated(model, trial).calibration
        numbers = np.array([planes.setdefault(plane, len(planes)) for plane in model.planes])
        cells += [_joined(cell, label, numbers, calibration) for cell in model.cells]
        thresholds.append(_best_threshold(trial))
        sizes.append(model.object_size)
    return replace(
        model,
        classes=examples.classes,
        planes=tuple(planes),
        cells=tuple(cells),
        object_size=max(sizes),
        threshold=min(thresholds),
        min_size=plan.min_size,
        size_prior=size_prior(examples),
    )


def new_settings(
    plan: Plan, chosen: np.ndarray, boxes: np.ndarray, size: tuple[int, int], strength: float, hidden: float
) -> np.ndarray:
    """Augmentations that put the chosen examples in other light and surroundings, and partly hide a share of them.

    `boxes` are their centres and sides, as fractions of a patch of `size`.
    """
    rng, examples, count = plan.rng, plan.examples, len(chosen)
    augmentations = random_augmentations(rng, count, min(size), strength)
    augmentations["frame"] = -1, -1, 1, 1
    others = random_frames(rng, examples, count, size)
    others[rng.random(count) < _PLAIN, 3:5] /= 100
    swapped = np.where(examples.cropped[chosen], _SWAPPED_CROPS, plan.budget.swapped).mean()
    change_surroundings(rng, augmentations, others, np.broadcast_to(boxes, (count, 4)), swapped, hidden)
    return augmentations


def _trial(plan: Plan, model: Model, members: np.ndarray) -> Trial:
    """The model's false alarms in the backgrounds, and as many searches for an example as they make pictures."""
    engine, size, searched = Engine(model), FULL_DETAIL * model.object_size, []

    def find(pyramid: Pyramid, scope: Scope, angles: np.ndarray) -> np.ndarray:
        searched.append(pyramid.width * pyramid.height)
        return engine.search(pyramid, scope, angles=angles)

    _, alarms = mine(plan.rng, plan.examples, find, size, _PICTURES * _PICTURE * size**2, 1 << 20)
    pictures = math.ceil(sum(searched) / size**2 / _PICTURE)
    hits = _hits(plan, engine, members, pictures)
    return Trial(np.r_[hits, alarms], np.arange(len(hits) + len(alarms)) < len(hits), pictures, pictures)


def _hits(plan: Plan, engine: Engine, members: np.ndarray, count: int) -> list[float]:
    """The log-odds of those found among `count` examples. They are changed, since the model knows them as they are."""
    rng, examples, box = plan.rng, plan.examples, 1.5 * np.array(engine.model.cells[0].box)
    size = 2 * math.ceil(0.8 * box[0]), 2 * math.ceil(0.8 * box[1])
    drawn = plan.draw(count, members)
    jitter = Jitter(shift=0.02, scale=0.1, stretch=plan.budget.distortion, angle=5.0)
    poses = near(rng, examples, drawn, np.full(count, box[0] / box[1]), jitter)
    places = poses.objects * np.tile(box / size, 2)
    augmentations = new_settings(plan, drawn.chosen, places, size, strength=1.0, hidden=plan.budget.swapped)
    pictures = render_greys(examples.tables, frames_of(poses.boxes, tuple(box)), augmentations, size) // LEVEL
    hits, truth = [], cxcywh_to_xyxy(np.r_[np.divide(size, 2), box])
    for picture in pictures.astype(np.uint8):
        found = engine.search(Pyramid(picture, fine=True), Scope(engine.model.object_size))
        shared = overlap(cxcywh_to_xyxy(found[:, [X, Y, WIDTH, HEIGHT]]), truth)
        hits += found[shared >= MIN_OVERLAP, LOG_ODDS][:1].tolist()
    return hits


def _best_threshold(trial: Trial) -> float:
    """With calibrated scores, F1 is greatest at half its own value.

    New objects score lower than the trial's, which the model was taught, so the threshold is half of that again.
    """
    hits = trial.hits[np.argsort(-trial.log_odds, kind="stable")].cumsum()
    best = float((2 * hits / (trial.objects + 1 + np.arange(len(hits)))).max(initial=0))
    return max(round(best / 4, 2), 0.01)


def _joined(cell: Cell, label: int, numbers: np.ndarray, calibration: tuple[float, float]) -> Cell:
    return replace(
        cell,
        stages=tuple(replace(s, tests=np.column_stack([numbers[s.tests[:, 0]], s.tests[:, 1:]])) for s in cell.stages),
        children=tuple(_joined(child, label, numbers, calibration) for child in cell.children),
        label=label,
        calibration=composed(cell.calibration, calibration),
    )
