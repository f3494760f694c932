"""Recognise a label file's format from its content."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from gradet.labels import coco, imglab, infodat, labelme, table, voc, yolo, yolo_settings
from gradet.labels.entries import Entry, blaming, numbered_lines
from gradet.labels.locating import Locator

FORMATS = "COCO, Pascal VOC, YOLO, LabelMe, imglab, info.dat, CSV or a folder of crops"
STRUCTURED = (".json", ".xml", ".csv", ".tsv", ".yaml", ".yml")
TEXT = (".txt", ".dat", ".lst", ".info")
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")


class LabelFile(NamedTuple):
    """A file, its format, and a function that reads it."""

    path: Path
    format: str
    read: Callable[[], list[Entry]]

    @property
    def is_set(self) -> bool:
        """Whether it describes many pictures, and not just one."""
        return self.format not in ("Pascal VOC", "LabelMe", "YOLO")


def recognise(path: Path, locator: Locator, split: str, notes: list[str]) -> LabelFile | None:
    """The file as labels, if it holds some in a known format."""
    suffix = path.suffix.lower()
    with blaming(path):
        if suffix == ".json":
            document = json.loads(path.read_bytes())
            if isinstance(document, dict) and "shapes" in document:
                return LabelFile(path, "LabelMe", partial(labelme.read, path, document, locator, notes))
            if isinstance(document, dict) and "images" in document:
                return LabelFile(path, "COCO", partial(coco.read, path, document, locator))
        elif suffix == ".xml":
            root = ElementTree.fromstring(imglab.as_xml(path.read_bytes().lstrip()))
            for element in root.iter():
                element.tag = element.tag.rpartition("}")[2].lower()
            if root.tag == "annotation":
                return LabelFile(path, "Pascal VOC", partial(voc.read, path, root, locator))
            if root.tag == "dataset":
                return LabelFile(path, "imglab", partial(imglab.read, path, root, locator, notes))
        elif suffix in (".yaml", ".yml"):
            if yolo_settings.load(path).get("names"):
                return LabelFile(path, "data.yaml", partial(yolo.read_dataset, path, split, notes))
        elif suffix in (".csv", ".tsv"):
            return LabelFile(path, "CSV", partial(table.read, path, locator))
        elif lines := numbered_lines(path):
            if yolo.LINE.fullmatch(lines[0][1]):
                return LabelFile(path, "YOLO", partial(yolo.read_files, [path], locator))
            if (match := infodat.LINE.fullmatch(lines[0][1])) and (match["values"] or match["count"] == "0"):
                return LabelFile(path, "info.dat", partial(infodat.read, path, locator))
    return None
