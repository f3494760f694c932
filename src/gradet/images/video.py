"""Reading videos as they are shown: upright, in square pixels, in full-range RGB, with their own timestamps."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradet.errors import GradetError, ImageError, needs_extra
from gradet.files import StrPath

try:
    import av
    from av.video.reformatter import VideoReformatter
except ImportError:
    raise GradetError(needs_extra("video", "video", "av")) from None

# FFmpeg goes by a file's content, and would follow a playlist to other files and hosts.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg,mxf,dv,h264,hevc,m4v,yuv4mpegpipe"
_STATED_LENGTH = ("mov", "matroska")  # the others' lengths are estimates
_NO_MATRIX = (1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)


class Frame(NamedTuple):
    """A decoded frame, and its time in seconds from the start of the file."""

    time: float
    stored: av.VideoFrame


class Video:
    """One pass over an open video. `matrix` is its display matrix, known once a frame has been read."""

    def __init__(self, container: av.container.InputContainer, name: str, threads: int) -> None:
        moving = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not moving or not moving[0].codec_context:
            raise ImageError(f"{name} holds no video that can be decoded; export it as H.264 in MP4")
        self.container, self.name, self.stream, self.threads = container, name, moving[0], threads
        self.stream.thread_type, self.stream.thread_count = "AUTO", threads
        self.time_base = self.stream.time_base or Fraction(1, 90000)
        self.rate = self.stream.guessed_rate or self.stream.average_rate or Fraction(25)
        self.seconds = (container.duration or 0) / av.time_base
        self.matrix: tuple[int, ...] = _NO_MATRIX
        self._to_rgb = VideoReformatter()

    def frames(self) -> Iterator[Frame]:
        return (part for part in self.parts() if isinstance(part, Frame))

    def parts(self) -> Iterator[Frame | av.Packet]:
        """The frames, whose timestamps always rise, and between them the packets of the other streams."""
        start, end = (self.container.start_time or 0) / av.time_base, 0.0
        last, shift, step = None, 0, max(1, round(1 / self.rate / self.time_base))
        with _explained(self.name):
            for packet in self.container.demux():
                if packet.pts is not None and packet.time_base:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not self.stream:
                    yield packet
                    continue
                for frame in self.stream.decode(packet):
                    if last is None:
                        pts = frame.pts or 0
                        if matrix := frame.side_data.get("DISPLAYMATRIX"):
                            self.matrix = tuple(np.frombuffer(bytes(matrix), np.int32).tolist())
                    elif frame.pts is None:
                        pts = last + step
                    else:
                        if (last - frame.pts - shift) * self.time_base > 0.5:  # clips joined end to end
                            shift = last + step - frame.pts
                        pts = max(frame.pts + shift, last + 1)
                    frame.pts, frame.time_base, last = pts, self.time_base, pts
                    yield Frame(float(pts * self.time_base) - start, frame)
        if last is None:
            raise ImageError(f"{self.name} holds no frames; copy or export it again")
        if self.container.format.name.startswith(_STATED_LENGTH) and end < self.seconds - 1:
            raise ImageError(f"{self.name} is truncated at {end:.1f} of {self.seconds:.1f} s; copy or export it again")

    def pixels(self, frame: Frame) -> np.ndarray:
        """The frame as it is shown: (H, W, 3) uint8, with any strides."""
        width = round(frame.stored.width * (self.stream.sample_aspect_ratio or 1))
        return self.upright(self._to_rgb.reformat(frame.stored, width, format="rgb24", threads=1).to_ndarray())

    def upright(self, stored: np.ndarray) -> np.ndarray:
        """A view of stored rows and columns, turned and mirrored as a player does it."""
        a, b, _, c, d = self.matrix[:5]
        view, across, down = (stored.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (stored, a, d)
        return view[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


@contextmanager
def open_video(source: StrPath | bytes, name: str | None = None, threads: int = 1) -> Iterator[Video]:
    """Open a video file, or its bytes. `name` is what errors call it."""
    name = name or ("the video data" if isinstance(source, bytes) else os.fspath(source))
    with ExitStack() as stack:
        with _explained(name):
            # FFmpeg would take a colon in a path for a protocol.
            file = io.BytesIO(source) if isinstance(source, bytes) else stack.enter_context(Path(source).open("rb"))
            options = {"format_whitelist": _CONTAINERS}
            container = stack.enter_context(av.open(file, "r", container_options=options, metadata_errors="replace"))
        yield Video(container, name, threads)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise ImageError(f"{name} cannot be opened: {error.strerror}; check the path") from None
        raise ImageError(f"{name} is damaged, truncated or not a video; copy or export it again") from error
