"""Labels checked against their pictures and put in one canonical form, whatever format they came in."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gradet.errors import ImageError, LabelError
from gradet.images import read_image, read_size
from gradet.labels.entries import ANY_CLASS, UNNAMED, Box, Entry, enclosing

MIN_SIDE = 2  # pixels; anything thinner is a slip of the mouse
MIN_INSIDE = 0.25  # of a box's area


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """A picture and its boxes, in the pixels of the upright picture.

    Attributes:
        path: the picture's file or, for one from memory, a name such as `picture 3 (9f86d081)`.
        boxes: (N, 4) left, top, right and bottom. A box may reach past the picture's edge.
        labels: (N,) indices into the dataset's classes.
        ignored: (N,) true for boxes that count neither as object nor as background.
        keypoints: (N, K, 2) x and y, NaN where unlabelled.
        exhaustive: whether every object is labelled, so that the rest of the picture is background.
        tile: on a sheet of crops, the side of the square that holds each.
        data: the encoded picture or its pixels, where it has no file of its own.
    """

    path: Path
    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray
    keypoints: np.ndarray
    exhaustive: bool = True
    tile: int | None = None
    data: bytes | np.ndarray | None = field(default=None, repr=False)

    def read(self) -> np.ndarray:
        """The upright pixels."""
        return read_image(self.path if self.data is None else self.data, str(self.path))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled pictures. `skipped` names each box that could not be used, and `notes` each choice made in reading."""

    classes: tuple[str, ...]
    keypoint_names: tuple[str, ...]
    images: tuple[LabelledImage, ...]
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def shared_pictures(images: Iterable[LabelledImage], others: Iterable[LabelledImage]) -> list[LabelledImage]:
    """Those of `images` that are among `others` too: the same file by any path, a copy of it, or the same array."""

    def length(image: LabelledImage) -> int:
        return image.path.stat().st_size if image.data is None else memoryview(image.data).nbytes  # type: ignore[arg-type]

    def digest(image: LabelledImage) -> bytes:
        return hashlib.sha256(image.path.read_bytes() if image.data is None else image.data).digest()  # type: ignore[arg-type]

    ours, theirs = ([(length(image), image) for image in group] for group in (images, others))
    lengths = {size for size, _ in ours} & {size for size, _ in theirs}  # so that few files are read
    known = {digest(image) for size, image in theirs if size in lengths}
    return [image for size, image in ours if size in lengths and digest(image) in known]


def assemble(entries: list[Entry], notes: list[str]) -> Dataset:
    """Check entries, merge those of one picture, and sort classes, keypoints, pictures and boxes."""
    skipped: list[str] = []
    pictures: dict[Path, list[Entry]] = {}
    _unify_spellings(entries, notes)
    for entry in entries:
        entry.boxes = _usable_boxes(entry, skipped)
        pictures.setdefault(entry.path.resolve(), []).append(entry)
    boxes = [box for group in pictures.values() for entry in group for box in entry.boxes]
    mentioned = {UNNAMED if box.label == ANY_CLASS else box.label for box in boxes}
    classes = tuple(sorted({box.label for box in boxes if not box.ignored} or mentioned))
    names = tuple(sorted({name for box in boxes for name in box.keypoints or ()}, key=_natural))
    given = [path for path, group in pictures.items() if isinstance(group[0].data, np.ndarray)]  # these have no names
    order = sorted(pictures.keys() - given, key=lambda path: (pictures[path][0].path.name, path)) + given
    images = tuple(_merge(pictures[path], classes, names) for path in order)
    return Dataset(classes, names, images, tuple(skipped), tuple(notes))


def _unify_spellings(entries: list[Entry], notes: list[str]) -> None:
    """Make one class of "Car", "car" and "car ", under the commonest spelling. Single letters keep their case."""
    counts = Counter(box.label for entry in entries for box in entry.boxes if box.label != ANY_CLASS)
    usual: dict[str, str] = {}
    renamed = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label.swapcase())):
        tidy = unicodedata.normalize("NFC", " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", label).split())) or UNNAMED
        key = unicodedata.normalize("NFKC", tidy).casefold().removesuffix(".") if len(tidy) > 1 else tidy
        name = usual.setdefault(key, tidy)
        if name != label:
            renamed[label] = name
        if name != tidy:
            notes.append(f"the class {tidy!r} is taken to be {name!r}")
    if UNNAMED in usual.values() and len(usual) > 1:
        notes.append(f"boxes with no class name form a class of their own, {UNNAMED!r}; name them if that is wrong")
    for entry in entries if renamed else ():
        entry.boxes = [box._replace(label=renamed.get(box.label, box.label)) for box in entry.boxes]


