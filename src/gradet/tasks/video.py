"""Detection in a video."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from gradet.detections import Detections
from gradet.engine.threads import cores
from gradet.errors import GradetError, needs_extra
from gradet.files import StrPath, check_distinct
from gradet.images.finding import WRITTEN_VIDEO_SUFFIXES
from gradet.tasks.batch.journal import progress_bar
from gradet.tasks.batch.outputs import staged_file
from gradet.tasks.options import fingerprint, search_options
from gradet.video.tracking import FrameResult, track

if TYPE_CHECKING:
    from gradet.detector import Detector, Effort
    from gradet.video.reading import Video

Found = TypeVar("Found")

MAX_GAP = 0.5  # seconds


def detect_video(
    detector: "Detector",
    source: StrPath | bytes,
    *,
    draw: StrPath | None = None,
    overwrite: bool = False,
    max_gap: float = MAX_GAP,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: "Effort" = "best",
    rotation: float = 0,
    threads: int | None = None,
    progress: bool = False,
    name: str | None = None,
) -> Generator[FrameResult, None, None]:
    """Yield the tracked objects of every frame, in the pixels of the frame as it is shown.

    The search options are those of `Detector.detect`.

    Args:
        draw: a video file to write with the boxes drawn in. It appears once the last frame has been yielded.
        overwrite: whether to replace a file that is not this job's own, unchanged drawing of the same video.
        max_gap: for how many seconds an object may be missed and still keep its track, with its boxes filled in.
        threads: how many frames are worked on at once. By default, one a core.
        progress: whether to show a bar on stderr.
        name: what errors call the source.
    """
    if not 0 <= max_gap <= 60:
        raise GradetError(f"max_gap must be from 0 to 60 seconds, not {max_gap!r}")
    options = search_options(min_size, max_size, threshold, effort, rotation, threads=1)
    with ExitStack() as stack:
        if draw:
            check_video_target(source, draw)
            settings = ["detect_video", fingerprint(detector), options, max_gap]
            draw = stack.enter_context(staged_file(draw, settings, overwrite, media=[source]))
        yield from track_video(partial(detector.detect, **options), source, name, draw, threads, progress, max_gap)


def track_video(
    find: Callable[[np.ndarray], Detections],
    source: StrPath | bytes,
    name: str | None,
    draw: StrPath | None,
    threads: int | None,
    progress: bool,
    max_gap: float = MAX_GAP,
) -> Iterator[FrameResult]:
    """`detect_video` for a caller that has checked the options and staged the drawing."""
    check_video_extra(name or "a video")
    from gradet.video.reading import open_video

    threads = threads or cores()
    with open_video(source, name, threads) as video, closing(search_frames(video, find, progress)) as frames:
        results = track(frames, max_gap)
        if not draw:
            yield from results
            return
        from gradet.video.writing import paint, rewrite

        # Tracking looks ahead. Decoding twice costs less than holding those frames.
        with open_video(source, name, threads) as again, closing(rewrite(again, draw)) as canvases:
            for result, canvas in zip(results, canvases, strict=True):
                if len(found := result.detections):
                    labels = [f"{label} #{number}" for label, number in zip(found.labels, result.tracks, strict=True)]
                    named = Detections(found.xyxy, found.scores, labels, found.keypoints, found.angles)
                    paint(again, canvas, np.asarray(named.draw(again.pixels(canvas))))
                yield result


def search_frames(
    video: "Video", find: Callable[[np.ndarray], Found], progress: bool
) -> Generator[tuple[float, tuple[int, int], Found], None, None]:
    """Each frame's time, size and detections, in order. Frames are searched on threads while the next are decoded."""

    def searched() -> Iterator[tuple[float, tuple[int, int], Future]]:
        ahead: deque[tuple[float, tuple[int, int], Future]] = deque()
        for frame in video.frames():
            pixels = video.pixels(frame)
            ahead.append((frame.time, (pixels.shape[1], pixels.shape[0]), pool.submit(find, pixels)))
            if len(ahead) > video.threads:
                yield ahead.popleft()
        yield from ahead

    total = video.stream.frames or round(video.seconds * video.rate)
    with ThreadPoolExecutor(video.threads) as pool, progress_bar(total, progress, "frames") as advance:
        for time, size, future in searched():
            yield time, size, future.result()
            advance()


def check_video_extra(name: str) -> None:
    if not find_spec("av"):
        raise GradetError(needs_extra(f"reading {name}", "video", "av"))


def check_video_target(source: StrPath | bytes, target: StrPath) -> None:
    """Refuse a file that a video cannot be written to."""
    check_distinct(source, target)
    if Path(target).suffix.lower() not in WRITTEN_VIDEO_SUFFIXES:
        raise GradetError(f"{target}: a video's name must end in one of {', '.join(WRITTEN_VIDEO_SUFFIXES)}")
