"""Run a verifier on candidates, in fixed point, and correct their boxes."""

import math
from typing import NamedTuple

import numpy as np

from gradet.engine import patches
from gradet.engine.candidates import ANGLE, CELL, HEIGHT, KEYPOINTS, LABEL, LOG_ODDS, WIDTH, X, Y
from gradet.engine.jit import inline, kernel
from gradet.engine.lanes import Pointer, pointer, view
from gradet.engine.products import (
    COLUMNS,
    ONE,
    ROWS,
    convolution_offsets,
    convolve,
    fixed_point,
    output_offsets,
    right_factor,
)
from gradet.engine.pyramid import Pyramid
from gradet.engine.scratch import scratch
from gradet.model import Verifier
from gradet.model.form import PATCH_CHANNELS, POSE_OUTPUTS

# What one unit of a verifier's output means. All are of about the same size on typical candidates.
SHIFT_UNIT = 0.1  # of the box's side; also for keypoints and log sizes
ANGLE_UNIT = 15.0  # degrees
_BATCH = ROWS
# Columns of `layers`.
_ROWS, _TAPS, _WEIGHTS, _STARTS, _SCALES, _POSITIONS, _DEPTH, _CHANNELS, _BYTES_IN, _BYTES_OUT = range(10)


class CompiledVerifier(NamedTuple):
    """`layers` tells where each layer's offsets and fixed-point numbers lie in `numbers`."""

    layers: np.ndarray
    numbers: np.ndarray
    patch: tuple[int, int]
    context: float
    memory: float
    classes: int
    keypoints: int
    largest: int  # the most activations of one patch in any layer


