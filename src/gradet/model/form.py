"""A model as plain, immutable data.

Every part checks itself when it is made. The kernels check nothing, so these limits are what keeps them in bounds.
Lengths are in pixels of a pyramid level, and pairs are (x, y) or (width, height).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gradet.errors import ModelError

Pair = tuple[int, int]

MAX_WINDOW = 256
MAX_REGION = 16
MAX_PLANES = 1024
MAX_COUNT = 32767
MAX_ARRANGEMENT = 64
MAX_STRIDE = 8
MAX_REFERENCE_SIDE = 2048
MAX_REFERENCE_AREA = 1 << 18
PATCH_CHANNELS = 6
POSE_OUTPUTS = 5  # shift across and down, log width, log height, angle


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ModelError(problem)


def _number(name: str, value: Any, low: float, high: float, kind: Any = Real) -> None:
    what = "a whole number" if kind is Integral else "a number"
    _require(isinstance(value, kind) and low <= value <= high, f"{name} must be {what} in {low}..{high}, not {value!r}")


def _pair(name: str, values: Any, low: float, high: float, kind: type = Integral) -> None:
    _require(isinstance(values, tuple) and len(values) == 2, f"{name} must be a pair, not {values!r}")
    for value in values:
        _number(name, value, low, high, kind)


def _parts(name: str, values: Any, kind: Any) -> None:
    _require(isinstance(values, tuple) and all(isinstance(v, kind) for v in values), f"{name} are of the wrong kind")


def _freeze(part: object, name: str, dtype: type, dimensions: int) -> np.ndarray:
    """Replace a field by a private, read-only copy, so that nothing can change after the checks."""
    given = np.asarray(getattr(part, name))
    _require(given.ndim == dimensions and np.isfinite(given).all(), f"{name} must be finite, with {dimensions} axes")
    array: np.ndarray = given.astype(dtype, order="C")
    _require(dtype is np.float32 or np.array_equal(array, given), f"{name} must be small whole numbers")
    array.flags.writeable = False
    object.__setattr__(part, name, array)
    return array


@dataclass(frozen=True)
class RatioPlane:
    """Sinha's test: the region with its top left corner here is brighter than the one `displacement` away.

    `margin` is in units of the local contrast, never of grey levels, so that the test holds in any light.
    With `floating`, the test holds here if it does anywhere in a block of that size which starts here.
    """

    brighter: Pair
    darker: Pair
    displacement: Pair
    margin: float = 0.0
    floating: Pair = (1, 1)

    def __post_init__(self) -> None:
        _pair("a region's size", self.brighter, 1, MAX_REGION)
        _pair("a region's size", self.darker, 1, MAX_REGION)
        _pair("a displacement", self.displacement, -MAX_WINDOW, MAX_WINDOW)
        _number("a margin", self.margin, 0, 2)
        _pair("floating", self.floating, 1, MAX_REGION)


@dataclass(frozen=True)
class EdgePlane:
    """Fleuret and Geman's edge fragment: this pixel is brighter than its neighbour in `direction`.

    That difference must exceed at least `beats` of the six between either pixel and its other neighbours.
    """

    direction: Pair
    beats: int = 5
    floating: Pair = (1, 1)

    def __post_init__(self) -> None:
        _pair("an edge's direction", self.direction, -1, 1)
        _require(sum(map(abs, self.direction)) == 1, "an edge's direction must be horizontal or vertical")
        _number("an edge's number of differences to beat", self.beats, 0, 6, Integral)
        _pair("floating", self.floating, 1, MAX_REGION)


Plane = RatioPlane | EdgePlane


class Test(NamedTuple):
    """An elementary test: one plane's bit, at an offset from the window's top left corner."""

    plane: int
    x: int
    y: int
    negated: bool = False


@dataclass(frozen=True, eq=False)
class Stage:
    """Passes where the weighted count of its arrangements, each an AND of tests, reaches `threshold`.

    `tests` has one row of Test for each test; arrangement i is the next `sizes[i]` rows, in the order given.
    A `cumulative` stage goes on from the count of the stage before it.
    The threshold falls by `leniency` for each octave of object size, since large windows are few.
    """

    tests: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    threshold: int
    cumulative: bool = False
    leniency: float = 0.0

    def __post_init__(self) -> None:
        tests = _freeze(self, "tests", np.int16, 2)
        sizes = _freeze(self, "sizes", np.int16, 1)
        weights = _freeze(self, "weights", np.int16, 1)
        _require(len(sizes) == len(weights) > 0, "a stage needs arrangements, and one weight for each")
        _require(sizes.min() >= 1 and sizes.max() <= MAX_ARRANGEMENT, f"arrangements hold 1..{MAX_ARRANGEMENT} tests")
        _require(tests.shape == (sizes.sum(), len(Test._fields)), "a stage's tests do not add up to its arrangements")
        _require(tests.min() >= 0 and tests[:, 3].max() <= 1, "a test is malformed")
        _require(weights.all() and -127 <= weights.min() <= weights.max() <= 127, "weights lie in -127..127, but not 0")
        _number("a stage's threshold", self.threshold, -MAX_COUNT, MAX_COUNT, Integral)
        _number("a stage's leniency", self.leniency, 0, MAX_COUNT)
        _require(isinstance(self.cumulative, bool), "cumulative must be true or false")

    @classmethod
    def of(
        cls,
        arrangements: Sequence[Sequence[Test]],
        threshold: int,
        weights: ArrayLike | None = None,
        cumulative: bool = False,
        leniency: float = 0.0,
    ) -> Stage:
        """A stage from lists of tests. Weights default to one."""
        tests = np.reshape([test for arrangement in arrangements for test in arrangement], (-1, len(Test._fields)))
        sizes = np.array([len(arrangement) for arrangement in arrangements])
        weights = np.ones_like(sizes) if weights is None else np.asarray(weights)
        return cls(tests, sizes, weights, threshold, cumulative, leniency)

    @property
    def arrangements(self) -> list[np.ndarray]:
        """The rows of `tests` that make up each arrangement."""
        return np.split(self.tests, self.sizes.cumsum()[:-1])


@dataclass(frozen=True, eq=False)
class Cell:
    """A pose cell: stages that one window must all pass, and the finer cells that then run.

    A window is placed by its anchor, the pixel corner at (width // 2, height // 2). The cell is tested at anchors
    that equal `phase` modulo `stride`. A child runs on the stride × stride block of anchors that starts at one where
    its parent passed.

    A cell without children reports an object of class `label` and shape `box`, centred `shift` from the anchor and
    rotated by `angle` degrees. Its log-odds are calibration[0] × the last count + calibration[1].
    """

    window: Pair
    box: tuple[float, float]
    stages: tuple[Stage, ...]
    children: tuple[Cell, ...] = ()
    stride: int = 1
    phase: Pair = (0, 0)
    label: int = 0
    shift: tuple[float, float] = (0.0, 0.0)
    angle: float = 0.0
    calibration: tuple[float, float] = (1.0, 0.0)

    def __post_init__(self) -> None:
        _pair("a window's size", self.window, 1, MAX_WINDOW)
        _pair("a box's size", self.box, 1, 4 * MAX_WINDOW, Real)
        _parts("a cell's stages", self.stages, Stage)
        _parts("a cell's children", self.children, Cell)
        _number("a stride", self.stride, 1, MAX_STRIDE, Integral)
        _require(MAX_STRIDE % self.stride == 0, "a stride must be a power of two")
        _pair("a phase", self.phase, 0, self.stride - 1)
        _number("a label", self.label, 0, MAX_COUNT, Integral)
        _pair("a shift", self.shift, -MAX_WINDOW, MAX_WINDOW, Real)
        _number("an angle", self.angle, -180, 180)
        _pair("a calibration", self.calibration, -1e6, 1e6, Real)
        _require(all(child.stride <= self.stride for child in self.children), "a child's stride exceeds its parent's")
        _require(self.stages and not self.stages[0].cumulative, "a cell needs a first stage that is not cumulative")
        count = 0
        for stage in self.stages:
            count = count * stage.cumulative + int(np.abs(stage.weights).sum())
            _require(count <= MAX_COUNT, f"a count may not exceed {MAX_COUNT}")
            _require((stage.tests[:, 1:3] < self.window).all(), "a test lies outside its window")

    def walk(self) -> Iterator[Cell]:
        """This cell and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True, eq=False)
