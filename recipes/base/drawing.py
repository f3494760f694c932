"""Invented classes of object, and scenes to show them in. Pictures are float RGB or RGBA, from 0 to 1."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Rng = np.random.Generator

_LETTERS = np.array(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ01234567890123456789abcdefghijklmnopqrstuvwxyz"))
_FONTS = (
    *(f"DejaVu{name}" for name in ("Sans", "Sans-Bold", "Sans-BoldOblique", "SansMono-Bold", "Serif", "Serif-Bold")),
    *("STIXGeneral", "STIXGeneralBolIta", "cmtt10", "cmss10"),
)
_SCENE = 384


class Materials(NamedTuple):
    drawings: list[np.ndarray]
    photos: list[np.ndarray]


class Kind(NamedTuple):
    """One class: how to draw a member, and how far its members differ, each from 0 to 1."""

    draw: Callable[[Rng], np.ndarray]
    recolouring: float
    relief: float
    bending: float
    mirrored: bool
    any_angle: bool


def invent(rng: Rng, materials: Materials, number: int) -> Kind:
    """Most classes are a drawing. The others are signs, pieces of photos, turned parts, and assemblies."""
    drawing = materials.drawings[number % len(materials.drawings)].astype(np.float32) / 255
    family, relief = rng.choice(5, p=[0.5, 0.16, 0.12, 0.1, 0.12]), rng.random() ** 2
    if family == 0:
        if rng.random() < 0.25:  # one material, so that only shape and shading tell
            drawing[..., :3], relief = _colour(rng) + (drawing[..., :3] - 0.5) * 0.15, 1.0
        draw = _always(drawing)
    elif family == 1:
        draw = _sign(rng, materials, drawing)
    elif family == 2:
        outline = drawing[..., 3] if rng.random() < 0.5 else _outline(rng, drawing.shape[1::-1])
        draw = _always(np.dstack([_crop(rng, materials.photos, outline.shape[::-1], 0.5, 2.5), outline]))
    elif family == 3:
        draw, relief = _always(_turned_part(rng)), 1.0
    else:
        draw = _assembly(rng, materials)
    return Kind(draw, rng.random() ** 0.7, relief, rng.random() ** 1.5, rng.random() < 0.5, rng.random() < 0.2)


def example(rng: Rng, kind: Kind, materials: Materials, scenes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """An 8-bit picture of one member in a scene, and its box as centre and sides."""
    sprite = _posed(rng, _dressed(rng, kind, materials), kind, math.exp(rng.uniform(math.log(32), math.log(72))))
    sides = np.array(sprite.shape[1::-1])
    corner = np.ceil(0.5 * sides + 0.15 * sides.max()).astype(int)
    picture = _crop(rng, scenes, tuple(2 * corner + sides), 0.4, 2.5)
    if rng.random() < 0.4:  # tables, walls and skies
        picture = picture * (contrast := rng.uniform(0.03, 0.4)) + _colour(rng) * (1 - contrast)
    for _ in range(rng.choice(3, p=[0.75, 0.15, 0.1])):  # neighbours of its own kind
        direction = rng.uniform(0, 2 * np.pi)
        step = np.array([math.cos(direction), math.sin(direction)]) * rng.uniform(0.75, 1.25) * sides
        _paste(rng, picture, sprite[:, :: rng.choice([-1, 1])], corner + step.astype(int))
    _paste(rng, picture, sprite, corner)
    return photographed(rng, picture), np.r_[corner + sides / 2, sides]


def scene(rng: Rng, materials: Materials, kinds: list[Kind]) -> np.ndarray:
    """Textured surfaces that hide each other, with objects of these kinds among them, seen in perspective."""
    side = _SCENE + _SCENE // 3
    picture = _surface(rng, materials, (side, side))
    count, things = int(math.exp(rng.uniform(2.5, 5.3))), rng.uniform(0, 0.7)
    for size in np.sort(14 / rng.uniform(0.004, 1, count) ** 0.55 * rng.uniform(1, 3))[::-1].clip(max=side):
        if rng.random() < things:
            kind = kinds[rng.integers(len(kinds))]
            sprite = _posed(rng, _dressed(rng, kind, materials), kind, min(size, 200))
        else:
            width, height = (size * np.exp(rng.normal(0, 0.7, 2))).clip(3, side).astype(int)
            sprite = np.dstack([_surface(rng, materials, (width, height)), _outline(rng, (width, height))])
        _paste(rng, picture, sprite, rng.integers(side, size=2) - np.array(sprite.shape[1::-1]) // 2)
    square = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
    seen = np.float32(square * _SCENE + rng.uniform(0, side - _SCENE, (4, 2)))
    picture = cv2.warpPerspective(picture, cv2.getPerspectiveTransform(seen, square * _SCENE), (_SCENE, _SCENE))
    return picture * np.exp(0.2 * _noise(rng, (_SCENE, _SCENE), 4))[..., None]


def photographed(rng: Rng, picture: np.ndarray) -> np.ndarray:
    """8-bit pixels, as a lens and JPEG leave them."""
    picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.2, 0.6))
    pixels = (picture.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 100))])[1], 1)


def _always(sprite: np.ndarray) -> Callable[[Rng], np.ndarray]:
    return lambda _: sprite


def _colour(rng: Rng) -> np.ndarray:
    return (rng.uniform(0.05, 0.95) + rng.normal(0, 1, 3) * rng.exponential(0.09)).clip(0, 1).astype(np.float32)


def _noise(rng: Rng, size: tuple[int, int], cells: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), size, interpolation=cv2.INTER_CUBIC)


def _crop(rng: Rng, pictures: list[np.ndarray], size: tuple[int, int], least: float, most: float) -> np.ndarray:
    """Any part of any picture, from `least` to `most` of its pixels to each of the result's."""
    picture, step = pictures[rng.integers(len(pictures))], math.exp(rng.uniform(math.log(least), math.log(most)))
    step = min(step, picture.shape[1] / size[0], picture.shape[0] / size[1])
    width, height = max(int(size[0] * step), 1), max(int(size[1] * step), 1)
    x, y = rng.integers(picture.shape[1] - width + 1), rng.integers(picture.shape[0] - height + 1)
    method = cv2.INTER_AREA if step > 1.5 else cv2.INTER_LINEAR
    return cv2.resize(picture[y : y + height, x : x + width], size, interpolation=method)


