"""Outlines, captions and points on a picture."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gradet.boxes import areas

# Okabe and Ito's colours, which stay distinct under colour blindness
COLOURS = ("#00c896", "#e69f00", "#56b4e9", "#f0e442", "#cc79a7", "#d55e00", "#0072b2")
_LEAST_LETTERS = 10  # pixels high
_FEW = 10  # so many boxes may have captions that lie over other boxes

font = cache(ImageFont.load_default)


def draw_outline(
    canvas: Image.Image, corners: np.ndarray, colour: str, points: Sequence[Sequence[float]] | np.ndarray = ()
) -> None:
    """Draw a polygon of (N, 2) corners in place, with a line that suits the picture's size and its own."""
    pen = ImageDraw.Draw(canvas)
    line = max(1, min(_line(canvas), round(float(np.ptp(corners, axis=0).min()) / 20)))
    path = [(float(x), float(y)) for x, y in corners]
    pen.line(path + path[:2], fill=colour, width=line, joint="curve")
    for x, y in points:
        if np.isfinite(x + y):
            pen.circle((float(x), float(y)), line, fill=colour)


def draw_captions(
    canvas: Image.Image, bounds: np.ndarray, colours: Sequence[str], captions: Sequence[Sequence[str]]
) -> None:
    """Caption (N, 4) boxes in place, in their order. Each gets the first of its wordings for which there is room."""
    pen, largest, crowd = ImageDraw.Draw(canvas), 6 * _line(canvas), len(bounds) > _FEW
    sizes = (np.sqrt(areas(bounds)) / 4).clip(_LEAST_LETTERS, largest) if crowd else np.full(len(bounds), largest)
    taken = np.vstack([bounds * crowd, np.zeros_like(bounds)])  # the boxes, and then their captions
    for row, (box, size, colour, wordings) in enumerate(zip(bounds.tolist(), sizes, colours, captions, strict=True)):
        lettering, pad, height = font(int(size)), int(size) // 6, int(size) * 7 // 6
        for text in (" ".join(wording.split()) for wording in wordings):
            width = pen.textlength(text, lettering) + 2 * pad
            left, top = max(0.0, min(box[0] - pad // 2, canvas.width - width)), max(0.0, box[1] - height)
            place = left, top, left + width, top + height
            hidden = (taken[:, :2] < place[2:]).all(1) & (taken[:, 2:] > place[:2]).all(1)
            if not np.delete(hidden, row).any():
                taken[len(bounds) + row] = place
                pen.rectangle(place, fill=colour)
                pen.text((left + pad, top + height / 2), text, fill="black", font=lettering, anchor="lm")
                break


def _line(canvas: Image.Image) -> int:
    return max(2, round(max(canvas.size) / 400))
