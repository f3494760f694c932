"""Copying a video with its frames changed. Sound, timing, orientation and colour stay; nothing else is carried over."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from gradet.errors import ImageError
from gradet.files import StrPath, atomic_write
from gradet.images.finding import WRITTEN_VIDEO_SUFFIXES
from gradet.video.reading import Frame, Video

# No B-frames: MP4 takes its length from the order of decoding, which is then wrong at a variable frame rate.
_ENCODERS = {
    "libx264": {"crf": "18", "preset": "veryfast", "bf": "0"},
    "libx265": {"crf": "20", "preset": "superfast", "x265-params": "log-level=none:bframes=0"},
    "libvpx-vp9": {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6"},
}
_PLANAR = re.compile(r"yuvj?4(20|22|44)p(10le)?")
_COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")
_RGB, _BT601 = 0, 6  # FFmpeg's numbers for colour spaces


def rewrite(video: Video, path: StrPath) -> Generator[Frame, None, None]:
    """Yield each frame as planar YUV to be changed in place, and then encode it. The file appears only when whole."""
    with _output(path, video.name) as output:
        # Phones add a track of spatial sound in a private format to the usual one.
        tracks = [track for track in video.container.streams.audio if track.codec_context]
        sound = {track.index: _copy_track(video, track, output) for track in tracks or video.container.streams.audio}
        if date := video.container.metadata.get("creation_time"):
            output.metadata["creation_time"] = date
        stream, waiting, reformatter = None, [], VideoReformatter()
        durations: dict[int | None, int] = {}

        def encode(stream: av.VideoStream, frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = durations.pop(packet.pts, 0)  # or the last frame would be cut off
                output.mux(packet)

        for part in video.parts():
            if isinstance(part, Frame):
                stream = stream or _add_picture(video, part.stored, output)
                frame = _writable(part.stored, stream, reformatter)
                yield Frame(part.time, frame)
                durations[frame.pts] = frame.duration or round(1 / video.rate / video.time_base)
                encode(stream, frame)
            elif part.stream.index in sound:
                part.stream = sound[part.stream.index]
                waiting.append(part)
            if stream:  # the header, which the first packet writes, needs the first frame
                output.mux(waiting)
                waiting.clear()
        assert stream
        encode(stream, None)


def planes(video: Video, frame: Frame) -> Iterator[tuple[np.ndarray, int]]:
    """Upright, writable views of a rewritten frame's Y, U and V, each with its value for black."""
    deep = frame.stored.format.components[0].bits > 8
    dark = 0 if frame.stored.color_range == ColorRange.JPEG else 16
    for plane, black in zip(frame.stored.planes, (dark, 128, 128), strict=True):
        yield video.upright(_samples(plane, "<u2" if deep else "u1")), black << 2 * deep


def paint(video: Video, frame: Frame, pixels: np.ndarray) -> None:
    """Replace a rewritten frame's picture by upright RGB pixels."""
    target, drawn = frame.stored, av.VideoFrame.from_ndarray(pixels, "rgb24")
    drawn.colorspace = target.colorspace
    # The planes are turned by their views, so here only the sampling of colour has to change.
    full = "yuv444p10le" if target.format.components[0].bits > 8 else "yuv444p"
    drawn = drawn.reformat(format=full, dst_color_range=target.color_range or ColorRange.MPEG, threads=1)
    for (plane, _), source in zip(planes(video, frame), drawn.planes, strict=True):
        values = _samples(source, plane.dtype.str)
        if values.shape != plane.shape:
            rows, columns = (np.arange(n) * m // n for n, m in zip(plane.shape, values.shape, strict=True))
            values = values[rows][:, columns]
        plane[:] = values


def _samples(plane: av.video.plane.VideoPlane, dtype: str) -> np.ndarray:
    return np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]  # type: ignore[call-overload]


@contextmanager
def _output(path: StrPath, name: str) -> Iterator[av.container.OutputContainer]:
    container = WRITTEN_VIDEO_SUFFIXES[Path(path).suffix.lower()]
    try:
        with atomic_write(path) as temporary, temporary.open("wb") as file, av.open(file, "w", container) as output:
            yield output
    except av.FFmpegError as error:
        raise ImageError(f"{name} cannot be written as {path} ({error}); export it as H.264 in MP4 first") from error


def _copy_track(video: Video, track: av.AudioStream, output: av.container.OutputContainer) -> av.AudioStream:
    try:
        copy = output.add_stream_from_template(track)
    except ValueError as error:
        raise ImageError(f"{video.name}: its sound cannot be copied ({error}); convert the file to MKV") from None
    if language := track.metadata.get("language"):
        copy.metadata["language"] = language
    return copy


def _add_picture(video: Video, first: av.VideoFrame, output: av.container.OutputContainer) -> av.VideoStream:
    deep, layout = first.format.components[0].bits > 8, first.format.name
    odd = first.width % 2 or first.height % 2  # which H.264 cannot hold with halved colour
    if odd or not _PLANAR.fullmatch(layout):
        layout = f"yuv{444 if odd else 420}p{'10le' * deep}"
    # Few players decode 10-bit H.264.
    hevc = deep and video.stream.codec_context.name != "h264"
    codec = "libvpx-vp9" if output.format.name == "webm" else "libx265" if hevc else "libx264"
    stream = output.add_stream(codec, video.rate, dict(_ENCODERS[codec]), time_base=video.time_base)
    assert isinstance(stream, av.VideoStream)
    stream.width, stream.height, stream.pix_fmt = first.width, first.height, layout
    stream.thread_type, stream.thread_count = "AUTO", video.threads
    for tag in _COLOUR_TAGS:
        setattr(stream.codec_context, tag, getattr(first, tag))
    if first.colorspace == _RGB or first.format.is_rgb or first.format.has_palette:
        stream.colorspace, stream.color_range = _BT601, ColorRange.MPEG
    if codec == "libx265" and output.format.name != "matroska":
        stream.codec_context.codec_tag = "hvc1"  # Apple's players accept no other
    if video.stream.sample_aspect_ratio:
        stream.codec_context.sample_aspect_ratio = video.stream.sample_aspect_ratio
    stream.set_display_matrix(video.matrix)
    return stream


def _writable(frame: av.VideoFrame, stream: av.VideoStream, reformatter: VideoReformatter) -> av.VideoFrame:
    if (frame.width, frame.height, frame.format.name) != (stream.width, stream.height, stream.pix_fmt):
        space = Colorspace.ITU601 if stream.colorspace == _BT601 else None
        size = stream.width, stream.height
        frame = reformatter.reformat(
            frame, *size, stream.pix_fmt, dst_colorspace=space, dst_color_range=stream.color_range, threads=1
        )
    frame.make_writable()  # the decoder predicts later frames from this one
    frame.pict_type = av.video.frame.PictureType.NONE
    return frame
