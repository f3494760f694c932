"""The nets above a sieve: ever larger ones on ever fewer survivors, each trained against mined background."""

import math
from dataclasses import replace

import numpy as np

from gradet.engine.candidates import LOG_ODDS
from gradet.engine.pyramid import Pyramid
from gradet.engine.search import Engine, Scope
from gradet.learn.base import Weights, base_weights
from gradet.learn.budget import NetBudget
from gradet.learn.data.mining import Finder, cost_of_all, mine, sightings
from gradet.learn.data.poses import roundness
from gradet.learn.nets.architectures import ARCHITECTURES, Architecture
from gradet.learn.plan import Plan
from gradet.learn.size_prior import size_prior
from gradet.learn.verifier.training import learn_verifier
from gradet.model import Model, Verifier

TILT = 22.5
_TRAINING_SHARE = 0.25  # of the false alarms that a net passes on while the next one is trained
_HARD = -5.0  # log-odds above which a false alarm is worth training on
_SECOND_LOOK = -3.5  # and above which a candidate is worth looking at again
_SIEVE_TRUST = 0.6  # the weight of the sieve's verdict, against a net's
_ANY_OBJECT = 0.5  # how much of the base's own verdict a class starts with
_CONVINCING = 5  # examples of a class
_CALIBRATION = 1.5, -1.5  # training shows far more objects than scenes do, and harder ones


def learn_verified(plan: Plan, sieve: Model, earlier: Model | None = None) -> Model:
    """The nets start from the base, or from those of an `earlier` model of the same classes."""
    model = sieve
    for _ in ARCHITECTURES:
        model = with_next_net(plan, model, earlier)
    return for_use(plan, model)


def with_next_net(plan: Plan, model: Model, earlier: Model | None = None) -> Model:
    """One step of `learn_verified`, for a training that is long enough to be saved between them."""
    number = len(model.verifiers)
    if earlier:
        start = [(layer.weights, layer.bias) for layer in earlier.verifiers[number].layers]
    else:
        start = _any_object(base_weights(number), len(plan.examples.classes))
    architecture, budget = ARCHITECTURES[number], plan.budget.nets[number]
    architecture = architecture._replace(context=architecture.context + budget.wider)
    return _add_verifier(plan, _with_angles(plan, model), architecture, start, budget)


def _with_angles(plan: Plan, model: Model) -> Model:
    """Set how far an object may lean and still be found, and how far the nets may right it."""
    if (plan.symmetry.rotations == 180).all():
        return replace(model, tilt=180.0, lean=0.0)
    longest = max(max(shape.box) / min(shape.box) for shape in plan.shapes)
    # An upright search reports a leaning object's own sides, which frame it only if it is not long.
    return replace(model, tilt=max(TILT * float(roundness(longest)), 5.0), lean=TILT * (longest < 1.5))


def _any_object(base: Weights, classes: int) -> Weights:
    """The base, with each class starting as a weak belief in any object."""
    *hidden, (weights, bias) = base
    weights[..., 0] *= _ANY_OBJECT
    bias[0] = bias[0] * _ANY_OBJECT - math.log(classes)
    outputs = [0] * classes + list(range(1, len(bias)))
    return [*hidden, (weights[..., outputs], bias[outputs])]


def _add_verifier(plan: Plan, model: Model, architecture: Architecture, start: Weights, budget: NetBudget) -> Model:
    # Every round sees every background, or a picture that was added to fix a false alarm might go unseen.
    pixels = max(plan.budget.mined_pixels, 2 * cost_of_all(plan.examples))

    # Large examples are confused with large things, of which a search from the smallest size would find too few.
    spread = float(np.clip(np.log2(np.percentile(plan.examples.sizes, 25) / 2 / plan.min_size), 0, 1.0))

    # A net that has seen small objects, and no background as small, takes any blur for an object.
    small = replace(plan, min_size=min(plan.min_size, plan.budget.mined_size))
    spread += 2 * math.log2(plan.min_size / small.min_size)

    def joined(verifier: Verifier) -> Model:
        return replace(model, verifiers=(*model.verifiers, verifier), keypoint_names=plan.examples.keypoint_names)

    def false_alarms(verifier: Verifier | None) -> tuple[np.ndarray, np.ndarray]:
        if verifier:
            return _false_alarms(small, joined(verifier), pixels / 2, _HARD, spread)
        if model.verifiers:
            return _false_alarms(small, model, pixels, model.verifiers[-1].threshold - 1, spread)
        return _false_alarms(plan, model, pixels / 2, -np.inf, spread)

    def sighted() -> tuple[np.ndarray, np.ndarray]:
        return sightings(plan.rng, plan.examples, _finder(model, -np.inf), model.lean)

    what = f"Training net {len(model.verifiers) + 1}"
    verifier = learn_verifier(plan, architecture, start, budget, false_alarms, sighted, what)
    return joined(verifier) if budget.passed == 1 else _passing(plan, joined(verifier), _TRAINING_SHARE)


def for_use(plan: Plan, model: Model) -> Model:
    """Set how much each net passes on, and how their verdicts are joined."""
    budget, (first, *later) = plan.budget, model.verifiers
    prior = size_prior(plan.examples, budget.prior)
    model = replace(model, size_prior=prior, early_prior=any(prior))
    model = replace(model, verifiers=(replace(first, memory=budget.memory * _SIEVE_TRUST, sure=budget.sure),))
    for verifier, passed in zip(later, budget.nets, strict=False):
        model = _passing(plan, model, passed.passed)
        verifier = replace(verifier, memory=budget.memory, threshold=_SECOND_LOOK, sure=budget.sure)
        model = replace(model, verifiers=(*model.verifiers, verifier))
    # A net that has seen two or three examples is as sure as one that has seen ten, and far more often wrong.
    trust = min(len(plan.examples) / len(model.classes) / _CONVINCING, 1)
    calibration = trust * _CALIBRATION[0], trust * _CALIBRATION[1]
    return replace(model, second_look=True, crowds=budget.crowded > 0, calibration=calibration)


def _passing(plan: Plan, model: Model, share: float) -> Model:
    """The model, with the threshold at which its last net passes on about this share of its false alarms."""
    _, log_odds = _false_alarms(plan, model, plan.budget.mined_pixels / 8, -np.inf)
    threshold = min(float(np.quantile(log_odds, 1 - share)), 0.0) if len(log_odds) else _HARD
    return replace(model, verifiers=(*model.verifiers[:-1], replace(model.verifiers[-1], threshold=threshold)))


def _false_alarms(
    plan: Plan, model: Model, pixels: float, floor: float, spread: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that the model's last part scores above `floor`."""
    return mine(plan.rng, plan.examples, _finder(model, floor), plan.min_size, pixels, 500, spread)


def _finder(model: Model, floor: float) -> Finder:
    engine = Engine(model)

    def find(pyramid: Pyramid, scope: Scope, angles: np.ndarray) -> np.ndarray:
        found = engine.verified(pyramid, scope, angles=angles)
        return found[found[:, LOG_ODDS] > floor]

    return find
