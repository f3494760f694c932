"""The Blur tab's side of the server: the covers of each picture, the user's corrections, and the copies."""

import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np

import gradet
from gradet.detections import Detections
from gradet.errors import GradetError
from gradet.images.covering import Style
from gradet.images.finding import is_video_name
from gradet.labels.entries import Box
from gradet.studio.background import Job, Loop
from gradet.studio.edits import Edit, Sheet, as_json
from gradet.studio.exports import MODEL
from gradet.studio.folder import Folder
from gradet.studio.proposals import doubt
from gradet.studio.shelf import Shelf, writing

if TYPE_CHECKING:
    from gradet.tasks import covers

COVER = "cover"  # the class of an added cover; any other box is a region to keep
_NO_SURE_FACE = 1.0  # bits of doubt
_QUIET = 0.2  # seconds after a request for covers, in which the other pictures wait


class _Searched(NamedTuple):
    found: Detections
    doubt: float
    doubtful: int
    changed: int  # the file's time


class Blur:
    """Corrections lie on two shelves, for `--boxes` and `--keep`. A third marks the checked pictures."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.style = folder, get_args(Style)[0]
        self._added, self._kept, self._checked = (Shelf(folder, name) for name in ("cover", "keep", "checked"))
        self._own_model = 0  # when it was saved, if it is in use
        self._searched: dict[str, _Searched] = {}
        self._done: frozenset[str] | None = None
        self._edits, self._asked = 0, 0.0
        self._scanner, self._copies = Loop(self._scan, _QUIET), Job()

    def start(self) -> None:
        """Begin to search the folder."""
        self._scanner.wake()

    def close(self) -> None:
        """End the search."""
        self._scanner.stop()

    def choose(self, style: Style, own_model: bool) -> None:
        """Set the style, and whether the saved model's objects are covered too."""
        if style not in get_args(Style):
            raise GradetError(f"the style is one of {', '.join(get_args(Style))}, not {style!r}")
        saved = self.folder.own(MODEL).stat().st_mtime_ns if own_model else 0
        if saved != self._own_model:
            self._own_model, self._searched = saved, {}
        self.style = style

    def status(self) -> dict[str, Any]:
        """All that the panels show."""
        if self._own_model:  # it may have been saved again, and the page must show what the copies will
            self.choose(self.style, self.folder.own(MODEL).is_file())
        done, searched, faults = self._checked_names(), self._searched.copy(), self.folder.faults.copy()
        waiting = [name for name in self._order() if name not in done and name not in faults]
        return {
            "revision": f"{self._edits} {len(searched)} {self._own_model}",
            "edits": self._edits,
            "confirmed": len(done),
            "searched": len(searched.keys() | faults.keys()),
            "upcoming": waiting[:4],
            "style": self.style,
            "ownModel": self._own_model,
            "hasModel": self.folder.own(MODEL).is_file(),
            "notes": list(faults.values())[:20],
            "jobs": {"copies": self._copies.state},
        }

    def overview(self) -> dict[str, Any]:
        """For the list of pictures: their order, and each one's doubtful covers and whether it is checked."""
        done, numbers = self._checked_names(), {name: number for number, name in enumerate(self.folder.names)}
        doubtful = {name: each.doubtful for name, each in self._searched.copy().items() if each.doubtful}
        marks = [(name, doubtful.get(name, 0), name in done) for name in done | doubtful.keys()]
        return {"marks": marks, "order": [numbers[name] for name in self._order()]}

    def sheet(self, picture: str) -> dict[str, Any]:
        """A picture's corrections."""
        sheet = self._read(picture)
        return {"boxes": list(map(as_json, sheet.boxes)), "confirmed": sheet.confirmed}

    def found(self, picture: str) -> dict[str, Any]:
        """A picture's covers."""
        self._asked = time.monotonic()
        covers = self._job().covers(self._search(picture).found, _regions(self._read(picture))[1])
        columns = covers.detections.xyxy, covers.corners, covers.doubtful, covers.kept
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return {"boxes": [dict(zip(("xyxy", "corners", "doubtful", "kept"), row, strict=True)) for row in rows]}

    def covered(self, picture: str, side: int | None) -> np.ndarray:
        """The picture as its copy will look."""
        pixels, found = self.folder.pixels(picture, side).copy(), self._search(picture).found
        self._job().preview(pixels, self.folder.size(picture), found, *_regions(self._read(picture)))
        return pixels

    def apply(self, edits: Sequence[Edit]) -> None:
        """Store corrections. Emptied files stay, since `blur` knows its earlier copies by the labels' folders."""
        with writing(self.folder):
            for edit in edits:
                name, sheet = edit.picture, edit.applied(self._read(edit.picture))
                self._edits += 1
                if edit.add or edit.remove:
                    self._added.write(name, [box for box in sheet.boxes if box.label == COVER])
                    self._kept.write(name, [box for box in sheet.boxes if box.label != COVER])
                self._checked.write(name, [] if sheet.confirmed else None)
                self._done = self._checked_names() - {name} | ({name} if sheet.confirmed else set())
                self._edits += 1  # a reader in between must look again

    def write_copies(self, overwrite: bool = False) -> None:
        """Start writing the covered copies."""
        self._copies.start(lambda: self._write_copies(overwrite))

    def _write_copies(self, overwrite: bool) -> dict[str, Any]:
        output, sources, notes = self.folder.own("blurred"), {}, []
        for name in self.folder.names:
            try:
                sources[name] = self.folder.picture(name)
            except GradetError as error:
                notes.append(str(error))
        notes += [
            f"{path.name} is a video; the command below covers those too"
            for path in self.folder.others
            if is_video_name(path)
        ]
        boxes, keep = (shelf.path if shelf.names() else None for shelf in (self._added, self._kept))
        # `blur` refuses a folder with the labels of a missing picture, so it then gets the other files one by one.
        labels: dict[str, Any] = {"boxes": boxes, "keep": keep}
        for role, shelf in (("boxes", self._added), ("keep", self._kept)):
            if gone := [name for name in shelf.stored() if not (self.folder.path / name).is_file()]:
                labels[role] = [shelf.path / f"{name}.json" for name in shelf.names() if name in sources] or None
                notes[:0] = [
                    f"{name} is gone. If it was renamed, correct it again; then delete {shelf.path / name}.json"
                    for name in gone
                ]
        models, paths = self._job().detectors, list(sources.values())
        results = gradet.blur_files(models, paths, output, style=self.style, overwrite=overwrite, **labels)
        notes += [result.error for result in results if result.error]
        options: list[tuple[str, object]] = [
            ("output", output),
            ("boxes", boxes),
            ("keep", keep),
            ("style", self.style),
        ]
        options += [("model", "face"), ("model", self.folder.own(MODEL))] * bool(self._own_model)
        lines = [f"--{option} {shlex.quote(str(value))}" for option, value in options if value]
        return {
            "path": str(output),
            "copies": sum(result.error is None for result in results),
            "notes": [f"No copy: {note}" for note in notes[:10]]
            + [f"And {len(notes) - 10:,} more."] * (len(notes) > 10),
            "code": " \\\n  ".join([f"gradet blur {shlex.quote(str(self.folder.path))}", *lines]),
        }

    def _read(self, name: str) -> Sheet:
        self.folder.picture(name)
        added, kept, checked = (shelf.read(name) for shelf in (self._added, self._kept, self._checked))
        covers = [box._replace(label=COVER) for box in (added.boxes if added else ())]
        return Sheet((*covers, *(kept.boxes if kept else ())), checked is not None)

    def _checked_names(self) -> frozenset[str]:
        self._done = frozenset(self._checked.names()) if self._done is None else self._done
        return self._done

    def _order(self) -> list[str]:
        searched = self._searched
        return sorted(self.folder.names, key=lambda name: -searched[name].doubt if name in searched else 1)

    def _job(self) -> covers.Blur:
        return _job(self.style, self.folder.own(MODEL) if self._own_model else None, self._own_model)

    def _search(self, name: str) -> _Searched:
        searched = self._searched
        try:
            changed = self.folder.picture(name).stat().st_mtime_ns
        except GradetError as error:
            self.folder.faults[name] = str(error)
            raise
        if name not in searched or searched[name].changed != changed:
            job = self._job()
            found = job.find(self.folder.pixels(name), threads=None)
            doubtful = job.covers(found, np.zeros((0, 4))).doubtful
            bits = doubt(found.scores) + _NO_SURE_FACE * doubtful.all()
            searched[name] = _Searched(found, bits, int(doubtful.sum()), changed)
        return searched[name]

    def _scan(self) -> bool:
        name = next((n for n in self.folder.names if n not in self._searched and n not in self.folder.faults), None)
        if name is None or time.monotonic() - self._asked < _QUIET:
            return False
        with suppress(GradetError):
            self._search(name)
        return name in self._searched or name in self.folder.faults


@cache
def _job(style: Style, model: Path | None, _saved: int) -> covers.Blur:
    from gradet.tasks import blur, covers

    return covers.Blur.of([gradet.load(each) for each in ("face", model) if each], style, blur.MARGIN)


def _regions(sheet: Sheet) -> tuple[np.ndarray, np.ndarray]:
    """(N, 4) edges of the regions to add, and of those to keep."""

    def edges(boxes: list[Box]) -> np.ndarray:
        return np.array([box.xyxy for box in boxes]).reshape(-1, 4)

    return edges([b for b in sheet.boxes if b.label == COVER]), edges([b for b in sheet.boxes if b.label != COVER])
