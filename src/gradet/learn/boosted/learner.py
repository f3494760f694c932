"""Learn a sieve by boosting: cumulative stages, each against the background that got through the last."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gradet.engine.planes import BLOCK_ROWS, support
from gradet.engine.pyramid import Pyramid
from gradet.engine.scan import LENIENT_OCTAVES, scan
from gradet.engine.search import Engine, Scope
from gradet.learn.boosted.arrangements import Samples, fit_log_odds, grow
from gradet.learn.budget import StageGoal
from gradet.learn.data.augmentation import (
    change_surroundings,
    cover_lower_halves,
    cut_by_frame,
    random_augmentations,
    random_frames,
)
from gradet.learn.data.mining import mine
from gradet.learn.data.poses import Jitter, frames_of
from gradet.learn.data.rendering import render_greys
from gradet.learn.data.windows import WindowTests
from gradet.learn.plan import Plan, Shape
from gradet.model import Cell, Model, RatioPlane, Stage, Test

ARRANGEMENT_SIZE = 3
MARGIN = 2.0  # pixels of surroundings in a window
JITTER = Jitter(shift=0.025, scale=0.065, stretch=0.04, angle=8.0)  # the nearest window is never far off
STRENGTH = 0.8  # of the augmentation
_ROOT_SHARE = 0.1  # of small windows that a shared root passes; of large ones, its square root
_CHUNK = 4096

# Each plane costs as much as fifty arrangements, and more than these eight found no more faces.
# A wider margin does as well in even light, but beside the edge of a shadow it leaves no test true.
_NEIGHBOURS = (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)
PLANES = tuple(RatioPlane((1, 1), (1, 1), step, margin=0.35) for step in _NEIGHBOURS)


def learn_sieve(plan: Plan) -> Model:
    """One cell for each shape of box. Several shapes hang from one root, which they all share."""
    shapes, goals = plan.shapes, plan.budget.goals
    if len(shapes) == 1:
        return _model(plan, [_learn_cell(plan, shapes, goals, None)])
    root = _learn_cell(plan, shapes, [goals[0]._replace(strict=_ROOT_SHARE, lenient=_ROOT_SHARE**0.5)], None)
    # The shapes split the candidates that the verifier has time for.
    shared = [
        StageGoal(count, strict / len(shapes) ** 0.5, lenient / len(shapes) ** 0.5) for count, strict, lenient in goals
    ]
    return _model(plan, [replace(root, children=tuple(_learn_cell(plan, [shape], shared, root) for shape in shapes))])


def _model(plan: Plan, cells: Sequence[Cell]) -> Model:
    size = max(math.sqrt(math.prod(shape.box)) for shape in plan.shapes)
    return Model(plan.examples.classes, PLANES, tuple(cells), size, min_size=plan.min_size, method="verified")


def _learn_cell(plan: Plan, shapes: Sequence[Shape], goals: Sequence[StageGoal], parent: Cell | None) -> Cell:
    rng, examples, budget = plan.rng, plan.examples, plan.budget
    box = max(shape.box[0] for shape in shapes), max(shape.box[1] for shape in shapes)
    window = 2 * round(box[0] / 2 + MARGIN), 2 * round(box[1] / 2 + MARGIN)
    tests = WindowTests(PLANES, window, border=4)
    numbered, allowed = _number_tests(tests)

    def sampled(frames: np.ndarray, augmentations: np.ndarray | None = None) -> np.ndarray:
        parts = [np.s_[start : start + _CHUNK] for start in range(0, len(frames), _CHUNK)]
        greys = (
            render_greys(examples.tables, frames[p], None if augmentations is None else augmentations[p], tests.size)
            for p in parts
        )
        return np.concatenate([tests.packed(part) for part in greys])

    def mined(cell: Cell, rate: float) -> Samples:
        engine = Engine(_model(plan, [replace(parent, children=(cell,)) if parent else cell]))

        def find(pyramid: Pyramid, scope: Scope, angles: np.ndarray) -> np.ndarray:
            return scan(engine.program, pyramid, engine.tiles(pyramid, scope, angles), engine.strict_step, False)

        pixels = max(budget.windows / rate, budget.mined_pixels / 8)
        boxes, _ = mine(rng, examples, find, plan.min_size, pixels, math.ceil(1.5e5 * budget.windows / pixels))
        boxes = boxes[rng.permutation(len(boxes))[: budget.windows]]
        if len(boxes) < 100:  # the backgrounds are too plain to fool it
            return Samples(sampled(random_frames(rng, examples, budget.windows, tests.size)))
        if rate == 1:  # the mirror image of a survivor need not be one
            boxes[:, 3] *= rng.choice([-1, 1], len(boxes))
        return Samples(sampled(frames_of(boxes, box)))

    objects = Samples(np.vstack([sampled(*_object_windows(plan, shape, len(shapes), tests.size)) for shape in shapes]))
    label = int(np.bincount(examples.labels[plan.views.examples[shapes[0].members]]).argmax())
    cell = Cell(window, box, (Stage.of([[Test(0, 0, 0)]], 0),), label=label)  # passes everything
    # A fair sample of the windows that reach this cell tells what share each threshold lets through.
    census, reaching = mined(cell, 1.0), _ROOT_SHARE if parent else 1.0
    background, stages = census, []
    strict = lenient = np.ones(len(census), bool)
    chosen, weights = np.zeros((0, ARRANGEMENT_SIZE), int), np.zeros(0, int)
    for index, goal in enumerate(plan.progress(goals, "Learning the sieve")):
        if index:
            background = mined(cell, goals[index - 1].strict)
            background.add(chosen, weights)
        start = len(chosen)
        for _ in range(goal.arrangements):
            arrangement, weight = grow(rng, objects, background, allowed, ARRANGEMENT_SIZE, budget.draws)
            chosen, weights = np.vstack([chosen, arrangement]), np.append(weights, weight)
            objects.add(chosen[-1:], weights[-1:])
            background.add(chosen[-1:], weights[-1:])
        if index:
            census.add(chosen[start:], weights[start:])
        high = _threshold(census.counts[strict], goal.strict / reaching * len(census), objects.counts)
        low = min(_threshold(census.counts[lenient], goal.lenient / reaching**0.5 * len(census), objects.counts), high)
        strict, lenient = strict & (census.counts >= high), lenient & (census.counts >= low)
        stages.append(
            Stage.of(
                numbered[chosen[start:]].tolist(), high, weights[start:], index > 0, (high - low) / LENIENT_OCTAVES
            )
        )
        cell = replace(cell, stages=tuple(stages), calibration=fit_log_odds(objects.counts, background.counts))
        objects.keep(objects.counts >= low)
    return cell


def _threshold(background: np.ndarray, passing: float, objects: np.ndarray) -> int:
    """The count that about `passing` of the background reach, but never one that most objects miss."""
    ranked = np.sort(background)[::-1]
    count = ranked[int(passing)] + 1 if passing < len(ranked) else ranked.min(initial=objects.min())
    return int(min(count, np.median(objects)))


def _object_windows(plan: Plan, shape: Shape, shapes: int, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    rng, count = plan.rng, plan.budget.windows // shapes
    drawn = plan.draw(count, shape.members)
    poses = plan.poses(drawn, np.full(count, shape.box[0] / shape.box[1]), JITTER)
    augmentations, others = (
        random_augmentations(rng, count, min(size), STRENGTH),
        random_frames(rng, plan.examples, count, size),
    )
    scale = np.divide(shape.box, size)
    augmentations["frame"] *= np.tile(scale * 1.5, 2)
    augmentations["noise"] /= 2  # a level's pixel averages more of the image's than a patch's does
    boxes, budget = poses.objects * np.tile(scale, 2), plan.budget
    change_surroundings(rng, augmentations, others, boxes, budget.swapped, budget.hidden / 2)
    if budget.masked:
        cover_lower_halves(rng, augmentations, others, boxes, budget.masked)
    if budget.cut:
        cut_by_frame(rng, augmentations, boxes, size, budget.cut)
    return frames_of(poses.boxes, shape.box), augmentations


def _number_tests(tests: WindowTests) -> tuple[np.ndarray, np.ndarray]:
    """The row of Test for each of Samples' test numbers, and whether its regions lie in the window."""
    length = math.prod(tests.shape)
    negated, bit, byte = np.indices((2, 8, length + -length % 32)).reshape(3, -1)
    plane, band, x = np.unravel_index(np.minimum(byte, length - 1), tests.shape)
    y = band * BLOCK_ROWS + bit
    left, top, right, bottom = np.array([support(kind, with_contrast=False) for kind in tests.planes])[plane].T
    inside = (x + left >= 0) & (y + top >= 0) & (x + right <= tests.window[0]) & (y + bottom <= tests.window[1])
    return np.column_stack([plane, x, y, negated]), inside & (byte < length)
