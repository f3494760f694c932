"""What a container tells a player to hide. FFmpeg leaves that to its caller, and PyAV does not pass it on."""

import itertools
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import av

from gradet.images.isobmff import Box, Crop, clean_aperture

# Matroska's element IDs
_SEGMENT, _TRACKS, _TRACK, _TYPE, _ENABLED, _VIDEO = 0x18538067, 0x1654AE6B, 0xAE, 0x83, 0xB9, 0xE0
_CROPS = (0x54CC, 0x54BB, 0x54DD, 0x54AA)
_CHAPTERS, _EDITION, _ORDERED = 0x1043A770, 0x45B9, 0x45DD

Span = tuple[int, int]


@dataclass
class Hidden:
    """Streams go by their index.

    Attributes:
        streams: those that are switched off or muted.
        edits: the second at which each entry of an edit list ends, from the first that plays anything.
        passages: whether ordered chapters choose what is played.
    """

    streams: set[int] = field(default_factory=set)
    crops: dict[int, Crop] = field(default_factory=dict)
    edits: dict[int, list[float]] = field(default_factory=dict)
    passages: bool = False


def read_hidden(container: av.container.InputContainer, file: BinaryIO) -> Hidden:
    """Read the header of the file behind a container, and leave the file where it was."""
    reader = {"mov": _mov, "matroska": _matroska}.get(container.format.name.partition(",")[0])
    if not reader or not file.seekable():
        return Hidden()
    position = file.tell()
    hidden = reader(container, file)
    file.seek(position)
    return hidden


def _mov(container: av.container.InputContainer, file: BinaryIO) -> Hidden:
    hidden, groups, playing, muted = Hidden(), {}, set(), set()
    streams = {stream.id: stream for stream in container.streams}
    movie = next(Box.root(file).find(b"moov"), Box(file, b"moov", 0, 0))
    for track, header in ((trak, box.read()) for trak in movie.find(b"trak") for box in trak.find(b"tkhd")):
        number, group, volume = struct.unpack_from(">20xI22xHH" if any(header[:1]) else ">12xI18xHH", header)
        if not (stream := streams.get(number)):
            continue
        # Of a group of alternatives, such as languages, one is enabled and a player offers the others.
        groups[stream.index], enabled = (stream.type, group or -number), header[3] & 1
        if enabled:
            playing.add(groups[stream.index])
        if not (volume if stream.type == "audio" else enabled):
            muted.add(stream.index)
        hidden.edits[stream.index] = _edits(movie, track)
        descriptions = track.find(b"mdia", b"minf", b"stbl", b"stsd") if stream.type == "video" else ()
        for entry in (entry for box in descriptions for entry in box.children(8)):
            for clap in (box for box in entry.children(78) if box.kind == b"clap"):
                hidden.crops[stream.index] = clean_aperture(clap.read(), *struct.unpack_from(">24xHH", entry.read()))
    if playing:  # a writer that enables no track at all has left these fields unset
        hidden.streams = muted | {index for index, group in groups.items() if group not in playing}
    return hidden


def _edits(movie: Box, track: Box) -> list[float]:
    header, table = (next(boxes, None) for boxes in (movie.find(b"mvhd"), track.find(b"edts", b"elst")))
    if not header or not table or any(movie.find(b"mvex")):  # a fragmented file outgrows its edit list
        return []
    fields, rows = header.read(), table.read()
    (timescale,) = struct.unpack_from(">20xI" if any(fields[:1]) else ">12xI", fields)
    row = struct.Struct(">Qq4x" if any(rows[:1]) else ">Ii4x")
    edits = [row.unpack_from(rows, at) for at in range(8, len(rows) - row.size + 1, row.size)]
    if not timescale or not all(length for length, _ in edits):
        return []
    ends = list(itertools.accumulate(length / timescale for length, _ in edits))
    return ends[next((number for number, (_, start) in enumerate(edits) if start >= 0), len(ends)) :]


def _matroska(container: av.container.InputContainer, file: BinaryIO) -> Hidden:
    def number(span: Span, *path: int, default: int = 0) -> int:
        for start, end in _find(file, span, *path):
            file.seek(start)
            return int.from_bytes(file.read(min(end - start, 8)))
        return default

    hidden, whole = Hidden(), (0, file.seek(0, 2))
    streams = {1: iter(container.streams.video), 2: iter(container.streams.audio)}
    for track in _find(file, next(_find(file, whole, _SEGMENT, _TRACKS), (0, 0)), _TRACK):
        if stream := next(streams.get(number(track, _TYPE), iter(())), None):
            if not number(track, _ENABLED, default=1):
                hidden.streams.add(stream.index)
            left, top, right, bottom = (number(track, _VIDEO, side) for side in _CROPS)
            hidden.crops[stream.index] = left, top, right, bottom
    hidden.passages = bool(container.chapters() and number(whole, _SEGMENT, _CHAPTERS, _EDITION, _ORDERED))
    return hidden


def _find(file: BinaryIO, span: Span, wanted: int, *inner: int) -> Iterator[Span]:
    """Where the content lies of each element at the end of a path of IDs."""
    start, end = span
    while start < end:
        file.seek(start)
        (element, _), (size, length) = _varint(file), _varint(file)
        if not element or not size:  # damage, or the end of the file
            return
        content = file.tell()
        size -= 1 << 7 * length
        start = end if size == (1 << 7 * length) - 1 else min(content + size, end)  # all ones means "unknown"
        if element == wanted:
            yield from _find(file, (content, start), *inner) if inner else [(content, start)]


def _varint(file: BinaryIO) -> tuple[int, int]:
    """A number with its marker bit, and its length, which the zeros before that bit give."""
    first = file.read(1)
    length = 9 - int.from_bytes(first).bit_length()
    return (int.from_bytes(first + file.read(length - 1)), length) if length < 9 else (0, 0)
