"""CSV. There is no standard, so the header must say what each column holds."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from gradet.errors import LabelError
from gradet.labels.entries import UNNAMED, Box, Entry, blaming, from_centre, from_xywh, is_yes, stated_size
from gradet.labels.locating import Locator

_SPELLINGS = {
    "file": "file filename filepath path image imagename imagepath imagefile img imgpath imgname picture photo imageid",
    "label": "label class classname labelname category categoryname object tag name type classid categoryid",
    "left": "xmin minx left bboxx bboxleft xtl x0",
    "top": "ymin miny top bboxy bboxtop ytl y0",
    "right": "xmax maxx right xbr x2",
    "bottom": "ymax maxy bottom ybr y2",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "width": "bboxwidth boxwidth bboxw w width",
    "height": "bboxheight boxheight bboxh h height",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
    "ignored": "ignore ignored iscrowd difficult",
    **{name: name for name in ("x", "y", "x1", "y1", "x3", "error")},
}
_LAYOUTS = [
    ("left", "top", "right", "bottom"),
    ("x1", "y1", "right", "bottom"),
    ("left", "top", "x1", "y1"),
    ("left", "top", "width", "height"),
    ("x1", "y1", "width", "height"),
    ("cx", "cy", "width", "height"),
    ("x", "y", "width", "height"),
]
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_EITHER_MARK = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def as_text(cell: str) -> str:
    """A cell that a spreadsheet shows as it is, and does not run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def read(path: Path, locator: Locator) -> list[Entry]:
    """The entries of a table with a row for each box. A row without a box names a background picture."""
    try:
        rows, layout, delimiter = _rows(path)
    except csv.Error as error:
        raise ValueError(f"{error}; check its quotation marks") from None
    decimal = _decimal_mark(path, [row[key] for _, row in rows for key in layout], delimiter)
    entries: dict[str, Entry] = {}
    boxes, named = [], any(row.get("label") for _, row in rows)
    for number, row in rows:
        with blaming(f"{path}, line {number},"):
            if not (name := _from_text(row["file"])):
                raise ValueError("it names no picture; fill in every row")
            if name not in entries:
                entries[name] = Entry(locator.picture(name, path), path, size=_size(row))
            if any(row[key] for key in layout):
                if named and not row["label"]:
                    raise ValueError("it names no class; fill in every row")
                label = _from_text(row.get("label") or UNNAMED)
                boxes.append(
                    (entries[name], [_number(row[key], decimal) for key in layout], label, is_yes(row.get("ignored")))
                )
    fractions = all(abs(value) < 1.5 for _, values, _, _ in boxes for value in values)
    if boxes and fractions and layout[0] == "x":
        raise LabelError(f"{path}: x and y may be a box's corner or its centre; call them left and top, or cx and cy")
    for entry, (a, b, c, d), label, ignored in boxes:
        edges = (a, b, c, d) if layout[2] != "width" else (from_centre if layout[0] == "cx" else from_xywh)(a, b, c, d)
        entry.fractions = fractions
        entry.boxes.append(Box(edges, label, ignored))
    return list(entries.values())


def _rows(path: Path) -> tuple[list[tuple[int, dict[str, str]]], tuple[str, ...], str]:
    """The numbered rows under the header, by what their columns mean; the four columns of a box; the delimiter."""
    text = path.read_text(encoding="utf-8-sig")
    for delimiter in ",;\t| ":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for header in reader:  # titles may stand above it
            columns = _columns(header)
            layout = next((layout for layout in _LAYOUTS if {"file", *layout} <= columns.keys()), None)
            if layout and "x3" not in columns:
                _check_unique(path, header, columns)
                numbered = ((reader.line_num, cells) for cells in reader if cells != header)
                return list(_body(path, numbered, columns, len(header))), layout, delimiter
            if reader.line_num > 30:
                break
    raise LabelError(
        f"{path} has no header that says whether its numbers are corners or sizes; start it with a row such as "
        "file,label,xmin,ymin,xmax,ymax or file,label,left,top,width,height"
    )


def _body(
    path: Path, lines: Iterator[tuple[int, list[str]]], columns: dict[str, int], width: int
) -> Iterator[tuple[int, dict[str, str]]]:
    for number, cells in lines:
        if any(cell.strip() for cell in cells[width:]):
            raise LabelError(f"{path}, line {number}, has more cells than the header; quote cells that hold commas")
        row = {key: cells[index].strip() if index < len(cells) else "" for key, index in columns.items()}
        comment = bool(cells) and cells[0].startswith("#") and not any(cells[1:])
        if any(row.values()) and not row.get("error") and not comment:
            yield number, row


def _plain(title: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", title.lower())


def _columns(header: list[str]) -> dict[str, int]:
    titles = [_plain(title) for title in header]
    columns = {}
    for key, spellings in _SPELLINGS.items():
        if found := [titles.index(spelling) for spelling in spellings.split() if spelling in titles]:
            columns[key] = found[0]
    if "file" not in columns and "name" in titles:
        columns["file"] = titles.index("name")
        if columns["label"] == columns["file"]:
            del columns["label"]
    return columns


def _check_unique(path: Path, header: list[str], columns: dict[str, int]) -> None:
    titles = [_plain(title) for title in header]
    for index in columns.values():
        if titles.count(titles[index]) > 1:
            raise LabelError(f"{path} has two columns called {header[index]}; rename or remove one")


def _size(row: dict[str, str]) -> tuple[float, float] | None:
    # Beside corners, `width` and `height` are the picture's in some files and the box's in others, so are not used.
    sides = (row.get(key, "") for key in ("image_width", "image_height"))
    return stated_size(*(_number(re.sub(r"[.,](?=\d{3}$)", "", side) or "0", ".") for side in sides))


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
