"""Hiding faces, or a model's other objects, in pictures and videos."""

import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from gradet.engine.threads import cores
from gradet.errors import GradetError
from gradet.files import UNFINISHED, StrPath, as_paths, check_distinct
from gradet.images import ImageSource, read_image
from gradet.images.covering import Style
from gradet.images.finding import is_media_name, is_video_name
from gradet.images.rewriting import Page
from gradet.images.writing import viewable_name
from gradet.labels import LabelSource
from gradet.tasks.batch.inputs import Input, Inputs
from gradet.tasks.batch.journal import Run, journalled
from gradet.tasks.batch.manifest import input_digest
from gradet.tasks.batch.outputs import Outputs, Staging, output_folder
from gradet.tasks.batch.urls import is_url, without_secrets
from gradet.tasks.corrections import Corrections, Regions
from gradet.tasks.covers import Blur, Counts, Covers, Detectors, Tally
from gradet.tasks.live import RATE, TIMEOUT, Live, VideoSource, as_live, live_target, recorded, sole_live, sole_video
from gradet.tasks.video import check_seconds, check_video_target, staged_video, video_file

MARGIN = 0.3
DELAY = 0.5  # seconds


class Covered(NamedTuple):
    """What was hidden in one file. In a video or animation, a track counts once.

    Attributes:
        found: objects that reached the model's own threshold.
        doubtful: other places, covered to be safe.
        added: regions that `boxes` gave.
        kept: objects that `keep` left.
    """

    file: str
    found: int = 0
    doubtful: int = 0
    error: str | None = None
    added: int = 0
    kept: int = 0


class BlurredFrame(NamedTuple):
    """One frame of a live source, with its objects covered. `frame`, `time` and `dropped` are as for `detect_video`.

    Attributes:
        pixels: a new uint8 array, (H, W, 3) in RGB, or (H, W) for a grey picture.
        tracks: (N,) for each cover, a number that stays with its object.
    """

    frame: int
    time: float
    pixels: np.ndarray
    covers: Covers
    tracks: np.ndarray
    dropped: int


def find_covers(
    detector: Detectors,
    image: ImageSource,
    *,
    margin: float = MARGIN,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    rotation: float = 180,
    keep: ArrayLike | None = None,
    threads: int | None = None,
) -> Covers:
    """What `blur_image` would cover with the same options, best first. Nothing is changed or written."""
    blur = Blur.of(detector, "fill", margin, min_size, max_size, threshold, rotation)
    return blur.covers(blur.find(read_image(image), threads=threads), Regions.of(keep, "keep").xyxy)


def blur_image(
    detector: Detectors,
    image: ImageSource,
    *,
    style: Style = "blur",
    margin: float = MARGIN,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    rotation: float = 180,
    boxes: ArrayLike | None = None,
    keep: ArrayLike | None = None,
) -> Image.Image:
    """A new upright, 8-bit picture with the objects covered.

    Args:
        detector: a model, or several, whose objects are all covered.
        style: "blur", "pixelate" or "fill".
        margin: how much is covered past each side of a box, as a share of the box. Doubtful boxes get less.
        min_size: the smallest object, in pixels. By default it is less than for `Detector.detect`.
        max_size: the largest object. By default, one that fills the frame.
        threshold: the lowest score to cover. By default, far less than the model's own.
        rotation: how many degrees either way an object may be turned.
        boxes: (N, 4) left, top, right and bottom of further regions to cover, exactly as they are given.
        keep: (N, 4) regions to leave, along with the objects that lie mostly in them.
    """
    page = Page(Image.fromarray(read_image(image)))
    blur = Blur.of(detector, style, margin, min_size, max_size, threshold, rotation)
    blur.pages([page], Regions.of(boxes, "boxes"), Regions.of(keep, "keep"), None)
    return page.image()


