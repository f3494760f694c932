"""Sinha's section 3.3: whole scenes, made by pasting ORL test faces on photos at random size and light."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import common
import numpy as np

import gradet
from gradet.labels import Dataset
from gradet.learn.data.registration import frames_for, register
from gradet.learn.data.rendering import render_greys
from gradet.learn.ratio.correlation import Measurements, invariants
from gradet.learn.ratio.learner import MARGIN, OBJECT_SIZE, PLANES
from gradet.model.template import template_model

BACKGROUND_WINDOWS = 3000


def by_sinhas_rule(rng: np.random.Generator, faces: Dataset, photos: Sequence[Path], margin: float) -> gradet.Detector:
    """The relations that survive every registered face as it is (section 3.4), all with the same significance."""
    examples = common.in_memory(rng, faces, photos)
    reference = register(examples, np.arange(len(examples)), OBJECT_SIZE)
    window = 2 * np.rint(np.divide(reference.box, 2) + 1).astype(int)
    measure = Measurements([replace(plane, margin=margin) for plane in PLANES], tuple(window.tolist()))
    own = np.column_stack([reference.members, frames_for(reference.maps)])
    others = common.background_frames(rng, examples, BACKGROUND_WINDOWS, measure.size)
    objects, background = (measure(render_greys(examples.tables, one, None, measure.size)) for one in (own, others))
    relations = [measure.relations[number] for number in invariants(objects, background, steadiness=1)]
    print(f"{len(relations)} of {len(measure.relations):,} relations survive, with a margin of {margin}")
    place, count = (*((window - reference.box) / 2).tolist(), *reference.box), len(relations)
    # By default, nineteen in twenty must hold, as in a written template.
    return gradet.Detector(template_model("face", relations, place, int(0.7 * count), (40 / count, -38.0)))


def main() -> None:
    given = common.arguments(__doc__)
    rng, (faces, folds) = np.random.default_rng(given.seed), common.orl(given.data)
    training_photos, photos = common.backgrounds(given.data)
    rows: dict[str, list[common.Recall]] = {}
    for fold in range(common.FOLDS):
        training = common.subset(faces, folds != fold)
        scenes = common.pasted_scenes(rng, common.subset(faces, folds == fold), photos)
        detectors = {
            "ratio, with backgrounds": gradet.train(training, "ratio", training_photos, seed=given.seed),
            "ratio, faces alone": gradet.train(training, "ratio", seed=given.seed),
            "Sinha's rule, no margin": by_sinhas_rule(rng, training, training_photos, 0),
            f"Sinha's rule, margin {MARGIN}": by_sinhas_rule(rng, training, training_photos, MARGIN),
            "face-ratio, no margin": gradet.Detector(common.face_ratio(margin=0)),
            "face-ratio, margin 1.2": gradet.load("face-ratio"),
            "graded": gradet.train(training, "graded", seed=given.seed),
        }
        for name, detector in detectors.items():
            rows.setdefault(name, []).append(common.recall(detector, scenes))

    figure, (axes,) = common.panels(1, 6, 3)
    for place, (name, figures) in enumerate(rows.items()):
        mean = common.Recall(*np.mean(figures, 0))
        print(f"{name}: {mean}")
        axes.barh(name, 100 * mean.at_one, color="C0")
        axes.plot([100 * one.at_one for one in figures], [place] * len(figures), "k|")
    axes.axvline(80, color="k", linestyle=":")
    axes.set(xlabel="% found at one false alarm a picture", title="ticks: folds; dotted: the paper", ylim=(6.6, -0.6))
    common.save(figure, given.figures, "ratio-scenes")


if __name__ == "__main__":
    main()
