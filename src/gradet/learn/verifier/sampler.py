"""What a verifier trains on: jittered examples and false alarms, each drawn the more often the harder it has proved."""

from typing import NamedTuple

import numpy as np

from gradet.engine.verifier import ANGLE_UNIT, SHIFT_UNIT
from gradet.learn.data.augmentation import (
    cast_colours,
    change_surroundings,
    cover_lower_halves,
    cut_by_frame,
    defocus,
    negate,
    random_augmentations,
    random_frames,
)
from gradet.learn.data.poses import Drawn, Poses, frames_of, placed
from gradet.learn.nets.architectures import Architecture
from gradet.learn.nets.net import SHARD
from gradet.learn.plan import Plan
from gradet.metrics import sigmoid
from gradet.model.form import POSE_OUTPUTS

STRENGTH = 0.9  # of the augmentation
_MAX_ALARMS = 1_500_000


class Minibatches(NamedTuple):
    """Shards of patches to render, with each output's target and weight, and the objects and alarms they show."""

    frames: np.ndarray
    augmentations: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    objects: np.ndarray
    alarms: np.ndarray


def pose_targets(poses: Poses) -> np.ndarray:
    """What a verifier should output after its log-odds: the box's correction, the angle and the keypoints."""
    places = [poses.objects[:, :2], np.log(poses.objects[:, 2:]), poses.angles[:, None] * SHIFT_UNIT / ANGLE_UNIT]
    return np.hstack([*places, poses.keypoints.reshape(len(poses.boxes), -1)]) / SHIFT_UNIT


