"""What the pixels of two frames in a row say, where the detector says nothing."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from gradet.detections import Detection

_SIDE, _RANGE = 24, 8  # an object's side, and how far it may move, in the samples that are compared
_ALIKE = 0.7  # the least correlation of one thing in two frames
_THUMBNAIL = 16


class Follower:
    """It is shown each frame in turn, and holds the last two.

    Attributes:
        cuts: the numbers of the frames that look nothing like the one before.
    """

    def __init__(self) -> None:
        self.cuts: list[int] = []
        self._frames: list[Image.Image] = []
        self._thumbnail, self._count = np.zeros(0), 0

    def show(self, grey: Image.Image) -> None:
        thumbnail = np.asarray(grey.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX), float)
        if self._frames and _correlation(thumbnail, self._thumbnail) < _ALIKE:
            self.cuts.append(self._count)
        self._frames, self._thumbnail, self._count = [*self._frames[-1:], grey], thumbnail, self._count + 1

    def follow(self, found: Detection) -> Detection | None:
        """Where what this box showed in the frame before is now, if it is still there and in the picture."""
        steps, centre = found.xywh[2:] / _SIDE, (found.xyxy[:2] + found.xyxy[2:]) / 2
        if not (steps.min() > 0 and (centre > 0).all() and (centre < self._frames[-1].size).all()):
            return None
        around = found.xyxy + np.hstack([-steps, steps]) * _RANGE
        before, now = (_samples(frame, around) for frame in self._frames)
        scores = _correlation(sliding_window_view(now, (_SIDE, _SIDE)), before[_RANGE:-_RANGE, _RANGE:-_RANGE])
        y, x = np.unravel_index(scores.argmax(), scores.shape)
        if scores[y, x] < _ALIKE:
            return None
        shift = (np.array([_peak(scores[y], int(x)), _peak(scores[:, x], int(y))]) - _RANGE) * steps
        return found._replace(xyxy=found.xyxy + np.tile(shift, 2), keypoints=found.keypoints + shift)


def _samples(frame: Image.Image, xyxy: np.ndarray) -> np.ndarray:
    """A square of samples from a box, which is black past the frame's edge."""
    low, high, side = np.floor(xyxy[:2]).astype(int), np.ceil(xyxy[2:]).astype(int), _SIDE + 2 * _RANGE
    part = frame.crop((*low.tolist(), *high.tolist()))
    return np.asarray(part.resize((side, side), Image.Resampling.BILINEAR, (xyxy - np.tile(low, 2)).tolist()), float)


def _correlation(patches: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Over the last two axes. It is 0 where either is flat."""
    a, b = (each - each.mean((-2, -1), keepdims=True) for each in (patches, other))
    return (a * b).sum((-2, -1)) / np.sqrt(np.square(a).sum((-2, -1)) * np.square(b).sum() + 1)


def _peak(scores: np.ndarray, at: int) -> float:
    """The top of a parabola through the best score and its neighbours. Whole steps would never follow a slow object."""
    if not 0 < at < len(scores) - 1:
        return at
    before, best, after = scores[at - 1 : at + 2]
    return at + (after - before) / max(2 * (2 * best - before - after), 1e-9)
