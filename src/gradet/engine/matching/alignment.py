"""Bring a candidate's pose onto the reference, view by view, by Gauss-Newton steps. Most are dropped at a glance."""

import math
from typing import NamedTuple

import numpy as np

from gradet.engine.candidates import ANGLE, HEIGHT, LOG_ODDS, WIDTH, X, Y
from gradet.engine.jit import inline, kernel, routine
from gradet.engine.lanes import Pointer, load, pointer, splat, store, total
from gradet.engine.matching import views as v
from gradet.engine.matching.sampling import GLANCE, PLAIN, Frame, sample
from gradet.engine.matching.views import Views

SHARPEST = 0.84  # a view is used only if its points lie at least so many of the picture's pixels apart
AMOUNTS = 32  # room for what `fit` writes
_MOST_STRETCH = 1.18  # hinting makes text wider or narrower at each zoom
_LEAST_GAIN = 0.08
_USUAL_CEILING = 0.88  # limits ease for a view with less


class Limits(NamedTuple):
    """When to drop a candidate, in shares of its variance, and when to stop."""

    at_first: float  # what the pattern alone must explain
    least: float  # what it must explain in the end, with the changes
    hope: float  # how far the first fit may fall short of that
    steps: int
    settled: float  # a move so small, in the view's steps, is the last


@inline
def frame_of(views: Views, view: Pointer, pose: Pointer) -> Frame:
    """Where a view's grid lies in the picture, for a candidate."""
    across, down = np.float64(pose[WIDTH]) / views.size[0], np.float64(pose[HEIGHT]) / views.size[1]
    angle = np.float64(pose[ANGLE])
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    x, y = view[v.CENTRE_X] * across, view[v.CENTRE_Y] * down
    return pose[X] + x * cos + y * sin, pose[Y] + y * cos - x * sin, across * view[v.STEP], down * view[v.STEP], angle


@inline
def view_at(views: Views, number: int) -> tuple[Pointer, Pointer, int, int]:
    """A view's row and planes, and its width and height."""
    view = pointer(views.table, number * (v.CEILING + 1))
    return view, pointer(views.planes, int(view[v.START])), int(view[v.COLUMNS]), int(view[v.ROWS])


@inline
def finest_view(views: Views, pose: Pointer) -> int:
    """The view of the whole that has as much detail as the picture shows at this size."""
    zoom, number = math.sqrt(pose[WIDTH] * pose[HEIGHT] / (views.size[0] * views.size[1])), views.whole
    while number + 1 < len(views.table) and views.table[number, v.STEP] * zoom < SHARPEST:
        number += 1
    return number


@inline
def dot(a: Pointer, b: Pointer, count: int) -> float:
    sums = splat(0, np.float32, 8)
    for n in range(0, count, 8):
        sums += load(a, n, 8) * load(b, n, 8)
    return total(sums)


