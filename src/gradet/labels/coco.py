"""COCO JSON."""

from pathlib import Path

from gradet.labels.entries import Box, Entry, from_xywh


def read(path: Path, document: dict) -> list[Entry]:
    """The entries of a parsed COCO file."""
    categories = {category["id"]: category for category in document["categories"]}
    entries = {
        image["id"]: Entry(
            path.parent / image["file_name"], path, exhaustive=image.get("exhaustive", True), tile=image.get("tile")
        )
        for image in document["images"]
    }
    for annotation in document["annotations"]:
        category, values = categories[annotation["category_id"]], annotation.get("keypoints", ())
        points = zip(category.get("keypoints", ()), values[::3], values[1::3], values[2::3], strict=False)
        keypoints = {name: (x, y) for name, x, y, labelled in points if labelled}
        box = Box(from_xywh(*annotation["bbox"]), category["name"], bool(annotation.get("iscrowd")), keypoints)
        entries[annotation["image_id"]].boxes.append(box)
    return list(entries.values())
