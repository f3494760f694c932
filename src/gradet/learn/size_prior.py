"""How likely an object is at each size, before its window is looked at."""

import numpy as np

from gradet.engine.search import STRICT_SIZE
from gradet.learn.data.examples import Examples

_SIZE_SPREAD = 0.5  # octaves around each example
_ANY_SIZE = 0.05  # the odds of a size like no example's, against those of a usual one
_PER_OCTAVE = 0.3


def size_prior(examples: Examples, weight: float = 1.0) -> tuple[float, ...]:
    """Log-odds by octave: sizes far from every example's are rarer, and small windows far outnumber small objects."""
    octaves = np.arange(7)
    # A crop's size says nothing about the object's in a scene.
    sizes = examples.sizes[examples.in_scenes]
    if not len(sizes):
        return tuple((weight * (octaves.clip(0, 2) - 1.0)).tolist())
    seen = np.log2(sizes / STRICT_SIZE).clip(0, octaves[-1])
    density = np.exp(-0.5 * ((octaves[:, None] - seen) / _SIZE_SPREAD) ** 2).mean(1)
    prior = np.log(density / np.interp(seen, octaves, density).mean() + _ANY_SIZE)
    return tuple((weight * (prior + _PER_OCTAVE * (octaves - np.median(seen)).clip(-3, 2))).tolist())
