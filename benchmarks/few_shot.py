"""Train gradet and dlib on each task's ten or so examples, and score both on its test images.

dlib is told the smallest object size, test images included; gradet is told nothing.
F1 is at gradet's default threshold. Times follow a warm-up and count child processes.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
from PIL import Image
from score import score

BANDS = {"right_0.1-0.5": (0.1, 0.5), "right_0.5-0.9": (0.5, 0.9), "right_0.9-1": (0.9, 2)}  # of scores


def _cpu_seconds() -> float:
    return time.process_time() + sum(os.times()[2:4])


def _images(task: Path, labels: dict) -> list[np.ndarray]:
    return [np.array(Image.open(task / i["file_name"]).convert("RGB")) for i in labels["images"]]


def _training_labels(task: Path, examples: int | None, seed: int, more: bool = False) -> dict:
    """The task's training file, or a draw of its examples; those not drawn count neither way."""
    labels = json.loads((task / ("train-more.json" if more else "train.json")).read_text())
    if examples:
        usable = [a for a in labels["annotations"] if not a["iscrowd"]]
        for n in np.random.default_rng(seed).permutation(len(usable))[examples:]:
            usable[n]["iscrowd"] = 1
        kept = {a["image_id"] for a in usable if not a["iscrowd"]}
        labels["images"] = [i for i in labels["images"] if i["id"] in kept]
        labels["annotations"] = [a for a in labels["annotations"] if a["image_id"] in kept]
    return labels


def _train_gradet(task: Path, labels: dict, seed: int, effort: str = "best") -> object:
    import gradet

    images = [{**i, "file_name": str(task.resolve() / i["file_name"])} for i in labels["images"]]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "train.json").write_text(json.dumps({**labels, "images": images}))
        return gradet.train(Path(folder) / "train.json", seed=seed, effort=effort)


def _warm_up(task: Path) -> None:
    _train_gradet(task, _training_labels(task, 1, 0), 0)


def run(task: Path, learner: str, args: argparse.Namespace) -> dict[str, float]:
    train, test = (
        _training_labels(task, args.examples, args.seed, args.more),
        json.loads((task / args.test).read_text()),
    )
    images, category = _images(task, test), {c["name"]: c["id"] for c in test["categories"]}

    began, began_wall = _cpu_seconds(), time.perf_counter()
    if learner == "dlib":
        usable = [[a for a in labels["annotations"] if not a["iscrowd"]] for labels in (train, test)]
        sides = [np.sqrt(a["bbox"][2] * a["bbox"][3]) for a in usable[0] + usable[1]]
        boxes = [np.array([a["bbox"] for a in usable[0] if a["image_id"] == i["id"]]) for i in train["images"]]
        dlib = peers.dlib_trained(_images(task, train), boxes, max(24, int(0.85 * np.percentile(sides, 5))))
    else:
        model = _train_gradet(task, train, args.seed, args.effort)
    figures = {"train_cpu_s": _cpu_seconds() - began, "train_wall_s": time.perf_counter() - began_wall}

    def detect(image: np.ndarray, **options: float) -> list[tuple[int, list[float], float]]:
        if learner == "dlib":
            return [(1, row[:4], row[4]) for row in dlib(image).tolist()]
        found = model.detect(image, threads=1, **options)
        return list(
            zip((category[name] for name in found.labels), found.xywh.tolist(), found.scores.tolist(), strict=True)
        )

    def scored(found: list[list[tuple[int, list[float], float]]]) -> dict[str, float]:
        results = [
            {"image_id": image["id"], "category_id": c, "bbox": box, "score": confidence}
            for image, rows in zip(test["images"], found, strict=True)
            for c, box, confidence in rows
        ]
        return score(test, results, fit_framing=False)

    detect(images[0])
    began = _cpu_seconds()
    found = [detect(image, threshold=0.001) for image in images]
    figures |= {"detect_ms": 1e3 * (_cpu_seconds() - began) / len(images), "AP": scored(found)["AP"]}
    if learner == "gradet":
        plain = scored([detect(image) for image in images])
        objects = sum(not a["iscrowd"] for a in test["annotations"]) / len(category)
        figures["F1"] = 2 * plain["found"] / (1 + plain["found"] + plain["alarms"] * len(images) / objects)
        for name, (low, high) in BANDS.items():
            above, beyond = (
                scored([[row for row in rows if row[2] >= least] for rows in found]) for least in (low, high)
            )
            hits, alarms = (above[key] - beyond[key] for key in ("found", "alarms"))
            total = hits * objects + alarms * len(images)
            figures[name] = hits * objects / total if total else np.nan
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--only", choices=("gradet", "dlib"), help="dlib knows one class only")
    parser.add_argument("--examples", type=int, help="train on so many examples")
    parser.add_argument("--more", action="store_true", help="train on train-more.json, about 100 examples")
    parser.add_argument("--effort", choices=("best", "fast"), default="best", help="of training")
    parser.add_argument("--test", default="test.json", help="each task's file of test labels")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for learner in [args.only] if args.only else ["gradet", "dlib"]:
        if learner == "gradet":
            _warm_up(args.tasks[0])
        rows = {task.name: run(task, learner, args) for task in args.tasks}
        rows["mean"] = {k: float(np.nanmean([r[k] for r in rows.values()])) for k in next(iter(rows.values()))}
        for name, figures in rows.items():
            print(f"{learner:7}{name:14}", "  ".join(f"{k} {v:.3f}" for k, v in figures.items()), flush=True)
