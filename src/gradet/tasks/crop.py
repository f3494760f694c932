"""Cutting detections out as pictures of their own."""

from __future__ import annotations  # or `inspect.signature` fails on the types that are imported only for checking

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np
from PIL import Image

from gradet.detections import Detection
from gradet.errors import GradetError
from gradet.files import UNFINISHED, StrPath, folded
from gradet.images import ImageSource, read_image
from gradet.images.pages import read_pages
from gradet.images.writing import write_image
from gradet.tasks.batch.inputs import Input, Inputs
from gradet.tasks.batch.journal import Run, journalled
from gradet.tasks.batch.manifest import input_digest
from gradet.tasks.batch.outputs import Outputs, Staging, output_folder
from gradet.tasks.options import batch_options, fingerprint, search_options

if TYPE_CHECKING:
    from gradet.detector import Detector, Effort

Size = int | tuple[int, int] | None
Format = Literal["jpg", "png", "webp"]
Preset = Literal["arcface"]
Pages = list[tuple[int | None, list[str]]]  # each page's number, and the names of its crops

MARGIN = 0.2
# ArcFace's two eyes and two corners of the mouth, as x + iy from the middle of its 112 pixels, which lies at 55.5.
_ARCFACE_SIDE = 112
_ARCFACE = np.array([38.2946 + 51.6963j, 73.5318 + 51.5014j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]) - (55.5 + 55.5j)
_MAX_SIDE = 8192
_CROP_NAME = re.compile(rf"(.*)-\d+\.({'|'.join(get_args(Format))})", re.DOTALL)


class Cropped(NamedTuple):
    """The crops written for one picture, best first, or the reason why its file could not be read.

    Attributes:
        page: in a TIFF of several pages, the page's number from 1.
    """

    file: str
    crops: Sequence[Path] = ()
    error: str | None = None
    page: int | None = None


def crop_image(
    detector: Detector,
    image: ImageSource,
    *,
    margin: float = MARGIN,
    size: Size = None,
    align: bool = False,
    preset: Preset | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: Effort = "best",
    rotation: float = 0,
    threads: int | None = None,
) -> list[Image.Image]:
    """A picture of each object, best first. One that was found turned is set upright.

    The search options are those of `Detector.detect`.

    Args:
        margin: how much is added past each side of a box, as a share of the box.
        size: the side, or the width and height, of every crop. The box grows to that shape, and is never stretched.
            By default a crop keeps its pixels, and an upright one ends at the picture's edge.
        align: whether to turn each crop so that the eyes are level.
        preset: "arcface" fits the eyes and mouth to where ArcFace-style recognisers expect them, in 112 pixels unless
            a `size` is given. It takes the place of `margin` and `align`.
    """
    framing, pixels = _Framing.of(detector, margin, size, align, preset), read_image(image)
    found = detector.detect(pixels, **search_options(min_size, max_size, threshold, effort, rotation, threads))
    picture = Image.fromarray(pixels) if len(found) else None
    return [framing.cut(picture, each) for each in found if picture]


