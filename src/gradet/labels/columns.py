"""What the columns of a table hold, as its header says."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gradet.errors import LabelError
from gradet.labels.splits import split_of

_FILES = "file filename filepath path image imagename imagepath imagefile img imgpath imgname picture photo imageid"
_CLASSES = "label class classname labelname labels classes cls category categoryname classlabel objectclass"
_CLASS_NUMBERS = "classid labelid categoryid classindex"
_MAYBE_CLASSES = "object objectname objecttype tag annotationtag name type kind species"
_SPELLINGS = {
    "file": _FILES,
    "folder": "folder dir directory subfolder filepath path imagepath imgpath",
    "left": "xmin minx left bboxx bboxleft xtl x0",
    "top": "ymin miny top bboxy bboxtop ytl y0",
    "right": "xmax maxx right xbr x2",
    "bottom": "ymax maxy bottom ybr y2",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "width": "bboxwidth boxwidth bboxw w width",
    "height": "bboxheight boxheight bboxh h height",
    "image_width": "imagewidth imgwidth imagew imgw width",
    "image_height": "imageheight imgheight imageh imgh height",
    "angle": "angle rotation theta rot angledeg angledegrees rotationdeg rotationdegrees anglerad angleradians "
    "rotationrad bboxangle boxangle rotationangle",
    "split": "split subset set partition usage dataset",
    "frame": "page frame slice",
    "confidence": "confidence",
    **{name: name for name in ("x", "y", "x1", "y1", "x3", "error", "score")},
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
_REMARKS = re.compile(
    r"note|comment|remark|descri|source|annotat|author|user|labell?er|review|status|date|time|url|licen|id$|camera"
    r"|pose|occlu|trunc|depict|inside|verif|check|format"
)
_SPLIT_CODES = re.compile(r"split|partition|(is|in|for)(train|training|val|valid|validation|test)")
_OTHER_UNITS = re.compile(r"%|\b(percent|pct|mm|cm|inch(es)?|pt)\b", re.IGNORECASE)


class Columns(NamedTuple):
    """A header's titles, the place of each known column by what it means, and the four that give a box."""

    titles: list[str]
    places: dict[str, int]
    layout: tuple[str, ...]


def plain(title: str) -> str:
    """A title without its case, punctuation and unit."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", title.lower())


def find_columns(path: Path, header: list[str]) -> Columns | None:
    """The columns, if this row is a header that names a picture and a box."""
    titles = [plain(title) for title in header]
    places: dict[str, int] = {}
    for key, spellings in _SPELLINGS.items():
        if found := [place for place in _places(titles, spellings) if place not in places.values()]:
            places[key] = found[0]
    if "file" not in places and "name" in titles:
        places["file"] = titles.index("name")
    layout = next((layout for layout in _LAYOUTS if {"file", *layout} <= places.keys()), None)
    if not layout or "x3" in places:
        return None
    for place in (*places.values(), *_places(titles, _CLASSES)):
        if titles.count(titles[place]) > 1:
            raise LabelError(f"{path} has two columns called {header[place]}; rename or remove one")
    for title in (header[places[key]] for key in layout):
        if _OTHER_UNITS.search(title):
            raise LabelError(f"{path}: the column {title} is in neither pixels nor fractions; convert it to pixels")
    return Columns(header, places, layout)


def split_column(path: Path, columns: Columns, rows: Sequence[Sequence[str]]) -> int | None:
    """The place of the column that names these rows' splits, whatever its title. One in another code is refused."""
    titles, titled = [plain(title) for title in columns.titles], columns.places.get("split")
    taken = {*columns.places.values(), *_places(titles, _CLASSES)}
    coded = None
    for place in sorted(set(range(len(titles))) - (taken - {titled}), key=lambda place: (place != titled, place)):
        values = {row[place].lower() for row in rows} - {""}
        if (any(map(split_of, values)) and place == titled) or (len(values) > 1 and all(map(split_of, values))):
            return place
        if len(values) > 1 and _SPLIT_CODES.fullmatch(titles[place]):
            coded = columns.titles[place]
    if coded:
        raise LabelError(
            f"{path}: its column {coded!r} seems to part the pictures into splits; write train, val or test in a "
            "column 'split', or call this one 'notes'"
        )
    return None


def class_column(path: Path, columns: Columns, rows: Sequence[Sequence[str]]) -> int | None:
    """The place of the column that names the classes of these rows. A doubt would merge classes, so it is refused."""
    titles = [plain(title) for title in columns.titles]
    free = [
        place for place in range(len(titles)) if place not in columns.places.values() and any(r[place] for r in rows)
    ]
    named = [place for place in _places(titles, _CLASSES) if place in free]
    likely = [place for place in _places(titles, f"{_CLASS_NUMBERS} {_MAYBE_CLASSES}") if place in free]

    def kinds(*places: int) -> int:
        return len({tuple(row[place].casefold() for place in places) for row in rows})

    def is_words(place: int) -> bool:
        return all(row[place][:1].isalpha() for row in rows)

    # Of columns that say the same, take names before numbers. A coarser column adds nothing.
    if candidates := named or likely:
        best = max(candidates, key=lambda place: (kinds(place), is_words(place)))
        for place in candidates:
            if kinds(best, place) > kinds(best) or kinds(candidates[0]) < kinds(best):
                other = columns.titles[place if place != best else candidates[0]]
                raise LabelError(
                    f"{path}: {columns.titles[best]} and {other} give different classes; call the one to use "
                    "'label', and remove the other"
                )
        return best
    for place in free:
        remark = _REMARKS.search(titles[place]) or titles[place] in _FILES.split()
        if not remark and is_words(place) and 1 < kinds(place) <= max(len(rows) // 2, 3):
            raise LabelError(
                f"{path} has no class column, but its column {columns.titles[place]!r} may be one; call it 'label' "
                "if it is, and 'notes' if not"
            )
    return None


def _places(titles: list[str], spellings: str) -> list[int]:
    return [titles.index(spelling) for spelling in spellings.split() if spelling in titles]
