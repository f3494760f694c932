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


def class_figures(pictures: Sequence[Judged], label: int, threshold: float) -> ClassFigures:
    scores = np.concatenate([picture.scores[picture.labels == label] for picture in pictures])
    outcomes = np.hstack([picture.outcomes[:, picture.labels == label] for picture in pictures])
    objects = sum(int(((picture.truth.labels == label) & ~picture.truth.ignored).sum()) for picture in pictures)
    precisions = [metrics.average_precision(scores, at_overlap, objects) for at_overlap in outcomes]
    reported = outcomes[0, scores >= threshold]
    return ClassFigures(
        objects=objects,
        images=sum(picture.truth.exhaustive for picture in pictures),
        ap=precisions[0],
        ap_coco=float(np.mean(precisions)),
        hits=int((reported == metrics.HIT).sum()),
        false_alarms=int((reported == metrics.FALSE_ALARM).sum()),
        curve=metrics.curve(scores, outcomes[0]),
    )
