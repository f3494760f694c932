"""The ways to learn a model: any of three sieves, alone or under the nets."""

from dataclasses import replace
from typing import Literal

import numpy as np

from gradet.learn.boosted.learner import learn_sieve
from gradet.learn.graded import learn_graded
from gradet.learn.per_class import learn_each_class
from gradet.learn.plan import Plan, Shape
from gradet.learn.ratio import learn_ratio
from gradet.learn.verifier.cascade import learn_verified
from gradet.model import Model

Sieve = Literal["boosted", "graded", "ratio"]


def learn_model(plan: Plan, sieve: Sieve, verify: bool, earlier: Model | None = None) -> Model:
    """The nets, if any, start from those of an `earlier` model."""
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
