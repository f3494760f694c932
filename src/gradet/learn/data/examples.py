"""Training data in memory: a small chip around each object, and whole pictures as background."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from gradet.boxes import areas, intersecting, overlap, xyxy_to_cxcywh
from gradet.engine.pyramid import Pyramid
from gradet.errors import LabelError
from gradet.labels import Dataset, LabelledImage
from gradet.learn.base import base_scenes
from gradet.learn.data.clutter import clutter
from gradet.learn.data.rendering import render_greys
from gradet.learn.progress import Progress

CHIP_SIZE = 48  # no learner sees an object in more detail than this
BACKGROUND_PIXELS = 600e6  # in all, which takes about 3.5 GB; larger collections are shrunk, then sampled
_LEAST_BACKGROUND_PIXELS = 200e3  # for one picture
_PIXELS_AN_OBJECT = 3e6
_CLUTTER = 4
_NEIGHBOUR = 0.15  # overlap from which a box on one object may count as on the other
MANY = 1000  # examples, from which a detector's mistakes on them are like those on new objects


class Background(NamedTuple):
    """A picture that is background except at `boxes`: rows of centre x, centre y, width and height.

    `source` is its number in the dataset; other backgrounds have larger numbers, and synthetic ones -1.
    """

    picture: int
    boxes: np.ndarray
    ignored: np.ndarray
    source: int

    @property
    def synthetic(self) -> bool:
        return self.source < 0


@dataclass(frozen=True, eq=False)
class Examples:
    """Object i is `boxes[i]` (centre x, centre y, width, height) in the chip `pyramids[i]`.

    The backgrounds' pyramids follow the chips. `tables` stacks every pyramid's table, for the kernels.
    `sizes` are the objects' sizes in their own pictures, and `sources` those pictures' numbers in the dataset.
    `slants` tell how far each lies along a diagonal of its box: from 1, top left to bottom right, to -1.
    `overlapping` is the share of them that another labelled object overlaps.
    """

    classes: tuple[str, ...]
    keypoint_names: tuple[str, ...]
    boxes: np.ndarray
    labels: np.ndarray
    keypoints: np.ndarray
    sizes: np.ndarray
    sources: np.ndarray
    slants: np.ndarray
    backgrounds: tuple[Background, ...]
    pyramids: tuple[Pyramid, ...]
    tables: np.ndarray
    overlapping: float = 0.0

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def cropped(self) -> np.ndarray:
        """Which examples fill their pictures, and so have no surroundings."""
        chips = np.array([(chip.width, chip.height) for chip in self.pyramids[: len(self)]])
        return np.asarray((self.boxes[:, 2:] > chips - 2).all(1))

    @property
    def in_scenes(self) -> np.ndarray:
        """Which examples come from pictures that also serve as background."""
        return np.isin(self.sources, [background.source for background in self.backgrounds])

    @property
    def lone_crops(self) -> bool:
        """Whether each class has just one example, and no picture shows what surrounds it."""
        return np.bincount(self.labels).max() == 1 and not (self.in_scenes & ~self.cropped).any()

    def without(self, sources: np.ndarray) -> Examples:
        """The examples and backgrounds that do not come from these pictures."""
        kept = np.flatnonzero(~np.isin(self.sources, sources))
        backgrounds = [background for background in self.backgrounds if background.source not in sources]
        pictures = [*kept, *(background.picture for background in backgrounds)]
        columns = ("boxes", "labels", "keypoints", "sizes", "sources", "slants")
        return replace(
            self,
            **{name: getattr(self, name)[kept] for name in columns},
            backgrounds=tuple(b._replace(picture=len(kept) + number) for number, b in enumerate(backgrounds)),
            pyramids=tuple(self.pyramids[picture] for picture in pictures),
            tables=self.tables[pictures],
        )


def gather(dataset: Dataset, backgrounds: Sequence[Path], rng: np.random.Generator, progress: Progress) -> Examples:
    """Read every picture once. Those that are not exhaustively labelled give no background."""
    if not any((~image.ignored).any() for image in dataset.images):
        skipped = "".join(f"\n  {message}" for message in dataset.skipped[:5])
        raise LabelError(f"the labels hold no usable box; draw one around at least one object{skipped}")
    nothing = np.zeros((0, 4)), np.zeros(0, int), np.zeros(0, bool), np.zeros((0, len(dataset.keypoint_names), 2))
    images = [*dataset.images, *(LabelledImage(path, *nothing) for path in backgrounds)]
    # The user's own backgrounds come first, since they are there to fix false alarms.
    whole = [n for n in rng.permutation(len(images)) if images[n].exhaustive]
    whole = sorted(whole, key=lambda n: n < len(dataset.images))[: int(BACKGROUND_PIXELS / _LEAST_BACKGROUND_PIXELS)]
    sizes = np.sqrt(np.concatenate([areas(i.boxes)[~i.ignored] for i in dataset.images]))
    chosen, share = set(whole), BACKGROUND_PIXELS / max(len(whole), 1)
    # Labelled pictures need no more pixels than the effort for so many objects can search.
    labelled_share = min(share, max(_PIXELS_AN_OBJECT * len(sizes) / max(len(whole), 1), 1e6))
    tiny = np.percentile(sizes, 25) < 18  # the search will then start at full size

    chips, objects, scenes, labelled = [], [], [], []
    for number, image in enumerate(progress(images, "Reading pictures")):
        if number not in chosen and image.ignored.all():
            continue
        pixels = image.read()
        boxes = xyxy_to_cxcywh(image.boxes)
        for index in np.flatnonzero(~image.ignored):
            chip, origin, scale = _chip(pixels, boxes[index], image.tile, len(sizes) >= MANY)
            chips.append(Pyramid(chip))
            box = np.r_[boxes[index, :2] - origin, boxes[index, 2:]] * np.tile(scale, 2)
            points = (image.keypoints[index] - origin) * scale
            objects.append((box, image.labels[index], points, math.sqrt(boxes[index, 2:].prod()), number))
        if number in chosen:
            allowed = labelled_share if number < len(dataset.images) else share
            pixels, scale = _shrunk(pixels, math.sqrt(allowed / math.prod(pixels.shape[:2])))
            scenes.append(Pyramid(pixels, fine=bool(tiny) or (len(whole) < 100 and pixels.size < 3e6)))
            labelled.append((boxes * np.tile(scale, 2), image.ignored, number))
    for drawn in base_scenes():
        scenes.append(Pyramid(drawn, fine=True))
        labelled.append((nothing[0], nothing[2], -1))
    for _ in range(_CLUTTER * (1 if whole else 4)):
        scenes.append(Pyramid(clutter(rng), fine=True))
        labelled.append((nothing[0], nothing[2], -1))

    boxes, labels, keypoints, sizes, sources = (np.array(column) for column in zip(*objects, strict=True))
    pyramids = (*chips, *scenes)
    kept = tuple(Background(len(chips) + number, *parts) for number, parts in enumerate(labelled))
    tables = np.stack([pyramid.table for pyramid in pyramids])
    names = dataset.classes, dataset.keypoint_names
    columns = boxes, labels, keypoints, sizes, sources, _slants(tables, boxes)
    return Examples(*names, *columns, kept, pyramids, tables, sum(map(_overlapped, dataset.images)) / len(boxes))


def _overlapped(image: LabelledImage) -> int:
    boxes = image.boxes[~image.ignored]
    rows, others = intersecting(boxes, boxes)
    return len(np.unique(rows[(rows != others) & (overlap(boxes[rows], boxes[others]) > _NEIGHBOUR)]))


def _slants(tables: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Edges run along a thin object, so its gradients run across it."""
    frames = np.column_stack([np.arange(len(boxes)), boxes / [1, 1, 16, 16], np.zeros(len(boxes))])
    greys = render_greys(tables, frames, None, (16, 16)).astype(np.float32)
    falling, rising = greys[:, 1:, 1:] - greys[:, :-1, :-1], greys[:, :-1, 1:] - greys[:, 1:, :-1]
    along, across = np.square(falling).sum((1, 2)), np.square(rising).sum((1, 2))
    lean = (across - along) / (across + along + 1)
    return (2 * lean / (1 + lean**2)).clip(-0.95, 0.95)


