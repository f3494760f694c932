"""A ratio template for each class, from its examples and whatever backgrounds there are."""

from dataclasses import replace
from functools import partial

import numpy as np

from gradet.engine.pyramid import Pyramid
from gradet.engine.scan import scan
from gradet.engine.search import Engine, Scope
from gradet.errors import LabelError
from gradet.learn.boosted.arrangements import fit_log_odds
from gradet.learn.data.augmentation import random_frames
from gradet.learn.data.mining import mine
from gradet.learn.data.poses import frames_of
from gradet.learn.data.registration import Reference, frames_for, register
from gradet.learn.data.rendering import render_greys
from gradet.learn.per_class import FULL_DETAIL, learn_each_class, new_settings
from gradet.learn.plan import Plan
from gradet.learn.ratio.correlation import Measurements, add_significance, counts, invariants
from gradet.model import Model, RatioPlane
from gradet.model.template import template_model

OBJECT_SIZE = 24.0
TILT = 10.0  # degrees either way
WINDOWS = 6000  # of objects, and of background
STEADINESS = 0.4
CANDIDATES = 3000  # the most correlated relations, among which significance is shared out
ROUNDS = 32, 64, 96, 128, 128  # units of significance to add, each time against new false alarms
MOST_PASSING = 0.005  # share of all windows; a weak template would otherwise make a candidate of every one
MINED_PIXELS = 2e7  # in one round
MARGIN = 0.25  # so that no relation holds in flat areas, by their noise
HIDDEN = 0.4  # share of objects that are partly covered, so that no one part decides
DISTORTION = 0.04  # gives back the shear that registration took out
STRENGTH = 0.4  # of changes in light
_NEIGHBOURS = {
    (1, 1): ((1, 0), (0, 1)),
    (2, 2): ((2, 0), (0, 2), (2, 2), (2, -2)),
    (3, 1): ((0, 1), (0, 2)),
    (1, 3): ((1, 0), (2, 0)),
    (3, 3): ((3, 0), (0, 3)),
}
PLANES = tuple(
    RatioPlane(region, region, (sign * x, sign * y), MARGIN)
    for region, displacements in _NEIGHBOURS.items()
    for x, y in displacements
    for sign in (1, -1)
)


def learn_ratio(plan: Plan) -> Model:
    return replace(learn_each_class(plan, partial(_learn_class, plan)), method="ratio", tilt=TILT)


def _learn_class(plan: Plan, members: np.ndarray) -> Model:
    examples, reference = plan.examples, register(plan.examples, members, OBJECT_SIZE)
    box, name = reference.box, examples.classes[examples.labels[members[0]]]
    window = 2 * round(box[0] / 2 + 1), 2 * round(box[1] / 2 + 1)
    measure = Measurements(PLANES, window)
    objects = measure(_objects(plan, reference, measure.size))
    background = measure(
        render_greys(examples.tables, random_frames(plan.rng, examples, WINDOWS, measure.size), None, measure.size)
    )
    surviving = invariants(objects, background, STEADINESS)[:CANDIDATES]
    if not len(surviving):
        raise LabelError(
            f"the examples of {name} share no pattern of light and dark; check their boxes, or use the default method"
        )
    relations, weights = [measure.relations[number] for number in surviving], np.zeros(len(surviving), int)
    objects, background = objects.take(surviving, 1), background.take(surviving, 1)
    census = background

    def model(missed: float) -> Model:
        chosen = [
            relation._replace(weight=weight)
            for relation, weight in zip(relations, weights.tolist(), strict=True)
            if weight
        ]
        matches = counts(objects, weights)
        place = (window[0] - box[0]) / 2, (window[1] - box[1]) / 2, *box
        slope, intercept = fit_log_odds(matches, counts(background, weights))
        least = min(np.quantile(matches, missed), -intercept / slope)  # examples that are much alike all match well
        least = max(least, min(np.quantile(counts(census, weights), 1 - MOST_PASSING), np.median(matches)))
        return template_model(name, chosen, place, int(least), (slope, intercept))

    for units in plan.progress(ROUNDS, "Learning the template"):
        if weights.any():
            alarms = measure(
                render_greys(examples.tables, _false_alarms(plan, model(0.02), box), None, measure.size), surviving
            )
            background = np.vstack([background[plan.rng.permutation(len(background))[: WINDOWS // 2]], alarms])
        add_significance(plan.rng, relations, weights, objects, background, units)
    return model(0.01)


def _objects(plan: Plan, reference: Reference, size: tuple[int, int]) -> np.ndarray:
    """Examples as the nearest window of a search would show them, in random light and surroundings."""
    rng = plan.rng
    chosen, mirrored, _ = plan.draw(WINDOWS, reference.members)
    reach = np.array([0.6, 0.6, 0.11, TILT * reference.roundness, min(1.5 * reference.spread, 0.4) + 0.05])
    placements = reference.place(
        reference.members.searchsorted(chosen), rng.uniform(-reach, reach, (WINDOWS, 5)), mirrored
    )
    placements[:, :, :2] @= np.eye(2) + rng.normal(0, DISTORTION, (WINDOWS, 2, 2))
    augmentations = new_settings(plan, chosen, np.r_[0, 0, np.divide(reference.box, size)], size, STRENGTH, HIDDEN)
    return render_greys(plan.examples.tables, np.column_stack([chosen, frames_for(placements)]), augmentations, size)


def _false_alarms(plan: Plan, model: Model, box: tuple[float, float]) -> np.ndarray:
    """Frames of the backgrounds' best matches."""
    engine = Engine(model)

    def find(pyramid: Pyramid, scope: Scope, angles: np.ndarray) -> np.ndarray:
        return scan(engine.program, pyramid, engine.tiles(pyramid, scope, angles), engine.strict_step)

    boxes, log_odds = mine(plan.rng, plan.examples, find, FULL_DETAIL * OBJECT_SIZE, MINED_PIXELS, 2000)
    return frames_of(boxes[np.argsort(-log_odds, kind="stable")[:WINDOWS]], box)
