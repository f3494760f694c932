"""What `gradet blur` leaves for YuNet to find, and how much else it covers, beside covering `detect`'s boxes.

    python benchmarks/blur.py LABELS PEER_MODELS [--videos FOLDER]

A face is a YuNet detection with a score of at least 0.7. "Still found" counts all of those in the saved JPEG or video.
"Exposed" counts the original's faces of which over a fifth lies outside the covers, whether or not YuNet still finds
them. "Background" is the covered share of all pixels outside the labelled boxes, doubled in width and height.
"""

import argparse
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
from PIL import Image

import gradet
from gradet.images import read_image
from gradet.images.covering import cover
from gradet.labels import read_labels
from gradet.tasks.blur import Blur
from gradet.video.reading import open_video

SCORE = 0.7


def faces(yunet: peers.Detector, pixels: np.ndarray) -> np.ndarray:
    rows = yunet(pixels)
    rows = rows[rows[:, 4] >= SCORE]
    return np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])


def inside(box: np.ndarray) -> tuple[slice, slice]:
    left, top, right, bottom = np.rint(box).clip(0).astype(int)
    return slice(top, bottom), slice(left, right)


def exposed(boxes: np.ndarray, mask: np.ndarray) -> int:
    return sum(mask[inside(box)].mean() < 0.8 for box in boxes)


def photos(detector: gradet.Detector, yunet: peers.Detector, labels: Path, every: int) -> None:
    blur, images = Blur.of(detector), read_labels(labels).images[::every]
    searches = {"detect": lambda pixels: detector.detect(pixels, threads=1), "blur": blur.search}
    rows = [("detect", "blur"), ("blur", "blur"), ("blur", "pixelate"), ("blur", "fill")]
    totals, before, background = {row: np.zeros(4) for row in rows}, 0, 0
    blur.search(images[0].read())
    for image in images:
        pixels = image.read()
        seen, outside = faces(yunet, pixels), np.ones(pixels.shape[:2], bool)
        for box in image.boxes:
            outside[inside(box + np.hstack([box[:2] - box[2:], box[2:] - box[:2]]) / 2)] = False
        before, background = before + len(seen), background + outside.sum()
        for name, search in searches.items():
            start = time.process_time()
            corners = blur.corners(search(pixels))
            seconds, mask = time.process_time() - start, np.zeros(outside.shape, bool)
            cover(mask, corners, "fill", True)
            for row in (row for row in rows if row[0] == name):
                covered = pixels.copy()
                for plane in np.moveaxis(np.atleast_3d(covered), 2, 0):
                    cover(plane, corners, row[1])
                Image.fromarray(covered).save(saved := io.BytesIO(), "JPEG", quality=95)
                left = faces(yunet, read_image(saved.getvalue()))
                totals[row] += len(left), exposed(seen, mask), (mask & outside).sum(), seconds
    print(f"| Search | Style | Still found, of {before:,} | Exposed | Background | CPU ms to search |\n{'|---' * 6}|")
    for (name, style), (left, bare, area, seconds) in totals.items():
        figures = f"{left / before:.1%} | {bare / before:.1%} | {area / background:.1%}"
        print(f"| `{name}` | {style} | {figures} | {seconds / len(images) * 1e3:.1f} |", flush=True)


def videos(detector: gradet.Detector, yunet: peers.Detector, folder: Path, seconds: float) -> None:
    print(f"\n| Video | Frames | Faces before | Still found | Exposed | Covered share of the frame |\n{'|---' * 6}|")
    for source in sorted(folder.iterdir()):
        with open_video(source) as video:
            if video.seconds > seconds:
                continue
        with tempfile.TemporaryDirectory() as scratch:
            blurred, filled = (Path(scratch, f"{style}.mkv") for style in ("blur", "fill"))
            for target in (blurred, filled):
                gradet.blur_file(detector, source, target, style=target.stem)
            rows = []
            with open_video(source) as a, open_video(blurred) as b, open_video(filled) as c:
                for original, soft, black in zip(*(map(v.pixels, v.frames()) for v in (a, b, c)), strict=True):
                    seen, mask = faces(yunet, original), black[..., 1] < 6
                    rows.append([len(seen), len(faces(yunet, soft)), exposed(seen, mask), mask.mean()])
        before, left, bare, area = np.sum(rows, axis=0)
        print(f"| {source.name} | {len(rows)} | {before:.0f} | {left:.0f} | {bare:.0f} | {area / len(rows):.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("peer_models", type=Path)
    parser.add_argument("--videos", type=Path)
    parser.add_argument("--seconds", type=float, default=10, help="longer videos are left out")
    parser.add_argument("--every", type=int, default=1, help="take every n-th photo")
    parser.add_argument("--model", default="face")
    options = parser.parse_args()
    detector, yunet = gradet.load(options.model), peers.yunet(options.peer_models)
    photos(detector, yunet, options.labels, options.every)
    if options.videos:
        videos(detector, yunet, options.videos, options.seconds)


if __name__ == "__main__":
    main()
