"""Sources that can be read only once: cameras, streams, pipes and iterables of pictures."""

import io
import math
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gradet.errors import GradetError, ImageError, needs_extra
from gradet.files import StrPath, check_distinct, check_local, is_stream
from gradet.images import ImageSource, read_image
from gradet.images.finding import WRITTEN_VIDEO_SUFFIXES, is_media_name, is_video_name
from gradet.tasks.batch.journal import Run
from gradet.tasks.batch.outputs import output_file
from gradet.tasks.batch.urls import is_plain_web, is_stream_url, steps, without_secrets
from gradet.video.frames import Form, LiveFrame

VideoSource = StrPath | bytes | int | BinaryIO | Iterable[ImageSource]

RATE = 30.0  # frames a second of an iterable
TIMEOUT = 30.0  # seconds

_PATIENCE = 15.0  # seconds of silence after which a connection is made afresh
_CAMERA = re.compile(r"camera:(.+)|(\d+|/dev/video\d+|/dev/v4l/.+)")
_STREAMED = (".ts", ".flv", ".mkv", ".webm", ".mpg", ".h264", ".h265", ".hevc")  # other videos are always files


@dataclass(frozen=True)
class Live:
    """A source, what messages call it, and a name for its recording. `frames` takes a number of threads."""

    name: str
    file_name: str
    frames: Callable[[int], Generator[LiveFrame]]

    def tracked[Result](
        self, threads: int, run: Callable[[Iterator[LiveFrame]], Iterable[Result]]
    ) -> Generator[tuple[LiveFrame, Result]]:
        """Each frame with what `run` makes of it, which may come late. A failure is raised after the last of them."""
        held: deque[LiveFrame] = deque()
        failures: list[GradetError] = []

        def fed() -> Iterator[LiveFrame]:
            try:
                for frame in frames:
                    held.append(frame)
                    yield frame
            except GradetError as error:
                failures.append(error)

        with closing(self.frames(threads)) as frames:
            for result in run(fed()):
                yield held.popleft(), result
        if failures:
            raise failures[0]


def as_live(source: VideoSource | Live, rate: float = RATE, timeout: float = TIMEOUT) -> Live | None:
    """None for a file. To tell whether an HTTP address is one, it may be asked."""
    if not (0 < rate <= 500 and timeout > 0):
        raise GradetError(f"rate must be over 0 and up to 500, and timeout over 0, not {rate!r} and {timeout!r}")
    if isinstance(source, Live | bytes):
        return source if isinstance(source, Live) else None
    if isinstance(source, int | str | os.PathLike):
        text = f"camera:{source}" if isinstance(source, int) else os.fspath(source)
        return _named(text, timeout) or _asked(text, timeout)
    if hasattr(source, "read"):
        if not isinstance(source, io.IOBase):
            raise GradetError(f"a {type(source).__name__} is no video; give an iterable of its pictures")
        return _connected("the pipe", "pipe", math.inf, "pipe", source)
    if not isinstance(source, Iterable) or (isinstance(source, np.ndarray) and _is_one_picture(source)):
        raise GradetError("a video is a file, an address, a camera's number or an iterable of several pictures")
    return Live("the pictures", "pictures.mkv", lambda threads: _pictures(source, rate))


def sole_live(sources: list[str], timeout: float, run: Run) -> Live | None:
    """The live source of a batch, which can then have no other."""
    if len(sources) == 1:
        if (live := as_live(sources[0], timeout=timeout)) and (run.resume or run.remote):
            raise GradetError(f"{live.name} is live, so it cannot be resumed or sent to a cluster")
        return live
    for live in filter(None, (_named(source, timeout) for source in sources)):
        raise GradetError(f"{live.name} is live, so it must be the only input; run gradet once for each")
    return None


def sole_video(sources: list[str]) -> str:
    """The one file whose copy can go to stdout."""
    if len(sources) != 1 or not is_video_name(without_secrets(sources[0])):
        raise GradetError("stdout takes the copy of one video; give just one, or a folder to write into")
    return sources[0]


def _named(text: str, timeout: float) -> Live | None:
    """A source whose name shows that it is live."""
    if text == "-":
        return Live("stdin", "stdin.mkv", partial(_piped, None))
    if is_stream_url(text):
        return _connected(without_secrets(text), _stem(text), timeout, "stream", text, min(timeout, _PATIENCE))
    if (match := _CAMERA.fullmatch(text)) and not (Path(text).is_file() or Path(text).is_dir()):
        device = match[1] or match[2]
        return _connected(f"camera {device}", _stem(f"camera/{device}"), timeout, "camera", device, _PATIENCE)
    if is_video_name(text) and os.path.exists(text) and Path(text).is_fifo():  # noqa: PTH110 (which never raises)
        return Live(text, f"{Path(text).name}.mkv", partial(_piped, text))
    return None


