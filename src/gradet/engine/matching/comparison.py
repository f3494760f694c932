"""Compare an aligned candidate with the reference, at full detail and in colour.

The score rests on the worst place and not on the mean, so that one wrong letter counts.
"""

import math

import numpy as np

from gradet.engine.candidates import LOG_ODDS
from gradet.engine.jit import inline, kernel, routine
from gradet.engine.lanes import Lanes, Pointer, load, magnitude, maximum, minimum, pointer, splat, store, total
from gradet.engine.matching import views as v
from gradet.engine.matching.alignment import AMOUNTS, dot, finest_view, fit, frame_of, view_at
from gradet.engine.matching.sampling import COLOURED, sample, spare_size
from gradet.engine.matching.views import Views

SHAPE, COLOUR, GAIN = range(3)  # columns of `measures`. The first two are 1 at the most that a match may differ
Pair = tuple[int, int]  # across and down
_SHADE, _NEARBY, _SPOT = (7, 7), (4, 4), (1, 1)  # radii: of changes in light, of a neighbourhood, and of a flaw
# Radii of what shifts as one. Hinting moves a whole letter sideways, and a whole row of strokes up or down.
_LETTER, _ROW = (4, 7), (7, 1)
_BOLDER = 1.5  # in graphics, a flaw counts for more where the strokes had to change weight to fit
_BLURRIER, _USUAL_LOSS = 6.0, 0.07  # and where blur had to take more than this share of the pattern
_USUAL_FINENESS = 0.65  # thin strokes differ more from one rendering to the next, so they are allowed more
_NOISY = 3.0  # so is a picture that differs even where the reference is flat
_ROOMIEST = 0.77  # the flaw that a rich picture may have, in units of its usual slope
_RICH = 185.0  # pixels of edge. A picture with fewer has many lookalikes, so its flaws must be smaller in proportion
_TINT = 27.0  # grey levels of chroma
_STEEPNESS = 6.0  # the log-odds of a perfect match
_WORK_PLANES = 9


def buffer_size(width: int, height: int) -> int:
    """How many float32 `align` and `compare` need, for views up to this size."""
    return AMOUNTS + _WORK_PLANES * width * height + spare_size(width, height) + 4 * width + 64


@routine
def _blur(plane: Pointer, width: int, height: int, radii: Pair, spare: Pointer) -> None:
    """In place, by a triangle, with zeros outside."""
    across, down = radii
    line, norm = pointer(spare, width * height + 8), 1 / ((across + 1) * (down + 1)) ** 2
    store(line, -8, splat(0, np.float32, 8))
    store(line, width, splat(0, np.float32, 8))
    for y in range(height):
        for x in range(0, width, 8):
            sums = splat(0, np.float32, 8)
            for row in range(max(y - down, 0), min(y + down + 1, height)):
                sums += load(plane, row * width + x, 8) * (down + 1 - abs(row - y))
            store(line, x, sums * norm)
        for x in range(0, width, 8):
            sums = load(line, x, 8) * (across + 1)
            for i in range(1, across + 1):
                sums += (load(line, x - i, 8) + load(line, x + i, 8)) * (across + 1 - i)
            store(spare, y * width + x, sums)
    for n in range(0, width * height, 8):
        store(plane, n, load(spare, n, 8))


@inline
def _clipped(values: Lanes, limit: float) -> Lanes:
    return minimum(maximum(values, -limit), limit)


@inline
def _largest(values: Lanes, spare: Pointer) -> float:
    store(spare, 0, values)
    return max(spare[0], spare[1], spare[2], spare[3], spare[4], spare[5], spare[6], spare[7])


@inline
def _strictness(views: Views, view: Pointer) -> float:
    """1 for graphics, and for a much shrunken photo, which has as many lookalikes."""
    return max(views.drawn, min(max(view[v.STEP] - 1.5, 0.0), 1.0))


@routine
def _absorb(
    residual: Pointer, basis: Pointer, weight: Pointer, size: Pair, radii: Pair, most: float, spare: Pointer
) -> None:
    """Take from the residual what a smoothly varying amount of `basis`, up to `most`, explains."""
    count = size[0] * size[1]
    products, squares = spare, pointer(spare, count)
    for n in range(0, count, 8):
        weighted = load(basis, n, 8) * load(weight, n, 8)
        store(products, n, weighted * load(residual, n, 8))
        store(squares, n, weighted * load(basis, n, 8))
    _blur(products, size[0], size[1], radii, pointer(spare, 2 * count))
    _blur(squares, size[0], size[1], radii, pointer(spare, 2 * count))
    for n in range(0, count, 8):
        amount = _clipped(load(products, n, 8) / (load(squares, n, 8) + 0.1), most)
        store(residual, n, load(residual, n, 8) - amount * load(basis, n, 8))


