"""An evaluation's result: as a table, as JSON, and as a folder of pictures."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gradet.files import StrPath, atomic_write, check_kind
from gradet.images.writing import write_image
from gradet.tasks.evaluate.figures import ClassFigures
from gradet.tasks.evaluate.judging import Judged
from gradet.tasks.evaluate.pictures import contact_sheet, plot_confusion, plot_recall

REPORT_FILES = ("figures.json", "mistakes.png", "recall.png", "confusion.png")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Figures by class, with means over the classes that have labelled objects. Printing it gives a table.

    Attributes:
        classes: the figures of each of the model's classes.
        threshold: the score at which hits and mistakes are counted.
        confusion: counts by labelled class (rows) and detected class (columns), in the order of `classes`. One more
            column holds the misses, and one more row the false alarms on the background.
        pictures: each picture's labels, detections and matches.
        notes: what was left out, and causes of poor figures that do not lie in the model.
    """

    classes: dict[str, ClassFigures]
    threshold: float
    confusion: np.ndarray
    pictures: list[Judged]
    notes: list[str]

    @cached_property
    def mean(self) -> dict[str, float]:
        """The mean of each figure, and the sum of each count."""
        rows = [figures.to_dict() for figures in self.classes.values()]
        known = {name: [row[name] for row in rows if not np.isnan(row[name])] for name in rows[0]}
        counts = ("objects", "hits", "wrong_class", "missed", "false_alarms")
        return {name: sum(v) if name in counts else sum(v) / len(v) if v else np.nan for name, v in known.items()}

    @property
    def ap(self) -> float:
        """Mean average precision at an overlap of 0.5."""
        return self.mean["ap"]

    def to_dict(self) -> dict[str, Any]:
        """Every figure as JSON, with None for one that is undefined."""

        def defined(row: dict[str, float]) -> dict[str, float | None]:
            return {name: None if np.isnan(value) else round(value, 5) for name, value in row.items()}

        classes = {name: defined(figures.to_dict()) for name, figures in self.classes.items()}
        head = {"images": len(self.pictures), "threshold": self.threshold}
        figures = {"mean": defined(self.mean), "classes": classes}
        confusion = {"classes": list(classes), "matrix": self.confusion.tolist()}
        return head | figures | {"confusion": confusion, "notes": self.notes}

    def contact_sheet(self, count: int = 24) -> Image.Image:
        """A picture of the worst misses, wrong classes and false alarms, `count` of each."""
        return contact_sheet(self.pictures, list(self.classes), self.threshold, count)

    def plot(self, path: StrPath) -> None:
        """Plot recall against false alarms to a PNG, SVG or PDF file. Needs the `report` extra."""
        title = f"{len(self.pictures)} pictures; dots mark the threshold, {self.threshold:.3g}"
        plot_recall(self.classes, title, path)

    def plot_confusion(self, path: StrPath) -> None:
        """Draw the confusion matrix to a PNG, SVG or PDF file. Needs the `report` extra."""
        title = f"{len(self.pictures)} pictures, at a threshold of {self.threshold:.3g}"
        plot_confusion(self.confusion, list(self.classes), title, path)

    def save(self, folder: StrPath) -> None:
        """Write figures.json, mistakes.png, recall.png and confusion.png into a folder.

        They replace an earlier report, but no other files.
        """
        figures = Path(folder, "figures.json")
        earlier = figures.is_file() and all(key in figures.read_bytes() for key in (b'"mean": {', b'"ap_coco": '))
        for name in REPORT_FILES:
            check_kind(Path(folder, name), "part of a report", lambda _: earlier)
        with atomic_write(figures) as temporary:
            temporary.write_text(json.dumps(self.to_dict(), indent=2) + "\n")
        write_image(self.contact_sheet(), Path(folder, "mistakes.png"))
        self.plot(Path(folder, "recall.png"))
        self.plot_confusion(Path(folder, "confusion.png"))

    def __repr__(self) -> str:
        titles = {"objects": "objects", "ap": "AP", "ap_coco": "AP.5:.95", "recall@0.1": "recall@0.1"}
        titles |= {"recall": "recall", "precision": "precision", "f1": "F1"}
        if len(self.classes) > 1:
            titles |= {"missed": "missed", "wrong_class": "wrong class"}
        titles |= {"false_alarms": "false alarms"}
        rows = [(name, figures.to_dict()) for name, figures in self.classes.items()]
        rows += [("all", self.mean)] * (len(rows) > 1)
        table = [["class", *titles.values()], *([name, *(_cell(row[key]) for key in titles)] for name, row in rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]) for row in table
        ]
        legend = (
            f"{len(self.pictures)} pictures. AP is at an overlap of 0.5, recall@0.1 at 0.1 false alarms a picture.\n"
            f"From recall on, the columns are at a threshold of {self.threshold:.3g}."
        )
        return "\n".join([*lines, "", legend, *self._confusions(), *(f"Note: {note}." for note in self.notes)])

    def _confusions(self, most: int = 5) -> list[str]:
        """A line that names the commonest wrong classes, if there are any."""
        names, counts = list(self.classes), self.confusion[:-1, :-1]
        pairs = sorted(((a, b) for a, b in np.argwhere(counts) if a != b), key=lambda pair: -counts[pair])
        parts = [f"{names[a]} as {names[b]} ({counts[a, b]})" for a, b in pairs[:most]]
        parts += [f"and {len(pairs) - most} more"] * (len(pairs) > most)
        return [f"Wrong classes: {', '.join(parts)}."] if parts else []


def _cell(value: float) -> str:
    return str(value) if isinstance(value, int) else "-" if np.isnan(value) else f"{value:.3f}"
