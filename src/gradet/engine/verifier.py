"""Run a verifier net on candidates, in 16-bit fixed point, and correct their boxes."""

import math
from typing import NamedTuple

import numpy as np

from gradet.engine import patches
from gradet.engine.candidates import ANGLE, CELL, HEIGHT, KEYPOINTS, LABEL, LOG_ODDS, WIDTH, X, Y
from gradet.engine.jit import inline, kernel, routine
from gradet.engine.lanes import Pointer, convert, load, maximum, minimum, pointer, store, view
from gradet.engine.products import COLUMNS, ROWS, convolution_offsets, product_tile
from gradet.engine.pyramid import Pyramid
from gradet.engine.scratch import scratch
from gradet.model import Verifier
from gradet.model.form import PATCH_CHANNELS, POSE_OUTPUTS

# What one unit of a net's output means. All are of about the same size on typical candidates.
SHIFT_UNIT = 0.1  # of the box's side; also for keypoints and log sizes
TURN_UNIT = 15.0  # degrees
_ONE = 256  # activations have eight fractional bits
_BATCH = ROWS
_ROWS, _POSITIONS, _TAPS, _DEPTH, _WEIGHTS, _BIAS, _CHANNELS, _SHIFT = range(8)  # columns of `layers`


class Net(NamedTuple):
    """`layers` tells where each layer's offsets, paired int16 weights and biases lie in `numbers`."""

    layers: np.ndarray
    numbers: np.ndarray
    patch: tuple[int, int]
    context: float
    memory: float
    classes: int
    keypoints: int
    largest: int  # the most activations of one patch in any layer


