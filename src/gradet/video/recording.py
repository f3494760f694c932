"""Writing live frames as they come, in a form that plays wherever it is cut off."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from gradet.video.frames import LiveFrame
from gradet.video.sound import SoundEncoder
from gradet.video.writing import ENCODERS, open_output

_PROMPT = {"libx264": {"tune": "zerolatency", "g": "60"}, "libvpx-vp9": {"lag-in-frames": "0", "g": "60"}}
_TIME_BASE = Fraction(1, 90000)
_BT709 = 1  # FFmpeg's number for the colour matrix


@contextmanager
def recording(path: Path, name: str, threads: int) -> Iterator[Callable[[LiveFrame], None]]:
    """Yield the function that writes a frame. The file is made at the first, and is finished however the block ends."""
    recorders: list[_Recorder] = []

    def write(frame: LiveFrame) -> None:
        if not recorders:
            recorders.append(_Recorder(stack.enter_context(open_output(path, name, live=True)), frame, threads))
            stack.callback(recorders[0].finish)
        recorders[0].write(frame)

    with ExitStack() as stack:
        yield write


class _Recorder:
    """Later frames are scaled to the size of the first."""

    def __init__(self, output: av.container.OutputContainer, first: LiveFrame, threads: int) -> None:
        codec, form = "libvpx-vp9" if output.format.name == "webm" else "libx264", first.form
        rate, options = Fraction(min(form.rate, 240)).limit_denominator(1001), ENCODERS[codec] | _PROMPT[codec]
        self._stream = cast(av.VideoStream, output.add_stream(codec, rate, options, time_base=_TIME_BASE))
        encoder = self._stream.cctx
        encoder.width, encoder.height = first.size
        encoder.pix_fmt = "yuv444p" if encoder.width % 2 or encoder.height % 2 else "yuv420p"
        encoder.colorspace, encoder.color_range, encoder.thread_count = _BT709, ColorRange.MPEG, threads
        encoder.color_primaries, encoder.color_trc = form.colour
        self._sound = SoundEncoder(output, *form.sound, Fraction(1, av.time_base)) if form.sound else None
        self._output, self._reformatter, self._step = output, VideoReformatter(), round(1 / rate / _TIME_BASE)

    def write(self, frame: LiveFrame) -> None:
        encoder, pixels = self._stream.cctx, np.ascontiguousarray(frame.pixels)
        stored = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(pixels, "gray" if pixels.ndim == 2 else "rgb24"),
            encoder.width,
            encoder.height,
            encoder.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            src_color_range=ColorRange.JPEG,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        stored.pts, stored.time_base = round(frame.time / _TIME_BASE), _TIME_BASE
        for piece in frame.sound if self._sound else ():
            self._output.mux(list(cast(SoundEncoder, self._sound).place(piece)))
        self._encode(stored)

    def finish(self) -> None:
        self._encode(None)
        self._output.mux(list(self._sound.finish()) if self._sound else [])

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._step  # or the last frame would be cut off
            self._output.mux(packet)
