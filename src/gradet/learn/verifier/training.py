"""Train a verifier on jittered examples, against the false alarms of everything before it."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gradet.engine.jit import kernel
from gradet.engine.products import COLUMNS
from gradet.engine.threads import cores
from gradet.engine.verifier import SHIFT_UNIT
from gradet.learn.base import Weights
from gradet.learn.budget import NetBudget
from gradet.learn.data.augmentation import random_frames
from gradet.learn.data.mining import near_misses
from gradet.learn.data.rendering import render_patches
from gradet.learn.nets.architectures import Architecture
from gradet.learn.nets.net import SHARD, Convolution, Net
from gradet.learn.nets.optimiser import Optimiser
from gradet.learn.plan import Plan
from gradet.learn.verifier.sampler import HardExampleSampler, Minibatches
from gradet.model import Verifier
from gradet.model.form import PATCH_CHANNELS, POSE_OUTPUTS

_STEPS_AT_ONCE = 8  # drawn together, which spreads NumPy's overhead
_TRIAL_SHARDS = 16  # on which the ceilings are measured
DECAY = 0.02
_HEAD = 2.5  # the last layer's rate, against the hidden layers'
_CROWD_MISSES = 0.15  # of the near misses, taken between crowded objects
_WARM_UP = 0.1  # of the training
_LOST, _FRAMED = 0.3, 0.6  # overlaps between which a corrected box goes from counting as background to as its object


def learn_verifier(
    plan: Plan,
    architecture: Architecture,
    start: Weights,
    budget: NetBudget,
    mine: Callable[[Verifier | None], tuple[np.ndarray, np.ndarray]],
    sight: Callable[[], tuple[np.ndarray, np.ndarray]],
    what: str,
) -> Verifier:
    """`mine` gives false alarms and their log-odds: first those that reach this verifier, then those that fool it.

    `sight` gives the candidates that reach it on the examples, and their overlaps.
    """
    examples, classes = plan.examples, len(plan.examples.classes)
    outputs = classes + POSE_OUTPUTS + 2 * len(examples.keypoint_names)
    patch = _patch_size(plan, architecture.side)
    net = Net(plan.rng, patch, [*architecture.layers, Convolution(outputs + -outputs % COLUMNS, kernel=1)])
    net.adopt(start)
    net.frozen = budget.frozen
    if not plan.colour:  # without gradients, these stay at zero, and colour pictures look as grey ones do
        net.weights[0].reshape(-1, PATCH_CHANNELS, len(net.biases[0]))[:, 2:4] = 0
    net.fix()
    optimiser, sampler = Optimiser(net, DECAY), HardExampleSampler(plan, architecture, patch, len(net.biases[-1]))
    for scenes, share in ((examples.backgrounds, 1), (plan.crowds, _CROWD_MISSES)):
        if count := int(plan.budget.near_misses * share):
            boxes = near_misses(plan.rng, scenes, count)
            sampler.add_alarms(boxes, np.full(len(boxes), -2.0))
    shards = 2 ** (1 + sum(budget.patches >= least for least in (1e5, 5e5, 5e6)))
    blocks = max(budget.patches // (SHARD * shards * _STEPS_AT_ONCE), budget.rounds)
    mining = {blocks * index // budget.rounds for index in range(budget.rounds)}

    def rendered(minibatches: Minibatches, shard: int) -> np.ndarray:
        return render_patches(examples.tables, minibatches.frames[shard], minibatches.augmentations[shard], patch)

    def current() -> Verifier:
        trial = sampler.draw(_TRIAL_SHARDS)
        ceilings = net.ceilings(rendered(trial, shard) for shard in range(_TRIAL_SHARDS))
        return Verifier(patch, architecture.context, net.layers(outputs, ceilings), 0.0)

    def learn(minibatches: Minibatches, some: range) -> list[np.ndarray]:
        gradients = net.zero_gradients()
        for shard in some:
            given, inputs = net.forward(rendered(minibatches, shard))
            to_errors(given, minibatches.targets[shard], classes, budget.slack, wrong[shard])
            net.backward(inputs, given * minibatches.weights[shard], gradients)
        return gradients

    # Each step has two halves, whatever the threads, so that sums come out the same everywhere.
    with ThreadPoolExecutor(1) as helper:
        both = cores() > 1
        for block in plan.progress(range(blocks), what):
            if block in mining:
                boxes, log_odds = mine(current() if block else None)
                sampler.add_alarms(boxes, log_odds if block else np.full(len(boxes), -2.0))
                if plan.budget.sighted:
                    sampler.add_sightings(*sight())
                if not len(sampler.alarms):  # nothing fools the stages before, so any background will do
                    anywhere = random_frames(plan.rng, examples, 1000, patch) * [1, 1, 1, *patch, 1]
                    sampler.add_alarms(anywhere, np.zeros(1000))
            minibatches = sampler.draw(shards * _STEPS_AT_ONCE)
            wrong = np.empty((*minibatches.augmentations.shape, 2))
            for step in range(_STEPS_AT_ONCE):
                first, middle, end = step * shards, step * shards + shards // 2, (step + 1) * shards
                if both:
                    other = helper.submit(learn, minibatches, range(middle, end))
                    halves = learn(minibatches, range(first, middle)), other.result()
                else:
                    halves = learn(minibatches, range(first, middle)), learn(minibatches, range(middle, end))
                done = (block * _STEPS_AT_ONCE + step + 0.5) / (blocks * _STEPS_AT_ONCE)
                gradients = [a + b for a, b in zip(*halves, strict=True)]
                # The last layer learns first and fastest, so that its early errors do not undo the base.
                optimiser.step(gradients, plan.budget.rate * (1 - done) * _HEAD, min(done / _WARM_UP, 1) / _HEAD)
            sampler.update(minibatches, wrong)
    return current()


@kernel
def to_errors(outputs: np.ndarray, targets: np.ndarray, classes: int, slack: float, wrong: np.ndarray) -> None:
    """Replace the outputs by the gradient of cross-entropy for the classes, and of Huber's loss for the rest.

    An object counts only as far as the net's own box frames it, less the `slack`, so a score vouches for the box too.
    `wrong` gets each row's largest error in a class, and how far its box falls short of framing the object.
    """
    for n in range(len(outputs)):
        shared = ours = theirs = 1.0
        for at in range(classes, classes + 2):
            side, true_side = math.exp(outputs[n, at + 2] * SHIFT_UNIT), math.exp(targets[n, at + 2] * SHIFT_UNIT)
            apart = abs(outputs[n, at] - targets[n, at]) * SHIFT_UNIT
            shared *= max(min(side, true_side, (side + true_side) / 2 - apart), 0.0)
            ours, theirs = ours * side, theirs * true_side
        framed = min(max((shared / (ours + theirs - shared) + slack - _LOST) / (_FRAMED - _LOST), 0.0), 1.0)
        wrong[n, 0], wrong[n, 1] = 0, 1 - framed
        for at in range(classes):
            outputs[n, at] = 1 / (1 + math.exp(-np.float64(outputs[n, at]))) - targets[n, at] * framed
            wrong[n, 0] = max(wrong[n, 0], abs(outputs[n, at]))
        for at in range(classes, outputs.shape[1]):
            outputs[n, at] = min(max(outputs[n, at] - targets[n, at], -1.0), 1.0)


def _patch_size(plan: Plan, side: int) -> tuple[int, int]:
    """Square, unless every object is long. Each doubling of the shape's length moves a halving across."""
    aspects = [shape.box[0] / shape.box[1] for shape in plan.shapes]
    stretch = min(max(math.exp(np.log(aspects).mean() / 2), 1 / 4), 4)
    if 2 / 3 < stretch < 3 / 2:
        return side, side
    return max(4 * round(side * stretch / 4), 8), max(4 * round(side / stretch / 4), 8)
