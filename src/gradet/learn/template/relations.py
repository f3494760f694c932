"""Read a ratio template off one picture: the brighter-than relations that survive small changes of pose and blur."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from gradet.engine.matching.views import LUMA_SHARES, layers, rim
from gradet.engine.planes import CONTRAST
from gradet.model import Cell, RatioPlane, Stage

LEVELS_PER_OCTAVE = 3
TILT = 6.0  # degrees
_MARGIN = 1.15
_DISPLACEMENTS = np.array([(2, 0), (-2, 0), (1, 2), (-1, -2), (1, -2), (-1, 2)])  # opposites in pairs
PLANES = tuple(RatioPlane((1, 1), (1, 1), (x, y), _MARGIN) for x, y in _DISPLACEMENTS.tolist())

_WINDOW = 16  # level pixels. Further from its centre, a size between two levels would shift a relation too far
_AROUND = 4  # the pixels beyond the window that a test's local contrast reads
_COARSEST = 7.3  # level pixels across the picture's detail, at the first try
_TRIALS = 32
_STABLE, _GRIPS, _LIKELY = 0.9, 0.75, 0.6  # of the trials
_ENOUGH, _FEWEST = 28, 10  # stable relations
_EVEN = 3  # and at most so many count for each one in the direction that has fewest
_STAGES = (24, 64, 160)  # relations counted by the end of each
_SLACK = (0.1, 0.06, 0.03)  # each threshold lies under the worst trial by this share of them
_SPREAD = 0.7  # and by so many standard deviations
_LEAST_SLOPE = 3.0  # grey levels a pixel; less is noise
_STRAIGHT = 0.02  # with less slope along it than this share, a pattern matches anywhere on its length


class Sketch(NamedTuple):
    """A picture's relations. `step` is its pixels to one of the level, and `focus` the window's centre from its own."""

    step: float
    focus: np.ndarray
    tests: np.ndarray  # rows of Test, the most telling first
    holds: np.ndarray  # (trials, tests)
    stable: int
    grip: float  # the same, but less if they are mostly of one direction, along which a window could slide


def sketch(pixels: np.ndarray, silhouette: bool) -> Sketch | None:
    """The relations at the coarsest step that has enough of them, since that searches fastest. None if too plain."""
    height, width = pixels.shape[:2]
    colours, masks = layers(pixels, silhouette, rim(width, height) + 1)
    luma, counts = colours @ LUMA_SHARES, masks[..., 0] / np.float32(255)
    inside = counts[1:-1, 2:] * counts[1:-1, :-2] * counts[2:, 1:-1] * counts[:-2, 1:-1]
    slopes = np.array([luma[1:-1, 2:] - luma[1:-1, :-2], luma[2:, 1:-1] - luma[:-2, 1:-1]]) * inside / 2
    energy = (slopes**2).sum(0)
    along, across = np.linalg.eigvalsh(slopes.reshape(2, -1) @ slopes.reshape(2, -1).T)
    if energy.max() < _LEAST_SLOPE**2 or along < _STRAIGHT * across:
        return None
    sides = [_spread((energy**2).sum(axis)) for axis in (0, 1)]
    step, best = min(max(math.sqrt(math.prod(sides)) / _COARSEST, 1.0), min(width, height) / 4), None
    while True:
        focus = _busiest(energy, (_WINDOW - 2) * step)
        tried = _relations(luma, counts, focus, step)
        if best is None or tried.grip > 1.15 * best.grip:
            best = tried
        if tried.grip >= _ENOUGH or step <= 1:
            return best if best.stable >= _FEWEST else None
        step = max(step * min(max(math.sqrt(tried.grip / _ENOUGH), 0.72), 0.88), 1.0)


def cell_of(drawn: Sketch, size: tuple[int, int], label: int, inverted: bool) -> Cell:
    """The cell that counts a sketch's relations, or with `inverted` their opposites."""
    tests = drawn.tests.copy()
    if inverted:  # the same two pixels, the other way round
        tests[:, 1:3] += _DISPLACEMENTS[tests[:, 0]]
        tests[:, 0] ^= 1
    stages, start, counts = [], 0, drawn.holds.cumsum(axis=1)
    for end, slack in zip(_STAGES, _SLACK, strict=True):
        if (end := min(end, len(tests))) > start:
            ones = np.ones(end - start, int)
            least = int(counts[:, end - 1].min() - slack * end - _SPREAD * counts[:, end - 1].std())
            stages.append(Stage(tests[start:end], ones, ones, least, cumulative=start > 0))
            start = end
    box, shift = (size[0] / drawn.step, size[1] / drawn.step), tuple((-drawn.focus / drawn.step).tolist())
    return Cell((_WINDOW, _WINDOW), box, tuple(stages), label=label, shift=shift, calibration=(1 / len(tests), 0.0))


