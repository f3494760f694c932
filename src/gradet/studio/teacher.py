"""The loop of teaching: when to train again, on what, and which picture to offer next.

It starts no thread. `Teach` drives it from the background, and the benchmark from a simulated clock.
"""

import random
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import gradet
from gradet.errors import GradetError, ImageError
from gradet.labels.dataset import Dataset, assemble
from gradet.labels.entries import Box
from gradet.studio.committee import Committee
from gradet.studio.edits import Edit, Sheet
from gradet.studio.proposals import Example, Proposer, doubt, smallest_size
from gradet.studio.quality import Quality
from gradet.studio.store import Store, objects

if TYPE_CHECKING:
    from gradet.detector import Detector

_GROWTH = 0.25  # the share of pictures that must be new for training to be worth its time
_MOST_PICTURES = 80  # in a fast training
_TEMPLATES, _MOST_TEMPLATES = 5, 12  # for a class, and in all
_POOL = 48  # pictures that each model looks at, to offer the most doubtful
_CACHED = 256  # pictures' proposals


def train_fast(dataset: Dataset) -> Detector:
    """The training behind the proposals. Its seed varies, so that the models of a committee do."""
    return gradet.train(dataset, effort="fast", seed=len(dataset.images), progress=False)


class Teacher:
    """Proposes boxes from what a store holds.

    Attributes:
        notes: the pictures that the last training had to leave out.
    """

    def __init__(self, store: Store) -> None:
        self.store, self.folder, self.quality = store, store.folder, Quality(store.folder)
        self.learned: Committee | None = None
        self.notes: list[str] = []
        self._tried: Mapping[str, Sheet] = {}
        self._proposer: tuple[int, Committee | None, Proposer] = -1, None, Proposer()
        self._found: dict[str, tuple[Proposer, list[Box]]] = {}
        self._shown: dict[str, list[Box]] = {}
        self._doubts: dict[str, tuple[Committee | None, float]] = {}
        self._order: tuple[list[str], list[str]] = [], []
        self._lock = threading.Lock()

    def apply(self, edits: Sequence[Edit], add: Sequence[str] = (), remove: Sequence[str] = ()) -> None:
        """Store a change, and judge the proposals of each picture that it confirms."""
        self.store.apply(edits, add, remove)
        if len(add) == len(remove) == 1:
            self.quality.rename(remove[0], add[0])
        for edit in edits:
            if edit.confirmed and (shown := self._shown.pop(edit.picture, None)) is not None:
                self.quality.record(edit.picture, shown)

    def is_due(self, idle: bool = False) -> bool:
        """Whether to train: when enough has changed or, if the user is `idle`, anything."""
        now, tried = self.store.confirmed(), self._tried
        changed = sum(now.get(name) != tried.get(name) for name in now.keys() | tried.keys())
        withdrawn = any(now.get(name) != sheet for name, sheet in tried.items())
        return changed > 0 and (
            idle or withdrawn or changed >= _GROWTH * len(tried) or _classes(now) != _classes(tried)
        )

    def learn(self, train: Callable[[Dataset], Detector] = train_fast) -> Committee | None:
        """Train on the confirmed pictures. The result proposes once it is assigned to `learned`."""
        self._tried = sheets = self.store.confirmed()
        names, notes = _sample(sheets), list[str]()
        entries, self.notes = self.store.entries(names, notes), notes
        if not any(not box.ignored for entry in entries for box in entry.boxes):
            return None
        try:
            return Committee((train(assemble(entries, [])),), sheets, smallest_size(sheets.values())).joined(
                self.learned
            )
        except ImageError:  # only decoding shows that a picture is cut short
            known = len(self.folder.faults)
            for name in names:
                with suppress(GradetError):
                    self.folder.pixels(name)
            if len(self.folder.faults) <= known:
                raise
            return self.learn(train)

    def proposer(self) -> Proposer:
        """What proposes now."""
        revision, learned = self.store.revision, self.learned
        if self._proposer[:2] != (revision, learned):
            in_use = {name for name, count in self.store.classes().items() if count}
            known = frozenset(learned.detectors[0].classes if learned else ()) & in_use
            examples: dict[str, list[Example]] = {label: [] for label in sorted(in_use - known)}
            for name, sheet in reversed(self.store.sheets.items()) if examples else ():
                for box in reversed(objects(sheet)):
                    if box.label in examples and len(examples[box.label]) < _TEMPLATES and self.store.is_drawn(name):
                        examples[box.label].append(Example(name, box.xyxy, box.label))
            ranked = [own[rank] for rank in range(_TEMPLATES) for own in examples.values() if rank < len(own)]
            self._proposer = revision, learned, Proposer(learned, known, tuple(ranked[:_MOST_TEMPLATES]))
        return self._proposer[2]

    def propose(self, name: str) -> list[Box]:
        """The proposals to show on a picture."""
        proposer = self.proposer()
        boxes = self._search(proposer, name)
        if proposer and not proposer.has_seen(name):
            self._shown[name] = boxes
        return boxes

    def scan(self) -> bool:
        """Weigh one more picture of the pool. False if the model has seen them all."""
        proposer = self.proposer()
        for name in self._pool() if proposer else ():
            if name not in self._doubts or self._doubts[name][0] is not proposer.learned:
                self._doubts[name] = proposer.learned, 0.0
                with suppress(GradetError):
                    self._doubts[name] = (
                        proposer.learned,
                        doubt([box.score or 0 for box in self._search(proposer, name)]),
                    )
                return True
        return False

    def upcoming(self, count: int = 4) -> list[str]:
        """The pictures that would teach most, best first. Before the first box, the folder's first."""
        if not self.proposer():
            return list(islice(filter(self._is_open, self.folder.names), count))
        return sorted(self._pool(), key=lambda name: -self._doubts.get(name, (None, 0.0))[1])[:count]

    def _pool(self) -> list[str]:
        """Open pictures from all over the folder, since neighbours are often alike. The pool moves on with the work,
        so that pictures of little doubt do not fill it."""
        if self._order[0] is not (names := self.folder.names):
            self._order = names, random.Random(0).sample(names, len(names))
        order = self._order[1]
        start = len(self._tried) * 4 % len(order) if order else 0
        return list(islice(filter(self._is_open, order[start:] + order[:start]), _POOL))

    def _is_open(self, name: str) -> bool:
        return not self.store.sheets.get(name, Sheet()).confirmed and name not in self.folder.faults

    def _search(self, proposer: Proposer, name: str) -> list[Box]:
        if not (known := self._found.get(name)) or known[0] != proposer:
            known = proposer, proposer.propose(self.folder, name)
            with self._lock:
                self._found = dict([*self._found.items(), (name, known)][-_CACHED:])
        return known[1]


def _classes(sheets: Mapping[str, Sheet]) -> set[str]:
    return {box.label for sheet in sheets.values() for box in objects(sheet)}


def _sample(sheets: Mapping[str, Sheet]) -> list[str]:
    """Of many pictures: some of each class, the latest, and others by lot."""
    names = list(sheets)
    of_class: dict[str, list[str]] = {}
    for name in names:
        for label in {box.label for box in objects(sheets[name])}:
            of_class.setdefault(label, []).append(name)
    needed = dict.fromkeys(name for own in of_class.values() for name in own[-5:])
    others = [*names[-_MOST_PICTURES // 2 :], *random.Random(0).sample(names, len(names))]
    return list(needed | dict.fromkeys(others))[: max(_MOST_PICTURES, len(needed))]