def _asked(url: str, timeout: float) -> Live | None:
    """An HTTP address that answers with a playlist, or with no stated length."""
    name, patience = without_secrets(url), min(timeout, _PATIENCE)
    if not is_plain_web(url) or (is_media_name(name) and not name.lower().endswith(_STREAMED)):
        return None
    from gradet.video.web import FAILURES, cause, request

    try:
        response = request(url, patience)
    except FAILURES as error:
        raise ImageError(f"{name} cannot be fetched ({cause(error)}); check the address") from None
    kind = response.headers.get_content_type()
    if kind.startswith("multipart/") or (response.length is None and not re.match("image/|text/html|.*mpegurl", kind)):
        return _connected(name, _stem(url), timeout, "web", url, patience, [response])  # a server may answer only once
    response.close()
    return _connected(name, _stem(url), timeout, "stream", url, patience) if "mpegurl" in kind else None


def _stem(address: str) -> str:
    return "-".join(filter(None, steps(address)))[-100:]


def _connected(name: str, stem: str, timeout: float, kind: str, *arguments: Any) -> Live:
    """`kind` is a function of `connections`, which is imported only once the frames are wanted."""

    def frames(threads: int) -> Generator[LiveFrame]:
        check_video_extra(name)
        from gradet.video import connections
        from gradet.video.feed import Feed

        return Feed(partial(getattr(connections, kind), *arguments), name, timeout, threads).frames()

    return Live(name, f"{stem}.mkv", frames)


def _piped(path: str | None, threads: int) -> Generator[LiveFrame]:
    if not path and sys.stdin.isatty():
        raise GradetError("- stands for a video on stdin, but that is a terminal; pipe one in")
    # Unbuffered, as a buffer's lock could not be had at exit while a thread waits to read.
    with io.FileIO(path or sys.stdin.fileno(), closefd=bool(path)) as file:
        yield from _connected(path or "stdin", "", math.inf, "pipe", file).frames(threads)


def _is_one_picture(array: np.ndarray) -> bool:
    return array.ndim < 3 or (array.ndim == 3 and array.shape[2] <= 4)


def _pictures(pictures: Iterable[Any], rate: float) -> Generator[LiveFrame]:
    for number, picture in enumerate(pictures):
        pixels = read_image(picture, None if isinstance(picture, str | os.PathLike) else f"picture {number}")
        # The caller may fill one array again and again.
        yield LiveFrame(number, number / rate, pixels.copy(), Form(rate))


@contextmanager
def held(path: Path, overwrite: bool) -> Iterator[None]:
    """Hold a file that is written in place. Live input never repeats, so nothing is replaced unasked."""
    with ExitStack() as stack:
        if not is_piped(path):
            check_distinct("/dev/stdin", path)  # as after `< clip.mkv`
            stack.enter_context(output_file(path, "live", overwrite)).check(path, [os.urandom(8).hex()])
        yield


@contextmanager
def recorded(target: StrPath, name: str, overwrite: bool, threads: int) -> Iterator[Callable[[LiveFrame], None]]:
    """Yield the function that writes a frame to a live source's copy."""
    check_video_extra(name)
    from gradet.video.recording import recording

    with held(Path(target), overwrite), recording(Path(target), name, threads) as write:
        yield write


def live_target(output: StrPath, live: Live) -> Path:
    """Where a live source's copy goes, given a pipe, a video's name or a folder."""
    path = Path(output)
    return path if is_piped(path) or (is_video_name(path) and not path.is_dir()) else path / live.file_name


def is_piped(path: StrPath) -> bool:
    """Whether an output is stdout, or another pipe or device."""
    return os.fspath(path) == "-" or is_stream(Path(path))


def check_video_extra(name: str) -> None:
    if not find_spec("av"):
        raise GradetError(needs_extra(f"reading {name}", "video", "av"))


def check_video_name(target: StrPath) -> None:
    """Refuse a place that a video cannot be written to."""
    check_local(target)
    if os.fspath(target) == "-" and sys.stdout.isatty():
        raise GradetError("- stands for a video on stdout, but that is a terminal; pipe it into a player or ffmpeg")
    if not is_piped(target) and Path(target).suffix.lower() not in WRITTEN_VIDEO_SUFFIXES:
        raise GradetError(f"{target}: a video's name must end in one of {', '.join(WRITTEN_VIDEO_SUFFIXES)}")
