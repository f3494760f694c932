"""Spare the sieve the blank parts of a picture, which are most of a screen."""

import math

import numpy as np

from gradet.engine import tiles
from gradet.engine.jit import kernel
from gradet.engine.lanes import any_set, greater, load, maximum, minimum, pointer, splat, view
from gradet.engine.pyramid import GREY, HEIGHT, LEVEL, WIDTH, Pyramid

_ACROSS, _DOWN = 16, 4  # a block of the first halved octave


def trimmed(planned: np.ndarray, pyramid: Pyramid, reach: float) -> np.ndarray:
    """The tiles, each cut down to the lanes that have some contrast within `reach` level pixels."""
    width, height = pyramid.table[1, [WIDTH, HEIGHT]].tolist()
    busy = np.zeros((-(-height // _DOWN) + 1, -(-width // _ACROSS) + 1), np.int32)
    kept = _trim(planned, pyramid.table, (pyramid.width, pyramid.height), reach, busy)
    return planned[:kept] if kept else planned[-1:]  # a search needs a tile, and the last is the least


@kernel
def _trim(planned: np.ndarray, table: np.ndarray, size: tuple[int, int], reach: float, busy: np.ndarray) -> int:
    """`busy` becomes the summed-area table of the blocks that are not flat."""
    grey, width, height = view(table[1, GREY], np.int16), table[1, WIDTH], table[1, HEIGHT]
    down, across = busy.shape[0] - 1, busy.shape[1] - 1
    for row in range(down):
        for column in range(across):
            # A block takes in the next one's first pixels. At the right edge it reads on into the next row.
            low, high = splat(32767, np.int16, 16), splat(0, np.int16, 16)
            for y in range(row * _DOWN, min((row + 1) * _DOWN + 1, height)):
                at = pointer(grey, y * width + column * _ACROSS)
                low = minimum(low, minimum(load(at, 0, 16), load(at, 1, 16)))
                high = maximum(high, maximum(load(at, 0, 16), load(at, 1, 16)))
            varies = any_set(greater(high - low, LEVEL // 2))
            busy[row + 1, column + 1] = varies + busy[row, column + 1] + busy[row + 1, column] - busy[row, column]

    kept = 0
    for index in range(len(planned)):
        tile = pointer(planned, index * planned.shape[1])
        if tile[tiles.ANGLE] == 0:
            x_step, y_step = tile[tiles.STEP] / (2 * _ACROSS), tile[tiles.STEP] / (2 * _DOWN)  # blocks a lane
            left, top = size[0] / (4 * _ACROSS), size[1] / (4 * _DOWN)  # the level's origin
            right, bottom = tile[tiles.LEFT] + tile[tiles.COLUMNS], tile[tiles.TOP] + tile[tiles.ROWS]
            a = min(max(int(left + (tile[tiles.LEFT] - reach) * x_step), 0), across)
            b = min(max(int(top + (tile[tiles.TOP] - reach) * y_step), 0), down)
            c = min(max(int(left + (right + reach) * x_step) + 1, 0), across)
            d = min(max(int(top + (bottom + reach) * y_step) + 1, 0), down)
            if busy[d, c] - busy[b, c] - busy[d, a] + busy[b, a] == 0:
                continue
            while busy[d, a + 1] - busy[b, a + 1] == busy[d, a] - busy[b, a]:
                a += 1
            while busy[d, c - 1] - busy[b, c - 1] == busy[d, c] - busy[b, c]:
                c -= 1
            while busy[b + 1, c] - busy[b + 1, a] == busy[b, c] - busy[b, a]:
                b += 1
            while busy[d - 1, c] - busy[d - 1, a] == busy[d, c] - busy[d, a]:
                d -= 1
            tile[tiles.LEFT] = max(tile[tiles.LEFT], math.floor((a - left) / x_step - reach))
            tile[tiles.TOP] = max(tile[tiles.TOP], math.floor((b - top) / y_step - reach))
            tile[tiles.COLUMNS] = min(right, math.ceil((c - left) / x_step + reach)) - tile[tiles.LEFT]
            tile[tiles.ROWS] = min(bottom, math.ceil((d - top) / y_step + reach)) - tile[tiles.TOP]
        if min(tile[tiles.COLUMNS], tile[tiles.ROWS]) > 0:
            for field in range(planned.shape[1]):
                planned[kept, field] = tile[field]
            kept += 1
    return kept
