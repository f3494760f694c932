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
        missed: for each labelled box, whether it is an object that was not found at the threshold.
        misframed: for each labelled box, whether it is missed only because a false alarm frames it differently.
        false_alarms: for each detection, whether it is one at the threshold.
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


def judge(truth: LabelledImage, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, threshold: float) -> Judged:
    pairs, reported = metrics.pair_up(boxes, scores, truth), scores >= threshold
    matches = list(metrics.match_pairs(pairs, labels, truth, metrics.COCO_OVERLAPS))
    outcomes, rows = matches[0]
    hits, false_alarms = outcomes == metrics.HIT, reported & (outcomes == metrics.FALSE_ALARM)

    best, missed, misframed = np.zeros(len(truth.boxes)), ~truth.ignored, np.zeros(len(truth.boxes), bool)
    best[rows[hits]] = scores[hits]
    missed[rows[hits & reported]] = False
    alike = labels[pairs.detections] == truth.labels[pairs.rows]
    near = alike & missed[pairs.rows] & false_alarms[pairs.detections] & (pairs.overlaps > _FRAMED_DIFFERENTLY)
    misframed[pairs.rows[near]] = True
    every = np.array([each.outcomes for each in matches], np.int8)
    return Judged(truth, boxes, scores, labels, every, best, missed, misframed, false_alarms)


class Mistake(NamedTuple):
    """A labelled box with the best score that hit it (0 for none), or a false alarm with its score."""

    score: float
    picture: Judged
    box: np.ndarray
    label: int


def misses(pictures: Sequence[Judged]) -> list[Mistake]:
    """The lowest-scored first, and then the largest."""
    found = [
        Mistake(float(picture.best[row]), picture, picture.truth.boxes[row], picture.truth.labels[row])
        for picture in pictures
        for row in np.flatnonzero(picture.missed)
    ]
    return sorted(found, key=lambda miss: (miss.score, -areas(miss.box)))


def false_alarms(pictures: Sequence[Judged]) -> list[Mistake]:
    """The highest-scored first."""
    found = [
        Mistake(float(picture.scores[row]), picture, picture.boxes[row], picture.labels[row])
        for picture in pictures
        for row in np.flatnonzero(picture.false_alarms)
    ]
    return sorted(found, key=lambda alarm: -alarm.score)
