"""A small convolutional net in float32: its passes forward and backward, and the optimiser."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradet.engine.jit import kernel
from gradet.engine.lanes import greater, load, maximum, pointer, reinterpret, splat, store
from gradet.engine.products import COLUMNS, ROWS, convolution_offsets, product_tile
from gradet.model import Layer
from gradet.model.form import PATCH_CHANNELS

SHARD = 32  # patches in one pass: few enough that their activations stay in cache
_ADAM_RATE = 0.15  # as a share of Muon's
_DEPTH = 384  # terms summed in one sweep, likewise


class Convolution(NamedTuple):
    """A `kernel` of 0 covers the whole input."""

    kernel: int
    stride: int
    channels: int


class _Geometry(NamedTuple):
    shape: tuple[int, int, int]  # of the kernel: rows, columns, channels in
    stride: int
    channels: int
    rows: np.ndarray  # where each output position reads the input
    taps: np.ndarray
    outputs: np.ndarray  # where it writes
    columns: np.ndarray
    runs: np.ndarray  # every sixteenth tap
    weight_rows: np.ndarray
    channel_taps: np.ndarray


class Net:
    """Weights are (taps, channels) matrices. Every layer has a multiple of 16 channels."""

    def __init__(self, rng: np.random.Generator, patch: tuple[int, int], design: Sequence[Convolution]) -> None:
        self.geometry, self.weights, self.biases = [], [], []
        size, before = patch, PATCH_CHANNELS
        for side, stride, channels in design:
            shape = min(side or size[1], size[1]), min(side or size[0], size[0]), before
            rows, taps = convolution_offsets(size, shape, stride, SHARD)
            steps = [np.arange(n, dtype=np.int32) for n in (len(rows), channels // COLUMNS, len(taps), channels)]
            offsets = steps[0] * channels, steps[1] * COLUMNS, taps[::COLUMNS].copy(), steps[2] * channels, steps[3]
            self.geometry.append(_Geometry(shape, stride, channels, rows, taps, *offsets))
            self.weights.append(rng.normal(0, math.sqrt(2 / len(taps)), (len(taps), channels)).astype(np.float32))
            self.biases.append(np.zeros(channels, np.float32))
            size, before = ((size[0] - shape[1]) // stride + 1, (size[1] - shape[0]) // stride + 1), channels
        self.weights[-1] *= 0.1
        self.transposed = [np.ascontiguousarray(weights.T) for weights in self.weights]

    def forward(self, patches: np.ndarray) -> list[np.ndarray]:
        """Every layer's activations for SHARD patches, the input first."""
        activations = [patches]
        for layer, weights, bias in zip(self.geometry, self.weights, self.biases, strict=True):
            out = np.empty((len(layer.rows), layer.channels), np.float32)
            lowest = -np.inf if layer is self.geometry[-1] else 0.0
            _forward(activations[-1].ravel(), layer.rows, layer.taps, weights, bias, lowest, out)
            activations.append(out)
        return activations

    def backward(self, activations: list[np.ndarray], error: np.ndarray, gradients: list[np.ndarray]) -> None:
        """Add to `gradients` (the weights', then the biases'), given the loss's gradient at the outputs."""
        count = len(self.geometry)
        for index in reversed(range(count)):
            layer, below = self.geometry[index], activations[index].ravel()
            _gate(error, activations[index + 1], index < count - 1, gradients[count + index])
            _accumulate(
                gradients[index].ravel(), layer.weight_rows, layer.columns, below, layer.taps, layer.rows, error
            )
            if index:
                spread, weights = np.zeros_like(activations[index]), self.transposed[index]
                _accumulate(
                    spread.ravel(), layer.rows, layer.runs, error.ravel(), layer.outputs, layer.channel_taps, weights
                )
                error = spread

    def zero_gradients(self) -> list[np.ndarray]:
        return [np.zeros_like(values) for values in (*self.weights, *self.biases)]

    def layers(self, outputs: int) -> tuple[Layer, ...]:
        """The net as model data, with only the first `outputs` of its last layer."""
        ends = [None] * (len(self.geometry) - 1) + [outputs]
        return tuple(
            Layer(weights.reshape(*layer.shape, -1)[..., :end], bias[:end], layer.stride)
            for layer, weights, bias, end in zip(self.geometry, self.weights, self.biases, ends, strict=True)
        )


