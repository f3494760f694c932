import numpy as np

from gradet.engine.candidates import HEIGHT, KEYPOINTS, LOG_ODDS, WIDTH, X, Y
from gradet.engine.crowds import follow_crowds

ROW = np.array([[10.0 + 20 * n, 10] for n in range(8)] + [[300, 10]])  # eight that touch, and one apart


def candidates(centres, log_odds):
    rows = np.zeros((len(centres), KEYPOINTS), np.float32)
    rows[:, [X, Y]], rows[:, [WIDTH, HEIGHT]], rows[:, LOG_ODDS] = centres, 20, log_odds
    return rows


def verified(places):
    """A net that centres a place on any object within a third of its size."""
    distances = np.linalg.norm(places[:, None, [X, Y]] - ROW, axis=2)
    return candidates(ROW[distances.argmin(1)[distances.min(1) < 7]], 2)


def test_three_that_touch_lead_to_the_rest_of_their_crowd_once_each():
    found = follow_crowds(candidates(ROW[3:6], 3), verified)
    assert sorted(found[:, X]) == list(ROW[:8, 0])


def test_objects_that_lie_apart_or_are_doubtful_cost_nothing():
    for found in candidates(ROW[[0, 4, 5, 8]], 3), candidates(ROW[:3], 0):
        assert np.array_equal(follow_crowds(found, verified=None), found)
