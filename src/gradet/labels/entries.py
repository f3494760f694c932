"""What a label file says, before it is checked against the pictures: the one form that every format is read into."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradet.boxes import cxcywh_to_xyxy, xywh_to_xyxy, xyxy_to_cxcywh
from gradet.errors import LabelError

Edges = tuple[float, float, float, float]  # left, top, right and bottom
NOWHERE: Edges = (math.nan,) * 4  # of an object whose place is not given

UNNAMED = "object"  # the class of boxes whose format or file names none
ANY_CLASS = "__ignore__"  # the class of a region that is ignored whatever lies in it, as LabelMe spells it
_IGNORE_FLAGS = re.compile(r"(is)?(ignored?|crowd|difficult|groupof|dontcare)")


class Box(NamedTuple):
    """A labelled object, with its edges in pixels."""

    xyxy: Edges
    label: str = UNNAMED
    ignored: bool = False
    keypoints: dict[str, tuple[float, float]] | None = None
    score: float | None = None  # of a detection that is written as a label


@dataclass
class Entry:
    """One picture's boxes."""

    path: Path
    origin: Path  # the label file, for messages
    boxes: list[Box] = field(default_factory=list)
    size: tuple[float, float] | None = None  # the width and height that the label file states
    fractions: bool = False  # whether the boxes are in fractions of the picture's size, not in pixels
    unturned: bool = False  # whether the tool shows pixels as they are stored, whatever their EXIF orientation
    splits: set[str] = field(default_factory=set)  # those that the label file puts the picture in
    exhaustive: bool = True
    tile: int | None = None
    data: bytes | np.ndarray | None = None  # the picture itself, where it has no file of its own
    url: str | None = None  # where the picture is, when that is not a path
    frame: int | None = None  # the frame or page that the boxes lie on, as the label file numbers it


def from_xywh(*xywh: float) -> Edges:
    """Edges from a corner and a size."""
    return _converted(xywh_to_xyxy, xywh)


def from_centre(*cxcywh: float) -> Edges:
    """Edges from a centre and a size."""
    return _converted(cxcywh_to_xyxy, cxcywh)


def rotated(xyxy: Edges, degrees: float) -> Edges:
    """The edges of the upright box around a box that is turned about its centre."""
    if not degrees % 180:
        return xyxy
    x, y, width, height = _converted(xyxy_to_cxcywh, xyxy)
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    return from_centre(x, y, width * cos + height * sin, width * sin + height * cos)


def _converted(convert: Callable[[np.ndarray], np.ndarray], values: Sequence[float]) -> Edges:
    with np.errstate(all="ignore"):  # an infinite value is named later, with its box
        return tuple(convert(np.array(values, float)).tolist())


def enclosing(points: Iterable[Sequence[float]]) -> Edges:
    """The edges of the smallest box around some points."""
    xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
    return NOWHERE if math.isnan(sum(xs + ys)) else (min(xs), min(ys), max(xs), max(ys))


def class_name(value: object) -> str:
    """A class's name from a JSON value, which may be a number or null."""
    return UNNAMED if value is None else str(value)


def is_yes(flag: object) -> bool:
    """A flag as any tool or person spells it."""
    spelling = str(flag).strip().lower()
    if spelling in ("", "0", "0.0", "-1", "false", "no", "n", "none", "unspecified"):
        return False
    if spelling in ("1", "1.0", "true", "yes", "y", "x"):
        return True
    raise ValueError(f"{flag!r} is neither yes nor no; write 1 or 0")


def is_ignored(*attributes: Mapping[str, object] | None) -> bool:
    """Whether a flag among a box's attributes makes it count neither as object nor as background."""
    pairs = (pair for group in attributes if isinstance(group, Mapping) for pair in group.items())
    return any(is_ignore_flag(name) and is_yes(value) for name, value in pairs)


@lru_cache(1024)
def is_ignore_flag(name: str) -> bool:
    """Whether an attribute or column is `ignore`, `iscrowd`, `difficult`, `IsGroupOf` or the like."""
    return bool(_IGNORE_FLAGS.fullmatch(re.sub(r"[\W_]", "", name.lower())))


def refuse_angles(attributes: Mapping[str, object]) -> None:
    """Refuse a box that is turned in a way whose unit and pivot its format does not define."""
    for name in ("rotation", "angle", "theta"):
        if float(str(attributes.get(name) or 0).strip() or 0):
            raise ValueError(f"a box has the {name} {attributes[name]}; export upright boxes or polygons")


def stated_size(width: str | float | None, height: str | float | None) -> tuple[float, float] | None:
    """A picture's size, unless the tool left it out or wrote zeros."""
    size = float(width or 0), float(height or 0)
    return size if min(size) > 0 else None


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines of a text file that are neither blank nor comments, stripped, with their numbers."""
    lines = map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#")]


@contextmanager
def blaming(place: Path | str) -> Iterator[None]:
    """Turn whatever a malformed file makes its reader raise into a LabelError that names the place."""
    try:
        yield
    except LabelError:
        raise
    except UnicodeError:
        raise LabelError(f"{place} is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from None
    except OSError as error:
        raise LabelError(f"{error.filename or place} cannot be opened: {error.strerror}; check the path") from None
    except KeyError as error:
        raise LabelError(f"{place}: an entry lacks {error}; add it, or export the labels again") from None
    except (ValueError, TypeError, LookupError, AttributeError, SyntaxError, ArithmeticError, RecursionError) as error:
        raise LabelError(f"{place} is malformed: {error}") from None
