"""dlib's imglab: one XML file, with optional class names and named points inside each box."""

import re
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

from gradet.labels.entries import UNNAMED, Box, Entry, from_xywh, is_yes, stated_size
from gradet.labels.locating import Locator


def as_xml(content: bytes) -> bytes:
    """Make XML of what dlib writes: it escapes nothing, and declares Latin-1 whatever bytes the names hold."""
    if b"<dataset>" not in content:
        return content
    with suppress(UnicodeError):
        content = re.sub(r"^<\?xml .*?\?>", "", content.decode("utf-8-sig")).encode()
    return re.sub(rb"&(?!(amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)", b"&amp;", content)


def read(path: Path, root: Element, locator: Locator, notes: list[str]) -> list[Entry]:
    """The entries of a parsed imglab file."""
    if any(float(box.get("angle") or 0) for box in root.iter("box")):
        notes.append(f"{path}: an `angle` is the tilt of the object inside a box, so the box is used as it stands")
    return [
        Entry(
            locator.picture(image.attrib["file"], path),
            path,
            [_box(element) for element in image.findall("box")],
            stated_size(image.get("width"), image.get("height")),
            unturned=True,
        )
        for image in root.findall("images/image")
    ]


def _box(element: Element) -> Box:
    edges = from_xywh(*(float(element.attrib[key]) for key in ("left", "top", "width", "height")))
    parts = [part.attrib for part in element.findall("part")]
    keypoints = {part["name"]: (float(part["x"]), float(part["y"])) for part in parts}
    # dlib trains on `difficult` boxes, and leaves out only those marked `ignore`.
    return Box(edges, element.findtext("label") or UNNAMED, is_yes(element.get("ignore")), keypoints)
