"""The Teach tab's side of the server."""

import math
import time
from functools import partial
from typing import Any

import numpy as np

import gradet
from gradet.studio import exports
from gradet.studio.background import Job, Loop, Worker, explained
from gradet.studio.edits import Edit, as_json, parse_boxes
from gradet.studio.folder import Folder
from gradet.studio.store import Store, objects
from gradet.studio.teacher import Teacher, train_fast

_IDLE = 8.0  # seconds without an edit, after which the model catches up with every label
_QUIET = 0.5  # seconds after an edit or a search, in which other work would delay the proposals


class Teach:
    """Labels, with a teacher that trains and scans in the background."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.store = folder, Store(folder)
        self.teacher, self._worker = Teacher(self.store), Worker()
        self._trainer, self._scanner = Loop(self._train), Loop(self._scan, _QUIET)
        self._model, self._labels = Job(), Job()
        self._ready = self._training = self._warm = False
        self._failure: str | None = None
        self._edited = self._asked = 0.0

    def start(self) -> None:
        """Begin the background work. The page calls for it once its first picture is on screen."""
        self._scanner.wake()

    def close(self) -> None:
        """End the background work."""
        self._trainer.stop()
        self._scanner.stop()

    def status(self) -> dict[str, Any]:
        """All that the panels show."""
        revision, sheets, proposer = self.store.revision, self.store.sheets, self.teacher.proposer()
        taught = proposer.learned.sheets.values() if proposer.learned and proposer.classes else ()
        return {
            "revision": revision,
            "classes": list(self.store.classes().items()),
            "confirmed": len(self.store.confirmed()),
            "upcoming": self.teacher.upcoming(),
            "proposer": str(hash(proposer)) if proposer else None,
            "examples": sum(len(objects(sheet)) for sheet in taught),
            "ready": self._ready,
            "training": self._training,
            "failure": self._failure,
            "threshold": self.teacher.quality.threshold(sheets),
            "quality": self.teacher.quality.summary(sheets),
            "notes": list(dict.fromkeys(self.store.notes + self.teacher.notes))[:20],
            "jobs": {"model": self._model.state, "labels": self._labels.state},
        }

    def overview(self) -> dict[str, Any]:
        """For the list of pictures: each one's number of boxes, and whether it is confirmed."""
        return {"marks": [(name, len(objects(sheet)), sheet.confirmed) for name, sheet in self.store.sheets.items()]}

    def sheet(self, picture: str) -> dict[str, Any]:
        """A picture's labels."""
        sheet = self.store.sheet(picture)
        return {"boxes": list(map(as_json, sheet.boxes)), "confirmed": sheet.confirmed}

    def found(self, picture: str) -> dict[str, Any]:
        """A picture's proposals."""
        self._asked = math.inf
        try:
            return {"boxes": list(map(as_json, self.teacher.propose(picture)))}
        finally:
            self._asked = time.monotonic()

    def apply(self, edits: list[Edit], add: list[str], remove: list[str]) -> None:
        """Store a change."""
        self.teacher.apply(edits, add, remove)
        self._edited = self._asked = time.monotonic()
        if self._ready:
            self._trainer.wake()

    def class_boxes(self, name: str | None = None, new_name: str | None = None) -> dict[str, Any]:
        """What the page needs to add, rename or remove a class: a check of the new name, and the old one's boxes."""
        if new_name is not None:
            self.store.check_class(new_name, self.store.classes().keys() - {name})
        own = (
            (picture, [box for box in sheet.boxes if box.label == name]) for picture, sheet in self.store.sheets.items()
        )
        return {"pictures": [(picture, list(map(as_json, boxes))) for picture, boxes in own if boxes]}

    def explain(self, picture: str, box: dict, threshold: float) -> str:
        """The page that says what became of a box."""
        (wanted,) = parse_boxes([box])
        detector, options = self.teacher.proposer().searcher(self.folder, picture, wanted.label, threshold)
        return gradet.explain(detector, self.folder.picture(picture), wanted.xyxy, **options).html

    def save_model(self, overwrite: bool = False) -> None:
        """Start training at full effort."""

        def work() -> dict[str, Any]:
            worker = Worker()
            try:
                return exports.save_model(self.store, overwrite, partial(worker.call, exports.train_fully))
            finally:
                worker.rest()

        self._model.start(work)

    def save_labels(self, format: str, overwrite: bool = False) -> None:
        """Start writing the labels."""
        self._labels.start(partial(exports.save_labels, self.store, format, overwrite))

    def _train(self) -> bool:
        if not self.teacher.is_due(idle=time.monotonic() - self._edited > _IDLE):
            if not self._warm and self.store.sheets and self._is_quiet():  # while the user finishes the first picture
                self._warm = True
                self._worker.call(_load_learner)
            return False
        self._training = self._warm = True
        try:
            self.teacher.learned, self._failure = self.teacher.learn(partial(self._worker.call, train_fast)), None
        except Exception as error:
            self._failure = explained(error)
        self._training = False
        return True

    def _scan(self) -> bool:
        if not self._ready:
            _load_matcher()
            self._ready = True
            self._trainer.wake()
        return self._is_quiet() and self.teacher.scan()

    def _is_quiet(self) -> bool:
        return time.monotonic() - self._asked > _QUIET


def _noise() -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8).repeat(8, 0).repeat(8, 1)


def _load_matcher() -> None:
    """Load the kernels while the user draws the first box."""
    gradet.template(_noise()[16:64, 16:64]).detect(_noise(), threshold=0)


def _load_learner() -> None:
    gradet.load("face").detect(_noise())
    _ = gradet.train
