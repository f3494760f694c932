"""What proposes boxes: the trained models and, for classes that they have not learned, templates."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

import gradet
from gradet.boxes import areas, overlaps
from gradet.errors import GradetError
from gradet.labels.dataset import MIN_SIDE
from gradet.labels.entries import Box, Edges
from gradet.model.effort import SIMILAR
from gradet.studio.committee import SMALLER, Committee, unrivalled
from gradet.studio.edits import Sheet
from gradet.studio.folder import Folder
from gradet.studio.store import objects

if TYPE_CHECKING:
    from gradet.detector import Detector

LEAST_SCORE = 0.02  # where the slider ends
_MOST = 300  # proposals on a picture
_SAME_PLACE = 0.5  # overlap at which two proposals are rival names for one object
_TEMPLATE_SIDE = 1600  # pixels of a picture in which templates are cut and searched for, if they stay this large:
_TEMPLATE_SIZE = 48
# A template's score says whether a box is a copy of it, and under SIMILAR how alike the two are. Here the question is
# whether they are of one kind. These are points on the curve from the one to the other.
_SCORES = (*(SIMILAR * likeness for likeness in (0.5, 0.64, 0.7, 0.74, 0.8, 1)), 1)
_CHANCES = (LEAST_SCORE, 0.06, 0.2, 0.35, 0.7, 0.85, 1)


@dataclass(frozen=True)
class Example:
    """The box from which a template is cut."""

    picture: str
    xyxy: Edges
    label: str

    @property
    def size(self) -> float:
        return math.sqrt(areas(np.array(self.xyxy)))


@dataclass(frozen=True)
class Proposer:
    """Equal proposers propose the same. `classes` are those of the model that still exist."""

    learned: Committee | None = None
    classes: frozenset[str] = frozenset()
    examples: tuple[Example, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.classes or self.examples)

    def has_seen(self, name: str) -> bool:
        """Whether it has learned from a picture, which can then say nothing of how good it is."""
        return bool(self.learned and name in self.learned.sheets) or any(e.picture == name for e in self.examples)

    def propose(self, folder: Folder, name: str) -> list[Box]:
        """Boxes with scores, best first."""
        boxes: list[Box] = []
        if self.learned and self.classes:
            voted = self.learned.vote(folder.pixels(name))
            boxes += [box for box in voted if box.label in self.classes and (box.score or 0) >= LEAST_SCORE]
        if self.examples:
            boxes += self._matches(folder, name)
        return _distinct(boxes)

    def searcher(self, folder: Folder, name: str, label: str, threshold: float) -> tuple[Detector, dict[str, Any]]:
        """The detector that is responsible for a class, and the options that come nearest to the proposals."""
        if self.learned and label in self.classes:
            best = max((box.score or 0 for box in self.learned.vote(folder.pixels(name))), default=0)
            needed = round(math.sqrt(threshold * max(best, threshold)), 2)  # as a vote is weighed against the best
            return self.learned.detectors[0], {"min_size": self.learned.min_size, "threshold": needed}
        for example in self.examples:
            if example.label == label and (detector := _template(folder, example, 1.0)):
                return detector, {"threshold": float(np.interp(threshold, _CHANCES, _SCORES))}
        raise GradetError(f"nothing has been learned about “{label}” yet; draw and confirm a few more")

    def _matches(self, folder: Folder, name: str) -> Iterable[Box]:
        width, height = folder.size(name)
        least = _TEMPLATE_SIZE / min(example.size for example in self.examples)
        pixels = folder.pixels(name, max(_TEMPLATE_SIDE, math.ceil(least * max(width, height))))
        scale = pixels.shape[1] / width
        for example in self.examples:
            if detector := _template(folder, example, round(scale, 3)):
                smallest = max(detector.model.min_size, SMALLER * example.size * scale)
                for row in detector.detect(pixels, min_size=smallest, threshold=_SCORES[0])[:_MOST]:
                    chance = float(np.interp(row.score, _SCORES, _CHANCES))
                    yield Box(tuple((row.xyxy / scale).tolist()), example.label, score=chance)


def smallest_size(sheets: Iterable[Sheet]) -> float:
    """The size of the smallest object."""
    return math.sqrt(areas(np.array([box.xyxy for sheet in sheets for box in objects(sheet)])).min())


def doubt(scores: ArrayLike) -> float:
    """How much a picture would teach: the entropy of its five most doubtful detections, in bits."""
    chances = np.asarray(scores, float).clip(1e-6, 1 - 1e-6)
    return float(np.sort(-chances * np.log2(chances) - (1 - chances) * np.log2(1 - chances))[-5:].sum())


@lru_cache(64)
def _template(folder: Folder, example: Example, scale: float) -> Detector | None:
    """None for a box that is too plain or too small, which has to wait for the first training."""
    try:
        size = folder.size(example.picture)
        pixels = folder.pixels(example.picture, math.floor(max(size) * scale * 0.99))
        left, top, right, bottom = (max(round(edge * pixels.shape[1] / size[0]), 0) for edge in example.xyxy)
        return gradet.template({example.label: pixels[top:bottom, left:right]})
    except GradetError:
        return None


def _distinct(boxes: list[Box]) -> list[Box]:
    usable = (box for box in boxes if min(np.subtract(box.xyxy[2:], box.xyxy[:2])) >= MIN_SIDE)
    boxes = sorted(usable, key=lambda box: -(box.score or 0))[:_MOST]
    xyxy = np.array([box.xyxy for box in boxes]).reshape(-1, 4)
    return [boxes[row] for row in unrivalled(overlaps(xyxy, xyxy) > _SAME_PLACE)]
