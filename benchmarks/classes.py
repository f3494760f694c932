"""One model of several classes against one model for each: accuracy, and cost by the number of classes."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from score import score
from timing import best_seconds, header, row

import gradet
from gradet.labels import Dataset, read_labels


def only(dataset: Dataset, classes: list[str]) -> Dataset:
    """The same pictures, with other classes' objects left as background."""
    numbers = np.array([classes.index(name) if name in classes else -1 for name in dataset.classes])
    images = []
    for image in dataset.images:
        kept = numbers[image.labels] >= 0
        columns = {name: getattr(image, name)[kept] for name in ("boxes", "ignored", "keypoints")}
        images.append(replace(image, labels=numbers[image.labels[kept]], **columns))
    return replace(dataset, classes=tuple(classes), images=tuple(images))


def main(task: Path, plot: Path | None) -> None:
    training, test = read_labels(task / "train.json"), json.loads((task / "test.json").read_text())
    images = [gradet.images.read_image(task / image["file_name"]) for image in test["images"]]
    category, names = {c["name"]: c["id"] for c in test["categories"]}, list(training.classes)

    def measured(models: list[gradet.Detector]) -> tuple[float, float]:
        def detect() -> list[list[gradet.Detections]]:
            return [[model.detect(image, threshold=0.001, threads=1) for model in models] for image in images]

        results = [
            {"image_id": image["id"], "category_id": category[one.label], "bbox": one.xywh.tolist(), "score": one.score}
            for image, parts in zip(test["images"], detect(), strict=True)
            for found in parts
            for one in found
        ]
        known = [c for c in test["categories"] if any(c["name"] in model.classes for model in models)]
        return score(test | {"categories": known}, results, False)["AP"], 1e3 * best_seconds(detect)[0] / len(images)

    separate, rows = [gradet.train(only(training, [name])) for name in names], []
    header("Classes", "One model: AP", "ms", "A model each: AP", "ms")
    for count in range(1, len(names) + 1):
        joint = gradet.train(only(training, names[:count])) if count > 1 else separate[0]
        rows.append([count, *measured([joint]), *measured(separate[:count])])
        row(rows[-1])
    if plot:
        from matplotlib.figure import Figure

        figure, table = Figure(figsize=(5, 3), layout="constrained"), np.array(rows)
        axes = figure.subplots()
        axes.plot(table[:, 0], table[:, 4], "o-", color="#00798c", label="a model for each class")
        axes.plot(table[:, 0], table[:, 2], "o-", color="#d1495b", label="one model")
        axes.set(xlabel="classes", ylabel="milliseconds an image", xticks=table[:, 0], ylim=0)
        axes.legend()
        figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, help="a folder with train.json and test.json")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    main(args.task, args.plot)
