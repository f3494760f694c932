"""CSV. There is no standard, so the header must say what each column holds."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gradet.errors import LabelError
from gradet.images.finding import is_video_name
from gradet.labels.columns import Columns, class_column, find_columns, plain, split_column
from gradet.labels.entries import (
    NOWHERE,
    UNNAMED,
    Box,
    Edges,
    Entry,
    blaming,
    from_centre,
    from_xywh,
    is_ignore_flag,
    is_yes,
    rotated,
    stated_size,
)
from gradet.labels.locating import Locator
from gradet.labels.splits import split_of

_NO_OBJECT = (
    "",
    "none",
    "na",
    "nan",
    "null",
    "background",
    "bg",
    "negative",
    "empty",
    "nothing",
    "noobject",
    "nofinding",
)
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_EITHER_MARK = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def as_text(cell: str) -> str:
    """A cell that a spreadsheet shows as it is, and does not run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


class _Row(NamedTuple):
    number: int
    cells: list[str]
    known: dict[str, str]  # by what their columns mean
    has_box: bool


def read(path: Path, locator: Locator) -> list[Entry]:
    """The entries of a table with a row for each box. A row without a box names a background picture."""
    try:
        rows, columns, delimiter = _rows(path)
    except csv.Error as error:
        raise ValueError(f"{error}; check its quotation marks") from None
    boxed = [row for row in rows if row.has_box]
    decimal = _decimal_mark(path, [row.known[key] for row in boxed for key in columns.layout], delimiter)
    edges, fractions = _edges(path, boxed, columns, decimal)
    degrees = _degrees(path, boxed, columns, decimal)
    sides = _size_columns(boxed, columns, edges, decimal)
    if (split_at := split_column(path, columns, [row.cells for row in rows])) is not None:
        columns.places["split"] = split_at
    label_at = class_column(path, columns, [row.cells for row in boxed])
    flags = [place for place, title in enumerate(columns.titles) if is_ignore_flag(title)]
    entries: dict[tuple[str, str], Entry] = {}
    frames: dict[tuple[str, str], str] = {}
    for row in rows:
        with blaming(f"{path}, line {row.number},"):
            name, size = _picture_name(row.known), _size([row.known[key] for key in sides])
            frame = row.known.get("frame", "")
            if (key := (name, frame * is_video_name(name))) not in entries:
                entries[key] = Entry(locator.picture(name, path), path, size=size, fractions=fractions)
            entry = entries[key]
            if re.fullmatch(r"\d{1,9}(\.0*)?", frame):
                entry.frame = int(float(frame))
            entry.size = entry.size or size
            if size not in (None, entry.size):
                raise ValueError(f"it gives {name} another width or height than an earlier row; correct one of them")
            if frame and frames.setdefault(key, frame) != frame:
                raise ValueError(f"it labels a second page or frame of {name}; save each as a picture of its own")
            entry.splits |= set() if split_at is None else {split_of(row.cells[split_at])} - {""}
            label = UNNAMED if label_at is None else _from_text(row.cells[label_at])
            if row.has_box:
                if not label:
                    raise ValueError("it names no class; fill in every row")
                denied = row.known.get("confidence") in ("0", "0.0")  # as in Open Images and MOT
                ignored = denied or any(is_yes(row.cells[place]) for place in flags)
                entry.boxes.append(Box(rotated(edges[row.number], degrees.get(row.number, 0)), label, ignored))
            elif label_at is not None and plain(label) not in _NO_OBJECT:
                entry.boxes.append(Box(NOWHERE, label))
    return list(entries.values())


def _rows(path: Path) -> tuple[list[_Row], Columns, str]:
    """The rows under the header, its columns, and the delimiter."""
    text = path.read_text(encoding="utf-8-sig")
    for delimiter in ",;\t| ":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for header in reader:  # titles may stand above it
            if columns := find_columns(path, header):
                numbered = ((reader.line_num, cells) for cells in reader if cells != header)
                return list(_body(path, numbered, columns, delimiter)), columns, delimiter
            if reader.line_num > 30:
                break
    raise LabelError(
        f"{path} has no header that says whether its numbers are corners or sizes; start it with a row such as "
        "file,label,xmin,ymin,xmax,ymax or file,label,left,top,width,height"
    )


def _body(path: Path, lines: Iterator[tuple[int, list[str]]], columns: Columns, delimiter: str) -> Iterator[_Row]:
    width = len(columns.titles)
    box = re.compile(rf"\d(\s?{re.escape(delimiter)}\s?-?\d[\d.,]{{0,20}}){{3}}")
    for number, cells in lines:
        for cell in cells:  # an open quotation mark swallows the rest of its row, and the rows up to the next mark
            if (len(cells) < width or "\n" in cell) and box.search(cell):
                start = number - cell.rstrip("\n").count("\n")
                raise LabelError(f"{path}, line {start}, has a quotation mark that is not closed; close or remove it")
        if any(cell.strip() for cell in cells[width:]):
            raise LabelError(f"{path}, line {number}, has more cells than the header; quote cells that hold commas")
        cells = [cell.strip() for cell in cells[:width]] + [""] * (width - len(cells))
        known = {key: cells[place] for key, place in columns.places.items()}
        has_box = any(known[key] for key in columns.layout)
        comment = cells[0].startswith("#") and not any(cells[1:])
        if any(known.values()) and not comment and (has_box or not known.get("error")):
            yield _Row(number, cells, known, has_box)