class Layer:
    """An unpadded convolution. `weights` is (rows, columns, channels in, channels out).

    With a `ceiling`, outputs are cut off there and kept in seven bits, which makes the next layer twice as fast.
    """

    weights: np.ndarray
    bias: np.ndarray
    stride: int = 1
    ceiling: float = 0.0

    def __post_init__(self) -> None:
        weights, bias = _freeze(self, "weights", np.float32, 4), _freeze(self, "bias", np.float32, 1)
        _require(weights.size and len(bias) == weights.shape[3], "a layer needs weights, and one bias for each channel")
        _require(max(np.abs(weights).max(), np.abs(bias).max()) < 1000, "a layer's weights are absurdly large")
        _number("a layer's stride", self.stride, 1, MAX_STRIDE, Integral)
        _number("a layer's ceiling", self.ceiling, 0.01 if self.ceiling else 0, 128)

    def output(self, size: Pair) -> Pair:
        """The width and height that an input of this size gives."""
        rows, columns = self.weights.shape[:2]
        return (size[0] - columns) // self.stride + 1, (size[1] - rows) // self.stride + 1


@dataclass(frozen=True, eq=False)
class Verifier:
    """A small net that sees a candidate's box, grown by `context` and stretched to `patch` pixels.

    ReLUs join the layers. The outputs are one log-odds a class, the pose correction, and an (x, y) for each keypoint.
    A candidate keeps the share `memory` of the log-odds that it came with, and goes no further below `threshold`.
    From `sure` up it suppresses at once those that the final suppression would, which spares the later nets.
    """

    patch: Pair
    context: float
    layers: tuple[Layer, ...]
    threshold: float
    memory: float = 0.0
    sure: float = 1e6

    def __post_init__(self) -> None:
        _pair("a patch's size", self.patch, 8, MAX_WINDOW)
        _require(self.patch[0] % 4 == self.patch[1] % 4 == 0, "a patch's sides must be multiples of 4")
        _number("a patch's context", self.context, 0.5, 4)
        _number("a verifier's threshold", self.threshold, -1e6, 1e6)
        _number("a verifier's sure log-odds", self.sure, -1e6, 1e6)
        _number("a verifier's memory", self.memory, 0, 1)
        _parts("a verifier's layers", self.layers, Layer)
        _require(self.layers and not self.layers[-1].ceiling, "a verifier needs a last layer, without a ceiling")
        size, channels = self.patch, self.layers[0].weights.shape[2]
        _require(
            channels in range(2, PATCH_CHANNELS + 1, 2), "a verifier sees the first 2, 4 or 6 of a patch's channels"
        )
        for index, layer in enumerate(self.layers):
            _require(layer.weights.shape[2] == channels, "a layer's channels do not match the layer before")
            _require(index == 0 or channels % 16 == 0, "a hidden layer's channels must be a multiple of 16")
            size, channels = layer.output(size), len(layer.bias)
            _require(min(size) >= 1, "a layer is larger than its input")
            _require(math.prod(size) * channels <= 1 << 20, "a layer's output is too large")
        _require(size == (1, 1), "a verifier must end in a single position")


