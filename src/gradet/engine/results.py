"""From final candidates to what a caller sees. One kernel, since a dozen NumPy calls would cost as much as a net."""

import math

import numpy as np

from gradet.engine.candidates import ANGLE, HEIGHT, KEYPOINTS, LABEL, LOG_ODDS, WIDTH, X, Y
from gradet.engine.jit import kernel


def results(
    found: np.ndarray,
    calibration: tuple[float, float],
    threshold: float,
    sizes: tuple[float, float],
    frame: tuple[int, int],
    rotated: bool,
) -> tuple[np.ndarray, ...]:
    """The boxes, scores, class numbers, keypoints and angles of candidates within `sizes` that reach `threshold`."""
    count, points = len(found), (found.shape[1] - KEYPOINTS) // 2
    out = (
        np.empty((count, 4), np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.int64),
        np.empty((count, points, 2), np.float32),
        np.empty(count, np.float32),
    )
    limits = float(calibration[0]), float(calibration[1]), float(threshold), *sizes, float(frame[0]), float(frame[1])
    kept = _results(found, limits, rotated, *out)
    return tuple([column[:kept] for column in out])


@kernel
def _results(
    found: np.ndarray,
    limits: tuple[float, ...],
    rotated: bool,
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    keypoints: np.ndarray,
    angles: np.ndarray,
) -> int:
    slope, intercept, threshold, smallest, largest, width, height = limits
    kept = 0
    for n in range(len(found)):
        scores[kept] = 1 / (1 + math.exp(-(slope * found[n, LOG_ODDS] + intercept)))
        for side in range(4):
            edge = found[n, X + side % 2] + found[n, WIDTH + side % 2] * (side // 2 - 0.5)
            # A rotated box cannot be cut to the frame and stay a box.
            boxes[kept, side] = edge if rotated else min(max(edge, 0.0), height if side % 2 else width)
        for index in range(2 * keypoints.shape[1]):
            keypoints[kept, index // 2, index % 2] = found[n, KEYPOINTS + index]
        labels[kept], angles[kept] = found[n, LABEL], (found[n, ANGLE] + 180) % 360 - 180 if rotated else 0.0
        fits = smallest <= math.sqrt(found[n, WIDTH] * found[n, HEIGHT]) <= largest
        visible = boxes[kept, X] < boxes[kept, 2] and boxes[kept, Y] < boxes[kept, 3]
        kept += fits and visible and scores[kept] >= np.float32(threshold)
    return kept
