"""Opening a camera, a stream or a pipe with PyAV."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPResponse
from math import inf
from time import monotonic
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

import av

from gradet.errors import ImageError
from gradet.video.headers import Hidden, read_hidden
from gradet.video.reading import CONTAINERS
from gradet.video.web import request

# By default FFmpeg listens for five seconds before it gives the first frame.
_PROMPT = {"analyzeduration": "500000", "fpsprobesize": "0"}
_PIPED = _PROMPT | {"format_whitelist": f"{CONTAINERS},nut,ivf,mpjpeg,mjpeg,jpeg_pipe,png_pipe,ppm_pipe"}
_NETWORK = {"protocol_whitelist": "http,https,tcp,tls,udp,rtp,srtp,rtmp,rtmps,crypto"}  # a playlist gets no local file
_BACKLOG = 1.0  # seconds of video that may have piled up while a connection was made


class Connection(NamedTuple):
    """An open source.

    Attributes:
        finite: whether it loses no frame, however slowly it is read.
        ends: whether its end is meant, unless it comes with an error.
        burst: how many seconds of it may arrive at once. They are not dropped before they would have played.
    """

    container: av.container.InputContainer
    finite: bool = False
    ends: bool = False
    burst: float = _BACKLOG
    hidden: Hidden | None = None


@contextmanager
def pipe(file: BinaryIO) -> Iterator[Connection]:
    with _opened(file) as (container, hidden):
        yield Connection(container, finite=True, ends=True, hidden=hidden)


@contextmanager
def camera(device: str, timeout: float) -> Iterator[Connection]:
    file, format, options = camera_arguments(device)
    with av.open(file, "r", format, container_options=options, timeout=timeout) as container:
        yield Connection(container)


def camera_arguments(device: str) -> tuple[str, str, dict[str, str]]:
    """PyAV's file, format and options for a camera's number or name."""
    if sys.platform == "darwin":  # FFmpeg would ask for 29.97 frames a second, which built-in cameras refuse
        return f"{device}:none", "avfoundation", {"framerate": "30"}
    if sys.platform != "win32":
        return f"/dev/video{device}" if device.isdecimal() else device, "v4l2", {}
    if device.isdecimal():
        names = [each.name for each in av.enumerate_input_devices("dshow") if "video" in each.media_types]
        if int(device) >= len(names):
            raise ImageError(f"there is no camera {device}; {len(names)} are connected, numbered from 0")
        device = names[int(device)]
    return f"video={device}", "dshow", {}


@contextmanager
def stream(url: str, timeout: float) -> Iterator[Connection]:
    """RTSP, HLS and the other protocols that FFmpeg speaks by itself."""
    scheme, _, rest = url.partition("://")
    options = _PROMPT | _NETWORK | ({"rtsp_flags": "prefer_tcp"} if scheme.lower().startswith("rtsp") else {})
    deadline = monotonic() + timeout
    try:
        container = av.open(f"{scheme.lower()}://{rest}", "r", container_options=options, timeout=timeout)
    except av.FFmpegError:
        if monotonic() < deadline:
            raise
        raise TimeoutError from None  # which RTSP reports as invalid data
    with container:
        recorded = container.format.name in ("hls", "rtsp") and bool(container.duration)
        yield Connection(container, recorded, recorded, inf if container.format.name == "hls" else _BACKLOG)


@contextmanager
def web(url: str, timeout: float, opened: list[HTTPResponse]) -> Iterator[Connection]:
    """An HTTP response of no stated length. One that is `opened` already is used first."""
    with opened.pop() if opened else request(url, timeout) as response:
        format = "mpjpeg" if response.headers.get_content_maintype() == "multipart" else None
        with _opened(response, format) as (container, hidden):
            # Only a chunked response can tell its end from a broken connection.
            yield Connection(container) if format else Connection(container, False, bool(response.chunked), inf, hidden)


@contextmanager
def _opened(file: BinaryIO, format: str | None = None) -> Iterator[tuple[av.container.InputContainer, Hidden]]:
    """What a file hides is read from its header, which is kept as it goes by if it cannot be read again."""
    head = io.BytesIO()

    def read(size: int) -> bytes:
        piece = getattr(file, "read1", file.read)(size)  # a buffered `read` would wait for all that is asked
        if not head.closed:
            head.write(piece)
        return piece

    source: Any = file if file.seekable() else SimpleNamespace(read=read)
    with av.open(source, "r", format, container_options=dict(_PIPED)) as container:
        with head:
            hidden = read_hidden(container, file if file.seekable() else head)
        yield container, hidden