def blur_frames(
    detector: Detectors,
    source: VideoSource,
    *,
    style: Style = "blur",
    margin: float = MARGIN,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    rotation: float = 180,
    delay: float = DELAY,
    rate: float = RATE,
    timeout: float = TIMEOUT,
    threads: int | None = None,
) -> Generator[BlurredFrame]:
    """Yield the frames of a live source with the objects covered along their tracks.

    The other options are those of `blur_image`.

    Args:
        source: any iterable of pictures, a camera's number, a stream's address, an open pipe, or "-" for stdin.
        delay: for how many seconds of video a frame is held, so that a cover can start before its object is sure.
        rate: the frames a second of an iterable of pictures.
        timeout: for how many seconds a camera or stream may send no picture.
    """
    check_seconds(delay=delay)
    blur = Blur.of(detector, style, margin, min_size, max_size, threshold, rotation)
    if not (live := as_live(source, rate, timeout)):
        raise GradetError('the source is a file; give it to `blur_file`, or open it with open(path, "rb")')
    with closing(blur.live(live, delay, threads or cores(), Tally())) as frames:
        for frame, covers, tracks in frames:
            yield BlurredFrame(frame.number, frame.time, frame.pixels, covers, tracks, frame.dropped)


def blur_file(
    detector: Detectors,
    source: VideoSource | Live,
    target: StrPath,
    *,
    style: Style = "blur",
    margin: float = MARGIN,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    rotation: float = 180,
    boxes: LabelSource | None = None,
    keep: LabelSource | None = None,
    overwrite: bool = False,
    delay: float = DELAY,
    rate: float = RATE,
    timeout: float = TIMEOUT,
    threads: int | None = None,
) -> Covered:
    """Write a copy of a picture or video with the objects covered, and without previews or location.

    A picture keeps its format, and so its suffix. The other options are those of `blur_image` and `blur_frames`.

    Args:
        source: a file, or a live source, whose copy is written as it goes.
        target: a file, or "-" for a video on stdout.
        boxes: labels, in any format, of further regions to cover.
        keep: labels of regions to leave. In a video, the object in one is left along its whole track.
        overwrite: whether to replace a file that is not this job's own, unchanged copy of the same source.
    """
    check_distinct(source, target)
    blur = Blur.of(detector, style, margin, min_size, max_size, threshold, rotation)
    if live := as_live(source, rate, timeout):
        if boxes is not None or keep is not None:
            raise GradetError(f"{live.name} is live, but boxes and keep are drawn on a file; record it first")
        return _record(blur, live, target, overwrite, delay, threads or cores())
    if not isinstance(source, str | os.PathLike):
        raise GradetError("give the path of the file to blur, not its bytes")
    name = without_secrets(os.fspath(source)) if is_url(os.fspath(source)) else os.fspath(source)
    if is_video_name(name):
        check_video_target(source, target)
    elif len({Image.registered_extensions().get(Path(path).suffix.lower()) for path in (name, target)}) > 1:
        raise GradetError(f"{target}: the copy has the format of {name}, so give it the same suffix")
    file = video_file(source)[0]
    added, kept, labels = _corrections(boxes, keep, [name], Path(target).parent)
    with staged_video(
        target, blur.settings(), overwrite, [Path(file) if isinstance(file, str) else file, *labels]
    ) as staged:
        return _covered(name, blur.file(file, name, staged, added.of(file), kept.of(file), threads))


def _record(blur: Blur, live: Live, target: StrPath, overwrite: bool, delay: float, threads: int) -> Covered:
    check_seconds(delay=delay)
    check_video_target(None, target)
    tally = Tally()
    with (
        recorded(target, live.name, overwrite, threads) as write,
        closing(blur.live(live, delay, threads, tally)) as frames,
    ):
        for frame, _, _ in frames:
            write(frame)
    return _covered(live.name, tally.counts(Regions()))


