"""A video's sound in its copy: packet for packet where that plays the same, and otherwise encoded again."""

import math
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from gradet.errors import ImageError
from gradet.video.reading import Video

AAC_OPTIONS = {"aac_coder": "fast"}  # the other coders can loop for ever on a pure tone
_LEAD_IN = 0.05  # seconds; encoders put up to 2,112 samples before the sound, which a container hides as it does a cut
_JITTER = 0.1  # seconds by which timestamps may stray before that counts as a gap or an overlap
_LONGEST_SILENCE = 600  # seconds; a longer gap is a jump in the timestamps
_LAYOUTS = {1: "mono", 6: "5.1", 8: "7.1"}  # other layouts are mixed into stereo


class CopiedTrack:
    """Passes a track's packets on."""

    def __init__(self, track: av.AudioStream, output: av.container.OutputContainer) -> None:
        self.stream = output.add_stream_from_template(track)

    def packets(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        if packet is not None:
            packet.stream = self.stream
            yield packet


class SoundEncoder:
    """Encodes sound whose times are in `time_base`, with silence in its gaps. `edits` are as `Hidden` has them."""

    def __init__(
        self,
        output: av.container.OutputContainer,
        rate: int,
        channels: int,
        time_base: Fraction | av.AVRational,
        edits: Sequence[float] = (math.inf,),
    ) -> None:
        self.time_base, webm = time_base, output.format.name == "webm"
        *self.cuts, self.end = edits
        self.rate = 44100 if rate == 44100 and not webm else 48000
        self.layout = av.AudioLayout(_LAYOUTS.get(channels, "stereo"))
        codec, options = ("libopus", {}) if webm else ("aac", AAC_OPTIONS)
        stream = output.add_stream(codec, self.rate, options, layout=self.layout)
        assert isinstance(stream, av.AudioStream)
        stream.cctx.bit_rate = 96_000 * self.layout.nb_channels
        self.stream, self.position = stream, 0
        self._resampler, self._form = av.AudioResampler(), ("", "", 0)
        self._after_cut = True

    def finish(self) -> Iterator[av.Packet]:
        yield from self._resampled(None)
        yield from self.stream.encode(None)

    def place(self, frame: av.AudioFrame) -> Iterator[av.Packet]:
        start = None if frame.pts is None else frame.pts * (self.time_base or 0)
        if start is not None and any(0 < cut - start < frame.samples / frame.sample_rate for cut in self.cuts):
            self._after_cut = True  # part of the frame was cut out, and the decoder does not say which
            return
        if (form := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._form:
            yield from self._resampled(None)
            self._resampler, self._form = av.AudioResampler("fltp", self.layout, self.rate), form
        gap = 0 if start is None else round(start * self.rate) - self.position
        if abs(gap) < _JITTER * self.rate and not self._after_cut:
            gap = 0
        self._after_cut = start is not None and start < 0
        if gap > _LONGEST_SILENCE * self.rate:
            self.position += gap
        else:
            for done in range(0, gap, self.rate):
                yield from self._encoded(np.zeros((self.layout.nb_channels, min(gap - done, self.rate)), np.float32))
        frame.pts = None
        yield from self._resampled(frame, skip=max(-gap, 0))

    def _resampled(self, frame: av.AudioFrame | None, skip: int = 0) -> Iterator[av.Packet]:
        if pieces := [piece.to_ndarray() for piece in self._resampler.resample(frame)]:
            yield from self._encoded(np.hstack(pieces)[:, skip:])

    def _encoded(self, values: np.ndarray) -> Iterator[av.Packet]:
        if self.end < math.inf:
            values = values[:, : max(round(self.end * self.rate) - self.position, 0)]
        if values.size:
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(values), "fltp", self.layout.name)
            frame.sample_rate, frame.time_base, frame.pts = self.rate, Fraction(1, self.rate), self.position
            self.position += frame.samples
            yield from self.stream.encode(frame)


class EncodedTrack(SoundEncoder):
    """Encodes what a track plays."""

    def __init__(self, video: Video, track: av.AudioStream, output: av.container.OutputContainer) -> None:
        super().__init__(
            output, track.cctx.sample_rate, track.cctx.channels, track.time_base, _edits(video, track.index)
        )
        self.track = track

    def packets(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        """The packets that are ready after this one. None ends the track."""
        frames = []
        with suppress(av.InvalidDataError):  # a recording may start in the middle of a packet
            frames = self.track.decode(packet)
        for frame in frames:
            yield from self.place(frame)
        self._after_cut |= packet is not None and packet.is_discard
        if packet is None:
            yield from self.finish()


def add_tracks(video: Video, output: av.container.OutputContainer) -> dict[int, CopiedTrack | EncodedTrack]:
    """Give the copy each track that can be heard, by its index in the original."""
    heard = [track for track in video.container.streams.audio if track.index not in video.hidden.streams]
    # Phones add a track of spatial sound in a private format to the usual one.
    known = [track for track in heard if track.codec_context]
    if heard and not known:
        raise ImageError(f"{video.name} has sound in an unknown format; export it with AAC sound, or with none")
    copies: dict[int, CopiedTrack | EncodedTrack] = {}
    for track in known:
        whole = _can_copy(video, track.index, output.format.name)
        copies[track.index] = copy = CopiedTrack(track, output) if whole else EncodedTrack(video, track, output)
        copy.stream.disposition = track.disposition
        if language := track.metadata.get("language"):
            copy.stream.metadata["language"] = language
    return copies


def _edits(video: Video, index: int) -> list[float]:
    return video.hidden.edits.get(index) or [math.inf]


def _can_copy(video: Video, index: int, format: str) -> bool:
    """Rehearse the copy: the container must take every packet, and none may hold sound that was cut out."""
    *cuts, end = _edits(video, index)
    if cuts:
        return False
    with video.reopen() as again, Path(os.devnull).open("wb") as nowhere:
        track = again.container.streams[index]
        assert isinstance(track, av.AudioStream)
        try:
            with av.open(nowhere, "w", format) as output:
                copy = CopiedTrack(track, output)
                output.start_encoding()
                for packet in again.sound(track):
                    if packet.pts is None or _holds_a_cut(packet, track, end):
                        return False
                    output.mux(list(copy.packets(packet)))
        except ImageError:
            raise
        except av.FFmpegError, ValueError:
            return False
    return True


def _holds_a_cut(packet: av.Packet, track: av.AudioStream, end: float) -> bool:
    start, length = (float((ticks or 0) * packet.time_base) for ticks in (packet.pts, packet.duration))
    skipped = struct.unpack_from("<II", bytes(packet.get_sidedata("skip_samples")).ljust(8, b"\0"))
    hidden = max(-start, start + length - end, max(skipped) / (track.cctx.sample_rate or 1))
    return hidden > _LEAD_IN or (packet.is_discard and start >= 0)
