"""Elementary tests on small grey windows, made by the very kernel that makes them for detection."""

from collections.abc import Sequence

import numpy as np

from gradet.engine.jit import kernel
from gradet.engine.lanes import pointer
from gradet.engine.planes import BLOCK_ROWS, PlaneLayout, lay_out_planes, make_planes, support
from gradet.model import Plane


class WindowTests:
    """Every test of some planes in a window of (width, height).

    Tests near the window's edge read past it, so pictures are `size`: the window with `border` pixels all round.
    They are int16, with pyramid.LEVEL to a grey level.
    """

    def __init__(self, planes: Sequence[Plane], window: tuple[int, int], border: int | None = None) -> None:
        self.planes, self.window = tuple(planes), window
        supports = np.array([support(plane) for plane in planes])
        self.border = int(max(-supports.min(), supports.max() - 1)) if border is None else border
        self.size = window[0] + 2 * self.border, window[1] + 2 * self.border
        self.shape = len(planes), -(-window[1] // BLOCK_ROWS), window[0]
        self._layout = lay_out_planes(planes, [(index, 0) for index in range(len(planes))], 1, *self.size)

    def packed(self, pictures: np.ndarray) -> np.ndarray:
        """(N, *shape) bytes. Bit j of [n, plane, band, x] is the test at (x, 8 × band + j).

        A test that reads past a narrower `border` than it needs is arbitrary.
        """
        if pictures.shape[1:] != self.size[::-1]:
            raise ValueError(f"pictures must be {self.size[0]} × {self.size[1]}")
        out = np.empty((len(pictures), *self.shape), np.uint8)
        greys, bits = np.zeros(self._layout.greys_size, np.int16), np.zeros(self._layout.bits_size, np.uint8)
        _pack(self._layout, np.ascontiguousarray(pictures, np.int16), self.border, greys, bits, out)
        return out

    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        """(N, planes, height, width) truth values."""
        return np.unpackbits(self.packed(pictures), axis=2, count=self.window[1], bitorder="little").view(bool)


@kernel
def _pack(
    layout: PlaneLayout, pictures: np.ndarray, border: int, greys: np.ndarray, bits: np.ndarray, out: np.ndarray
) -> None:
    count, height, width = pictures.shape
    for n in range(count):
        for y in range(height):
            given, row = (
                pointer(pictures, (n * height + y) * width),
                pointer(greys, layout.origin + y * layout.grey_pitch),
            )
            for x in range(width):
                row[x] = given[x]
        known = layout.origin, width, height
        make_planes(layout, pointer(greys, 0), known, pointer(bits, 0), width - border, height - border)
        wanted = pointer(out, n * out.shape[1] * out.shape[2] * out.shape[3])
        for plane in range(out.shape[1]):
            for band in range(out.shape[2]):
                made = pointer(bits, plane * layout.area + (border + BLOCK_ROWS * band) * layout.pitch + border)
                for x in range(out.shape[3]):
                    wanted[x] = made[x]
                wanted = pointer(wanted, out.shape[3])
