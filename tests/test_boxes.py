import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradet import boxes


def test_layouts():
    xyxy = np.array([[10.0, 20, 40, 30]])
    assert boxes.xyxy_to_xywh(xyxy).tolist() == [[10, 20, 30, 10]]
    assert boxes.xyxy_to_cxcywh(xyxy).tolist() == [[25, 25, 30, 10]]
    assert np.array_equal(boxes.xywh_to_xyxy(boxes.xyxy_to_xywh(xyxy)), xyxy)
    assert np.array_equal(boxes.cxcywh_to_xyxy(boxes.xyxy_to_cxcywh(xyxy)), xyxy)


def test_overlap_with_boxes_and_regions():
    box, others = np.array([0.0, 0, 10, 10]), np.array([[5.0, 0, 15, 10], [5, 0, 105, 100], [20, 20, 30, 30]])
    assert boxes.overlap(box, others, np.array([False, True, False])) == pytest.approx([1 / 3, 0.5, 0])


@given(st.integers(0, 2**32 - 1), st.integers(0, 60) | st.just(200), st.integers(0, 60) | st.just(200))
def test_intersecting_finds_each_overlapping_pair_once(seed, count, other_count):
    rng = np.random.default_rng(seed)
    ours, theirs = (
        boxes.xywh_to_xyxy(np.hstack([rng.uniform(-200, 200, (n, 2)), 2 ** rng.uniform(-1, 9, (n, 2))]).round())
        for n in (count, other_count)
    )
    found = np.column_stack(boxes.intersecting(ours, theirs)).tolist()
    assert sorted(found) == np.argwhere(boxes.overlaps(ours, theirs) > 0).tolist()
