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
_REGION_CLASSES = re.compile(r"dontcare|ignored?(regions?)?")


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """A picture and its boxes, in the pixels of the upright picture.

    Attributes:
        path: the picture's absolute path or, for one from memory, a name such as `picture 3 (9f86d081)`.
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
        return image.path.stat().st_size if image.data is None else memoryview(image.data).nbytes

    def digest(image: LabelledImage) -> bytes:
        return hashlib.sha256(image.path.read_bytes() if image.data is None else image.data).digest()

    ours, theirs = ([(length(image), image) for image in group] for group in (images, others))
    lengths = {size for size, _ in ours} & {size for size, _ in theirs}  # so that few files are read
    known = {digest(image) for size, image in theirs if size in lengths}
    paths = {image.path for _, image in theirs}  # a label file may embed its picture in other bytes
    return [image for size, image in ours if image.path in paths or (size in lengths and digest(image) in known)]


def assemble(entries: list[Entry], notes: list[str]) -> Dataset:
    """Check entries, merge those of one picture, and sort classes, keypoints, pictures and boxes."""
    skipped: list[str] = []
    pictures: dict[Path, list[Entry]] = {}
    _refuse_reversed(entries)
    _mark_regions(entries, notes)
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
    empty = sum(image.exhaustive and not len(image.boxes) for image in images)
    if empty > max(len(images) / 2, 5):
        notes.append(
            f"{empty} of the {len(images)} pictures have no boxes, so are background; remove any not yet labelled"
        )
    return Dataset(classes, names, images, tuple(skipped), tuple(notes))


def is_region_class(name: str) -> bool:
    """Whether boxes of this class are regions that every class ignores."""
    return bool(_REGION_CLASSES.fullmatch(re.sub(r"[\W_]", "", name.lower())))


def class_key(name: str) -> str:
    """The same for all spellings that are read as one class."""
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".") if len(name) > 1 else name


def _refuse_reversed(entries: list[Entry]) -> None:
    """Where most boxes are reversed, the values mean something else, and the other boxes are wrong as well."""
    files: dict[Path | None, list[tuple[Entry, bool]]] = {}
    for entry in entries:
        origin = None if isinstance(entry.data, np.ndarray) else entry.origin
        files.setdefault(origin, []).extend((entry, _is_reversed(box)) for box in entry.boxes)
    for boxes in files.values():
        faulty = [entry for entry, is_reversed in boxes if is_reversed]
        if len(faulty) > max(len(boxes) / 2, 2):
            raise LabelError(
                f"{faulty[0].origin}: {len(faulty)} of {len(boxes)} boxes end before they start; check the order of "
                "their values, and that no width and height stand for right and bottom"
            )


def _mark_regions(entries: list[Entry], notes: list[str]) -> None:
    """Data sets mark what was left unlabelled with a class such as KITTI's `DontCare`."""
    labels = {box.label for entry in entries for box in entry.boxes if not box.ignored}
    regions = {label for label in labels if is_region_class(label)}
    notes += [f"{label!r} boxes count neither as object nor as background" for label in sorted(regions - {ANY_CLASS})]
    for entry in entries if regions else ():
        entry.boxes = [Box(box.xyxy, ANY_CLASS, ignored=True) if box.label in regions else box for box in entry.boxes]