def _chip(
    pixels: np.ndarray, box: np.ndarray, tile: int | None, roomy: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels around a box, where they start in the picture, and by how much they were shrunk.

    A `roomy` chip also holds what a badly placed candidate sees. Past a tile's edge it is a mirror image, since a net
    would learn to find the object by the streaks of a repeated border.
    """
    low, high = np.zeros(2), np.array(pixels.shape[1::-1])
    if tile:
        low = (box[:2] // tile * tile).clip(0, high - 1)
        high = np.minimum(low + tile, high)
    half = np.maximum(box[2:] * 0.8 + box[2:].max() * 0.25, box[2:] * 1.6 * roomy)
    wanted = np.floor(box[:2] - half).astype(int), np.ceil(box[:2] + half).astype(int)
    start = wanted[0].clip(low, high - 1).astype(int)
    end = wanted[1].clip(start + 1, high).astype(int)
    chip = pixels[start[1] : end[1], start[0] : end[0]].copy()
    if tile and roomy:
        before, after = (start - wanted[0]).clip(0), (wanted[1] - end).clip(0)
        margins = [*zip(before[::-1], after[::-1], strict=True), (0, 0)]
        chip, start = np.pad(chip, margins[: chip.ndim], "symmetric"), start - before
    chip, scale = _shrunk(chip, CHIP_SIZE / math.sqrt(box[2:].prod()))
    return chip, start, scale


def _shrunk(pixels: np.ndarray, factor: float) -> tuple[np.ndarray, np.ndarray]:
    if factor >= 1:
        return pixels, np.ones(2)
    size = np.array(pixels.shape[1::-1])
    width, height = np.maximum(np.rint(size * factor), 1).astype(int).tolist()
    return np.array(Image.fromarray(pixels).resize((width, height), Image.Resampling.HAMMING)), (width, height) / size