class Optimiser:
    """Muon (momentum, made orthogonal) for hidden layers, and Adam for the last layer and the biases.

    Orthogonal steps train a net without normalisation layers in a fraction of Adam's steps.
    """

    def __init__(self, net: Net, decay: float) -> None:
        self.net, self.decay, self.steps = net, decay, 0
        self.momenta, self.squares = net.zero_gradients(), net.zero_gradients()

    def step(self, gradients: list[np.ndarray], rate: float) -> None:
        net = self.net
        self.steps += 1
        for index, (values, gradient) in enumerate(zip((*net.weights, *net.biases), gradients, strict=True)):
            momentum, square = self.momenta[index], self.squares[index]
            momentum += 0.1 * (gradient - momentum)
            if index < len(net.weights) - 1:
                values *= 1 - rate * self.decay
                values -= rate * _orthogonal(momentum + 0.1 * gradient)
            else:
                square += 0.01 * (gradient * gradient - square)
                values -= _ADAM_RATE * rate * momentum / (np.sqrt(square / (1 - 0.99**self.steps)) + 1e-6)
        net.transposed = [np.ascontiguousarray(weights.T) for weights in net.weights]


def _orthogonal(matrix: np.ndarray) -> np.ndarray:
    """The matrix with all its singular values moved near 1, by Newton-Schulz steps."""
    tall = matrix if len(matrix) >= matrix.shape[1] else matrix.T
    tall = tall / (np.linalg.norm(tall) + 1e-12)
    for _ in range(4):
        gram = tall.T @ tall
        tall = 3.4445 * tall + tall @ (gram @ gram * 2.0315 - 4.775 * gram)
    return tall if len(matrix) >= matrix.shape[1] else tall.T


@kernel
def _forward(
    left: np.ndarray,
    rows: np.ndarray,
    taps: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    lowest: float,
    out: np.ndarray,
) -> None:
    channels = len(bias)
    for column in range(0, channels, COLUMNS):
        start, right = load(bias, column, 16), pointer(weights, column)
        for row in range(0, len(rows), ROWS):
            last = min(len(rows) - row, ROWS) - 1
            sums = product_tile(
                pointer(left, 0), pointer(rows, row), last, pointer(taps, 0), len(taps), right, channels, start
            )
            for i in range(ROWS):
                store(out, (row + min(i, last)) * channels + column, maximum(sums[i], lowest))


@kernel
def _accumulate(
    out: np.ndarray,
    out_rows: np.ndarray,
    out_columns: np.ndarray,
    left: np.ndarray,
    rows: np.ndarray,
    taps: np.ndarray,
    right: np.ndarray,
) -> None:
    """Add the product to `out`, in which rows, and runs of 16 columns, lie at the given offsets."""
    zeros, pitch = splat(0, np.float32, 16), right.shape[1]
    for first in range(0, len(taps), _DEPTH):
        depth, some = min(len(taps) - first, _DEPTH), pointer(taps, first)
        for run in range(len(out_columns)):
            columns = pointer(right, first * pitch + run * COLUMNS)
            for row in range(0, len(rows), ROWS):
                last = min(len(rows) - row, ROWS) - 1
                sums = product_tile(pointer(left, 0), pointer(rows, row), last, some, depth, columns, pitch, zeros)
                for i in range(ROWS):
                    if i <= last:
                        at = pointer(out, pointer(out_rows, row)[i] + pointer(out_columns, 0)[run])
                        store(at, 0, load(at, 0, 16) + sums[i])


@kernel
def _gate(error: np.ndarray, activations: np.ndarray, rectified: bool, bias_gradient: np.ndarray) -> None:
    """Pass the error back through the ReLU, and sum it by channel."""
    channels = len(bias_gradient)
    for column in range(0, channels, COLUMNS):
        sums = load(bias_gradient, column, 16)
        for at in range(column, error.size, channels):
            passed = load(error, at, 16)
            if rectified:
                active = greater(reinterpret(load(activations, at, 16), np.int32), 0)
                passed = reinterpret(reinterpret(passed, np.int32) & active, np.float32)
                store(error, at, passed)
            sums += passed
        store(bias_gradient, column, sums)