@dataclass(frozen=True, eq=False)
class Reference:
    """A picture that the candidates of some cells are aligned with and compared to. It fills each cell's box.

    `pixels` is (height, width, 4) RGBA, or (height, width, 2) grey and alpha, for which colour does not count.
    `cells` are places in Model.cells, and `min_size` is the smallest size at which it is searched for by default.
    With `inverted`, light may be dark. A `silhouette` is known by its outline, so a rim around it must differ from it.
    """

    pixels: np.ndarray
    cells: tuple[int, ...]
    min_size: float
    inverted: bool = False
    silhouette: bool = False

    def __post_init__(self) -> None:
        height, width, channels = _freeze(self, "pixels", np.uint8, 3).shape
        _pair("a reference's size", (width, height), 1, MAX_REFERENCE_SIDE)
        _number("a reference's area", width * height, 1, MAX_REFERENCE_AREA)
        _require(channels in (2, 4) and self.pixels[..., -1].any(), "a reference needs alpha, and something opaque")
        _parts("a reference's cells", self.cells, Integral)
        _require(self.cells, "a reference needs a cell")
        _number("a reference's smallest size", self.min_size, 4, 4096)
        _parts("inverted and silhouette", (self.inverted, self.silhouette), bool)


@dataclass(frozen=True, eq=False)
class Model:
    """A sieve (planes and a tree of cells), and then either verifiers in turn, or references, or nothing.

    With `second_look`, the last verifier runs again on its own corrected boxes.
    `object_size` is the size in a level of the objects that the level is meant for. Sizes are the square root of a
    box's area. `tilt` is how many degrees an object may lean and still be found upright. The final log-odds
    gain `size_prior`, which has a value for objects of 24, 48, 96 pixels and so on, and then `calibration` is
    the slope and intercept that correct them. `threshold` and `min_size` are the defaults for detection.
    `report` tells how the model was made. Even in an upright search, a verifier may rotate a candidate by up to `lean`
    degrees, so that the next one sees the object righted. With `early_prior`, the size prior counts from the first
    verifier on, so that the later ones spend their time on likely sizes. With `crowds`, the last verifier also looks
    around objects that touch, for more of them.
    """

    classes: tuple[str, ...]
    planes: tuple[Plane, ...]
    cells: tuple[Cell, ...]
    object_size: float
    levels_per_octave: int = 3
    verifiers: tuple[Verifier, ...] = ()
    second_look: bool = False
    keypoint_names: tuple[str, ...] = ()
    tilt: float = 10.0
    size_prior: tuple[float, ...] = (0.0,)
    calibration: tuple[float, float] = (1.0, 0.0)
    threshold: float = 0.5
    min_size: float = 24.0
    method: str = "hand-written"
    report: str = ""
    lean: float = 0.0
    references: tuple[Reference, ...] = ()
    early_prior: bool = False
    crowds: bool = False

    def __post_init__(self) -> None:
        _parts("a model's class names", self.classes, str)
        _parts("a model's keypoint names", self.keypoint_names, str)
        _parts("a model's method and report", (self.method, self.report), str)
        _parts("a model's planes", self.planes, Plane)
        _parts("a model's cells", self.cells, Cell)
        _parts("a model's verifiers", self.verifiers, Verifier)
        _parts("a model's switches", (self.second_look, self.early_prior, self.crowds), bool)
        _require(self.cells, "a model needs a cell")
        _number("the number of planes", len(self.planes), 1, MAX_PLANES)
        _number("the object size", self.object_size, 2, MAX_WINDOW)
        _number("the levels per octave", self.levels_per_octave, 1, 12, Integral)
        _require(isinstance(self.size_prior, tuple) and self.size_prior, "the size prior needs a value")
        for value in self.size_prior:
            _number("the size prior", value, -100, 100)
        _number("the tilt", self.tilt, 2, 180)
        _number("the lean", self.lean, 0, 45)
        _pair("a calibration", self.calibration, -1e6, 1e6, Real)
        _require(self.calibration[0] > 0, "a calibration's slope must be positive")
        _number("the default threshold", self.threshold, 0, 1)
        _number("the default smallest size", self.min_size, 4, 4096)
        for cell in self.walk():
            _require(cell.label < len(self.classes), "a cell names a class that the model lacks")
            used = max(stage.tests[:, 0].max() for stage in cell.stages)
            _require(used < len(self.planes), "a test names a plane that the model lacks")
        _require(self.verifiers or not self.keypoint_names, "keypoints need a verifier")
        outputs = len(self.classes) + POSE_OUTPUTS + 2 * len(self.keypoint_names)
        for verifier in self.verifiers:
            _require(len(verifier.layers[-1].bias) == outputs, "a verifier's outputs do not match the classes")
        _parts("a model's references", self.references, Reference)
        if self.references:
            served = sorted(number for reference in self.references for number in reference.cells)
            _require(served == list(range(len(self.cells))), "each cell needs exactly one reference")
            _require(not any(cell.children for cell in self.cells), "a cell with a reference can have no children")
            _require(not self.verifiers, "a model has verifiers or references, but not both")

    def walk(self) -> Iterator[Cell]:
        """Every cell, parents first."""
        for cell in self.cells:
            yield from cell.walk()
