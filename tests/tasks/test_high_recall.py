import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradet.detections import Detections
from gradet.tasks.high_recall import HighRecallSearch, _distinct


@given(st.integers(0, 2**32 - 1))
def test_comparing_neighbours_drops_the_same_as_comparing_all(seed):
    rng = np.random.default_rng(seed)
    centres, halves = rng.uniform(0, 300, (100, 2)), 2 ** rng.uniform(2, 6, (100, 2))
    found = Detections(np.hstack([centres - halves, centres + halves]), np.linspace(1, 0, 100), ["a"] * 100)
    sizes, kept = 2 * np.sqrt(halves.prod(1)), []
    for row in range(100):
        if all(np.linalg.norm(centres[row] - centres[k]) + sizes[row] / 2 >= 0.75 * sizes[k] for k in kept):
            kept.append(row)
    assert _distinct(found) == found[kept]


def test_only_objects_under_the_usual_size_are_less_certain(faces):
    sides = faces.model.min_size * np.array([0.5, 0.5, 1, 4])
    found = Detections([(0, 0, side, side) for side in sides], [1, 0.5, 0.5, 0.5], ["face"] * 4)
    assert HighRecallSearch(faces).certainty(found) == pytest.approx([1, 0.2, 0.5, 0.5])
