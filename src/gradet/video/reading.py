"""Reading videos as they are shown: upright, in square pixels, in full-range RGB, with their own timestamps."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from gradet.errors import ImageError
from gradet.files import StrPath

# FFmpeg goes by a file's content, and would follow a playlist to other files and hosts.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg,mxf,dv,h264,hevc,m4v,yuv4mpegpipe"
_TIMED = ("mov", "matroska")  # the others' lengths are estimates, and their clocks may start at any hour
_NO_MATRIX = (1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)


class Frame(NamedTuple):
    """A decoded frame, and its time in seconds from the start of the file."""

    time: float
    stored: av.VideoFrame


@dataclass
class _Clock:
    """Mends one stream's timestamps where they are missing, repeat, or start again as in clips joined end to end."""

    unit: Fraction
    shift: int
    last: int | None = None

    def stamp(self, pts: int | None, step: int) -> int:
        if self.last is None:
            self.last = 0 if pts is None else pts + self.shift
        elif pts is None:
            self.last += max(step, 1)
        else:
            if (self.last - pts - self.shift) * self.unit > 0.5:
                self.shift = self.last + step - pts
            self.last = max(pts + self.shift, self.last + 1)
        return self.last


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
        self._timed = container.format.name.startswith(_TIMED)
        self.start = Fraction(0 if self._timed else container.start_time or 0, av.time_base)
        self.matrix: tuple[int, ...] = _NO_MATRIX
        self._to_rgb = VideoReformatter()

    def frames(self) -> Iterator[Frame]:
        return (part for part in self.parts() if isinstance(part, Frame))

    def parts(self) -> Iterator[Frame | av.Packet]:
        """The frames, and between them the packets of sound. In each stream, timestamps rise from the file's start."""
        clocks, end, step = dict[int, _Clock](), 0.0, round(1 / self.rate / self.time_base)
        with _explained(self.name):
            for packet in self.container.demux():
                index, unit = packet.stream.index, packet.stream.time_base or self.time_base
                if packet.pts is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * unit))
                if packet.stream.type == "audio" and packet.size:
                    clock = clocks.setdefault(index, _Clock(unit, -round(self.start / unit)))
                    packet.pts = packet.dts = clock.stamp(packet.pts, packet.duration or 0)
                    yield packet
                for frame in self.stream.decode(packet) if packet.stream is self.stream else ():
                    if index not in clocks and (matrix := frame.side_data.get("DISPLAYMATRIX")):
                        self.matrix = tuple(np.frombuffer(bytes(matrix), np.int32).tolist())
                    clock = clocks.setdefault(index, _Clock(unit, -round(self.start / unit)))
                    frame.pts, frame.time_base = clock.stamp(frame.pts, step), unit
                    yield Frame(frame.time, frame)
        if self.stream.index not in clocks:
            raise ImageError(f"{self.name} holds no frames; copy or export it again")
        if self._timed and end < self.seconds - 1:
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
