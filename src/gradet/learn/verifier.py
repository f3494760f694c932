"""Train a verifier on jittered examples, against the false alarms of everything before it."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from gradet.engine.products import COLUMNS
from gradet.engine.threads import cores
from gradet.engine.verifier import SHIFT_UNIT, TURN_UNIT
from gradet.learn.augment import change_surroundings, negate, random_frames, random_looks
from gradet.learn.mining import near_misses
from gradet.learn.net import SHARD, Convolution, Net, Optimiser
from gradet.learn.plan import Plan
from gradet.learn.poses import Jitter, frames_of, near, overlap_with_candidate
from gradet.learn.render import render_patches
from gradet.metrics import sigmoid
from gradet.model import Verifier
from gradet.model.form import PATCH_CHANNELS, POSE_OUTPUTS

OBJECTS = 12  # in each shard; the rest is background
_STEPS_AT_ONCE = 16  # drawn together, which spreads NumPy's overhead
_MAX_POOL = 1_500_000
RATE, DECAY = 0.025, 0.03  # the rate rises briefly, then falls in a line to zero
POSE_WEIGHT = 0.2  # against 1 for the classes
STRENGTH = 0.9  # of the augmentation


class Design(NamedTuple):
    """`refined` is how far the candidates' shapes have moved from their cell's toward the object's, from 0 to 1."""

    side: int
    context: float
    layers: tuple[Convolution, ...]
    jitter: Jitter
    refined: float
    rounds: int  # of mining


class _Lessons(NamedTuple):
    """Shards of patches to render, with each output's target and weight. `drawn` are their places in the pool."""

    frames: np.ndarray
    looks: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    drawn: np.ndarray


class _Pool:
    """Background boxes. Each is drawn the more often, the more it fooled the net when last seen."""

    def __init__(self) -> None:
        self.boxes, self.chances = np.zeros((0, 6)), np.zeros(0)

    def add(self, boxes: np.ndarray, log_odds: np.ndarray) -> None:
        self.boxes, self.chances = np.vstack([self.boxes, boxes]), np.r_[self.chances, sigmoid(log_odds)]
        kept = np.argsort(-self.chances, kind="stable")[:_MAX_POOL]
        self.boxes, self.chances = self.boxes[kept], self.chances[kept]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        # The cap keeps an unlabelled object among the backgrounds from being drilled in.
        ends = (np.minimum(self.chances, 0.3) + 0.01).cumsum()
        return ends.searchsorted(rng.random(count) * ends[-1]).clip(max=len(ends) - 1)