def crop_files(
    detector: Detector,
    sources: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    margin: float = MARGIN,
    size: Size = None,
    align: bool = False,
    preset: Preset | None = None,
    format: Format = "jpg",
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: Effort = "best",
    rotation: float = 0,
    threads: int | None = None,
    overwrite: bool = False,
    executor: Executor | str | None = None,
    workers: int | None = None,
    resume: bool = False,
    progress: bool = False,
    on_error: Callable[[str], None] | None = None,
) -> list[Cropped]:
    """`crop_image` for many pictures. The crops of a.jpg are a-1.jpg, a-2.jpg and so on, through all its pages.

    Args:
        sources: files, folders, globs and URLs.
        output: a folder for the crops.
        format: the crops' file format.
        overwrite: whether to replace files that are not this job's own, unchanged output from the same input.
        executor: where the work goes: an `Executor`, a Dask scheduler's address, or "processes", which large batches
            then use. By default, threads.
        workers: how many files are worked on at once. By default, one a core.
        resume: whether to finish an interrupted run that had the same output.
        progress: whether to show a bar on stderr.
        on_error: called with the message of each file that fails, as it fails.
    """
    inputs, run = Inputs(sources, outputs=[output]), Run(executor, workers, resume, progress, on_error)
    options = search_options(min_size, max_size, threshold, effort, rotation, threads)
    _Framing.of(detector, margin, size, align, preset)
    if format not in get_args(Format):
        raise GradetError(f"the format is one of {', '.join(get_args(Format))}, not {format!r}")
    options = batch_options(detector, inputs, options) | {"margin": margin, "size": size, "align": align}
    options |= {"preset": preset} if preset else {}
    inputs.protect(Path(output, f"{inputs.stem(item)}-1.{format}") for item in inputs if not item.fault)
    settings = ["crop", fingerprint(detector), options | {"threads": None}, format]
    with output_folder(output, settings, overwrite) as outputs:
        job = _Job(detector, options, outputs.staging, format)
        commit = partial(_commit, outputs, inputs, _check_earlier_crops(outputs, inputs), format)
        with journalled(job, inputs, run, outputs.folder / UNFINISHED, settings, commit) as outcomes:
            return [
                Cropped(item.file, [Path(output, name) for name in names], error, page)
                for item, pages, error in outcomes
                for page, names in pages or [(None, [])]
            ]


def _check_earlier_crops(outputs: Outputs, inputs: Inputs) -> dict[str, list[Path]]:
    """By stem, the files with the name of any crop of an input, since how many it has is not known beforehand."""
    owners: dict[str, list[Input]] = defaultdict(list)
    earlier: dict[str, list[Path]] = defaultdict(list)
    for path in outputs.folder.rglob("*-*"):
        if match := _CROP_NAME.fullmatch(path.relative_to(outputs.folder).as_posix()):
            earlier[match[1]].append(path)
    for item in inputs if earlier else ():
        owners[folded(inputs.stem(item))] += [] if item.fault else [item]
    earlier = {stem: paths for stem, paths in earlier.items() if owners.get(folded(stem))}
    inputs.protect(path for paths in earlier.values() for path in paths)
    for stem, paths in earlier.items():
        digests = [digest for item in owners[folded(stem)] for digest in item.digests()]
        for path in paths:
            outputs.check(path, digests)
    return earlier


def _commit(
    outputs: Outputs,
    inputs: Inputs,
    earlier: dict[str, list[Path]],
    format: Format,
    item: Input,
    value: tuple[Pages, str],
) -> Pages:
    """Give an input's staged crops their names, and remove those of an earlier run that found more."""
    (pages, digest), stem, numbers = value, inputs.stem(item), itertools.count(1)
    names = {staged: f"{stem}-{next(numbers)}.{format}" for _, crops in pages for staged in crops}
    for staged, name in names.items():
        outputs.commit(outputs.staging.folder / staged, outputs.folder / name, [digest])
    for path in set(earlier.get(stem, ())) - {outputs.folder / name for name in names.values()}:
        outputs.remove(path)
    return [(page, [names[staged] for staged in crops]) for page, crops in pages]


