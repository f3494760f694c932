"""Saving the model and the labels, under the rule for outputs."""

import filecmp
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gradet
from gradet.errors import GradetError, LabelError
from gradet.files import folded
from gradet.images import is_image_name
from gradet.images.finding import walk
from gradet.labels import coco, labelme, yolo
from gradet.labels.dataset import Dataset, assemble
from gradet.labels.entries import UNNAMED, Entry
from gradet.studio.store import Store
from gradet.tasks.batch.outputs import Outputs, output_folder, staged_file

if TYPE_CHECKING:
    from gradet.detector import Detector

MODEL = "model.gradet"
_TARGETS = {"coco": "export/coco.json", "yolo": "export/yolo", "labelme": "export/labelme"}


def train_fully(dataset: Dataset) -> Detector:
    """The training of a model that is saved."""
    return gradet.train(dataset, progress=False)


def save_model(store: Store, overwrite: bool, train: Callable[[Dataset], Detector]) -> dict[str, Any]:
    """Train on every confirmed picture, and write the model."""
    entries, notes = _confirmed(store)
    path = store.folder.own(MODEL)
    with staged_file(path, ["studio"], overwrite) as staged:
        detector = train(assemble(entries, []))
        detector.save(staged)
    code = (
        f"import gradet\n\ndetector = gradet.load({str(path)!r})\n"
        f"for found in detector.detect({str(entries[0].path)!r}):\n    print(found.label, found.score, found.xyxy)"
    )
    return {"path": str(path), "code": code, "report": detector.report, "notes": notes}


def save_labels(store: Store, format: str, overwrite: bool) -> dict[str, Any]:
    """Write the labels of every confirmed picture."""
    if format not in _TARGETS:
        raise GradetError(f"the format is one of {', '.join(_TARGETS)}, not {format!r}")
    (entries, notes), path = _confirmed(store), store.folder.own(_TARGETS[format])
    classes = list(store.classes()) or [UNNAMED]
    if format == "coco":
        _write_coco(entries, path, classes, overwrite)
    else:
        if format == "yolo":
            notes += _keep_only_boxes(entries)
        with output_folder(path, ["studio", format], overwrite) as outputs:
            export, stems = _Export(outputs), _stems(entries, store.folder.path)
            export.clear({stem + entry.path.suffix for stem, entry in stems}, store.folder.path)
            yolo.write(stems, export, classes) if format == "yolo" else labelme.write(stems, export)
    code = f"import gradet\n\ndetector = gradet.train({str(path / 'data.yaml' if format == 'yolo' else path)!r})"
    return {"path": str(path), "code": code, "notes": notes}


def _confirmed(store: Store) -> tuple[list[Entry], list[str]]:
    notes: list[str] = []
    store.catch_up()
    if not (entries := store.entries(sorted(store.confirmed()), notes)):
        raise LabelError(notes[0] if notes else "no picture is confirmed yet; draw its boxes, and press Enter")
    if drafts := len(store.sheets) - len(store.confirmed()):
        notes.append(f"Left out as not confirmed: {drafts:,} of the pictures with boxes.")
    return entries, notes


def _write_coco(entries: list[Entry], path: Path, classes: list[str], overwrite: bool) -> None:
    for entry in entries:  # COCO ignores by class
        regions = [box._replace(label=label) for box in entry.boxes if box.ignored for label in classes]
        entry.boxes = [box for box in entry.boxes if not box.ignored] + regions
    points = list(dict.fromkeys(name for entry in entries for box in entry.boxes for name in box.keypoints or ()))
    with staged_file(path, ["studio", "coco"], overwrite) as staged, staged.open("w", encoding="utf-8") as file:
        coco.write(entries, file, path.parent, classes, points)


def _keep_only_boxes(entries: list[Entry]) -> list[str]:
    """YOLO has no regions to ignore, and would learn what lies in one as background."""
    whole = [entry for entry in entries if not any(box.ignored for box in entry.boxes)]
    if not whole:
        raise LabelError("every picture has a region to ignore, which YOLO cannot hold; choose COCO or LabelMe")
    left_out, entries[:] = len(entries) - len(whole), whole
    return [f"Left out, since YOLO cannot hold regions to ignore: {left_out:,} of the pictures."] * bool(left_out)


def _stems(entries: list[Entry], folder: Path) -> list[tuple[str, Entry]]:
    """Pictures that differ only in their suffix keep it."""
    names = [entry.path.relative_to(folder).as_posix() for entry in entries]
    counts = Counter(folded(name.rpartition(".")[0]) for name in names)
    stems = [name if counts[folded(name.rpartition(".")[0])] > 1 else name.rpartition(".")[0] for name in names]
    return list(zip(stems, entries, strict=True))


class _Export:
    """A folder of labels that holds the latest export, and nothing of an earlier one."""

    def __init__(self, outputs: Outputs) -> None:
        self.path, self._outputs = outputs.folder, outputs

    def clear(self, pictures: set[str], originals: Path) -> None:
        """Remove the earlier labels, unless someone has edited one, and the links to pictures that are now left out."""
        files = list(map(Path, walk(str(self.path), lambda name: True)))
        labels = [self._checked(file) for file in files if file.suffix in (".txt", ".json", ".yaml")]
        for file in labels:
            self._outputs.check(file, ())
        for file in labels:
            file.unlink()
        for file in (file for file in files if is_image_name(file) and file.is_relative_to(self.path / "images")):
            name = file.relative_to(self.path / "images").as_posix()
            is_copy = name not in pictures and (originals / name).is_file() and filecmp.cmp(file, originals / name)
            if file.is_symlink() or is_copy:
                self._checked(file).unlink()

    def write(self, path: Path, text: str) -> None:
        (staged := self._outputs.staging.path(path)).write_bytes(text.encode())
        self._outputs.commit(staged, self._checked(path), ())

    def _checked(self, path: Path) -> Path:
        if path.parent.resolve() != self.path.resolve() / path.parent.relative_to(self.path):
            raise GradetError(f"{path.parent} is a link to another folder; remove the link")
        return path
