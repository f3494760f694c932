"""What the experiments share: their command line, their figures, and the ORL faces."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from gradet import Detector, load, metrics
from gradet.engine.pyramid import HEIGHT, WIDTH
from gradet.images import find_images, read_image
from gradet.labels import Dataset, LabelledImage, read_labels
from gradet.learn.data.examples import Examples, gather
from gradet.learn.progress import Progress
from gradet.model import Model

FOLDS = 4


def arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds orl, yale-b, backgrounds, fddb-dev and field")
    parser.add_argument("--figures", type=Path, default=Path(__file__).parents[1] / "docs" / "pictures")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def panels(count: int = 1, width: float = 4.2, height: float = 3.1) -> tuple[Figure, np.ndarray]:
    """A figure with a row of axes, each of this size in inches."""
    figure = Figure((width * count, height), dpi=100, layout="constrained")
    axes = figure.subplots(1, count, squeeze=False)[0]
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save(figure: Figure, folder: Path, name: str) -> None:
    """Write a PNG with a palette, which is a third of the size."""
    path = folder / f"{name}.png"
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)
    print(f"wrote {path}")


def orl(data: Path) -> tuple[Dataset, np.ndarray]:
    """The 400 faces, and the fold in which each is a test face. A fold is ten people."""
    faces = read_labels(data / "orl" / "annotations.json")
    people = np.array([int(image.path.parent.name[1:]) - 1 for image in faces.images])
    # A portrait's margins are not background worth the name.
    return replace(faces, images=tuple(replace(image, exhaustive=False) for image in faces.images)), people // 10


def face_ratio(margin: float | None = None) -> Model:
    """The bundled template, or the same with another margin. At 0 it is purely ordinal, as in the paper."""
    model = load("face-ratio").model
    planes = model.planes if margin is None else tuple(replace(plane, margin=margin) for plane in model.planes)
    return replace(model, planes=planes)


def subset(dataset: Dataset, kept: np.ndarray) -> Dataset:
    return replace(dataset, images=tuple(image for image, keep in zip(dataset.images, kept, strict=True) if keep))


def backgrounds(data: Path) -> tuple[list[Path], list[Path]]:
    """Photos without faces: half to train and choose settings on, and half to measure on."""
    paths = find_images(data / "backgrounds")
    return paths[::2], paths[1::2]


def in_memory(rng: np.random.Generator, faces: Dataset, photos: Sequence[Path]) -> Examples:
    """The faces and photos, without the synthetic clutter that training adds."""
    examples = gather(faces, photos, rng, Progress())
    return replace(examples, backgrounds=tuple(one for one in examples.backgrounds if not one.synthetic))


def background_frames(rng: np.random.Generator, examples: Examples, count: int, size: tuple[int, int]) -> np.ndarray:
    """Upright windows of `size`, wholly inside the photos, at a quarter of their resolution to all of it."""
    pictures = rng.choice([one.picture for one in examples.backgrounds], count)
    steps = 4 ** rng.random(count)
    extents = steps[:, None] * size
    centres = extents / 2 + (examples.tables[pictures, 0][:, [WIDTH, HEIGHT]] - extents) * rng.random((count, 2))
    return np.column_stack([pictures, centres, steps, steps, np.zeros(count)])


def pasted_scenes(
    rng: np.random.Generator, faces: Dataset, photos: Sequence[Path]
) -> list[tuple[np.ndarray, LabelledImage]]:
    """Each face on a grey photo, with its label.

    A head is cut out by a soft ellipse. Its box is 30 to 120 pixels in size. It gets an exposure of 0.4 to 1.3, a
    gamma of 0.7 to 1.4, and light from any side that is up to three times as strong there as on the other.
    """
    scenes = []
    for number, face in enumerate(faces.images):
        scene = np.array(Image.fromarray(read_image(photos[number % len(photos)])).convert("L"), float)
        head = Image.fromarray(face.read()).convert("L")
        scale = 30 * 4 ** rng.random() / np.sqrt((face.boxes[0, 2:] - face.boxes[0, :2]).prod())
        width, height = (round(side * scale) for side in head.size)
        x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
        side, pixels = rng.uniform(0, 2 * np.pi), np.asarray(head.resize((width, height), Image.Resampling.LANCZOS))
        light = rng.uniform(0.4, 1.3) * (1 + rng.uniform(0, 0.5) * (x * np.cos(side) + y * np.sin(side)))
        pixels = (255 * (pixels / 255) ** (1.4 ** rng.uniform(-1, 1)) * light).clip(0, 255)
        top, left = rng.integers(np.subtract(scene.shape, (height, width)) + 1)
        place = scene[top : top + height, left : left + width]
        place += (pixels - place) * ((1 - np.hypot(x, y)) * 10 + 0.5).clip(0, 1)
        scenes.append(
            (
                np.rint(scene).astype(np.uint8),
                replace(face, boxes=face.boxes * scale + [left, top] * 2, exhaustive=True),
            )
        )
    return scenes


class Recall(NamedTuple):
    """The share of objects found at 0.1 and at 1 false alarm a picture, and what the default threshold gives."""

    at_a_tenth: float
    at_one: float
    by_default: float
    alarms_by_default: float

    def __str__(self) -> str:
        return "{:.1%} found at 0.1 false alarms a picture, {:.1%} at 1; by default {:.1%} with {:.2f}".format(*self)


def recall(detector: Detector, scenes: Iterable[tuple[np.ndarray, LabelledImage]]) -> Recall:
    """A detection of the one class is a hit if it overlaps a label by half their union."""
    scores, outcomes, objects = [], [], 0
    for pixels, truth in scenes:
        found = detector.detect(pixels, threshold=0, threads=1)
        scores.append(found.scores)
        outcomes.append(
            metrics.match(found.xyxy.astype(float), found.scores, np.zeros(len(found), int), truth).outcomes
        )
        objects += (~truth.ignored).sum()
    curve = metrics.curve(np.concatenate(scores), np.concatenate(outcomes))
    found, alarms = curve.hits / objects, curve.false_alarms / len(scores)
    default = (curve.thresholds >= detector.threshold).sum() - 1
    return Recall(found[alarms <= 0.1][-1], found[alarms <= 1][-1], found[default], alarms[default])
