"""The labels that other tools left in the folder. The studio shows them, and never changes their files."""

import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from gradet.errors import GradetError
from gradet.labels import yolo
from gradet.labels.dataset import Dataset, LabelledImage, assemble, class_key
from gradet.labels.entries import ANY_CLASS, Box, Entry, blaming
from gradet.labels.formats import STRUCTURED, TEXT, LabelFile, recognise
from gradet.labels.locating import Locator
from gradet.studio.edits import Sheet, tidied
from gradet.studio.folder import Folder
from gradet.tasks.batch.manifest import Manifest, content_digest


def existing_labels(folder: Folder, notes: list[str]) -> dict[str, Sheet]:
    """The sheets of all splits. They count as confirmed, unless `gradet detect` wrote them or they are partial."""
    chosen: dict[str, Entry] = {}
    manifests = cache(Manifest)

    @cache
    def is_detected(file: Path) -> bool:
        records = manifests(file.parent).records(file.name)
        return content_digest(file) in {record.content for record in records} if records else _has_scores(file)

    def rank(entry: Entry) -> tuple[bool, float]:
        return not is_detected(entry.origin), entry.origin.stat().st_mtime

    for entry in sorted(_entries(folder, notes), key=rank):
        path = entry.path.parent.resolve() / entry.path.name
        if path.is_relative_to(folder.path) and (name := path.relative_to(folder.path).as_posix()) in folder:
            if (earlier := chosen.get(name)) and earlier.origin == entry.origin:
                entry.boxes += earlier.boxes
            elif earlier and not any(note.startswith("Some pictures") for note in notes):
                notes.append(f"Some pictures are labelled in two files. The labels shown include {entry.origin}")
            chosen[name] = entry

    sheets, spellings = {}, dict[str, str]()
    for name, entry in chosen.items():
        try:
            dataset = assemble([entry], [])
        except GradetError as error:
            notes.append(str(error))
            continue
        notes += dataset.skipped
        image = dataset.images[0]
        boxes = (
            box._replace(label=spellings.setdefault(class_key(box.label), box.label)) for box in _boxes(image, dataset)
        )
        sheets[name] = Sheet(tidied(boxes), image.exhaustive and not is_detected(entry.origin))
    return sheets


def _has_scores(file: Path) -> bool:
    """Whether COCO or a table is a detector's results. Those that were redirected or copied have no record."""
    if file.suffix.lower() not in (".json", ".csv") or not file.is_file():
        return False
    text = file.read_bytes()
    if file.suffix.lower() == ".csv":
        return b"score" in text.partition(b"\n")[0].strip().split(b",")
    return b'"annotations"' in text and bool(re.search(rb'"score":\s*[01]\.\d', text))


def _entries(folder: Folder, notes: list[str]) -> Iterator[Entry]:
    locator, files = Locator(), list[LabelFile]()
    paths = [path for path in folder.others if path.suffix.lower() in STRUCTURED + TEXT and path.is_file()]
    if not paths and locator.label_folders(folder.path):  # labels/ beside images/
        beside = locator.label_files(folder.path / name for name in folder.names)
        paths = [path for path in beside if not path.is_symlink()]
    for path in paths:
        try:
            files += filter(None, [recognise(path, locator, "train", [])])
        except GradetError as error:
            notes.append(str(error))
    # A data.yaml would make background of pictures that are not labelled yet. Its class names are found anyway.
    for file in (file for file in files if file.format not in ("data.yaml", "YOLO")):
        try:
            with blaming(file.path):
                yield from file.read()
        except GradetError as error:
            notes.append(str(error))
    if texts := [file.path for file in files if file.format == "YOLO"]:
        empty = [path for path in paths if path.suffix == ".txt" and not path.stat().st_size]
        yield from _yolo_entries(texts, locator, notes)
        yield from _yolo_entries(empty, locator, [])


def _yolo_entries(paths: list[Path], locator: Locator, notes: list[str]) -> list[Entry]:
    """Read together, since their rows show only together what they mean. A bad file is found by halving."""
    try:
        return yolo.read_files(paths, locator) if paths else []
    except GradetError as error:
        if len(paths) == 1:
            notes.append(str(error))
            return []
    half = len(paths) // 2
    return _yolo_entries(paths[:half], locator, notes) + _yolo_entries(paths[half:], locator, notes)


def _boxes(image: LabelledImage, dataset: Dataset) -> Iterator[Box]:
    """A box that its class ignores becomes a region, which all ignore."""
    for xyxy, label, ignored, points in zip(image.boxes, image.labels, image.ignored, image.keypoints, strict=True):
        named = zip(dataset.keypoint_names, map(tuple, points.tolist()), strict=True)
        keypoints = {name: point for name, point in named if math.isfinite(sum(point))}
        yield Box(tuple(xyxy), ANY_CLASS if ignored else dataset.classes[label], bool(ignored), keypoints)
