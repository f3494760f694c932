"""An evaluation's result: as a table, as JSON, and as a folder of pictures."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gradet.files import StrPath, atomic_write
from gradet.images.writing import write_image
from gradet.tasks.evaluate.figures import ClassFigures
from gradet.tasks.evaluate.judging import Judged
from gradet.tasks.evaluate.pictures import contact_sheet, plot_recall


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Figures by class, with means over the classes that have labelled objects. Printing it gives a table."""

    classes: dict[str, ClassFigures]
    threshold: float
    pictures: list[Judged]
    notes: list[str]

    @cached_property
    def mean(self) -> dict[str, float]:
        """The mean of each figure, and the sum of each count."""
        rows = [figures.to_dict() for figures in self.classes.values()]
        known = {name: [row[name] for row in rows if not np.isnan(row[name])] for name in rows[0]}
        counts = ("objects", "hits", "false_alarms")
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
        return head | {"mean": defined(self.mean), "classes": classes, "notes": self.notes}

    def contact_sheet(self, count: int = 24) -> Image.Image:
        """A picture of the `count` worst misses and the `count` worst false alarms."""
        return contact_sheet(self.pictures, list(self.classes), self.threshold, count)

    def plot(self, path: StrPath) -> None:
        """Plot recall against false alarms to a PNG, SVG or PDF file. Needs the `report` extra."""
        title = f"{len(self.pictures)} pictures; dots mark the threshold, {self.threshold:.3g}"
        plot_recall(self.classes, title, path)

    def save(self, folder: StrPath) -> None:
        """Write figures.json, mistakes.png and recall.png into a folder."""
        with atomic_write(Path(folder, "figures.json")) as temporary:
            temporary.write_text(json.dumps(self.to_dict(), indent=2) + "\n")
        write_image(self.contact_sheet(), Path(folder, "mistakes.png"))
        self.plot(Path(folder, "recall.png"))

    def __repr__(self) -> str:
        titles = {"objects": "objects", "ap": "AP", "ap_coco": "AP.5:.95", "recall@0.1": "recall@0.1"}
        titles |= {"recall": "recall", "precision": "precision", "f1": "F1", "false_alarms": "false alarms"}
        rows = [(name, figures.to_dict()) for name, figures in self.classes.items()]
        rows += [("all", self.mean)] * (len(rows) > 1)
        table = [["class", *titles.values()], *([name, *(_cell(row[key]) for key in titles)] for name, row in rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
        legend = (
            f"{len(self.pictures)} pictures. AP is at an overlap of 0.5, recall@0.1 at 0.1 false alarms a picture.\n"
            f"The last four columns are at a threshold of {self.threshold:.3g}."
        )
        return "\n".join([*lines, "", legend, *(f"Note: {note}." for note in self.notes)])


def _cell(value: float) -> str:
    return str(value) if isinstance(value, int) else "-" if np.isnan(value) else f"{value:.3f}"
