"""Detection in a video."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gradet.detections import Detections
from gradet.detector import Detector, Effort
from gradet.engine.threads import cores
from gradet.errors import GradetError
from gradet.files import StrPath, check_distinct
from gradet.tasks.batch.journal import progress_bar
from gradet.tasks.batch.outputs import staged_file
from gradet.tasks.batch.urls import download, is_url, without_secrets
from gradet.tasks.live import (
    RATE,
    TIMEOUT,
    Live,
    VideoSource,
    as_live,
    check_video_extra,
    check_video_name,
    is_piped,
    recorded,
)
from gradet.tasks.options import fingerprint, search_options, warm_up
from gradet.tasks.sweep import can_sweep, sweep
from gradet.video.frames import LiveFrame
from gradet.video.tracking import FrameResult, track

if TYPE_CHECKING:
    from gradet.video.reading import Video

Size = tuple[int, int]
type Find[Found] = Callable[[np.ndarray], Found]

MAX_GAP = 0.5  # seconds


def detect_video(
    detector: Detector,
    source: VideoSource | Live,
    *,
    draw: StrPath | None = None,
    overwrite: bool = False,
    max_gap: float = MAX_GAP,
    delay: float | None = None,
    changes_only: bool = False,
    rate: float = RATE,
    timeout: float = TIMEOUT,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: Effort = "best",
    rotation: float = 0,
    threads: int | None = None,
    progress: bool = False,
    name: str | None = None,
) -> Generator[FrameResult]:
    """Yield the tracked objects of every frame, in the pixels of the frame as it is shown.

    The search options are those of `Detector.detect`.

    Args:
        source: a file's path, address or bytes; or a live source: a camera's number, a stream's address, an open pipe,
            "-" for stdin, or any iterable of pictures.
        draw: a video file to write with the boxes drawn in, or "-" for stdout. From a file, it appears once the last
            frame has been yielded.
        overwrite: whether to replace a file that is not this job's own, unchanged drawing of the same video.
        max_gap: for how many seconds an object may be missed and still keep its track, with its boxes filled in.
        delay: for how many seconds a result may wait for the end of a gap. By default `max_gap`, or 0 if live.
        changes_only: whether to search large frames only where they changed, and near known objects. With a fixed
            camera that is faster, and can lose 2% of the detections, or more of the doubtful ones.
        rate: the frames a second of an iterable of pictures.
        timeout: for how many seconds a camera or stream may send no picture.
        threads: how many threads to use. By default, one a core.
        progress: whether to show a bar on stderr.
        name: what errors call a file.
    """
    check_seconds(max_gap=max_gap, delay=delay or 0)
    options = search_options(min_size, max_size, threshold, effort, rotation, threads=1)
    threads = threads or cores()
    if draw:
        check_video_target(source, draw)
    warm_up(detector, options)
    searcher = FrameSearch(detector, options, changes_only)
    with ExitStack() as stack:
        if live := as_live(source, rate, timeout):
            write = stack.enter_context(recorded(draw, live.name, overwrite, threads)) if draw else None
            yield from _track_live(searcher, live, write, threads, max_gap, delay or 0)
            return
        file, name = video_file(source, name)
        if draw:
            settings = ["detect_video", fingerprint(detector), options, max_gap]
            settings += [delay, changes_only] if delay is not None or changes_only else []
            draw = stack.enter_context(staged_video(draw, settings, overwrite, [file]))
        yield from track_video(searcher, file, name, draw, threads, progress, max_gap, delay)


@dataclass(frozen=True)
class FrameSearch:
    """How a video's frames are searched. `options` are those of `Detector.detect`."""

    detector: Detector
    options: dict[str, Any]
    changes_only: bool

    def start(self, size: Size, threads: int, ahead: bool) -> Iterator[Find[Detections]]:
        """A search for each frame of one video. With `ahead`, several frames are to hand, and are searched at once."""
        options: Any = self.options | {"threads": 1 if ahead else threads}
        if self.changes_only and options.get("effort") != "thorough" and can_sweep(self.detector, size):
            return sweep(self.detector, options, threads)
        return itertools.repeat(partial(self.detector.detect, **options))


