"""Matching detections to labels, and the figures that follow from it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gradet.boxes import intersecting, overlap
from gradet.labels import LabelledImage

HIT, FALSE_ALARM, NEITHER = 1, 0, -1
MIN_OVERLAP = 0.5
COCO_OVERLAPS = np.linspace(MIN_OVERLAP, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


class Matches(NamedTuple):
    """For each detection: HIT, FALSE_ALARM or NEITHER, and the row of the labelled box that it hit, or -1."""

    outcomes: np.ndarray
    rows: np.ndarray


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """Probabilities. Unlike the form with an exponential, this one cannot overflow."""
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


class Pairs(NamedTuple):
    """Each detection and labelled box that touch, by falling score and then overlap. A crowd has few such pairs.

    The overlap is the intersection over union or, with an ignored box, the share of the detection that lies in it.
    """

    detections: np.ndarray
    rows: np.ndarray
    overlaps: np.ndarray

    def assign(self, allowed: np.ndarray, count: int) -> np.ndarray:
        """For each of `count` detections, the row of the first free box among its `allowed` pairs, or -1."""
        rows, taken = [-1] * count, set()
        for detection, row in zip(self.detections[allowed].tolist(), self.rows[allowed].tolist(), strict=True):
            if rows[detection] < 0 and row not in taken:
                rows[detection] = row
                taken.add(row)
        return np.array(rows, int)


def pair_up(boxes: np.ndarray, scores: np.ndarray, truth: LabelledImage) -> Pairs:
    """Of equal scores the first detection leads, and of equal overlaps the last box, as in COCO's own code."""
    detections, rows = intersecting(boxes, truth.boxes)
    shared = overlap(boxes[detections], truth.boxes[rows], truth.ignored[rows])
    order = np.lexsort((-rows, -shared, detections, -scores[detections]))
    return Pairs(detections[order], rows[order], shared[order])


def match(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, truth: LabelledImage, min_overlap: float = MIN_OVERLAP
) -> Matches:
    """Match one picture's detections to its labels by COCO's rules. `labels` index the same classes as `truth.labels`.

    From the best score down, each detection takes the free box of its class that it overlaps most. One that takes none
    is a false alarm, unless it lies mostly in an ignored box of its class or the picture is not exhaustively labelled.
    """
    return next(match_pairs(pair_up(boxes, scores, truth), labels, truth, [min_overlap]))


def match_pairs(
    pairs: Pairs, labels: np.ndarray, truth: LabelledImage, min_overlaps: Iterable[float]
) -> Iterator[Matches]:
    """As `match`, at each of several rising overlaps.

    In a picture that is not exhaustively labelled, the hits at the first overlap are all that can be judged later.
    """
    alike, ignored = labels[pairs.detections] == truth.labels[pairs.rows], truth.ignored[pairs.rows]
    unknown = np.full(len(labels), not truth.exhaustive)
    for number, least in enumerate(min_overlaps):
        enough = alike & (pairs.overlaps >= least)
        rows, outcomes = pairs.assign(enough & ~ignored, len(labels)), np.where(unknown, NEITHER, FALSE_ALARM)
        outcomes[pairs.detections[enough & ignored]] = NEITHER
        outcomes[rows >= 0] = HIT
        yield Matches(outcomes, rows)
        if number == 0 and not truth.exhaustive:
            unknown = rows < 0
            alike &= ~unknown[pairs.detections]


class Curve(NamedTuple):
    """Hits and false alarms at or above each score, from the highest down."""

    thresholds: np.ndarray
    hits: np.ndarray
    false_alarms: np.ndarray


def curve(scores: np.ndarray, outcomes: np.ndarray) -> Curve:
    """Count outcomes as the threshold falls from infinity. Equal scores stand or fall together."""
    negated, groups = np.unique(-scores, return_inverse=True)
    hits, alarms = (np.bincount(groups[outcomes == kind], minlength=len(negated)) for kind in (HIT, FALSE_ALARM))
    return Curve(np.append(np.inf, -negated), np.append(0, hits.cumsum()), np.append(0, alarms.cumsum()))


def average_precision(scores: np.ndarray, outcomes: np.ndarray, objects: int) -> float:
    """COCO's AP: the mean, over 101 recalls from 0 to 1, of the best precision at that recall or a higher one.

    `outcomes` are HIT (or true), FALSE_ALARM (or false) and NEITHER. Equal scores count in the order given.
    With no objects, it is NaN.
    """
    if not objects:
        return np.nan
    ranked = outcomes[np.argsort(-scores, kind="stable")]
    hits = (ranked[ranked != NEITHER] == HIT).cumsum()
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)  # the 0 is for recalls that are never reached
    best = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best[np.searchsorted(hits / objects, _RECALLS)].mean())
