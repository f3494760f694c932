"""Reading videos as they are shown: upright, in square pixels, in full-range RGB, with their own timestamps."""

import io
import os
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from gradet.errors import ImageError
from gradet.files import StrPath
from gradet.video.headers import Hidden, read_hidden
from gradet.video.showing import Display
from gradet.video.web import Download

# FFmpeg goes by a file's content, and would follow a playlist to other files and hosts.
CONTAINERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg,mxf,dv,h264,hevc,m4v,yuv4mpegpipe"
COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")
# MPEG and FLV files do not list their tracks, and sound may start long after the picture.
_OPTIONS = {"format_whitelist": CONTAINERS, "analyzeduration": "120000000", "probesize": "32000000"}
_UNORDERED = ("avi", "asf")  # these store when a frame is decoded, but not when it is shown
_VP_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own pass over the alpha
_RARE_MATRICES = {8: "YCgCo", 10: "BT.2020 with constant luminance", 14: "ICtCp"}
_RGB, _UNSPECIFIED, _RESERVED, _BT2020 = 0, 2, 3, 9  # FFmpeg's numbers for colour matrices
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
    least_step: int  # packets of sound can be shorter than the unit
    last: int | None = None

    def stamp(self, pts: int | None, step: int) -> int:
        if self.last is None:
            self.last = 0 if pts is None else pts + self.shift
        elif pts is None:
            self.last += max(step, 1)
        else:
            if (self.last - pts - self.shift) * self.unit > 0.5:
                self.shift = self.last + step - pts
            self.last = max(pts + self.shift, self.last + self.least_step)
        return self.last


