import pickle

import numpy as np
import pytest

from gradet.detections import Detections

FOUND = Detections([[10, 20, 50, 40], [0, 0, 8, 8]], [0.9, 0.4], ["cat", "dog"], [[[30, 30]], [[4, 4]]], [90, 0])


def test_rows_are_chosen_together():
    best = FOUND[FOUND.scores > 0.5]
    assert best == FOUND[:1] == FOUND[[0]] == FOUND[FOUND.labels == "cat"] != FOUND
    assert best.xywh.tolist() == [[10, 20, 40, 20]]
    assert [(one.label, one.angle) for one in FOUND] == [("cat", 90), ("dog", 0)]
    assert FOUND[-1].keypoints.tolist() == [[4, 4]]
    assert pickle.loads(pickle.dumps(FOUND)) == FOUND


@pytest.mark.parametrize("empty", [Detections(), FOUND[:0], FOUND[[]], FOUND[FOUND.scores > 1]])
def test_nothing_found_keeps_its_shapes(empty):
    assert not empty
    assert (empty.xywh.shape, empty.corners.shape, empty.bounds.shape) == ((0, 4), (0, 4, 2), (0, 4))


def test_a_quarter_turn_anticlockwise_brings_the_top_left_to_the_bottom_left():
    np.testing.assert_allclose(FOUND.corners[0], [[20, 50], [20, 10], [40, 10], [40, 50]], atol=1e-4)
    np.testing.assert_allclose(FOUND.bounds, [[20, 10, 40, 50], [0, 0, 8, 8]], atol=1e-4)


def test_drawing_marks_the_turned_outline_on_a_copy():
    image = np.zeros((80, 100), np.uint8)
    drawn = np.asarray(FOUND[:1].draw(image))
    assert drawn[45, 19:22].any() and drawn[30, 30].any()
    assert not drawn[35, 8:13].any() and not image.any()


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="a row for all 1"):
        Detections([[0, 0, 1, 1]], [], ["a"])


def test_classes_are_counted():
    assert list(FOUND[[0, 1, 1]].counts().items()) == [("dog", 2), ("cat", 1)]
    assert Detections().counts() == {}


def test_a_crowd_of_300_leaves_what_is_in_each_box_in_view():
    corners = np.indices((20, 15)).reshape(2, -1).T * 40 + 40
    found = Detections(np.hstack([corners, corners + 34]), np.full(300, 0.9), ["a long name"] * 300)
    drawn = np.asarray(found.draw(np.zeros((1080, 1920), np.uint8))).any(2)
    for left, top in corners:
        assert drawn[top + 17, left - 1 : left + 2].any() and not drawn[top + 3 : top + 31, left + 3 : left + 31].any()
    assert drawn[30:38].any()  # there is room for some captions above
