"""The public-domain pictures that the base is taught from."""

from pathlib import Path

import cv2
import numpy as np
import skimage.data
from PIL import Image

# Each is CC0 or free of known restrictions, as its docstring in scikit-image says. `coins` is kept for a benchmark.
PHOTOS = ("astronaut", "camera", "chelsea", "coffee", "rocket", "immunohistochemistry", "retina", "hubble_deep_field")
TEXTURES = ("brick", "grass", "gravel", "text")
# Stars and test patterns repeat one design by the hundred. Cards and chessmen would flatter the benchmarks.
_LEFT_OUT = "shapes/stars", "special", "recreation/games", "computer/icons/flat-theme"
_SIDE = 128
_MOST_PIXELS = 3e6
_NEAR_COPY = 0.88  # correlation of two thumbnails


def photos(names: tuple[str, ...]) -> list[np.ndarray]:
    """Float RGB, from 0 to 1."""
    return [np.asarray(Image.fromarray(getattr(skimage.data, name)()).convert("RGB"), "f4") / 255 for name in names]


def clip_art(folder: Path) -> list[np.ndarray]:
    """The distinct drawings of the Open Clip Art Library, as 8-bit RGBA cut to their outlines."""
    drawings: list[np.ndarray] = []
    thumbnails = np.zeros((0, 256), np.float32)
    for path in sorted(folder.rglob("*.png")):
        if path.is_symlink() or path.relative_to(folder).as_posix().startswith(_LEFT_OUT):
            continue
        if (drawing := _read(path)) is None:
            continue
        alpha = drawing[..., 3] / 255
        thumbnail = cv2.resize(
            drawing[..., :3].mean(2) * alpha + 170 * (1 - alpha), (16, 16), None, 0, 0, cv2.INTER_AREA
        )
        thumbnail = (thumbnail - thumbnail.mean()).ravel().astype(np.float32)
        contrast = np.linalg.norm(thumbnail)
        if (
            alpha.mean() > 0.12
            and contrast > 150
            and np.abs(thumbnails @ thumbnail).max(initial=0) < _NEAR_COPY * contrast
        ):
            drawings.append(drawing)
            thumbnails = np.vstack([thumbnails, thumbnail / contrast])
    return drawings


def _read(path: Path) -> np.ndarray | None:
    try:
        image = Image.open(path)
    except Image.DecompressionBombError:
        return None
    if image.width * image.height > _MOST_PIXELS:
        return None
    image = image.convert("RGBA")
    image = image.crop(image.getbbox())
    if min(image.size) < 32 or max(image.size) > 5 * min(image.size):
        return None
    image.thumbnail((_SIDE, _SIDE))
    return np.asarray(image)
