"""The ways to learn a model: any of three sieves, alone or under the nets."""

from dataclasses import replace

import numpy as np

from gradet.learn.boosted.learner import learn_sieve
from gradet.learn.graded import learn_graded
from gradet.learn.per_class import learn_each_class
from gradet.learn.plan import Plan, Shape
from gradet.learn.ratio import learn_ratio
from gradet.learn.symmetry import twins_in_background
from gradet.learn.verifier.cascade import learn_verified
from gradet.model import Model


def learn_model(plan: Plan, earlier: Model | None = None) -> tuple[Plan, Model]:
    """The plan as it was followed, and its model. The nets, if any, start from those of an `earlier` model."""
    model, mirrors = _learn(plan, earlier), plan.symmetry.mirrors
    if plan.choices.mirror is None and mirrors.any():
        twins = mirrors & twins_in_background(plan.examples, model, plan.rng)
        if twins.any():
            plan = replace(plan, symmetry=plan.symmetry._replace(mirrors=mirrors & ~twins))
            model = _learn(plan, earlier)
    return plan, model


def _learn(plan: Plan, earlier: Model | None) -> Model:
    sieve, verify = plan.choices.sieve, plan.choices.verify
    if sieve == "boosted":
        return learn_verified(plan, learn_sieve(plan), earlier) if verify else _learn_boosted_alone(plan)
    model = learn_graded(plan) if sieve == "graded" else learn_ratio(plan)
    if not verify:
        return model
    # The nets must correct the boxes that this sieve gives, which have one shape for each class.
    shapes = tuple(Shape(np.flatnonzero(_labels(plan) == cell.label), cell.box) for cell in model.cells)
    verified = learn_verified(replace(plan, shapes=shapes), model, earlier)
    return replace(verified, method=f"verified {sieve}", tilt=min(model.tilt, verified.tilt), threshold=0.5)


def _learn_boosted_alone(plan: Plan) -> Model:
    """With no nets to tell the classes apart, each needs cells of its own."""

    def learn(members: np.ndarray) -> Model:
        own = np.isin(plan.views.examples, members)
        shapes = (shape._replace(members=shape.members[own[shape.members]]) for shape in plan.shapes)
        return learn_sieve(replace(plan, shapes=tuple(shape for shape in shapes if len(shape.members))))

    return replace(learn_each_class(plan, learn), method="boosted")


def _labels(plan: Plan) -> np.ndarray:
    return plan.examples.labels[plan.views.examples]
