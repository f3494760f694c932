"""dlib's imglab: one XML file, with optional class names and named points inside each box."""

from pathlib import Path
from xml.etree.ElementTree import Element

from gradet.labels.entries import UNNAMED, Box, Entry, from_xywh, is_yes, stated_size
from gradet.labels.locating import Locator


def read(path: Path, root: Element, locator: Locator) -> list[Entry]:
    """The entries of a parsed imglab file."""
    return [
        Entry(
            locator.picture(image.attrib["file"], path),
            path,
            [_box(element) for element in image.findall("box")],
            stated_size(image.get("width"), image.get("height")),
        )
        for image in root.findall("images/image")
    ]


def _box(element: Element) -> Box:
    edges = from_xywh(*(float(element.attrib[key]) for key in ("left", "top", "width", "height")))
    parts = [part.attrib for part in element.findall("part")]
    keypoints = {part["name"]: (float(part["x"]), float(part["y"])) for part in parts}
    # dlib trains on `difficult` boxes, and leaves out only those marked `ignore`.
    return Box(edges, element.findtext("label") or UNNAMED, is_yes(element.get("ignore")), keypoints)
