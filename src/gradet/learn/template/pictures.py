"""A template's pictures: their names, and their pixels with the transparency kept."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gradet.errors import ImageError
from gradet.images import ImageSource, open_image, read_image
from gradet.images.reading import file_contents, read_orientation, upright
from gradet.model.form import MAX_REFERENCE_AREA, MAX_REFERENCE_SIDE

Pictures = ImageSource | Sequence[ImageSource] | Mapping[str, ImageSource]


def named(pictures: Pictures) -> list[tuple[str, str, ImageSource]]:
    """Each picture after its class and what errors call it. A class is named by its key, its file, or its place."""
    if isinstance(pictures, Mapping):
        return [(str(key), _file(source) or f"the picture {key!r}", source) for key, source in pictures.items()]
    sources: Sequence = pictures if isinstance(pictures, list | tuple) else [pictures]
    entries = []
    for number, source in enumerate(sources, 1):
        file, place = _file(source), f" {number}" * (len(sources) > 1)
        entries.append((Path(file).stem or f"template{place}", file or f"template picture{place}", source))
    return entries


def _file(source: object) -> str:
    names = source, getattr(source, "filename", None), getattr(source, "name", None)
    return next((os.fspath(name) for name in names if isinstance(name, str | os.PathLike)), "")


def read_with_alpha(source: ImageSource, name: str) -> np.ndarray:
    """The upright picture as uint8 RGBA, or as grey and alpha."""
    if hasattr(source, "read"):
        source = file_contents(source, name)
    colours, layered = read_image(source, name), None
    if isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        with open_image(source, name) as image:
            layered = _layered(image, colours.ndim == 2)
    else:
        layered = _layered(source, colours.ndim == 2) if isinstance(source, Image.Image) else np.asarray(source)
    alpha = np.full(colours.shape[:2], 255)
    # An alpha that never varies is padding, as in screen grabs.
    if (
        layered is not None
        and layered.shape[2:] in ((2,), (4,))
        and layered[..., -1].min() < layered[..., -1].max() > 0
    ):
        colours, alpha = read_image(layered[..., :-1], name), layered[..., -1] / layered[..., -1].max() * 255
    return np.dstack([colours, alpha.clip(0).round().astype(np.uint8)])


def _layered(image: Image.Image, grey: bool) -> np.ndarray | None:
    if not image.has_transparency_data:
        return None
    return np.asarray(upright(image.convert("LA" if grey else "RGBA"), read_orientation(image)))


def within_limits(pixels: np.ndarray, name: str) -> np.ndarray:
    """The picture, shrunk if it is larger than a reference may be."""
    height, width = pixels.shape[:2]
    factor = min(math.sqrt(MAX_REFERENCE_AREA / (width * height)), MAX_REFERENCE_SIDE / max(width, height), 1)
    size = int(width * factor), int(height * factor)
    if min(size) < 6:
        raise ImageError(
            f"{name} is {width} × {height} pixels, too small or thin to find; crop it with some more around it"
        )
    return pixels if factor == 1 else np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))
