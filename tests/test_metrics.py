from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradet.labels import LabelledImage
from gradet.metrics import FALSE_ALARM, HIT, NEITHER, average_precision, curve, match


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
    nothing = np.empty((0, 4)), np.empty(0), np.empty(0, int)
    np.testing.assert_equal(average_precision([nothing], [truth([[0, 0, 9, 9]])], 2)[:, 0], [0, np.nan])


def test_a_crowd_of_more_than_a_hundred_counts_in_full():
    boxes = np.arange(150.0)[:, None] * 20 + [0, 0, 10, 10]
    assert average_precision([(boxes, np.ones(150), np.zeros(150, int))], [truth(boxes)], 1).min() == pytest.approx(1)


@given(st.integers(0, 10**6))
def test_matching_agrees_with_the_coco_library(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 25, (27, 2))
    boxes = np.hstack([corners, corners + random.uniform(15, 30, (27, 2))])
    labelled = truth(boxes[:7], [0] * 5 + [1, 0], [False] * 6 + [True])
    found = boxes[7:], random.random(20), random.integers(0, 2, 20)
    _, hits, alarms = curve(found[1][found[2] == 0], match(*found, labelled).outcomes[found[2] == 0])
    precision = hits / np.maximum(hits + alarms, 1)
    expected = np.mean([precision[hits / 5 >= recall].max(initial=0) for recall in np.linspace(0, 1, 101)])
    assert average_precision([found], [labelled], 2)[0, 0] == pytest.approx(expected)
