"""How well a detector does on labelled pictures."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradet import metrics
from gradet.boxes import overlaps
from gradet.engine.threads import cores
from gradet.errors import GradetError, LabelError
from gradet.files import StrPath, atomic_write
from gradet.labels import Dataset, LabelledImage, LabelSource, read_labels
from gradet.labels.entries import UNNAMED
from gradet.tasks.batch.executors import thread_pool
from gradet.tasks.batch.journal import progress_bar

if TYPE_CHECKING:
    from PIL import Image

    from gradet.detector import Detector

LOWEST_SCORE = 0.01  # where the curves end
FALSE_ALARM_RATES = (0.02, 0.1, 1.0)  # a picture


class Judged(NamedTuple):
    """One picture's labels, its detections down to the lowest score, and how they match."""

    truth: LabelledImage
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    outcomes: np.ndarray
    rows: np.ndarray


@dataclass(frozen=True)
class ClassFigures:
    """One class's figures. `ap` is at an overlap of 0.5 and `ap_coco` the mean from 0.5 to 0.95.

    `hits`, `false_alarms` and what follows from them are at the evaluation's threshold.
    """

    objects: int
    images: int  # those in which a false alarm can be told
    ap: float
    ap_coco: float
    hits: int
    false_alarms: int
    curve: metrics.Curve = field(repr=False)

    @property
    def recall(self) -> float:
        """The share of the objects that is found."""
        return self.hits / self.objects if self.objects else np.nan

    @property
    def precision(self) -> float:
        """The share of the detections that is right."""
        return self.hits / (self.hits + self.false_alarms) if self.hits or self.false_alarms else np.nan

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 2 * self.hits / (self.objects + self.hits + self.false_alarms) if self.objects else np.nan

    def recall_at(self, false_alarms_per_image: float) -> float:
        """The best recall at any threshold with no more false alarms than that."""
        allowed = self.curve.false_alarms <= false_alarms_per_image * self.images + 1e-9
        return float(self.curve.hits[allowed].max() / self.objects) if self.objects else np.nan

    def to_dict(self) -> dict[str, float]:
        """The figures by name."""
        names = ("objects", "ap", "ap_coco", "hits", "false_alarms", "recall", "precision", "f1")
        rates = {f"recall@{rate:g}": self.recall_at(rate) for rate in FALSE_ALARM_RATES}
        return {name: getattr(self, name) for name in names} | rates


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

    def contact_sheet(self, count: int = 24) -> "Image.Image":
        """A picture of the `count` worst misses and the `count` worst false alarms."""
        from gradet.tasks.evaluation_pictures import contact_sheet

        return contact_sheet(self, count)

    def plot(self, path: StrPath) -> None:
        """Plot recall against false alarms to a PNG, SVG or PDF file. Needs the `report` extra."""
        from gradet.tasks.evaluation_pictures import plot

        plot(self, path)

    def save(self, folder: StrPath) -> None:
        """Write figures.json, mistakes.png and recall.png into a folder."""
        from gradet.images.writing import write_image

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


def evaluate(
    detector: "Detector", labels: LabelSource, *, threshold: float | None = None, progress: bool = False, **options: Any
) -> Evaluation:
    """Run a detector on labelled pictures, on all cores, and score it. `options` go to `Detector.detect`.

    `threshold` is where precision, recall and mistakes are counted; by default, the detector's own.
    """
    dataset, classes = read_labels(labels, split="test"), list(detector.classes)
    threshold = float(detector.threshold if threshold is None else threshold)
    if not 0 <= threshold <= 1:
        raise GradetError(f"the threshold is a score from 0 to 1, not {threshold}")
    notes = [*dataset.notes, *(f"skipped {message}" for message in dataset.skipped[:5])]
    notes += [f"skipped {len(dataset.skipped) - 5} more boxes"] * (len(dataset.skipped) > 5)
    truths = _in_model_classes(dataset, classes, notes)
    options = {"threads": 1} | options | {"threshold": min(threshold, LOWEST_SCORE)}

    def judge(truth: LabelledImage) -> Judged:
        found = detector.detect(truth.read(), **options)
        boxes, numbers = found.bounds.astype(float), np.array([classes.index(name) for name in found.labels], int)
        return Judged(truth, boxes, found.scores, numbers, *metrics.match(boxes, found.scores, numbers, truth))

    pictures = [judge(truths[0])]  # alone, so that the kernels are compiled once
    with thread_pool(cores()) as pool, progress_bar(len(truths) - 1, progress) as advance:
        for judged in pool.map(judge, truths[1:]):
            pictures.append(judged)
            advance()
    precision = metrics.average_precision([(p.boxes, p.scores, p.labels) for p in pictures], truths, len(classes))
    figures = {name: _figures(pictures, number, precision[number], threshold) for number, name in enumerate(classes)}
    return Evaluation(figures, threshold, pictures, notes + _advice(pictures, threshold, options.get("min_size", 24)))


