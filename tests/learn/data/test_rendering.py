import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st

from gradet.engine.patches import input_offsets
from gradet.engine.products import ONE
from gradet.engine.pyramid import Pyramid
from gradet.learn.data.rendering import no_augmentations, render_greys, render_patches

seeds = st.integers(0, 2**32 - 1)


@given(seeds)
def test_an_unaugmented_patch_is_what_detection_sees(seed):
    rng = np.random.default_rng(seed)
    image, step = rng.integers(0, 256, (40, 50, 3), np.uint8), rng.uniform(0.5, 4)
    pyramid, frame = Pyramid(image), (20.0, 25.0, step * rng.choice([-1, 1]), step, rng.uniform(-180, 180))
    expected = twins.sample(image, frame, np.arange(12) - 5.5, np.arange(8) - 3.5)
    tables, frames = pyramid.table[None], np.array([[0, *frame]])
    assert render_greys(tables, frames, None, (12, 8))[0] == pytest.approx(expected @ [2, 5, 1] / 8, abs=6)
    described = render_patches(tables, frames, no_augmentations(1), (12, 8))[0][input_offsets(12, 8)] / ONE
    assert described == pytest.approx(twins.describe(expected / 64), abs=0.03)


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 3), (5, 7, 3)])
@pytest.mark.parametrize("corner", [-1e9, -3.0, 1e4, np.nan])
def test_a_patch_far_outside_repeats_the_corner(shape, corner):
    image = np.zeros(shape, np.uint8)
    image[0, 0], image[-1, -1] = 40, 200
    pyramid = Pyramid(image)
    greys = render_greys(pyramid.table[None], np.array([[0, corner, corner, 0.5, 0.5, 0]]), None, (7, 3))
    assert greys / 64 == pytest.approx(200 if corner > 0 else 40, abs=0.1)


def test_augmentations():
    white, black = Pyramid(np.full((40, 40), 200, np.uint8)), Pyramid(np.zeros((40, 40), np.uint8))
    augmentations, frame = no_augmentations(4), [20, 20, 1, 1, 0]
    augmentations["exposure"][0], augmentations["haze"][0] = 0.25, 100
    augmentations["waves"][1, 0], augmentations["shade"][1] = (0.5, 0, 0.25, 1000), (0, 0.75)
    augmentations["other"][2:], augmentations["hidden"][2], augmentations["kept"][3] = (
        [1, *frame],
        (-1, -1, 1, 0),
        (0, 0, 0.25, 0.25, 0),
    )
    greys = (
        render_greys(np.stack([white.table, black.table]), np.array([[0, *frame]] * 4), augmentations, (16, 16)) / 64
    )
    assert (greys[0] == 150).all()
    assert (greys[1] == [50] * 8 + [200] * 8).all()
    assert (greys[2, :7] == 0).all()
    assert (greys[2, 8:] == 200).all()
    assert (greys[3, 4:12, 4:12] == 200).all()
    assert (greys[3, :2] == 0).all()