def _recoloured(rng: Rng, picture: np.ndarray, amount: float) -> np.ndarray:
    """Hues turn about the grey axis and fade, and now and then light and dark change places."""
    hue = cv2.Rodrigues(np.full(3, rng.normal(0, 2 * amount**2) / math.sqrt(3)))[0]
    grey = np.full((3, 3), 1 / 3)
    contrast = rng.uniform(1 - 0.6 * amount, 1) * (-1 if rng.random() < 0.15 * amount**2 else 1)
    matrix = grey * contrast + (hue - grey) * rng.uniform(0.8 - 0.7 * amount, 0.95)
    offset = (1 - contrast) * (rng.uniform(0.1, 0.9) if contrast > 0 else 0.5) + rng.normal(0, 0.06 * amount, 3)
    return cv2.transform(np.ascontiguousarray(picture), np.column_stack([matrix, offset])).clip(0, 1)


def _surface(rng: Rng, materials: Materials, size: tuple[int, int]) -> np.ndarray:
    """Paint, a photo, a repeated pattern, grain or print."""
    family = rng.choice(5, p=[0.25, 0.4, 0.12, 0.13, 0.1])
    if family == 1:
        return _recoloured(rng, _crop(rng, materials.photos, size, 0.6, 4), rng.random())
    if family == 0:
        share = 0.5 + 0.08 * _noise(rng, size, 3)
    elif family == 2:
        tile = cv2.resize(
            rng.random(rng.integers(1, 6, 2) + np.array([0, 1]), "f4"), None, None, 4, 4, cv2.INTER_NEAREST
        )
        turn = cv2.getRotationMatrix2D((0, 0), rng.choice([0, 90, rng.uniform(0, 180)]), rng.uniform(0.6, 4))
        share = cv2.warpAffine(tile, turn, size, borderMode=cv2.BORDER_WRAP)
    elif family == 3:
        cells = np.maximum(np.array(size[::-1]) / np.exp(rng.uniform(0.4, 3.5, 2)), 2).astype(int)
        share = cv2.resize(rng.standard_normal(cells, np.float32), size, interpolation=cv2.INTER_CUBIC)
        share = (share * math.exp(rng.uniform(-2, 1)) + 0.5).clip(0, 1)
    else:
        share = _print(rng, size, rng.choice(_FONTS), max(size[1] // rng.integers(10, 40), 1))
    first = _colour(rng)
    return first + share[..., None] * (_colour(rng) - first)


@cache
def _glyph(font: str, letter: str) -> np.ndarray:
    face = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font}.ttf"), 32)
    image = Image.new("L", (int(face.getlength(letter)) + 2, 34))
    ImageDraw.Draw(image).text((1, 28), letter, 255, face, "ls")
    return np.asarray(image, np.float32) / 255


def _print(rng: Rng, size: tuple[int, int], font: str, lines: int) -> np.ndarray:
    """The ink of random lettering that fills the size."""
    count = min(max(round(size[0] / size[1] * lines * 1.7), 1), 60)
    rows = [np.hstack([_glyph(font, letter) for letter in rng.choice(_LETTERS, count)]) for _ in range(lines)]
    rows = [cv2.resize(row, (size[0], max(size[1] // lines, 1)), interpolation=cv2.INTER_AREA) for row in rows]
    return cv2.resize(np.vstack(rows), size)


def _outline(rng: Rng, size: tuple[int, int]) -> np.ndarray:
    """The mask of a rectangle, an ellipse or a polygon that touches all four sides."""
    corners = rng.choice([0, 0, 0, 3, 4, 5, 6, 8, 48, 48, 48])
    if not corners:
        return np.ones(size[::-1], np.float32)
    angles = (np.arange(corners) + rng.choice([0, 0.5])) * 2 * np.pi / corners
    points = np.column_stack([np.sin(angles), np.cos(angles)])
    points = (points - points.min(0)) / np.ptp(points, axis=0) * (np.array(size) - 1) * 16
    mask = cv2.fillPoly(np.zeros(size[::-1], np.uint8), [points.astype(np.int32)], 255, cv2.LINE_AA, 4)
    return mask.astype(np.float32) / 255


def _sign(rng: Rng, materials: Materials, drawing: np.ndarray) -> Callable[[Rng], np.ndarray]:
    """A plate with a rim and a few fields, of which some differ from one member to the next."""
    root = math.exp(rng.normal(0.1, 0.3))
    size = np.array([96 * root, 96 / root]).clip(32, 200).astype(int)
    outline, paper = _outline(rng, tuple(size)), _colour(rng)
    ink = np.where(paper.mean() > 0.5, 0.4, 1) * _colour(rng) + np.where(paper.mean() > 0.5, 0, 0.4)
    inner = cv2.erode(outline, np.ones((rng.integers(1, 18),) * 2), borderValue=0)
    plate = np.dstack([_colour(rng) * (1 - inner[..., None]) + paper * inner[..., None], outline])
    fields = []
    for share in (0.8, *rng.uniform(0.2, 0.5, rng.integers(3))):
        sides = np.maximum(size * share * rng.uniform(0.6, 1.1, 2), 6).astype(int)
        corner = ((size - sides) * (0.5 if share > 0.5 else rng.uniform(0.1, 0.9, 2))).astype(int)
        fields.append(
            (tuple(sides), corner, rng.choice(4, p=[0.25, 0.45, 0.15, 0.15]), rng.integers(1 << 30), rng.random() < 0.4)
        )
    font, lines = rng.choice(_FONTS), rng.choice([1, 1, 1, 2, 4])

    def draw(rng: Rng) -> np.ndarray:
        picture = plate[..., :3].copy()
        for sides, corner, content, seed, varies in fields:
            own = rng if varies else np.random.default_rng(seed)
            if content == 0:
                field = cv2.resize(drawing, sides, interpolation=cv2.INTER_AREA)
            elif content == 3:
                field = np.dstack([_surface(own, materials, sides), np.ones(sides[::-1], np.float32)])
            else:
                marks = _print(own, sides, font, lines) if content == 1 else _noise(own, sides, 4 + seed % 12) > 0
                field = np.dstack([np.broadcast_to(ink, (*marks.shape, 3)), marks]).astype(np.float32)
            _blend(picture, field, corner)
        return np.dstack([picture, outline])

    return draw


def _turned_part(rng: Rng) -> np.ndarray:
    """Something made on a lathe: a profile of a few steps and curves, mirrored about its axis."""
    length, width = 128, int(128 * math.exp(rng.uniform(-1.7, 0)))
    steps = rng.integers(3, 9)
    radii = np.interp(
        np.arange(length), np.sort(rng.uniform(0, length, 2 * steps)), rng.uniform(0.25, 1, steps).repeat(2)
    )
    across = np.linspace(-1, 1, width) / (radii / radii.max())[:, None]
    bands = 1 + rng.exponential(0.1) * np.sin(np.arange(length) * rng.uniform(0.05, 1.2))[:, None]
    shade = (0.5 + 0.5 * np.sqrt((1 - across**2).clip(0))) * bands
    sprite = np.dstack([shade[..., None] * _colour(rng), np.abs(across) <= 1]).astype(np.float32)
    return np.rot90(sprite, rng.integers(4))


def _assembly(rng: Rng, materials: Materials) -> Callable[[Rng], np.ndarray]:
    """A few parts, whose places, sizes and colours vary a little, as between makes of one machine."""
    parts = []
    for _ in range(rng.integers(3, 8)):
        sides = rng.uniform(12, 70, 2).astype(int)
        part = np.dstack([_surface(rng, materials, tuple(sides)), _outline(rng, tuple(sides))])
        if rng.random() < 0.5:
            part = materials.drawings[rng.integers(len(materials.drawings))].astype(np.float32) / 255
        parts.append((part, sides, rng.normal(64, 15, 2), rng.random()))

    def draw(rng: Rng) -> np.ndarray:
        canvas = np.zeros((128, 128, 4), np.float32)
        for part, sides, centre, recolouring in parts:
            part = cv2.resize(part, (sides * np.exp(rng.normal(0, 0.12, 2))).astype(int), interpolation=cv2.INTER_AREA)
            part = np.dstack(
                [_recoloured(rng, part[..., :3], recolouring), np.ones(part.shape[:2], "f4"), part[..., 3]]
            )
            _blend(canvas, part, (centre + rng.normal(0, 3, 2) - np.array(part.shape[1::-1]) / 2).astype(int))
        canvas[..., :3] /= canvas[..., 3:] + 1e-4
        return _trimmed(canvas)

    return draw


def _dressed(rng: Rng, kind: Kind, materials: Materials) -> np.ndarray:
    """A member in its own colours, worn, and shaded as if its outline and its marks stood out in relief."""
    sprite = kind.draw(rng)
    colours, alpha = _recoloured(rng, sprite[..., :3], kind.recolouring), np.ascontiguousarray(sprite[..., 3])
    wear = _crop(rng, materials.photos, alpha.shape[::-1], 0.7, 1.5)[..., 1]
    depth = cv2.distanceTransform(np.pad(alpha > 0.5, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    heights = cv2.GaussianBlur(np.sqrt(depth * (2 * depth.max() - depth)) + 4 * sprite[..., 1] * alpha, (0, 0), 1.3)
    light = rng.normal(0, 0.1 + 0.4 * kind.relief, 2)
    facing = np.tanh(cv2.Sobel(heights, -1, 1, 0) * (light[0] / 8) + cv2.Sobel(heights, -1, 0, 1) * (light[1] / 8))
    gloss = np.exp(-np.square((facing - rng.uniform(0.1, 0.5)) * 9)) * (kind.relief * rng.random() ** 2 * 0.6)
    shade = 1 + 0.7 * facing + (wear - wear.mean()) * rng.exponential(0.4)
    return np.dstack([(colours + 0.04) * shade[..., None] + gloss[..., None], alpha]).astype(np.float32)


def _posed(rng: Rng, sprite: np.ndarray, kind: Kind, size: float) -> np.ndarray:
    """The sprite turned, sheared, bent and in perspective, about `size` pixels large."""
    sides = np.array(sprite.shape[1::-1]) * size / math.sqrt(sprite.shape[0] * sprite.shape[1])
    sides = np.maximum(sides, 4).astype(int)
    sprite = cv2.resize(
        np.dstack([sprite[..., :3] * sprite[..., 3:], sprite[..., 3]]), sides, None, 0, 0, cv2.INTER_AREA
    )
    angle = rng.uniform(0, 360) if kind.any_angle else rng.normal(0, 3)
    linear = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2] @ (np.eye(2) + rng.normal(0, 0.07, (2, 2)))
    linear[0] *= -1 if kind.mirrored and rng.random() < 0.5 else 1
    room = (np.abs(np.linalg.inv(linear)) @ sides * 1.3 + 4).astype(int)
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) - side / 2 for side in room))
    nearness = rng.normal(0, 0.12, 2) / room
    depth = 1 + x * nearness[0] + y * nearness[1]
    places = [
        (x * row[0] + y * row[1]) / depth + side * (0.5 + 0.045 * kind.bending * _noise(rng, tuple(room), 4))
        for row, side in zip(linear, sides, strict=True)
    ]
    sprite = _trimmed(cv2.remap(sprite, *np.float32(places), cv2.INTER_LINEAR))
    sprite[..., :3] /= sprite[..., 3:] + 1e-4
    return sprite


def _trimmed(sprite: np.ndarray) -> np.ndarray:
    x, y, width, height = cv2.boundingRect((sprite[..., 3] > 0.3).astype(np.uint8))
    return sprite[y : y + height, x : x + width] if min(width, height) > 3 else sprite


def _paste(rng: Rng, picture: np.ndarray, sprite: np.ndarray, corner: np.ndarray) -> None:
    """Put the sprite on the picture, often with a shadow."""
    if rng.random() < 0.5:
        size = math.sqrt(sprite.shape[0] * sprite.shape[1])
        shadow = cv2.blur(np.pad(sprite[..., 3], 4), (rng.integers(1, 8),) * 2) * rng.uniform(0.2, 0.8)
        shadow = np.dstack([np.zeros((*shadow.shape, 3), np.float32), shadow])
        _blend(picture, shadow, corner - 4 + rng.normal(0, 0.06 * size, 2).astype(int))
    _blend(picture, sprite, corner)


def _blend(picture: np.ndarray, sprite: np.ndarray, corner: np.ndarray) -> None:
    """The sprite's last channel is its opacity."""
    (x, y), (left, top) = np.maximum(corner, 0), np.maximum(-corner, 0)
    under = picture[y : y + max(sprite.shape[0] - top, 0), x : x + max(sprite.shape[1] - left, 0)]
    over = sprite[top : top + under.shape[0], left : left + under.shape[1]]
    under += (over[..., :-1] - under) * over[..., -1:]
