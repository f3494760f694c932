"""Small user interfaces, drawn anew at any zoom with Pillow's own font."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

FINE = 4  # drawn so many times larger, and then shrunk
ARROW = np.array([(-7, 0), (0, -7), (0, -2.5), (7, -2.5), (7, 2.5), (0, 2.5), (0, 7)])
BOXES = {
    "left": (8, 8, 32, 32),
    "right": (48, 8, 72, 32),
    "green": (88, 8, 112, 32),
    "red": (128, 8, 152, 32),
    "Save": (8, 44, 80, 72),
    "Sale": (92, 44, 164, 72),
    "Same": (176, 44, 248, 72),
}


def screen(zoom=1.0, dark=False):
    paper, ink = ("#1c1e22", "#e4e6ea") if dark else ("#fafafa", "#202428")
    size, scale = (round(260 * zoom), round(110 * zoom)), zoom * FINE
    image = Image.new("RGB", (size[0] * FINE, size[1] * FINE), paper)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(14 * scale)
    for name, box in BOXES.items():
        centre = np.reshape(box, (2, 2)).mean(0) * scale
        if name in ("left", "right"):
            draw.polygon((centre + ARROW * scale * (1 if name == "left" else -1)).ravel().tolist(), ink)
        elif name in ("green", "red"):
            draw.circle(centre.tolist(), 8 * scale, "#2ea44f" if name == "green" else "#e5484d")
            draw.line(
                (centre + np.array([(-4, 0), (-1, 3), (4, -3)]) * scale).ravel().tolist(), paper, round(2 * scale)
            )
        else:
            draw.rounded_rectangle([edge * scale for edge in box], 5 * scale, "#1f6feb")
            draw.text(centre.tolist(), name, "white", font, "mm")
    draw.text((8 * scale, 84 * scale), "Order 1038 was sent to the shared folder", ink, font)
    return np.array(image.reduce(FINE))


def crop(name):
    left, top, right, bottom = BOXES[name]
    return screen()[top:bottom, left:right]
