"""The face model's recall at its default threshold, by size, pose and real light, with and without colour."""

import argparse
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import peers
from PIL import Image
from timing import header, row

import gradet
from gradet.boxes import overlaps
from gradet.images import find_images, read_image
from gradet.labels import read_labels


def grey(image: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(image).convert("L"))


def pose(box: np.ndarray, rows: np.ndarray) -> str:
    """Model-labelled, from YuNet's eyes: their slope, and their distance, which shrinks as the head turns."""
    shared = overlaps(box[None], np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]))[0]
    if shared.max(initial=0) < 0.4:
        return "Pose: unknown, as YuNet misses them too"
    box, (across, down) = rows[shared.argmax(), :4], rows[shared.argmax(), 5:]
    apart = np.hypot(across, down) / box[3]
    if apart < 0.27:
        return "Pose: profile" if apart < 0.15 else "Pose: half turned"
    return "Pose: frontal, tilted over 20°" if abs(np.degrees(np.arctan2(down, across))) > 20 else "Pose: frontal"


def main(data: Path) -> None:
    faces, yunet, groups = gradet.load("face"), peers.yunet(data / "peers", eyes=True), defaultdict(list)
    for name, labels in (("FDDB", "fddb-dev/annotations.json"), ("WIDER", "faces-train/scenes/val.json")):
        for image in read_labels(data / labels).images:
            pixels, boxes = image.read(), image.boxes[~image.ignored]
            # A loose overlap, since FDDB's boxes frame the whole head.
            hits = [overlaps(boxes, faces.detect(view).xyxy).max(1, initial=0) > 0.4 for view in (pixels, grey(pixels))]
            rows = yunet(pixels)
            for box, *found in zip(boxes, *hits, strict=True):
                size = np.searchsorted([32, 48, 96], np.sqrt((box[2:] - box[:2]).prod()), "right")
                groups[name, size, f"{name}, {('under 32', '32 to 48', '48 to 96', 'over 96')[size]} px"].append(found)
                groups["~", 0, pose(box, rows)].append(found)
    header("Faces", "How many", "Found in colour", "In grey")
    for (*_, title), found in sorted(groups.items()):
        row([title, len(found), *(f"{share:.0%}" for share in np.mean(found, axis=0))])

    lights = defaultdict(list)
    for path in find_images(data / "yale-b"):
        if match := re.search(r"A([+-]\d+)E([+-]\d+)", path.name):
            off_axis = np.degrees(np.arccos(np.cos(np.radians([int(match[1]), int(match[2])])).prod()))
            image = np.pad(read_image(path), 30, "edge")  # these are cropped tighter than a face's box
            sizes = faces.detect(image).xywh[:, 2], (rows := yunet(image))[rows[:, 4] > 0.6, 2]
            lights[np.searchsorted([26, 51, 78], off_axis)].append([(widths > 50).any() for widths in sizes])
    print()
    header("Light off the camera's axis", "Photos", "gradet", "YuNet at 0.6")
    for index, found in sorted(lights.items()):
        title = ("up to 25°", "25° to 50°", "50° to 77°", "over 77°")[index]
        row([title, len(found), *(f"{share:.0%}" for share in np.mean(found, axis=0))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with fddb-dev, faces-train, yale-b and peers")
    main(parser.parse_args().data)
