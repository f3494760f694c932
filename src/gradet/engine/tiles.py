"""Cut a search into tiles: rectangles of one level, at one angle, small enough to stay in cache.

Each level has its origin at the image's centre, and its lanes are numbered from there.
"""

import math

import numpy as np

from gradet.engine.jit import inline, kernel
from gradet.engine.program import Program

# Columns of a tile. It tests COLUMNS × ROWS lanes from (LEFT, TOP), and reports those in its OWN range alone.
STEP, ANGLE, LEFT, TOP, COLUMNS, ROWS, OWN_LEFT, OWN_TOP, OWN_RIGHT, OWN_BOTTOM = range(10)


@inline
def lanes_inside(width: float, height: float, angle: float, top: int, bottom: int) -> tuple[int, int]:
    """A range of columns that holds each lane of rows top..bottom-1 within an image of this size, counted in lanes."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    high = (width * abs(cos) + height * abs(sin)) / 2
    low = -high
    for along, sideways, half in ((cos, sin, width / 2), (-sin, cos, height / 2)):
        if abs(along) > 1e-3:
            a, b = -top * sideways / along, -(bottom - 1) * sideways / along
            low, high = max(low, min(a, b) - half / abs(along)), min(high, max(a, b) + half / abs(along))
    return math.ceil(low - 1e-6), math.floor(high + 1e-6) + 1


@inline
def size_in_lanes(program: Program, width: int, height: int, step: float) -> tuple[float, float]:
    """The image's size on the lane grid. A coarse lane reaches into the image from further out."""
    stride = program.layout.stride
    extra = 0 if stride == 1 else 4
    return width / (step * stride) + extra, height / (step * stride) + extra


@kernel
def _plan(
    program: Program,
    width: int,
    height: int,
    first: float,
    ratio: float,
    levels: int,
    angles: np.ndarray,
    out: np.ndarray,
) -> int:
    count, halo = 0, program.halo
    for level in range(levels):
        step = first * ratio**level
        across, down = size_in_lanes(program, width, height, step)
        for index in range(len(angles)):
            angle = angles[index]
            cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
            end = int((across * abs(sin) + down * abs(cos)) / 2 + 1e-6) + 1
            top = own_top = 1 - end
            while own_top < end:
                bottom = min(top + program.tile[1], end)
                own_bottom = bottom if bottom == end else bottom - halo
                left, stop = lanes_inside(across, down, angle, top, bottom)
                own_left = left
                while own_left < stop:
                    right = min(left + program.tile[0], stop)
                    own_right = right if right == stop else right - halo
                    if count < len(out):
                        out[count, STEP], out[count, ANGLE], out[count, LEFT], out[count, TOP] = step, angle, left, top
                        out[count, COLUMNS], out[count, ROWS] = right - left, bottom - top
                        out[count, OWN_LEFT], out[count, OWN_TOP] = own_left, own_top
                        out[count, OWN_RIGHT], out[count, OWN_BOTTOM] = own_right, own_bottom
                    count += 1
                    own_left, left = own_right, own_right - halo
                own_top, top = own_bottom, own_bottom - halo
    return count


def plan_tiles(
    program: Program, width: int, height: int, first: float, ratio: float, levels: int, angles: np.ndarray
) -> np.ndarray:
    """Tiles for `levels` levels whose steps, in image pixels, grow from `first` by `ratio`, at each of `angles`."""
    tiles = np.empty((64, OWN_BOTTOM + 1))
    while (count := _plan(program, width, height, first, ratio, levels, angles, tiles)) > len(tiles):
        tiles = np.empty((count, OWN_BOTTOM + 1))
    return tiles[:count]
