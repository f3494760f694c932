"""Copies of the examples' chips in which other examples stand close by, since few examples seldom show a crowd."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from gradet.boxes import cxcywh_to_xyxy
from gradet.engine.pyramid import Pyramid
from gradet.learn.data.examples import Examples

_COPIES = 64  # in all, but at least one of each example
_NEAREST, _FARTHEST = 0.72, 1.1  # from centre to centre, in the object's own sides


def with_crowds(examples: Examples, rng: np.random.Generator) -> tuple[Examples, np.ndarray]:
    """The examples with more pictures, and for each example the numbers of those that can stand in for its chip."""
    count, each = len(examples), -(-_COPIES // len(examples))
    pyramids = [Pyramid(_crowded(examples, rng, number)) for number in np.arange(count).repeat(each).tolist()]
    tables = np.concatenate([examples.tables, [pyramid.table for pyramid in pyramids]])
    numbers = len(examples.pyramids) + np.arange(count * each).reshape(count, each)
    return replace(examples, pyramids=(*examples.pyramids, *pyramids), tables=tables), numbers


def _crowded(examples: Examples, rng: np.random.Generator, number: int) -> np.ndarray:
    """A ring of neighbours, of which some lie behind the object and some before it."""
    chip, box, around = Image.fromarray(examples.pyramids[number].image), examples.boxes[number], rng.choice([4, 6])
    angles = (np.arange(around) + rng.choice([0, 0.5, rng.random()])) * 2 * np.pi / around
    steps = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(_NEAREST, _FARTHEST)
    steps = np.vstack([(0, 0), steps[rng.random(around) < 0.85]])
    shown = np.r_[number, rng.choice(np.flatnonzero(examples.labels == examples.labels[number]), len(steps) - 1)]
    size = np.maximum(np.rint(box[2:]), 1).astype(int).tolist()
    outline = Image.new("L", size)
    ImageDraw.Draw(outline).ellipse((0, 0, size[0] - 1, size[1] - 1), 255)
    for index in rng.permutation(len(steps)):
        source = Image.fromarray(examples.pyramids[shown[index]].image)
        sprite = source.transform(size, Image.Transform.EXTENT, cxcywh_to_xyxy(examples.boxes[shown[index]]).tolist())
        chip.paste(sprite, np.rint(box[:2] + (steps[index] - 0.5) * box[2:]).astype(int).tolist(), outline)
    return np.array(chip)
