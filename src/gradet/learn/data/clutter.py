"""Synthetic backgrounds, so that training needs none from the user."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_LETTERS = np.array(list("ABCDEFGHKMNOPRSTUWXZabcdeghkmnopqrstuwxyz0123456789  "))


def clutter(rng: np.random.Generator, side: int = 256) -> np.ndarray:
    """An RGB picture of shapes that hide each other, with sizes spread as in photos, and some bars and lettering."""
    picture = Image.new("RGB", (side, side), (128, 128, 128))
    draw, count = ImageDraw.Draw(picture), int(rng.integers(80, 500))
    sizes = np.sort(3 / rng.uniform(0.001, 1, count) ** 0.65)[::-1] * rng.uniform(1, 2.5)
    halves = sizes[:, None] * np.exp(rng.normal(0, 0.5, (count, 2)))
    centres = rng.uniform(0, side, (count, 2))
    tints = rng.normal(0, 1, (count, 3)) * rng.exponential(rng.uniform(5, 40), (count, 1))
    colours = (rng.uniform(10, 245, (count, 1)) + tints).clip(0, 255).astype(int).tolist()
    boxes = np.hstack([centres - halves, centres + halves]).tolist()
    polygons = (centres[:, None] + halves[:, None] * rng.normal(0, 1, (count, 4, 2))).reshape(count, 8).tolist()
    kinds = rng.choice(6, count, p=rng.dirichlet([3, 2, 3, 2, 1, 0.3])).tolist()
    font = ImageFont.load_default(int(rng.integers(10, 28)))
    for kind, box, polygon, colour in zip(kinds, boxes, polygons, map(tuple, colours), strict=True):
        if kind == 0:
            draw.ellipse(box, colour)
        elif kind == 1:
            draw.rectangle(box, colour)
        elif kind == 2:
            draw.polygon(polygon, colour)
        elif kind == 3:
            draw.line([3 * polygon[0] - 2 * polygon[2], 3 * polygon[1] - 2 * polygon[3], *polygon[2:4]], colour, 2)
        elif kind == 4:
            draw.rectangle(box, None, colour, 2)
        else:
            draw.text(box[:2], "".join(rng.choice(_LETTERS, 4)), colour, font)
    grain = np.zeros((side, side), np.float32)
    for cells in (6, 24, 96):
        noise = Image.fromarray(rng.normal(0, rng.uniform(0, 14), (cells, cells)).astype(np.float32))
        grain += np.asarray(noise.resize((side, side), Image.Resampling.BILINEAR))
    return (np.asarray(picture) + grain[..., None]).clip(0, 255).astype(np.uint8)
