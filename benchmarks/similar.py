"""From one crop, rank the other objects of its class, with gradet.template at a threshold of 0 and with matchTemplate.

    python benchmarks/similar.py LABELS.json...

For each COCO file, three objects of its first class are cropped in turn, and up to eight pictures are searched. The
figure is the mean average precision, at an overlap of 0.5, on all objects but the crop itself.
"""

import json
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from locate import Search
from PIL import Image
from score import iou

import gradet


def with_gradet(crop: np.ndarray) -> Search:
    detector = gradet.template(crop)

    def search(image):
        found = detector.detect(image, threshold=0, threads=1)
        return np.column_stack([found.xywh, found.scores])

    return search


def with_match_template(crop: np.ndarray) -> Search:
    """The crop at 24 px, on three sizes an octave, from half its size to two and a half times."""
    shrink = min(24 / np.sqrt(crop[..., 0].size), 1)
    small = cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)

    def search(image):
        grey, rows = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), []
        for factor in shrink / 2 ** np.arange(-1, 1.4, 1 / 3):
            level = cv2.resize(grey, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
            if np.less(level.shape, small.shape).any():
                break
            match = cv2.matchTemplate(level, small, cv2.TM_CCOEFF_NORMED)
            peaks = np.argwhere((match > 0.2) & (match == cv2.dilate(match, np.ones((5, 5), np.uint8))))
            rows += [[*np.divide([x, y, *small.shape[::-1]], factor), float(match[y, x])] for y, x in peaks]
        kept = cv2.dnn.NMSBoxes([row[:4] for row in rows], [row[4] for row in rows], 0, 0.3)
        return np.reshape([rows[n] for n in kept], (-1, 5))

    return search


def precision(search: Search, example: dict, objects: list[dict], images: dict[int, np.ndarray]) -> float:
    ranked = []
    for number, image in images.items():
        rows = search(image)
        if number == example["image_id"]:
            rows = rows[iou(rows, np.array([example["bbox"]]))[:, 0] < 0.3]
        boxes = [each["bbox"] for each in objects if each["image_id"] == number and each is not example]
        hits = iou(rows, np.reshape(boxes, (-1, 4))) >= 0.5
        ranked += zip(rows[:, 4], (hits & (hits.cumsum(0) == 1)).any(1), strict=True)
    right = np.array([hit for _, hit in sorted(ranked, key=lambda pair: -pair[0])], float)
    return (right * right.cumsum() / np.arange(1, len(right) + 1)).sum() / (len(objects) - 1)


def task(path: Path, method) -> tuple[float, float]:
    """Mean average precision, and milliseconds a search."""
    labels = json.loads(path.read_text())
    first = labels["annotations"][0]["category_id"]
    objects = [each for each in labels["annotations"] if each["category_id"] == first and not each.get("iscrowd")]
    numbers = list(dict.fromkeys(each["image_id"] for each in objects))[:8]
    files = {each["id"]: path.parent / each["file_name"] for each in labels["images"]}
    images = {number: np.array(Image.open(files[number]).convert("RGB")) for number in numbers}
    objects, results, start = [each for each in objects if each["image_id"] in images], [], time.process_time()
    for example in objects[:: max(len(objects) // 3, 1)][:3]:
        x, y, width, height = np.round(example["bbox"]).astype(int).clip(0)
        try:
            search = method(images[example["image_id"]][y : y + height, x : x + width])
        except gradet.ImageError:
            results.append(0.0)
        else:
            results.append(precision(search, example, objects, images))
    return np.mean(results), 1e3 * (time.process_time() - start) / len(results) / len(images)


if __name__ == "__main__":
    paths = list(map(Path, sys.argv[1:]))
    for name, method in {"gradet": with_gradet, "matchTemplate": with_match_template}.items():
        results = np.array([task(path, method) for path in paths])
        each = ", ".join(f"{path.parent.name} {ap:.2f}" for path, ap in zip(paths, results[:, 0], strict=True))
        print(f"{name}: AP {results[:, 0].mean():.2f}, median {np.median(results[:, 1]):.0f} ms. {each}", flush=True)
