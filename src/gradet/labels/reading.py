"""Recognise a source's format and read it."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from gradet.errors import LabelError
from gradet.files import UNFINISHED, StrPath
from gradet.images import is_image_name
from gradet.images.finding import expand, walk
from gradet.labels import coco, crops, imglab, infodat, labelme, table, voc, yolo
from gradet.labels.dataset import Dataset, assemble
from gradet.labels.entries import Entry, blaming, numbered_lines
from gradet.labels.locating import Locator
from gradet.labels.memory import SAMPLES, Sample, SampleReader, is_sample

LabelSource = StrPath | Sample | Iterable[StrPath | Sample | tuple] | Dataset

FORMATS = "COCO, Pascal VOC, YOLO, LabelMe, imglab, info.dat, CSV or a folder of crops"
_FILE_A_PICTURE = ("Pascal VOC", "LabelMe", "YOLO")
_STRUCTURED = (".json", ".xml", ".csv", ".tsv", ".yaml", ".yml")
_TEXT = (".txt", ".dat", ".lst", ".info")
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")


def read_labels(labels: LabelSource, split: Literal["train", "val", "test"] = "train") -> Dataset:
    """Read one or several label files, folders or globs, in any mix of formats, or a list of samples from memory.

    A sample is `(picture, boxes)`, `(picture, boxes, classes)` or a `Sample`. `split` chooses among the splits of a
    YOLO data.yaml. The same boxes give the same result in any format and order.
    """
    if isinstance(labels, Dataset):
        return labels
    sources, entries, samples = [], [], SampleReader()
    for number, item in enumerate(_items(labels)):
        if isinstance(item, str | os.PathLike):
            sources.append(os.fspath(item))
        else:
            entries.append(samples.read(item, number))
    if not sources and not entries:
        raise LabelError(f"labels are given as one or more paths to {FORMATS}, or as {SAMPLES}")
    reader, paths = _Reader(split), [path for source in sources for path in _paths(Path(source))]
    files = [path for path in paths if not path.is_dir() and not is_image_name(path)]
    if files:  # `photos/*` brings in the labelled pictures, which are no crops, and the list of classes
        paths = [path for path in paths if path.is_dir() or not (is_image_name(path) or path.name == "classes.txt")]
    for path in paths:
        with blaming(path):
            entries += reader.folder(path) if path.is_dir() else reader.file(path)
    if not entries:
        raise LabelError(f"no pictures are listed in {', '.join(sources)}; label some first")
    return assemble(entries, reader.notes)


def _items(labels: object) -> Iterable[object]:
    if isinstance(labels, str | os.PathLike) or is_sample(labels):
        return [labels]
    return labels if isinstance(labels, Iterable) and not isinstance(labels, Mapping | bytes) else []


def _paths(source: Path) -> list[Path]:
    paths = [source] if source.is_dir() else [Path(name) for name in expand(str(source), lambda name: True)]
    if not paths:
        raise LabelError(f"{source} does not exist; give the path of labels in {FORMATS}")
    return paths


class _Reader:
    def __init__(self, split: str) -> None:
        self.split = split
        self.locator = Locator()
        self.notes: list[str] = []

    def file(self, path: Path) -> list[Entry]:
        if is_image_name(path):
            return crops.read(path.parent, [path])
        if path.suffix.lower() in _SPREADSHEETS:
            raise LabelError(f"{path} is a workbook; save its sheet as 'CSV UTF-8'")
        if recognised := self.recognise(path):
            return recognised[1]()
        if path.suffix.lower() in _STRUCTURED:
            raise LabelError(f"{path} holds no labels in a known format; export them as {FORMATS}")
        if numbered_lines(path):
            return table.read(path, self.locator)
        if self.locator.namesake(path) or "labels" in path.parts:
            return yolo.read_files([path], self.locator)
        raise LabelError(f"{path} is empty; export the labels again")

    def folder(self, folder: Path) -> list[Entry]:
        files = [Path(name) for name in walk(str(folder), lambda name: True)]
        if any(file.name == UNFINISHED for file in files):
            raise LabelError(f"{folder} was left unfinished by `gradet detect`; run that again with --resume")
        if folder.name == "JPEGImages" and (folder.parent / "Annotations").is_dir():
            return self.folder(folder.parent / "Annotations")
        pictures = [file for file in files if is_image_name(file)]
        candidates = [file for file in files if file.suffix.lower() in _STRUCTURED + _TEXT]
        if pictures and not candidates:  # a YOLO images/ folder, whose labels lie beside it
            candidates = [file for picture in pictures if (file := yolo.label_path(picture.absolute())).is_file()]
        found: dict[str, dict[Path, Callable[[], list[Entry]]]] = {}
        for file in candidates:
            with blaming(file):
                if recognised := self.recognise(file):
                    found.setdefault(recognised[0], {})[file] = recognised[1]
        if "data.yaml" in found:
            found.pop("YOLO", None)
        if found:
            return self.chosen(folder, found)
        stems = {picture.stem for picture in pictures}
        for file in files:  # whole scenes must not pass for crops because their labels were not understood
            suffix = file.suffix.lower()
            if suffix in _STRUCTURED + _SPREADSHEETS or (suffix in _TEXT and file.stem in stems):
                raise LabelError(
                    f"{file} holds no labels in a known format; export them as {FORMATS}. "
                    "If the pictures are crops, move that file away"
                )
        if not pictures:
            raise LabelError(f"{folder} holds neither labels nor pictures; give the path of {FORMATS}")
        return crops.read(folder, pictures)

    def chosen(self, folder: Path, found: dict[str, dict[Path, Callable[[], list[Entry]]]]) -> list[Entry]:
        """Read a folder's one set of labels. Reading several would mix a test set into training."""
        sets = [
            name
            for kind, files in found.items()
            for name in ([f"{kind} files such as {min(files)}"] if kind in _FILE_A_PICTURE else map(str, files))
        ]
        if len(sets) > 1:
            raise LabelError(f"{folder} holds several sets of labels ({', '.join(sets[:6])}); name the ones to use")
        ((kind, files),) = found.items()
        if kind == "YOLO":
            return yolo.read_folder(list(files), self.locator, self.notes)
        entries = []
        for file, read in files.items():
            with blaming(file):
                entries += read()
        return entries

    def recognise(self, path: Path) -> tuple[str, Callable[[], list[Entry]]] | None:
        """A file's format, and a function that reads it."""
        suffix = path.suffix.lower()
        if suffix == ".json":
            document = json.loads(path.read_bytes())
            if isinstance(document, dict) and "shapes" in document:
                return "LabelMe", partial(labelme.read, path, document, self.locator)
            if isinstance(document, dict) and "images" in document:
                return "COCO", partial(coco.read, path, document, self.locator)
        elif suffix == ".xml":
            root = ElementTree.fromstring(path.read_bytes().lstrip())
            for element in root.iter():
                element.tag = element.tag.rpartition("}")[2].lower()
            if root.tag == "annotation":
                return "Pascal VOC", partial(voc.read, path, root, self.locator)
            if root.tag == "dataset":
                return "imglab", partial(imglab.read, path, root, self.locator)
        elif suffix in (".yaml", ".yml"):
            if yolo.load_settings(path).get("names"):
                return "data.yaml", partial(yolo.read_dataset, path, self.split, self.notes)
        elif suffix in (".csv", ".tsv"):
            return "CSV", partial(table.read, path, self.locator)
        elif lines := numbered_lines(path):
            if yolo.LINE.fullmatch(lines[0][1]):
                return "YOLO", partial(yolo.read_files, [path], self.locator)
            if (match := infodat.LINE.fullmatch(lines[0][1])) and (match["values"] or match["count"] == "0"):
                return "info.dat", partial(infodat.read, path, self.locator)
        return None
