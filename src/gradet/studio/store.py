"""The labels: confirmed pictures, drafts, and the list of classes. The files are the truth, and memory an index."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from gradet.errors import GradetError, LabelError
from gradet.labels.dataset import class_key, is_region_class
from gradet.labels.entries import Box, Entry, blaming
from gradet.labels.labelme import BACKGROUND
from gradet.studio.edits import Edit, Sheet
from gradet.studio.existing import existing_labels
from gradet.studio.folder import Folder
from gradet.studio.shelf import Shelf, write_text, writing


def objects(sheet: Sheet) -> list[Box]:
    """The boxes that are neither regions to ignore nor rejected proposals."""
    return [box for box in sheet.boxes if not box.ignored and box.label != BACKGROUND]


class Store:
    """A picture's sheet is its file in `labels`, or else in `drafts`, or else what other tools' labels say of it.

    Attributes:
        sheets: those that hold anything, with the last edited last. It is replaced and never changed.
        revision: grows with every change.
        notes: what could not be read.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder, self.revision = folder, 0
        self._labels, self._drafts = Shelf(folder, "labels"), Shelf(folder, "drafts")
        self._sizes: dict[str, tuple[float, float] | None] = {}
        self._listed: list[str] = []
        self.load()

    def load(self) -> None:
        """Read every label of the folder."""
        self.notes: list[str] = []
        self._existing = existing_labels(self.folder, self.notes)
        sheets = dict(self._existing)
        try:
            self._listed = self._read_classes()
        except GradetError as error:
            self.notes.append(str(error))
        for name in {*self._labels.names(), *self._drafts.names()}:
            try:
                sheets[name] = self._read(name)
            except GradetError as error:
                sheets.pop(name, None)
                self.notes.append(str(error))
        self.sheets = dict(sorted(sheets.items()))
        self.revision += 1

    def sheet(self, name: str) -> Sheet:
        """A picture's sheet, as it is on disk now."""
        self.folder.picture(name)
        if self._read(name) != self.sheets.get(name, Sheet()):
            with writing(self.folder):
                self._index({name: self._read(name)})
        return self.sheets.get(name, Sheet())

    def catch_up(self) -> None:
        """Take in what another studio or tool has stored."""
        for name in sorted({*self._labels.names(), *self._drafts.names()}):
            with suppress(GradetError):  # `load` and `entries` name such files
                self.sheet(name)

    def is_drawn(self, name: str) -> bool:
        """Whether the user has had a hand in a picture's boxes."""
        sheet = self.sheets.get(name, Sheet())
        return sheet.confirmed or sheet != self._existing.get(name)

    def classes(self) -> dict[str, int]:
        """Each class, with its number of boxes."""
        counts = Counter(box.label for sheet in self.sheets.values() for box in objects(sheet))
        return {name: counts[name] for name in [*self._listed, *sorted(counts)]}

    def apply(self, edits: Sequence[Edit], add: Sequence[str] = (), remove: Sequence[str] = ()) -> None:
        """Make edits, and add and remove classes. One that is added for one that is removed takes its place."""
        with writing(self.folder):
            known, changed = list(self.classes()), {}
            drawn = [box.label for edit in edits for box in objects(Sheet(edit.add))]
            new = [name for name in dict.fromkeys([*add, *drawn]) if name not in known]
            for name in new:
                self.check_class(name, set(known) - set(remove))
            try:
                for edit in edits:
                    self.folder.picture(edit.picture)
                    sheet = edit.applied(self._read(edit.picture))
                    self._write(edit.picture, sheet)
                    changed[edit.picture] = sheet
                if new or remove:
                    listed = list(dict.fromkeys([*self._read_classes(), *known]))
                    place = next((listed.index(name) for name in remove if name in listed), len(listed))
                    listed = [name for name in listed[:place] + new + listed[place:] if name not in remove]
                    write_text(self.folder.own("classes.json"), json.dumps({"classes": listed}, indent=2) + "\n")
                    self._listed = listed
            finally:
                self._index(changed)

    @staticmethod
    def check_class(name: str, others: Iterable[str]) -> None:
        """Refuse a name that would mean something else when the labels are read."""
        if not name or name != " ".join(name.split()) or not name.isprintable():
            raise LabelError("A class needs a name, of printable letters and single spaces")
        if name == BACKGROUND or is_region_class(name):
            raise LabelError(f"In label files, “{name}” marks what is no object; choose another name")
        if twin := next((other for other in others if class_key(other) == class_key(name)), None):
            raise LabelError(f"There is a class “{twin}” already; choose another name")

    def confirmed(self) -> dict[str, Sheet]:
        """All that may be trained on or exported."""
        return {name: sheet for name, sheet in self.sheets.items() if sheet.confirmed and name in self.folder}

    def entries(self, names: Iterable[str], notes: list[str]) -> list[Entry]:
        """Confirmed pictures as labels. One that cannot be used is named in `notes`."""
        entries = []
        for name in names:
            try:
                if name in self.folder.faults:
                    self.folder.pixels(name)
                sheet, size = self._read(name), self.folder.size(name)
                if self._sizes.get(name) not in (None, size):
                    raise LabelError(f"{name} has changed its size since it was labelled; correct its boxes")
            except GradetError as error:
                notes.append(str(error))
                continue
            if sheet.confirmed:
                boxes = [box for box in sheet.boxes if box.label != BACKGROUND]
                entries.append(Entry(self.folder.path / name, self.folder.path / name, boxes, size))
        return entries

    def _read(self, name: str) -> Sheet:
        for shelf in (self._labels, self._drafts):
            if entry := shelf.read(name):
                self._sizes[name] = entry.size
                return Sheet(tuple(entry.boxes), shelf is self._labels)
        return self._existing.get(name, Sheet())

    def _write(self, name: str, sheet: Sheet) -> None:
        """The new file comes before the old one goes, so a kill in between loses nothing."""
        target, other = (self._labels, self._drafts) if sheet.confirmed else (self._drafts, self._labels)
        target.write(name, None if sheet == self._existing.get(name, Sheet()) else sheet.boxes)
        other.write(name, None)
        self._sizes.pop(name, None)

    def _index(self, changed: dict[str, Sheet]) -> None:
        kept = {name: sheet for name, sheet in self.sheets.items() if name not in changed}
        self.sheets = kept | {name: sheet for name, sheet in changed.items() if sheet != Sheet()}
        self.revision += 1

    def _read_classes(self) -> list[str]:
        if not (path := self.folder.own("classes.json")).exists():
            return []
        with blaming(path):
            return [str(name) for name in json.loads(path.read_bytes())["classes"]]
