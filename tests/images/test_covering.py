import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gradet.detections import Detections
from gradet.images.covering import cover


@given(st.integers(0, 2**32 - 1))
def test_a_cover_takes_its_box_and_nothing_past_it(seed):
    rng = np.random.default_rng(seed)
    centre, half, angle = rng.uniform(-10, 70, 2), rng.uniform(2, 40, 2), rng.uniform(-np.pi, np.pi)
    box = Detections([[*(centre - half), *(centre + half)]], [1], ["a"], angles=[np.degrees(angle)])
    cover(plane := np.ones((50, 60), np.uint16), box.corners, "fill")
    y, x = np.indices(plane.shape) + 0.5 - centre[::-1, None, None]
    reach = np.maximum(
        abs(x * np.cos(angle) - y * np.sin(angle)) / half[0], abs(x * np.sin(angle) + y * np.cos(angle)) / half[1]
    )
    assert not plane[reach < 0.83].any() and plane[reach > 1.01].all()


@given(st.integers(1, 40), st.integers(1, 40))
def test_pixelating_keeps_only_the_means_of_a_few_cells(width, height):
    values = np.random.default_rng(width).uniform(0, 255, (height, width, 2)).astype(np.float32)
    before, box = values.copy(), Detections([(0, 0, width, height)], [1], ["a"])
    cover(values, box.corners, "pixelate", rounded=False)
    assert max(np.linalg.matrix_rank(values[..., channel], 0.05) for channel in range(2)) <= 4
    assert before.min() - 0.01 <= values.min() and values.max() <= before.max() + 0.01
    assert abs(values.mean() - before.mean()) < 3
