"""The verified learner's kernels against plain arithmetic."""

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st

from gradet.engine.patches import input_offsets
from gradet.engine.products import ONE
from gradet.engine.pyramid import Pyramid
from gradet.learn.boosted.arrangements import Samples, grow
from gradet.learn.data.rendering import plain_looks, render_greys, render_patches
from gradet.learn.verifier.net import SHARD, Convolution, Net
from gradet.learn.verifier.training import to_errors

seeds = st.integers(0, 2**32 - 1)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    net = Net(rng, (16, 12), [Convolution(4, 2, 16), Convolution(3, 2, 32), Convolution(0, 1, 16)])
    patches = np.rint(rng.normal(size=(SHARD, 12, 16, 6)) * ONE) / ONE
    fixed = np.empty((SHARD, patches[0].size), np.int16)
    fixed[:, input_offsets(16, 12)] = patches * ONE
    direction = rng.uniform(-1, 1, (SHARD, 16)).astype(np.float32)

    def outputs():
        layers = net.layers(16)
        return np.array([twins.net(layers, patch.astype(float)) for patch in patches])

    (given, inputs), gradients = net.forward(fixed), net.zero_gradients()
    assert given == pytest.approx(outputs(), abs=0.01)
    net.backward(inputs, direction, gradients)
    for values, gradient in zip((*net.weights, *net.biases), gradients, strict=True):
        before, step = values.copy(), 2.0**-16 * np.sign(gradient) * (rng.random(values.shape) < 0.5)
        values[:] = before + step
        above = outputs()
        values[:] = before - step
        change = ((above - outputs()) * direction).sum() / 2
        values[:] = before
        assert change > 0
        assert change == pytest.approx((gradient * step).sum(), rel=0.05)  # rounding flips a few ReLUs


def truth(samples):
    bits = np.unpackbits(samples.rows[:, None], axis=1, bitorder="little").reshape(len(samples), -1)
    return np.hstack([bits, 1 - bits]).astype(int)


@given(seeds)
def test_tallies_and_counts(seed):
    rng = np.random.default_rng(seed)
    samples = Samples(rng.integers(0, 256, (50, rng.integers(1, 80)), np.uint8) | rng.choice(np.uint8([0, 255])))
    among, holds = rng.integers(50, size=rng.integers(400)), truth(samples)
    assert np.array_equal(samples.tally(among), holds[among].sum(axis=0))
    arrangements, weights = rng.integers(2 * samples.tests, size=(9, 2)), rng.choice([-1, 1], 9)
    assert np.array_equal(samples.having(among, arrangements[0, 0]), among[holds[among, arrangements[0, 0]] == 1])
    samples.add(arrangements, weights)
    assert np.array_equal(samples.counts, holds[:, arrangements].all(axis=2) @ weights)


def test_a_planted_arrangement_is_found():
    rng = np.random.default_rng(0)
    on, off = rng.integers(0, 256, (2, 3000, 32), np.uint8)
    on[:, 3] |= 1
    on[:, 9] &= 0xFD
    objects = Samples(on)
    tests, weight = grow(rng, objects, Samples(off), np.ones(2 * objects.tests, bool), 2, 2000)
    assert (set(tests), weight) == ({3, objects.tests + 32 + 9}, 1)


@given(seeds)
def test_a_plain_look_is_what_detection_sees(seed):
    rng = np.random.default_rng(seed)
    image, step = rng.integers(0, 256, (40, 50, 3), np.uint8), rng.uniform(0.5, 4)
    pyramid, frame = Pyramid(image), (20.0, 25.0, step * rng.choice([-1, 1]), step, rng.uniform(-180, 180))
    expected = twins.sample(image, frame, np.arange(12) - 5.5, np.arange(8) - 3.5)
    tables, frames = pyramid.table[None], np.array([[0, *frame]])
    assert render_greys(tables, frames, None, (12, 8))[0] == pytest.approx(expected @ [2, 5, 1] / 8, abs=6)
    described = render_patches(tables, frames, plain_looks(1), (12, 8))[0][input_offsets(12, 8)] / ONE
    assert described == pytest.approx(twins.describe(expected / 64), abs=0.03)


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 3), (5, 7, 3)])
@pytest.mark.parametrize("corner", [-1e9, -3.0, 1e4, np.nan])
def test_a_patch_far_outside_repeats_the_corner(shape, corner):
    image = np.zeros(shape, np.uint8)
    image[0, 0], image[-1, -1] = 40, 200
    pyramid = Pyramid(image)
    greys = render_greys(pyramid.table[None], np.array([[0, corner, corner, 0.5, 0.5, 0]]), None, (7, 3))
    assert greys / 64 == pytest.approx(200 if corner > 0 else 40, abs=0.1)


def test_an_object_counts_as_far_as_the_corrected_box_frames_it():
    targets = np.zeros((4, 6), np.float32)
    targets[:3, 0], targets[:3, 1] = 1, 4
    outputs, wrong = np.zeros_like(targets), np.zeros(4)
    outputs[:, 1] = 4, 0, -4, 0  # boxes that are right, 0.4 of a side off, and 0.8 off
    to_errors(outputs, targets, 1, wrong)
    assert outputs[:, 0] == pytest.approx([-0.5, 0.5 - (0.6 / 1.4 - 0.3) / 0.3, 0.5, 0.5])
    assert wrong == pytest.approx(abs(outputs[:, 0]))
    assert outputs[:, 1].tolist() == [0, -1, -1, 0]


def test_looks():
    white, black = Pyramid(np.full((40, 40), 200, np.uint8)), Pyramid(np.zeros((40, 40), np.uint8))
    looks, frame = plain_looks(4), [20, 20, 1, 1, 0]
    looks["exposure"][0], looks["haze"][0] = 0.25, 100
    looks["waves"][1, 0], looks["shade"][1] = (0.5, 0, 0.25, 1000), (0, 0.75)
    looks["other"][2:], looks["hidden"][2], looks["kept"][3] = [1, *frame], (-1, -1, 1, 0), (0, 0, 0.25, 0.25, 0)
    greys = render_greys(np.stack([white.table, black.table]), np.array([[0, *frame]] * 4), looks, (16, 16)) / 64
    assert (greys[0] == 150).all()
    assert (greys[1] == [50] * 8 + [200] * 8).all()
    assert (greys[2, :7] == 0).all()
    assert (greys[2, 8:] == 200).all()
    assert (greys[3, 4:12, 4:12] == 200).all()
    assert (greys[3, :2] == 0).all()
