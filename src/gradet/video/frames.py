"""A frame of a source that can be read only once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import av


class Form(NamedTuple):
    """What a recording must know of its source.

    Attributes:
        rate: the usual number of frames a second.
        colour: FFmpeg's numbers for the primaries and the transfer. 2 is "not stated".
        sound: the sample rate and the number of channels, if there is sound.
    """

    rate: float
    colour: tuple[int, int] = (2, 2)
    sound: tuple[int, int] | None = None


class LiveFrame(NamedTuple):
    """`number` counts dropped frames too. `sound` is what came since the frame before, in microseconds."""

    number: int
    time: float
    pixels: np.ndarray
    form: Form
    dropped: int = 0
    sound: Sequence[av.AudioFrame] = ()

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]