def track_video(
    searcher: FrameSearch,
    source: StrPath | bytes,
    name: str | None,
    draw: StrPath | None,
    threads: int | None,
    progress: bool,
    max_gap: float = MAX_GAP,
    delay: float | None = None,
) -> Iterator[FrameResult]:
    """`detect_video` of a file, for a caller that has checked the options and staged the drawing."""
    check_video_extra(name or "a video")
    from gradet.video.reading import open_video

    threads = threads or cores()
    with (
        open_video(source, name, threads) as video,
        closing(search_frames(video, lambda size: searcher.start(size, threads, ahead=True), progress)) as frames,
    ):
        results = track(frames, max_gap, delay=math.inf if delay is None else delay)
        if not draw:
            yield from results
            return
        from gradet.video.writing import paint, rewrite

        # Tracking looks ahead. Decoding twice costs less than holding those frames.
        with open_video(source, name, threads) as again, closing(rewrite(again, draw)) as canvases:
            for result, canvas in zip(results, canvases, strict=True):
                if len(result.detections):
                    paint(again, canvas, _drawn(result, again.pixels(canvas)))
                yield result


def _track_live(
    searcher: FrameSearch,
    live: Live,
    write: Callable[[LiveFrame], None] | None,
    threads: int,
    max_gap: float,
    delay: float,
) -> Iterator[FrameResult]:
    def searched(frames: Iterable[LiveFrame]) -> Iterator[tuple[float, Size, Detections]]:
        searches = None
        for frame in frames:
            searches = searches or searcher.start(frame.size, threads, ahead=False)
            yield frame.time, frame.size, next(searches)(frame.pixels)

    with closing(live.tracked(threads, lambda frames: track(searched(frames), max_gap, delay=delay))) as results:
        for frame, result in results:
            if write:
                write(frame._replace(pixels=_drawn(result, frame.pixels)) if len(result.detections) else frame)
            yield result._replace(frame=frame.number, dropped=frame.dropped)


def _drawn(result: FrameResult, pixels: np.ndarray) -> np.ndarray:
    found = result.detections
    labels = [f"{label} #{number}" for label, number in zip(found.labels, result.tracks, strict=True)]
    return np.asarray(Detections(found.xyxy, found.scores, labels, found.keypoints, found.angles).draw(pixels))


def search_frames[Found](
    video: Video, start: Callable[[Size], Iterator[Find[Found]]], progress: bool
) -> Generator[tuple[float, Size, Found]]:
    """Each frame's time, size and detections, in order. Frames are searched on threads while the next are decoded.

    `start` takes the frames' size, and returns a search for each of them. None may keep its pixels.
    """
    waiting = video.threads if video.threads > 1 else 0  # one thread searches a frame while that is still in its cache
    frames = ((frame.time, video.pixels(frame, lasting=waiting)) for frame in video.frames())
    first = next(frames)
    searches = start((first[1].shape[1], first[1].shape[0]))

    def searched() -> Iterator[tuple[float, Size, Callable[[], Found]]]:
        ahead: deque[tuple[float, Size, Callable[[], Found]]] = deque()
        for (time, pixels), find in zip(itertools.chain([first], frames), searches, strict=False):
            result = pool.submit(find, pixels).result if waiting else partial(find, pixels)
            ahead.append((time, (pixels.shape[1], pixels.shape[0]), result))
            if len(ahead) > waiting:
                yield ahead.popleft()
        yield from ahead

    total = video.stream.frames or round(video.seconds * video.rate)
    with ThreadPoolExecutor(video.threads) as pool, progress_bar(total, progress, "frames") as advance:
        for time, size, result in searched():
            yield time, size, result()
            advance()


def video_file(source: Any, name: str | None = None) -> tuple[StrPath | bytes, str | None]:
    """A source that is not live as `open_video` takes it, and its name."""
    if isinstance(source, str) and is_url(source):
        return download(source), name or without_secrets(source)
    return source, name


@contextmanager
def staged_video(target: StrPath, settings: object, overwrite: bool, media: list[StrPath | bytes]) -> Iterator[Path]:
    """`staged_file`, or stdout for "-"."""
    with ExitStack() as stack:
        yield (
            Path(target)
            if is_piped(target)
            else stack.enter_context(staged_file(target, settings, overwrite, media=media))
        )


def check_video_target(source: object, target: StrPath) -> None:
    """Refuse a file that a video cannot be written to."""
    check_distinct(source, target)
    check_video_name(target)


def check_seconds(**given: float) -> None:
    for name, seconds in given.items():
        if not 0 <= seconds <= 60:
            raise GradetError(f"{name} must be from 0 to 60 seconds, not {seconds!r}")
