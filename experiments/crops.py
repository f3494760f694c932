"""Both papers' learners from a folder of crops: 30 people's whole ORL pictures, with no keypoints or backgrounds."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import common
import numpy as np
from PIL import Image

import gradet
from gradet.boxes import overlaps
from gradet.labels import Dataset

SCENE = 400, 300
MIN_SIZE = 60
ZOOMS = {"at its own size": (1, 1), "at 0.7 to 1.8 times": (0.7, 1.8)}


@contextmanager
def as_crops(faces: Dataset) -> Iterator[Path]:
    """A folder that holds the whole pictures, and nothing else."""
    with tempfile.TemporaryDirectory() as folder:
        for number, face in enumerate(faces.images):
            shutil.copy(face.path, Path(folder) / f"{number}{face.path.suffix}")
        yield Path(folder)


def grey_photo(path: Path) -> Image.Image:
    return Image.open(path).convert("L").resize(SCENE, Image.Resampling.LANCZOS)


def pasted(
    rng: np.random.Generator, faces: Dataset, photos: Sequence[Path], zooms: tuple[float, float]
) -> list[tuple[Image.Image, np.ndarray]]:
    """Each whole picture somewhere on a photo, and its box there."""
    scenes = []
    for number, face in enumerate(faces.images):
        scene, head = grey_photo(photos[number % len(photos)]), Image.fromarray(face.read())
        size = np.rint(np.multiply(head.size, np.exp(rng.uniform(*np.log(zooms))))).astype(int)
        corner = rng.integers(np.subtract(SCENE, size) + 1)
        scene.paste(head.resize(tuple(size), Image.Resampling.LANCZOS), tuple(corner.tolist()))
        scenes.append((scene, np.r_[corner, corner + size]))
    return scenes


def best_is_right(detector: gradet.Detector, scenes: Sequence[tuple[Image.Image, np.ndarray]]) -> float:
    """The share of scenes whose best box overlaps the pasted picture by half their union."""
    best = ((detector.detect(scene, MIN_SIZE).xyxy[:1], box) for scene, box in scenes)
    return float(np.mean([(overlaps(found, box[None]) >= 0.5).any() for found, box in best]))


def false_alarms(detector: gradet.Detector, photos: Sequence[Path]) -> float:
    return float(np.mean([len(detector.detect(grey_photo(photo), MIN_SIZE)) for photo in photos]))


def main() -> None:
    given = common.arguments(__doc__)
    rng, (faces, folds) = np.random.default_rng(given.seed), common.orl(given.data)
    photos = common.backgrounds(given.data)[1]
    for method in ("graded", "ratio"):
        rows = []
        for fold in range(common.FOLDS):
            with as_crops(common.subset(faces, folds != fold)) as folder:
                detector = gradet.train(folder, method, seed=given.seed)
            sets = [pasted(rng, common.subset(faces, folds == fold), photos, zooms) for zooms in ZOOMS.values()]
            alarms = false_alarms(detector, photos)
            rows.append([*(best_is_right(detector, scenes) for scenes in sets), alarms])
        *right, alarms = np.transpose(rows)
        for name, shares in zip(ZOOMS, right, strict=True):
            print(f"{method}, {name}: the best box is right in {shares.mean():.1%}; by fold {shares}")
        print(f"{method}: {alarms.mean():.2f} false alarms on a photo without a face")


if __name__ == "__main__":
    main()
