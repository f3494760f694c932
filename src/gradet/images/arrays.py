"""Any array of pixels as 8-bit grey or RGB, without losing the picture to clipping or truncation."""

import numpy as np

from gradet.errors import ImageError

BACKDROP = 128  # mid-grey, on which both dark and light artwork stays visible
_STRIP_PIXELS = 1 << 18  # temporaries of this size stay in cache


def to_pixels(array: np.ndarray, name: str) -> np.ndarray:
    """A C-contiguous uint8 array of shape (H, W) or (H, W, 3)."""
    if array.ndim not in (2, 3) or (array.ndim == 3 and not 1 <= array.shape[2] <= 4) or not array.size:
        channels_first = array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.size
        remedy = "; move its channels last with .transpose(1, 2, 0)" if channels_first else ""
        raise ImageError(
            f"{name} has shape {array.shape}, but a picture is (height, width) or (height, width, 1 to 4 channels), "
            f"with at least one pixel{remedy}"
        )
    if array.dtype.kind not in "buif":
        raise ImageError(f"{name} holds values of type {array.dtype}; give integers, floats or booleans")
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        raise ImageError(f"{name} holds NaN or infinite values; replace them, for example with numpy.nan_to_num")
    if array.ndim == 2:
        return _to_bytes(array)
    channels = array.shape[2]
    pixels = _to_bytes(array[..., 0] if channels < 3 else array[..., :3])
    return pixels if channels % 2 else _over_backdrop(pixels, array[..., -1])


def strips(height: int, width: int) -> list[slice]:
    """Runs of rows that cover a picture, each small enough to convert cheaply."""
    step = max(1, _STRIP_PIXELS // width)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def _to_bytes(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return _contiguous(values)
    black, gain, rounding = _levels(values)
    pixels = np.empty(values.shape, np.uint8)
    precision = np.result_type(values.dtype, np.float32)
    for rows in strips(*values.shape[:2]):
        pixels[rows] = ((values[rows].astype(precision) - black) * gain + rounding).clip(0, 255)
    return pixels


def _levels(values: np.ndarray) -> tuple[float, float, float]:
    """The black level, gain and rounding term that bring `values` to 0-255. The type alone does not tell them."""
    low, high = float(values.min()), float(values.max())
    if high > 255:
        # A few hot pixels or a white caption must not turn 10-bit data black.
        step = max(1, min(values.shape[:2]) // 128)
        usual = float(np.percentile(values[::step, ::step], 99))
        if max(low, 255) < usual < high / 12:
            high = usual
    real = values.dtype.kind == "f"
    if high <= (2 if real else 1):  # resampling overshoots 1
        gain, rounding = 255.0, 0.5
    elif high <= (320 if real else 255):
        gain, rounding = 1.0, 0.5
    else:
        gain, rounding = 2.0 ** (8 - int(high).bit_length()), 0.0
    signed = low < -0.25 * high
    narrow = (real or gain < 1) and (high - low) * gain < 32  # as from a thermal camera
    return (low, 255 / (high - low), 0.5) if high > low and (signed or narrow) else (0, gain, rounding)


def _contiguous(view: np.ndarray) -> np.ndarray:
    if view.ndim == 2 or view.strides[1:] == (3, 1):
        return np.ascontiguousarray(view)
    # NumPy would loop over the three channels innermost, which takes five times as long.
    pixels = np.empty(view.shape, np.uint8)
    for rows in strips(*view.shape[:2]):
        for channel in range(3):
            pixels[rows, :, channel] = view[rows, :, channel]
    return pixels


def _over_backdrop(pixels: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """What a viewer would show. An alpha that never varies is padding, as in screen grabs, even when it is zero."""
    alpha = np.ascontiguousarray(alpha)
    opaque = float(alpha.max())
    if alpha.min() == opaque or opaque <= 0:
        return pixels
    shown = np.empty_like(pixels)
    for rows in strips(*alpha.shape):
        weight = (alpha[rows].astype(np.float32) / opaque).clip(0, 1)
        if pixels.ndim == 3:
            weight = weight[..., None]
        shown[rows] = (pixels[rows] - np.float32(BACKDROP)) * weight + (BACKDROP + 0.5)
    return shown
