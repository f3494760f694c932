"""Describe boxes by what the base's largest net sees in them, so that they can be compared before any training."""

import numpy as np

from gradet.learn.base import base_weights
from gradet.learn.data.examples import Examples
from gradet.learn.data.poses import frames_of
from gradet.learn.data.rendering import no_augmentations, render_patches
from gradet.learn.nets.architectures import ARCHITECTURES
from gradet.learn.nets.net import SHARD, Net


class Features:
    """The last layer that still tells where things are, as unit vectors."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.architecture = examples, ARCHITECTURES[-1]
        self.patch = self.architecture.side, self.architecture.side
        self.net = Net(np.random.default_rng(0), self.patch, self.architecture.layers)
        self.net.adopt(base_weights(len(ARCHITECTURES) - 1)[:-1])

    def of_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """For rows of picture, centre x, centre y, width (negative if mirrored), height and angle."""
        frames, rows = frames_of(boxes, (self.patch[0] / self.architecture.context,) * 2), []
        for start in range(0, max(len(frames), 1), SHARD):
            shard = np.resize(frames[start : start + SHARD], (SHARD, 6))
            patches = render_patches(self.examples.tables, shard, no_augmentations(SHARD), self.patch)
            rows.append(self.net.forward(patches)[1][-1].reshape(SHARD, -1).copy())
        return unit(np.vstack(rows)[: len(frames)].astype(np.float32))

    def of_examples(self, chosen: np.ndarray, quarter_turns: int = 0, mirrored: bool = False) -> np.ndarray:
        boxes = self.examples.boxes[chosen]
        sides = boxes[:, [3, 2] if quarter_turns % 2 else [2, 3]] * [-1 if mirrored else 1, 1]
        return self.of_boxes(np.column_stack([chosen, boxes[:, :2], sides, np.full(len(chosen), 90 * quarter_turns)]))


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-9)
