"""What a label file says, before it is checked against the pictures: the one form that every format is read into."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradet.errors import LabelError

UNNAMED = "object"  # the class of boxes whose format or file names none
ANY_CLASS = "__ignore__"  # the class of a region that is ignored whatever lies in it, as LabelMe spells it


class Box(NamedTuple):
    """A labelled object, with its edges in pixels."""

    xyxy: tuple[float, float, float, float]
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
    exhaustive: bool = True
    tile: int | None = None
    data: bytes | np.ndarray | None = None  # the picture itself, where it has no file of its own
    url: str | None = None  # where the picture is, when that is not a path


def from_xywh(x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
    """Edges from a corner and a size."""
    return x, y, x + width, y + height


def from_centre(x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
    """Edges from a centre and a size."""
    return from_xywh(x - width / 2, y - height / 2, width, height)


def enclosing(points: Iterable[Sequence[float]]) -> tuple[float, float, float, float]:
    """The edges of the smallest box around some points."""
    xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def class_name(value: object) -> str:
    """A class's name from a JSON value, which may be a number or null."""
    return UNNAMED if value is None else str(value)


def is_yes(flag: object) -> bool:
    """A flag as any tool or person spells it."""
    spelling = str(flag).strip().lower()
    if spelling in ("", "0", "0.0", "false", "no", "n", "none", "unspecified"):
        return False
    if spelling in ("1", "1.0", "true", "yes", "y"):
        return True
    raise ValueError(f"{flag!r} is neither yes nor no; write 1 or 0")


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