@dataclass(frozen=True)
class _Framing:
    margin: float
    size: tuple[int, int] | None
    eyes: list[int]
    mouth: list[int]  # only with a preset

    @classmethod
    def of(cls, detector: Detector, margin: float, size: Size, align: bool, preset: Preset | None) -> _Framing:
        if not 0 <= margin <= 10:
            raise GradetError(f"margin is a share of the box, from 0 to 10, not {margin!r}")
        if preset not in (None, *get_args(Preset)):
            raise GradetError(f"the preset is one of {', '.join(get_args(Preset))}, not {preset!r}")
        if preset and margin != MARGIN:
            raise GradetError(f"the {preset} preset sets the margin itself; leave one of them out")
        size = _ARCFACE_SIDE if preset and size is None else size
        sides = None if size is None else np.resize(size, 2)
        if sides is not None and not (sides.dtype.kind == "i" and 1 <= sides.min() <= sides.max() <= _MAX_SIDE):
            raise GradetError(f"size is one or two whole numbers of pixels, from 1 to {_MAX_SIDE}, not {size!r}")
        names = list(enumerate(name.lower() for name in detector.keypoint_names))
        eyes = [index for index, name in names if "eye" in name and (align or preset)]
        mouth = [index for index, name in names if "mouth" in name and preset]
        if preset and not (len(eyes) == 2 and mouth):
            raise GradetError(f'the {preset} preset needs a model with two "eye" keypoints and a "mouth", as face has')
        if align and len(eyes) != 2:
            raise GradetError('aligning needs a model with two keypoints that have "eye" in their names; leave it out')
        return cls(margin, None if sides is None else (int(sides[0]), int(sides[1])), eyes, mouth)

    def cut(self, picture: Image.Image, found: Detection) -> Image.Image:
        if self.mouth and self.size:
            centre, step, angle = _fit_arcface(found.keypoints[self.eyes], found.keypoints[self.mouth].mean(0))
            return _resampled(picture, centre, np.array(self.size), step * _ARCFACE_SIDE / self.size[1], angle)
        centre, sides = (found.xyxy[:2] + found.xyxy[2:]) / 2, found.xywh[2:].clip(1) * (1 + 2 * self.margin)
        angle = found.angle
        if self.eyes:
            across, down = np.subtract(*found.keypoints[self.eyes])
            angle += (math.degrees(math.atan2(-down, across)) - angle + 90) % 180 - 90  # whichever eye comes first
        if not angle and not self.size:
            edges = np.hstack([np.floor(centre - sides / 2).clip(0), np.ceil(centre + sides / 2).clip(0, picture.size)])
            return picture.crop(tuple(edges.astype(int).tolist()))
        size = np.array(self.size or np.ceil(sides), int)
        return _resampled(picture, centre, size, float((sides / size).max()), angle)


def _fit_arcface(eyes: np.ndarray, mouth: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The centre, step and angle of the crop that has these points nearest to ArcFace's, by least squares."""
    first, second, lips = np.vstack([eyes, mouth]) @ [1, 1j]
    if ((second - first).conjugate() * (lips - first)).imag < 0:  # whichever eye comes first, nothing is mirrored
        first, second = second, first
    # In complex numbers, a turn and a scaling are one factor. The mouth stands for both of its corners.
    points, wanted = np.array([first, second, lips, lips]), np.r_[_ARCFACE[:2], [_ARCFACE[2:].mean()] * 2]
    factor = np.vdot(points - points.mean(), wanted) / max(4 * points.var(), 1e-9) or 1
    centre = points.mean() - wanted.mean() / factor
    return np.array([centre.real, centre.imag]), 1 / abs(factor), math.degrees(np.angle(factor))


def _resampled(picture: Image.Image, centre: np.ndarray, size: np.ndarray, step: float, angle: float) -> Image.Image:
    """A crop whose pixels lie `step` apart in the picture."""
    # A transform does not smooth what it shrinks, so it only turns, and `resize` does the rest.
    whole = np.ceil(size * max(step, 1)).astype(int)
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    turn = np.array([[cos, sin], [-sin, cos]]) * (size * step / whole)
    matrix = np.column_stack([turn, centre - turn @ whole / 2]).ravel().tolist()
    turned = picture.transform(tuple(whole.tolist()), Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)
    return turned.resize(tuple(size.tolist()), Image.Resampling.LANCZOS)


@dataclass(frozen=True)
class _Job:
    detector: Detector
    options: dict[str, Any]
    staging: Staging
    format: Format

    def __call__(self, item: Input) -> tuple[Pages, str]:
        source = item.source()
        return [(page, self._stage(item, pixels)) for page, pixels in read_pages(source, item.file)], input_digest(
            source
        )

    def _stage(self, item: Input, pixels: np.ndarray) -> list[str]:
        names = []
        for crop in crop_image(self.detector, pixels, **self.options):
            write_image(crop, staged := self.staging.path(f"{item.name}.{self.format}"))
            names.append(staged.name)
        return names
