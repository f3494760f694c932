"""Matching detections to labels, and the figures that follow from it."""

import contextlib
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradet.boxes import overlap
from gradet.labels import LabelledImage

HIT, FALSE_ALARM, NEITHER = 1, 0, -1
MIN_OVERLAP = 0.5


class Matches(NamedTuple):
    """For each detection: HIT, FALSE_ALARM or NEITHER, and the row of the labelled box that it hit, or -1."""

    outcomes: np.ndarray
    rows: np.ndarray


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """Probabilities. Unlike the form with an exponential, this one cannot overflow."""
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def match(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, truth: LabelledImage, min_overlap: float = MIN_OVERLAP
) -> Matches:
    """Match one picture's detections to its labels by COCO's rules. `labels` index the same classes as `truth.labels`.

    From the best score down, each detection takes the free box of its class that it overlaps most. One that takes none
    is a false alarm, unless it lies mostly in an ignored box of its class or the picture is not exhaustively labelled.
    """
    shared = overlap(boxes[:, None], truth.boxes, truth.ignored) * (labels[:, None] == truth.labels)
    excused = (shared[:, truth.ignored] >= min_overlap).any(axis=1) | (not truth.exhaustive)
    outcomes, rows = np.where(excused, NEITHER, FALSE_ALARM), np.full(len(boxes), -1)
    shared[:, truth.ignored] = 0
    near = np.flatnonzero((shared >= min_overlap).any(axis=1))
    for found in near[np.argsort(-scores[near], kind="stable")]:
        row = shared[found].argmax()
        if shared[found, row] >= min_overlap:
            outcomes[found], rows[found] = HIT, row
            shared[:, row] = 0
    return Matches(outcomes, rows)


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


def average_precision(
    found: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], truths: Sequence[LabelledImage], classes: int
) -> np.ndarray:
    """(classes, 10) AP at overlaps of 0.5 to 0.95 from the COCO library; NaN for a class with no labelled object.

    `found` holds each picture's boxes, scores and labels. Unlike COCO's own protocol, every detection counts, not only
    a picture's best hundred.
    """
    from faster_coco_eval import COCO, COCOeval_faster

    labelled, detected = [], []
    for image, ((boxes, scores, labels), truth) in enumerate(zip(found, truths, strict=True), 1):
        labelled += _annotations(image, truth.boxes, truth.labels, "iscrowd", truth.ignored.astype(int))
        kept = slice(None) if truth.exhaustive else match(boxes, scores, labels, truth).outcomes == HIT
        detected += _annotations(image, boxes[kept], labels[kept], "score", scores[kept])
    tables = {
        "images": [{"id": number + 1} for number in range(len(truths))],
        "categories": [{"id": number + 1} for number in range(classes)],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        sets = [
            COCO({**tables, "annotations": [{"id": number, **row} for number, row in enumerate(rows, 1)]})
            for rows in (labelled, detected)
        ]
        evaluation = COCOeval_faster(*sets, "bbox")
        evaluation.params.maxDets = [max(1, *(len(scores) for _, scores, _ in found))]
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1e18]], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0].mean(axis=1).T
    return np.where(precision < 0, np.nan, precision)


def _annotations(image: int, boxes: np.ndarray, labels: np.ndarray, key: str, values: np.ndarray) -> list[dict]:
    return [
        {
            "image_id": image,
            "category_id": label + 1,
            "bbox": [left, top, right - left, bottom - top],
            "area": (right - left) * (bottom - top),
            "iscrowd": 0,
            key: value,
        }
        for (left, top, right, bottom), label, value in zip(
            boxes.tolist(), labels.tolist(), values.tolist(), strict=True
        )
    ]
