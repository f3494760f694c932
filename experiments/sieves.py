"""Each sieve, alone and under the nets: from crops of the ORL faces alone, and on the field tasks of one class."""

import math
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import common
import crops
import numpy as np

import gradet
from gradet.labels import read_labels

GRID = list(product(("boosted", "graded", "ratio"), (False, True)))
MOST_PICTURES = 30  # of each task, since the papers' sieves are slow


def from_crops(data: Path, seed: int) -> None:
    """The last fold of crops.py, which is its hardest."""
    (faces, folds), photos, last = common.orl(data), common.backgrounds(data)[1], common.FOLDS - 1
    scenes = crops.pasted(np.random.default_rng(seed), common.subset(faces, folds == last), photos, zooms=(1, 1))
    with crops.as_crops(common.subset(faces, folds != last)) as folder:
        for method, verify in GRID:
            started = time.process_time()
            detector = gradet.train(folder, method, seed=seed, effort="fast", verify=verify)
            trained, right = time.process_time(), crops.best_is_right(detector, scenes)
            each = 1e3 * (time.process_time() - trained) / len(scenes)
            print(f"crops, {method}, verify={verify}: best box right in {right:.0%},", end=" ")
            print(f"{crops.false_alarms(detector, photos):.2f} false alarms;", end=" ")
            print(f"{trained - started:.1f} s to train, {each:.1f} ms a scene", flush=True)


def average_precision(task: Path, method: str, verify: bool, seed: int) -> float:
    detector = gradet.train(task / "train.json", method, seed=seed, effort="fast", verify=verify)
    test = read_labels(task / "test.json")
    some = replace(test, images=test.images[:: math.ceil(len(test.images) / MOST_PICTURES)])
    (figures,) = gradet.evaluate(detector, some).classes.values()
    return figures.ap


def on_field_tasks(data: Path, seed: int) -> None:
    print("columns:", ", ".join(f"{method} {'verified' if verify else 'alone'}" for method, verify in GRID))
    rows = []
    for task in sorted((data / "field").iterdir()):
        if len(read_labels(task / "train.json").classes) == 1:
            rows.append([average_precision(task, *choice, seed) for choice in GRID])
            print(f"{task.name}:", *(f"{ap:.2f}" for ap in rows[-1]), flush=True)
    print("mean AP:", *np.mean(rows, 0).round(3))


def main() -> None:
    given = common.arguments(__doc__)
    from_crops(given.data, given.seed)
    on_field_tasks(given.data, given.seed)


if __name__ == "__main__":
    main()
