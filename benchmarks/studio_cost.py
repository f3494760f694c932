"""What labelling costs in the studio, as a share of what it costs by hand.

A simulated user labels each task's pictures through the studio's own store and teacher, in the order that it offers.
A drawn or corrected box costs 5, and a rejected proposal or a confirmed picture 1. By hand, each box is drawn and each
picture confirmed. The user spends a second for each point, leaves the threshold on Auto, and never waits: a model
proposes only once the CPU time of its training has passed. A proposal is accepted as it is if it has the object's class
and overlaps it by half. Regions that the task ignores are free, either way.
"""

import argparse
import random
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from timing import header, row

from gradet import metrics
from gradet.boxes import overlap, overlaps
from gradet.labels import LabelledImage, read_labels
from gradet.labels.entries import ANY_CLASS, Box
from gradet.labels.labelme import BACKGROUND
from gradet.studio.edits import Edit
from gradet.studio.folder import Folder
from gradet.studio.store import Store
from gradet.studio.teacher import Teacher

DRAWN, REJECTED, CONFIRMED = 5, 1, 1
NEAR = 0.3  # overlap from which a wrong proposal is corrected, and not rejected and drawn anew


class Simulation:
    def __init__(self, folder: Path, classes: tuple[str, ...]) -> None:
        self.teacher, self.classes = Teacher(Store(Folder(folder))), classes
        self.counts, self.clock, self.training = Counter(), 0.0, None

    def spend(self, what: str, seconds: int) -> None:
        """Let the user work, and the studio's background threads meanwhile."""
        self.counts[what] += 1
        if not self.training and self.teacher.is_due():
            began = time.process_time()
            learned = self.teacher.learn()
            self.training = self.clock + time.process_time() - began, learned
            self.counts["trainings"] += 1
        self.clock += seconds
        if self.training and self.training[0] <= self.clock:
            seconds = self.clock - self.training[0]
            self.teacher.learned, self.training = self.training[1], None
        until = time.process_time() + seconds
        while what == "confirmed" and time.process_time() < until and self.teacher.scan():
            pass

    def shown(self, name: str, threshold: float) -> list[Box]:
        """As on the page, a proposal is hidden where the user has put or rejected a box."""
        proposals = [box for box in self.teacher.propose(name) if box.score >= threshold]
        settled = self.teacher.store.sheet(name).boxes
        regions = np.array([box.ignored for box in settled], bool)
        shares = overlap(edges(proposals)[:, None], edges(settled), regions)
        return [box for box, own in zip(proposals, shares, strict=True) if (own <= np.where(regions, 0.5, 0.4)).all()]

    def label(self, name: str, truth: LabelledImage) -> None:
        teacher, undrawn = self.teacher, set(np.flatnonzero(~truth.ignored).tolist())
        threshold = teacher.quality.threshold(teacher.store.sheets)
        teacher.apply([Edit(name, tuple(Box(tuple(xyxy), ANY_CLASS, True) for xyxy in truth.boxes[truth.ignored]))])
        while True:
            shown = self.shown(name, threshold)
            labels = np.array([self.classes.index(box.label) for box in shown], int)
            rows = metrics.match(edges(shown), np.array([box.score for box in shown]), labels, truth).rows
            wrong = [box for box, hit in zip(shown, rows, strict=True) if hit not in undrawn]
            if missed := sorted(undrawn - set(rows)):
                near = overlaps(truth.boxes[missed[:1]], edges(wrong))[0]
                corrected = [wrong[near.argmax()]._replace(label=BACKGROUND)] if (near >= NEAR).any() else []
                drawn = Box(tuple(truth.boxes[missed[0]]), self.classes[truth.labels[missed[0]]])
                undrawn.remove(missed[0])
                self.spend("drawn", DRAWN)
                teacher.apply([Edit(name, (drawn, *corrected))])
            elif wrong:
                self.spend("rejected", REJECTED)
                teacher.apply([Edit(name, (wrong[0]._replace(label=BACKGROUND),))])
            else:
                rejections = tuple(box for box in teacher.store.sheet(name).boxes if box.label == BACKGROUND)
                teacher.apply([Edit(name, tuple(shown), rejections, confirmed=True)])
                return self.spend("confirmed", CONFIRMED)


def edges(boxes: list[Box]) -> np.ndarray:
    return np.array([box.xyxy for box in boxes], float).reshape(-1, 4)


def run(task: Path, most: int | None) -> list:
    dataset = read_labels([task / "train.json", task / "test.json"])
    images = random.Random(0).sample(dataset.images, min(most or len(dataset.images), len(dataset.images)))
    truths = {f"{number:04}{image.path.suffix}": image for number, image in enumerate(images)}
    with tempfile.TemporaryDirectory() as folder:
        for name, image in truths.items():
            shutil.copyfile(image.path, Path(folder, name))
        simulation = Simulation(Path(folder), dataset.classes)
        while upcoming := simulation.teacher.upcoming():
            simulation.label(upcoming[0], truths[upcoming[0]])
    objects, counts = sum(int((~image.ignored).sum()) for image in images), simulation.counts
    share = simulation.clock / (DRAWN * objects + CONFIRMED * len(images))
    return [task.name, len(images), objects, counts["drawn"], counts["rejected"], counts["trainings"], share]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+", help="folders with train.json and test.json")
    parser.add_argument("--pictures", type=int, help="at most so many of a task's pictures, drawn by lot")
    args = parser.parse_args()
    run(args.tasks[0], 2)  # loads the kernels
    header("Task", "Pictures", "Objects", "Drawn", "Rejected", "Trainings", "Cost over by hand")
    shares = []
    for task in args.tasks:
        row(cells := run(task, args.pictures))
        shares.append(cells[-1])
    row(["Mean", "", "", "", "", "", float(np.mean(shares))])
