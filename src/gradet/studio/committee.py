"""The last few models vote. Each is trained fast on few examples, so each errs in its own way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gradet.boxes import overlap, overlaps
from gradet.labels.entries import Box, Edges
from gradet.studio.edits import Sheet

if TYPE_CHECKING:
    from gradet.detector import Detector

SMALLER = 0.6  # than the smallest example, an object is still searched for
# A search for each vote: its model, counted from the latest, and a factor on the smallest size. That shifts every level
# of the pyramid, so one model's searches differ too.
_VOTES = ((0, 1.0), (0, 0.93), (0, 0.86), (1, 0.96), (2, 0.89), (3, 1.0))
_LEAST_VOTE, _MOST_BOXES = 0.02, 300
_ONE_OBJECT = 0.45  # overlap
_PART = 0.7  # share of a box that lies in another


@dataclass(frozen=True, eq=False)
class Committee:
    """Models, the latest first, with the sheets that the latest learned and the size of their smallest object."""

    detectors: tuple[Detector, ...]
    sheets: Mapping[str, Sheet]
    smallest: float

    def joined(self, earlier: Committee | None) -> Committee:
        """With the models of an earlier one, unless they learned from labels that have since been changed."""
        if not earlier or any(self.sheets.get(name) != sheet for name, sheet in earlier.sheets.items()):
            return self
        return Committee((*self.detectors, *earlier.detectors)[: _VOTES[-1][0] + 1], self.sheets, self.smallest)

    @property
    def min_size(self) -> float:
        """In a large photo, a search for objects far smaller than any example would be slow, and mostly wrong."""
        return max(self.detectors[0].model.min_size, SMALLER * self.smallest)

    def vote(self, pixels: np.ndarray) -> list[Box]:
        """Boxes, best first. Each is the mean of those that the searches put there, with the mean of their scores."""
        votes = [(self.detectors[age], factor) for age, factor in _VOTES if age < len(self.detectors)]
        found = [
            each.detect(pixels, self.min_size * factor, threshold=_LEAST_VOTE)[:_MOST_BOXES] for each, factor in votes
        ]
        boxes = []
        for label in self.detectors[0].classes:
            own = [
                part[part.labels == label]
                for part, (each, _) in zip(found, votes, strict=True)
                if label in each.classes
            ]
            xyxy, scores = np.vstack([part.xyxy for part in own]), np.concatenate([part.scores for part in own])
            voters = np.repeat(np.arange(len(own)), list(map(len, own)))
            boxes += [Box(edges, label, score=total / len(own)) for edges, total in _merged(xyxy, scores, voters)]
        # Weak boxes beside a sure one are nearly always wrong. In a picture without a sure one, they are worth a look.
        best = max((box.score or 0 for box in boxes), default=1)
        return sorted(
            (box._replace(score=(box.score or 0) ** 2 / best) for box in boxes), key=lambda box: -(box.score or 0)
        )


def _merged(xyxy: np.ndarray, scores: np.ndarray, voters: np.ndarray) -> list[tuple[Edges, float]]:
    """The edges and summed scores of each cluster, but for parts of a better one and boxes around it."""
    order = np.argsort(-scores, kind="stable")
    xyxy, scores, voters = xyxy[order].astype(float), scores[order].astype(float), voters[order]
    alike, free, clusters = overlaps(xyxy, xyxy) > _ONE_OBJECT, np.ones(len(order), bool), []
    for row in range(len(order)):
        if free[row] and len(members := np.flatnonzero(free & alike[row])):
            free[members] = False
            members = members[np.unique(voters[members], return_index=True)[1]]
            mean = tuple(np.average(xyxy[members], 0, scores[members]).tolist())
            clusters.append((mean, float(scores[members].sum())))
    clusters.sort(key=lambda cluster: -cluster[1])
    edges = np.array([cluster[0] for cluster in clusters]).reshape(-1, 4)
    inside = overlap(edges[:, None], edges, regions=True) > _PART
    return [clusters[row] for row in unrivalled(inside | inside.T)]


def unrivalled(rivals: np.ndarray) -> list[int]:
    """Of boxes that come best first, the rows of those without a rival that is better and stays."""
    kept: list[int] = []
    for row in range(len(rivals)):
        if not rivals[row, kept].any():
            kept.append(row)
    return kept
