"""A small convolutional net in training: its passes forward and backward.

Weights and gradients are float32. The passes are in fixed point, as in detection, which makes them twice as fast.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gradet.engine.jit import kernel
from gradet.engine.lanes import convert, greater, load, pointer, splat, store, view
from gradet.engine.patches import input_offsets
from gradet.engine.products import (
    COLUMNS,
    ONE,
    ROWS,
    convolution_offsets,
    convolve,
    fixed_point,
    limited,
    output_offsets,
    paired,
    product_tile,
    right_factor,
    rounded,
)
from gradet.engine.scratch import scratch
from gradet.model import Layer

SHARD = 32  # patches in one pass: few enough that their activations stay in cache
WHOLE = 0  # a kernel that covers its whole input
_DEPTH = 192  # pairs of terms summed in one sweep, likewise
_CUT_OFF = 2e-5  # the share of active values that may exceed a ceiling
_ERROR_ONE = 8192  # errors have thirteen fractional bits


class Convolution(NamedTuple):
    channels: int
    kernel: int = 3
    stride: int = 1


class _Product(NamedTuple):
    """Offsets for `_accumulate`."""

    out_rows: np.ndarray
    out_columns: np.ndarray  # of each run
    rows: np.ndarray
    taps: np.ndarray


class _Geometry(NamedTuple):
    shape: tuple[int, int, int]  # of the kernel: rows, columns, channels in
    stride: int
    rows: np.ndarray  # where each output position reads the input's pairs
    taps: np.ndarray
    to_weights: _Product  # its sums run over pairs of patches, one from each half of the shard
    to_input: _Product


class Net:
    """Weights are (taps, channels) matrices; call `fix` after changing them. Channels come in multiples of 16."""

    def __init__(self, rng: np.random.Generator, patch: tuple[int, int], layers: Sequence[Convolution]) -> None:
        self.geometry, self.weights, self.biases = [], [], []
        places = input_offsets(*patch)
        for channels, side, stride in layers:
            height, width, before = places.shape
            shape = min(side or height, height), min(side or width, width), before
            rows, taps = convolution_offsets(places, shape, stride, SHARD)
            positions, numbers, columns = (np.arange(n, dtype=np.int32) for n in (len(rows), len(taps), channels // 2))
            to_weights = _Product(numbers * channels, columns[::8] * 2, taps, rows[: len(rows) // 2])
            to_input = _Product(rows, taps[::COLUMNS].copy(), positions * len(columns), columns)
            self.geometry.append(_Geometry(shape, stride, rows // 2, taps[::2] // 2, to_weights, to_input))
            self.weights.append(rng.normal(0, math.sqrt(2 / len(taps)), (len(taps), channels)).astype(np.float32))
            self.biases.append(np.zeros(channels, np.float32))
            places = output_offsets(((width - shape[1]) // stride + 1, (height - shape[0]) // stride + 1), channels)
        self.weights[-1] *= 0.1
        self.frozen = 0  # so many of the first layers do not learn
        self._fixed: dict[int, tuple[np.ndarray, ...]] = {}
        self._transposed: dict[int, np.ndarray] = {}
        self.fix()

    def adopt(self, layers: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        """Start from these weights and biases. A kernel of another shape is stretched, and keeps its total."""
        for index, (weights, bias) in enumerate(layers):
            rows, columns, _ = self.geometry[index].shape
            down, across = _sharing(weights.shape[0], rows), _sharing(weights.shape[1], columns)
            stretched = np.einsum("yxio,yr,xc->rcio", weights, down, across, optimize=True)
            self.weights[index][:, : len(bias)] = stretched.reshape(-1, len(bias))
            self.biases[index][: len(bias)] = bias
        self.fix()

    def fix(self, trained_only: bool = False) -> None:
        """Round the weights for the passes to come."""
        for index in range(self.frozen if trained_only else 0, len(self.weights)):
            weights, starts, scales = fixed_point(self.weights[index], self.biases[index])
            self._fixed[index] = right_factor(weights), starts, scales
            self._transposed[index] = np.ascontiguousarray(weights.view(np.int32).T)

    def forward(self, patches: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The outputs for SHARD patches, and every layer's input, which lasts until this thread's next pass."""
        activations = [patches.ravel()]
        for (index, fixed), layer in zip(self._fixed.items(), self.geometry, strict=True):
            out = _reused(f"outputs {index}", len(layer.rows) * len(fixed[1]), np.int16)
            hidden = layer is not self.geometry[-1]
            _forward(activations[-1], layer.rows, layer.taps, *fixed, hidden, out)
            activations.append(out)
        return activations.pop().reshape(SHARD, -1) * np.float32(1 / ONE), activations

    def backward(self, inputs: list[np.ndarray], error: np.ndarray, gradients: list[np.ndarray]) -> None:
        """Add to `gradients` (the weights', then the biases'), given the loss's gradient at the outputs."""
        count, error, active = len(self.geometry), error.ravel(), np.ones(error.size, np.int16)
        for index in reversed(range(self.frozen, count)):
            layer, passed = self.geometry[index], _reused("passed", len(error), np.int16)
            _gate(error, active, passed, gradients[count + index])
            right = _pair_halves("right", passed).reshape(-1, len(self.biases[index]))
            active, scale = inputs[index], 1 / (ONE * _ERROR_ONE)
            _accumulate(gradients[index].ravel(), *layer.to_weights, _pair_halves("left", active), right, scale)
            if index > self.frozen:
                error, scale = _reused("error", len(active), np.float32), float(self._fixed[index][2][0]) / _ERROR_ONE
                error.fill(0)
                _accumulate(error, *layer.to_input, passed.view(np.int32), self._transposed[index], scale)

    def zero_gradients(self) -> list[np.ndarray]:
        return [np.zeros(values.shape, np.float32) for values in (*self.weights, *self.biases)]

    def ceilings(self, shards: Iterable[np.ndarray]) -> list[float]:
        """What each layer's outputs hardly ever exceed. The last two get none, as boxes need their finer steps."""
        active = ([values[values > 0] for values in self.forward(patches)[1][1:-1]] for patches in shards)
        highest = (
            np.quantile(np.concatenate([*parts, [0]]), 1 - _CUT_OFF) / ONE for parts in zip(*active, strict=True)
        )
        return [*(max(float(value), 1 / 16) for value in highest), 0.0, 0.0]

    def layers(self, outputs: int, ceilings: Sequence[float] = ()) -> tuple[Layer, ...]:
        """The net as model data, with only the first `outputs` of its last layer."""
        ends = [None] * (len(self.geometry) - 1) + [outputs]
        parts = zip(self.geometry, self.weights, self.biases, ends, ceilings or [0.0] * len(ends), strict=True)
        return tuple(
            Layer(weights.reshape(*layer.shape, -1)[..., :end], bias[:end], layer.stride, ceiling)
            for layer, weights, bias, end, ceiling in parts
        )


