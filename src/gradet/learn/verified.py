"""The default learner: a sieve chosen against mined background, a tiny net that thins its survivors, and a larger one."""

from dataclasses import replace

import numpy as np

from gradet.engine.candidates import LOG_ODDS
from gradet.engine.pyramid import Pyramid
from gradet.engine.search import Engine, Scope
from gradet.learn.examples import Examples
from gradet.learn.mining import mine
from gradet.learn.net import Convolution
from gradet.learn.plan import Plan, make_plan
from gradet.learn.poses import Jitter
from gradet.learn.progress import Progress
from gradet.learn.sieve import learn_sieve
from gradet.learn.verifier import Design, learn_verifier
from gradet.model import Model, Verifier

TILT = 22.5
PASSED_ON = 0.08  # share of the sieve's false alarms that the first net leaves to the second
SECOND_LOOK = -4.0  # log-odds below which a candidate is not worth looking at again
_HARD = -5.0  # log-odds above which a false alarm is worth training on


def learn_verified(examples: Examples, rng: np.random.Generator, progress: Progress) -> Model:
    plan = make_plan(examples, rng, progress)
    model = replace(learn_sieve(plan), tilt=TILT)
    model = add_first_verifier(plan, model)
    return add_second_verifier(plan, model)


def add_first_verifier(plan: Plan, model: Model) -> Model:
    layers = Convolution(4, 2, 16), Convolution(3, 2, 32), Convolution(0, 1, 48)
    design = Design(16, layers, Jitter(0.075, 0.15, 0.02, 7.0), 0.0, plan.effort.patches // 2)

    def false_alarms(_: Verifier | None) -> tuple[np.ndarray, np.ndarray]:
        return _false_alarms(plan, model, plan.effort.mined_pixels / 2, -np.inf)

    verifier = learn_verifier(plan, design, false_alarms, 1, "Training the first net")
    _, log_odds = _false_alarms(plan, _with(plan, model, verifier), plan.effort.mined_pixels / 8, -np.inf)
    threshold = float(np.quantile(log_odds, 1 - PASSED_ON)) if len(log_odds) else _HARD
    return _with(plan, model, replace(verifier, threshold=min(threshold, -1.0)))


def add_second_verifier(plan: Plan, model: Model) -> Model:
    wide = plan.effort.width
    layers = (
        Convolution(4, 2, 16 * wide),
        Convolution(3, 2, 16 + 16 * wide),
        Convolution(3, 1, 32 * wide),
        Convolution(3, 1, 32 * wide),
        Convolution(0, 1, 64 * wide),
    )
    design = Design(32, layers, Jitter(0.055, 0.11, 0.05, 7.0), 1.0, plan.effort.patches)

    def false_alarms(verifier: Verifier | None) -> tuple[np.ndarray, np.ndarray]:
        if verifier is None:
            return _false_alarms(plan, model, plan.effort.mined_pixels, model.verifiers[0].threshold - 1)
        return _false_alarms(plan, _with(plan, model, verifier), plan.effort.mined_pixels / 2, _HARD)

    verifier = learn_verifier(plan, design, false_alarms, 4, "Training the second net")
    return _with(plan, model, replace(verifier, threshold=SECOND_LOOK))


def _with(plan: Plan, model: Model, verifier: Verifier) -> Model:
    return replace(model, verifiers=(*model.verifiers, verifier), keypoint_names=plan.examples.keypoint_names)


def _false_alarms(plan: Plan, model: Model, pixels: float, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that the model's last part scores above `floor`."""
    engine = Engine(model)

    def find(pyramid: Pyramid, scope: Scope, turns: np.ndarray) -> np.ndarray:
        found = engine.verified(pyramid, scope, turns=turns)
        return found[found[:, LOG_ODDS] > floor]

    return mine(plan.rng, plan.examples, find, plan.min_size, pixels, 500)