def blur_files(
    detector: Detectors,
    sources: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    style: Style = "blur",
    margin: float = MARGIN,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    rotation: float = 180,
    boxes: LabelSource | None = None,
    keep: LabelSource | None = None,
    overwrite: bool = False,
    delay: float = DELAY,
    timeout: float = TIMEOUT,
    executor: Executor | str | None = None,
    workers: int | None = None,
    resume: bool = False,
    progress: bool = False,
    on_error: Callable[[str], None] | None = None,
) -> list[Covered]:
    """`blur_file` for many pictures and videos. A file that fails gets no copy.

    Args:
        sources: files, folders, globs and URLs, or one live source.
        output: a folder for the copies, or "-" for one video's on stdout. For a live source, also a video's name.
        overwrite: whether to replace files that are not this job's own, unchanged output from the same input.
        executor: where the work goes: an `Executor`, a Dask scheduler's address, or "processes", which large batches
            then use. By default, threads.
        workers: how many files are worked on at once. By default, one a core.
        resume: whether to finish an interrupted run that had the same output.
        progress: whether to show a bar on stderr.
        on_error: called with the message of each file that fails, as it fails.
    """
    sources, run = as_paths(sources), Run(executor, workers, resume, progress, on_error)
    blur = Blur.of(detector, style, margin, min_size, max_size, threshold, rotation)
    if (live := sole_live(sources, timeout, run)) or str(output) == "-":
        source, target = (live, live_target(output, live)) if live else (sole_video(sources), output)
        options: dict[str, Any] = dict(
            zip(("min_size", "max_size", "threshold", "rotation"), blur.options, strict=True)
        )
        options |= {"boxes": boxes, "keep": keep, "overwrite": overwrite, "delay": delay, "threads": workers}
        return [blur_file(blur.detectors, source, target, style=style, margin=margin, **options)]
    inputs = Inputs(sources, is_media_name, [output])
    inputs.protect(Path(output, _copy_name(item)) for item in inputs if not item.fault)
    added, kept, labels = _corrections(boxes, keep, [item.location for item in inputs], Path(output))
    digests, settings = list(map(input_digest, labels)), blur.settings()
    # Version 0.2.0 did not record the model. Taking another's copies for this one's would uncover faces.
    old_command = "blur" * all(each.classes == ("face",) for each in blur.detectors)
    with output_folder(output, settings, overwrite, old_command) as outputs:
        for item in inputs:
            if not item.fault:
                outputs.check(outputs.folder / _copy_name(item), chain(item.digests(), digests), item)
        job = _Job(blur, added, kept, outputs.staging, run.video_options(inputs), len(inputs) == 1)
        resumable = [*settings, added.digest, kept.digest] if labels else settings
        commit = partial(_commit, outputs, digests)
        with journalled(job, inputs, run, outputs.folder / UNFINISHED, resumable, commit) as outcomes:
            return [
                _covered(item.file, counts) if counts else Covered(item.file, error=error)
                for item, counts, error in outcomes
            ]


def _covered(file: str, counts: Counts) -> Covered:
    found, doubtful, added, kept = counts
    return Covered(file, found, doubtful, None, added, kept)


def _corrections(
    boxes: LabelSource | None, keep: LabelSource | None, files: list[str], folder: Path
) -> tuple[Corrections, Corrections, list[bytes]]:
    """Both sets of labels, and what an output in `folder` has as its inputs beside the picture."""
    added, kept = Corrections.read(boxes), Corrections.read(keep)
    for each in (added, kept):
        each.check(files)
    return added, kept, [each.encode() for each in added.inputs("boxes", folder) + kept.inputs("keep", folder)]


@dataclass(frozen=True)
class _Job:
    blur: Blur
    added: Corrections
    kept: Corrections
    staging: Staging
    video: dict[str, Any]
    alone: bool

    def __call__(self, item: Input) -> tuple[Counts, str, str]:
        options = self.video if self.alone or is_video_name(item.name) else {"threads": 1}
        source, staged = item.source(), self.staging.path(_copy_name(item))
        counts = self.blur.file(source, item.file, staged, self.added.of(source), self.kept.of(source), **options)
        return counts, staged.name, input_digest(source)


def _commit(outputs: Outputs, labels: list[str], item: Input, value: tuple[Counts, str, str]) -> Counts:
    counts, staged, digest = value
    outputs.commit(outputs.staging.folder / staged, outputs.folder / _copy_name(item), [digest, *labels], item)
    return counts


def _copy_name(item: Input) -> str:
    return viewable_name(item.name) if is_video_name(item.name) else item.name
