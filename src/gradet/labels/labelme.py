"""LabelMe: a JSON file of shapes for each picture. Any shape counts as the box around it."""

import base64
import json
import math
from collections.abc import Iterable
from pathlib import Path

from gradet.files import relative_name
from gradet.labels.entries import Box, Entry, class_name, enclosing, is_ignored, refuse_angles, stated_size
from gradet.labels.folder import LabelFolder
from gradet.labels.locating import Locator

BACKGROUND = "_background_"  # the class of shapes that are no objects


def read(path: Path, document: dict, locator: Locator, notes: list[str]) -> list[Entry]:
    """The one entry of a parsed LabelMe file. As in LabelMe, an embedded picture comes before the one on disk."""
    name, embedded = document.get("imagePath") or path.stem, document.get("imageData")
    picture = locator.find(name, path) or locator.namesake(path)
    if embedded and picture and picture.stem != path.stem:
        picture = None  # files that were renamed may all still name one picture
    entry = Entry(
        picture or (path if embedded else locator.picture(name, path)),
        path,
        size=stated_size(document.get("imageWidth"), document.get("imageHeight")),
        data=base64.b64decode(embedded) if embedded else None,
    )
    entry.boxes = read_shapes([shape for shape in document["shapes"] if shape["label"] != BACKGROUND], path, notes)
    return [entry]


def read_shapes(shapes: list[dict], path: Path, notes: list[str]) -> list[Box]:
    """The boxes of a file's shapes."""
    groups: dict[tuple, list[dict]] = {}  # the shapes of one class and group are pieces of one object
    for number, shape in enumerate(shapes):
        if shape.get("shape_type") != "point":
            group = shape.get("group_id")
            groups.setdefault((group, number if group is None else class_name(shape["label"])), []).append(shape)
    if any(sum(shape.get("shape_type") == "rectangle" for shape in pieces) > 1 for pieces in groups.values()):
        notes.append(
            f"{path}: rectangles with the same label and group_id are one object; regroup them if they are not"
        )
    boxes, ids = [_box(pieces) for pieces in groups.values()], [group for group, _ in groups]
    strays = [shape for shape in shapes if shape.get("shape_type") == "point" and not _attach(shape, boxes, ids)]
    return boxes + [_box([shape]) for shape in strays]


def write(entries: Iterable[tuple[str, Entry]], folder: LabelFolder) -> None:
    """Write each entry under its stem, as rectangles with their keypoints grouped to them."""
    for stem, entry in entries:
        assert entry.size
        path, shapes = folder.path / f"{stem}.json", []
        for number, box in enumerate(entry.boxes, 1):
            group = number if box.keypoints else None
            note = "" if box.score is None else f"score {box.score}"
            shape = _shape("rectangle", box.label, [box.xyxy[:2], box.xyxy[2:]], group, note)
            shapes.append(shape | {"flags": {"ignore": True}} if box.ignored else shape)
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


def _box(pieces: list[dict]) -> Box:
    ignored = any(is_ignored(shape, shape.get("flags"), shape.get("attributes")) for shape in pieces)
    edges = enclosing(point for shape in pieces for point in _outline(shape))
    return Box(edges, class_name(pieces[0]["label"]), ignored, {})


def _outline(shape: dict) -> list[tuple[float, float]]:
    points = [(float(x), float(y)) for x, y in shape["points"]] or [(math.nan, math.nan)]
    if shape.get("shape_type") == "circle":
        (x, y), radius = points[0], math.dist(*points)
        return [(x - radius, y - radius), (x + radius, y + radius)]
    if len(points) == 2:  # four corners are turned already
        refuse_angles(shape)
    return points


def _attach(point: dict, boxes: list[Box], groups: list[int | None]) -> bool:
    """Give a point to the box of its group or, without a group, to the smallest box around it, if any."""
    x, y = map(float, point["points"][0])
    if point.get("group_id") is None:
        owners = [box for box in boxes if box.xyxy[0] <= x <= box.xyxy[2] and box.xyxy[1] <= y <= box.xyxy[3]]
    else:
        owners = [box for box, group in zip(boxes, groups, strict=True) if group == point["group_id"]]
    if owners:
        keypoints = min(owners, key=lambda box: math.dist(box.xyxy[:2], box.xyxy[2:])).keypoints
        assert keypoints is not None
        keypoints[str(point["label"])] = (x, y)
    return bool(owners)