@routine
def fit(views: Views, number: int, luma: Pointer, weighted: Pointer, amounts: Pointer, least: float) -> float:
    """How much of the luma's variance the view explains. It gives up if the pattern alone explains under `least`.

    `amounts` gets the amount of each of the view's planes, from LIGHT to the last of CHANGES, at that plane's number.
    """
    _, planes, width, height = view_at(views, number)
    count, level = width * height, luma[width * (height // 2) + width // 2]
    squares = splat(0, np.float32, 8)
    for n in range(0, count, 8):
        value = load(luma, n, 8) - level  # or float32 would lose faint patterns on white
        store(luma, n, value)
        store(weighted, n, value * load(planes, n, 8))
        squares += value * load(weighted, n, 8)
    variance = total(squares) + 1e-3
    for plane in range(v.LIGHT, v.CHANGES):
        amounts[plane] = dot(weighted, pointer(planes, plane * count), count)
        variance -= amounts[plane] ** 2 * (plane < v.PATTERN)
    explained, products = amounts[v.PATTERN] ** 2, pointer(amounts, v.LUMA)
    amounts[v.WEIGHT] = level
    if explained <= least * variance:
        return 0.0
    for change in range(v.CHANGE_COUNT):
        products[change] = dot(weighted, pointer(planes, (v.CHANGES + change) * count), count)
    for change in range(v.CHANGE_COUNT):
        amount = 0.0
        for other in range(v.CHANGE_COUNT):
            amount += views.solvers[number, change, other] * products[other]
        amounts[v.CHANGES + change] = amount
        explained += amount * products[change]
    return explained / max(variance, 1e-3)


@inline
def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@routine
def _move(views: Views, view: Pointer, pose: Pointer, amounts: Pointer, gain: float, lean: float) -> float:
    """Undo the changes of pose that a fit found. Returns about how far the view's points moved, in its steps."""
    x, y, across, down, angle = frame_of(views, view, pose)
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    changes = pointer(amounts, v.CHANGES)
    right, below = _within(changes[v.ACROSS] / gain, 1.0), _within(changes[v.DOWN] / gain, 1.0)
    scale, aspect = _within(changes[v.SCALE] / gain, 0.12), _within(changes[v.ASPECT] / gain, 0.05)
    turn = _within(changes[v.TURN] / gain, 0.12)
    stretch = across / down * (1 - aspect) / (1 + aspect)
    if not 1 / _MOST_STRETCH < stretch < _MOST_STRETCH:
        aspect = 0.0
    pose[WIDTH] *= (1 - scale) * (1 - aspect)
    pose[HEIGHT] *= (1 - scale) * (1 + aspect)
    angle -= math.degrees(turn)
    pose[ANGLE] = angle if lean >= 180 else _within(angle, lean)
    moved = frame_of(views, view, pose)  # the view's centre is to stay, but for the shift
    pose[X] += x - moved[0] - right * across * cos - below * down * sin
    pose[Y] += y - moved[1] - below * down * cos + right * across * sin
    reach = max(view[v.COLUMNS], view[v.ROWS]) / 4
    return max(abs(right), abs(below), reach * max(abs(scale), abs(aspect)))


@routine
def _settle(
    views: Views, number: int, way: int, table: Pointer, pose: Pointer, limits: Limits, lean: float, buffer: Pointer
) -> float:
    """Align a pose on one view. Returns the share of variance explained, or 0 if the candidate is dropped."""
    view, _, width, height = view_at(views, number)
    ease = min(view[v.CEILING] / _USUAL_CEILING, 1.0)
    amounts, luma, least = buffer, pointer(buffer, AMOUNTS), limits.least * ease
    spare, explained = pointer(luma, width * height), 0.0
    for step in range(limits.steps):
        sample(table, frame_of(views, view, pose), width, height, way, luma, spare)
        before, explained = explained, fit(views, number, luma, spare, amounts, limits.at_first * ease**2)
        gain = amounts[v.PATTERN] / view[v.NORM]
        hope = 2 * (explained - before) if step else limits.hope  # what further steps may yet gain
        if not (explained + max(hope, 0.0) >= least and (abs(gain) if views.inverted else gain) > _LEAST_GAIN):
            return 0.0
        if _move(views, view, pose, amounts, gain, lean) < limits.settled:
            break
    return explained if explained >= least else 0.0


@kernel
def align(
    views: Views, table: np.ndarray, found: np.ndarray, way: int, limits: Limits, lean: float, buffer: np.ndarray
) -> None:
    """Align candidates in place, on the views for that way of sampling. LOG_ODDS gets the variance explained.

    A GLANCE is at the first view, PLAIN at the other parts in turn, and SMOOTH at ever finer views of the whole.
    """
    for index in range(len(found)):
        pose = pointer(found, index * found.shape[1])
        number = 0 if way == GLANCE else 1 if way == PLAIN else max(len(views.table) - 4, finest_view(views, pose))
        while True:
            pose[LOG_ODDS] = _settle(views, number, way, pointer(table, 0), pose, limits, lean, pointer(buffer, 0))
            finest = finest_view(views, pose)
            if (
                pose[LOG_ODDS] == 0
                or way == GLANCE
                or (number + 1 == views.whole if way == PLAIN else number <= finest)
            ):
                break
            number = number + 1 if way == PLAIN else max(number - 2, finest)
