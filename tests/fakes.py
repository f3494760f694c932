"""A detector of flat red and blue rectangles, for testing everything around the real one."""

import os
import signal
import time
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

from gradet.detections import Detections
from gradet.images import read_image


@dataclass(frozen=True)
class Rectangles:
    """Finds one rectangle of each colour. Its score is the colour's brightness."""

    classes: tuple = ("red", "blue")
    keypoint_names: tuple = ()
    threshold: float = 0.5
    log: Path | None = None
    seconds = 0

    def engine(self, effort):
        return SimpleNamespace(model=SimpleNamespace(min_size={"best": 16, "fast": 32}[effort]))

    def detect(self, image, threshold=None, **options):
        pixels, rows = np.atleast_3d(read_image(image)), []
        time.sleep(self.seconds)
        if self.log:
            with self.log.open("a") as file:
                print(os.getpid(), pixels.shape[1], file=file)
        for label, channel in zip(self.classes, (0, -1), strict=False):
            ys, xs = np.nonzero((pixels[..., channel] > 0) & (pixels.sum(axis=2) == pixels[..., channel]))
            if len(xs) and pixels.shape[2] == 3:
                rows.append(
                    ([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], pixels[ys[0], xs[0], channel] / 255, label)
                )
        rows = [row for row in rows if row[1] >= (self.threshold if threshold is None else threshold)]
        boxes, scores, labels = zip(*rows, strict=True) if rows else ((), (), ())
        corners = np.reshape(boxes, (-1, 2, 2))[:, : len(self.keypoint_names)]
        return Detections(boxes, scores, labels, corners)


class Elsewhere(Executor):
    """A pool that passes for a cluster."""

    def __init__(self, pool):
        self.submit = pool.submit


def picture(path, red=None, blue=None, size=(64, 48), brightness=255):
    """Save a black picture with rectangles at the given edges, losslessly whatever the suffix."""
    image = Image.new("RGB", size)
    for box, colour in ((red, (brightness, 0, 0)), (blue, (0, 0, brightness))):
        if box:
            image.paste(colour, box)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, "PNG")
    return path


def numbered_pictures(folder, count):
    """Pictures that can be told apart by their width, which is 100 plus their number."""
    return [picture(folder / f"{n:03}.png", (n % 20, 5, 40, 30), size=(100 + n, 48)) for n in range(count)]


def die_once(marker, item):
    """A job that kills its worker on one file, the first time only."""
    if item.name == "007.png" and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return item.name, read_image(item.source()).shape