def _spread(energy: np.ndarray) -> float:
    """The length that holds nearly all of it."""
    low, high = energy.cumsum().searchsorted(np.array([0.02, 0.98]) * energy.sum())
    return float(high - low + 1)


def _busiest(energy: np.ndarray, side: float) -> np.ndarray:
    """The centre of the detail in the square that has most, from the picture's middle."""
    rows, columns = (min(round(side), length) for length in energy.shape)
    sums = np.zeros(np.add(energy.shape, 1))
    sums[1:, 1:] = energy.cumsum(0, dtype=float).cumsum(1)
    inside = sums[rows:, columns:] - sums[:-rows, columns:] - sums[rows:, :-columns] + sums[:-rows, :-columns]
    top, left = divmod(int(inside.argmax()), inside.shape[1])
    part = energy[top : top + rows, left : left + columns]
    centre = [part.sum(axis) @ (np.arange(part.shape[1 - axis]) + 0.5) / part.sum() for axis in (0, 1)]
    return np.add(centre, (left, top)) - np.array(energy.shape[::-1]) / 2


@cache
def _trials() -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray, np.ndarray]:
    """For each trial: matrices (across, down) from pixels of a third of a step to a level's; a turn; and noise.

    They follow the pyramid, which averages in boxes and then interpolates, at any phase.
    """
    rng, side = np.random.default_rng(0), _WINDOW + 2 * _AROUND

    def evenly(reach: float) -> np.ndarray:
        return rng.permutation(np.linspace(-reach, reach, _TRIALS))[:, None, None]

    scale, box, matrices = 2 ** evenly(0.5 / LEVELS_PER_OCTAVE), 0.9 * 2 ** evenly(0.5), []
    for _ in range(2):
        phase = evenly(0.5)
        places = ((np.arange(side)[:, None] + 0.5 - side / 2) * scale * (1 + evenly(0.04)) + evenly(0.55)) / box + phase
        before, edges = np.floor(places), (np.arange(3 * side + 1) / 3 - side / 2) / box + phase
        share = places - before
        covered = (1 - share) * (edges - before + 0.5).clip(0, 1) + share * (edges - before - 0.5).clip(0, 1)
        covered[..., 0], covered[..., -1] = 0, 1
        matrices.append(np.diff(covered))
    noise = rng.normal(0, 0.015, (_TRIALS, side, side))
    across, down = np.array(matrices, np.float32)
    return (
        (across.transpose(0, 2, 1).copy(), down),
        np.radians(evenly(TILT)).astype(np.float32),
        noise.astype(np.float32),
    )


def _thirds(values: np.ndarray, focus: np.ndarray, step: float) -> np.ndarray:
    """The window and its surroundings, in pixels of a third of a step. Beyond the picture it is zero."""
    side = _WINDOW + 2 * _AROUND
    corner = np.array(values.shape[::-1]) / 2 + focus - side * step / 2
    whole, reach = np.floor(corner).astype(int), math.ceil(side * step) + 1
    part = Image.fromarray(values).crop((*whole.tolist(), *(whole + reach).tolist()))
    box = (*(corner - whole).tolist(), *(corner - whole + side * step).tolist())
    return np.asarray(part.resize((3 * side, 3 * side), Image.Resampling.HAMMING, box))


