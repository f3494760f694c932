"""Copying a video with its frames changed. Sound, timing, orientation and colour stay; nothing else is carried over."""

import os
import re
import struct
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from gradet.errors import ImageError
from gradet.files import StrPath, atomic_write, is_stream
from gradet.images.finding import WRITTEN_VIDEO_SUFFIXES
from gradet.video.reading import COLOUR_TAGS, Frame, Video
from gradet.video.showing import blacks, is_deep, samples
from gradet.video.sound import add_tracks

# No B-frames: MP4 takes its length from the order of decoding, which is then wrong at a variable frame rate.
# No `a53cc`: closed captions ride on the frames.
ENCODERS = {
    "libx264": {"crf": "18", "preset": "veryfast", "bf": "0", "a53cc": "0"},
    "libx265": {"crf": "20", "preset": "superfast", "x265-params": "log-level=none:bframes=0", "a53cc": "0"},
    "libvpx-vp9": {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6"},
    "libsvtav1": {"crf": "24", "preset": "10"},
}
# The option that takes an encoder's own parameters, and its names for the mastering display and the light levels
_HDR_PARAMETERS = {
    "libx264": ("x264-params", "mastering-display", "cll"),
    "libx265": ("x265-params", "master-display", "max-cll"),
    "libsvtav1": ("svtav1-params", "mastering-display", "content-light"),
}
# For a pipe or a recording: what has been written plays, and no track waits long for another.
_PROMPT = {"flush_packets": "1", "max_interleave_delta": "200000"}
_FRAGMENTS = {"movflags": "delay_moov+default_base_moof", "frag_duration": "500000"}
_CLUSTERS = {"cluster_time_limit": "0"}
_PLANAR = re.compile(r"yuvj?4(20|22|44)p(10le)?")
_DATES = ("creation_time", "com.apple.quicktime.creationdate", "modification_date")  # the last is MXF's only one
_FASTEST = Fraction(240)  # frames a second that the AV1 encoder can be told of; each frame keeps its own time
_BT601 = 6  # FFmpeg's number for the colour matrix


def rewrite(video: Video, path: StrPath) -> Generator[Frame]:
    """Yield each frame as planar YUV to be changed in place, and then encode it. The file appears only when whole."""
    video.check_copyable()
    with open_output(path, video.name) as output:
        sound, picture, waiting = add_tracks(video, output), None, list[av.Packet]()
        output.metadata.update(_dates(video))
        for part in video.parts():
            if isinstance(part, Frame):
                picture = picture or _Picture(video, part.stored, output)
                frame = picture.writable(part.stored)
                yield Frame(part.time, frame)
                waiting += picture.packets(frame)
            elif part.stream and part.stream.index in sound:
                waiting += sound[part.stream.index].packets(part)
            if picture:  # the header, which the first packet writes, needs the first frame
                output.mux(waiting)
                waiting.clear()
        assert picture
        output.mux([packet for track in (picture, *sound.values()) for packet in track.packets(None)])


def planes(video: Video, frame: Frame) -> Iterator[tuple[np.ndarray, int]]:
    """Upright, writable views of a rewritten frame's Y, U and V, each with its value for black."""
    return zip(map(video.upright, samples(frame.stored)), blacks(frame.stored), strict=True)


def paint(video: Video, frame: Frame, pixels: np.ndarray) -> None:
    """Replace a rewritten frame's picture by upright RGB pixels."""
    target, drawn = frame.stored, av.VideoFrame.from_ndarray(pixels, "rgb24")
    drawn.colorspace = target.colorspace
    # The planes are turned by their views, so here only the sampling of colour has to change.
    full = "yuv444p10le" if is_deep(target) else "yuv444p"
    drawn = drawn.reformat(format=full, dst_color_range=target.color_range or ColorRange.MPEG, threads=1)
    for (plane, _), values in zip(planes(video, frame), samples(drawn), strict=True):
        if values.shape != plane.shape:
            rows, columns = (np.arange(n) * m // n for n, m in zip(plane.shape, values.shape, strict=True))
            values = values[rows][:, columns]
        plane[:] = values


@contextmanager
def open_output(path: StrPath, name: str, live: bool = False) -> Iterator[av.container.OutputContainer]:
    """A file that appears when it is whole, unless it is `live`. "-" is stdout, which gets Matroska."""
    target, piped = Path(path), os.fspath(path) == "-"
    container = WRITTEN_VIDEO_SUFFIXES.get(target.suffix.lower(), "matroska")
    try:
        with ExitStack() as stack:
            if live or piped or is_stream(target):
                options = _PROMPT | (_FRAGMENTS if container in ("mp4", "mov") else _CLUSTERS)
                if target.is_file() and not piped and not is_stream(target):
                    target.unlink()  # or its other links would be written too
                output = av.open("pipe:1" if piped else target, "w", container, container_options=options)
            else:
                file = stack.enter_context(stack.enter_context(atomic_write(path)).open("wb"))
                output = av.open(file, "w", container)
            yield stack.enter_context(output)
    except av.FFmpegError as error:
        if isinstance(error, OSError):  # a full disk or a closed pipe
            raise
        raise ImageError(f"{name} cannot be written as {path} ({error}); export it as H.264 in MP4 first") from error


def _dates(video: Video) -> dict[str, str]:
    tags = {key.lower(): value for key, value in (video.stream.metadata | video.container.metadata).items()}
    dates = {"creation_time": next((tags[key] for key in _DATES if key in tags), ""), "date": tags.get("date", "")}
    return {key: value.partition(";")[0] for key, value in dates.items() if value}  # FFmpeg joins repeats with ";"


class _Picture:
    """The copy's video track, set up from the first frame."""

    def __init__(self, video: Video, first: av.VideoFrame, output: av.container.OutputContainer) -> None:
        self.step, self.durations, self.reformatter = video.step, dict[int | None, int](), VideoReformatter()
        deep, webm = is_deep(first), output.format.name == "webm"
        width, aspect, layout = first.width, video.aspect, first.format.name
        if webm:  # only the container could state the pixels' shape, and PyAV does not let it
            width, aspect = round(width * aspect), Fraction(1)
            codec, layout = ("libsvtav1", "yuv420p10le") if deep else ("libvpx-vp9", "yuv420p")  # its VP9 has 8 bits
            os.environ.setdefault("SVT_LOG", "1")  # errors only; the encoder has no option for that
        else:
            # Few players decode 10-bit H.264.
            codec = "libx265" if deep and video.stream.codec_context.name != "h264" else "libx264"
            odd = width % 2 or first.height % 2  # which H.264 cannot hold with halved colour
            if odd or not _PLANAR.fullmatch(layout):
                layout = f"yuv{444 if odd else 420}p{'10le' * deep}"
        options, rate = _options(codec, first), min(video.rate, _FASTEST) if webm else video.rate
        self.stream = cast(av.VideoStream, output.add_stream(codec, rate, options, time_base=video.time_base))
        encoder = self.stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, first.height, layout
        encoder.sample_aspect_ratio = aspect
        encoder.thread_type, encoder.thread_count = av.codec.context.ThreadType.AUTO, video.threads
        for tag in COLOUR_TAGS:
            setattr(encoder, tag, getattr(first, tag))
        if first.format.is_rgb or first.format.has_palette:
            encoder.colorspace, encoder.color_range = _BT601, ColorRange.MPEG
        if codec == "libx265" and output.format.name != "matroska":
            encoder.codec_tag = "hvc1"  # Apple's players accept no other
        self.stream.set_display_matrix(video.matrix)

    def writable(self, frame: av.VideoFrame) -> av.VideoFrame:
        """The frame in the track's size and layout, with samples of its own."""
        encoder = self.stream.codec_context
        if (frame.width, frame.height, frame.format.name) != (encoder.width, encoder.height, encoder.pix_fmt):
            space = Colorspace.ITU601 if encoder.colorspace == _BT601 else None
            size = encoder.width, encoder.height
            frame = self.reformatter.reformat(
                frame, *size, encoder.pix_fmt, dst_colorspace=space, dst_color_range=encoder.color_range, threads=1
            )
        frame.make_writable()  # the decoder predicts later frames from this one
        frame.pict_type = av.video.frame.PictureType.NONE
        return frame

    def packets(self, frame: av.VideoFrame | None) -> Iterator[av.Packet]:
        """The packets that are ready after this frame. None ends the track."""
        if frame:
            self.durations[frame.pts] = frame.duration or self.step
        for packet in self.stream.encode(frame):
            packet.duration = self.durations.pop(packet.pts, 0)  # or the last frame would be cut off
            yield packet


def _options(codec: str, frame: av.VideoFrame) -> dict[str, str]:
    """An encoder's options, with the HDR10 metadata of this frame."""
    options, display, levels = dict(ENCODERS[codec]), "", ""
    if data := frame.side_data.get("MASTERING_DISPLAY_METADATA"):
        *rationals, has_primaries, has_luminance = struct.unpack_from("22i", bytes(data))
        if has_primaries and has_luminance:
            values = np.divide(rationals[::2], rationals[1::2]).reshape(5, 2)
            if codec != "libsvtav1":  # the others count in the units of their standards
                values = np.rint(values * np.c_[[50_000] * 4 + [10_000]]).astype(int)
            red, green, blue, white, (darkest, brightest) = values.tolist()
            display = "G({},{})B({},{})R({},{})WP({},{})L({},{})".format(
                *green, *blue, *red, *white, brightest, darkest
            )
    if data := frame.side_data.get("CONTENT_LIGHT_LEVEL"):
        levels = "{},{}".format(*struct.unpack_from("2I", bytes(data)))
    if codec in _HDR_PARAMETERS and (display or levels):
        key, *names = _HDR_PARAMETERS[codec]
        stated = [f"{name}={value}" for name, value in zip(names, (display, levels), strict=True) if value]
        options[key] = ":".join(filter(None, [options.get(key), *stated]))
    return options