def _sharing(count: int, wanted: int) -> np.ndarray:
    """(count, wanted): how much of each of `count` equal parts of a line lies in each of `wanted`."""
    return np.eye(count).repeat(wanted, axis=1).reshape(count, wanted, count).mean(2, dtype=np.float32)


@kernel
def _forward(
    left: np.ndarray,
    rows: np.ndarray,
    taps: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    scales: np.ndarray,
    rectified: bool,
    out: np.ndarray,
) -> None:
    pairs, shape = view(pointer(left, 0), np.int32), (len(rows), len(taps), len(starts))
    fixed, kinds = (pointer(weights, 0), pointer(starts, 0), pointer(scales, 0)), (False, False, rectified)
    convolve(pairs, pointer(rows, 0), pointer(taps, 0), fixed, shape, kinds, pointer(out, 0))


def _reused(name: str, size: int, dtype: type) -> np.ndarray:
    """Fresh pages would cost as much as the products."""
    return scratch(f"net {name}", size, dtype)[:size]


def _pair_halves(name: str, values: np.ndarray) -> np.ndarray:
    pairs = _reused(name, len(values) // 2, np.int32)
    _interleave(values, pairs)
    return pairs


@kernel
def _interleave(values: np.ndarray, pairs: np.ndarray) -> None:
    for at in range(0, len(pairs), 16):
        store(pairs, at, paired(load(values, at, 16), load(values, len(pairs) + at, 16)))


@kernel
def _accumulate(
    out: np.ndarray,
    out_rows: np.ndarray,
    out_columns: np.ndarray,
    rows: np.ndarray,
    taps: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    scale: float,
) -> None:
    """Add the scaled product to `out`, in which rows, and runs of 16 columns, lie at the given offsets."""
    zeros, pitch = splat(0, np.int32, 16), right.shape[1]
    for first in range(0, len(taps), _DEPTH):
        depth, some = min(len(taps) - first, _DEPTH), pointer(taps, first)
        for row in range(0, len(rows), ROWS):
            last = min(len(rows) - row, ROWS) - 1
            for run in range(len(out_columns)):
                columns = pointer(right, first * pitch + run * COLUMNS)
                sums = product_tile(pointer(left, 0), pointer(rows, row), last, some, depth, columns, pitch, zeros)
                for i in range(ROWS):
                    if i <= last:
                        at = pointer(out, pointer(out_rows, row)[i] + pointer(out_columns, 0)[run])
                        store(at, 0, load(at, 0, 16) + convert(sums[i], np.float32) * scale)


@kernel
def _gate(error: np.ndarray, activations: np.ndarray, passed: np.ndarray, bias_gradient: np.ndarray) -> None:
    """Pass the error back through the ReLU, round it, and sum it by channel."""
    channels = len(bias_gradient)
    for column in range(0, channels, COLUMNS):
        sums = splat(0, np.int32, 16)
        for at in range(column, len(error), channels):
            whole = rounded(limited(load(error, at, 16) * _ERROR_ONE))
            whole &= convert(greater(load(activations, at, 16), 0), np.int32)
            store(passed, at, convert(whole, np.int16))
            sums += whole
        store(bias_gradient, column, load(bias_gradient, column, 16) + convert(sums, np.float32) * (1 / _ERROR_ONE))
