"""The nested boxes of MP4, MOV and AVIF files, for what the decoders do not tell."""

import math
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

Crop = tuple[int, int, int, int]  # pixels hidden at the left, top, right and bottom


class Box(NamedTuple):
    """The content of a box, as a stretch of an open file."""

    file: BinaryIO
    kind: bytes
    start: int
    end: int

    @classmethod
    def root(cls, file: BinaryIO) -> Box:
        return cls(file, b"", 0, file.seek(0, 2))

    def read(self) -> bytes:
        self.file.seek(self.start)
        return self.file.read(self.end - self.start)

    def children(self, skip: int = 0) -> Iterator[Box]:
        """The boxes inside, which follow `skip` bytes of the box's own fields."""
        start = self.start + skip
        while start + 8 <= self.end:
            self.file.seek(start)
            size, kind, long_size = struct.unpack(">I4sQ", self.file.read(16).ljust(16))
            size, header = (long_size, 16) if size == 1 else (size or self.end - start, 8)
            if size < header:
                return
            yield Box(self.file, kind, start + header, min(start + size, self.end))
            start += size

    def find(self, kind: bytes, *inner: bytes) -> Iterator[Box]:
        """Every box at the end of a path of kinds."""
        for child in self.children(4 if self.kind == b"meta" else 0):
            if child.kind == kind:
                yield from child.find(*inner) if inner else [child]


def clean_aperture(clap: bytes, width: int, height: int) -> Crop:
    """What a `clap` box hides of a picture of this size."""
    fields = struct.unpack_from(">8i", clap)
    if not all(fields[1::2]) or min(fields[0], fields[2]) <= 0:
        return 0, 0, 0, 0
    shown_width, shown_height, x, y = (a / b for a, b in zip(fields[::2], fields[1::2], strict=True))
    across, down = (width - shown_width) / 2, (height - shown_height) / 2
    left, top, right, bottom = (max(0, math.ceil(v - 1e-6)) for v in (across + x, down + y, across - x, down - y))
    return left, top, right, bottom


def primary_properties(file: BinaryIO) -> list[Box]:
    """The properties of an AVIF's main picture, as opposed to those of its thumbnail, alpha or gain map."""
    meta = next(Box.root(file).find(b"meta"), None)
    if meta is None:
        return []
    primary = [int.from_bytes(box.read()[4:]) for box in meta.find(b"pitm")]
    properties = [child for box in meta.find(b"iprp", b"ipco") for child in box.children()]
    for box in meta.find(b"iprp", b"ipma"):
        table, at = box.read(), 8
        item_size, index_size = 4 if table[0] else 2, 1 + (table[3] & 1)
        while at + item_size < len(table):
            item, first = int.from_bytes(table[at : at + item_size]), at + item_size + 1
            at = first + table[first - 1] * index_size
            if item in primary:
                flagged = (int.from_bytes(table[i : i + index_size]) for i in range(first, at, index_size))
                indices = {index % (1 << 8 * index_size - 1) for index in flagged}  # the top bit means "essential"
                return [each for index, each in enumerate(properties, 1) if index in indices]
    return []
