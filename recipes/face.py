"""Train the bundled face model: python recipes/face.py DATA STEPS src/gradet/models/face.gradet

DATA holds faces-train and masks, as docs/face-model.md describes. These are the steps of `gradet.train`, with a weight
for each kind of face. The sieve and each net are kept in the folder STEPS, so a second run goes on from there.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from gradet.labels import Dataset, read_labels
from gradet.learn.boosted.learner import learn_sieve
from gradet.learn.calibration import calibrated, try_out
from gradet.learn.data.examples import Examples, gather
from gradet.learn.plan import Choices, Plan, make_plan
from gradet.learn.progress import Progress
from gradet.learn.report import report
from gradet.learn.verifier.cascade import for_use, with_next_net
from gradet.model import Model, read_model, write_model

TRAINING = "faces-train/crops/train.json", "faces-train/scenes/train.json", "masks/train.json"
VALIDATION = "faces-train/scenes/val.json"
PORTRAIT, MASKED, PROFILE = 0.5, 3.0, 1.4  # how often each is drawn, against another face


def weights(dataset: Dataset, examples: Examples, masks: Path) -> np.ndarray:
    portraits = np.array([image.path.name.startswith(("mtfl", "caltech")) for image in dataset.images])
    masked = np.array([image.path.resolve().is_relative_to(masks.resolve()) for image in dataset.images])
    width, height = examples.boxes[:, 2:].T
    eyes_apart = np.linalg.norm(examples.keypoints[:, 0] - examples.keypoints[:, 1], axis=1)
    profiles = np.where(np.isfinite(eyes_apart), eyes_apart < 0.2 * height, width < 0.68 * height)
    return np.select([masked[examples.sources], profiles, portraits[examples.sources]], [MASKED, PROFILE, PORTRAIT], 1)


def eased(model: Model, counts: tuple[int, ...]) -> Model:
    """Lower the sieve's thresholds. One sieve for whole, masked and cut faces needs more room than the usual shares."""
    (cell,) = model.cells
    stages = (replace(s, threshold=s.threshold - count) for s, count in zip(cell.stages, counts, strict=True))
    return replace(model, cells=(replace(cell, stages=tuple(stages)),))


def hastened(model: Model) -> Model:
    """Give up the candidates that are least worth their time on the validation scenes."""
    *early, last = model.verifiers
    return replace(eased(model, (0, 0, 0, -2)), verifiers=(*early, replace(last, threshold=-1.0, memory=0.3)))


def main(data: Path, steps: Path, output: Path) -> None:
    dataset, rng, progress = read_labels([data / name for name in TRAINING]), np.random.default_rng(0), Progress(True)
    examples = gather(dataset, [], rng, progress)
    plan = make_plan(examples, rng, progress, Choices(mirror=True, rotation=0))
    plan = replace(plan, views=plan.views._replace(weights=weights(dataset, examples, data / "masks")))
    plan = replace(plan, budget=plan.budget._replace(swapped=plan.budget.swapped / 2))  # shoulders tell of a face

    def seeded(step: int) -> Plan:
        return replace(plan, rng=np.random.default_rng([1, step]))

    def kept(step: int, learn: Callable[..., Model], *before: Model) -> Model:
        if not (path := steps / f"{step}.gradet").exists():
            write_model(learn(seeded(step), *before), path)
        return read_model(path)

    steps.mkdir(exist_ok=True)
    model = eased(kept(0, learn_sieve), (1, 1, 1, 1))
    for step in (1, 2, 3):
        model = kept(step, with_next_net, model)
    model = hastened(for_use(seeded(5), model))
    trial = try_out(model, read_labels(data / VALIDATION).images)
    model = calibrated(model, trial)
    model = replace(model, report=report(model, dataset, plan, trial, "validation pictures"))
    write_model(model, output)
    print(model.report)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "steps", "output"):
        parser.add_argument(name, type=Path)
    with threadpool_limits(1, "blas"):
        main(**vars(parser.parse_args()))
