"""Sinha's sections 2.1 and 2.2: faces and distractors, blurred and negated, shown to all three methods."""

import math

import common
import numpy as np
from PIL import Image, ImageFilter

import gradet
from gradet.boxes import overlaps
from gradet.engine.pyramid import LEVEL
from gradet.images import read_image
from gradet.learn.data.rendering import render_greys

SIDE, SIZE = 96, 48  # of a stimulus, and of the face in it
FACE_WIDTH = (
    SIZE * 0.41 * 6 / 3.9
)  # ORL eyes are 0.41 sizes apart, and the paper has 6 cycles a face as 3.9 between them
CYCLES = 1, 2, 3, 4, 6, math.inf
PEOPLE = {3: (90, 19), 6: (96, 6)}  # % of hits and of false alarms
EACH = 25  # distractors from each method's false alarms, and of like spectrum
MIDDLE = np.array([[SIDE - SIZE, SIDE - SIZE, SIDE + SIZE, SIDE + SIZE]]) / 2


def cut(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A grey stimulus with this box in its middle."""
    centre, half = (box[:2] + box[2:]) / 2, math.sqrt((box[2:] - box[:2]).prod()) * SIDE / SIZE / 2
    pad = math.ceil(half)
    grey = Image.fromarray(np.pad(np.asarray(Image.fromarray(pixels).convert("L")), pad, "edge"))
    return np.asarray(
        grey.resize((SIDE, SIDE), Image.Resampling.LANCZOS, (*(centre + pad - half), *(centre + pad + half)))
    )


def false_alarms(detector: gradet.Detector, photos: list[np.ndarray]) -> list[np.ndarray]:
    """The windows that it scores highest, no more than one from a photo."""
    best = [
        (found.scores[0], photo, found.xyxy[0]) for photo in photos if len(found := detector.detect(photo, threshold=0))
    ]
    return [cut(photo, box) for _, photo, box in sorted(best, key=lambda row: -row[0])[:EACH]]


def like_spectrum(patches: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The patches whose power, by frequency and direction, is nearest to the faces' mean."""

    def spectra(pictures: np.ndarray) -> np.ndarray:
        tapered = (pictures - pictures.mean((1, 2), keepdims=True)) * np.outer(*[np.hanning(SIDE)] * 2)
        power = abs(np.fft.fftshift(np.fft.fft2(tapered), (1, 2))) ** 2
        return np.log(power[:, 24:72, 24:72].reshape(-1, 12, 4, 12, 4).mean((2, 4)) + 1)

    return patches[((spectra(patches) - spectra(faces).mean(0)) ** 2).sum((1, 2)).argsort()[:EACH]]


def says_face(detector: gradet.Detector, stimulus: np.ndarray, cycles: float, negated: bool) -> bool:
    """Whether it finds a face in the middle, after a Gaussian blur that halves the amplitude at `cycles` a face."""
    blur = ImageFilter.GaussianBlur(FACE_WIDTH * math.sqrt(2 * math.log(2)) / (2 * math.pi * cycles))
    found = detector.detect(Image.fromarray(255 - stimulus if negated else stimulus).filter(blur), threads=1)
    return bool((overlaps(found.xyxy, MIDDLE) > 0.4).any())


def main() -> None:
    given = common.arguments(__doc__)
    rng, (orl, folds) = np.random.default_rng(given.seed), common.orl(given.data)
    (training_photos, paths), training, test = (
        common.backgrounds(given.data),
        *(common.subset(orl, (folds == 0) == t) for t in (False, True)),
    )
    detectors = {
        "graded": gradet.train(training, "graded", seed=given.seed),
        "ratio": gradet.train(training, "ratio", training_photos, seed=given.seed),
        "verified (the face model)": gradet.load("face"),
    }
    photos, examples = [read_image(path) for path in paths], common.in_memory(rng, test, paths)
    faces = np.array([cut(pixels, truth.boxes[0]) for pixels, truth in common.pasted_scenes(rng, test, paths)])
    frames = common.background_frames(rng, examples, 3000, (SIDE, SIDE))
    patches = (render_greys(examples.tables, frames, None, (SIDE, SIDE)) // LEVEL).astype(np.uint8)
    stimuli = {
        "faces": faces,
        "false alarms": [one for detector in detectors.values() for one in false_alarms(detector, photos)],
        "like spectrum": like_spectrum(patches, faces),
    }

    figure, axes = common.panels(3, 3.2, 3.2)
    print(f"% called a face, at {CYCLES} cycles a face")
    for one, (method, detector) in zip(axes, detectors.items(), strict=True):
        for negated in (False, True):
            for colour, (kind, some) in enumerate(stimuli.items()):
                rates = [100 * np.mean([says_face(detector, x, cycles, negated) for x in some]) for cycles in CYCLES]
                name = kind + ", negated" * negated
                print(f"{method}, {name}:", *(f"{rate:.0f}" for rate in rates))
                one.plot(rates, f"C{colour}{':' if negated else '.-'}", label=name)
        for colour, kind in enumerate(("hits", "false alarms")):
            places, rates = zip(*((CYCLES.index(cycles), pair[colour]) for cycles, pair in PEOPLE.items()), strict=True)
            one.plot(places, rates, f"C{colour}*", markersize=10, label=f"people's {kind}")
        one.set_xticks(range(len(CYCLES)), [*CYCLES[:-1], "sharp"])
        one.set(title=method, xlabel="cycles a face", ylim=(-3, 103))
    axes[0].set_ylabel("% called a face")
    figure.legend(*one.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    common.save(figure, given.figures, "blur")


if __name__ == "__main__":
    main()
