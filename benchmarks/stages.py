"""Where faces are lost: the share that a candidate still overlaps after each stage, and the candidates left."""

import argparse
from pathlib import Path
from typing import get_args

import numpy as np
from timing import header, row

import gradet
from gradet.boxes import cxcywh_to_xyxy, overlaps
from gradet.detector import Detector, Effort
from gradet.engine.candidates import HEIGHT, WIDTH, X, Y
from gradet.engine.scan import scan
from gradet.engine.search import pass_on
from gradet.labels import read_labels

OVERLAP = 0.3  # loose, since the later nets correct a box


def stages(detector: Detector, pixels: np.ndarray, effort: Effort) -> list[np.ndarray]:
    """The boxes that the sieve and each net pass on, and those that are reported."""
    engine, (height, width) = detector.engine(effort), pixels.shape[:2]
    scope = engine.scope(width, height, None, None, rotation=0)
    pyramid = engine.pyramid(pixels, scope)
    sieved = scan(engine.program, pyramid, engine.tiles(pyramid, scope), engine.strict_step)
    passed = map(pass_on, engine.model.verifiers, engine.cascade(pyramid, sieved, scope)[1:], strict=False)
    boxes = [cxcywh_to_xyxy(found[:, [X, Y, WIDTH, HEIGHT]]) for found in (sieved, *passed)]
    return [*boxes, detector.detect(pixels, effort=effort).xyxy]


def main(labels: list[Path], efforts: list[Effort]) -> None:
    faces = gradet.load("face")
    for effort in efforts:
        nets = (f"Net {number + 1}" for number in range(len(faces.engine(effort).verifiers)))
        header("Labels", "Effort", "Sieve", *nets, "Reported")
        for path in labels:
            kept, counts = [], []
            for image in read_labels(path).images:
                found, truth = stages(faces, image.read(), effort), image.boxes[~image.ignored]
                kept.append([overlaps(truth, boxes).max(1, initial=0) > OVERLAP for boxes in found])
                counts.append(list(map(len, found)))
            figures = zip(np.hstack(kept).mean(1), np.mean(counts, axis=0), strict=True)
            row([path.parent.name, effort, *(f"{recall:.3f} ({count:.0f})" for recall, count in figures)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, nargs="+")
    parser.add_argument("--efforts", nargs="+", choices=get_args(Effort), default=["best"])
    main(**vars(parser.parse_args()))
