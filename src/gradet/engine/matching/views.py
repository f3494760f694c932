"""A reference as a ladder of views, from the sieve's coarse window to the whole picture at full detail.

A view is a grid laid on the reference, with the ways in which a true match may differ from it: by light, by pose, by
blur and by boldness. Those are linear, so one least-squares fit finds them all.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from gradet.engine.matching.sampling import COLOURED, GLANCE_WIDTH, PLAIN, Frame, sampled
from gradet.engine.pyramid import Pyramid
from gradet.errors import ModelError
from gradet.model import Cell, Reference

# Columns of a view. Its centre and step are in the reference's pixels, from its middle. NORM is the length of its
# pattern, EDGE its usual slope at an edge, and FINENESS the length of its BLUR over NORM. CEILING is the share of
# variance that it can be sure to explain in a true match, which for fine text under coarse sampling is low.
START, COLUMNS, ROWS, STEP, CENTRE_X, CENTRE_Y, NORM, EDGE, FINENESS, CEILING = range(10)
# A view's planes. LIGHT (three) and PATTERN are orthonormal under WEIGHT, and the CHANGES are orthogonal to them.
WEIGHT, LIGHT, PATTERN, CHANGES, LUMA, RED, BLUE, INK, PLANES = 0, 1, 4, 5, 12, 13, 14, 15, 16
ACROSS, DOWN, SCALE, ASPECT, TURN, BLUR, BOLDNESS, CHANGE_COUNT = range(8)
LUMA_SHARES = np.array([0.25, 0.625, 0.125], np.float32)  # as in the pyramid
RUNG = math.sqrt(2)  # between the steps of two views of the whole

_STIFFNESS = np.array([0.02, 0.02, 0.02, 0.15, 0.05, 0.02, 0.02])  # keeps a change that the picture cannot show at zero
_GLANCE_STIFFNESS = np.array([0.02, 0.02, 0.1, 1.0, 0.3, 0.05, 1.0])  # a blob shows little but its place
_SLIDES = 0.08  # a window with less than this share of its slope along an edge sees only that edge
_PIECE = 2048  # points whose planes stay in the cache as float64
_GROWTH = 3  # a pose that fits a part holds well enough over so many times its width


class Views(NamedTuple):
    """The first view is the sieve's window. Ever wider parts follow, and from `whole` on the whole, finest first."""

    table: np.ndarray
    planes: np.ndarray
    solvers: np.ndarray  # for each view, the matrix from the products with its CHANGES to their amounts
    whole: int
    size: tuple[int, int]
    inverted: bool
    silhouette: bool
    coloured: bool
    drawn: float  # 1 for flat graphics, which have close lookalikes, and 0 for a photo, which a lens may blur


def layers(pixels: np.ndarray, silhouette: bool, border: int) -> tuple[np.ndarray, np.ndarray]:
    """A reference's RGB and its masks, with a border. The masks' red is what counts, and their green what is opaque."""
    height, width = pixels.shape[:2]
    padded = pixels.take(np.arange(-border, height + border), 0, mode="clip")
    padded = padded.take(np.arange(-border, width + border), 1, mode="clip")
    colours = padded[..., [0, 1, 2] if pixels.shape[2] == 4 else [0, 0, 0]]
    masks = np.zeros(colours.shape, np.uint8)
    alpha = masks[..., 1]
    alpha[border:-border, border:-border] = pixels[..., -1]
    if pixels[..., -1].min() == 255:
        masks[..., 0] = 255 * _trusted(width, height, border)
        return np.ascontiguousarray(colours), masks
    share = alpha[..., None] / np.float32(alpha.max())
    ink = (colours * share).sum((0, 1)) / share.sum()
    backdrop = ink
    masks[..., 0] = alpha[:] = 255 * share[..., 0]
    if silhouette:
        backdrop = 255 * (ink @ LUMA_SHARES < 128)
        near = Image.fromarray(np.uint8(255) * (alpha > 64)).filter(ImageFilter.BoxBlur(rim(width, height)))
        masks[..., 0] = 255 * (np.asarray(near) > 0)
    return np.ascontiguousarray(colours * share + backdrop * (1 - share) + 0.5, np.uint8), masks


