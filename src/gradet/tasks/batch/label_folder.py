"""Detections as a folder of labels, among which people keep their own."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from gradet.errors import GradetError
from gradet.files import folded, identity
from gradet.labels import labelme, yolo
from gradet.labels.entries import Entry
from gradet.tasks.batch.inputs import Input, Inputs
from gradet.tasks.batch.outputs import Objection, Outputs, refusal
from gradet.tasks.batch.runner import attempt
from gradet.tasks.batch.writers import Format, Record, as_entry


class LabelWriter:
    """Writes the labels of pictures that have none. Where the rule for outputs spares a file, it is listed in `kept`.

    That is no reason to refuse the run, since a folder that is labelled in part is the usual case.
    """

    def __init__(self, outputs: Outputs, format: Format, inputs: Inputs, classes: Sequence[str]) -> None:
        self.path, self.kept = outputs.folder, list[Path]()
        self._outputs, self._format, self._inputs, self._classes = outputs, format, inputs, classes
        self._files: list[tuple[Path, str]] = []
        self._text_files = cache(_text_files)

    def check(self) -> None:
        """Refuse before the work if a label's name is taken by that of another picture, such as another IMG_1.jpg."""
        if self._format == "yolo":
            yolo.numbering(self.path, self._classes)
            self._check_is_no_sets_labels()
        for item in () if self._outputs.overwrite else self._inputs:
            stem = self._inputs.stem(item)
            path = self.path / (f"labels/{stem}.txt" if self._format == "yolo" else f"{stem}.json")
            if item.fault or not os.path.lexists(path) or self._holds(item):
                continue
            if self._outputs.objection(path, item.digests()) is Objection.OTHER_INPUT:
                raise refusal(path, Objection.OTHER_INPUT)

    def _check_is_no_sets_labels(self) -> None:
        """A new set inside the `labels` folder of another would hide the files that are there."""
        root = self.path.resolve()
        for folder in {Path(item.location).parent for item in self._inputs if not item.fault}:
            labels = yolo.label_path(folder / "any").parent.resolve()
            if labels.is_relative_to(root) and not folder.resolve().is_relative_to(root) and self._text_files(labels):
                above = os.path.commonpath([folder.resolve(), labels])
                raise GradetError(f"{self.path} holds the labels of a YOLO set; give the set's own folder, {above}")

    def write_all(self, records: Iterable[tuple[Input, Record, str]], on_error: Callable[[str], None]) -> None:
        """Write each picture's record, given with the picture's digest."""
        any_written = False

        def entries() -> Iterator[tuple[str, Entry]]:
            nonlocal any_written
            for item, record, digest in records:
                if "error" not in record:
                    self._unlink_namesake(item)
                    yield self._inputs.stem(item), as_entry(item, record)
                    if error := attempt(partial(self._commit, [digest]), item)[1]:
                        on_error(error)
                    any_written = True

        yolo.write(entries(), self, self._classes) if self._format == "yolo" else labelme.write(entries(), self)
        if any_written:
            self._commit([], None)

    def write(self, path: Path, text: str) -> None:
        """Take a file of the picture that the format has just been given or, after the last, of the whole set."""
        self._files.append((path, text))

    def _commit(self, digests: list[str], item: Input | None) -> None:
        files, self._files = self._files, []
        for path, text in files:
            if os.path.isfile(path) and path.read_bytes() == text.encode():  # noqa: PTH113 (which takes any name)
                continue
            if spared := self._spared(path, digests, item):
                self.kept += [] if self._outputs.overwrite else [spared]
                continue
            (staged := self._outputs.staging.path(path)).write_bytes(text.encode())
            self._outputs.commit(staged, path, digests)

    def _unlink_namesake(self, item: Input) -> None:
        """YOLO labels that are to be overwritten take with them the link to their picture, though never a picture."""
        if self._format == "yolo" and self._outputs.overwrite and not self._holds(item):
            link = self._picture(item)
            if link.is_symlink() and identity(link) != identity(item.location):
                link.unlink()

    def _spared(self, path: Path, digests: list[str], item: Input | None) -> Path | None:
        if item and self._outputs.overwrite:  # a set's data.yaml stays even so: it gave the numbering, and has splits
            return None
        if self._outputs.objection(path, digests):
            return path
        return self._rival(item, path) if item else None

    def _rival(self, item: Input, path: Path) -> Path | None:
        """YOLO labels of the picture, in their other place or in another letter case, that these would hide."""
        if self._format != "yolo":
            return None
        picture = self._picture(item)
        for folder in (picture.parent, yolo.label_path(picture).parent):
            if (found := self._text_files(folder).get(folded(path.name))) and identity(found) != identity(path):
                return found
        return None

    def _picture(self, item: Input) -> Path:
        """Where a YOLO set has the picture, or the link to it."""
        own = Path(item.location)
        return own if self._holds(item) else self.path / "images" / (self._inputs.stem(item) + own.suffix)

    def _holds(self, item: Input) -> bool:
        return Path(item.location).parent.resolve().is_relative_to(self.path.resolve())


def _text_files(folder: Path) -> dict[str, Path]:
    return {folded(path.name): path for path in folder.glob("*.[tT][xX][tT]")}
