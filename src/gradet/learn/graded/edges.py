"""Edge maps registered to a pose, and the elementary tests that float on them (sections 4.1 and 8.1)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradet.learn.data.examples import Examples
from gradet.learn.data.registration import similarity
from gradet.learn.data.rendering import render_greys
from gradet.learn.data.windows import WindowTests
from gradet.model import EdgePlane

DIRECTIONS = (1, 0), (-1, 0), (0, 1), (0, -1)
FLOATINGS = 1, 2, 3, 4
BEATS = 5


def edge_planes(floating: int) -> tuple[EdgePlane, ...]:
    """Two orientations, in two polarities."""
    return tuple(EdgePlane(direction, BEATS, (floating, floating)) for direction in DIRECTIONS)


def edge_maps(
    examples: Examples, frames: np.ndarray, augmentations: np.ndarray | None, size: tuple[int, int]
) -> np.ndarray:
    """(N, 4, height, width) edge fragments, around the centres of these frames."""
    tests = WindowTests(edge_planes(1), size)
    return tests(render_greys(examples.tables, frames, augmentations, tests.size))


def registered_maps(
    examples: Examples,
    chosen: np.ndarray,
    placements: np.ndarray,
    augmentations: np.ndarray | None,
    size: tuple[int, int],
) -> np.ndarray:
    """(N, 4, height, width) edge maps. `placements` are (N, 2, 3) affine maps from their centres to the examples.

    Edges are found at the right scale and turn. The rest of the map, which shears and stretches, moves the fragments.
    """
    frames, rest = similarity(placements)
    room = 2 * np.ceil((np.abs(rest) @ size).max(0) / 2).astype(int)
    maps = edge_maps(examples, np.column_stack([chosen, frames]), augmentations, (int(room[0]), int(room[1])))
    x, y = (np.arange(side, dtype=np.float32) + (1 - side) / 2 for side in size)
    rest = rest.astype(np.float32)[..., None, None]
    u, v = (
        (rest[:, axis, 0] * x + (rest[:, axis, 1] * y[:, None] + room[axis] // 2)).astype(np.int32) for axis in (0, 1)
    )
    places = (v * room[0] + u).reshape(len(maps), -1) + np.arange(len(maps))[:, None] * 4 * room.prod()
    return np.stack([maps.ravel()[plane * room.prod() :].take(places) for plane in range(4)], 1).reshape(
        -1, 4, *size[::-1]
    )


class Grid(NamedTuple):
    """The elementary tests in a window, for objects that may lie anywhere in a `location` × `location` block.

    Tests are numbered by plane, row and column.
    """

    window: tuple[int, int]
    location: int
    floating: int

    @property
    def map_size(self) -> tuple[int, int]:
        """Of the edge maps that the methods take. The window at the block's first place has the same centre."""
        return self.window[0] + 2 * max(FLOATINGS), self.window[1] + 2 * max(FLOATINGS)

    def _floated(self, maps: np.ndarray) -> np.ndarray:
        """(4, rows, columns, N), over all the places of the window."""
        start, (width, height) = max(FLOATINGS) + 1 - self.location, np.add(self.window, self.location - 1)
        maps = np.ascontiguousarray(np.moveaxis(maps[:, :, start:, start:], 0, -1))
        across = np.logical_or.reduce([maps[:, :, step : step + width] for step in range(self.floating)])
        return np.logical_or.reduce([across[:, step : step + height] for step in range(self.floating)])

    def tests(self, maps: np.ndarray) -> np.ndarray:
        """(tests, location² × N) truth values: each map, at each place."""
        placed = sliding_window_view(self._floated(maps), (self.location, self.location), (1, 2))
        return np.moveaxis(placed, 3, -1).reshape(4 * math.prod(self.window), -1)

    def probability(self, maps: np.ndarray, n: int) -> float:
        """The mean probability of the `n` most common tests."""
        placed = sliding_window_view(self._floated(maps).mean(3), (self.location, self.location), (1, 2))
        return float(np.sort(placed.mean((3, 4)), None)[-n:].mean())

    def places(self, numbers: np.ndarray) -> np.ndarray:
        """The plane, x and y of these tests, along a new last axis."""
        plane, y, x = np.unravel_index(numbers, (4, *self.window[::-1]))
        return np.stack([plane, x, y], -1)

    def supports(self) -> np.ndarray:
        """(tests, pixels): each fragment reads its two pixels and their six neighbours, wherever it floats."""
        width, height = np.add(self.window, self.floating + 3)
        cross = np.array([(0, 0), *DIRECTIONS])
        floats = np.indices((self.floating, self.floating)).reshape(2, -1).T
        reads = np.array([np.vstack([cross, cross + direction]) for direction in DIRECTIONS])[:, :, None] + floats + 2
        plane, x, y = self.places(np.arange(4 * math.prod(self.window))).T
        pixels = (reads @ [1, width]).reshape(4, -1)[plane] + (y * width + x)[:, None]
        supports = np.zeros((len(pixels), width * height), bool)
        np.put_along_axis(supports, pixels, True, 1)
        return supports


def choose_grid(maps: np.ndarray, window: tuple[int, int], location: int, n: int) -> Grid:
    """The least floating that brings the probability of the tests in use up to one half."""
    grids = [Grid(window, location, floating) for floating in FLOATINGS]
    return next((grid for grid in grids if grid.probability(maps, n) >= 0.5), grids[-1])
