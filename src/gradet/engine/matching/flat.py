"""Spare the sieve the parts of a picture that are blank or merely ruled, which are most of a screen."""

import math

import numpy as np

from gradet.engine import tiles
from gradet.engine.jit import inline, kernel, routine
from gradet.engine.lanes import Pointer, any_set, load, pointer, splat, view
from gradet.engine.pyramid import GREY, HEIGHT, WIDTH, Pyramid

_ACROSS, _DOWN = 16, 4  # a block of the first halved octave


def trimmed(planned: np.ndarray, pyramid: Pyramid, reach: float) -> np.ndarray:
    """The upright tiles cut down to where the picture changes both across and down, within `reach` level pixels."""
    width, height = pyramid.table[1, [WIDTH, HEIGHT]].tolist()
    busy = np.zeros((2, -(-height // _DOWN) + 1, -(-width // _ACROSS) + 1), np.int32)
    kept = _trim_all(planned, pyramid.table, (pyramid.width, pyramid.height), reach, busy)
    return planned[:kept] if kept else planned[-1:]  # a search needs a tile, and the last is the least


@inline
def _busy_in(busy: np.ndarray, way: int, left: int, top: int, right: int, bottom: int) -> bool:
    return busy[way, bottom, right] - busy[way, top, right] > busy[way, bottom, left] - busy[way, top, left]


@routine
def _trim(tile: Pointer, size: tuple[int, int], reach: float, busy: np.ndarray, way: int) -> bool:
    """Cut a tile down to the busy blocks. Returns whether anything is left, and leaves it as it was if not."""
    down, across = busy.shape[1] - 1, busy.shape[2] - 1
    x_step, y_step = tile[tiles.STEP] / (2 * _ACROSS), tile[tiles.STEP] / (2 * _DOWN)  # blocks a lane
    x, y = size[0] / (4 * _ACROSS), size[1] / (4 * _DOWN)  # the level's origin
    left, top = tile[tiles.LEFT], tile[tiles.TOP]
    right, bottom = left + tile[tiles.COLUMNS], top + tile[tiles.ROWS]
    a, c = (
        min(max(int(x + (left - reach) * x_step), 0), across),
        min(max(int(x + (right + reach) * x_step) + 1, 0), across),
    )
    b, d = min(max(int(y + (top - reach) * y_step), 0), down), min(max(int(y + (bottom + reach) * y_step) + 1, 0), down)
    if not _busy_in(busy, way, a, b, c, d):
        return False
    while not _busy_in(busy, way, a, b, a + 1, d):
        a += 1
    while not _busy_in(busy, way, c - 1, b, c, d):
        c -= 1
    while not _busy_in(busy, way, a, b, c, b + 1):
        b += 1
    while not _busy_in(busy, way, a, d - 1, c, d):
        d -= 1
    left, top = max(left, math.floor((a - x) / x_step - reach)), max(top, math.floor((b - y) / y_step - reach))
    right, bottom = min(right, math.ceil((c - x) / x_step + reach)), min(bottom, math.ceil((d - y) / y_step + reach))
    if right <= left or bottom <= top:
        return False
    tile[tiles.LEFT], tile[tiles.TOP], tile[tiles.COLUMNS], tile[tiles.ROWS] = left, top, right - left, bottom - top
    return True


@kernel
def _trim_all(planned: np.ndarray, table: np.ndarray, size: tuple[int, int], reach: float, busy: np.ndarray) -> int:
    """`busy` becomes two summed-area tables: of the blocks that change across, and of those that change down."""
    grey, width, height = view(table[1, GREY], np.int16), table[1, WIDTH], table[1, HEIGHT]
    for row in range(busy.shape[1] - 1):
        for column in range(busy.shape[2] - 1):
            across = down = splat(0, np.int16, 16)
            for y in range(row * _DOWN, min((row + 1) * _DOWN, height)):
                # The last block ends with its row. Only in a tiny picture does it read on into the next.
                at = pointer(grey, y * width + max(min(column * _ACROSS, width - _ACROSS - 1), 0))
                across |= load(at, 0, 16) ^ load(at, 1, 16)
                down |= load(at, 0, 16) ^ load(at, width * (y + 1 < height), 16)
            for way in range(2):
                before = busy[way, row, column + 1] + busy[way, row + 1, column] - busy[way, row, column]
                busy[way, row + 1, column + 1] = before + any_set(down if way else across)

    kept = 0
    for index in range(len(planned)):
        tile, left = pointer(planned, index * planned.shape[1]), True
        for way in range(0 if tile[tiles.ANGLE] else 2):
            left = left and _trim(tile, size, reach, busy, way)
        if left:
            for field in range(planned.shape[1]):
                planned[kept, field] = tile[field]
            kept += 1
    return kept
