"""Saving pictures."""

from pathlib import Path
from typing import Any

from PIL import Image

from gradet.files import StrPath, atomic_write

_JPEG = {"quality": 92}
_OPTIONS: dict[str, dict[str, Any]] = {
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".png": {"compress_level": 2},  # several times as fast as the default, for slightly larger files
    ".webp": {"quality": 92, "method": 2},
    ".bmp": {},
    ".tif": {},
    ".tiff": {},
}


def viewable_name(name: str) -> str:
    """The name itself where its format suits an 8-bit colour picture, and else with `.jpg` added."""
    return name if Path(name).suffix.lower() in _OPTIONS else f"{name}.jpg"


def write_image(image: Image.Image, path: StrPath, **options: Any) -> None:
    """Save a picture atomically, in the format of the path's suffix. `options` go to Pillow."""
    with atomic_write(path) as temporary:
        image.save(temporary, **_OPTIONS.get(temporary.suffix.lower(), {}) | options)
