"""Both papers' methods on real photos: the recall on fddb-dev of models trained on the ORL faces."""

import common
import numpy as np
from scenes import by_sinhas_rule

import gradet
from gradet.labels import read_labels


def main() -> None:
    given = common.arguments(__doc__)
    (faces, _), photos = common.orl(given.data), common.backgrounds(given.data)[0]
    scenes = [(image.read(), image) for image in read_labels(given.data / "fddb-dev" / "annotations.json").images]
    detectors = {
        "graded": gradet.train(faces, "graded", seed=given.seed),
        "ratio": gradet.train(faces, "ratio", photos, seed=given.seed),
        "Sinha's rule, no margin": by_sinhas_rule(np.random.default_rng(given.seed), faces, photos, 0),
        "face-ratio, no margin": gradet.Detector(common.face_ratio(margin=0)),
        "face-ratio, margin 1.2": gradet.load("face-ratio"),
    }
    for name, detector in detectors.items():
        print(f"{name}: {common.recall(detector, scenes)}")


if __name__ == "__main__":
    main()
