"""Mine background: run a half-trained detector over the backgrounds, and keep what it wrongly finds."""

from collections.abc import Callable, Sequence

import numpy as np

from gradet.boxes import cxcywh_to_xyxy, intersecting, overlap
from gradet.engine.candidates import ANGLE, HEIGHT, LOG_ODDS, WIDTH, X, Y
from gradet.engine.pyramid import Pyramid
from gradet.engine.search import Scope
from gradet.engine.suppression import suppress
from gradet.engine.threads import cores, in_parallel
from gradet.learn.data.examples import Background, Examples

Finder = Callable[[Pyramid, Scope, np.ndarray], np.ndarray]  # candidates, given the angles to search at

_VIEWS_AT_ONCE = 8
_REPEAT = 0.7  # overlap from which two sightings teach the same
_SIGHTED = 0.27  # and from which a candidate is on its object
_NEAR_MISS = 0.3  # a candidate that overlaps an object by more is neither object nor background


def mine(
    rng: np.random.Generator,
    examples: Examples,
    find: Finder,
    min_size: float,
    pixels: float,
    most_each: int,
    spread: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """False alarms as rows of picture, x, y, width, height and angle, with their log-odds.

    It searches about so many `pixels`. Each picture is first seen upright, and then at other scales and angles, where
    it shows new clutter. No view gives more than `most_each` for every 100,000 pixels. Each view's smallest
    size is up to `spread` octaves above `min_size`.
    """
    views: list[tuple[Background, float, float, int]] = []
    while pixels > 0:
        again = bool(views)
        for index in rng.permutation(len(examples.backgrounds)):
            background = examples.backgrounds[index]
            pyramid = examples.pyramids[background.picture]
            angle = rng.choice([0, 0, 90, 180, -90]) + rng.choice([0, 1]) * rng.normal(0, 12) if again else 0
            views.append(
                (background, min_size * 2 ** rng.uniform(-0.1, 0.24 + spread), angle, int(rng.integers(1 << 62)))
            )
            if (pixels := pixels - _cost(pyramid)) <= 0:
                break

    def search(view: tuple[Background, float, float, int]) -> np.ndarray:
        background, size, angle, seed = view
        pyramid = examples.pyramids[background.picture]
        found = find(pyramid, Scope(size, rotation=180 * bool(angle)), np.array([angle], float))
        most = int(most_each * max(pyramid.width * pyramid.height / 1e5, 1))
        if len(found) > most:
            found = found[np.random.default_rng(seed).choice(len(found), most, replace=False)]
        found = found[is_background(found[:, [X, Y, WIDTH, HEIGHT]], background)]
        return np.column_stack(
            [np.full(len(found), background.picture), found[:, [X, Y, WIDTH, HEIGHT, ANGLE, LOG_ODDS]]]
        )

    def job(index: int) -> np.ndarray:
        return np.vstack([search(view) for view in views[index * _VIEWS_AT_ONCE :][:_VIEWS_AT_ONCE]])

    rows = np.vstack(in_parallel(job, -(-len(views) // _VIEWS_AT_ONCE), cores()))
    return rows[:, :-1], rows[:, -1]


def sightings(rng: np.random.Generator, examples: Examples, find: Finder, lean: float) -> tuple[np.ndarray, np.ndarray]:
    """The candidates that lie on the examples, as `mine` gives boxes, and how far each overlaps its object.

    Those that are off are off in ways of their own, such as on the ear of a profile, which jitter would not show.
    Most examples are searched at an angle, of mostly under `lean` degrees.
    """
    sizes = np.sqrt(examples.boxes[:, 2:].prod(1))
    smallest = sizes * 2 ** rng.uniform(-1.1, -0.75, len(sizes))
    angles = rng.normal(0, 0.6 * lean, (len(sizes), 1)) * (rng.random((len(sizes), 1)) < 0.6)
    parts = []
    for chip, least, size, angle in zip(examples.pyramids, smallest, sizes, angles, strict=False):
        found = find(chip, Scope(least, 1.7 * size, rotation=180 * bool(angle[0])), angle)
        parts.append(suppress(found, -np.inf, _REPEAT)[:, [X, Y, WIDTH, HEIGHT, ANGLE]])
    chips, boxes = np.arange(len(parts)).repeat([len(part) for part in parts]), np.vstack(parts)
    overlaps = overlap(cxcywh_to_xyxy(boxes[:, :4]), cxcywh_to_xyxy(examples.boxes[chips]))
    return np.column_stack([chips, boxes])[overlaps > _SIGHTED], overlaps[overlaps > _SIGHTED]


def cost_of_all(examples: Examples) -> float:
    """The `pixels` with which `mine` sees each background once."""
    return sum(_cost(examples.pyramids[background.picture]) for background in examples.backgrounds)


def _cost(pyramid: Pyramid) -> float:
    return pyramid.width * pyramid.height + 2e4  # each view has its overhead


def near_misses(rng: np.random.Generator, backgrounds: Sequence[Background], count: int) -> np.ndarray:
    """Background boxes, as `mine` gives them, that hold part of an object, or an object and much else."""
    scenes = [background for background in backgrounds if not background.ignored.all()]
    rows = [np.zeros((0, 6))]
    for background in scenes:
        boxes = rng.choice(background.boxes[~background.ignored], count // len(scenes))
        scales = 2 ** rng.uniform(-1.6, 1.5, (len(boxes), 1))
        centres = boxes[:, :2] + rng.uniform(-0.5, 0.5, (len(boxes), 2)) * boxes[:, 2:] * np.maximum(scales, 1)
        boxes = np.hstack([centres, boxes[:, 2:] * scales])
        boxes = boxes[is_background(boxes, background, 0.36)]
        rows.append(np.column_stack([np.full(len(boxes), background.picture), boxes, np.zeros(len(boxes))]))
    return np.vstack(rows)


def is_background(boxes: np.ndarray, background: Background, near_miss: float = _NEAR_MISS) -> np.ndarray:
    """Which boxes (centres and sides) frame no labelled object, and lie mostly outside every ignored box."""
    ours, theirs = cxcywh_to_xyxy(boxes), cxcywh_to_xyxy(background.boxes)
    rows, others = intersecting(ours, theirs)
    framed = overlap(ours[rows], theirs[others]) > near_miss
    excused = background.ignored[others] & (overlap(ours[rows], theirs[others], regions=True) > 0.5)
    return np.bincount(rows[framed | excused], minlength=len(boxes)) == 0
