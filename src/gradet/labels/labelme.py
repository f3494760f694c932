"""LabelMe: a JSON file of shapes for each picture. Any shape counts as the box around it."""

import base64
import json
import math
from collections.abc import Iterable
from pathlib import Path

from gradet.files import relative_name
from gradet.labels.entries import Box, Entry, class_name, enclosing, is_yes, stated_size
from gradet.labels.folder import LabelFolder
from gradet.labels.locating import Locator


def read(path: Path, document: dict, locator: Locator) -> list[Entry]:
    """The one entry of a parsed LabelMe file."""
    name, embedded = document.get("imagePath") or path.stem, document.get("imageData")
    picture = locator.find(name, path) or locator.namesake(path)
    entry = Entry(
        picture or (path if embedded else locator.picture(name, path)),
        path,
        size=stated_size(document.get("imageWidth"), document.get("imageHeight")),
        data=base64.b64decode(embedded) if embedded and not picture else None,
    )
    objects = [shape for shape in document["shapes"] if shape.get("shape_type") != "point"]
    entry.boxes = [_box(shape) for shape in objects]
    for shape in document["shapes"]:
        if shape.get("shape_type") == "point":
            _attach(shape, entry.boxes, [owner.get("group_id") for owner in objects])
    return [entry]


def write(entries: Iterable[tuple[str, Entry]], folder: LabelFolder) -> None:
    """Write each entry under its stem, as rectangles with their keypoints grouped to them."""
    for stem, entry in entries:
        assert entry.size
        path, shapes = folder.path / f"{stem}.json", []
        for number, box in enumerate(entry.boxes, 1):
            group = number if box.keypoints else None
            shapes.append(_shape("rectangle", box.label, [box.xyxy[:2], box.xyxy[2:]], group, f"score {box.score}"))
            shapes += [_shape("point", name, [point], group) for name, point in (box.keypoints or {}).items()]
        document: dict[str, object] = {
            "version": "5.0.1",
            "flags": {},
            "shapes": shapes,
            "imagePath": relative_name(entry.path, path.parent),
            "imageData": None,
            "imageHeight": entry.size[1],
            "imageWidth": entry.size[0],
        }
        folder.write(path, json.dumps(document, indent=2) + "\n")


def _shape(kind: str, label: str, points: list, group: int | None, note: str = "") -> dict:
    return {"label": label, "points": points, "group_id": group, "description": note, "shape_type": kind, "flags": {}}


def _box(shape: dict) -> Box:
    points = [(float(x), float(y)) for x, y in shape["points"]] or [(math.nan, math.nan)]
    if shape.get("shape_type") == "circle":
        (x, y), radius = points[0], math.dist(*points)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    flags = shape.get("flags") or {}
    marks = (flags.get("ignore"), flags.get("difficult"), shape.get("difficult"), shape["label"] == "__ignore__")
    return Box(enclosing(points), class_name(shape["label"]), any(map(is_yes, marks)), {})


def _attach(point: dict, boxes: list[Box], groups: list[int | None]) -> None:
    """Give a point to the box of its group or, without a group, to the smallest box around it."""
    x, y = map(float, point["points"][0])
    if point.get("group_id") is None:
        owners = [box for box in boxes if box.xyxy[0] <= x <= box.xyxy[2] and box.xyxy[1] <= y <= box.xyxy[3]]
    else:
        owners = [box for box, group in zip(boxes, groups, strict=True) if group == point["group_id"]]
    if owners:
        keypoints = min(owners, key=lambda box: math.dist(box.xyxy[:2], box.xyxy[2:])).keypoints
        assert keypoints is not None
        keypoints[str(point["label"])] = (x, y)
