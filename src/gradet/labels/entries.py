"""What a label file says, before it is checked against the pictures: the one form that every format is read into."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

UNNAMED = "object"  # the class of boxes whose format or file names none


class Box(NamedTuple):
    """A labelled object, with its edges in pixels."""

    xyxy: tuple[float, float, float, float]
    label: str = UNNAMED
    ignored: bool = False
    keypoints: dict[str, tuple[float, float]] | None = None


@dataclass
class Entry:
    """One picture's boxes."""

    path: Path
    origin: Path  # the label file, for messages
    boxes: list[Box] = field(default_factory=list)
    size: tuple[float, float] | None = None  # the width and height that the label file states
    exhaustive: bool = True
    tile: int | None = None
    data: bytes | None = None  # the picture itself, where the label file embeds it


def from_xywh(x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
    """Edges from a corner and a size."""
    return x, y, x + width, y + height
