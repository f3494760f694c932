"""Hiding faces, or a model's other objects, in pictures and videos."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
from PIL import Image

from gradet.detections import Detections
from gradet.detector import Detector
from gradet.engine.threads import cores
from gradet.errors import GradetError
from gradet.files import UNFINISHED, StrPath, check_distinct
from gradet.images import ImageSource, read_image
from gradet.images.covering import Style, cover
from gradet.images.finding import is_media_name, is_video_name
from gradet.images.rewriting import Page, read_document
from gradet.images.writing import viewable_name
from gradet.tasks.batch.inputs import Input, Inputs
from gradet.tasks.batch.journal import Run, journalled
from gradet.tasks.batch.manifest import input_digest
from gradet.tasks.batch.outputs import Outputs, Staging, output_folder, staged_file
from gradet.tasks.high_recall import HighRecallSearch
from gradet.tasks.options import fingerprint
from gradet.tasks.video import check_video_extra, check_video_target, search_frames
from gradet.video.tracking import FrameResult, track

MARGIN = 0.3
_MAX_GAP, _HOLD = 1.0, 0.5  # seconds
_DRIFT = 0.6  # more margin for each second since an object was seen


class Covered(NamedTuple):
    """What was hidden in one file. In a video or animation, a track counts once.

    Attributes:
        found: objects that reached the model's own threshold.
        doubtful: other places, covered to be safe.
    """

    file: str
    found: int = 0
    doubtful: int = 0
    error: str | None = None


def blur_image(
    detector: Detector,
    image: ImageSource,
    *,
    style: Style = "blur",
    margin: float = MARGIN,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    rotation: float = 180,
) -> Image.Image:
    """A new upright, 8-bit picture with the objects covered.

    Args:
        style: "blur", "pixelate" or "fill".
        margin: how much is covered past each side of a box, as a share of the box.
        min_size: the smallest object, in pixels. By default 14, which is less than for `Detector.detect`.
        max_size: the largest object. By default, one that fills the frame.
        threshold: the lowest score to cover. By default it rises with the area that a false alarm would cost.
        rotation: how many degrees either way an object may be turned.
    """
    page = Page(Image.fromarray(read_image(image)))
    blur = Blur.of(
        detector, style, margin, min_size=min_size, max_size=max_size, threshold=threshold, rotation=rotation
    )
    blur.pages([page], None)
    return page.image()


def blur_file(
    detector: Detector,
    source: StrPath,
    target: StrPath,
    *,
    style: Style = "blur",
    margin: float = MARGIN,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    rotation: float = 180,
    overwrite: bool = False,
) -> Covered:
    """Write a copy of a picture or video with the objects covered, and without previews or location.

    A picture keeps its format, and so its suffix. The other options are those of `blur_image`.

    Args:
        overwrite: whether to replace a file that is not this job's own, unchanged copy of the same source.
    """
    check_distinct(source, target)
    name = os.fspath(source)
    if is_video_name(name):
        check_video_target(source, target)
    elif len({Image.registered_extensions().get(Path(path).suffix.lower()) for path in (source, target)}) > 1:
        raise GradetError(f"{target}: the copy has the format of {name}, so give it the same suffix")
    blur = Blur.of(
        detector, style, margin, min_size=min_size, max_size=max_size, threshold=threshold, rotation=rotation
    )
    settings = ["blur", fingerprint(detector), style, margin, min_size, max_size, threshold, rotation]
    with staged_file(target, settings, overwrite, media=[Path(source)]) as staged:
        return Covered(name, *blur.file(name, name, staged))


def blur_files(
    detector: Detector,
    sources: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    style: Style = "blur",
    margin: float = MARGIN,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    rotation: float = 180,
    overwrite: bool = False,
    executor: Executor | str | None = None,
    workers: int | None = None,
    resume: bool = False,
    progress: bool = False,
    on_error: Callable[[str], None] | None = None,
) -> list[Covered]:
    """`blur_file` for many pictures and videos. A file that fails gets no copy.

    Args:
        sources: files, folders, globs and URLs.
        output: a folder for the copies.
        overwrite: whether to replace files that are not this job's own, unchanged output from the same input.
        executor: where the work goes: an `Executor`, a Dask scheduler's address, or "processes", which large batches
            then use. By default, threads.
        workers: how many files are worked on at once. By default, one a core.
        resume: whether to finish an interrupted run that had the same output.
        progress: whether to show a bar on stderr.
        on_error: called with the message of each file that fails, as it fails.
    """
    inputs, run = Inputs(sources, is_media_name, [output]), Run(executor, workers, resume, progress, on_error)
    blur = Blur.of(
        detector, style, margin, min_size=min_size, max_size=max_size, threshold=threshold, rotation=rotation
    )
    inputs.protect(Path(output, _copy_name(item)) for item in inputs if not item.fault)
    settings = ["blur", fingerprint(detector), style, margin, min_size, max_size, threshold, rotation]
    # Version 0.2.0 did not record the model. Taking another's copies for this one's would uncover faces.
    with output_folder(output, settings, overwrite, "blur" if detector.classes == ("face",) else "") as outputs:
        for item in inputs:
            if not item.fault:
                outputs.check(outputs.folder / _copy_name(item), item.digests(), item)
        job = _Job(blur, outputs.staging, run.video_options(inputs), len(inputs) == 1)
        with journalled(job, inputs, run, outputs.folder / UNFINISHED, settings, partial(_commit, outputs)) as outcomes:
            return [
                Covered(item.file, *counts) if counts else Covered(item.file, error=error)
                for item, counts, error in outcomes
            ]


@dataclass(frozen=True)
class Blur:
    """What to cover, and how."""

    search: HighRecallSearch
    style: Style
    margin: float

    @classmethod
    def of(cls, detector: Detector, style: Style = "blur", margin: float = MARGIN, **search: Any) -> "Blur":
        if style not in get_args(Style):
            raise GradetError(f"the style is one of {', '.join(get_args(Style))}, not {style!r}")
        if not 0 <= margin <= 10:
            raise GradetError(f"margin is a share of the box, from 0 to 10, not {margin!r}")
        return cls(HighRecallSearch(detector, **search), style, margin)

    def file(
        self, source: str | bytes, name: str, target: Path, threads: int | None = None, progress: bool = False
    ) -> tuple[int, int]:
        if is_video_name(target):
            return self._count(self._video(source, name, target, threads or cores(), progress))
        document = read_document(source, name)
        counts = self.pages(document.pages, threads)
        document.save(target)
        return counts

    def pages(self, pages: list[Page], threads: int | None) -> tuple[int, int]:
        """Cover the pages in place. Returns the numbers of found and of doubtful objects, as `file` does."""
        # The frames of an animation are tracked like a video's; pages lie too far apart in time for that.
        times = np.cumsum([0] + [page.milliseconds / 1000 or 10 * _MAX_GAP for page in pages]).tolist()
        found = [self.search(*page.views(), threads=threads) for page in pages]
        if any(page.milliseconds for page in pages):
            results = list(track(zip(times, [(0, 0)] * len(pages), found, strict=False), _MAX_GAP, _HOLD))
            corners, counts = [self.corners(each.detections, each.unseen) for each in results], self._count(results)
        else:
            corners = [self.corners(each) for each in found]
            counts = self._split(np.concatenate([self.search.certainty(each) for each in found]))
        for page, boxes in zip(pages, corners, strict=True):
            for channel, black in enumerate(page.blacks):
                cover(page.values[..., channel], boxes, self.style, black)
        return counts

    def _video(
        self, source: str | bytes, name: str, target: Path, threads: int, progress: bool
    ) -> Iterator[FrameResult]:
        check_video_extra(name)
        from gradet.video.reading import open_video
        from gradet.video.writing import planes, rewrite

        with (
            open_video(source, name, threads) as ahead,
            open_video(source, name, threads) as video,
            closing(search_frames(ahead, lambda pixels: self.search(read_image(pixels)), progress)) as frames,
            closing(rewrite(video, target)) as canvases,
        ):
            for result, canvas in zip(track(frames, _MAX_GAP, _HOLD), canvases, strict=True):
                corners = self.corners(result.detections, result.unseen) / (result.width, result.height)
                for plane, black in planes(video, canvas):
                    cover(plane, corners * plane.shape[::-1], self.style, black)
                yield result

    def corners(self, found: Detections, unseen: np.ndarray | float = 0.0) -> np.ndarray:
        """(N, 4, 2) corners of the covers."""
        corners = found.corners
        centres, growth = corners.mean(1, keepdims=True), 1 + 2 * (self.margin + _DRIFT * np.asarray(unseen))
        return centres + (corners - centres) * growth.reshape(-1, 1, 1)

    def _count(self, results: Iterable[FrameResult]) -> tuple[int, int]:
        best: dict[int, float] = {}
        for result in results:
            for number, score in zip(result.tracks.tolist(), self.search.certainty(result.detections), strict=True):
                best[number] = max(score, best.get(number, 0))
        return self._split(np.array(list(best.values())))

    def _split(self, scores: np.ndarray) -> tuple[int, int]:
        found = int((scores >= self.search.detector.threshold).sum())
        return found, len(scores) - found


@dataclass(frozen=True)
class _Job:
    blur: Blur
    staging: Staging
    video: dict[str, Any]
    alone: bool

    def __call__(self, item: Input) -> tuple[tuple[int, int], str, str]:
        options = self.video if self.alone or is_video_name(item.name) else {"threads": 1}
        source, staged = item.source(), self.staging.path(_copy_name(item))
        return self.blur.file(source, item.file, staged, **options), staged.name, input_digest(source)


def _commit(outputs: Outputs, item: Input, value: tuple[tuple[int, int], str, str]) -> tuple[int, int]:
    counts, staged, digest = value
    outputs.commit(outputs.staging.folder / staged, outputs.folder / _copy_name(item), [digest], item)
    return counts


def _copy_name(item: Input) -> str:
    return viewable_name(item.name) if is_video_name(item.name) else item.name
