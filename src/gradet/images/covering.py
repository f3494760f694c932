"""Making a part of a picture unrecognisable."""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from gradet.images.arrays import strips

Style = Literal["blur", "pixelate", "fill"]

# A cover keeps only so many mean values across, whatever its size, so there is nothing to sharpen back.
_CELLS = {"blur": 3, "pixelate": 4}
_RESAMPLING = {"blur": Image.Resampling.BICUBIC, "pixelate": Image.Resampling.NEAREST}


def cover(
    values: np.ndarray,
    corners: np.ndarray,
    style: Style,
    black: ArrayLike = 0,
    rounded: bool = True,
    spared: np.ndarray | None = None,
) -> None:
    """Cover (N, 4, 2) turned boxes in place, in (H, W) or (H, W, channels) values of any type and strides.

    `black` has a value for each channel. Unless it is `rounded`, a cover takes every pixel within its box's bounds.
    The pixels that the (H, W) mask `spared` marks are left as they are.
    """
    values = np.atleast_3d(values)
    for box in sorted(corners, key=lambda box: np.linalg.norm(box[2] - box[0])):  # large ones smooth over small ones
        low, high = np.floor(box.min(0)).astype(int), np.ceil(box.max(0)).astype(int)
        (left, top), (right, bottom) = low.clip(0), high.clip(0, values.shape[1::-1])
        region, axes = values[top:bottom, left:right], (box[[1, 3]] - box[0]) / 2
        if not region.size or not axes.any(1).all():
            continue
        mask = np.ones(region.shape[:2], bool) if spared is None else ~spared[top:bottom, left:right]
        x = np.arange(left, right, dtype=np.float32) + np.float32(0.5 - box[:, 0].mean())
        y = np.arange(top, bottom, dtype=np.float32)[:, None] + np.float32(0.5 - box[:, 1].mean())
        inverse = (axes / np.square(axes).sum(1, keepdims=True)).tolist()
        for rows in strips(*mask.shape) if rounded else ():
            u, v = (np.square(x * across + y[rows] * down) for across, down in inverse)
            mask[rows] &= u * u + v * v <= 1
        cells = (
            np.rint(_CELLS.get(style, 1) * np.divide(mask.shape[::-1], high - low))
            .clip(1, mask.shape[::-1])
            .astype(int)
            .tolist()
        )
        for plane, value in zip(np.moveaxis(region, 2, 0), np.broadcast_to(black, region.shape[2]), strict=True):
            np.copyto(plane, value if style == "fill" else _coarse(plane, cells, style), "unsafe", mask)


def _coarse(region: np.ndarray, cells: list[int], style: str) -> np.ndarray:
    """What is left of a region in the means of so many columns and rows of cells."""
    (into_x, out_of_x), (into_y, out_of_y) = map(_resamplers, region.shape[::-1], cells, (style, style), strict=True)
    means = into_y @ region.astype(np.float32) @ into_x.T
    values = out_of_y @ (means @ out_of_x.T)
    values.clip(means.min(), means.max(), out=values)
    return values if region.dtype.kind == "f" else np.rint(values, out=values)


@lru_cache(1024)
def _resamplers(length: int, cells: int, style: str) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that take the means of a line's cells, and that spread them over the line again."""
    identity = Image.fromarray(np.eye(cells, dtype=np.float32))
    members, spread = (
        np.asarray(identity.resize((cells, length), method))
        for method in (Image.Resampling.NEAREST, _RESAMPLING[style])
    )
    return (members / members.sum(0)).T, spread