def _unify_spellings(entries: list[Entry], notes: list[str]) -> None:
    """Make one class of "Car", "car" and "car ", under the commonest spelling. Single letters keep their case."""
    counts = Counter(box.label for entry in entries for box in entry.boxes if box.label != ANY_CLASS)
    usual: dict[str, str] = {}
    renamed = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label.swapcase())):
        tidy = unicodedata.normalize("NFC", " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", label).split())) or UNNAMED
        name = usual.setdefault(class_key(tidy), tidy)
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
    path, absent = entries[0].path, (np.nan, np.nan)
    points = [[(boxes[row].keypoints or {}).get(name, absent) for name in names] for row in kept]
    return LabelledImage(
        path=path if isinstance(entries[0].data, np.ndarray) else path.parent.resolve() / path.name,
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
    """A box that cannot be an example still marks an object, which must not be learned as background."""
    try:
        if isinstance(entry.data, np.ndarray):
            height, width, orientation = *entry.data.shape[:2], 1
        else:
            width, height, orientation = read_size(entry.data or entry.path)
    except ImageError as error:
        raise LabelError(f"{entry.origin}: {error}") from None
    usable = []
    for box in _upright_boxes(entry, width, height, orientation):
        if not (fault := _fault(box, width, height)):
            usable.append(box)
            continue
        edges = ", ".join(f"{edge:g}" for edge in box.xyxy)
        skipped.append(f"{entry.origin}: the {box.label} box ({edges}) on {entry.path.name} {fault}")
        region = Box(enclosing([box.xyxy[:2], box.xyxy[2:]]), box.label, ignored=True)
        if _fault(region, width, height) or _is_thin(region):  # the object could be anywhere
            entry.exhaustive = False
        else:
            usable.append(region)
    return usable


def _is_reversed(box: Box) -> bool:
    return box.xyxy[2] < box.xyxy[0] or box.xyxy[3] < box.xyxy[1]


def _is_thin(box: Box) -> bool:
    return min(box.xyxy[2] - box.xyxy[0], box.xyxy[3] - box.xyxy[1]) < MIN_SIDE


def _fault(box: Box, width: int, height: int) -> str | None:
    left, top, right, bottom = box.xyxy
    if not sum(map(abs, box.xyxy)) < 1e12:
        return "has a value that is missing or not a number"
    if _is_reversed(box):
        return "has a negative width or height; check the order of its values"
    if _is_thin(box) and not box.ignored:
        return f"is under {MIN_SIDE} pixels wide or high; redraw it, or check that its values are pixels"
    inside = max(0, min(right, width) - max(left, 0)) * max(0, min(bottom, height) - max(top, 0))
    if inside <= (0 if box.ignored else MIN_INSIDE * (right - left) * (bottom - top)):
        extent = "mostly outside" if inside else "outside"
        return f"lies {extent} the {width}×{height} picture; check that the picture was not resized or turned"
    return None


def _upright_boxes(entry: Entry, width: int, height: int, orientation: int) -> list[Box]:
    """Boxes in the pixels of the upright picture."""
    stored = (height, width) if orientation > 4 else (width, height)
    unturned = _saw_stored_pixels(entry, width, height, orientation)
    across, down = stored if unturned else (width, height)
    boxes = (
        [_moved(box, lambda x, y: (x * across, y * down)) for box in entry.boxes] if entry.fractions else entry.boxes
    )
    if not unturned:
        return boxes

    def turn(x: float, y: float) -> tuple[float, float]:
        x, y = (y, x) if orientation > 4 else (x, y)
        return width - x if orientation in (2, 3, 6, 7) else x, height - y if orientation in (3, 4, 7, 8) else y

    turned = [_moved(box, turn) for box in boxes]
    return [box._replace(xyxy=enclosing([box.xyxy[:2], box.xyxy[2:]])) for box in turned]


def _saw_stored_pixels(entry: Entry, width: int, height: int, orientation: int) -> bool:
    """Whether the tool showed the picture without its EXIF turn, as its format or the size that it states shows."""
    sideways = orientation > 4 and width != height

    def fit(across: int, down: int) -> bool:
        return all(box.xyxy[2] <= across + 1 and box.xyxy[3] <= down + 1 for box in entry.boxes)

    if entry.size == (height, width) and sideways:
        # Some tools show the upright photo, yet state the stored size.
        return entry.unturned or fit(height, width) or not fit(width, height)
    if entry.size not in (None, (width, height)) and not entry.fractions:
        assert entry.size
        raise LabelError(
            f"{entry.origin}: the labels are for a {entry.size[0]:g}×{entry.size[1]:g} picture, but {entry.path} is "
            f"{width}×{height}; use the picture that was labelled, or label this one again"
        )
    if entry.unturned:
        return orientation > 1 and not (sideways and entry.size)
    doubtful = sideways and not entry.size and not entry.fractions and fit(height, width)
    if doubtful and any(_fault(box, width, height) and not _fault(box, height, width) for box in entry.boxes):
        raise LabelError(
            f"{entry.origin}: the boxes fit {entry.path} only without its EXIF rotation; state the size that the "
            f"labelling tool showed ({height}×{width}) in the labels, or remove the rotation from the photos"
        )
    return False


def _moved(box: Box, move: Callable[[float, float], tuple[float, float]]) -> Box:
    keypoints = {name: move(*point) for name, point in (box.keypoints or {}).items()}
    return box._replace(xyxy=(*move(*box.xyxy[:2]), *move(*box.xyxy[2:])), keypoints=keypoints)


def _natural(name: str) -> str:
    """A key by which point 2 comes before point 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), name)
