"""One class's figures over all pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gradet import metrics
from gradet.tasks.evaluate.judging import Judged

FALSE_ALARM_RATES = (0.02, 0.1, 1.0)  # a picture


@dataclass(frozen=True)
class ClassFigures:
    """One class's figures. `ap` is at an overlap of 0.5 and `ap_coco` the mean from 0.5 to 0.95.

    Counts, recall, precision and F1 are at the evaluation's threshold. Each of the `objects` is among the `hits`,
    found under a `wrong_class`, or `missed`. As in COCO, `false_alarms` include other objects given this class.
    """

    objects: int
    images: int  # those in which a false alarm can be told
    ap: float
    ap_coco: float
    hits: int
    wrong_class: int
    missed: int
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
        names = (
            "objects",
            "ap",
            "ap_coco",
            "hits",
            "wrong_class",
            "missed",
            "false_alarms",
            "recall",
            "precision",
            "f1",
        )
        rates = {f"recall@{rate:g}": self.recall_at(rate) for rate in FALSE_ALARM_RATES}
        return {name: getattr(self, name) for name in names} | rates


def class_figures(pictures: Sequence[Judged], confusion: np.ndarray, label: int, threshold: float) -> ClassFigures:
    scores = np.concatenate([picture.scores[picture.labels == label] for picture in pictures])
    outcomes = np.hstack([picture.outcomes[:, picture.labels == label] for picture in pictures])
    objects, hits, missed = int(confusion[label].sum()), int(confusion[label, label]), int(confusion[label, -1])
    precisions = [metrics.average_precision(scores, at_overlap, objects) for at_overlap in outcomes]
    return ClassFigures(
        objects=objects,
        images=sum(picture.truth.exhaustive for picture in pictures),
        ap=precisions[0],
        ap_coco=float(np.mean(precisions)),
        hits=hits,
        wrong_class=objects - hits - missed,
        missed=missed,
        false_alarms=int((outcomes[0, scores >= threshold] == metrics.FALSE_ALARM).sum()),
        curve=metrics.curve(scores, outcomes[0]),
    )
