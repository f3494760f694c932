import numpy as np
import pytest
import twins

from gradet.engine.patches import input_offsets
from gradet.engine.products import ONE
from gradet.learn.nets.net import SHARD, WHOLE, Convolution, Net
from gradet.learn.verifier.training import to_errors


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    net = Net(rng, (16, 12), [Convolution(16, 4, 2), Convolution(32, 3, 2), Convolution(16, WHOLE)])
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


def test_an_object_counts_as_far_as_the_corrected_box_frames_it():
    targets = np.zeros((4, 6), np.float32)
    targets[:3, 0], targets[:3, 1] = 1, 4
    outputs, wrong = np.zeros_like(targets), np.zeros((4, 2))
    outputs[:, 1] = 4, 0, -4, 0  # boxes that are right, 0.4 of a side off, and 0.8 off
    to_errors(outputs, targets, 1, 0.0, wrong)
    assert outputs[:, 0] == pytest.approx([-0.5, 0.5 - (0.6 / 1.4 - 0.3) / 0.3, 0.5, 0.5])
    assert wrong[:, 0] == pytest.approx(abs(outputs[:, 0]))
    assert wrong[:3, 1] == pytest.approx([0, 1 - (0.6 / 1.4 - 0.3) / 0.3, 1])
    assert outputs[:, 1].tolist() == [0, -1, -1, 0]
    outputs[:] = 0
    to_errors(outputs, targets, 1, 0.2, wrong)  # with slack, a box that is 0.4 off counts in full
    assert outputs[:, 0].tolist() == [-0.5, -0.5, -0.5, 0.5]
