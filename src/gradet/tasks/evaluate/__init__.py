"""How well a detector does on labelled pictures."""

from dataclasses import replace

import numpy as np

from gradet.boxes import areas
from gradet.detector import Detector, Effort
from gradet.engine.threads import cores
from gradet.errors import GradetError, LabelError
from gradet.labels import Dataset, LabelledImage, LabelSource, read_labels
from gradet.labels.entries import UNNAMED
from gradet.tasks.batch.executors import thread_pool
from gradet.tasks.batch.journal import progress_bar
from gradet.tasks.evaluate.figures import ClassFigures, class_figures
from gradet.tasks.evaluate.judging import Judged, confusion_matrix, judge
from gradet.tasks.evaluate.report import Evaluation

__all__ = ["ClassFigures", "Evaluation", "evaluate"]

LOWEST_SCORE = 0.01  # where the curves end


def evaluate(
    detector: Detector,
    labels: LabelSource,
    *,
    threshold: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    effort: Effort = "best",
    rotation: float = 0,
    threads: int | None = 1,
    progress: bool = False,
) -> Evaluation:
    """Run a detector on labelled pictures, one on each core, and score it.

    `min_size`, `max_size`, `effort`, `rotation` and `threads` are those of `Detector.detect`, for each picture.

    Args:
        labels: labels in any form that `train` reads. Of a data set with splits, the test split.
        threshold: where precision, recall and mistakes are counted. By default, the detector's own.
        progress: whether to show a progress bar.
    """
    dataset, classes = read_labels(labels, split="test"), list(detector.classes)
    threshold = float(detector.threshold if threshold is None else threshold)
    if not 0 <= threshold <= 1:
        raise GradetError(f"the threshold is a score from 0 to 1, not {threshold}")
    notes = [*dataset.notes, *(f"skipped {message}" for message in dataset.skipped[:5])]
    notes += [f"skipped {len(dataset.skipped) - 5} more boxes"] * (len(dataset.skipped) > 5)
    truths = _in_model_classes(dataset, classes, notes)

    def run(truth: LabelledImage) -> Judged:
        found = detector.detect(
            truth.read(),
            min_size=min_size,
            max_size=max_size,
            threshold=min(threshold, LOWEST_SCORE),
            effort=effort,
            rotation=rotation,
            threads=threads,
        )
        numbers = np.array([classes.index(name) for name in found.labels], int)
        return judge(truth, found.bounds.astype(float), found.scores, numbers, threshold)

    pictures = [run(truths[0])]  # alone, so that the kernels are compiled once
    with thread_pool(cores()) as pool, progress_bar(len(truths) - 1, progress) as advance:
        for judged in pool.map(run, truths[1:]):
            pictures.append(judged)
            advance()
    confusion = confusion_matrix(pictures, len(classes))
    figures = {name: class_figures(pictures, confusion, label, threshold) for label, name in enumerate(classes)}
    notes += _advice(pictures, min_size or detector.engine(effort).model.min_size)
    return Evaluation(figures, threshold, confusion, pictures, notes)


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


def _advice(pictures: list[Judged], min_size: float) -> list[str]:
    """Causes of poor figures that lie in the labels or the options, and not in the model."""
    small = sum((areas(picture.truth.boxes[picture.missed]) < min_size**2).sum() for picture in pictures)
    misframed = sum(picture.misframed.sum() for picture in pictures)
    partial = sum(not picture.truth.exhaustive for picture in pictures)
    advice = [
        (small, f"{small} of the misses are under {min_size:.3g} px, where the search starts; lower min_size"),
        (misframed, f"{misframed} of the misses were found but framed differently, and so are false alarms as well"),
        (partial, f"{partial} pictures are crops or partly labelled, so no false alarms are counted in them"),
    ]
    return [text for count, text in advice if count]