def _merge(entries: list[Entry], classes: tuple[str, ...], names: tuple[str, ...]) -> LabelledImage:
    index = {name: number for number, name in enumerate(classes)}
    # A class that is only ever ignored is no class. Its boxes are regions, which every class ignores.
    boxes = [
        box._replace(label=label)
        for entry in entries
        for box in entry.boxes
        for label in ([box.label] if box.label in index else classes)
    ]
    rows = np.array([(*box.xyxy, index[box.label], box.ignored) for box in boxes], float).reshape(-1, 6)
    rows, kept = np.unique(_snap(rows), axis=0, return_index=True)
    absent = (np.nan, np.nan)
    points = [[(boxes[row].keypoints or {}).get(name, absent) for name in names] for row in kept]
    return LabelledImage(
        path=entries[0].path,
        boxes=rows[:, :4].copy(),
        labels=rows[:, 4].astype(np.int64),
        ignored=rows[:, 5].astype(bool),
        keypoints=_snap(np.array(points, float).reshape(len(rows), len(names), 2)),
        exhaustive=all(entry.exhaustive for entry in entries),
        tile=entries[0].tile,
        data=entries[0].data,
    )


def _snap(values: np.ndarray) -> np.ndarray:
    """Round to eighths of a pixel. No number with two decimals lies halfway between two, so noise cannot tip it."""
    return np.round(np.round(values, 2) * 8) / 8 + 0.0  # adding zero clears the sign of -0.0


def _usable_boxes(entry: Entry, skipped: list[str]) -> list[Box]:
    try:
        if isinstance(entry.data, np.ndarray):
            height, width, orientation = *entry.data.shape[:2], 1
        else:
            width, height, orientation = read_size(entry.data or entry.path)
    except ImageError as error:
        raise LabelError(f"{entry.origin}: {error}") from None
    usable = []
    for box in _upright_boxes(entry, width, height, orientation):
        if fault := _fault(box, width, height):
            edges = ", ".join(f"{edge:g}" for edge in box.xyxy)
            skipped.append(f"{entry.origin}: the {box.label} box ({edges}) on {entry.path.name} {fault}")
        else:
            usable.append(box)
    return usable


def _fault(box: Box, width: int, height: int) -> str | None:
    left, top, right, bottom = box.xyxy
    if not abs(left + top + right + bottom) < 1e12:
        return "has a value that is not a number"
    if right < left or bottom < top:
        return "has a negative width or height; check the order of its values"
    if min(right - left, bottom - top) < MIN_SIDE and not box.ignored:
        return f"is under {MIN_SIDE} pixels wide or high; redraw it, or check that its values are pixels"
    inside = max(0, min(right, width) - max(left, 0)) * max(0, min(bottom, height) - max(top, 0))
    if inside <= (0 if box.ignored else MIN_INSIDE * (right - left) * (bottom - top)):
        extent = "mostly outside" if inside else "outside"
        return f"lies {extent} the {width}×{height} picture; check that the picture was not resized or turned"
    return None


def _upright_boxes(entry: Entry, width: int, height: int, orientation: int) -> list[Box]:
    """Boxes in the upright frame. A stated size shows when the labelling tool saw a photo on its side."""
    if entry.fractions:
        return [_moved(box, lambda x, y: (x * width, y * height)) for box in entry.boxes]
    if entry.size in (None, (width, height)):
        return entry.boxes
    if entry.size != (height, width) or orientation < 5:
        raise LabelError(
            f"{entry.origin}: the labels are for a {entry.size[0]:g}×{entry.size[1]:g} picture, but {entry.path} is "
            f"{width}×{height}; use the picture that was labelled, or label this one again"
        )

    def fit(across: int, down: int) -> bool:
        return all(box.xyxy[2] <= across + 1 and box.xyxy[3] <= down + 1 for box in entry.boxes)

    if fit(width, height) and not fit(height, width):  # some tools show the upright photo, yet state the stored size
        return entry.boxes

    def turn(x: float, y: float) -> tuple[float, float]:
        return width - y if orientation in (6, 7) else y, height - x if orientation in (7, 8) else x

    turned = [_moved(box, turn) for box in entry.boxes]
    return [box._replace(xyxy=enclosing([box.xyxy[:2], box.xyxy[2:]])) for box in turned]


def _moved(box: Box, move: Callable[[float, float], tuple[float, float]]) -> Box:
    keypoints = {name: move(*point) for name, point in (box.keypoints or {}).items()}
    return box._replace(xyxy=(*move(*box.xyxy[:2]), *move(*box.xyxy[2:])), keypoints=keypoints)


def _natural(name: str) -> str:
    """A key by which point 2 comes before point 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), name)
