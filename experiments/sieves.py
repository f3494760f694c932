"""Each sieve, alone and under the nets: from crops of the ORL faces alone, and on the field tasks of one class."""

import time
from itertools import product
from pathlib import Path

import common
import crops
import numpy as np

import gradet
from gradet.labels import read_labels

GRID = list(product(("boosted", "graded", "ratio"), (False, True)))


def from_crops(data: Path, seed: int) -> None:
    """The last fold of crops.py, which is its hardest."""
    (faces, folds), photos, last = common.orl(data), common.backgrounds(data)[1], common.FOLDS - 1
    scenes = crops.pasted(np.random.default_rng(seed), common.subset(faces, folds == last), photos, zooms=(1, 1))
    with crops.as_crops(common.subset(faces, folds != last)) as folder:
        detectors = [gradet.train(folder, method, seed=seed, effort="fast", verify=verify) for method, verify in GRID]
    print("crops, best box right:", *(f"{crops.best_is_right(one, scenes):.0%}" for one in detectors))
    print("crops, false alarms:", *(f"{crops.false_alarms(one, photos):.2f}" for one in detectors), flush=True)


def measured(task: Path, method: str, verify: bool, seed: int) -> tuple[float, float, float]:
    """AP, seconds to train, and milliseconds to read and search a picture."""
    started = time.process_time()
    detector = gradet.train(task / "train.json", method, seed=seed, effort="fast", verify=verify)
    trained = time.process_time()
    (figures,) = gradet.evaluate(detector, task / "test.json").classes.values()
    return figures.ap, trained - started, 1e3 * (time.process_time() - trained) / figures.images


def on_field_tasks(data: Path, seed: int) -> None:
    rows = []
    for task in sorted((data / "field").iterdir()):
        if len(read_labels(task / "train.json").classes) == 1:
            rows.append([measured(task, *choice, seed) for choice in GRID])
            print(f"{task.name}:", *(f"{ap:.2f}" for ap, _, _ in rows[-1]), flush=True)
    print("mean AP:", *np.mean(rows, 0)[:, 0].round(3))
    for name, column in zip(("seconds to train", "ms a picture"), np.median(rows, 0).T[1:], strict=True):
        print(f"median {name}:", *column.round(1))


def main() -> None:
    given = common.arguments(__doc__)
    print("columns:", ", ".join(f"{method} {'verified' if verify else 'alone'}" for method, verify in GRID))
    from_crops(given.data, given.seed)
    on_field_tasks(given.data, given.seed)


if __name__ == "__main__":
    main()
