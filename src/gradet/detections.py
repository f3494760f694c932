"""What a detector found in one picture."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from gradet.boxes import xyxy_to_corners, xyxy_to_xywh
from gradet.images import ImageSource, read_image


class Detection(NamedTuple):
    """One row of `Detections`."""

    xyxy: np.ndarray
    score: float
    label: str
    keypoints: np.ndarray
    angle: float

    @property
    def xywh(self) -> np.ndarray:
        """Left, top, width and height."""
        return xyxy_to_xywh(self.xyxy)


class Detections:
    """Parallel arrays with a row for each object, best first, in the pixels of the upright picture.

    Attributes:
        xyxy: (N, 4) float32 left, top, right and bottom, cut to the picture. From a search with `rotation` it is not
            cut, and is the object's own box, before that is rotated by `angles` about its centre.
        scores: (N,) float32, from 0 to 1.
        labels: (N,) class names.
        keypoints: (N, K, 2) float32 x and y, where they lie in the picture, in the order of `keypoint_names`.
            K is 0 for a model without keypoints.
        angles: (N,) float32 degrees anticlockwise. They are all 0 without `rotation`.
        keypoint_names: the names of the K keypoints.
        size: the width and height of the picture that was searched.

    A slice, mask or list of indices gives `Detections`; an integer, or iteration, gives a `Detection`.
    """

    __slots__ = ("angles", "keypoint_names", "keypoints", "labels", "scores", "size", "xyxy")

    def __init__(
        self,
        xyxy: ArrayLike = (),
        scores: ArrayLike = (),
        labels: ArrayLike = (),
        keypoints: ArrayLike | None = None,
        angles: ArrayLike | None = None,
        keypoint_names: Sequence[str] = (),
        size: tuple[int, int] | None = None,
    ) -> None:
        self.keypoint_names, self.size = tuple(keypoint_names), size
        self.xyxy: np.ndarray = np.asarray(xyxy, np.float32).reshape(-1, 4)
        count = len(self.xyxy)
        self.scores: np.ndarray = np.asarray(scores, np.float32)
        self.labels: np.ndarray = np.asarray(labels, str)
        self.keypoints: np.ndarray = np.asarray(np.empty((count, 0, 2)) if keypoints is None else keypoints, np.float32)
        self.angles: np.ndarray = np.zeros(count, np.float32) if angles is None else np.asarray(angles, np.float32)
        if not count == len(self.scores) == len(self.labels) == len(self.keypoints) == len(self.angles):
            raise ValueError(f"scores, labels, keypoints and angles must each have a row for all {count} boxes")

    @property
    def xywh(self) -> np.ndarray:
        """(N, 4) left, top, width and height."""
        return xyxy_to_xywh(self.xyxy)

    @property
    def corners(self) -> np.ndarray:
        """(N, 4, 2) corners of the rotated boxes: each object's top left, top right, bottom right and bottom left."""
        corners = xyxy_to_corners(self.xyxy)
        if not self.angles.any():
            return corners
        centres = corners.mean(axis=1, keepdims=True)
        cos, sin = np.cos(np.radians(self.angles)), np.sin(np.radians(self.angles))
        return centres + (corners - centres) @ np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)

    @property
    def bounds(self) -> np.ndarray:
        """(N, 4) left, top, right and bottom of the upright rectangles that enclose the rotated boxes."""
        corners = self.corners
        return np.hstack([corners.min(axis=1), corners.max(axis=1)])

    def counts(self) -> dict[str, int]:
        """How many there are of each class that was found, the commonest first."""
        return dict(Counter(self.labels.tolist()).most_common())

    def to_dict(self) -> dict[str, Any]:
        """What a JSON line of `gradet detect` holds, but for `file`: `width`, `height` and a list of `detections`."""
        size = dict(zip(("width", "height"), self.size or (), strict=False))
        names = self.keypoint_names or [str(number) for number in range(self.keypoints.shape[1])]
        return size | {"detections": describe(self, names)}

    def draw(self, image: ImageSource) -> Image.Image:
        """A new RGB picture with the boxes, labels, scores and keypoints drawn on it. Notebooks display it.

        In a crowd, a caption that would hide another box or caption loses its score, or is left out.
        """
        from gradet.images.drawing import COLOURS, draw_captions, draw_outline

        canvas = Image.fromarray(read_image(image)).convert("RGB")
        labels = self.labels.tolist()
        colours = [COLOURS[zlib.crc32(label.encode()) % len(COLOURS)] for label in labels]  # the same in every picture
        for corners, colour, points in zip(self.corners, colours, self.keypoints, strict=True):
            draw_outline(canvas, corners, colour, points)
        captions = [(f"{label} {score:.2f}", label) for label, score in zip(labels, self.scores.tolist(), strict=True)]
        draw_captions(canvas, self.bounds, colours, captions)
        return canvas

    def __len__(self) -> int:
        return len(self.scores)

    @overload
    def __getitem__(self, rows: int | np.integer) -> Detection: ...
    @overload
    def __getitem__(self, rows: slice | list | np.ndarray) -> Detections: ...
    def __getitem__(self, rows: Any) -> Detection | Detections:
        xyxy, scores, labels, keypoints, angles = (column[rows] for column in self._columns())
        if isinstance(rows, int | np.integer):
            return Detection(xyxy, float(scores), str(labels), keypoints, float(angles))
        return Detections(xyxy, scores, labels, keypoints, angles, self.keypoint_names, self.size)

    def __iter__(self) -> Iterator[Detection]:
        columns = self.xyxy, self.scores.tolist(), self.labels.tolist(), self.keypoints, self.angles.tolist()
        return map(Detection, *columns, strict=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detections) and all(
            map(np.array_equal, self._columns(), other._columns(), strict=True)
        )

    def __repr__(self) -> str:
        rows = [
            f"\n  {found.label} {found.score:.2f} at {[round(value) for value in found.xyxy.tolist()]}"
            + (f", turned {found.angle:.0f}°" if found.angle else "")
            for found in self[:10]
        ]
        return f"<Detections: {len(self)}{''.join(rows)}{' ...' * (len(self) > 10)}>"

    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.xyxy, self.scores, self.labels, self.keypoints, self.angles


def describe(found: Detections, keypoint_names: Sequence[str], angles: bool = False) -> list[dict[str, Any]]:
    """Detections as JSON, to a hundredth of a pixel. Angles are given on request, or where any is not zero."""
    rows = [
        {"xyxy": xyxy, "score": score, "label": label}
        for xyxy, score, label in zip(rounded(found.xyxy), rounded(found.scores, 5), found.labels.tolist(), strict=True)
    ]
    if keypoint_names:
        for row, points in zip(rows, rounded(found.keypoints), strict=True):
            row["keypoints"] = {name: xy for name, xy in zip(keypoint_names, points, strict=True) if xy[0] == xy[0]}
    if angles or found.angles.any():
        for row, angle in zip(rows, rounded(found.angles), strict=True):
            row["angle"] = angle
    return rows


def rounded(values: np.ndarray, decimals: int = 2) -> list:
    return values.astype(np.float64).round(decimals).tolist()
