"""The pose hierarchy of section 8: one learning problem for each cell, on examples shown in that cell's poses."""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gradet.errors import LabelError
from gradet.learn.data.augmentation import random_frames
from gradet.learn.data.registration import Reference, register
from gradet.learn.graded.decomposable import RHO, learn_families
from gradet.learn.graded.edges import FLOATINGS, Grid, choose_grid, edge_maps, edge_planes, registered_maps
from gradet.learn.graded.ranking import learn_ranking
from gradet.learn.per_class import learn_each_class, new_settings
from gradet.learn.plan import Plan
from gradet.model import Cell, Model, Stage, Test

OBJECT_SIZE = 32.0
SCALE = math.log(1.25)  # either way; other sizes are found in other levels
TILT = 12.0  # degrees either way
WINDOWS = 3200  # to learn one cell from
OUTLIERS = 0.03  # real labels include blank and wrong boxes, and one of those would end the cover
STRENGTH = 0.2  # of changes in light, which edge fragments mostly ignore
_PLANES = tuple(plane for floating in FLOATINGS for plane in edge_planes(floating))


class Tier(NamedTuple):
    """How the cells at one depth differ from their parents, and how many arrangements they get, up to what size."""

    halved: int | None  # scale, tilt or elongation
    location: int
    n: int
    largest: int


TIERS = (
    Tier(halved=None, location=4, n=384, largest=7),
    Tier(halved=0, location=4, n=384, largest=7),
    Tier(halved=1, location=4, n=384, largest=7),
    Tier(halved=2, location=4, n=384, largest=7),
    Tier(halved=None, location=2, n=768, largest=7),
)


def learn_graded(plan: Plan) -> Model:
    return learn_each_class(plan, partial(_learn_class, plan))


def _learn_class(plan: Plan, members: np.ndarray) -> Model:
    reference = register(plan.examples, members, OBJECT_SIZE)
    reach = np.array([SCALE, TILT * reference.roundness, min(max(1.5 * reference.spread, 0.08), 0.4)])
    # A cell is a tier, its parent's place in this list, and the least and greatest of its scale, tilt and elongation.
    problems = [(TIERS[0], -1, np.array([-reach, reach]))]
    for above, tier in pairwise(TIERS):
        parents = [(number, poses) for number, (own, _, poses) in enumerate(problems) if own is above]
        problems += [(tier, number, part) for number, poses in parents for part in _halves(poses, tier.halved)]
    learned = [
        _learn_cell(plan, reference, tier, poses) for tier, _, poses in plan.progress(problems, "Learning pose cells")
    ]

    def grown(number: int) -> Cell:
        children = tuple(grown(child) for child, (_, parent, _) in enumerate(problems) if parent == number)
        return replace(learned[number], children=children)

    return Model(("object",), _PLANES, (grown(0),), OBJECT_SIZE, 2, tilt=TILT, method="graded")


def _halves(poses: np.ndarray, axis: int | None) -> list[np.ndarray]:
    if axis is None:
        return [poses]
    lower, upper = poses.copy(), poses.copy()
    lower[1, axis] = upper[0, axis] = poses[:, axis].mean()
    return [lower, upper]


def _learn_cell(plan: Plan, reference: Reference, tier: Tier, poses: np.ndarray) -> Cell:
    scale, angle, elongation = poses.mean(0).tolist()
    box = reference.box[0] * math.exp(scale - elongation / 2), reference.box[1] * math.exp(scale + elongation / 2)
    window = 2 * round(box[0] / 2 + 2), 2 * round(box[1] / 2 + 2)
    maps = _maps(plan, reference, poses, WINDOWS // tier.location**2, Grid(window, 1, 1).map_size)
    grid = choose_grid(maps, window, tier.location, tier.n)
    families = learn_families(plan.rng, grid.tests(maps), grid.supports(), tier.n, RHO, tier.largest, OUTLIERS)
    if not families:
        name = plan.examples.classes[plan.examples.labels[reference.members[0]]]
        raise LabelError(f"too many examples of {name} show no edges at all; check that the boxes lie on the objects")
    shift, stages = (tier.location - 1) / 2, [Stage.of(_tests(grid, f.arrangements), f.threshold) for f in families]
    cell = Cell(window, box, tuple(stages), stride=tier.location, shift=(shift, shift), angle=angle)
    return _ranked(plan, cell, grid, maps) if tier is TIERS[-1] else cell


def _ranked(plan: Plan, cell: Cell, grid: Grid, maps: np.ndarray) -> Cell:
    """The cell with one more stage, which passes everything and whose count is the score."""
    # New objects stray further than the examples do.
    grid = grid._replace(floating=min(grid.floating + 1, max(FLOATINGS)))
    frames = random_frames(plan.rng, plan.examples, WINDOWS // 2, grid.map_size)
    background = grid._replace(location=1).tests(edge_maps(plan.examples, frames, None, grid.map_size))
    ranking = learn_ranking(grid.tests(maps), background)
    stage = Stage.of(_tests(grid, ranking.tests[:, None]), int(ranking.weights.clip(max=0).sum()), ranking.weights)
    return replace(cell, stages=(*cell.stages, stage), calibration=ranking.calibration)


def _maps(plan: Plan, reference: Reference, poses: np.ndarray, count: int, size: tuple[int, int]) -> np.ndarray:
    """Edge maps of examples in random poses of a cell, in random light and surroundings."""
    rng = plan.rng
    chosen, mirrored, _ = plan.draw(count, reference.members)
    drawn = np.hstack([rng.uniform(-0.5, 0.5, (count, 2)), rng.uniform(poses[0], poses[1], (count, 3))])
    placements = reference.place(reference.members.searchsorted(chosen), drawn, mirrored)
    # The fewer the examples, the more variety has to be invented.
    placements[:, :, :2] @= np.eye(2) + rng.normal(0, 0.7 * plan.budget.distortion, (count, 2, 2))
    box = np.r_[0, 0, np.divide(reference.box, size)]
    augmentations = new_settings(plan, chosen, box, size, STRENGTH, hidden=plan.budget.swapped / 2)
    return registered_maps(plan.examples, chosen, placements, augmentations, size)


def _tests(grid: Grid, arrangements: np.ndarray) -> list[list[Test]]:
    first = _PLANES.index(edge_planes(grid.floating)[0])
    return np.pad(grid.places(arrangements) + np.array([first, 0, 0]), ((0, 0), (0, 0), (0, 1))).tolist()
