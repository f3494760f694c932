"""Copying a picture file with its pixels changed. The copy is made afresh, so only what is named here gets into it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence, PngImagePlugin

from gradet.errors import ImageError
from gradet.files import StrPath
from gradet.images.reading import MAX_PIXELS, byte_decoders, open_image, orientation, read_image, turned
from gradet.images.writing import write_image

_FORMATS: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("BMP", "GIF", "JPEG2000", "PPM", "QOI", "TGA")},
    "AVIF": {"quality": 90, "speed": 8},
    "HEIF": {"quality": 90},
    "JPEG": {"quality": 95},
    "PNG": {"compress_level": 3},
    "TIFF": {"compression": "tiff_adobe_deflate"},
    "WEBP": {"quality": 95},
}
_SEQUENCES = ("AVIF", "GIF", "PNG", "TIFF", "WEBP")  # other formats' further frames are previews, depth maps or bursts
_KEPT_INFO = ("icc_profile", "nclx_profile", "dpi", "loop")
_KEPT_DATES = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.OffsetTimeOriginal)
_KEPT_MODES = ("L", "LA", "RGB", "RGBA", "CMYK", "I", "F", "I;16", "I;16B")


class Page:
    """One upright picture of a file. `values` is (H, W, channels) in its own depth, to be changed in place."""

    def __init__(self, image: Image.Image) -> None:
        image.load()
        self.milliseconds = image.info.get("duration") or 0
        self.profile = image.info.get("icc_profile")
        turn = orientation(image)
        if image.mode not in _KEPT_MODES or (image.mode in ("L", "RGB") and image.has_transparency_data):
            image = image.convert(("L" if image.mode in ("1", "L") else "RGB") + "A" * image.has_transparency_data)
        self.mode = image.mode
        self.values = np.atleast_3d(np.array(turned(image, turn)))

    @property
    def blacks(self) -> list[int]:
        """Opaque black in each channel."""
        return [255 * (band in "AK") for band in Image.getmodebandnames(self.mode)]

    def views(self) -> Iterator[np.ndarray]:
        """The 8-bit pixels as they are shown and, where that differs, as they are underneath any transparency."""
        yield read_image(self.image() if self.mode == "CMYK" else self.values)
        if self.mode.endswith("A") and self.values[..., -1].min() < 255:
            yield read_image(self.values[..., :-1])

    def image(self) -> Image.Image:
        return Image.frombytes(self.mode, self.values.shape[1::-1], self.values.data)


@dataclass
class Document:
    """The pages or animation frames of a file, and what is needed to save them in its format."""

    pages: list[Page]
    options: dict[str, Any]

    def save(self, path: StrPath) -> None:
        """Write in the format that was read."""
        first, *others = images = [page.image() for page in self.pages]
        for image, page in zip(images, self.pages, strict=True):
            image.info = {"icc_profile": page.profile} if page.profile else {}
        options: dict[str, Any] = self.options | ({"save_all": True, "append_images": others} if others else {})
        if any(page.milliseconds for page in self.pages):
            options["duration"] = [page.milliseconds for page in self.pages] if others else self.pages[0].milliseconds
        if options["format"] == "GIF" and any(page.mode == "RGBA" for page in self.pages):
            options["disposal"] = 2  # each frame is whole
        write_image(first, path, **_FORMATS[options["format"]] | options)


def read_document(source: StrPath | bytes, name: str) -> Document:
    """Decode every page of a file."""
    with open_image(source, name) as image:
        format = "JPEG" if image.format == "MPO" else image.format
        if format not in _FORMATS:
            raise ImageError(f"{name} is in the format {format}, which gradet cannot write; save it as JPEG or PNG")
        options = {key: image.info[key] for key in _KEPT_INFO if image.info.get(key) is not None} | {"format": format}
        with suppress(SyntaxError, ValueError, OSError):  # flawed EXIF is no reason to refuse a photo
            options |= _dates(image)
        if format == "PNG":
            options["pnginfo"] = _colour_chunks(image.info)
        pages, pixels, deep = list[Page](), 0, byte_decoders(image)
        for frame in ImageSequence.Iterator(image) if format in _SEQUENCES else [image]:
            if pages and getattr(frame, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0) & 1:  # a TIFF's preview
                continue
            if (pixels := pixels + frame.width * frame.height) > 4 * MAX_PIXELS:
                raise ImageError(f"{name} has over {4 * MAX_PIXELS // 10**6} megapixels in all its frames; split it")
            pages.append(Page(frame))
    if deep and len(pages) == 1 and pages[0].values[..., :3].max() <= 16:  # the high bytes of 10 or 12 bits are black
        pages = [Page(Image.fromarray(read_image(source, name)))]
    return Document(pages, options)


def _dates(image: Image.Image) -> dict[str, bytes]:
    """EXIF with nothing but when the photo was taken, by which albums sort."""
    taken, exif = image.getexif().get_ifd(ExifTags.IFD.Exif), Image.Exif()
    if image.format == "TIFF" or not (dates := {tag: taken[tag] for tag in _KEPT_DATES if tag in taken}):
        return {}
    exif[ExifTags.IFD.Exif] = dates
    return {"exif": exif.tobytes()}


def _colour_chunks(info: dict) -> PngImagePlugin.PngInfo:
    """How a PNG without a profile states its colours."""
    chunks = PngImagePlugin.PngInfo()
    for chunk, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
        if key in info:
            chunks.add(chunk, np.rint(np.ravel(info[key]) * 100_000).astype(">u4").tobytes())
    if "srgb" in info:
        chunks.add(b"sRGB", bytes([info["srgb"]]))
    return chunks
