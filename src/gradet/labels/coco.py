"""COCO JSON: boxes as corner and size in pixels, with `iscrowd` for those that count neither way."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from gradet.errors import LabelError
from gradet.files import relative_name
from gradet.labels.entries import (
    Box,
    Edges,
    Entry,
    class_name,
    enclosing,
    from_xywh,
    is_ignored,
    is_yes,
    refuse_angles,
    rotated,
    stated_size,
)
from gradet.labels.locating import Locator
from gradet.labels.splits import split_of


def read(path: Path, document: dict, locator: Locator) -> list[Entry]:
    """The entries of a parsed COCO file."""
    categories = _by_id(path, "categories", document["categories"])
    entries = {
        key: Entry(
            locator.picture(image["file_name"], path),
            path,
            size=stated_size(image.get("width"), image.get("height")),
            splits={split_of(str(image.get(key))) for key in ("split", "subset", "set")} - {""},
            exhaustive=is_yes(image.get("exhaustive", True)) and not image.get("not_exhaustive_category_ids"),
            tile=int(image["tile"]) if image.get("tile") else None,
        )
        for key, image in _by_id(path, "images", document["images"]).items()
    }
    used: dict[str, dict] = {}
    for annotation in document.get("annotations") or ():
        entry, category = entries.get(_id(annotation["image_id"])), categories.get(_id(annotation["category_id"]))
        if entry is None or category is None:
            key, table = ("image_id", "images") if entry is None else ("category_id", "categories")
            raise LabelError(f"{path}: an annotation has {key} {annotation[key]}, which is not in {table}; add it")
        name = class_name(category["name"])
        if used.setdefault(name, category).get("supercategory") != category.get("supercategory"):
            raise LabelError(f"{path}: categories of two supercategories are both called {name}; rename one")
        attributes = annotation["attributes"] if isinstance(annotation.get("attributes"), dict) else {}
        refuse_angles(annotation)
        refuse_angles(attributes | {"rotation": 0})
        edges = rotated(_edges(annotation), float(attributes.get("rotation") or 0))  # as CVAT writes it
        entry.boxes.append(Box(edges, name, is_ignored(annotation, attributes), _keypoints(annotation, category)))
    return list(entries.values())


def write(
    entries: Iterable[Entry], file: TextIO, folder: Path | None, classes: Sequence[str], keypoint_names: Sequence[str]
) -> None:
    """Stream entries to a file in `folder`. Without a folder, pictures get their absolute paths."""
    extra = {"keypoints": list(keypoint_names)} if keypoint_names else {}
    categories = [{"id": number, "name": name, **extra} for number, name in enumerate(classes, 1)]
    file.write(f'{{"info": {{}}, "categories": {json.dumps(categories)},\n"images": [')
    count = 0
    with tempfile.TemporaryFile("w+", encoding="utf-8") as annotations:
        for number, entry in enumerate(entries, 1):
            assert entry.size
            name = entry.url or (relative_name(entry.path, folder) if folder else entry.path.absolute().as_posix())
            image = {"id": number, "file_name": name, "width": entry.size[0], "height": entry.size[1]}
            file.write("," * (number > 1) + "\n" + json.dumps(image))
            for box in entry.boxes:
                count += 1
                ids = {"id": count, "image_id": number, "category_id": classes.index(box.label) + 1}
                annotations.write("," * (count > 1) + "\n" + json.dumps(ids | _annotation(box, keypoint_names)))
        file.write('],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
    file.write("]}\n")


def _annotation(box: Box, keypoint_names: Sequence[str]) -> dict[str, Any]:
    left, top, right, bottom = box.xyxy
    width, height = round(right - left, 2), round(bottom - top, 2)
    fields = {"bbox": [left, top, width, height], "area": round(width * height, 2), "iscrowd": int(box.ignored)}
    if box.score is not None:
        fields["score"] = box.score
    if box.keypoints:
        points = ((*box.keypoints[name], 2) if name in box.keypoints else (0, 0, 0) for name in keypoint_names)
        fields["keypoints"] = [value for point in points for value in point]
        fields["num_keypoints"] = len(box.keypoints)
    return fields


def _id(value: object) -> str:
    return str(value).strip().removesuffix(".0")


def _by_id(path: Path, table: str, rows: list[dict]) -> dict[str, dict]:
    found: dict[str, dict] = {}
    for row in rows:
        if found.setdefault(_id(row["id"]), row) != row:
            raise LabelError(f"{path}: two {table} have the id {row['id']}; give each its own")
    return found


def _edges(annotation: dict) -> Edges:
    values, outlines = annotation.get("bbox"), annotation.get("segmentation")
    if not any(values or ()) and outlines and isinstance(outlines, list):
        return enclosing(point for outline in outlines for point in zip(outline[::2], outline[1::2], strict=True))
    if not values or len(values) != 4:
        raise ValueError(f"annotation {annotation.get('id')} has the bbox {values}, not [x, y, width, height]")
    left, top, third, fourth = (float("nan" if value is None else value) for value in values)
    mode = str(annotation.get("bbox_mode", 1)).rpartition(".")[2]  # Detectron2's
    if mode not in ("0", "XYXY_ABS", "1", "XYWH_ABS"):
        raise ValueError(f"annotation {annotation.get('id')} has the bbox_mode {mode}; write [x, y, width, height]")
    return (left, top, third, fourth) if mode in ("0", "XYXY_ABS") else from_xywh(left, top, third, fourth)


def _keypoints(annotation: dict, category: dict) -> dict[str, tuple[float, float]] | None:
    values = annotation.get("keypoints")
    if not values:
        return None
    names = category.get("keypoints") or [str(number) for number in range(len(values) // 3)]
    if len(values) != 3 * len(names):
        raise ValueError(f"annotation {annotation.get('id')} needs x, y and a flag for each of {len(names)} keypoints")
    points = zip(names, values[::3], values[1::3], values[2::3], strict=True)
    return {str(name): (float(x), float(y)) for name, x, y, flag in points if float(flag) > 0}