def _cell(value: float) -> str:
    return str(value) if isinstance(value, int) else "-" if np.isnan(value) else f"{value:.3f}"


def _in_model_classes(dataset: Dataset, classes: list[str], notes: list[str]) -> list[LabelledImage]:
    """The labels numbered as the model numbers its classes, without those of classes that it does not know."""
    numbers = np.array([_model_class(name, classes) for name in dataset.classes], int)
    if len(classes) == len(numbers) == 1 and any(n == UNNAMED or n.isdigit() for n in (*classes, *dataset.classes)):
        numbers[0] = 0
    if len(numbers) and numbers.max() < 0:
        raise LabelError(
            f"the labels' classes ({', '.join(dataset.classes)}) are not the model's ({', '.join(classes)}); "
            "choose another model, or rename them"
        )
    if unknown := [name for name, number in zip(dataset.classes, numbers, strict=True) if number < 0]:
        notes.append(f"the model does not know {', '.join(unknown)}, whose boxes are left out")
    truths = []
    for image in dataset.images:
        known = numbers[image.labels] >= 0
        columns = {name: getattr(image, name)[known] for name in ("boxes", "ignored", "keypoints")}
        truths.append(replace(image, labels=numbers[image.labels[known]], **columns))
    return truths


def _model_class(name: str, classes: list[str]) -> int:
    """A class's number, allowing for letter case and a plural, as in a folder of crops called Faces; else -1."""
    if name in classes:
        return classes.index(name)
    plain = [known.casefold().removesuffix("s") if len(known) > 1 else known for known in (*classes, name)]
    return plain.index(plain[-1]) if plain[-1] in plain[:-1] else -1


def _figures(pictures: list[Judged], number: int, precision: np.ndarray, threshold: float) -> ClassFigures:
    scores = np.concatenate([picture.scores[picture.labels == number] for picture in pictures])
    outcomes = np.concatenate([picture.outcomes[picture.labels == number] for picture in pictures])
    reported = outcomes[scores >= threshold]
    return ClassFigures(
        objects=sum(int(((p.truth.labels == number) & ~p.truth.ignored).sum()) for p in pictures),
        images=sum(picture.truth.exhaustive for picture in pictures),
        ap=float(precision[0]),
        ap_coco=float(precision.mean()),
        hits=int((reported == metrics.HIT).sum()),
        false_alarms=int((reported == metrics.FALSE_ALARM).sum()),
        curve=metrics.curve(scores, outcomes),
    )


def _advice(pictures: list[Judged], threshold: float, min_size: float | None) -> list[str]:
    """Causes of poor figures that lie in the labels or the options, and not in the model."""
    small = misplaced = 0
    for truth, boxes, scores, labels, outcomes, rows in pictures:
        missed = ~truth.ignored & ~np.isin(np.arange(len(truth.boxes)), rows[scores >= threshold])
        small += (np.sqrt((truth.boxes[missed, 2:] - truth.boxes[missed, :2]).prod(axis=1)) < (min_size or 0)).sum()
        alarms = (outcomes == metrics.FALSE_ALARM) & (scores >= threshold)
        near = (overlaps(boxes[alarms], truth.boxes[missed]) > 0.25) & (labels[alarms, None] == truth.labels[missed])
        misplaced += near.any(axis=0).sum()
    partial = sum(not picture.truth.exhaustive for picture in pictures)
    advice = [
        (small, f"{small} of the misses are under {min_size} px, where the search starts; lower min_size"),
        (misplaced, f"{misplaced} of the misses were found but framed differently, and so are false alarms as well"),
        (partial, f"{partial} pictures are crops or partly labelled, so no false alarms are counted in them"),
    ]
    return [text for count, text in advice if count]
