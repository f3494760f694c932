"""Teach a verifier's net to tell many drawn classes from each other and from background, and to frame any of them."""

import math

import numpy as np

from gradet.boxes import cxcywh_to_xyxy, overlap
from gradet.engine.pyramid import Pyramid
from gradet.learn.data.augmentation import change_surroundings, random_augmentations, random_frames
from gradet.learn.data.examples import Background, Examples
from gradet.learn.data.poses import Drawn, Jitter, frames_of, near
from gradet.learn.data.rendering import render_patches
from gradet.learn.nets.architectures import Architecture
from gradet.learn.nets.net import SHARD, Convolution, Net
from gradet.learn.nets.optimiser import Optimiser
from gradet.learn.verifier.sampler import pose_targets
from gradet.model import Layer
from gradet.model.form import POSE_OUTPUTS

SHARDS, STEPS_AT_ONCE = 12, 16
RATE, DECAY = 0.03, 0.02
STRENGTH = 0.7  # of the augmentation
POSE_WEIGHTS = np.float32([1.2, 1.2, 1.2, 1.2, 0.3])
OBJECTNESS_WEIGHT = 0.5
SHARES = 0.76, 0.14, 0.1  # of objects, near misses and scenery
_FIRST_CLASS = 16  # the outputs before it: whether any object is framed, and its pose
_NEAR_MISS = Jitter(shift=0.3, scale=0.55, stretch=0.3, angle=10)


def as_examples(members: list, scenes: list, each: int) -> Examples:
    count, none = len(members), np.zeros((0, 4))
    pyramids = tuple(Pyramid(picture) for picture in (*(picture for picture, _ in members), *scenes))
    return Examples(
        classes=(),
        keypoint_names=(),
        boxes=np.array([box for _, box in members]),
        labels=np.arange(count) // each,
        keypoints=np.zeros((count, 0, 2)),
        sizes=np.zeros(count),
        sources=np.arange(count),
        slants=np.zeros(count),
        backgrounds=tuple(Background(count + n, none, np.zeros(0, bool), -1) for n in range(len(scenes))),
        pyramids=pyramids,
        tables=np.stack([pyramid.table for pyramid in pyramids]),
    )


def teach(examples: Examples, architecture: Architecture, classes: int, patches: float) -> tuple[Layer, ...]:
    """The net, whose last layer gives the log-odds that any object is framed, and then its pose."""
    rng, patch = np.random.default_rng(architecture.side), (architecture.side, architecture.side)
    net = Net(rng, patch, [*architecture.layers, Convolution(_FIRST_CLASS + classes, kernel=1)])
    optimiser, blocks = Optimiser(net, DECAY), math.ceil(patches / (SHARD * SHARDS * STEPS_AT_ONCE))
    for block in range(blocks):
        frames, augmentations, labels, poses = _draw(rng, examples, architecture, classes)
        right = box_error = 0.0
        for step in range(STEPS_AT_ONCE):
            gradients = net.zero_gradients()
            for shard in range(step * SHARDS, (step + 1) * SHARDS):
                rows = np.s_[shard * SHARD : (shard + 1) * SHARD]
                outputs, inputs = net.forward(render_patches(examples.tables, frames[rows], augmentations[rows], patch))
                right += (outputs[:, _FIRST_CLASS:].argmax(1) == labels[rows]).sum()
                errors = _errors(outputs, labels[rows], poses[rows])
                box_error += np.abs(errors[:, 1:5]).sum() / POSE_WEIGHTS[:4].sum()
                net.backward(inputs, errors, gradients)
            done = (block * STEPS_AT_ONCE + step + 0.5) / (blocks * STEPS_AT_ONCE)
            optimiser.step(gradients, RATE * min(done / 0.02, 1 - done))
        if (blocks - block) % max(blocks // 10, 1) == 1:
            objects = (labels >= 0).sum()
            print(
                f"{architecture.side} px, {done:.0%}: {right / objects:.3f} right, boxes {box_error / objects:.3f} off"
            )
    return net.layers(1 + POSE_OUTPUTS)


def _errors(outputs: np.ndarray, labels: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """The gradients of cross-entropy for the class and for objectness, and of Huber's loss for the pose."""
    errors, objects = np.zeros_like(outputs), labels >= 0
    errors[:, 0] = OBJECTNESS_WEIGHT * (0.5 + 0.5 * np.tanh(outputs[:, 0] / 2) - objects)
    errors[:, 1 : 1 + POSE_OUTPUTS] = (
        (outputs[:, 1 : 1 + POSE_OUTPUTS] - poses).clip(-1, 1) * POSE_WEIGHTS * objects[:, None]
    )
    # Background is a class whose log-odds are always 0.
    highest = outputs[:, _FIRST_CLASS:].max(1, keepdims=True).clip(0)
    chances = np.exp((outputs[:, _FIRST_CLASS:] - highest).clip(-30))
    errors[:, _FIRST_CLASS:] = chances / (chances.sum(1, keepdims=True) + np.exp(-highest))
    errors[objects, _FIRST_CLASS + labels[objects]] -= 1
    return errors


def _draw(
    rng: np.random.Generator, examples: Examples, architecture: Architecture, classes: int
) -> tuple[np.ndarray, ...]:
    """Frames and their augmentations, with each one's class, or -1 for background, and its pose targets."""
    count, side = SHARD * SHARDS * STEPS_AT_ONCE, architecture.side
    chosen = rng.integers(examples.labels.searchsorted(classes), size=count)
    drawn, aspects = (
        Drawn(chosen, np.zeros(count, bool), np.zeros(count)),
        np.divide(*examples.boxes[chosen, 2:].T),
    )
    poses = near(rng, examples, drawn, aspects, architecture.jitter._replace(stretch=0.22))
    misses = near(rng, examples, drawn, aspects, _NEAR_MISS)
    kinds = rng.choice(3, count, p=SHARES)
    missed = (kinds == 1) & (overlap(cxcywh_to_xyxy(misses.objects), np.array([-0.5, -0.5, 0.5, 0.5])) < 0.3)
    frames = frames_of(np.where(missed[:, None], misses.boxes, poses.boxes), (side / architecture.context,) * 2)
    frames[kinds == 2] = random_frames(rng, examples, count, (side, side))[kinds == 2]
    augmentations = random_augmentations(rng, count, side, STRENGTH)
    augmentations["frame"] *= 1.5 / architecture.context
    others = random_frames(rng, examples, count, (side, side))
    change_surroundings(rng, augmentations, others, poses.objects / architecture.context, swapped=0.1, hidden=0.15)
    return frames, augmentations, np.where(missed | (kinds == 2), -1, examples.labels[chosen]), pose_targets(poses)
