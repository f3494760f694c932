"""What was right and wrong in each picture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradet import metrics
from gradet.boxes import areas
from gradet.labels import LabelledImage

_FRAMED_DIFFERENTLY = 0.25  # overlap from which a false alarm is taken to be about a missed object


class Judged(NamedTuple):
    """One picture's labels, its detections down to the lowest score, and how they match.

    Attributes:
        outcomes: (overlaps, detections) as in metrics.Matches, at each of metrics.COCO_OVERLAPS.
        best: for each labelled box, the score of the detection that hit it, or 0.
        missed: for each labelled box, whether it is an object that was found under no class at the threshold.
        misframed: for each labelled box, whether it is missed only because a false alarm frames it differently.
        false_alarms: for each detection, whether it is one at the threshold, other than by a wrong class.
        mistaken: for each detection, the row of the object to which it gives a wrong class, or -1.
    """

    truth: LabelledImage
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    outcomes: np.ndarray
    best: np.ndarray
    missed: np.ndarray
    misframed: np.ndarray
    false_alarms: np.ndarray
    mistaken: np.ndarray


def judge(truth: LabelledImage, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, threshold: float) -> Judged:
    pairs, reported = metrics.pair_up(boxes, scores, truth), scores >= threshold
    matches = list(metrics.match_pairs(pairs, labels, truth, metrics.COCO_OVERLAPS))
    outcomes, rows = matches[0]
    hits, false_alarms = outcomes == metrics.HIT, reported & (outcomes == metrics.FALSE_ALARM)

    best, missed, misframed = np.zeros(len(truth.boxes)), ~truth.ignored, np.zeros(len(truth.boxes), bool)
    best[rows[hits]] = scores[hits]
    missed[rows[hits & reported]] = False

    # What is left over is matched again across classes.
    alike = labels[pairs.detections] == truth.labels[pairs.rows]
    left_over = missed[pairs.rows] & (reported & ~hits)[pairs.detections]
    mistaken = pairs.assign(left_over & ~alike & (pairs.overlaps >= metrics.MIN_OVERLAP), len(boxes))
    missed[mistaken[mistaken >= 0]] = False
    false_alarms &= mistaken < 0

    near = alike & missed[pairs.rows] & false_alarms[pairs.detections] & (pairs.overlaps > _FRAMED_DIFFERENTLY)
    misframed[pairs.rows[near]] = True
    every = np.array([each.outcomes for each in matches], np.int8)
    return Judged(truth, boxes, scores, labels, every, best, missed, misframed, false_alarms, mistaken)


def confusion_matrix(pictures: Sequence[Judged], classes: int) -> np.ndarray:
    """Counts by labelled class (rows) and detected class (columns). The last of each stands for none."""
    matrix = np.zeros((classes + 1, classes + 1), int)
    for picture in pictures:
        truth, wrong = picture.truth, picture.mistaken >= 0
        found = ~truth.ignored & ~picture.missed
        detected = np.where(found, truth.labels, classes)
        detected[picture.mistaken[wrong]] = picture.labels[wrong]
        np.add.at(matrix, (truth.labels[~truth.ignored], detected[~truth.ignored]), 1)
        np.add.at(matrix[classes], picture.labels[picture.false_alarms], 1)
    return matrix


class Mistake(NamedTuple):
    """A labelled box with the best score that hit it (0 for none), or a wrong detection with its score."""

    score: float
    picture: Judged
    box: np.ndarray
    label: int
    taken_for: int | None = None  # the wrong class that the object was given


def misses(pictures: Sequence[Judged]) -> list[Mistake]:
    """The lowest-scored first, and then the largest."""
    found = [
        Mistake(float(picture.best[row]), picture, picture.truth.boxes[row], picture.truth.labels[row])
        for picture in pictures
        for row in np.flatnonzero(picture.missed)
    ]
    return sorted(found, key=lambda miss: (miss.score, -areas(miss.box)))


def wrong_classes(pictures: Sequence[Judged]) -> list[Mistake]:
    """The highest-scored first."""
    found = [
        Mistake(float(picture.scores[row]), picture, picture.boxes[row], picture.truth.labels[at], picture.labels[row])
        for picture in pictures
        for row, at in enumerate(picture.mistaken.tolist())
        if at >= 0
    ]
    return sorted(found, key=lambda mistake: -mistake.score)


def false_alarms(pictures: Sequence[Judged]) -> list[Mistake]:
    """The highest-scored first."""
    found = [
        Mistake(float(picture.scores[row]), picture, picture.boxes[row], picture.labels[row])
        for picture in pictures
        for row in np.flatnonzero(picture.false_alarms)
    ]
    return sorted(found, key=lambda alarm: -alarm.score)
