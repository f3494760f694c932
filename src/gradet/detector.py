"""A model, ready to run on pictures."""

import math
from numbers import Integral, Real
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from gradet.detections import Detections
from gradet.engine.results import results
from gradet.engine.search import SMALLEST, Engine
from gradet.engine.threads import cores
from gradet.errors import GradetError, ModelError
from gradet.files import StrPath
from gradet.images import ImageSource, read_image
from gradet.model import Model, read_model, write_model
from gradet.model.effort import SIMILAR, for_many_angles, for_recall, for_speed

Effort = Literal["best", "fast", "thorough"]

_SIZE_TOLERANCE = 1.25  # a box may be this far outside the sizes asked for, since its own size is an estimate
_BUNDLED = Path(__file__).parent / "models"


def load(model: StrPath = "face") -> Detector:
    """Open a bundled model by name, such as "face", or by its path a model file or a ratio template (.toml)."""
    bundled = {path.stem: path for pattern in ("*.gradet", "*.toml") for path in _BUNDLED.glob(pattern)}
    path = bundled.get(model, Path(model)) if isinstance(model, str) else Path(model)
    if not path.is_file():
        names = ", ".join(sorted(bundled))
        raise ModelError(f"{model}: no such model file. Give a file's path, or the name of a bundled model: {names}.")
    if path.suffix.lower() == ".toml":
        from gradet.model.template_file import read_template

        return Detector(read_template(path))
    return Detector(read_model(path))


class Detector:
    """Finds a model's objects in pictures. It is immutable, safe to share between threads, and picklable."""

    __slots__ = ("_engines", "_names")

    def __init__(self, model: Model) -> None:
        self._engines = {("best", False, False): _compiled(model)}
        self._names = np.array(model.classes)

    @property
    def model(self) -> Model:
        """The model as plain data."""
        return self._engines["best", False, False].model

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of what it finds."""
        return self.model.classes

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        """The names of each detection's keypoints, in their order."""
        return self.model.keypoint_names

    @property
    def threshold(self) -> float:
        """The score that a detection needs by default."""
        return self.model.threshold

    @property
    def report(self) -> str:
        """What the model was trained on, and how well it is expected to do."""
        return self.model.report

    def save(self, path: StrPath) -> None:
        """Write a model file, which `load` opens. If that fails, what was there is left."""
        write_model(self.model, path)

    def detect(
        self,
        image: ImageSource,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
        effort: Effort = "best",
        rotation: float = 0,
        threads: int | None = None,
    ) -> Detections:
        """Find objects, best first.

        Args:
            image: a path, encoded bytes, a PIL image, or a grey, RGB or RGBA array.
            min_size: the smallest object, as the square root of its box's area in pixels. By default it is 24, or
                less if the model's examples or the picture are smaller than that.
            max_size: the largest object. By default, one that fills the frame.
            threshold: the lowest score to report, from 0 to 1. By default, the model's own.
            effort: "fast" makes the default `min_size` a quarter larger, and gives up sooner on doubtful windows.
                "thorough" follows up more of them, and looks once more at each, in over twice the time.
            rotation: how many degrees either way, up to 180, an object may be rotated.
            threads: how many threads a large picture may use. By default, one for each core.
        """
        _check("min_size", min_size, SMALLEST, 1e9)
        _check("max_size", max_size, min_size or SMALLEST, math.inf)
        _check("threshold", threshold, 0, 1)
        _check("rotation", rotation, 0, 180)
        _check("threads", threads, 1, math.inf, Integral)
        threshold = self.threshold if threshold is None else threshold
        rotation, threads = rotation or 0, threads or cores()
        engine = self.engine(effort, rotation, threshold)

        pixels = read_image(image)
        height, width = pixels.shape[:2]
        scope = engine.scope(width, height, min_size, max_size, rotation)
        pyramid = engine.pyramid(pixels, scope, threads, brief=True)
        candidates = engine.search(pyramid, scope, threads)

        sizes = float(min_size or 0) / _SIZE_TOLERANCE, scope.max_size * _SIZE_TOLERANCE
        xyxy, scores, labels, keypoints, angles = results(
            candidates, engine.model.calibration, threshold, sizes, frame=(width, height), rotated=bool(rotation)
        )
        return Detections(xyxy, scores, self._names[labels], keypoints, angles, self.keypoint_names, (width, height))

    def engine(self, effort: Effort, rotation: float = 0, threshold: float = 1) -> Engine:
        """The compiled model that searches with these options. Each is compiled when it is first needed."""
        if effort not in get_args(Effort):
            raise GradetError(f'effort must be "fast", "best" or "thorough", not {effort!r}')
        many_angles = rotation > 3 * self.model.tilt
        similar = threshold < SIMILAR and bool(self.model.references)
        if (key := (effort, many_angles, similar)) not in self._engines:
            model = self.model if effort == "best" else (for_speed if effort == "fast" else for_recall)(self.model)
            self._engines[key] = _compiled(for_many_angles(model) if many_angles else model, similar)
        return self._engines[key]

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        return Detector, (self.model,)

    def __repr__(self) -> str:
        return f"<Detector ({self.model.method}): {', '.join(self.classes)}>"


def _compiled(model: Model, similar: bool = False) -> Engine:
    if not model.references:
        return Engine(model)
    from gradet.engine.matching.search import MatchingEngine
    from gradet.engine.matching.similarity import SimilarityEngine

    return SimilarityEngine(model) if similar else MatchingEngine(model)


def _check(name: str, value: object, low: float, high: float, kind: type = Real) -> None:
    if value is not None and not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
        limit = f"from {low:g} to {high:g}" if high < 1e9 else f"of at least {low:g}"
        raise GradetError(f"{name} must be a {'whole ' * (kind is Integral)}number {limit}, not {value!r}")
