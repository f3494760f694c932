"""Pascal VOC: an XML file for each picture, with pixels counted from one and both ends included."""

import math
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from gradet.labels.entries import Box, Entry, enclosing, from_centre, is_ignored, refuse_angles, rotated, stated_size
from gradet.labels.locating import Locator


def read(path: Path, root: Element, locator: Locator) -> list[Entry]:
    """The one entry of a parsed VOC file."""
    name = (root.findtext("filename") or "").strip() or path.stem
    # Tools pair the two files by name, so `filename` goes stale when both are renamed.
    picture = locator.namesake(path) if PureWindowsPath(name).stem != path.stem else None
    picture = picture or locator.find(name, path) or locator.namesake(path)
    picture = picture or locator.find(root.findtext("path") or name, path) or locator.picture(name, path)
    size = stated_size(root.findtext("size/width", "").strip(), root.findtext("size/height", "").strip())
    objects = list(root.iter("object"))
    if not objects and root.find(".//bndbox") is not None:
        raise ValueError("it has a bndbox outside any object; put each in an <object> with a <name>")
    return [Entry(picture, path, [box for element in objects for box in _boxes(element)], size)]


def _boxes(element: Element) -> Iterator[Box]:
    """Only an object's own children count: its `part` elements have names and boxes too."""
    own, name = _children(element), _text(element, "name")
    attributes = {_text(pair, "name"): pair.findtext("value") for pair in element.findall("attributes/attribute")}
    ignored = is_ignored(own, attributes)
    if (turned := element.find("robndbox")) is not None:  # as roLabelImg writes it
        *box, radians = (float(_text(turned, tag)) for tag in ("cx", "cy", "w", "h", "angle"))
        yield Box(rotated(from_centre(*box), math.degrees(radians)), name, ignored)
        return
    if not (places := element.findall("bndbox")):
        raise KeyError("bndbox")
    for place in places:
        for others in (own, _children(place), attributes | {"rotation": None}):
            refuse_angles(others)
        xmin, ymin, xmax, ymax = (float(_text(place, tag)) for tag in ("xmin", "ymin", "xmax", "ymax"))
        left, top, right, bottom = enclosing([(xmin, ymin), (xmax, ymax)])
        degrees = float(attributes.get("rotation") or 0)  # as CVAT writes it
        yield Box(rotated((left - 1, top - 1, right, bottom), degrees), name, ignored)


def _children(element: Element) -> dict[str, str | None]:
    return {child.tag: child.text for child in element}


def _text(element: Element, tag: str) -> str:
    if not (value := element.findtext(tag, "").strip()):
        raise KeyError(tag)
    return value