def _levels(luma: np.ndarray, counts: np.ndarray, focus: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """The window and its surroundings in each trial, from 0 to 1, and which of its pixels count."""
    (across, down), turns, noise = _trials()
    seen = luma[counts > 0.5]
    luma = (luma - seen.min()) / np.ptp(seen)
    ink, known = (down @ _thirds(a, focus, step) @ across for a in (luma * counts, counts))
    levels = ink + noise
    levels[::2] += 1 - known[::2]  # what does not count is light in some trials, and dark in the others
    places = np.arange(levels.shape[1], dtype=np.float32)[1:-1] + 0.5 - levels.shape[1] / 2
    right, below = levels[:, 1:-1, 2:] - levels[:, 1:-1, :-2], levels[:, 2:, 1:-1] - levels[:, :-2, 1:-1]
    levels[:, 1:-1, 1:-1] += turns / 2 * (places[:, None] * right - places * below)
    inside = np.zeros(levels.shape[1:], bool)
    inside[_AROUND:-_AROUND, _AROUND:-_AROUND] = True
    return levels, inside & (known.mean(0) > 0.8)


def _relations(luma: np.ndarray, counts: np.ndarray, focus: np.ndarray, step: float) -> Sketch:
    levels, inside = _levels(luma, counts, focus, step)
    here = levels[:, :-1, :-1]
    change = np.abs(levels[:, :-1, 1:] - here) + np.abs(levels[:, 1:, :-1] - here)
    shape = change.shape[1] - CONTRAST + 1, change.shape[1]
    band = np.tri(*shape, CONTRAST - 1, np.float32) - np.tri(*shape, -1, np.float32)
    margins = band @ change @ band.T * np.float32(_MARGIN / (2 * CONTRAST**2))

    def at(values: np.ndarray, x: int, y: int) -> np.ndarray:
        return values[..., _AROUND + y :, _AROUND + x :][..., : _WINDOW - 1, : _WINDOW - 1]

    steps, mean = _DISPLACEMENTS.tolist(), levels.mean(0)
    corners = ((_DISPLACEMENTS + 1 - CONTRAST) // 2).tolist()  # of the square in which each plane measures contrast
    pairs = zip(steps, corners, strict=True)
    held = np.stack([at(levels, 0, 0) - at(levels, *to) > at(margins, *corner) for to, corner in pairs], axis=1)
    usable = at(inside, 0, 0) & np.array([at(inside, *to) for to in steps])
    strength = at(mean, 0, 0) - np.array([at(mean, *to) for to in steps])
    share = held.sum(0, np.uint8) / _TRIALS

    merit = share + 0.1 * strength
    stable = _in_turns(merit, usable & (share >= _STABLE))
    # Relations that merely tend to hold make the count peak where the pose is right.
    chosen = np.concatenate([stable, _in_turns(merit, usable & (share >= _LIKELY) & (share < _STABLE))])[: _STAGES[-1]]
    plane, y, x = np.unravel_index(chosen, share.shape)
    holds = held.reshape(_TRIALS, -1)[:, chosen]
    fewest = (usable & (share >= _GRIPS)).reshape(len(share) // 2, -1).sum(1).min()
    grip = min(len(stable), _EVEN * (fewest + 1))
    return Sketch(step, focus, np.column_stack([plane, x, y, np.zeros_like(x)]), holds, len(stable), grip)


def _in_turns(merit: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Flat indices of what is allowed: the best of each plane, then the second best, so that no direction rules."""
    merit, allowed = merit.reshape(len(merit), -1), allowed.reshape(len(merit), -1)
    order = (
        np.argsort(np.where(allowed, -merit, np.inf), axis=1, kind="stable")
        + merit.shape[1] * np.arange(len(merit))[:, None]
    ).T
    return order[allowed.ravel()[order]]