def learn_verifier(
    plan: Plan, design: Design, mine: Callable[[Verifier | None], tuple[np.ndarray, np.ndarray]], what: str
) -> Verifier:
    """`mine` gives false alarms and their log-odds: first those that reach this verifier, then those that fool it."""
    examples, classes = plan.examples, len(plan.examples.classes)
    outputs = classes + POSE_OUTPUTS + 2 * len(examples.keypoint_names)
    patch = _patch_size(plan, design.side)
    net = Net(plan.rng, patch, [*design.layers, Convolution(1, 1, outputs + -outputs % COLUMNS)])
    net.biases[-1][:classes] = -math.log(classes)
    if not plan.colour:  # without gradients, these stay at zero, and colour pictures look as grey ones do
        net.weights[0].reshape(-1, PATCH_CHANNELS, len(net.biases[0]))[:, 2:] = 0
    optimiser, pool = Optimiser(net, DECAY), _Pool()
    if plan.effort.near_misses:
        boxes = near_misses(plan.rng, examples, plan.effort.near_misses)
        pool.add(boxes, np.full(len(boxes), -2.0))
    shards = 2 if plan.effort.patches < 1e6 else 8
    blocks = max(plan.effort.patches // (SHARD * shards * _STEPS_AT_ONCE), design.rounds)
    mining = {blocks * index // design.rounds for index in range(design.rounds)}

    def current() -> Verifier:
        return Verifier(patch, design.context, net.layers(outputs), 0.0)

    def learn(lessons: _Lessons, some: range) -> list[np.ndarray]:
        gradients = net.zero_gradients()
        for shard in some:
            activations = net.forward(
                render_patches(examples.tables, lessons.frames[shard], lessons.looks[shard], patch)
            )
            error = _error(activations[-1], lessons.targets[shard], classes)
            fooled[shard] = error[OBJECTS:, :classes].max(1)
            net.backward(activations, error * lessons.weights[shard], gradients)
        return gradients

    # Each step has two halves, whatever the threads, so that sums come out the same everywhere.
    with ThreadPoolExecutor(1) as helper:
        both = shards > 2 and cores() > 1
        for block in plan.progress(range(blocks), what):
            if block in mining:
                boxes, log_odds = mine(current() if block else None)
                pool.add(boxes, log_odds if block else np.full(len(boxes), -2.0))
                if not len(pool.boxes):  # nothing fools the stages before, so any background will do
                    pool.add(random_frames(plan.rng, examples, 1000, patch) * [1, 1, 1, *patch, 1], np.zeros(1000))
            lessons = _draw(plan, design, patch, pool, shards * _STEPS_AT_ONCE, len(net.biases[-1]))
            fooled = np.empty(lessons.drawn.shape)
            for step in range(_STEPS_AT_ONCE):
                first, middle, end = step * shards, step * shards + shards // 2, (step + 1) * shards
                if both:
                    other = helper.submit(learn, lessons, range(middle, end))
                    halves = learn(lessons, range(first, middle)), other.result()
                else:
                    halves = learn(lessons, range(first, middle)), learn(lessons, range(middle, end))
                done = (block * _STEPS_AT_ONCE + step + 0.5) / (blocks * _STEPS_AT_ONCE)
                optimiser.step([a + b for a, b in zip(*halves, strict=True)], RATE * min(done / 0.03, 1 - done))
            pool.chances[lessons.drawn] = (pool.chances[lessons.drawn] + 2 * fooled) / 3
    return current()


def _error(outputs: np.ndarray, targets: np.ndarray, classes: int) -> np.ndarray:
    """The gradient of cross-entropy for the classes, and of Huber's loss for the rest."""
    error = np.minimum(np.maximum(outputs - targets, -1), 1)
    error[:, :classes] = sigmoid(outputs[:, :classes]) - targets[:, :classes]
    return error


def _patch_size(plan: Plan, side: int) -> tuple[int, int]:
    """Square, unless every object is long. Each doubling of the shape's length moves a halving across."""
    aspects = [shape.box[0] / shape.box[1] for shape in plan.shapes]
    stretch = min(max(math.exp(np.log(aspects).mean() / 2), 1 / 4), 4)
    if 2 / 3 < stretch < 3 / 2:
        return side, side
    return max(4 * round(side * stretch / 4), 8), max(4 * round(side / stretch / 4), 8)


def _draw(plan: Plan, design: Design, patch: tuple[int, int], pool: _Pool, shards: int, outputs: int) -> _Lessons:
    rng, examples, effort, classes = plan.rng, plan.examples, plan.effort, len(plan.examples.classes)
    count, others = shards * OBJECTS, shards * (SHARD - OBJECTS)

    objects = plan.draw(count, np.arange(len(examples)))
    chosen, mirrored, opposites = objects.chosen, objects.mirrored, plan.symmetry.opposites
    cell_aspects = np.empty(len(examples))
    for shape in plan.shapes:
        cell_aspects[shape.members] = shape.box[0] / shape.box[1]
    refined = design.refined * rng.random(count)
    aspects = cell_aspects[chosen] ** (1 - refined) * (examples.boxes[chosen, 2] / examples.boxes[chosen, 3]) ** refined
    jitter = design.jitter._replace(stretch=design.jitter.stretch + effort.distortion)
    poses = near(rng, examples, objects, aspects, jitter)
    points = poses.keypoints
    points[mirrored] = np.nan if opposites is None else points[mirrored][:, opposites]
    places = [poses.objects[:, :2], np.log(poses.objects[:, 2:]), poses.angles[:, None] * SHIFT_UNIT / TURN_UNIT]
    wanted = np.hstack([*places, points.reshape(count, -1)]) / SHIFT_UNIT
    targets, weights = np.zeros((2, shards, SHARD, outputs), np.float32)
    where = np.s_[:, :OBJECTS, classes : classes + wanted.shape[1]]
    targets[where] = np.nan_to_num(wanted).reshape(shards, OBJECTS, -1)
    importance = np.where(np.arange(wanted.shape[1]) < POSE_OUTPUTS - 1, POSE_WEIGHT, POSE_WEIGHT / 2)
    weights[where] = (np.isfinite(wanted) * importance).reshape(shards, OBJECTS, -1)
    targets[:, :OBJECTS, :classes] = np.eye(classes)[examples.labels[chosen]].reshape(shards, OBJECTS, -1)
    # A candidate that frames its object badly still teaches the correction, but is no example of the class.
    weights[:, :OBJECTS, :classes] = (overlap_with_candidate(poses.objects) > 0.42).reshape(shards, OBJECTS, 1)
    weights[:, OBJECTS:, :classes] = 1

    drawn = pool.draw(rng, others)
    alarms = pool.boxes[drawn]
    noise = rng.normal(0, 1, (others, 5)).clip(-2, 2)
    alarms[:, 1:3] += noise[:, :2] * 0.025 * alarms[:, 3:5]
    alarms[:, 3:5] *= np.exp(noise[:, 2:3] * 0.04 + noise[:, 3:4] * [0.03, -0.03])
    alarms[:, 5] += noise[:, 4] * 4
    alarms[:, 3] *= rng.choice([-1, 1], others) if plan.symmetry.mirrors.all() else 1

    def shuffled_in(objects: np.ndarray, background: np.ndarray) -> np.ndarray:
        parts = objects.reshape(shards, OBJECTS, -1), background.reshape(shards, SHARD - OBJECTS, -1)
        return np.concatenate(parts, axis=1).reshape(shards * SHARD, -1)

    # Background gets the same changes as objects, or the net would learn to look for the changes.
    frames = frames_of(shuffled_in(poses.boxes, alarms), (patch[0] / design.context, patch[1] / design.context))
    looks = random_looks(rng, len(frames), STRENGTH)
    looks["saturation"] *= plan.colour
    if effort.negated:
        negate(looks, rng.random(len(looks)) < effort.negated)
    boxes = shuffled_in(poses.objects, poses.objects[rng.integers(count, size=others)]) / design.context
    change_surroundings(
        rng, looks, random_frames(rng, examples, len(frames), patch), boxes, effort.swapped, effort.hidden
    )
    return _Lessons(
        frames.reshape(shards, SHARD, 6), looks.reshape(shards, SHARD), targets, weights, drawn.reshape(shards, -1)
    )
