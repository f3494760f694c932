import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from faster_coco_eval import COCO, COCOeval_faster
from hypothesis import given
from hypothesis import strategies as st

from gradet.boxes import areas, xyxy_to_xywh
from gradet.labels import LabelledImage
from gradet.metrics import (
    COCO_OVERLAPS,
    FALSE_ALARM,
    HIT,
    NEITHER,
    average_precision,
    curve,
    match,
    match_pairs,
    pair_up,
)


def truth(boxes, labels=None, ignored=None, exhaustive=True):
    count = len(boxes)
    labels = np.zeros(count, int) if labels is None else np.array(labels)
    ignored = np.zeros(count, bool) if ignored is None else np.array(ignored)
    boxes = np.array(boxes, float).reshape(-1, 4)
    return LabelledImage(Path("a"), boxes, labels, ignored, np.empty((count, 0, 2)), exhaustive)


def test_each_kind_of_outcome():
    labelled = truth([[0, 0, 10, 10], [50, 0, 90, 40]], ignored=[False, True])
    boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [55, 5, 60, 10], [0, 0, 10, 10], [20, 20, 30, 30]], float)
    outcomes, rows = match(boxes, np.array([0.5, 0.6, 0.9, 1, 0.2]), np.array([0, 0, 0, 1, 0]), labelled)
    assert outcomes.tolist() == [FALSE_ALARM, HIT, NEITHER, FALSE_ALARM, FALSE_ALARM]
    assert rows.tolist() == [-1, 0, -1, -1, -1]


@pytest.mark.parametrize(("exhaustive", "outcome"), [(True, FALSE_ALARM), (False, NEITHER)])
def test_only_a_fully_labelled_picture_has_false_alarms(exhaustive, outcome):
    found = np.array([[0.0, 0, 5, 5]]), np.ones(1), np.zeros(1, int)
    assert match(*found, truth([], exhaustive=exhaustive)).outcomes.tolist() == [outcome]


def test_equal_scores_stand_or_fall_together():
    counts = curve(np.array([0.5, 0.9, 0.5, 0.7]), np.array([HIT, HIT, FALSE_ALARM, NEITHER]))
    assert (counts.hits.tolist(), counts.false_alarms.tolist()) == ([0, 1, 1, 2], [0, 0, 0, 1])


def test_no_detections_score_zero_and_no_objects_score_nothing():
    assert average_precision(np.empty(0), np.empty(0, int), 1) == 0
    assert np.isnan(average_precision(np.ones(1), np.array([FALSE_ALARM]), 0))


def test_outcomes_may_be_truth_values():
    assert average_precision(np.array([3.0, 2, 1]), np.array([True, False, True]), 2) == pytest.approx(
        (51 + 50 * 2 / 3) / 101
    )


def test_a_crowd_counts_in_full_and_takes_memory_in_proportion():
    boxes = np.tile(np.argwhere(np.ones((70, 70))), 2) * 20.0 + [0, 0, 25, 25]
    scores, labelled = np.ones(len(boxes)), truth(boxes)
    tracemalloc.start()
    outcomes, rows = match(boxes, scores, labelled.labels, labelled)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.tolist() == list(range(len(boxes))) and average_precision(scores, outcomes, len(boxes)) == 1
    assert peak < 4000 * len(boxes)  # every pair's overlap alone would take ten times that


def coco_precisions(pictures):
    """(overlaps, classes) AP from the COCO library, which gets only the hits of a partly labelled picture."""

    def annotations(image, boxes, labels, key, values):
        columns = xyxy_to_xywh(boxes).tolist(), areas(boxes).tolist(), labels.tolist(), values.tolist()
        return [
            {"image_id": image, "category_id": label + 1, "bbox": box, "area": area, "iscrowd": 0, key: value}
            for box, area, label, value in zip(*columns, strict=True)
        ]

    labelled, detected = [], []
    for image, (boxes, scores, labels, known) in enumerate(pictures, 1):
        labelled += annotations(image, known.boxes, known.labels, "iscrowd", known.ignored.astype(int))
        kept = known.exhaustive | (match(boxes, scores, labels, known).outcomes == HIT)
        detected += annotations(image, boxes[kept], labels[kept], "score", scores[kept])
    tables = {"images": [{"id": n + 1} for n in range(len(pictures))], "categories": [{"id": 1}, {"id": 2}]}
    sets = [
        COCO({**tables, "annotations": [{"id": number, **row} for number, row in enumerate(rows, 1)]})
        for rows in (labelled, detected)
    ]
    evaluation = COCOeval_faster(*sets, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval["precision"][..., 0, -1].mean(axis=1)


@given(st.integers(0, 10**6))
def test_average_precision_agrees_with_the_coco_library(seed):
    """Whole pixels and coarse scores make many ties."""
    random, pictures = np.random.default_rng(seed), []
    for exhaustive in (True, True, False):
        corners = random.integers(0, 12, (27, 2))
        boxes = np.hstack([corners, corners + random.integers(14, 19, (27, 2))]).astype(float)
        labelled = truth(boxes[:7], [0] * 4 + [1, 1, 0], [False] * 6 + [True], exhaustive)
        pictures.append((boxes[7:], random.random(20).round(1), random.integers(0, 2, 20), labelled))
    _, scores, labels = (np.concatenate(column) for column in list(zip(*pictures, strict=True))[:3])
    outcomes = np.hstack(
        [[m.outcomes for m in match_pairs(pair_up(b, s, t), n, t, COCO_OVERLAPS)] for b, s, n, t in pictures]
    )
    ours = [
        [
            average_precision(scores[labels == label], row[labels == label], objects)
            for label, objects in ((0, 12), (1, 6))
        ]
        for row in outcomes
    ]
    assert np.array(ours) == pytest.approx(coco_precisions(pictures), abs=1e-9)
