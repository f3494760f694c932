"""Which flips and turns of an example are examples too, judged from the examples themselves."""

from typing import NamedTuple

import numpy as np

from gradet.learn.data.examples import Examples
from gradet.learn.data.rendering import render_greys

_SIDE = 16
_MOST = 100  # examples of each class to compare


class Symmetry(NamedTuple):
    """For each class: whether to mirror it, and whether it has no way up, as cells and coins have none.

    `opposites` gives each keypoint's number in a mirror image, or is None if they do not pair up.
    """

    mirrors: np.ndarray
    turns: np.ndarray
    opposites: np.ndarray | None


def find_symmetry(examples: Examples) -> Symmetry:
    classes = range(len(examples.classes))
    some = np.concatenate([np.flatnonzero(examples.labels == label)[:_MOST] for label in classes])
    frames = np.column_stack([some, examples.boxes[some] / [1, 1, _SIDE, _SIDE], np.zeros(len(some))])
    pictures = render_greys(examples.tables, frames, None, (_SIDE, _SIDE)).astype(np.float32)
    pictures -= pictures.mean((1, 2), keepdims=True)
    pictures /= np.sqrt((pictures**2).sum((1, 2), keepdims=True)) + 1e-6
    aspects = np.abs(np.log(examples.boxes[some, 2] / examples.boxes[some, 3]))
    mirrors, turns = [], []
    for label in classes:
        own = examples.labels[some] == label
        mirrors.append(own.any() and _may_mirror(pictures[own], pictures[~own]))
        square = own.sum() > 1 and np.median(aspects[own]) < 0.3 and not examples.keypoint_names
        turns.append(square and _may_turn(pictures[own], pictures[~own]))
    return Symmetry(np.array(mirrors), np.array(turns), _opposites(examples))


def _likeness(pictures: np.ndarray, others: np.ndarray, same: bool = False) -> np.ndarray:
    """Each picture's best correlation with any of the others, but with `same` not with its own original."""
    matrix = np.einsum("aij,bij->ab", pictures, others)
    return (matrix - 2 * np.eye(*matrix.shape) * same).max(1, initial=-1)


def _confusing(changed: np.ndarray, own: np.ndarray, others: np.ndarray) -> bool:
    """Whether the change makes this class look like another."""
    before = np.maximum(_likeness(own, others), _likeness(changed, own))
    return bool(np.median(_likeness(changed, others) - before) > 0.15)


def _may_mirror(own: np.ndarray, others: np.ndarray) -> bool:
    """Yes, unless many examples all face one way."""
    mirrored = own[:, :, ::-1]
    loss = _likeness(own, own, same=True) - _likeness(mirrored, own, same=True)
    return not (_confusing(mirrored, own, others) or (len(own) >= 8 and np.percentile(loss, 10) > 0.25))


def _may_turn(own: np.ndarray, others: np.ndarray) -> bool:
    """Only if turned examples resemble the rest about as much as upright ones do."""
    turned = [np.rot90(own, quarters, (1, 2)) for quarters in (1, 2, 3)]
    upright, elsewise = _likeness(own, own, same=True).mean(), np.mean([_likeness(t, own, same=True) for t in turned])
    return bool(upright < 0.95 and elsewise > max(0.87 * upright, 0.7)) and not any(
        _confusing(t, own, others) for t in turned
    )


def _opposites(examples: Examples) -> np.ndarray | None:
    """Pair each keypoint with the one whose mean place is its mirror image."""
    places = (examples.keypoints - examples.boxes[:, None, :2]) / examples.boxes[:, None, 2:]
    means = np.nansum(places, 0) / np.maximum(np.isfinite(places).sum(0), 1)
    if not len(means):
        return None
    means[:, 0] -= means[:, 0].mean()
    distances = np.linalg.norm(means[:, None] * [-1, 1] - means, axis=2)
    opposites = distances.argmin(1)
    return opposites if (opposites[opposites] == np.arange(len(means))).all() and distances.min(1).max() < 0.1 else None
