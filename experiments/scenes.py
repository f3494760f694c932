"""Sinha's section 3.3: whole scenes, made by pasting ORL test faces on photos at random size and light."""

import common
import numpy as np

import gradet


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
            "face-ratio": gradet.load("face-ratio"),
            "graded": gradet.train(training, "graded", seed=given.seed),
        }
        for name, detector in detectors.items():
            rows.setdefault(name, []).append(common.recall(detector, scenes))

    figure, (axes,) = common.panels(1, 6, 2.4)
    for place, (name, figures) in enumerate(rows.items()):
        mean = common.Recall(*np.mean(figures, 0))
        print(f"{name}: {mean}")
        axes.barh(name, 100 * mean.at_one, color="C0")
        axes.plot([100 * one.at_one for one in figures], [place] * len(figures), "k|")
    axes.axvline(80, color="k", linestyle=":")
    axes.set(xlabel="% found at one false alarm a picture", title="ticks: folds; dotted: the paper", ylim=(3.6, -0.6))
    common.save(figure, given.figures, "ratio-scenes")


if __name__ == "__main__":
    main()