class HardExampleSampler:
    """The objects and the false alarms so far, with how wrong the net has lately been about each.

    The objects are the plan's views, to be jittered, and then the sightings.
    """

    def __init__(self, plan: Plan, architecture: Architecture, patch: tuple[int, int], outputs: int) -> None:
        self.plan, self.architecture, self.patch, self.outputs = plan, architecture, patch, outputs
        self.alarms, self.fooled = np.zeros((0, 6)), np.zeros(0)
        self.missed, self.cell_aspects = np.full((2, len(plan.views.examples)), 0.2)
        self.sightings = np.zeros((0, 6))
        self.example_chances = np.bincount(plan.views.examples, plan.chances(np.arange(len(self.missed))))
        for shape in plan.shapes:
            self.cell_aspects[shape.members] = shape.box[0] / shape.box[1]

    def add_alarms(self, boxes: np.ndarray, log_odds: np.ndarray) -> None:
        self.alarms, self.fooled = np.vstack([self.alarms, boxes]), np.r_[self.fooled, sigmoid(log_odds)]
        kept = np.argsort(-self.fooled, kind="stable")[:_MAX_ALARMS]
        self.alarms, self.fooled = self.alarms[kept], self.fooled[kept]

    def add_sightings(self, boxes: np.ndarray, overlaps: np.ndarray) -> None:
        self.sightings = np.vstack([self.sightings, boxes])
        self.missed = np.r_[self.missed, (0.8 - overlaps).clip(0.02, 0.5)]

    def update(self, minibatches: Minibatches, errors: np.ndarray) -> None:
        """Take note of how far off the net's score and box were for each patch."""
        each = self.plan.budget.objects
        self.fooled[minibatches.alarms] = (self.fooled[minibatches.alarms] + 2 * errors[:, each:, 0]) / 3
        # Among sightings, a box that stays off is the commonest miss. In a jittered box it would be mere chance.
        missed = errors[:, :each].max(2) if len(self.sightings) else errors[:, :each, 0]
        self.missed[minibatches.objects] = (3 * self.missed[minibatches.objects] + missed) / 4

    def draw(self, shards: int) -> Minibatches:
        rng, budget, context = self.plan.rng, self.plan.budget, self.architecture.context
        each = budget.objects
        chosen, candidates, places, targets, weights = self._objects(shards)
        drawn, alarms = self._alarms(shards * (SHARD - each))

        def in_shards(objects: np.ndarray, background: np.ndarray) -> np.ndarray:
            parts = objects.reshape(shards, each, -1), background.reshape(shards, SHARD - each, -1)
            return np.concatenate(parts, axis=1).reshape(shards * SHARD, -1)

        # Background gets the same changes as objects, or the net would learn to look for the changes.
        frames = frames_of(in_shards(candidates, alarms), (self.patch[0] / context, self.patch[1] / context))
        augmentations = random_augmentations(rng, len(frames), min(self.patch), STRENGTH)
        if budget.cast:
            cast_colours(rng, augmentations, budget.cast)
        augmentations["saturation"] *= self.plan.colour
        augmentations["frame"] *= 1.5 / context
        if budget.negated:
            negate(augmentations, rng.random(len(augmentations)) < budget.negated)
        boxes = in_shards(places, places[rng.integers(len(places), size=len(alarms))]) / context
        others = random_frames(rng, self.plan.examples, len(frames), self.patch)
        change_surroundings(rng, augmentations, others, boxes, budget.swapped, budget.hidden)
        if budget.masked:
            cover_lower_halves(rng, augmentations, others, boxes, budget.masked)
        if budget.defocused:
            defocus(rng, augmentations, min(self.patch) / context, budget.defocused)
        if budget.cut:
            cut_by_frame(rng, augmentations, boxes, self.patch, budget.cut)
        frames, augmentations = frames.reshape(shards, SHARD, 6), augmentations.reshape(shards, SHARD)
        return Minibatches(
            frames, augmentations, targets, weights, chosen.reshape(shards, -1), drawn.reshape(shards, -1)
        )

    def _objects(self, shards: int) -> tuple[np.ndarray, ...]:
        """The examples drawn, their candidates and their places in those, and the shards' targets and weights."""
        plan, examples, each = self.plan, self.plan.examples, self.plan.budget.objects
        count = shards * each
        # The caps on the chances keep a wrong or a missing label from being drilled in.
        chances, views = np.minimum(self.missed, 0.5) + 0.08, len(plan.views.examples)
        numbers = plan.choose(count, np.arange(views), chances[:views])
        objects = plan.drawn(numbers)
        refined = self.architecture.refined * plan.rng.random(count)
        aspects = self.cell_aspects[numbers] ** (1 - refined) * plan.views.aspects[numbers] ** refined
        poses = plan.poses(objects, aspects, self.architecture.jitter)
        if len(self.sightings):
            some = np.flatnonzero(plan.rng.random(count) < plan.budget.sighted)
            seen, shown, sighted = self._sighted(len(some), chances[views:])
            for ours, theirs in zip((numbers, *objects, *poses), (views + seen, *shown, *sighted), strict=True):
                ours[some] = theirs
        (chosen, mirrored, _), opposites = objects, plan.symmetry.opposites
        poses.keypoints[mirrored] = np.nan if opposites is None else poses.keypoints[mirrored][:, opposites]
        wanted = pose_targets(poses).reshape(shards, each, -1)

        classes, corrections = len(examples.classes), wanted.shape[2]
        targets, weights = np.zeros((2, shards, SHARD, self.outputs), np.float32)
        targets[:, :each, :classes] = np.eye(classes)[examples.labels[chosen]].reshape(shards, each, -1)
        weights[..., :classes] = 1
        where = np.s_[:, :each, classes : classes + corrections]
        importance = np.where(np.arange(corrections) < POSE_OUTPUTS - 1, 1, 0.5) * plan.budget.pose_weight
        targets[where], weights[where] = np.nan_to_num(wanted), np.isfinite(wanted) * importance
        return numbers, poses.boxes, poses.objects, targets, weights

    def _sighted(self, count: int, chances: np.ndarray) -> tuple[np.ndarray, Drawn, Poses]:
        """The sightings drawn, their examples, and their boxes, a little moved."""
        plan, chips = self.plan, self.sightings[:, 0].astype(int)
        seen = _drawn(plan.rng, chances * self.example_chances[chips], count)
        objects, boxes = plan.drawn(chips[seen]), _nudged(plan.rng, self.sightings[seen])
        boxes[objects.mirrored, 3] *= -1
        return seen, objects, placed(plan.examples, objects, boxes[:, 1:5], boxes[:, 5])

    def _alarms(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The false alarms drawn, and their boxes, a little moved."""
        rng = self.plan.rng
        drawn = _drawn(rng, np.minimum(self.fooled, 0.3) + 0.01, count)
        alarms = _nudged(rng, self.alarms[drawn])
        alarms[:, 3] *= rng.choice([-1, 1], count) if self.plan.symmetry.mirrors.all() else 1
        return drawn, alarms


def _drawn(rng: np.random.Generator, chances: np.ndarray, count: int) -> np.ndarray:
    ends = chances.cumsum()
    return ends.searchsorted(rng.random(count) * ends[-1]).clip(max=len(ends) - 1)


def _nudged(rng: np.random.Generator, boxes: np.ndarray) -> np.ndarray:
    noise = rng.normal(0, 1, (len(boxes), 5)).clip(-2, 2)
    boxes[:, 1:3] += noise[:, :2] * 0.025 * boxes[:, 3:5]
    boxes[:, 3:5] *= np.exp(noise[:, 2:3] * 0.04 + noise[:, 3:4] * [0.03, -0.03])
    boxes[:, 5] += noise[:, 4] * 4
    return boxes
