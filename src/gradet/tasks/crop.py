"""Cutting detections out as pictures of their own."""

import math
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np
from PIL import Image

from gradet.detections import Detection
from gradet.errors import GradetError
from gradet.files import UNFINISHED, StrPath
from gradet.images import ImageSource, read_image
from gradet.images.writing import write_image
from gradet.tasks.batch.inputs import Input, Inputs, make_output_folder, output_path
from gradet.tasks.batch.journal import Run, journalled
from gradet.tasks.detect import batch_options, fingerprint, search_options

if TYPE_CHECKING:
    from gradet.detector import Detector, Effort

Size = int | tuple[int, int] | None
Format = Literal["jpg", "png", "webp"]

MARGIN = 0.2
_MAX_SIDE = 8192
_CROP_NAME = re.compile(rf"(.*)-\d+\.({'|'.join(get_args(Format))})", re.DOTALL)


class Cropped(NamedTuple):
    """The crops written for one file, best first, or the reason why it could not be read."""

    file: str
    crops: Sequence[Path] = ()
    error: str | None = None


def crop_image(
    detector: "Detector",
    image: ImageSource,
    *,
    margin: float = MARGIN,
    size: Size = None,
    align: bool = False,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: "Effort" = "best",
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
    """
    framing, pixels = _Framing.of(detector, margin, size, align), read_image(image)
    found = detector.detect(pixels, **search_options(min_size, max_size, threshold, effort, rotation, threads))
    picture = Image.fromarray(pixels) if len(found) else None
    return [framing.cut(picture, each) for each in found if picture]


def crop_files(
    detector: "Detector",
    sources: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    margin: float = MARGIN,
    size: Size = None,
    align: bool = False,
    format: Format = "jpg",
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: "Effort" = "best",
    rotation: float = 0,
    threads: int | None = None,
    executor: Executor | str | None = None,
    workers: int | None = None,
    resume: bool = False,
    progress: bool = False,
    on_error: Callable[[str], None] | None = None,
) -> list[Cropped]:
    """`crop_image` for many pictures. The crops of a.jpg are a-1.jpg, a-2.jpg and so on.

    Args:
        sources: files, folders, globs and URLs.
        output: a folder for the crops.
        format: the crops' file format.
        executor: where the work goes: an `Executor`, a Dask scheduler's address, or "processes", which large batches
            then use. By default, threads.
        workers: how many files are worked on at once. By default, one a core.
        resume: whether to finish an interrupted run that had the same output.
        progress: whether to show a bar on stderr.
        on_error: called with the message of each file that fails, as it fails.
    """
    inputs, run = Inputs(sources, outputs=[output]), Run(executor, workers, resume, progress, on_error)
    options = search_options(min_size, max_size, threshold, effort, rotation, threads)
    _Framing.of(detector, margin, size, align)
    if format not in get_args(Format):
        raise GradetError(f"the format is one of {', '.join(get_args(Format))}, not {format!r}")
    options = batch_options(detector, inputs, options) | {"margin": margin, "size": size, "align": align}
    inputs.protect(Path(output, f"{inputs.stem(item)}-1.{format}") for item in inputs if not item.fault)
    _check_no_crops(Path(output), inputs, run)
    whole_names = frozenset(item.name for item in inputs if inputs.stem(item) == item.name)
    job = _Job(detector, options, make_output_folder(output), format, whole_names)
    settings = ["crop", fingerprint(detector), options | {"threads": None}, format]
    with journalled(job, inputs, run, job.folder / UNFINISHED, settings) as outcomes:
        return [Cropped(item.file, [Path(output, name) for name in names or ()], why) for item, names, why in outcomes]


def _check_no_crops(folder: Path, inputs: Inputs, run: Run) -> None:
    """How many crops a picture has is not known beforehand, so no file may have the name of any."""
    stems = {inputs.stem(item).casefold() for item in inputs}
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*-*"))
    taken = [folder / name for name in names if (match := _CROP_NAME.fullmatch(name)) and match[1].casefold() in stems]
    inputs.protect(taken)
    if taken and not (run.resume and (folder / UNFINISHED).exists()):
        raise GradetError(f"{taken[0]} would be overwritten or pass for a new crop; choose an empty output folder")


@dataclass(frozen=True)
class _Framing:
    margin: float
    size: tuple[int, int] | None
    eyes: list[int]

    @classmethod
    def of(cls, detector: "Detector", margin: float, size: Size, align: bool) -> "_Framing":
        if not 0 <= margin <= 10:
            raise GradetError(f"margin is a share of the box, from 0 to 10, not {margin!r}")
        sides = None if size is None else np.resize(size, 2)
        if sides is not None and not (sides.dtype.kind == "i" and 1 <= sides.min() <= sides.max() <= _MAX_SIDE):
            raise GradetError(f"size is one or two whole numbers of pixels, from 1 to {_MAX_SIDE}, not {size!r}")
        eyes = [index for index, name in enumerate(detector.keypoint_names) if "eye" in name.lower()] * align
        if align and len(eyes) != 2:
            raise GradetError('aligning needs a model with two keypoints that have "eye" in their names; leave it out')
        return cls(margin, None if sides is None else (int(sides[0]), int(sides[1])), eyes)

    def cut(self, picture: Image.Image, found: Detection) -> Image.Image:
        centre, sides = (found.xyxy[:2] + found.xyxy[2:]) / 2, found.xywh[2:].clip(1) * (1 + 2 * self.margin)
        angle = found.angle
        if self.eyes:
            across, down = np.subtract(*found.keypoints[self.eyes])
            angle += (math.degrees(math.atan2(-down, across)) - angle + 90) % 180 - 90  # whichever eye comes first
        if not angle and not self.size:
            edges = np.hstack([np.floor(centre - sides / 2).clip(0), np.ceil(centre + sides / 2).clip(0, picture.size)])
            return picture.crop(tuple(edges.astype(int).tolist()))
        size = np.array(self.size or np.ceil(sides), int)
        step = float((sides / size).max())
        # A transform does not smooth what it shrinks, so it only turns, and `resize` does the rest.
        whole = np.ceil(size * max(step, 1)).astype(int)
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        turn = np.array([[cos, sin], [-sin, cos]]) * (size * step / whole)
        matrix = np.column_stack([turn, centre - turn @ whole / 2]).ravel().tolist()
        turned = picture.transform(tuple(whole.tolist()), Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)
        return turned.resize(tuple(size.tolist()), Image.Resampling.LANCZOS)


@dataclass(frozen=True)
class _Job:
    detector: "Detector"
    options: dict[str, Any]
    folder: Path
    format: Format
    whole_names: frozenset[str]  # which keep their suffix, since another input has the same stem

    def __call__(self, item: Input) -> list[str]:
        crops = crop_image(self.detector, read_image(item.source(), item.file), **self.options)
        stem = item.name if item.name in self.whole_names else posixpath.splitext(item.name)[0]
        names = [f"{stem}-{number}.{self.format}" for number in range(1, len(crops) + 1)]
        for crop, name in zip(crops, names, strict=True):
            write_image(crop, output_path(self.folder, name))
        return names