def compile_verifier(verifier: Verifier, classes: int) -> Net:
    parts: list[np.ndarray] = []

    def add(array: np.ndarray) -> int:
        start = sum(map(len, parts))
        parts.append(np.pad(array.ravel(), (0, -array.size % COLUMNS)).astype(np.int32))
        return start

    layers, size, largest = [], verifier.patch, math.prod(verifier.patch) * PATCH_CHANNELS
    for layer in verifier.layers:
        rows, taps = convolution_offsets(size, layer.weights.shape[:3], layer.stride, _BATCH)
        size, spare = layer.output(size), -len(layer.bias) % COLUMNS
        shift = min(12, int(math.log2(32767 / max(np.abs(layer.weights).max(), 1))))
        weights = np.pad(layer.weights.reshape(len(taps), -1), ((0, 0), (0, spare)))
        weights = np.rint(weights * 2**shift).astype(np.int16).reshape(len(taps) // 2, 2, -1, COLUMNS)
        pairs = np.ascontiguousarray(weights.transpose(2, 0, 3, 1)).view(np.int32)
        bias = np.rint(layer.bias * (_ONE << shift)) + (1 << shift >> 1)
        channels, positions = len(bias) + spare, math.prod(size)
        layers.append(
            [add(rows // 2), positions, add(taps[::2] // 2), len(taps) // 2, add(pairs), add(bias), channels, shift]
        )
        largest = max(largest, positions * channels)
    keypoints = (len(verifier.layers[-1].bias) - classes - POSE_OUTPUTS) // 2
    table = np.array(layers, np.int64)
    return Net(
        table,
        np.concatenate(parts),
        verifier.patch,
        float(verifier.context),
        float(verifier.memory),
        classes,
        keypoints,
        largest,
    )


def verify(net: Net, pyramid: Pyramid, candidates: np.ndarray, rotation: float) -> np.ndarray:
    """The candidates as the net scores, labels and places them. Their angles stay within `rotation` of upright."""
    out = np.empty((len(candidates), KEYPOINTS + 2 * net.keypoints), np.float32)
    floats = scratch("patch", 2 * patches.scratch_size(*net.patch), np.float32)
    activations = scratch("activations", 2 * _BATCH * net.largest, np.int16)
    _verify(net, pyramid.table, candidates, float(rotation), floats, activations, out)
    return out


@routine
def _layer(net: Net, index: int, count: int, before: Pointer, after: Pointer) -> None:
    layer, pairs = pointer(net.layers, index * (_SHIFT + 1)), view(before, np.int32)
    rows, depth, channels, shift = count * layer[_POSITIONS], layer[_DEPTH], layer[_CHANNELS], layer[_SHIFT]
    taps, lowest = pointer(net.numbers, layer[_TAPS]), 0 if index < len(net.layers) - 1 else -32768
    for column in range(0, channels, COLUMNS):
        weights = pointer(net.numbers, layer[_WEIGHTS] + column * depth)
        bias = load(net.numbers, layer[_BIAS] + column, 16)
        for row in range(0, rows, ROWS):
            last = min(rows - row, ROWS) - 1
            sums = product_tile(
                pairs, pointer(net.numbers, layer[_ROWS] + row), last, taps, depth, weights, COLUMNS, bias
            )
            for i in range(ROWS):
                narrow = convert(minimum(maximum(sums[i] >> shift, -32768), 32767), np.int16)
                store(after, (row + min(i, last)) * channels + column, maximum(narrow, lowest))


@inline
def _correct(net: Net, outputs: Pointer, before: Pointer, rotation: float, after: Pointer) -> None:
    label = 0
    for other in range(1, net.classes):
        if outputs[other] > outputs[label]:
            label = other
    after[LOG_ODDS] = outputs[label] / _ONE * (1 - net.memory) + before[LOG_ODDS] * net.memory
    after[LABEL], after[CELL] = label, before[CELL]
    pose, unit = pointer(outputs, net.classes), SHIFT_UNIT / _ONE
    cos, sin = math.cos(math.radians(before[ANGLE])), math.sin(math.radians(before[ANGLE]))
    for point in range(net.keypoints + 1):
        given, wanted = (0, X) if point == 0 else (POSE_OUTPUTS + 2 * point - 2, KEYPOINTS + 2 * point - 2)
        u, v = pose[given] * unit * before[WIDTH], pose[given + 1] * unit * before[HEIGHT]
        after[wanted], after[wanted + 1] = before[X] + u * cos + v * sin, before[Y] + v * cos - u * sin
    after[WIDTH] = before[WIDTH] * math.exp(min(max(pose[2] * unit, -1.0), 1.0))
    after[HEIGHT] = before[HEIGHT] * math.exp(min(max(pose[3] * unit, -1.0), 1.0))
    angle = (before[ANGLE] + pose[4] * (TURN_UNIT / _ONE) + 180) % 360 - 180
    after[ANGLE] = min(max(angle, -rotation), rotation) + 0.0  # the sum turns -0 into 0


@kernel
def _verify(
    net: Net,
    pyramid: np.ndarray,
    candidates: np.ndarray,
    rotation: float,
    floats: np.ndarray,
    activations: np.ndarray,
    out: np.ndarray,
) -> None:
    width, height = net.patch
    values = width * height * PATCH_CHANNELS
    patch, spare = pointer(floats, 0), pointer(floats, values)
    for first in range(0, len(candidates), _BATCH):
        count = min(_BATCH, len(candidates) - first)
        before, after = pointer(activations, 0), pointer(activations, _BATCH * net.largest)
        for n in range(count):
            box = pointer(candidates, (first + n) * candidates.shape[1])
            across, down = box[WIDTH] * net.context / width, box[HEIGHT] * net.context / height
            frame = np.float64(box[X]), np.float64(box[Y]), across, down, np.float64(box[ANGLE])
            patches.sample(pointer(pyramid, 0), frame, width, height, patch, spare)
            patches.describe(patch, width * height, spare)
            for i in range(0, values, 16):
                fixed = convert(load(patch, i, 16) * _ONE, np.int32)
                store(before, n * values + i, convert(minimum(maximum(fixed, -32768), 32767), np.int16))
        for index in range(len(net.layers)):
            _layer(net, index, count, before, after)
            before, after = after, before
        for n in range(count):
            outputs = pointer(before, n * net.layers[len(net.layers) - 1, _CHANNELS])
            given, corrected = (
                pointer(candidates, (first + n) * candidates.shape[1]),
                pointer(out, (first + n) * out.shape[1]),
            )
            _correct(net, outputs, given, rotation, corrected)
