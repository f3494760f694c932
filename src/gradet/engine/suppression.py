"""Non-maximum suppression: of the candidates for one object, the best is kept, and the rest vote on its box."""

import math

import numpy as np

from gradet.engine.candidates import ANGLE, HEIGHT, KEYPOINTS, LABEL, LOG_ODDS, WIDTH, X, Y
from gradet.engine.jit import inline, kernel
from gradet.engine.lanes import Pointer, pointer

ONE_OBJECT = 0.3  # overlap at which two boxes of a class cannot both be right
_PART = 0.75
_SAME = 0.55  # overlap at which two boxes frame an object alike, whatever their classes, so they can be averaged


def suppress(candidates: np.ndarray, floor: float, overlap: float, sure: float = math.inf) -> np.ndarray:
    """The best candidates of at least `floor` log-odds, best first, each averaged with those that frame it alike.

    A better candidate of the same class suppresses one whose intersection with it exceeds `overlap` of their union.
    One of at least `sure` log-odds needs only ONE_OBJECT, or three quarters of the other's own area. So a whole
    suppresses its parts, but a part never hides the whole.
    """
    order = (-candidates[:, LOG_ODDS]).argsort(kind="stable")
    out = np.empty_like(candidates)
    links = np.empty(5 * len(candidates) + 8, np.int64)
    return out[: _suppress(candidates, order, float(floor), overlap, float(sure), links, out)]


@inline
def _shared_area(a: Pointer, b: Pointer) -> float:
    """Exact for equal angles; otherwise as if b were rotated about its centre to match a."""
    u, v = np.float64(b[X] - a[X]), np.float64(b[Y] - a[Y])
    if a[ANGLE]:
        cos, sin = math.cos(math.radians(a[ANGLE])), math.sin(math.radians(a[ANGLE]))
        u, v = u * cos - v * sin, v * cos + u * sin
    across = min(a[WIDTH] / 2, u + b[WIDTH] / 2) - max(-a[WIDTH] / 2, u - b[WIDTH] / 2)
    down = min(a[HEIGHT] / 2, v + b[HEIGHT] / 2) - max(-a[HEIGHT] / 2, v - b[HEIGHT] / 2)
    return max(across, 0.0) * max(down, 0.0)


@kernel
def _suppress(
    candidates: np.ndarray,
    order: np.ndarray,
    floor: float,
    usual_overlap: float,
    sure: float,
    links: np.ndarray,
    out: np.ndarray,
) -> int:
    """Candidates are chained by the grid square of their centre, so each looks only at those nearby."""
    count, fields = 0, candidates.shape[1]
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    while count < len(order) and candidates[order[count], LOG_ODDS] >= floor:
        row = pointer(candidates, order[count] * fields)
        left, top, right, bottom = min(left, row[X]), min(top, row[Y]), max(right, row[X]), max(bottom, row[Y])
        count += 1
    if count == 0:
        return 0
    side = max(math.sqrt((right - left) * (bottom - top) / count), (right - left + bottom - top) / count, 8.0)
    columns, rows = int((right - left) / side) + 1, int((bottom - top) / side) + 1
    following, suppressed, heads = pointer(links, 0), pointer(links, count), pointer(links, 2 * count)
    for square in range(columns * rows):
        heads[square] = -1
    for rank in range(count - 1, -1, -1):
        row = pointer(candidates, order[rank] * fields)
        square = int((row[Y] - top) / side) * columns + int((row[X] - left) / side)
        following[rank], suppressed[rank], heads[square] = heads[square], 0, rank

    kept = 0
    for rank in range(count):
        if suppressed[rank]:
            continue
        best, averaged, weights = pointer(candidates, order[rank] * fields), pointer(out, kept * fields), 1.0
        for field in range(fields):
            averaged[field] = best[field]
        kept += 1
        overlap, inside = (ONE_OBJECT, _PART) if best[LOG_ODDS] >= sure else (usual_overlap, 1.0)
        reach = 1.25 * max(best[WIDTH], best[HEIGHT])
        for y in range(max(int((best[Y] - reach - top) / side), 0), min(int((best[Y] + reach - top) / side) + 1, rows)):
            first, last = max(int((best[X] - reach - left) / side), 0), int((best[X] + reach - left) / side)
            for square in range(y * columns + first, y * columns + min(last + 1, columns)):
                worse = heads[square]
                while worse >= 0:
                    other = pointer(candidates, order[worse] * fields)
                    if (
                        worse > rank
                        and not suppressed[worse]
                        and max(abs(other[X] - best[X]), abs(other[Y] - best[Y])) <= reach
                    ):
                        shared, areas = (
                            _shared_area(best, other),
                            (best[WIDTH] * best[HEIGHT], other[WIDTH] * other[HEIGHT]),
                        )
                        agreement, alike = shared / (areas[0] + areas[1] - shared), best[LABEL] == other[LABEL]
                        within = shared > inside * 1.0001 * areas[1]
                        suppressed[worse] = agreement > max(_SAME, overlap) or (
                            alike and (agreement > overlap or within)
                        )
                        if suppressed[worse] and alike and agreement > _SAME and abs(other[ANGLE] - best[ANGLE]) < 30:
                            weight = math.exp((other[LOG_ODDS] - best[LOG_ODDS]) / 2)
                            weights += weight
                            for field in range(fields):
                                if field <= ANGLE or field >= KEYPOINTS:
                                    averaged[field] += (other[field] - averaged[field]) * weight / weights
                    worse = following[worse]
    return kept
