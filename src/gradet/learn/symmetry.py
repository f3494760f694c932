"""Which flips and turns of an example are examples too, found by trying the examples on each other."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradet.engine.candidates import LOG_ODDS
from gradet.engine.pyramid import Pyramid
from gradet.engine.search import Engine, Scope
from gradet.learn.data.examples import Examples
from gradet.learn.data.mining import cost_of_all, mine
from gradet.learn.nets.features import Features, unit
from gradet.model import Model

_MOST = 96  # examples of each class to compare
_ENOUGH = 8  # fewer may all face one way, or lack a common top, by chance
_ONE_WAY = 0.95  # the share of examples whose side the others can tell
_TOP, _AXIS = 0.06, 0.45  # agreement from which the examples have a common top, or a common axis
_LONG = 0.5  # the log of a box's length over its breadth
_TWIN = 0.05  # how much more a mirror image must resemble something else than its own class
_WANDERING = 0.2  # of the box: the spread from which a keypoint has no usual place
_SUSPECTS = 128  # false alarms to compare the mirror images with


class Symmetry(NamedTuple):
    """For each class: whether to mirror it, and by how many degrees either way to turn it.

    `opposites` gives each keypoint's number in a mirror image, or is None if they do not pair up.
    """

    mirrors: np.ndarray
    rotations: np.ndarray
    opposites: np.ndarray | None


def find_symmetry(examples: Examples, mirror: bool | None = None, rotation: float | None = None) -> Symmetry:
    """What is given holds for every class."""
    if mirror is None and examples.lone_crops:  # nothing could show that the mirror image is something else
        mirror = False
    features, members = Features(examples), _members(examples)
    return Symmetry(
        _mirrors(features, members) if mirror is None else np.full(len(members), mirror),
        _rotations(features, members) if rotation is None else np.full(len(members), float(rotation)),
        _opposites(examples),
    )


def _mirrors(features: Features, members: list[np.ndarray]) -> np.ndarray:
    plain, mirrors = [features.of_examples(own) for own in members], []
    for label, own in enumerate(members):
        ours, mirrored = plain[label], features.of_examples(own, mirrored=True)
        pairs = _independent(features.examples.sources[own])
        others = np.vstack([ours[:0], *plain[:label], *plain[label + 1 :]])
        mirrors.append(not (_face_one_way(ours - mirrored, pairs) or _has_twin(ours, mirrored, others)))
    return np.array(mirrors)


def _rotations(features: Features, members: list[np.ndarray]) -> np.ndarray:
    examples = features.examples

    def any_angle(own: np.ndarray) -> bool:
        if examples.keypoint_names or _long_one_way(examples.boxes[own]):
            return False
        turned = [features.of_examples(own, turns) + features.of_examples(own, turns, True) for turns in range(4)]
        return _lie_any_way(np.stack(turned), _independent(examples.sources[own]))

    return 180.0 * np.array([any_angle(own) for own in members])


def twins_in_background(examples: Examples, model: Model, rng: np.random.Generator) -> np.ndarray:
    """For each class, whether its mirror image is among the things that a model taught with it wrongly proposes."""
    photos = replace(examples, backgrounds=tuple(b for b in examples.backgrounds if not b.synthetic))
    engine, features, members = Engine(model), Features(examples), _members(examples)

    def find(pyramid: Pyramid, scope: Scope, angles: np.ndarray) -> np.ndarray:
        found = engine.propose(pyramid, scope, angles=angles)
        return found[np.argsort(-found[:, LOG_ODDS], kind="stable")[:_SUSPECTS]]

    if photos.backgrounds:
        boxes, log_odds = mine(rng, photos, find, model.min_size, min(cost_of_all(photos), 3e7), _SUSPECTS)
        if len(boxes):
            suspects = features.of_boxes(boxes[np.argsort(-log_odds, kind="stable")[:_SUSPECTS]])
            views = ((features.of_examples(own), features.of_examples(own, mirrored=True)) for own in members)
            return np.array([_has_twin(plain, mirrored, suspects) for plain, mirrored in views])
    return np.zeros(len(members), bool)


def _members(examples: Examples) -> list[np.ndarray]:
    """Some examples of each class, spread over its pictures."""
    classes = (np.flatnonzero(examples.labels == label) for label in range(len(examples.classes)))
    return [own[:: len(own) // _MOST + 1] for own in classes]


def _independent(sources: np.ndarray) -> np.ndarray:
    """Which pairs of examples may vouch for each other. Objects in one picture often lie alike."""
    return sources[:, None] != sources if len(set(sources)) > 2 else ~np.eye(len(sources), dtype=bool)


def _face_one_way(changes: np.ndarray, pairs: np.ndarray) -> bool:
    """Whether the others can tell nearly every example from its mirror image, given how mirroring changes each."""
    return len(pairs) >= _ENOUGH and np.mean((unit(changes) @ unit(changes).T * pairs).sum(1) > 0) >= _ONE_WAY


def _long_one_way(boxes: np.ndarray) -> bool:
    """Whether the boxes are all tall or all wide, which shows a common axis even if the objects look unalike."""
    aspects = np.log(boxes[:, 2] / boxes[:, 3])
    return len(boxes) > 0 and abs(aspects.mean()) > max(_LONG, 2 * aspects.std())


def _lie_any_way(turned: np.ndarray, pairs: np.ndarray) -> bool:
    """Whether neither a half turn nor a quarter turn changes the examples alike, given each at the four quarters."""
    if len(pairs) < _ENOUGH:
        return False
    top, axis = unit(turned[0] - turned[2]), unit(turned[0] + turned[2] - turned[1] - turned[3])
    return (top @ top.T)[pairs].mean() < _TOP and (axis @ axis.T)[pairs].mean() < _AXIS


def _has_twin(plain: np.ndarray, mirrored: np.ndarray, others: np.ndarray) -> bool:
    """Whether mirroring makes most examples look more like one of the others than like their own class."""

    def likeness(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (rows @ columns.T).max(1, initial=0)

    gain = likeness(mirrored, others) - np.maximum(likeness(plain, others), likeness(mirrored, plain))
    return len(gain) > 0 and np.median(gain) > _TWIN


def _opposites(examples: Examples) -> np.ndarray | None:
    """Pair each keypoint with the one whose mean place is its mirror image, if they keep to those places."""
    places = (examples.keypoints - examples.boxes[:, None, :2]) / examples.boxes[:, None, 2:]
    counts = np.maximum(np.isfinite(places).sum(0), 1)
    means = np.nansum(places, 0) / counts
    spreads = np.sqrt((np.nansum((places - means) ** 2, 0) / counts).sum(1))
    # The head and tail of objects that point either way have mirrored means too, but are no pair.
    if not len(means) or (len(means) > 1 and spreads.max() > _WANDERING):
        return None
    means[:, 0] -= means[:, 0].mean()
    distances = np.linalg.norm(means[:, None] * [-1, 1] - means, axis=2)
    opposites = distances.argmin(1)
    return opposites if (opposites[opposites] == np.arange(len(means))).all() and distances.min(1).max() < 0.1 else None