def compile_verifier(verifier: Verifier, classes: int) -> CompiledVerifier:
    parts: list[np.ndarray] = []

    def add(array: np.ndarray) -> int:
        start = sum(map(len, parts))
        parts.append(np.pad(array.ravel(), (0, -array.size % COLUMNS)).astype(np.int32))
        return start

    layers, size, places = [], verifier.patch, patches.input_offsets(*verifier.patch)
    largest, ceiling = places.size, 0.0
    for layer in verifier.layers:
        rows, taps = convolution_offsets(places, layer.weights.shape[:3], layer.stride, _BATCH)
        size, padding = layer.output(size), (0, -len(layer.bias) % COLUMNS)
        weights, bias = np.pad(layer.weights.reshape(len(taps), -1), ((0, 0), padding)), np.pad(layer.bias, padding)
        fixed = fixed_point(weights, bias, (ceiling, layer.ceiling))
        each = 4 // fixed.weights.itemsize
        arrays = rows // each, taps[::each] // each, right_factor(fixed.weights), fixed.starts, fixed.scales.view("i4")
        layers.append(
            [*map(add, arrays), math.prod(size), len(taps) // each, len(bias), ceiling > 0, layer.ceiling > 0]
        )
        places, ceiling = output_offsets(size, len(bias)), layer.ceiling
        largest = max(largest, places.size)
    keypoints = (len(verifier.layers[-1].bias) - classes - POSE_OUTPUTS) // 2
    table = np.array(layers, np.int64)
    return CompiledVerifier(
        table,
        np.concatenate(parts),
        verifier.patch,
        float(verifier.context),
        float(verifier.memory),
        classes,
        keypoints,
        largest,
    )


def verify(verifier: CompiledVerifier, pyramid: Pyramid, candidates: np.ndarray, rotation: float) -> np.ndarray:
    """The candidates as the verifier scores, labels and places them. Their angles stay within `rotation` of upright."""
    out = np.empty((len(candidates), KEYPOINTS + 2 * verifier.keypoints), np.float32)
    floats = scratch("patch", 2 * patches.scratch_size(*verifier.patch), np.float32)
    activations = scratch("activations", 2 * _BATCH * verifier.largest, np.int16)
    _verify(verifier, pyramid.table, candidates, float(rotation), floats, activations, out)
    return out


@inline
def _layer(verifier: CompiledVerifier, index: int, count: int, before: Pointer, after: Pointer) -> None:
    layer, numbers = pointer(verifier.layers, index * (_BYTES_OUT + 1)), verifier.numbers
    rows, taps = pointer(numbers, layer[_ROWS]), pointer(numbers, layer[_TAPS])
    scales = view(pointer(numbers, layer[_SCALES]), np.float32)
    fixed = pointer(numbers, layer[_WEIGHTS]), pointer(numbers, layer[_STARTS]), scales
    shape = count * layer[_POSITIONS], layer[_DEPTH], layer[_CHANNELS]
    kinds = layer[_BYTES_IN] > 0, layer[_BYTES_OUT] > 0, index < len(verifier.layers) - 1
    convolve(view(before, np.int32), rows, taps, fixed, shape, kinds, after)


@inline
def _correct(verifier: CompiledVerifier, outputs: Pointer, before: Pointer, rotation: float, after: Pointer) -> None:
    label = 0
    for other in range(1, verifier.classes):
        if outputs[other] > outputs[label]:
            label = other
    after[LOG_ODDS] = outputs[label] / ONE * (1 - verifier.memory) + before[LOG_ODDS] * verifier.memory
    after[LABEL], after[CELL] = label, before[CELL]
    pose, unit = pointer(outputs, verifier.classes), SHIFT_UNIT / ONE
    cos, sin = math.cos(math.radians(before[ANGLE])), math.sin(math.radians(before[ANGLE]))
    for point in range(verifier.keypoints + 1):
        given, wanted = (0, X) if point == 0 else (POSE_OUTPUTS + 2 * point - 2, KEYPOINTS + 2 * point - 2)
        u, v = pose[given] * unit * before[WIDTH], pose[given + 1] * unit * before[HEIGHT]
        after[wanted], after[wanted + 1] = before[X] + u * cos + v * sin, before[Y] + v * cos - u * sin
    after[WIDTH] = before[WIDTH] * math.exp(min(max(pose[2] * unit, -1.0), 1.0))
    after[HEIGHT] = before[HEIGHT] * math.exp(min(max(pose[3] * unit, -1.0), 1.0))
    angle = (before[ANGLE] + pose[4] * (ANGLE_UNIT / ONE) + 180) % 360 - 180
    after[ANGLE] = min(max(angle, -rotation), rotation) + 0.0  # the sum turns -0 into 0


@kernel
def _verify(
    verifier: CompiledVerifier,
    pyramid: np.ndarray,
    candidates: np.ndarray,
    rotation: float,
    floats: np.ndarray,
    activations: np.ndarray,
    out: np.ndarray,
) -> None:
    width, height = verifier.patch
    values = width * height * PATCH_CHANNELS
    patch, spare = pointer(floats, 0), pointer(floats, len(floats) // 2)
    for first in range(0, len(candidates), _BATCH):
        count = min(_BATCH, len(candidates) - first)
        before, after = pointer(activations, 0), pointer(activations, _BATCH * verifier.largest)
        for n in range(count):
            box = pointer(candidates, (first + n) * candidates.shape[1])
            across, down = box[WIDTH] * verifier.context / width, box[HEIGHT] * verifier.context / height
            frame = np.float64(box[X]), np.float64(box[Y]), across, down, np.float64(box[ANGLE])
            patches.sample(pointer(pyramid, 0), frame, width, height, patch, spare)
            patches.describe(patch, width, height, view(pointer(before, n * values), np.int32), spare)
        for index in range(len(verifier.layers)):
            _layer(verifier, index, count, before, after)
            before, after = after, before
        for n in range(count):
            outputs = pointer(before, n * verifier.layers[len(verifier.layers) - 1, _CHANNELS])
            given, corrected = (
                pointer(candidates, (first + n) * candidates.shape[1]),
                pointer(out, (first + n) * out.shape[1]),
            )
            _correct(verifier, outputs, given, rotation, corrected)
