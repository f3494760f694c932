"""Copying a picture file with its pixels changed. The copy is made afresh, so only what is named here gets into it."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageSequence
from PIL.ExifTags import IFD, Base

from gradet.errors import ImageError
from gradet.files import StrPath, atomic_write
from gradet.images import tags
from gradet.images.isobmff import Crop
from gradet.images.pages import seek_pages
from gradet.images.reading import (
    MAX_PIXELS,
    all_16_bits,
    file_contents,
    is_deep_colour,
    lies_in_low_bits,
    open_image,
    read_image,
    read_orientation,
    upright,
    with_key,
)

_FORMATS: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("BMP", "GIF", "JPEG2000", "PPM", "QOI", "TGA", "TIFF")},
    "AVIF": {"quality": 90, "speed": 8},
    "HEIF": {"quality": 90},
    "JPEG": {"quality": 95},
    "PNG": {"compress_level": 3},
    "WEBP": {"quality": 95},
}
_ANIMATIONS = ("AVIF", "GIF", "PNG", "WEBP")  # further frames of a JPEG or HEIC are previews, depth maps or bursts
_KEPT_INFO = (
    *("icc_profile", "nclx_profile", "content_light_level", "mastering_display_colour_volume"),
    *("dpi", "pixel_aspect_ratio", "loop", "default_image"),
)
_KEPT_MODES = ("L", "LA", "RGB", "RGBA", "CMYK", "I", "F", "I;16", "I;16B")
_DEEP_MODES = {2: "LA", 3: "RGB", 4: "RGBA"}  # by the number of channels


class Page:
    """One upright picture of a file. `values` is (H, W, channels) in its own depth, to be changed in place.

    `deep` is the picture in all its 16 bits, where Pillow holds only 8.
    """

    def __init__(self, image: Image.Image, deep: np.ndarray | None = None, crop: Crop = (0, 0, 0, 0)) -> None:
        # Pillow turns a TIFF as it loads it, and then forgets the orientation.
        self.transposed = read_orientation(image) > 4
        image.load()
        self.transposed |= (orientation := read_orientation(image)) > 4
        self.milliseconds = image.info.get("duration") or 0
        self.profile = image.info.get("icc_profile") if image.mode != "LAB" else None
        self.exif, self.tiff_tags = tags.kept_exif(image), dict(getattr(image, "tag_v2", {}))
        if any(crop):
            image = image.crop((*crop[:2], image.width - crop[2], image.height - crop[3]))
        keyed = image.info.get("transparency")  # the one colour that is transparent
        if deep is None and image.mode == "I;16" and keyed is not None:
            deep = with_key(np.asarray(upright(image, orientation)), keyed)
        if deep is not None:
            self.mode, self.values = _DEEP_MODES[deep.shape[2]], deep.astype(np.uint16, copy=False)
        else:
            if image.mode not in _KEPT_MODES or (image.mode in ("L", "RGB") and keyed is not None):
                image = image.convert(("L" if image.mode in ("1", "L") else "RGB") + "A" * image.has_transparency_data)
            self.mode, self.values = image.mode, np.atleast_3d(np.array(upright(image, orientation)))
        self.deep = deep is not None

    @property
    def blacks(self) -> list[int]:
        """Opaque black in each channel."""
        return [(65535 if self.deep else 255) * (band in "AK") for band in Image.getmodebandnames(self.mode)]

    @property
    def alpha(self) -> np.ndarray | None:
        return self.values[..., -1] if self.mode.endswith("A") else None

    def views(self) -> Iterator[np.ndarray]:
        """The 8-bit pixels as they are shown and, where some are half transparent, as they are underneath."""
        yield read_image(self.image() if self.mode == "CMYK" else self.values)
        if (alpha := self.alpha) is not None and ((alpha > 0) & (alpha < self.blacks[-1])).any():
            yield read_image(self.values[..., :-1])

    def image(self) -> Image.Image:
        values = (self.values >> 8).astype(np.uint8) if self.deep else self.values
        return Image.frombytes(self.mode, values.shape[1::-1], values.data)


@dataclass
class Document:
    """The pages or animation frames of a file, and what is needed to save them in its format."""

    pages: list[Page]
    format: str
    options: dict[str, Any]
    original: bytes

    def save(self, path: StrPath) -> None:
        """Write in the format that was read."""
        first = self.pages[0]
        if self.format == "TIFF":
            copy = _tiff(self.pages)
        elif first.deep:
            copy = _deep_png(first) if self.format == "PNG" else _deep_ppm(first)
        elif self.format == "BMP" and first.mode == "RGBA":
            copy = _transparent_bmp(first, self.options.get("dpi", (0, 0)))
        else:
            copy = self._by_pillow()
        with atomic_write(path) as temporary:
            temporary.write_bytes(tags.with_tags_of(self.original, copy, self.format, first.transposed))

    def _by_pillow(self) -> bytes:
        first, *others = (page.image() for page in self.pages)
        options = _FORMATS[self.format] | self.options
        if exif := tags.exif_bytes(self.pages[0].exif):
            options["exif"] = exif
        if others:
            options |= {"save_all": True, "append_images": others}
        # An animated PNG may start with a picture that is no part of the animation.
        durations = [page.milliseconds for page in self.pages[bool(options.get("default_image")) :]]
        if any(durations):
            options["duration"] = durations if others else durations[0]
        if self.format == "GIF" and any(page.mode == "RGBA" for page in self.pages):
            options["disposal"] = 2  # each frame is whole
        if self.format == "PNG":
            options.pop("dpi", None)  # its chunk is copied
        if self.format == "AVIF" and (colours := tags.avif_colours(self.original)):  # some viewers go by the bitstream
            options["advanced"] = {"color-primaries": str(colours[0]), "transfer-characteristics": str(colours[1])}
        if self.format == "JPEG2000":
            options["no_jp2"] = self.original.startswith(b"\xff\x4f")
        first.save(file := io.BytesIO(), self.format, **options)
        return file.getvalue()


def read_document(source: StrPath | bytes, name: str) -> Document:
    """Decode every page of a file, and clear the colours that lie under full transparency."""
    with open_image(source, name) as image:
        format = "JPEG" if image.format == "MPO" else image.format
        if format not in _FORMATS:
            raise ImageError(f"{name} is in the format {format}, which gradet cannot write; save it as JPEG or PNG")
        original = file_contents(image.fp, name)
        options = {key: image.info[key] for key in _KEPT_INFO if image.info.get(key) is not None}
        crop = tags.avif_crop(original, *image.size) if format == "AVIF" else (0, 0, 0, 0)
        animated = format in _ANIMATIONS and getattr(image, "is_animated", False)
        pages, pixels = list[Page](), 0
        frames: Iterable[tuple[int, Image.Image]] = enumerate(ImageSequence.Iterator(image) if animated else [image])
        if format == "TIFF":
            frames = ((number, image) for number in seek_pages(image, name, masks_matter=True))
        for number, frame in frames:
            if (pixels := pixels + frame.width * frame.height) > 4 * MAX_PIXELS:
                raise ImageError(f"{name} has over {4 * MAX_PIXELS // 10**6} megapixels in all its frames; split it")
            deep = is_deep_colour(frame)
            pages.append(Page(frame, all_16_bits(original, number, name) if deep and not animated else None, crop))
    if animated and deep and all(lies_in_low_bits(page.values) for page in pages):
        raise ImageError(f"{name} is an animation in under 16 of its 16 bits, which would turn dark; save it in 8 bits")
    # As in reading, an alpha that is zero everywhere is padding.
    if any(page.alpha is None or page.alpha.any() for page in pages):
        for page in (page for page in pages if page.alpha is not None):
            page.values[page.alpha == 0] = 0
    if pages[0].transposed and "dpi" in options:
        options["dpi"] = options["dpi"][::-1]
    return Document(pages, format, options, original)


def _tiff(pages: list[Page]) -> bytes:
    """Pillow writes no 16-bit colour, and gives all pages the same tags."""
    import tifffile

    with tifffile.TiffWriter(file := io.BytesIO(), byteorder="<") as writer:
        for page in pages:
            resolution = [float(page.tiff_tags.get(tag, 0)) for tag in (Base.XResolution, Base.YResolution)]
            stated, unit = all(0 < each < 2**32 for each in resolution), page.tiff_tags.get(Base.ResolutionUnit, 2)
            across, down = resolution[::-1] if page.transposed else resolution
            # TIFF/EP has the date taken in the main directory, and plain TIFF has only the one date.
            taken = page.exif[IFD.Exif].get(Base.DateTimeOriginal)
            dates = {Base.DateTime: page.exif[0].get(Base.DateTime, taken), Base.DateTimeOriginal: taken}
            # Pillow inverts a negative, such as an X-ray, only if it has 8 bits or fewer.
            negative = page.tiff_tags.get(Base.PhotometricInterpretation) == 0 and page.mode != "L"
            grey = "miniswhite" if negative else "minisblack"
            writer.write(
                page.values if page.values.shape[2] > 1 else page.values[..., 0],
                photometric={"RGB": "rgb", "RGBA": "rgb", "CMYK": "separated"}.get(page.mode, grey),
                planarconfig="contig" if page.values.shape[2] > 1 else None,
                extrasamples=None if page.alpha is None else ["unassalpha"],
                compression="zlib",
                iccprofile=page.profile,
                resolution=(across, down) if stated else None,
                resolutionunit=unit if stated and unit in (1, 2, 3) else None,
                extratags=[(tag, "s", 0, str(date).encode(), False) for tag, date in dates.items() if date],
                metadata=None,
                software=False,
                maxworkers=1,
            )
    return file.getvalue()


def _deep_png(page: Page) -> bytes:
    """Pillow writes no 16-bit colour."""
    height, width, channels = page.values.shape
    rows = page.values.astype(">u2").reshape(height, -1).view(np.uint8)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)  # filter 2 subtracts the row above
    chunks = {
        b"IHDR": struct.pack(">2I5B", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0),
        b"iCCP": page.profile and b"ICC Profile\0\0" + zlib.compress(page.profile),
        b"eXIf": tags.exif_bytes(page.exif).removeprefix(b"Exif\0\0"),
        b"IDAT": zlib.compress(filtered.tobytes(), _FORMATS["PNG"]["compress_level"]),
    }
    body = b"".join(tags.png_chunk(kind, data) for kind, data in chunks.items() if data)
    return b"\x89PNG\r\n\x1a\n" + body + tags.png_chunk(b"IEND", b"")


def _deep_ppm(page: Page) -> bytes:
    return b"P6 %d %d 65535\n" % page.values.shape[1::-1] + page.values.astype(">u2").tobytes()


def _transparent_bmp(page: Page, dpi: tuple[float, float]) -> bytes:
    """Pillow writes the old header, under which viewers ignore the alpha."""
    (height, width), pixels = page.values.shape[:2], page.values[::-1, :, [2, 1, 0, 3]].tobytes()
    per_metre, masks = (round(each / 0.0254) for each in dpi), (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    header = struct.pack("<3I2H4I8x4I4s48x", 108, width, height, 1, 32, 3, len(pixels), *per_metre, *masks, b"BGRs")
    return struct.pack("<2sI4xI", b"BM", 122 + len(pixels), 122) + header + pixels