@routine
def _slopes(plane: Pointer, width: int, height: int, across: Pointer, down: Pointer) -> None:
    """By central differences, and zero where a neighbour is lacking."""
    for y in range(height):
        for n in range(y * width, (y + 1) * width, 8):
            store(across, n, (load(plane, n + 1, 8) - load(plane, n - 1, 8)) * 0.5)
            inner = 0 < y < height - 1
            store(down, n, (load(plane, n + width * inner, 8) - load(plane, n - width * inner, 8)) * 0.5)
        across[y * width] = across[(y + 1) * width - 1] = 0


@routine
def _forgive_backdrop(residual: Pointer, weight: Pointer, ink: Pointer, count: int) -> None:
    """Around a silhouette, discount as much as the backdrop varies by itself."""
    sums = weights = splat(0, np.float32, 8)
    for n in range(0, count, 8):
        clear = load(ink, n, 8) * -1.0 + 1.0
        share = clear * clear * clear * clear * load(weight, n, 8)
        sums, weights = sums + share * magnitude(load(residual, n, 8)), weights + share
    varies = min(2 * total(sums) / (total(weights) + 1e-3), 2.0)
    for n in range(0, count, 8):
        value, allowed = load(residual, n, 8), (load(ink, n, 8) * -1.0 + 1.0) * varies
        store(residual, n, value - minimum(maximum(value, allowed * -1.0), allowed))


@routine
def _shape(views: Views, number: int, residual: Pointer, work: Pointer) -> float:
    """The worst flaw that is left once light may vary slowly, and each part may shift by up to a pixel."""
    view, planes, width, height = view_at(views, number)
    count, size, unit = width * height, (width, height), 1 / max(view[v.EDGE], 1e-3)
    weight, luma = pointer(planes, v.WEIGHT * count), pointer(planes, v.LUMA * count)
    first, across, down, spare = work, pointer(work, count), pointer(work, 2 * count), pointer(work, 3 * count)
    if views.silhouette:
        _forgive_backdrop(residual, weight, pointer(planes, v.INK * count), count)
    for n in range(0, count, 8):
        store(first, n, splat(1, np.float32, 8))
    _absorb(residual, first, weight, size, _SHADE, 2.0, spare)
    for n in range(0, count, 8):  # slopes halfway between the two pictures hold for larger shifts
        store(first, n, load(luma, n, 8) * unit + load(residual, n, 8) * 0.5)
    _slopes(first, width, height, across, down)
    _absorb(residual, across, weight, size, _LETTER, 1.0, spare)
    _absorb(residual, down, weight, size, _ROW, 1.0, spare)

    _slopes(luma, width, height, across, down)
    edges, flaws = across, down
    all_edges = all_flaws = worst = noise = flat = splat(0, np.float32, 8)
    for n in range(0, count, 8):
        x, y, left = load(across, n, 8) * unit, load(down, n, 8) * unit, load(residual, n, 8)
        store(edges, n, (x * x + y * y) * load(weight, n, 8))
        store(flaws, n, left * load(weight, n, 8))
        all_edges, all_flaws = all_edges + load(edges, n, 8), all_flaws + left * load(flaws, n, 8)
    _blur(edges, width, height, _NEARBY, spare)
    _blur(flaws, width, height, _SPOT, spare)
    for n in range(0, count, 8):  # rendering differs most where edges crowd
        worst = maximum(worst, load(flaws, n, 8) * load(flaws, n, 8) / (load(edges, n, 8) + 1.0))
        calm = load(weight, n, 8) / (load(edges, n, 8) * 30.0 + 1.0)
        noise, flat = noise + calm * magnitude(load(flaws, n, 8)), flat + calm
    richness = total(all_edges) + 1e-3
    allowed = _ROOMIEST * richness / math.hypot(richness, _RICH)
    allowed *= (min(max(view[v.FINENESS], 0.4), 1.1) / _USUAL_FINENESS) ** (0.75 * _strictness(views, view))
    allowed = math.hypot(allowed, _NOISY / view[v.STEP] * total(noise) / (total(flat) + 1e-3))
    usual = math.sqrt(total(all_flaws) / richness)  # where all else is exact, a small flaw is no accident
    return math.sqrt(_largest(worst, spare)) / min(allowed, 0.1 + 4 * usual)


