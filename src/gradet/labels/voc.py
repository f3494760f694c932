"""Pascal VOC: an XML file for each picture, with pixels counted from one and both ends included."""

from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from gradet.labels.entries import Box, Entry, enclosing, is_yes, stated_size
from gradet.labels.locating import Locator


def read(path: Path, root: Element, locator: Locator) -> list[Entry]:
    """The one entry of a parsed VOC file."""
    name = (root.findtext("filename") or "").strip() or path.stem
    # Tools pair the two files by name, so `filename` goes stale when both are renamed.
    picture = locator.namesake(path) if PureWindowsPath(name).stem != path.stem else None
    picture = picture or locator.find(name, path) or locator.namesake(path)
    picture = picture or locator.find(root.findtext("path") or name, path) or locator.picture(name, path)
    size = stated_size(root.findtext("size/width", "").strip(), root.findtext("size/height", "").strip())
    # Only an object's own children count: its `part` elements have names and boxes too.
    return [Entry(picture, path, [_box(element) for element in root.findall("object")], size)]


def _box(element: Element) -> Box:
    def text(tag: str) -> str:
        if not (value := element.findtext(tag, "").strip()):
            raise KeyError(tag)
        return value

    xmin, ymin, xmax, ymax = (float(text(f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax"))
    left, top, right, bottom = enclosing([(xmin, ymin), (xmax, ymax)])
    return Box((left - 1, top - 1, right, bottom), text("name"), is_yes(element.findtext("difficult")))
