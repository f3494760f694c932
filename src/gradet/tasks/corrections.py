"""A user's corrections to what `blur` covers: regions to add, and regions to leave."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gradet.boxes import xyxy_to_xywh
from gradet.errors import GradetError, LabelError
from gradet.files import StrPath, folded
from gradet.images.finding import is_video_name
from gradet.labels import Dataset, LabelSource
from gradet.labels.dataset import assemble
from gradet.labels.entries import Entry
from gradet.labels.reading import read_entries
from gradet.tasks.batch.manifest import job_digest, place_digest

NO_FRAME = -1


class Regions(NamedTuple):
    """Boxes in one file, each with the number of its frame or page as the labels give it, or NO_FRAME."""

    xyxy: np.ndarray = np.zeros((0, 4))
    frames: np.ndarray = np.zeros(0, int)

    @classmethod
    def of(cls, boxes: ArrayLike | None, name: str) -> Regions:
        """From rows of edges. `name` is what an error calls them."""
        try:
            xyxy = np.array(() if boxes is None else boxes, float, ndmin=2)
        except TypeError, ValueError:
            xyxy = np.array([[np.nan]])
        if xyxy.size and not (xyxy.shape[1:] == (4,) and abs(xyxy).max() < 1e9 and xyxy_to_xywh(xyxy)[:, 2:].min() > 0):
            raise GradetError(f"{name}: each box needs four numbers in pixels: left, top, right and bottom")
        xyxy = xyxy.reshape(-1, 4)
        return cls(xyxy, np.full(len(xyxy), NO_FRAME))

    def on(self, frame: int, unnumbered: bool) -> np.ndarray:
        """The boxes of a frame, with or without those that name none."""
        return self.xyxy[(self.frames == frame) | (unnumbered & (self.frames == NO_FRAME))]


@dataclass(frozen=True)
class Corrections:
    """The regions that a set of labels marks. A file is known by its content, so it may be a copy or behind a URL."""

    places: tuple[str, ...] = ()
    by_content: dict[str, Regions] = field(default_factory=dict)
    sizes: frozenset[int] = frozenset()  # of the labelled files, so that few others need to be read
    boxed_names: dict[str, list[tuple[Path, str]]] = field(default_factory=dict)

    @classmethod
    def read(cls, labels: LabelSource | None) -> Corrections:
        """Every box counts, whatever its class, split or flags."""
        if labels is None:
            return cls()
        if isinstance(labels, str | os.PathLike):
            labels = [labels]
        elif not isinstance(labels, Dataset | tuple):
            labels = list(labels)
        parts, sizes, names = defaultdict(list), set(), defaultdict(list)
        for path, data, regions in _labelled(labels):
            source = data if isinstance(data, bytes) and not path.is_file() else path
            parts[content := _content(source)].append(regions)
            sizes.add(_size(source))
            if len(regions.xyxy):
                names[folded(path.name)].append((path, content))
        joined = {content: Regions(*map(np.concatenate, zip(*own, strict=True))) for content, own in parts.items()}
        given = labels if isinstance(labels, list | tuple) else ()
        places = tuple(os.fspath(each) for each in given if isinstance(each, str | os.PathLike))
        return cls(places, joined, frozenset(sizes), dict(names))

    def of(self, source: StrPath | bytes) -> Regions:
        """The regions in a local file, or in the bytes of one."""
        return self.by_content.get(self._key(source), Regions())

    def check(self, files: Iterable[str]) -> None:
        """Refuse labels that were drawn on another version of an input, such as its copy: they would do nothing."""
        named = {file: self._key(file) for file in files if folded(Path(file).name) in self.boxed_names}
        given = set(named.values())
        for file, key in named.items():
            for path, content in self.boxed_names[folded(Path(file).name)]:
                if key not in self.by_content and content not in given and Path(file).is_file():
                    raise LabelError(
                        f"the boxes are for {path}, which differs from {file}; put the labels beside the originals, "
                        "or, if these are two pictures, list both in them"
                    )

    @property
    def digest(self) -> str:
        """Changes with any box."""
        return job_digest({key: [part.tolist() for part in regions] for key, regions in self.by_content.items()})

    def inputs(self, role: str, folder: Path) -> list[str]:
        """What an output's record knows the labels by: their paths if they have any, as they are meant to be edited."""
        known = [place_digest(place, folder) for place in self.places] or [self.digest] * bool(self.by_content)
        return [job_digest([role, each]) for each in known]

    def _key(self, source: StrPath | bytes) -> str:
        return _content(source) if self.sizes and _size(source) in self.sizes else ""


def _labelled(labels: LabelSource) -> Iterable[tuple[Path, object, Regions]]:
    """Each labelled file's path, its embedded data, and regions in it."""
    entries: list[Entry] = [] if isinstance(labels, Dataset) else read_entries(labels, "all")[0]
    pictures = [entry for entry in entries if not is_video_name(entry.path)]
    for entry in entries:
        if entry.boxes and not entry.exhaustive and entry.origin.is_dir():  # bare pictures, which train as crops
            raise LabelError(f"{entry.origin} holds pictures but no labels; give the file or folder of the labels")
        if is_video_name(entry.path):
            if entry.fractions:
                raise LabelError(f"{entry.origin}: give the boxes in {entry.path.name} in pixels, not in fractions")
            regions = Regions.of([box.xyxy for box in entry.boxes], f"{entry.origin}, {entry.path.name}")
            yield entry.path, None, _on_frame(regions.xyxy, entry.frame)
    pages = {entry.path.resolve(): entry.frame for entry in pictures}
    dataset = labels if isinstance(labels, Dataset) else assemble(pictures, [])
    # A box that is mostly outside its picture lives on as an ignored region. Other unusable ones would be lost.
    if lost := [fault for fault in dataset.skipped if "mostly outside" not in fault]:
        raise LabelError(lost[0])
    for image in dataset.images:
        if isinstance(image.data, np.ndarray):
            raise LabelError(f"{image.path} is in memory; label files by their paths, or use `blur_image`")
        boxes = np.unique(image.boxes[(xyxy_to_xywh(image.boxes)[:, 2:] > 0).all(1)], axis=0)
        yield image.path, image.data, _on_frame(boxes, pages.get(image.path.resolve()))


def _on_frame(xyxy: np.ndarray, frame: int | None) -> Regions:
    return Regions(xyxy, np.full(len(xyxy), NO_FRAME if frame is None else frame))


def _size(source: StrPath | bytes) -> int:
    if isinstance(source, bytes):
        return len(source)
    return Path(source).stat().st_size if Path(source).is_file() else -1


def _content(source: StrPath | bytes) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    with Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
