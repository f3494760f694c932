"""Following one picture through the pipeline, and one box to the step that lost it."""

import math
from typing import Any, NamedTuple

import numpy as np

from gradet.boxes import areas, cxcywh_to_xyxy, overlap
from gradet.detector import Detector
from gradet.engine.candidates import HEIGHT, LOG_ODDS, WIDTH, X, Y
from gradet.engine.counts import Windows, windows_around
from gradet.engine.matching.comparison import COLOUR, SHAPE
from gradet.engine.matching.search import Checked, MatchingEngine
from gradet.engine.search import SMALLEST
from gradet.engine.work import measure_work
from gradet.model import Model

OVERLAP = 0.4  # at which a window, a candidate or a detection is taken to be about the box


class Step(NamedTuple):
    """One hurdle. `value` is the best that anything near the box reached, or None if nothing came so far."""

    name: str
    measure: str
    value: float | None
    needed: float

    @property
    def passed(self) -> bool:
        """Whether `value` reached `needed`."""
        return self.value is not None and self.value >= self.needed


class Verdict(NamedTuple):
    """What became of a box.

    Attributes:
        steps: the hurdles in order. The sieve's are those of the one window that got furthest.
        rejected_by: the step that lost the object; None if it was found, or if no window fits the box.
        window: the box that this window stands for.
        remedies: options with which the object was found when they were tried.
    """

    box: np.ndarray
    found: bool
    steps: tuple[Step, ...]
    rejected_by: Step | None
    window: np.ndarray | None
    summary: str
    remedies: tuple[str, ...]


class Trace:
    """An upright search of one picture, with what each part of the pipeline let through."""

    def __init__(self, detector: Detector, pixels: np.ndarray, options: dict[str, Any]) -> None:
        self.detector, self.pixels, self.options = detector, pixels, options
        self.found = detector.detect(pixels, **options)
        self.engine = detector.engine(options["effort"])
        height, width = pixels.shape[:2]
        self.scope = self.engine.scope(width, height, options["min_size"], options["max_size"], rotation=0)
        self.pyramid = self.engine.pyramid(pixels, self.scope)
        self.work = measure_work(self.engine, pixels, self.scope)
        _, *self.verified = self.engine.cascade(self.pyramid, self.work.candidates, self.scope)
        self.checked = None
        if isinstance(self.engine, MatchingEngine):
            self.checked = self.engine.check(self.pyramid, self.work.candidates, self.scope)

    def verdict(self, box: np.ndarray) -> Verdict:
        model, threshold = self.engine.model, self.options["threshold"]
        window, steps = _furthest(model, list(windows_around(self.engine, self.pyramid, self.scope, box, OVERLAP)))
        peaks = int(_near(_boxes(self.work.candidates), box).sum())
        later = [Step("local maximum", "number of peaks", peaks, 1)]
        for number, (verifier, rows) in enumerate(zip(model.verifiers, self.verified, strict=True), 1):
            best = _best(rows[_near(_boxes(rows), box), LOG_ODDS])
            later.append(Step(f"verifier {number}", "log-odds", best, verifier.threshold))
        if self.checked:
            later += _close_check(self.checked, box, peaks)
        needed = model.threshold if threshold is None else threshold
        later.append(Step("final score", "score", self._score(box, threshold=0), needed))

        # A verifier can pull a distant window onto the object, so the failure that counts follows the last success.
        last = max((index for index, step in enumerate(later) if step.passed), default=-1)
        found, ahead = later[-1].passed, later[last + 1 :] if last >= 0 else steps and steps + later
        rejected_by = next((step for step in ahead if not step.passed), None)
        if not steps and not self.scope.min_size <= _size(box) <= self.scope.max_size:
            rejected_by = None  # whatever was pulled onto it, no window of its own size was tried
        summary = f"Found, with a score of {later[-1].value:.2f}." if found else self._reason(box, rejected_by, later)
        remedies = () if found else self._remedies(box, later[-1].value)
        return Verdict(box, found, tuple(steps + later), rejected_by, window, summary, remedies)

    def _reason(self, box: np.ndarray, step: Step | None, later: list[Step]) -> str:
        if step is None:
            size, (low, high) = _size(box), self.scope[:2]
            if not low <= size <= high:
                limit = f"starts at {low:.0f}" if size < low else f"ends at {high:.0f}"
                return f"Never searched for: its size is {size:.0f} px, and the search {limit}."
            left, top, right, bottom = np.ceil(box).clip(0).astype(int)
            if self.checked and self.pixels[top:bottom, left:right].std(axis=(0, 1)).max() < 1:
                return "Never searched for: the picture is blank there."
            return "Never searched for: none of the model's windows has about this shape and place."
        if step is later[0]:
            return "It passed the sieve, but a window beside it had a higher count and went on in its place."
        if self.checked and step in later[1:3]:
            return f"Rejected at {step.name}: it passed the sieve, but is too unlike the template's picture."
        if step.value is None:
            how = "moved off the box by a verifier, or merged" if self.verified else "merged"
            return f"It passed the sieve, but was {how} into a better candidate that frames something else."
        value, needed, short = (f"{round(x, 3):g}" for x in (step.value, step.needed, step.needed - step.value))
        place = "the threshold" if step is later[-1] else step.name
        return f"Rejected at {place}: {step.measure} {value} where {needed} was needed, so {short} short."

    def _score(self, box: np.ndarray, **changes: Any) -> float | None:
        found = self.detector.detect(self.pixels, **self.options | changes)
        return _best(found.scores[_near(found.xyxy, box)])

    def _remedies(self, box: np.ndarray, score: float | None) -> tuple[str, ...]:
        size, trials = _size(box), [("rotation", 45.0), ("rotation", 180.0)]
        if size < 1.25 * self.scope.min_size:
            trials.insert(0, ("min_size", max(math.floor(0.8 * size), SMALLEST)))
        if size > self.scope.max_size / 1.25:
            trials.insert(0, ("max_size", math.ceil(1.25 * size)))
        if score and score >= 0.05:  # below which it would bring a flood of false alarms
            trials.append(("threshold", math.floor(score * 100) / 100))
        works: dict[str, float] = {}
        for name, value in trials:
            if name not in works and self._score(box, **{name: value}) is not None:
                works[name] = value
        return tuple(f"--{name.replace('_', '-')} {value:g}" for name, value in works.items())


