"""Pictures and boxes that a program holds in memory."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from gradet.errors import ImageError, LabelError
from gradet.images import ImageSource, read_image
from gradet.labels.entries import ANY_CLASS, UNNAMED, Box, Edges, Entry, blaming, class_name

SAMPLES = "a list of (picture, boxes) or (picture, boxes, classes)"


class Sample(NamedTuple):
    """A picture and its labels, to train or evaluate on without files. A plain tuple in this order serves as well.

    Attributes:
        picture: an RGB or grey array, a PIL image, the bytes of a file, or a path.
        boxes: (N, 4) left, top, right and bottom, in the pixels of the upright picture. None makes it background.
        classes: a name for each box, or one name for all.
        ignored_regions: (M, 4) edges of places that count neither as object nor as background.
        keypoints: (N, K, 2) x and y, or a map from each point's name to (N, 2). NaN where unlabelled.
        exhaustive: whether every object is labelled, so that the rest of the picture is background.
    """

    picture: ImageSource
    boxes: ArrayLike | None = None
    classes: str | Sequence[str] | ArrayLike = UNNAMED
    ignored_regions: ArrayLike | None = None
    keypoints: ArrayLike | Mapping[str, ArrayLike] | None = None
    exhaustive: bool = True


def is_sample(value: object) -> bool:
    """Whether a value is one sample, and not a collection of samples or paths."""
    if not isinstance(value, tuple | list) or len(value) < 2:
        return False
    return isinstance(value, Sample) or (_is_picture(value[0]) and not _is_picture(value[1]))


def _is_picture(value: object) -> bool:
    shape: Sequence[int] = getattr(value, "shape", ())
    return isinstance(value, bytes | Image.Image) or len(shape) > 2 or (len(shape) == 2 and shape[1] > 8)


class SampleReader:
    """Reads the samples of one list. Those with the same pixels get one name, and so have their boxes merged."""

    def __init__(self) -> None:
        self._pictures: dict[str, tuple[Path, np.ndarray]] = {}

    def read(self, item: object, number: int) -> Entry:
        """The entry of the list's item at an index."""
        origin = Path(f"labels[{number}]")
        if not isinstance(item, tuple | list) or not 2 <= len(item) <= len(Sample._fields):
            raise LabelError(f"{origin} is a lone {type(item).__name__}; give paths of label files, or {SAMPLES}")
        sample = Sample(*item)
        with blaming(origin):
            entry = Entry(origin, origin, _boxes(sample), exhaustive=bool(sample.exhaustive))
        if isinstance(sample.picture, str | os.PathLike):
            entry.path = Path(sample.picture)
            return entry
        try:
            pixels = read_image(sample.picture, "its picture")
        except ImageError as error:
            raise LabelError(f"{origin}: {error}") from None
        digest = f"{hashlib.sha256(pixels.data).hexdigest()}{pixels.shape}"
        if digest not in self._pictures:
            # The digest tells this list's pictures from another's. The copy outlives a camera's reused buffer.
            self._pictures[digest] = Path(f"picture {number} ({digest[:8]})"), pixels.copy()
        entry.path, entry.data = self._pictures[digest]
        return entry


def _boxes(sample: Sample) -> list[Box]:
    edges, regions = _edges(sample.boxes, "boxes"), _edges(sample.ignored_regions, "ignored_regions")
    given = np.asarray(sample.classes, object)
    if given.ndim and given.shape != (len(edges),):
        raise ValueError(f"it has {len(edges)} boxes and {given.size} classes; give a name for each, or one for all")
    names = [class_name(name) for name in np.broadcast_to(given, len(edges))]
    points = _keypoints(sample.keypoints, len(edges))
    objects = [Box(xyxy, name, keypoints=own) for xyxy, name, own in zip(edges, names, points, strict=True)]
    return objects + [Box(xyxy, ANY_CLASS, ignored=True) for xyxy in regions]


def _edges(boxes: ArrayLike | None, name: str) -> list[Edges]:
    layout = f"give {name} as rows of four numbers: left, top, right and bottom"
    try:
        rows = np.atleast_2d(np.asarray(() if boxes is None else boxes))
        if rows.size and (rows.shape[1:] != (4,) or rows.dtype == bool):
            raise ValueError(f"{name} are {rows.dtype} of shape {np.shape(boxes)}")  # type: ignore[arg-type]
        return [tuple(row) for row in rows.astype(float).reshape(-1, 4).tolist()]
    except (ValueError, TypeError) as error:
        raise ValueError(f"{error}; {layout}") from None


def _keypoints(given: ArrayLike | Mapping[str, ArrayLike] | None, count: int) -> list[dict[str, tuple[float, float]]]:
    if given is None or not count:
        return [{} for _ in range(count)]
    if isinstance(given, Mapping):
        columns = {str(name): np.atleast_2d(np.asarray(column, float)) for name, column in given.items()}
    else:
        points = np.atleast_3d(np.asarray(given, float))
        columns = {str(number): points[:, number] for number in range(points.shape[1])}
    if any(column.shape != (count, 2) for column in columns.values()):
        raise ValueError(f"give keypoints in the shape ({count}, K, 2), or as a map from names to ({count}, 2)")
    return [{name: tuple(column[row].tolist()) for name, column in columns.items()} for row in range(count)]