class Video:
    """One pass over an open video. `matrix` is its display matrix, known once a frame has been read.

    A `live` one holds no frames back for its threads, and may start in the middle of a group of pictures.
    """

    def __init__(
        self,
        source: StrPath | bytes,
        container: av.container.InputContainer,
        hidden: Hidden,
        name: str,
        threads: int,
        live: bool = False,
    ) -> None:
        moving = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        moving.sort(key=lambda stream: stream.index in hidden.streams)
        if not moving or not moving[0].codec_context:
            raise ImageError(f"{name} holds no video that can be decoded; export it as H.264 in MP4")
        self.container, self.hidden, self.name, self.stream, self.threads = container, hidden, name, moving[0], threads
        self.time_base = _fraction(self.stream.time_base) or Fraction(1, 90000)
        self.rate = _fraction(self.stream.guessed_rate or self.stream.average_rate) or Fraction(25)
        self.aspect = _fraction(self.stream.sample_aspect_ratio) or Fraction(1)
        self.step = round(1 / self.rate / self.time_base)
        self.seconds = (container.duration or 0) / av.time_base
        self.crop = hidden.crops.get(self.stream.index, (0, 0, 0, 0))
        self._source, self._format = source, container.format.name.partition(",")[0]
        self.start = Fraction(0 if self._format in _TIMED else container.start_time or 0, av.time_base)
        self.matrix: tuple[int, ...] = _NO_MATRIX
        self._live = live
        self._clocks: dict[int, _Clock] = {}
        self._to_rgb, self._lent = VideoReformatter(), deque[av.VideoFrame]()

    def reopen(self) -> AbstractContextManager[Video]:
        """Another pass over the same video."""
        return open_video(self._source, self.name, self.threads)

    def check_copyable(self) -> None:
        """Refuse a video whose copy could show what it hides."""
        if self.hidden.passages:
            raise ImageError(f"{self.name} has ordered chapters, which can hide passages; export it as it plays first")
        if self.stream.index in self.hidden.streams:
            raise ImageError(f"{self.name} has its video track switched off; switch it on, or share the sound alone")

    def frames(self) -> Iterator[Frame]:
        return (part for part in self.parts() if isinstance(part, Frame))

    def sound(self, track: av.AudioStream) -> Iterator[av.Packet]:
        """One track's packets, as `parts` gives them, without reading the rest."""
        for stream in self.container.streams:
            if stream is not track:
                stream.discard = av.stream.Discard.all
        with _explained(self.name):
            yield from (self._stamped(packet) for packet in self.container.demux(track) if packet.size)

    def parts(self, forgiving: bool = False) -> Iterator[Frame | av.Packet]:
        """The frames, and between them the packets of sound. In each stream, timestamps rise from the file's start.

        A `forgiving` pass goes on after a damaged packet.
        """
        end, decoder, display = 0.0, self._decoder(), Display(self.crop, self.time_base, self._format == "avi")
        with _explained(self.name):
            for packet in self.container.demux():
                assert packet.stream
                if packet.pts is not None:
                    unit = packet.stream.time_base or self.time_base
                    end = max(end, float((packet.pts + (packet.duration or 0)) * unit))
                if packet.stream.type == "audio" and packet.size:
                    yield self._stamped(packet)
                for frame in self._decoded(decoder, packet, forgiving) if packet.stream is self.stream else ():
                    if self._format == "mov" and (frame.pts or 0) + (frame.duration or self.step) <= 0:
                        continue  # cut from the start of a fragmented file, where FFmpeg does not drop it
                    self._prepare(frame, decoder.reorder_depth)
                    yield from (Frame(shown.time or 0.0, shown) for shown in display.push(frame))
            yield from (Frame(shown.time or 0.0, shown) for shown in display.flush())
        if self.stream.index not in self._clocks:
            raise ImageError(f"{self.name} holds no frames; copy or export it again")
        cut = (self.container.start_time or 0) < -av.time_base / 4  # a fragmented file's length counts its cut start
        if self._format in _TIMED and not cut and end < self.seconds - 1:
            raise ImageError(f"{self.name} is truncated at {end:.1f} of {self.seconds:.1f} s; copy or export it again")

    def _decoded(self, decoder: av.VideoCodecContext, packet: av.Packet, forgiving: bool) -> list[av.VideoFrame]:
        try:
            return decoder.decode(packet)
        except av.InvalidDataError:
            if forgiving or (self._live and self.stream.index not in self._clocks):
                return []
            raise

    def _decoder(self) -> av.VideoCodecContext:
        decoder = self.stream.codec_context
        if decoder.name in _VP_DECODERS and "alpha_mode" in map(str.lower, self.stream.metadata):
            own, decoder = decoder, cast(av.VideoCodecContext, av.CodecContext.create(_VP_DECODERS[decoder.name], "r"))
            for tag in COLOUR_TAGS:
                setattr(decoder, tag, getattr(own, tag))
        decoder.thread_type, decoder.thread_count = "SLICE" if self._live else "AUTO", self.threads
        decoder.flags |= av.codec.context.Flags.unaligned  # or a crop from the left is rounded down
        return decoder

    def _clock(self, stream: av.stream.Stream) -> _Clock:
        if stream.index not in self._clocks:
            unit = _fraction(stream.time_base) or self.time_base
            self._clocks[stream.index] = _Clock(unit, -round(self.start / unit), int(stream is self.stream))
        return self._clocks[stream.index]

    def _stamped(self, packet: av.Packet) -> av.Packet:
        # What was cut out has times outside the sequence, and a packet of unknown length gives no time to the next.
        if packet.stream and not packet.is_discard and (packet.pts is not None or packet.duration):
            packet.pts = packet.dts = self._clock(packet.stream).stamp(packet.pts, packet.duration or 0)
        return packet

    def _prepare(self, frame: av.VideoFrame, reorder_depth: int) -> None:
        """Mend a decoded frame's time and colour matrix."""
        if self.stream.index not in self._clocks and (matrix := frame.side_data.get("DISPLAYMATRIX")):
            self.matrix = tuple(np.frombuffer(bytes(matrix), np.int32).tolist())
        if self._format in _UNORDERED and reorder_depth:
            # A frame leaves the decoder some packets late. ASF's times allow for that, and AVI's do not.
            delay = reorder_depth * self.step if self._format == "avi" else 0
            frame.pts = None if frame.dts is None else max(frame.dts - delay, 0)
        frame.pts, frame.time_base = self._clock(self.stream).stamp(frame.pts, self.step), self.time_base
        if frame.colorspace in (_RGB, _RESERVED) and not frame.format.is_rgb:
            frame.colorspace = _UNSPECIFIED
        if frame.colorspace in _RARE_MATRICES or frame.colorspace > _BT2020:
            matrix_name = _RARE_MATRICES.get(frame.colorspace, f"number {frame.colorspace}")
            raise ImageError(f"{self.name} has a rare colour matrix ({matrix_name}); export it in BT.709 or BT.2020")

    def pixels(self, frame: Frame, lasting: int | None = None) -> np.ndarray:
        """The frame as it is shown: (H, W, 3) uint8, with any strides.

        With `lasting`, it may be overwritten after so many further frames. Fresh pages would triple the cost.
        """
        width, height = round(frame.stored.width * self.aspect), frame.stored.height
        with _explained(self.name):
            if lasting is None or width % 16:  # PyAV fills no frame of another width
                return self.upright(self._to_rgb.reformat(frame.stored, width, format="rgb24", threads=1).to_ndarray())
            shown = self._lent.popleft() if len(self._lent) > lasting else None
            if shown is None or (shown.width, shown.height) != (width, height):
                shown = av.VideoFrame(width, height, "rgb24")
            self._lent.append(shown)
            self._to_rgb.reformat_to(frame.stored, shown, threads=1)
        return self.upright(shown.to_ndarray())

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
            options = dict(_OPTIONS)
            if isinstance(source, Download):
                file = stack.enter_context(source.open())
                options["skip_estimate_duration_from_pts"] = "1"  # which would wait for the end
            else:
                file = io.BytesIO(source) if isinstance(source, bytes) else stack.enter_context(Path(source).open("rb"))
            container = stack.enter_context(av.open(file, "r", container_options=options))
            hidden = read_hidden(container, file)
        yield Video(source, container, hidden, name, threads)


def _fraction(value: av.AVRational) -> Fraction:
    """0 for a value that is not known."""
    return Fraction(value.num, value.den) if value.den else Fraction(0)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError, struct.error) as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise ImageError(f"{name} cannot be opened: {error.strerror}; check the path") from None
        raise ImageError(f"{name} is damaged, truncated or not a video; copy or export it again") from error
