"""What `gradet blur` leaves and what it spoils, beside covering `detect`'s boxes.

    python benchmarks/blur.py LABELS... [--model M] [--peers PEER_MODELS [--videos FOLDER]]
    python benchmarks/blur.py VALIDATION_LABELS --sweep harm=12,24,48 sieve_slack=0,0.5,1

"Exposed" is the share of labelled objects that are over half uncovered. "Undone" counts the boxes of `detect` that are
left so. "Spoiled" is the covered share of all pixels outside the labelled boxes, doubled in width and height.

With `--peers`, "still found" sets YuNet's faces of score 0.7 in the saved copies against those in the originals, and
"time" is that of `blur_file` on one thread over decoding, one upright YuNet search and saving. `--sweep` tries
every combination of some values of `gradet.tasks.high_recall.Caution`.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import gradet
from gradet.images import read_image
from gradet.images.covering import cover
from gradet.labels import LabelledImage, read_labels
from gradet.tasks.blur import MARGIN
from gradet.tasks.covers import Blur
from gradet.tasks.high_recall import Caution, HighRecallSearch
from gradet.video.reading import open_video

SCORE = 0.7


def faces(yunet: Callable, pixels: np.ndarray) -> np.ndarray:
    rows = yunet(pixels)
    rows = rows[rows[:, 4] >= SCORE]
    return np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])


def inside(box: np.ndarray) -> tuple[slice, slice]:
    left, top, right, bottom = np.rint(box).clip(0).astype(int)
    return slice(top, bottom), slice(left, right)


def exposed(boxes: np.ndarray, mask: np.ndarray) -> int:
    return sum(mask[inside(box)].mean() < 0.5 for box in boxes)


def photos(detector: gradet.Detector, images: Sequence[LabelledImage], cautions: dict[str, Caution]) -> None:
    blur = Blur.of(detector, "fill", MARGIN)
    searches = {"`detect`'s boxes": lambda pixels: detector.detect(pixels, threads=1)} | {
        name: replace(blur, search=HighRecallSearch([detector], caution=caution)).find
        for name, caution in cautions.items()
    }
    totals, objects, background = {name: np.zeros(5) for name in searches}, 0, 0
    for search in searches.values():
        search(images[0].read())
    for image in images:
        pixels, boxes = image.read(), image.boxes[~image.ignored]
        reported, outside = detector.detect(pixels, threads=1).xyxy, np.ones(pixels.shape[:2], bool)
        for box in image.boxes:
            outside[inside(box + np.hstack([box[:2] - box[2:], box[2:] - box[:2]]) / 2)] = False
        objects, background = objects + len(boxes), background + outside.sum()
        for name, search in searches.items():
            start = time.process_time()
            covers = blur.covers(search(pixels), np.zeros((0, 4)))
            seconds, mask = time.process_time() - start, np.zeros(outside.shape, bool)
            cover(mask, covers.corners, "fill", True)
            area = np.count_nonzero(mask & outside)
            totals[name] += exposed(boxes, mask), exposed(reported, mask), area, covers.doubtful.sum(), seconds
    print(f"| | Exposed, of {objects:,} | Undone | Spoiled | Doubtful a picture | CPU ms to search |\n{'|---' * 6}|")
    for name, (bare, undone, area, doubtful, seconds) in totals.items():
        figures = f"{bare / objects:.1%} | {undone:.0f} | {area / background:.1%} | {doubtful / len(images):.1f}"
        print(f"| {name} | {figures} | {seconds / len(images) * 1e3:.1f} |", flush=True)


def copies(detector: gradet.Detector, yunet: Callable, images: Sequence[LabelledImage], scratch: Path) -> None:
    before, left, ours, theirs = 0, 0, 0.0, 0.0
    for image in images:
        target, start = scratch / f"copy{image.path.suffix}", time.process_time()
        gradet.blur_file(detector, image.path, target, overwrite=True, threads=1)
        middle = time.process_time()
        picture = Image.open(image.path).convert("RGB")
        before += len(faces(yunet, np.asarray(picture)))
        picture.save(scratch / f"plain{image.path.suffix}", quality=95)
        ours, theirs = ours + middle - start, theirs + time.process_time() - middle
        left += len(faces(yunet, read_image(target)))
    print(f"\nStill found: {left / before:.1%} of {before:,}. Time: {ours / theirs:.2f}.")


def videos(detector: gradet.Detector, yunet: Callable, folder: Path, seconds: float, scratch: Path) -> None:
    print(f"\n| Video | Frames | YuNet's faces | Exposed | Sure tracks | Doubtful | Covered share |\n{'|---' * 7}|")
    for source in sorted(folder.iterdir()):
        with open_video(source) as video:
            if video.seconds > seconds:
                continue
        counts, rows = gradet.blur_file(detector, source, scratch / "a.mkv", style="fill", overwrite=True), []
        with open_video(source) as a, open_video(scratch / "a.mkv") as b:
            for original, black in zip(*(map(v.pixels, v.frames()) for v in (a, b)), strict=True):
                seen, mask = faces(yunet, original), black[..., 1] < 6
                rows.append([len(seen), exposed(seen, mask), (mask & (original[..., 1] > 12)).mean()])
        before, bare, area = np.sum(rows, axis=0)
        figures = f"{before:.0f} | {bare:.0f} | {counts.found} | {counts.doubtful} | {area / len(rows):.1%}"
        print(f"| {source.name} | {len(rows)} | {figures} |")


def swept(settings: list[str]) -> dict[str, Caution]:
    axes = [[(name, value) for value in values.split(",")] for name, values in (each.split("=") for each in settings)]
    return {
        " ".join(map("=".join, pairs)) or "`gradet blur`": Caution(**{name: float(value) for name, value in pairs})
        for pairs in itertools.product(*axes)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path, nargs="+")
    parser.add_argument("--model", default="face")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--videos", type=Path)
    parser.add_argument("--seconds", type=float, default=10, help="longer videos are left out")
    parser.add_argument("--every", type=int, default=1, help="take every n-th photo")
    parser.add_argument("--sweep", nargs="+", default=[], metavar="NAME=VALUES")
    options = parser.parse_args()
    detector = gradet.load(options.model)
    sets = {labels: read_labels(labels).images[:: options.every] for labels in options.labels}
    for labels, images in sets.items():
        print(f"\n{labels}\n")
        photos(detector, images, swept(options.sweep))
    if options.peers:
        import peers

        yunet = peers.yunet(options.peers)
        with tempfile.TemporaryDirectory() as scratch:
            copies(detector, yunet, sets[options.labels[0]], Path(scratch))
            if options.videos:
                videos(detector, yunet, options.videos, options.seconds, Path(scratch))


if __name__ == "__main__":
    main()
