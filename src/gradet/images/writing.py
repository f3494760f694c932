"""Saving pictures."""

from pathlib import Path
from typing import Any

from PIL import Image

from gradet.files import StrPath, atomic_write
from gradet.images.finding import WRITTEN_VIDEO_SUFFIXES, is_video_name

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
    """The name itself where its format suits an 8-bit colour picture, and else with `.jpg` added.

    A video that cannot be written in its own container gets `.mkv` added, which takes sound of any kind.
    """
    if is_video_name(name):
        return name if Path(name).suffix.lower() in WRITTEN_VIDEO_SUFFIXES else f"{name}.mkv"
    return name if Path(name).suffix.lower() in _OPTIONS else f"{name}.jpg"


def write_image(image: Image.Image, path: StrPath, **options: Any) -> None:
    """Save a picture atomically, in the format of the path's suffix. `options` go to Pillow."""
    with atomic_write(path) as temporary:
        image.save(temporary, **_OPTIONS.get(temporary.suffix.lower(), {}) | options)
