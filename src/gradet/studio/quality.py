"""How good the proposals are, judged on each picture as they were before the user corrected them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradet import metrics
from gradet.errors import GradetError
from gradet.labels import LabelledImage
from gradet.labels.entries import Box
from gradet.studio.edits import Sheet, as_json, parse_boxes
from gradet.studio.folder import Folder
from gradet.studio.store import objects

DRAWING, REJECTING = 5, 1  # the user's work for a missed object, and for a wrong proposal
_THRESHOLDS = np.arange(5, 96, 5) / 100
_USUAL = 0.25
_PRIOR = 12  # work that a threshold of 1 away from the usual must have saved
_RECENT = 20  # pictures
_LEAST_PICTURES, _LEAST_OBJECTS = 10, 25  # in each of two spans, to tell whether the later is better
_LEAST_GAIN = 0.02  # of F1
_REMEMBERED = 300  # pictures


class Judged(NamedTuple):
    """One picture's objects, and its hits and false alarms at each threshold."""

    objects: int
    hits: np.ndarray
    alarms: np.ndarray


class Quality:
    """Remembers what was proposed for each confirmed picture, and compares that with its labels as they are now."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._proposed = folder, dict[str, list[Box]]()
        self._judged: dict[str, tuple[Sheet, Judged]] = {}
        with suppress(OSError, GradetError):
            for line in folder.own("history.jsonl").read_text("utf-8").splitlines()[-_REMEMBERED:]:
                with suppress(ValueError, LookupError, TypeError):  # a line that a kill has torn
                    record = json.loads(line)
                    rows = record["proposals"]
                    boxes = [parse_boxes([row])[0]._replace(score=float(row["score"])) for row in rows]
                    self._proposed[record["picture"]] = boxes

    def record(self, name: str, proposals: Sequence[Box]) -> None:
        """Note what a model that had not seen a picture proposed for it."""
        if name in self._proposed:
            return
        self._proposed = dict([*self._proposed.items(), (name, list(proposals))][-_REMEMBERED:])
        line = json.dumps({"picture": name, "proposals": list(map(as_json, proposals))})
        with suppress(OSError), self._folder.own("history.jsonl").open("a", encoding="utf-8") as file:
            file.write(f"\n{line}")

    def rename(self, old: str, new: str) -> None:
        """Follow a class to its new name."""
        proposed, self._proposed, self._judged = self._proposed, {}, {}
        with suppress(OSError):
            self._folder.own("history.jsonl").unlink()
        for name, boxes in proposed.items():
            self.record(name, [box._replace(label=new) if box.label == old else box for box in boxes])

    def threshold(self, sheets: Mapping[str, Sheet]) -> float:
        """The threshold that would have left the least work on the latest pictures."""
        saved = sum(DRAWING * each.hits - REJECTING * each.alarms for each in self._series(sheets)[-_RECENT:])
        return float(_THRESHOLDS[np.argmax(saved - _PRIOR * np.abs(_THRESHOLDS - _USUAL))])

    def summary(self, sheets: Mapping[str, Sheet]) -> dict[str, Any] | None:
        """The latest pictures' counts at that threshold, the course of F1, and whether it has stopped rising."""
        series = self._series(sheets)
        if not any(each.objects for each in series):
            return None
        column = int(np.abs(_THRESHOLDS - self.threshold(sheets)).argmin())
        rows = np.array([(each.objects, each.hits[column], each.alarms[column]) for each in series])
        total, hits, alarms = rows[-_RECENT:].sum(axis=0).tolist()
        course = [_f1(rows[max(end - _RECENT // 2, 0) : end]) for end in range(1, len(rows) + 1)]
        counts = {"pictures": len(rows[-_RECENT:]), "objects": total, "hits": hits, "alarms": alarms}
        return counts | {"course": course, "levelled": _has_levelled(rows)}

    def _series(self, sheets: Mapping[str, Sheet]) -> list[Judged]:
        series = []
        for name, proposals in self._proposed.items():
            if (sheet := sheets.get(name)) and sheet.confirmed:
                known = self._judged.get(name)
                if not known or known[0] is not sheet:
                    known = self._judged[name] = sheet, _judge(proposals, sheet)
                series.append(known[1])
        return series


def _judge(proposals: Sequence[Box], sheet: Sheet) -> Judged:
    real, numbers = objects(sheet), {box.label: n for n, box in enumerate([*proposals, *sheet.boxes])}
    regions = [box._replace(label=label) for box in sheet.boxes if box.ignored for label in numbers]

    def columns(boxes: Sequence[Box]) -> tuple[np.ndarray, np.ndarray]:
        return np.array([box.xyxy for box in boxes]).reshape(-1, 4), np.array([numbers[b.label] for b in boxes], int)

    ignored = np.arange(len(real + regions)) >= len(real)
    truth = LabelledImage(Path(), *columns(real + regions), ignored, np.zeros((len(ignored), 0, 2)))
    (xyxy, labels), scores = columns(proposals), np.array([box.score for box in proposals], float)
    outcomes, shown = metrics.match(xyxy, scores, labels, truth).outcomes, scores >= _THRESHOLDS[:, None]
    hits, alarms = ((shown & (outcomes == kind)).sum(axis=1) for kind in (metrics.HIT, metrics.FALSE_ALARM))
    return Judged(len(real), hits, alarms)


def _f1(rows: np.ndarray) -> float:
    total, hits, alarms = rows.sum(axis=0).tolist()
    return 2 * hits / (total + hits + alarms) if total + alarms else 1.0


def _has_levelled(rows: np.ndarray) -> bool:
    """Whether the last third of the pictures went no better than the third before it."""
    span = len(rows) // 3
    earlier, later = rows[-2 * span : -span], rows[-span:]
    enough = span >= _LEAST_PICTURES and min(earlier[:, 0].sum(), later[:, 0].sum()) >= _LEAST_OBJECTS
    return bool(enough and _f1(later) - _f1(earlier) < _LEAST_GAIN)