@routine
def _colour(views: Views, number: int, chroma: Pointer, gain: float, work: Pointer) -> float:
    """The worst difference in chroma, over areas wide enough for the fringes of subpixel text to cancel."""
    _, planes, width, height = view_at(views, number)
    count = width * height
    own, weight, spare = pointer(planes, v.RED * count), pointer(work, 4 * count), pointer(work, 5 * count)
    for n in range(0, count, 8):
        ink = load(planes, v.INK * count + n, 8) if views.silhouette else splat(1, np.float32, 8)
        store(weight, n, load(planes, v.WEIGHT * count + n, 8) * ink * ink * ink)
        for at in (n, count + n):
            store(work, at, load(own, at, 8) * load(weight, n, 8))
    # Saturation may follow the light, or stay as it is.
    saturation = dot(work, chroma, 2 * count) / (dot(work, own, 2 * count) + 1e-3)
    saturation = min(max(saturation, 0.8 * min(max(gain, 0.55), 1.0)), 1.2 * max(gain, 1.0))
    for n in range(0, count, 8):
        for at in (n, count + n):
            store(work, 2 * count + at, load(chroma, at, 8) * load(weight, n, 8) - load(work, at, 8) * saturation)
    for plane in range(5):
        _blur(pointer(work, plane * count), width, height, _NEARBY, spare)
    worst = splat(0, np.float32, 8)
    for n in range(0, count, 8):
        area = load(weight, n, 8) + 0.2
        red, blue = load(work, n, 8), load(work, count + n, 8)
        redder, bluer = load(work, 2 * count + n, 8), load(work, 3 * count + n, 8)
        room = area * area + (red * red + blue * blue) * (1 / 80**2)  # strong colours vary more
        worst = maximum(worst, (redder * redder + bluer * bluer) / room)
    return math.sqrt(_largest(worst, spare)) / _TINT


@kernel
def compare(
    views: Views, table: np.ndarray, found: np.ndarray, coloured: bool, measures: np.ndarray, buffer: np.ndarray
) -> None:
    """Write each aligned candidate's LOG_ODDS, and its row of `measures`."""
    amounts, residual = pointer(buffer, 0), pointer(buffer, AMOUNTS)
    for index in range(len(found)):
        pose = pointer(found, index * found.shape[1])
        number = finest_view(views, pose)
        view, planes, width, height = view_at(views, number)
        count = width * height
        chroma, work = pointer(residual, count), pointer(residual, 3 * count)
        sample(pointer(table, 0), frame_of(views, view, pose), width, height, np.int64(COLOURED), residual, work)
        fit(views, number, residual, work, amounts, -np.inf)
        gain = amounts[v.PATTERN] / view[v.NORM]
        scale = 1 / math.copysign(max(abs(gain), 1e-3), gain)
        unit = scale / max(view[v.EDGE], 1e-3)
        for n in range(0, count, 8):
            left = load(residual, n, 8)
            for plane in range(v.LIGHT, v.LUMA):
                left -= load(planes, plane * count + n, 8) * amounts[plane]
            store(residual, n, left * unit)
        bolder = abs(amounts[v.CHANGES + v.BOLDNESS] * scale)
        lost = max(amounts[v.CHANGES + v.BLUR] * scale * view[v.FINENESS] - _USUAL_LOSS, 0.0)
        altered = _strictness(views, view) * min(_BOLDER * bolder + _BLURRIER * lost, 2.0)
        shape = _shape(views, number, residual, work) * math.exp(altered)
        colour = _colour(views, number, chroma, abs(gain), work) if coloured and shape < 2 else 0.0
        measures[index, SHAPE], measures[index, COLOUR], measures[index, GAIN] = shape, colour, gain
        # Of two that are alike in all else, the one with the reference's own contrast comes first.
        faded = math.log(max(abs(gain), 1e-3)) ** 2 + 0.2 * (gain < 0)
        pose[LOG_ODDS] = _STEEPNESS * (1 - (shape**4 + colour**4) ** 0.25) - faded
