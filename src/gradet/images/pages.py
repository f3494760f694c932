"""The pages of a TIFF, one at a time. Any other file is one picture."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from gradet.errors import ImageError
from gradet.files import StrPath
from gradet.images.finding import is_media_name
from gradet.images.reading import all_16_bits, is_deep_colour, lies_in_low_bits, open_image, read_image

_PREVIEW, _MASK = 1, 4  # bits of NewSubfileType


def may_have_pages(name: str) -> bool:
    """Whether a file's suffix is that of a TIFF, or says nothing of its format."""
    return name.lower().endswith((".tif", ".tiff")) or not is_media_name(name)


def read_pages(source: StrPath | bytes, name: str) -> Iterator[tuple[int | None, np.ndarray]]:
    """Each page's number from 1, or None for a file's only picture, and its pixels as `read_image` gives them."""
    pages = _pages(source, name)
    first = list(islice(pages, 2))
    for number, pixels in enumerate(chain(first, pages), 1):
        yield number if len(first) > 1 else None, pixels


@contextmanager
def page_writer(path: Path) -> Iterator[Callable[[Image.Image], object]]:
    """The function that adds an RGB page to a new TIFF."""
    import tifffile

    with tifffile.TiffWriter(path) as file:
        yield lambda page: file.write(np.asarray(page), photometric="rgb", compression="zlib", metadata=None)


def seek_pages(tiff: Image.Image, name: str, masks_matter: bool = False) -> Iterator[int]:
    """Move to each page of a TIFF in turn, and give its index. Previews and transparency masks are no pages."""
    kinds = _subfile_types(tiff) if getattr(tiff, "is_animated", False) else [0]
    if masks_matter and any(kind & _MASK for kind in kinds):
        raise ImageError(f"{name} hides parts of its picture with a mask, which a copy would lose; save it as PNG")
    for index, kind in enumerate(kinds):
        if not index or not kind & (_PREVIEW | _MASK):
            tiff.seek(index)
            yield index


def _subfile_types(tiff: Image.Image) -> list[int]:
    """Read apart from the pictures, since Pillow refuses to seek to a mask."""
    assert isinstance(tiff, TiffImagePlugin.TiffImageFile) and tiff.fp
    tiff.fp.seek(0)
    header = tiff.fp.read(8)
    tags = TiffImagePlugin.ImageFileDirectory_v2(header + tiff.fp.read(8) if 43 in header[2:4] else header)  # BigTIFF
    kinds: dict[int, int] = {}
    while (offset := tags.next) and offset not in kinds:
        tiff.fp.seek(offset)
        tags.load(tiff.fp)
        kinds[offset] = tags.get(ExifTags.Base.NewSubfileType, 0)
    return list(kinds.values())


def _pages(source: StrPath | bytes, name: str) -> Iterator[np.ndarray]:
    with open_image(source, name) as image:
        if not isinstance(image, TiffImagePlugin.TiffImageFile):
            yield read_image(image, name)
            return
        for index in seek_pages(image, name):
            deep = is_deep_colour(image)
            pixels = read_image(image, name)
            # Pillow keeps the high bytes of 16-bit colour, and `read_image` gets at the rest only in a first page.
            if index and deep and lies_in_low_bits(pixels):
                pixels = read_image(all_16_bits(source, index, name), name)
            yield pixels
