"""Outlines, captions and points on a picture."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

# Okabe and Ito's colours, which stay distinct under colour blindness
COLOURS = ("#00c896", "#e69f00", "#56b4e9", "#f0e442", "#cc79a7", "#d55e00", "#0072b2")

font = cache(ImageFont.load_default)


def draw_outline(
    canvas: Image.Image,
    corners: np.ndarray,
    colour: str,
    caption: str = "",
    points: Sequence[Sequence[float]] | np.ndarray = (),
) -> None:
    """Draw a polygon of (N, 2) corners in place, with a line and lettering that suit the picture's size."""
    pen = ImageDraw.Draw(canvas)
    line = max(2, round(max(canvas.size) / 400))
    path = [(float(x), float(y)) for x, y in corners]
    pen.line(path + path[:2], fill=colour, width=line, joint="curve")
    for x, y in points:
        if np.isfinite(x + y):
            pen.circle((float(x), float(y)), line, fill=colour)
    if caption:
        caption, lettering = " ".join(caption.split()), font(6 * line)
        width, height = pen.textlength(caption, lettering) + 2 * line, 7 * line
        left = max(0.0, min(float(corners[:, 0].min()) - line // 2, canvas.width - width))
        top = max(0.0, float(corners[:, 1].min()) - height)
        pen.rectangle((left, top, left + width, top + height), fill=colour)
        pen.text((left + line, top + height / 2), caption, fill="black", font=lettering, anchor="lm")
