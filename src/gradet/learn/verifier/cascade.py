"""The default learner: a sieve chosen against mined background, then ever larger nets on ever fewer survivors."""

from dataclasses import replace

import numpy as np

from gradet.engine.candidates import LOG_ODDS
from gradet.engine.pyramid import Pyramid
from gradet.engine.search import STRICT_SIZE, Engine, Scope
from gradet.learn.boosted.learner import learn_sieve
from gradet.learn.data.examples import Examples
from gradet.learn.data.mining import cost_of_all, mine
from gradet.learn.data.poses import Jitter
from gradet.learn.plan import Plan, make_plan
from gradet.learn.progress import Progress
from gradet.learn.verifier.net import WHOLE, Convolution
from gradet.learn.verifier.sampler import Architecture
from gradet.learn.verifier.training import learn_verifier
from gradet.model import Model, Verifier

TILT = 22.5
_TRAINING_SHARE = 0.25  # of the false alarms that a net passes on while the next one is trained
_HARD = -5.0  # log-odds above which a false alarm is worth training on
_SECOND_LOOK = -2.5  # and above which a candidate is worth looking at again
_SIEVE_TRUST = 0.6  # the weight of the sieve's verdict, against a net's
_CALIBRATION = 1.5, -2.0  # training shows far more objects than scenes do, and harder ones


# About 0.1, 0.4 and 2.4 million multiply-adds. Each sees boxes that the one before has corrected.
ARCHITECTURES = (
    Architecture(
        side=16,
        layers=(Convolution(16, stride=2), Convolution(32, stride=2), Convolution(48, kernel=WHOLE)),
        jitter=Jitter(shift=0.08, scale=0.15, stretch=0.02, angle=10, wild=0.1),
        refined=0,
        rounds=1,
    ),
    Architecture(
        side=24,
        layers=(Convolution(16, stride=2), Convolution(32, stride=2), Convolution(48), Convolution(64, kernel=WHOLE)),
        jitter=Jitter(shift=0.06, scale=0.11, stretch=0.05, angle=10, wild=0.2),
        refined=1,
        rounds=4,
    ),
    Architecture(
        side=40,
        layers=(
            Convolution(16, stride=2),
            Convolution(48, stride=2),
            Convolution(48),
            Convolution(96, stride=2),
            Convolution(128, kernel=WHOLE),
        ),
        jitter=Jitter(shift=0.05, scale=0.09, stretch=0.05, angle=9, wild=0.2),
        refined=1,
        rounds=8,
    ),
)


def learn_verified(examples: Examples, rng: np.random.Generator, progress: Progress) -> Model:
    plan = make_plan(examples, rng, progress)
    # An upright search reports a leaning object's own sides, which frame it only if it is not long.
    compact = all(max(shape.box) < 1.5 * min(shape.box) for shape in plan.shapes)
    model = replace(learn_sieve(plan), tilt=TILT, lean=TILT * compact)
    for architecture, patches in zip(ARCHITECTURES, plan.budget.patches, strict=False):
        model = _add_verifier(plan, model, architecture, patches)
    return _for_use(plan, model)


def _add_verifier(plan: Plan, model: Model, architecture: Architecture, patches: int) -> Model:
    # Every round sees every background, or a picture that was added to fix a false alarm might go unseen.
    pixels = max(plan.budget.mined_pixels, 2 * cost_of_all(plan.examples))

    def joined(verifier: Verifier) -> Model:
        return replace(model, verifiers=(*model.verifiers, verifier), keypoint_names=plan.examples.keypoint_names)

    def false_alarms(verifier: Verifier | None) -> tuple[np.ndarray, np.ndarray]:
        if verifier:
            return _false_alarms(plan, joined(verifier), pixels / 2, _HARD)
        if model.verifiers:
            return _false_alarms(plan, model, pixels, model.verifiers[-1].threshold - 1)
        return _false_alarms(plan, model, pixels / 2, -np.inf)

    verifier = learn_verifier(plan, architecture, patches, false_alarms, f"Training net {len(model.verifiers) + 1}")
    return _passing(plan, joined(verifier), _TRAINING_SHARE)


def _for_use(plan: Plan, model: Model) -> Model:
    """Set how much each net passes on, and how their verdicts are joined."""
    budget, (first, *later) = plan.budget, model.verifiers
    model = replace(model, verifiers=(replace(first, memory=budget.memory * _SIEVE_TRUST, sure=budget.sure),))
    for verifier, passed in zip(later, budget.passed, strict=False):
        model = _passing(plan, model, passed)
        verifier = replace(verifier, memory=budget.memory, threshold=_SECOND_LOOK, sure=budget.sure)
        model = replace(model, verifiers=(*model.verifiers, verifier))
    return replace(
        model, second_look=True, size_prior=_size_prior(plan.examples, budget.prior), calibration=_CALIBRATION
    )


def _size_prior(examples: Examples, weight: float) -> tuple[float, ...]:
    """Log-odds by octave. Small windows far outnumber small objects, and sizes far from every example are rarer."""
    octaves = np.arange(7)
    prior = octaves.clip(0, 2) - 1.0
    # A crop's size says nothing about the object's in a scene.
    sizes = examples.sizes[np.isin(examples.sources, [background.source for background in examples.backgrounds])]
    if len(sizes):
        least, most = np.log2(np.array([sizes.min(), sizes.max()]) / STRICT_SIZE)
        prior -= (least - 0.5 - octaves).clip(0, 2) + 0.75 * (octaves - most - 0.5).clip(0, 1)
    return tuple((weight * prior).tolist())


def _passing(plan: Plan, model: Model, share: float) -> Model:
    """The model, with the threshold at which its last net passes on about this share of its false alarms."""
    _, log_odds = _false_alarms(plan, model, plan.budget.mined_pixels / 8, -np.inf)
    threshold = min(float(np.quantile(log_odds, 1 - share)), 0.0) if len(log_odds) else _HARD
    return replace(model, verifiers=(*model.verifiers[:-1], replace(model.verifiers[-1], threshold=threshold)))


def _false_alarms(plan: Plan, model: Model, pixels: float, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that the model's last part scores above `floor`."""
    engine = Engine(model)

    def find(pyramid: Pyramid, scope: Scope, angles: np.ndarray) -> np.ndarray:
        found = engine.verified(pyramid, scope, angles=angles)
        return found[found[:, LOG_ODDS] > floor]

    return mine(plan.rng, plan.examples, find, plan.min_size, pixels, 500)
