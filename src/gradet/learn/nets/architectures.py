"""The three nets that verify in turn."""

from typing import NamedTuple

from gradet.learn.data.poses import Jitter
from gradet.learn.nets.net import WHOLE, Convolution


class Architecture(NamedTuple):
    """`refined` is how far the candidates' shapes have moved from their cell's toward the object's, from 0 to 1."""

    side: int
    layers: tuple[Convolution, ...]
    jitter: Jitter
    refined: float
    context: float = 1.25


# About 0.1, 0.4 and 2.4 million multiply-adds. Each sees boxes that the one before has corrected.
ARCHITECTURES = (
    Architecture(
        side=16,
        layers=(Convolution(16, stride=2), Convolution(32, stride=2), Convolution(48, kernel=WHOLE)),
        jitter=Jitter(shift=0.08, scale=0.15, stretch=0.02, angle=10, wild=0.1),
        refined=0,
    ),
    Architecture(
        side=24,
        layers=(Convolution(16, stride=2), Convolution(32, stride=2), Convolution(48), Convolution(64, kernel=WHOLE)),
        jitter=Jitter(shift=0.06, scale=0.11, stretch=0.05, angle=10, wild=0.2),
        refined=1,
    ),
    Architecture(
        side=40,
        layers=(
            Convolution(16, stride=2),
            Convolution(48, stride=2),
            Convolution(48),
            Convolution(96, stride=2),
            Convolution(128, kernel=WHOLE),
        ),
        jitter=Jitter(shift=0.05, scale=0.09, stretch=0.05, angle=9, wild=0.2),
        refined=1,
    ),
)
