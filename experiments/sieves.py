"""Each sieve, alone and under the nets: trained on the field tasks' labels, and on their examples cut out as crops."""

import tempfile
import time
from itertools import product
from pathlib import Path

import common
import numpy as np
from PIL import Image

import gradet
from gradet.labels import Dataset, read_labels

GRID = list(product(("boosted", "graded", "ratio"), (False, True)))


def cut_out(labels: Dataset, folder: Path) -> Path:
    """A folder with each example's box as a picture, and nothing of its surroundings."""
    crops = folder / "crops" / labels.classes[0]
    crops.mkdir(parents=True)
    for number, image in enumerate(labels.images):
        for index, box in enumerate(image.boxes[~image.ignored]):
            Image.fromarray(image.read()).crop(tuple(box)).save(crops / f"{number}-{index}.png")
    return crops


def measured(source: Path, test: Path, method: str, verify: bool, seed: int) -> tuple[float, float, float]:
    """AP, seconds to train, and milliseconds to read and search a picture."""
    started = time.process_time()
    detector = gradet.train(source, method, seed=seed, effort="fast", verify=verify)
    trained = time.process_time()
    (figures,) = gradet.evaluate(detector, test).classes.values()
    return figures.ap, trained - started, 1e3 * (time.process_time() - trained) / figures.images


def main() -> None:
    given = common.arguments(__doc__)
    tasks = {task: read_labels(task / "train.json") for task in sorted((given.data / "field").iterdir())}
    tasks = {task: labels for task, labels in tasks.items() if len(labels.classes) == 1}
    print("columns:", ", ".join(f"{method} {'verified' if verify else 'alone'}" for method, verify in GRID))
    for kind in ("labels", "crops"):
        rows = []
        for task, labels in tasks.items():
            with tempfile.TemporaryDirectory() as folder:
                source = cut_out(labels, Path(folder)) if kind == "crops" else task / "train.json"
                rows.append([measured(source, task / "test.json", *choice, given.seed) for choice in GRID])
            print(f"{kind}, {task.name}:", *(f"{ap:.2f}" for ap, _, _ in rows[-1]), flush=True)
        print(f"{kind}, mean AP:", *np.mean(rows, 0)[:, 0].round(3))
        for name, column in zip(("seconds to train", "ms a picture"), np.median(rows, 0).T[1:], strict=True):
            print(f"{kind}, median {name}:", *column.round(1), flush=True)


if __name__ == "__main__":
    main()
