"""What the page sends: boxes to add to a picture, and boxes to take from it.

An edit names only what it changes. So two tabs' edits of one picture both hold, and one that comes twice does no harm.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from gradet.errors import LabelError
from gradet.labels.dataset import MIN_SIDE
from gradet.labels.entries import Box, blaming


class Sheet(NamedTuple):
    """One picture's boxes, and whether the user has confirmed them."""

    boxes: tuple[Box, ...] = ()
    confirmed: bool = False


class Edit(NamedTuple):
    """A change to a sheet. `confirmed` is None where that stays as it is."""

    picture: str
    add: tuple[Box, ...] = ()
    remove: tuple[Box, ...] = ()
    confirmed: bool | None = None

    def applied(self, sheet: Sheet) -> Sheet:
        """The sheet after the edit."""
        removed = set(map(_identity, self.remove))
        kept = [box for box in sheet.boxes if _identity(box) not in removed]
        return Sheet(tidied([*kept, *self.add]), sheet.confirmed if self.confirmed is None else self.confirmed)


def tidied(boxes: Iterable[Box]) -> tuple[Box, ...]:
    """Each box once, to a hundredth of a pixel, so that it is the same box after any round trip."""
    rounded = (
        Box(tuple(round(float(edge), 2) for edge in box.xyxy), box.label, box.ignored, box.keypoints or None)  # type: ignore[arg-type]
        for box in boxes
    )
    return tuple({_identity(box): box for box in rounded}.values())


def as_json(box: Box) -> dict[str, Any]:
    """A box as the page has it."""
    return {field: value for field, value in box._asdict().items() if value is not None}


def parse_boxes(rows: Iterable[dict]) -> tuple[Box, ...]:
    """Boxes from the page."""
    with blaming("a box"):
        return tidied(map(_parse_box, rows))


def parse_edit(row: dict) -> Edit:
    """An edit from the page."""
    with blaming("an edit"):
        add, remove, confirmed = (
            parse_boxes(row.get("add", ())),
            parse_boxes(row.get("remove", ())),
            row.get("confirmed"),
        )
        edit = Edit(str(row["picture"]), add, remove, None if confirmed is None else confirmed is True)
    for left, top, right, bottom in (box.xyxy for box in add):
        if min(right - left, bottom - top) < MIN_SIDE / 2:
            raise LabelError(f"a box on {edit.picture} has no width or no height; draw it larger")
    return edit


def _parse_box(row: dict) -> Box:
    left, top, right, bottom = map(float, row["xyxy"])
    points = {str(name): (float(x), float(y)) for name, (x, y) in (row.get("keypoints") or {}).items()}
    if not math.isfinite(left + top + right + bottom + sum(map(sum, points.values()))):
        raise ValueError("its edges must be numbers")
    return Box((left, top, right, bottom), str(row["label"]), bool(row.get("ignored")), points)


def _identity(box: Box) -> tuple:
    return box.xyxy, box.label, box.ignored
