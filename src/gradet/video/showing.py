"""Decoded frames as a player shows them: cropped, deinterlaced, and black where they are transparent."""

import itertools
from collections.abc import Iterator
from fractions import Fraction

import av
import av.filter
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from gradet.images.isobmff import Crop


class Display:
    """Turns one stream's decoded frames into the frames that are shown. Deinterlacing holds one back.

    With `padded`, an alpha that is zero everywhere is padding.
    """

    def __init__(self, crop: Crop, time_base: Fraction, padded: bool) -> None:
        self.crop, self.time_base, self.padded = crop, time_base, padded
        self._graph: av.filter.Graph | None = None
        self._shape: tuple = ()
        self._interlaced = False
        self._reformatter = VideoReformatter()

    def push(self, frame: av.VideoFrame) -> Iterator[av.VideoFrame]:
        if frame.format.has_palette or any(component.is_alpha for component in frame.format.components):
            frame = self._flattened(frame)
        self._interlaced |= frame.interlaced_frame
        if not self._interlaced and not any(self.crop):
            yield frame
            return
        if (shape := (frame.width, frame.height, frame.format.name, self._interlaced)) != self._shape:
            yield from self.flush()
            self._graph, self._shape = self._filters(frame), shape
        yield from self._filtered(frame)

    def flush(self) -> Iterator[av.VideoFrame]:
        return self._filtered(None) if self._graph else iter(())

    def _filters(self, frame: av.VideoFrame) -> av.filter.Graph:
        graph, (left, top, right, bottom) = av.filter.Graph(), self.crop
        graph.threads = 1
        source = (
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base={self.time_base}"
            f":colorspace={frame.colorspace}:range={frame.color_range}"
        )
        steps = [("buffer", source)]
        if self._interlaced:  # the filter halves the time base
            steps += [("bwdif", "mode=send_frame:deint=interlaced"), ("settb", str(self.time_base))]
        if any(self.crop):
            steps += [("crop", f"w=iw-{left + right}:h=ih-{top + bottom}:x={left}:y={top}:exact=1")]
        for before, after in itertools.pairwise([*itertools.starmap(graph.add, steps), graph.add("buffersink")]):
            before.link_to(after)
        graph.configure()
        return graph

    def _filtered(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        assert self._graph
        self._graph.vpush(frame)
        while True:
            try:
                yield self._graph.vpull()
            except av.BlockingIOError, av.EOFError:
                return

    def _flattened(self, frame: av.VideoFrame) -> av.VideoFrame:
        rgb, deep = frame.format.is_rgb or frame.format.has_palette, is_deep(frame)
        flat = self._reformatter.reformat(frame, format=("gbrap" if rgb else "yuva444p") + "10le" * deep, threads=1)
        alpha, opaque = samples(flat)[3], 1020 if deep else 255
        if alpha.min() >= opaque or (self.padded and not alpha.any()):
            return frame
        weight = (alpha / np.float32(opaque)).clip(0, 1)
        flat.make_writable()
        for plane, black in zip(samples(flat), (0, 0, 0) if rgb else blacks(flat), strict=False):
            plane[:] = (plane - np.float32(black)) * weight + (black + 0.5)
        return flat


def is_deep(frame: av.VideoFrame) -> bool:
    return frame.format.components[0].bits > 8


def samples(frame: av.VideoFrame) -> list[np.ndarray]:
    """A view of each plane of a planar frame of 8 or 10 bits."""
    dtype = "<u2" if is_deep(frame) else "u1"
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]


def blacks(frame: av.VideoFrame) -> list[int]:
    """The Y, U and V of black, in a frame of 8 or 10 bits."""
    return [value << 2 * is_deep(frame) for value in (0 if frame.color_range == ColorRange.JPEG else 16, 128, 128)]
