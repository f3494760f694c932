"""Choose pictures to test a model on, of which it has seen no near-copy."""

import numpy as np

from gradet.boxes import overlap
from gradet.labels import Dataset
from gradet.learn.data.examples import Examples
from gradet.learn.data.rendering import render_greys

ENOUGH = 30  # objects in fully labelled pictures, for a held-out share of them to say anything
PLENTY = 600  # objects, from which the held-out share is not missed in training
_LEAST_GROUPS = 6
_MAX_HELD_OUT = 300  # pictures
_NEAR_COPY = 0.9  # correlation of two objects with their surroundings
_SAME_PLACE = 0.5  # overlap of their boxes
_SIDE = 16
_EACH = 4  # objects of a picture to compare


def held_out(dataset: Dataset, examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """The numbers of pictures to test on: none of few examples, a third of some, a tenth of plenty."""
    counts = np.bincount(examples.sources, minlength=len(dataset.images))
    whole = np.array([image.exhaustive for image in dataset.images])
    if counts[whole].sum() < ENOUGH:
        return np.zeros(0, int)
    groups = _near_copies(dataset, examples, whole)
    # A class cannot be tested on the only pictures that teach it, so those of a rare one always train.
    classes, teaching = np.unique(np.column_stack([examples.labels, groups[examples.sources]]), axis=0).T
    free = whole & ~np.isin(groups, teaching[np.bincount(classes)[classes] < 3])
    if counts[free].sum() < ENOUGH or len(np.unique(groups[free & (counts > 0)])) < _LEAST_GROUPS:
        return np.zeros(0, int)
    share = 1 / 3 if len(examples) < PLENTY else min(1 / 10, _MAX_HELD_OUT / free.sum())
    left = np.bincount(examples.labels) / 2  # each class keeps half its examples
    wanted, chosen = share * counts[free].sum(), np.zeros(len(groups), bool)
    for group in rng.permutation(np.unique(groups[free])):
        taken = np.bincount(examples.labels[groups[examples.sources] == group], minlength=len(left))
        if (taken <= left).all():
            left, wanted, chosen[group] = left - taken, wanted - taken.sum(), True
        if wanted <= 0:
            break
    pictures = np.flatnonzero(chosen[groups])
    return pictures if counts[pictures].any() else np.zeros(0, int)


def _near_copies(dataset: Dataset, examples: Examples, compared: np.ndarray) -> np.ndarray:
    """A group's number for each picture. Pictures share one if an object has the same place and setting in both."""
    rank = np.arange(len(examples)) - examples.sources.searchsorted(examples.sources)
    some = np.flatnonzero(compared[examples.sources] & (rank < _EACH))
    frames = np.column_stack([some, examples.boxes[some] * [1, 1, 2 / _SIDE, 2 / _SIDE], np.zeros(len(some))])
    greys = render_greys(examples.tables, frames, None, (_SIDE, _SIDE)).reshape(len(some), -1).astype(np.float32)
    greys -= greys.mean(1, keepdims=True)
    greys /= np.linalg.norm(greys, axis=1, keepdims=True) + 1e-6
    groups, sources = np.arange(len(compared)), examples.sources[some]
    boxes = np.vstack([image.boxes[~image.ignored] for image in dataset.images])[some]
    for start in range(0, len(some), 256):
        for own, row in enumerate(greys[start : start + 256] @ greys[: start + 256].T > _NEAR_COPY, start):
            alike = np.flatnonzero(row)
            if len(joined := groups[sources[alike[overlap(boxes[alike], boxes[own]) > _SAME_PLACE]]]) > 1:
                groups[np.isin(groups, joined)] = joined.min()
    return groups
