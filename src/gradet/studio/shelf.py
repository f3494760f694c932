"""A folder with a LabelMe file for each picture, which is how the studio stores everything that is drawn."""

import json
import math
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from gradet.files import atomic_write
from gradet.images.finding import walk
from gradet.labels import labelme
from gradet.labels.entries import Box, Entry, blaming, stated_size
from gradet.studio.edits import tidied
from gradet.studio.folder import Folder


@contextmanager
def writing(folder: Folder) -> Iterator[None]:
    """Hold the studio's files from reading one to replacing it, against other threads and other studios."""
    folder.own().mkdir(exist_ok=True)
    with FileLock(folder.own(".lock")):
        yield


def write_text(path: Path, text: str) -> None:
    """Replace a file by one that has reached the disk whole, or else leave it."""
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


class _Texts(dict[Path, str]):
    """Takes what a format writes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, path: Path, text: str) -> None:
        self[path] = text


class Shelf:
    """The file of `a.jpg` is `a.jpg.json`, so that `a.png` can have its own."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name

    @property
    def path(self) -> Path:
        """The folder, which exists once something is on the shelf."""
        return self._folder.own(self._name)

    def names(self) -> list[str]:
        """The pictures that have a file."""
        return [name for name in self.stored() if name in self._folder]

    def stored(self) -> list[str]:
        """The same, with those that have left the folder."""
        files = walk(str(self.path), lambda name: name.endswith(".json")) if self.path.is_dir() else ()
        return [Path(file).relative_to(self.path).as_posix().removesuffix(".json") for file in files]

    def read(self, name: str) -> Entry | None:
        """What the picture's file holds, if it has one."""
        if not os.path.isfile(path := self._file(name)):  # noqa: PTH113 (which takes a name of any length)
            return None
        with blaming(path):
            document = json.loads(path.read_bytes())
            boxes = tidied(labelme.read_shapes(document["shapes"], path, []))
            if not math.isfinite(sum(sum(box.xyxy) for box in boxes)):
                raise ValueError("a shape has no points")
            size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
        return Entry(self._folder.path / name, path, list(boxes), size)

    def write(self, name: str, boxes: Sequence[Box] | None) -> None:
        """Replace the picture's file, or with None remove it."""
        path, old = self._file(name), self.read(name)
        if old and not (old.size and path.read_text("utf-8") == self._text(name, old.boxes, old.size)):
            # Another tool has edited it, and may have stored more than boxes.
            shutil.copyfile(path, self._folder.own(f"{self._name}/{name}.json.{path.stat().st_mtime_ns}.bak"))
        if boxes is not None:
            write_text(path, self._text(name, boxes, self._folder.size(name)))
        elif old:
            path.unlink()

    def _text(self, name: str, boxes: Sequence[Box], size: tuple[float, float]) -> str:
        entry, texts = Entry(self._folder.path / name, self._file(name), list(boxes)), _Texts(self.path)
        entry.size = int(size[0]), int(size[1])
        labelme.write([(name, entry)], texts)
        return texts.popitem()[1]

    def _file(self, name: str) -> Path:
        return self._folder.own(f"{self._name}/{name}.json")
