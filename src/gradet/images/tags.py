"""The few tags that a copy of a picture keeps: how to show its colours and pixels, and when it was taken."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base, Interop

from gradet.images.isobmff import Box, Crop, clean_aperture, primary_properties

_PNG_HEADER = 33  # bytes of signature and IHDR

_KEPT_EXIF = {
    0: (Base.DateTime, Base.WhitePoint, Base.PrimaryChromaticities),
    IFD.Exif: (
        *(Base.DateTimeOriginal, Base.OffsetTimeOriginal, Base.SubsecTimeOriginal, Base.DateTimeDigitized),
        *(Base.ColorSpace, Base.Gamma),
    ),
    IFD.Interop: (Interop.InteropIndex,),  # with the colour space, how a camera says Adobe RGB
}
_XMP_DATE = re.compile(
    rb"(?:exif:DateTimeOriginal|photoshop:DateCreated|xmp:CreateDate)(?:>|=[\"'])(\d{4})-(\d\d)-(\d\d)T(\d\d:\d\d:\d\d)"
)
_KEPT_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI", b"pHYs")
_NCLX = b"\0\0\0\x13colrnclx"


def kept_exif(image: Image.Image) -> dict[int, dict[int, Any]]:
    """The EXIF tags to keep, by their directory, with 0 for the main one."""
    kept: dict[int, dict[int, Any]] = {directory: {} for directory in _KEPT_EXIF}
    with suppress(SyntaxError, ValueError, OSError, KeyError):  # flawed EXIF is no reason to refuse a photo
        exif = image.getexif()
        for directory, tags in _KEPT_EXIF.items():
            found = exif.get_ifd(directory) if directory else exif
            kept[directory] = {tag: found[tag] for tag in tags if tag in found}
    # Scanners and some editors state the date elsewhere.
    xmp = image.info.get("xmp")
    stated = isinstance(xmp, bytes) and (match := _XMP_DATE.search(xmp)) and b"%s:%s:%s %s" % match.groups()
    if date := getattr(image, "tag_v2", {}).get(Base.DateTimeOriginal) or (stated and stated.decode()):
        kept[IFD.Exif].setdefault(Base.DateTimeOriginal, date)
    return kept


def exif_bytes(kept: dict[int, dict[int, Any]]) -> bytes:
    """Empty if there is nothing to keep, or if a value is of a type that its tag cannot have."""
    exif = Image.Exif()
    exif.update(kept[0])
    if inner := kept[IFD.Exif] | ({IFD.Interop: kept[IFD.Interop]} if kept[IFD.Interop] else {}):
        exif[IFD.Exif] = inner
    with suppress(struct.error, TypeError, ValueError, AttributeError):
        return exif.tobytes() if exif else b""
    return b""


def png_chunk(kind: bytes, data: bytes) -> bytes:
    PngImagePlugin.putchunk(chunk := io.BytesIO(), kind, data)
    return chunk.getvalue()


def avif_crop(original: bytes, width: int, height: int) -> Crop:
    """What an AVIF tells a viewer to hide, which Pillow decodes all the same."""
    claps = [box.read() for box in primary_properties(io.BytesIO(original)) if box.kind == b"clap"]
    return clean_aperture(claps[0], width, height) if claps else (0, 0, 0, 0)


def avif_colours(original: bytes) -> tuple[int, ...] | None:
    """The numbers of an AVIF's primaries and transfer, unless they are sRGB's or unspecified."""
    boxes = (box.read() for box in primary_properties(io.BytesIO(original)) if box.kind == b"colr")
    colours = next((struct.unpack_from(">2H", box, 4) for box in boxes if box.startswith(b"nclx")), None)
    return None if colours in ((1, 13), (2, 2)) else colours


def with_tags_of(original: bytes, copy: bytes, format: str, transposed: bool) -> bytes:
    """An encoded copy with the tags for colour and pixel shape that Pillow does not carry over."""
    if format == "PNG":
        return copy[:_PNG_HEADER] + b"".join(_kept_chunks(original, transposed)) + copy[_PNG_HEADER:]
    if format == "GIF" and original[12]:
        return copy[:3] + b"89a" + copy[6:12] + original[12:13] + copy[13:]
    if format == "JPEG" and original[6:11] == copy[6:11] == b"JFIF\0" and original[14:16] != original[16:18]:
        return copy[:13] + original[13:14] + _pair(original[14:18], transposed) + copy[18:]
    if format == "AVIF" and (colours := avif_colours(original)):
        # The matrix and range that follow these two are the encoder's own.
        end = next(Box.root(io.BytesIO(copy)).find(b"mdat")).start
        head, *parts = copy[:end].split(_NCLX)
        return _NCLX.join([head, *(struct.pack(">2H", *colours) + part[4:] for part in parts)]) + copy[end:]
    return copy


def _kept_chunks(png: bytes, transposed: bool) -> Iterator[bytes]:
    start = 8
    while start + 8 <= len(png):
        size, kind = struct.unpack_from(">I4s", png, start)
        data = png[start + 8 : start + 8 + size]
        if kind == b"IEND":
            return
        if kind in _KEPT_CHUNKS or (kind == b"tEXt" and data.startswith(b"Creation Time\0")):
            yield png_chunk(kind, _pair(data[:8], transposed) + data[8:] if kind == b"pHYs" else data)
        start += size + 12


def _pair(values: bytes, swapped: bool) -> bytes:
    half = len(values) // 2
    return values[half:] + values[:half] if swapped else values
