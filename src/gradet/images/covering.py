"""Making a part of a picture unrecognisable."""

from typing import Literal

import numpy as np
from PIL import Image

from gradet.images.arrays import strips

Style = Literal["blur", "pixelate", "fill"]

# A cover keeps only so many mean values across, whatever its size, so there is nothing to sharpen back.
_CELLS = {"blur": 3, "pixelate": 4}
_RESAMPLING = {"blur": Image.Resampling.BICUBIC, "pixelate": Image.Resampling.NEAREST}


def cover(plane: np.ndarray, corners: np.ndarray, style: Style, black: float = 0) -> None:
    """Cover (N, 4, 2) turned boxes, with rounded corners, in one channel of any type and strides, in place."""
    for box in sorted(corners, key=lambda box: np.linalg.norm(box[2] - box[0])):  # large ones smooth over small ones
        low, high = np.floor(box.min(0)).astype(int), np.ceil(box.max(0)).astype(int)
        (left, top), (right, bottom) = low.clip(0), high.clip(0, plane.shape[::-1])
        region = plane[top:bottom, left:right]
        if not region.size or not (box[2] - box[0]).any():
            continue
        hidden = np.broadcast_to(black, region.shape) if style == "fill" else _coarse(region, high - low, style)
        centre, inverse = box.mean(0), np.linalg.pinv((box[[1, 3]] - box[0]) / 2)
        x = np.arange(left, right, dtype=np.float32) + np.float32(0.5 - centre[0])
        y = np.arange(top, bottom, dtype=np.float32)[:, None] + np.float32(0.5 - centre[1])
        for rows in strips(*region.shape):
            u, v = (np.square(x * across + y[rows] * down) for across, down in inverse.T.tolist())
            np.copyto(region[rows], hidden[rows], "unsafe", u * u + v * v <= 1)


def _coarse(region: np.ndarray, whole: np.ndarray, style: str) -> np.ndarray:
    """`whole` is the width and height of the cover, some of which may lie outside the picture."""
    size = region.shape[::-1]
    cells = np.rint(_CELLS[style] * np.divide(size, whole)).clip(1).astype(int).tolist()
    means = Image.fromarray(region.astype(np.float32)).resize(cells, Image.Resampling.BOX)
    values = np.asarray(means.resize(size, _RESAMPLING[style])).clip(*means.getextrema())
    return values if region.dtype.kind == "f" else np.rint(values)
