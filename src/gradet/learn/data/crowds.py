"""Copies of the examples' chips in which other examples stand close by, since few examples seldom show a crowd."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from gradet.boxes import cxcywh_to_xyxy
from gradet.engine.pyramid import Pyramid
from gradet.learn.data.examples import Background, Examples

_COPIES = 64  # in all, but at least one of each example
_NEAREST, _FARTHEST = 0.72, 1.1  # from centre to centre, in the object's own sides
_PACKINGS = np.array([1, 1 + 1j, 1j, -1 + 1j, -1, -1 - 1j, -1j, 1 - 1j]), np.exp(1j * np.arange(6) * np.pi / 3)


def with_crowds(examples: Examples, rng: np.random.Generator) -> tuple[Examples, tuple[Background, ...]]:
    """The examples with more pictures, and those pictures: the same number for each example, in their order."""
    numbers = np.arange(len(examples)).repeat(-(-_COPIES // len(examples))).tolist()
    chips, boxes = zip(*(_crowded(examples, rng, number) for number in numbers), strict=True)
    pyramids = [Pyramid(chip) for chip in chips]
    tables = np.concatenate([examples.tables, [pyramid.table for pyramid in pyramids]])
    crowds = (Background(n, own, np.arange(len(own)) > 0, -1) for n, own in enumerate(boxes, len(examples.pyramids)))
    return replace(examples, pyramids=(*examples.pyramids, *pyramids), tables=tables), tuple(crowds)


def _crowded(examples: Examples, rng: np.random.Generator, number: int) -> tuple[np.ndarray, np.ndarray]:
    """The object among neighbours, some behind it and some before it, and all their boxes, its own first."""
    chip, box = Image.fromarray(examples.pyramids[number].image), examples.boxes[number]
    steps = _PACKINGS[rng.integers(len(_PACKINGS))] * rng.uniform(_NEAREST, _FARTHEST)
    steps = steps * np.exp(1j * rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]))
    steps = np.r_[0, steps[rng.random(len(steps)) < 0.85]]
    boxes = box + np.column_stack([steps.real * box[2], steps.imag * box[3], np.zeros((len(steps), 2))])
    shown = np.r_[number, rng.choice(np.flatnonzero(examples.labels == examples.labels[number]), len(steps) - 1)]
    size = np.maximum(np.rint(box[2:]), 1).astype(int).tolist()
    outline = Image.new("L", size)
    ImageDraw.Draw(outline).ellipse((0, 0, size[0] - 1, size[1] - 1), 255)
    for index in rng.permutation(len(steps)):
        source = Image.fromarray(examples.pyramids[shown[index]].image)
        sprite = source.transform(size, Image.Transform.EXTENT, cxcywh_to_xyxy(examples.boxes[shown[index]]).tolist())
        chip.paste(sprite, np.rint(boxes[index, :2] - box[2:] / 2).astype(int).tolist(), outline)
    return np.array(chip), boxes
