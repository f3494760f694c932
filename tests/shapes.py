"""Drawn objects on photos, with labels, to train on."""

import json
from functools import cache

import numpy as np
from PIL import Image, ImageDraw
from skimage import data

SIZES = {"left": (48, 48), "right": (48, 48), "ruler": (231, 18)}


@cache
def drawn(kind):
    if kind == "ruler":
        image = Image.new("RGB", (770, 60), "#e8c840")
        for x in range(0, 770, 110):
            ImageDraw.Draw(image).rectangle((x + 30, 0, x + 70, 35), "#202020")
        return image
    image = Image.new("RGB", (120, 120), "#2050c0")
    ImageDraw.Draw(image).polygon([(8, 60), (70, 8), (70, 112)], "white")
    return image if kind == "left" else image.transpose(Image.FLIP_LEFT_RIGHT)


def scene(rng, photo, kinds, zoom=1.0):
    """A picture with one object of each kind, one below the other, and their boxes as x, y, width, height."""
    picture, boxes = (
        Image.fromarray(photo).convert("RGB").resize((round(320 * max(zoom, 1)), round(240 * max(zoom, 1)))),
        [],
    )
    for row, kind in enumerate(kinds):
        size = np.rint(np.multiply(SIZES[kind], zoom * rng.uniform(0.9, 1.2))).astype(int).tolist()
        corner = int(rng.integers(picture.width - size[0])), row * picture.height // 3 + int(rng.integers(15))
        picture.paste(drawn(kind).resize(size), corner)
        boxes.append([*corner, *size])
    return picture, boxes


def labels(folder, kinds, count, extra=()):
    rng, photos, images, annotations = np.random.default_rng(0), (data.chelsea(), data.rocket(), data.camera()), [], []
    for number in range(count):
        picture, boxes = scene(rng, photos[number % 3], kinds)
        picture.save(folder / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png"})
        for category, (x, y, width, height) in enumerate(boxes):
            tip = [x + width * (0.93 if kinds[category] == "right" else 0.07), y + height / 2, 2]
            annotations.append(
                {"image_id": number, "category_id": category, "bbox": [x, y, width, height], "keypoints": tip}
            )
    annotations += [{"image_id": 0, "category_id": 0, "bbox": box} for box in extra]
    categories = [{"id": number, "name": kind, "keypoints": ["tip"]} for number, kind in enumerate(kinds)]
    (folder / "labels.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return folder / "labels.json"