def _picture_name(known: dict[str, str]) -> str:
    if not (name := _from_text(known["file"])):
        raise ValueError("it names no picture; fill in every row")
    folder = known.get("folder", "")
    return folder if folder.endswith(name) else f"{folder}/{name}" if folder else name


def _edges(path: Path, rows: list[_Row], columns: Columns, decimal: str) -> tuple[dict[int, Edges], bool]:
    """Each line's box, and whether all are in fractions of their pictures."""
    layout, edges, fractions = columns.layout, {}, bool(rows)
    for row in rows:
        with blaming(f"{path}, line {row.number},"):
            a, b, c, d = (_number(row.known[key], decimal) for key in layout)
        fractions &= not any(abs(value) >= 1.5 for value in (a, b, c, d))
        convert = from_centre if layout[0] == "cx" else from_xywh
        edges[row.number] = convert(a, b, c, d) if layout[2] == "width" else (a, b, c, d)
    if fractions and layout[0] == "x":
        raise LabelError(f"{path}: x and y may be a box's corner or its centre; call them left and top, or cx and cy")
    if fractions and any(_number(row.known.get("angle") or "0", decimal) for row in rows):
        raise LabelError(f"{path}: turned boxes are in fractions of the picture; give them in pixels")
    return edges, fractions


def _degrees(path: Path, rows: list[_Row], columns: Columns, decimal: str) -> dict[int, float]:
    """By how much each line's box is turned about its centre."""
    angles = {row.number: _number(row.known.get("angle") or "0", decimal) for row in rows}
    if not any(angles.values()):
        return {}
    title = columns.titles[columns.places["angle"]]
    if columns.layout[2] == "width" and columns.layout[0] != "cx":
        raise LabelError(f"{path}: its {title} may turn a box about its corner or its centre; give cx and cy")
    if "rad" in title.lower():
        return {number: math.degrees(angle) for number, angle in angles.items()}
    ours = {"score", "error"} <= columns.places.keys()  # as `gradet detect` writes it
    if not (ours or "deg" in title.lower() or "°" in title or max(map(abs, angles.values())) > 2 * math.pi):
        raise LabelError(f"{path}: its {title} may be in degrees or radians; call it 'angle (deg)' or 'angle (rad)'")
    return angles


def _size_columns(rows: list[_Row], columns: Columns, edges: dict[int, Edges], decimal: str) -> tuple[str, ...]:
    """The columns of the picture's size. Beside corners, `width` and `height` are that unless they are the box's."""
    if {"image_width", "image_height"} <= columns.places.keys():
        return "image_width", "image_height"
    if "width" in columns.layout or not {"width", "height"} <= columns.places.keys():
        return ()
    if "box" in columns.titles[columns.places["width"]].lower():
        return ()

    def is_the_boxes(row: _Row) -> bool:
        left, top, right, bottom = edges[row.number]
        width, height = (_number(row.known[key] or "nan", decimal) for key in ("width", "height"))
        return abs(abs(right - left) - width) < 1.5 and abs(abs(bottom - top) - height) < 1.5

    return () if 2 * sum(map(is_the_boxes, rows)) >= len(rows) else ("width", "height")


def _size(sides: list[str]) -> tuple[float, float] | None:
    numbers = [_number(re.sub(r"[.,](?=\d{3}$)(?!000)|(?<=^\d)[.,](?=000$)", "", side) or "0", ".") for side in sides]
    return stated_size(*numbers) if numbers else None


def _decimal_mark(path: Path, cells: list[str], delimiter: str) -> str:
    """The point or the comma, as shown by the numbers that can be read in only one way."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    marks = {max(",.", key=cell.rfind) for cell in marked if not _EITHER_MARK.fullmatch(cell)}
    doubtful = [cell for cell in marked if _EITHER_MARK.fullmatch(cell) and ("," in cell or delimiter == ";")]
    if doubtful and len(marks) != 1:
        raise LabelError(
            f"{path}: {doubtful[0]} may have a decimal or a thousands mark; "
            "save numbers without thousands marks, and with at most two decimals"
        )
    return marks.pop() if len(marks) == 1 else ""


def _number(cell: str, decimal: str) -> float:
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").removeprefix("'").removesuffix("px")
    thousands = {".": ",", ",": "."}.get(decimal, "")
    try:
        return float(re.sub(rf"(?<=\d)[ '{thousands}](?=\d{{3}}\b)", "", text).replace(",", "."))
    except ValueError:
        raise ValueError(f"{cell!r} is not a number; give all four of a box's values, or none") from None


def _from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