def _trusted(width: int, height: int, border: int) -> np.ndarray:
    """A crop without its margin and corners.

    Those often show what lay behind a rounded button, whose frame shifts against its text from one zoom to the next.
    """
    margin, radius = min(max(max(width, height) / 24 - 1, 0), 2.5), min(width / 4, height / 4, 16)
    x, y = (
        np.abs(np.arange(side + 2 * border) + 0.5 - border - side / 2) - side / 2 + min(margin, side / 20) + radius
        for side in (width, height)
    )
    return (radius + 0.5 - np.hypot(x.clip(0), y.clip(0)[:, None])).clip(0, 1)


def rim(width: int, height: int) -> int:
    """How far around a silhouette the picture must differ from it."""
    return max(3, round(math.sqrt(width * height) / 6))


def make_views(reference: Reference, cell: Cell) -> Views:
    height, width = reference.pixels.shape[:2]
    step = width / cell.box[0]
    if not 0.5 <= step <= max(min(width, height), 1):
        raise ModelError("a cell's box is out of all proportion to its reference")
    around = rim(width, height) * reference.silhouette
    colours, masks = (
        Pyramid(a, fine=True) for a in layers(reference.pixels, reference.silhouette, around + math.ceil(step) + 1)
    )
    whole, focus = np.array([width, height]) + 2 * around, -step * np.array(cell.shift)

    tests = np.vstack([stage.tests for stage in cell.stages])
    reach = np.abs(tests[:, 1:3] + 0.5 - np.floor_divide(cell.window, 2)).max(axis=0, initial=1) + 0.5
    grids = [(GLANCE_WIDTH, 2 * min(int(reach[1]) + 1, GLANCE_WIDTH // 2), step, *focus)]
    extent = 2 * reach * step
    while len(grids) == 1 or extent.max() < whole.max():
        low, high = np.maximum(focus - extent / 2, -whole / 2), np.minimum(focus + extent / 2, whole / 2)
        grids.append(_grid((high - low).clip(1), (low + high) / 2, max(step / 2, 1)))
        extent = extent * _GROWTH
    parts = len(grids)
    grids += [_grid(whole, np.zeros(2), RUNG**rung) for rung in range(1 + max(round(math.log(step, RUNG)), 0))]

    table, solvers = np.zeros((len(grids), CEILING + 1)), np.zeros((len(grids), CHANGE_COUNT, CHANGE_COUNT))
    table[:, COLUMNS:NORM] = grids
    ends = (PLANES * table[:, COLUMNS] * table[:, ROWS]).cumsum().astype(int)
    table[1:, START], data = ends[:-1], np.zeros(ends[-1], np.float32)
    for number, (columns, rows, spacing, x, y) in enumerate(grids):
        frame = float(colours.width / 2 + x), float(colours.height / 2 + y), float(spacing), float(spacing), 0.0
        planes = data[int(table[number, START]) : ends[number]].reshape(PLANES, rows, columns)
        planes[LUMA:INK] = sampled(colours, frame, columns, rows, COLOURED)
        luma, red, blue = sampled(masks, frame, columns, rows, COLOURED) / 255
        counts, planes[INK] = luma + red, luma - 0.4 * red - 0.2 * blue  # the masks' red and green again
        least = 0.75 if number else 0.6  # a glance has few points to spare
        planes[WEIGHT] = ((counts - least) / (0.97 - least)).clip(0, 1) ** 2
        table[number, NORM:CEILING], solvers[number] = _fill(planes, _STIFFNESS if number else _GLANCE_STIFFNESS)
        table[number, CEILING] = _ceiling(colours, frame, planes) if number < parts else 1
    coloured = reference.pixels.shape[2] == 4
    flags = reference.inverted, reference.silhouette, coloured
    return Views(table, data, solvers, parts, (width, height), *flags, _drawn(reference.pixels))


def _drawn(pixels: np.ndarray) -> float:
    """Graphics are known by neighbours of exactly one colour, which noise makes rare in a photo."""
    same = (pixels[1:, 1:] == pixels[1:, :-1]) & (pixels[1:, 1:] == pixels[:-1, 1:])
    flat = same.all(axis=2) | (pixels[1:, 1:, -1] == 0)
    return float(np.interp(flat.sum() / max(flat.size, 1), (0.1, 0.3), (0, 1)))


def slides(views: Views) -> bool:
    """Whether the sieve's window sees little but one straight edge, so that its count has no peak along that."""
    count = int(views.table[0, COLUMNS] * views.table[0, ROWS])
    planes = views.planes[: PLANES * count].reshape(PLANES, count)
    slopes = planes[CHANGES + ACROSS : CHANGES + SCALE]
    along, across = np.linalg.eigvalsh(slopes * planes[WEIGHT] @ slopes.T)
    return bool(along < _SLIDES * across)


def _ceiling(colours: Pyramid, frame: Frame, planes: np.ndarray) -> float:
    """How much a view explains of the reference itself, when that is aliased and a quarter of a step aside."""
    x, y, step, _, _ = frame
    dense = sampled(colours, (x, y, step / 2, step / 2, 0.0), 2 * planes.shape[2], 2 * planes.shape[1], PLAIN)
    rough = dense[0, ::2, ::2]
    weighted = (rough * planes[WEIGHT]).ravel().astype(float)
    squares = (planes[LIGHT:CHANGES].reshape(CHANGES - LIGHT, -1) @ weighted) ** 2
    return float(squares[-1] / max(weighted @ rough.ravel() - squares[:-1].sum(), 1e-3))


def _grid(size: np.ndarray, centre: np.ndarray, step: float) -> tuple[int, int, float, float, float]:
    """At a step of one, its points are the reference's own pixels."""
    columns, rows = (max(math.ceil(side / step), 2) for side in size.tolist())
    return columns + 7 & -8, rows, step, centre[0] + columns % 2 * step / 2, centre[1]


def _fill(planes: np.ndarray, stiffness: np.ndarray) -> tuple[tuple[float, float, float], np.ndarray]:
    """Fill a view's planes from its WEIGHT and LUMA. Returns its NORM, EDGE and FINENESS, and its solver."""
    luma, (rows, columns) = planes[LUMA], planes.shape[1:]
    x, y = (
        np.arange(columns, dtype=np.float32) - (columns - 1) / 2,
        np.arange(rows, dtype=np.float32)[:, None] - (rows - 1) / 2,
    )
    planes[LIGHT], planes[LIGHT + 1], planes[LIGHT + 2], planes[PATTERN] = 1, x, y, luma
    changes = planes[CHANGES:LUMA]
    across, down = changes[ACROSS], changes[DOWN]
    across[:, 1:-1], down[1:-1] = (luma[:, 2:] - luma[:, :-2]) / 2, (luma[2:] - luma[:-2]) / 2
    changes[SCALE], changes[ASPECT], changes[TURN] = x * across + y * down, x * across - y * down, y * across - x * down
    changes[BLUR, :, 1:-1] = luma[:, 2:] + luma[:, :-2] - 2 * luma[:, 1:-1]
    changes[BLUR, 1:-1] += luma[2:] + luma[:-2] - 2 * luma[1:-1]
    changes[BOLDNESS] = np.sqrt(across * across + down * down)

    weight, bases = planes[WEIGHT].ravel(), planes[LIGHT:LUMA].reshape(LUMA - LIGHT, -1)
    slopes = changes[BOLDNESS].ravel() ** 2
    edge = math.sqrt((weight * slopes) @ slopes / (weight @ slopes + 1e-6))
    gram, pieces = 1e-6 * np.eye(len(bases)), [slice(n, n + _PIECE) for n in range(0, len(weight), _PIECE)]
    for piece in pieces:
        exact = bases[:, piece] * np.sqrt(weight[piece], dtype=float)
        gram += exact @ exact.T
    first = CHANGES - LIGHT
    factor = np.linalg.cholesky(gram[:first, :first])
    mixing = np.eye(len(bases))
    mixing[:first, :first] = inverse = np.linalg.inv(factor)
    mixing[first:, :first] = -gram[first:, :first] @ inverse.T @ inverse
    for piece in pieces:
        bases[:, piece] = mixing @ bases[:, piece]
    sizes = gram.diagonal()[first:].copy()
    sizes[:SCALE], sizes[SCALE:BLUR] = sizes[:SCALE].mean(), sizes[SCALE:BLUR].mean()
    products, norm = (mixing @ gram @ mixing.T)[first:, first:], factor[-1, -1]
    solver = np.linalg.inv(products + np.diag(stiffness * sizes))
    return (norm, edge, math.sqrt(abs(products[BLUR, BLUR])) / norm), solver
