"""Time on pictures of every size and kind, beside full-size YuNet; then memory on a 50-megapixel file."""

import argparse
import json
import sys
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import peers
from PIL import Image
from timing import best_seconds, header, row, run

import gradet
from gradet.boxes import overlaps
from gradet.labels import LabelledImage, read_labels

SIZES = {"160×120": (160, 120), "VGA": (640, 480), "1080p": (1920, 1080), "5 MP": (2736, 1824)}
SIZES |= {"12 MP": (4000, 3000), "50 MP": (8660, 5774)}
MEASURE = """
import gradet, json, sys
boxes = gradet.load("face").detect(sys.argv[1]).xyxy.tolist()
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([int(peak) / 1000, boxes]))
"""


def mosaic(tiles: list[Image.Image], size: tuple[int, int]) -> np.ndarray:
    picture, source = Image.new("RGB", size), cycle(tiles)
    for y in range(0, size[1], tiles[0].height):
        for x in range(0, size[0], tiles[0].width):
            picture.paste(next(source), (x, y))
    return np.array(picture)


def portraits(images: list[LabelledImage], size: tuple[int, int], zoom: float) -> list[Image.Image]:
    """The largest face of each photo, in the middle of a frame `zoom` times its size."""
    crops = []
    for image in images:
        boxes = image.boxes[~image.ignored]
        box = boxes[(boxes[:, 2:] - boxes[:, :2]).prod(1).argmax()]
        half = np.sqrt((box[2:] - box[:2]).prod() / np.prod(size)) * zoom * np.array(size) / 2
        centre = (box[:2] + box[2:]) / 2
        crops.append(Image.fromarray(image.read()).crop((*centre - half, *centre + half)).resize(size))
    return crops


def large_file(photos: list[Image.Image]) -> None:
    """One face that fills the frame, with copies from 24 px up pasted in its corner."""
    from skimage.data import astronaut

    face, size = Image.fromarray(astronaut()[30:210, 100:370]), SIZES["50 MP"]
    picture, box = face.resize(size), np.array([78, 32, 170, 148])
    boxes, x = [box * size[0] / face.width], 0
    picture.paste(Image.fromarray(mosaic(photos, (2400, size[1]))), (size[0] - 2400, 0))
    for side in (24, 32, 48, 100, 250, 500):
        zoom = side / np.sqrt(92 * 116)
        picture.paste(face.resize((round(270 * zoom), round(180 * zoom))), (x, 0))
        boxes.append(box * zoom + [x, 0, x, 0])
        x += round(270 * zoom)
    with tempfile.TemporaryDirectory() as folder:
        picture.save(f"{folder}/large.jpg", quality=92)
        peak, found = json.loads(run(sys.executable, "-c", MEASURE, f"{folder}/large.jpg"))
    hits = (overlaps(np.array(boxes), np.array(found)).max(1) > 0.5).sum()
    print(f"\nA 50 MP JPEG: {hits} of {len(boxes)} faces from 24 to 3,300 px found, with a peak of {peak:.0f} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="photos with labelled faces")
    parser.add_argument("models", type=Path, help="the folder with YuNet's model file")
    args = parser.parse_args()
    images = [image for image in read_labels(args.labels).images if not image.ignored.all()][:200]
    photos = [Image.fromarray(image.read()).convert("RGB").resize((400, 375)) for image in images]
    from skimage.data import gravel

    pictures = {f"{name}, photos": partial(mosaic, photos, size) for name, size in SIZES.items()} | {
        "1080p, flat": partial(np.full, (1080, 1920, 3), 128, np.uint8),
        "1080p, noise": partial(np.random.default_rng(0).integers, 0, 256, (1080, 1920, 3), np.uint8),
        "1080p, gravel": partial(mosaic, [Image.fromarray(gravel())], SIZES["1080p"]),
        "1080p, 200 faces": partial(mosaic, portraits(images, (96, 108), 1.7), SIZES["1080p"]),
    }
    faces, yunet = gradet.load("face"), peers.yunet(args.models)
    header("Picture", "`best`, ms", "on two threads", "`fast`", "YuNet", "YuNet over `best`")
    for name, make in pictures.items():
        image = make()
        jobs = [partial(faces.detect, image, threads=threads) for threads in (1, 2)]
        jobs += [partial(faces.detect, image, threads=1, effort="fast"), partial(yunet, image)]
        times = [1e3 * seconds for seconds in best_seconds(*jobs, least=5)]
        row([name, *times, times[3] / times[0]])
    large_file(photos)
