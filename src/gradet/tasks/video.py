"""Detection in a video."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gradet.detections import Detections
from gradet.engine.threads import cores
from gradet.errors import GradetError, needs_extra
from gradet.files import StrPath, check_distinct
from gradet.images.finding import WRITTEN_VIDEO_SUFFIXES
from gradet.tasks.batch.journal import progress_bar
from gradet.tasks.detect import search_options
from gradet.video.tracking import FrameResult, track

if TYPE_CHECKING:
    from gradet.detector import Detector, Effort
    from gradet.video.reading import Video


def detect_video(
    detector: "Detector",
    source: StrPath | bytes,
    *,
    draw: StrPath | None = None,
    max_gap: float = 0.5,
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
        max_gap: for how many seconds an object may be missed and still keep its track, with its boxes filled in.
        threads: how many frames are worked on at once. By default, one a core.
        progress: whether to show a bar on stderr.
        name: what errors call the source.
    """
    check_video_extra(name or "a video")
    from gradet.video.reading import open_video

    if not 0 <= max_gap <= 60:
        raise GradetError(f"max_gap must be from 0 to 60 seconds, not {max_gap!r}")
    if draw:
        check_video_target(source, draw)
    options = search_options(min_size, max_size, threshold, effort, rotation, threads=1)
    threads, find = threads or cores(), partial(detector.detect, **options)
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
    video: "Video", find: Callable[[np.ndarray], Detections], progress: bool
) -> Generator[tuple[float, tuple[int, int], Detections], None, None]:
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