def _close_check(checked: Checked, box: np.ndarray, peaks: int) -> list[Step]:
    """A template's steps. The comparison is named after whichever differs more, in the best candidate."""
    steps, before = [], peaks
    for name, rows in (("the glance", checked.glanced), ("the alignment", checked.aligned)):
        left = int(_near(_boxes(rows), box).sum())
        steps.append(Step(name, "number of candidates", left if left or before else None, 1))
        before = left
    near = np.flatnonzero(_near(_boxes(checked.compared), box))
    if not len(near):
        return [*steps, Step("the comparison", "likeness", None, 0)]
    shape, colour = checked.measures[near[checked.compared[near, LOG_ODDS].argmax()], [SHAPE, COLOUR]].tolist()
    return [
        *steps,
        Step(f"the comparison of {'shape' if shape >= colour else 'colour'}", "likeness", 1 - max(shape, colour), 0),
    ]


def _furthest(model: Model, groups: list[Windows]) -> tuple[np.ndarray | None, list[Step]]:
    """The window that passed the largest share of its stages and, among those, came closest at the next."""
    entries = []
    for windows in groups:
        margins = windows.counts - windows.needed
        passed = (margins >= 0).cumprod(axis=1).sum(axis=1)
        margin = margins[np.arange(len(passed)), passed.clip(0, margins.shape[1] - 1)]
        row = np.lexsort((margin, passed))[-1]
        entries.append((passed[row] / margins.shape[1], margin[row], windows, row))
    if not entries:
        return None, []
    *_, windows, row = max(entries, key=lambda entry: entry[:2])
    several = len(list(model.walk())) > 1
    names = [f"sieve stage {stage + 1}" + f" of cell {cell + 1}" * several for cell, stage in windows.stages]
    columns = zip(names, windows.counts[row].tolist(), windows.needed.tolist(), strict=True)
    return windows.boxes[row], [Step(name, "count", count, needed) for name, count, needed in columns]


def _boxes(candidates: np.ndarray) -> np.ndarray:
    return cxcywh_to_xyxy(candidates[:, [X, Y, WIDTH, HEIGHT]])


def _near(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    return overlap(boxes, box) >= OVERLAP


def _best(values: np.ndarray) -> float | None:
    return float(values.max()) if len(values) else None


def _size(box: np.ndarray) -> float:
    return math.sqrt(areas(box))
