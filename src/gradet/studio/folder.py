"""The folder of pictures. Every path that the studio reads or writes comes from here, and lies inside it."""

import math
import os
from functools import lru_cache
from pathlib import Path

import numpy as np

from gradet.errors import GradetError, ImageError
from gradet.files import OUTPUT_MARKER, STUDIO
from gradet.images import is_image_name, open_image, read_image, read_size


class Folder:
    """Pictures are known by their names: paths from the folder, with forward slashes.

    Attributes:
        others: the files that are no pictures.
        faults: why a picture could not be read, for those that were tried.
    """

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            cause = "is a file" if path.exists() else "does not exist"
            raise GradetError(f"{path} {cause}; give a folder of pictures")
        self.path = path.resolve()
        self.faults: dict[str, str] = {}
        self.look()

    def look(self) -> None:
        """List the files, but for hidden ones, gradet's own outputs, and links that lead out."""
        names, others, skipped = [], [], 0
        for parent, folders, files in os.walk(self.path):
            here = Path(parent)
            if here != self.path and OUTPUT_MARKER in files:
                folders.clear()
                continue
            folders[:] = sorted(name for name in folders if name != STUDIO and not name.startswith("."))
            skipped += sum(not self.holds(here / name) for name in folders)
            prefix = "".join(f"{part}/" for part in here.relative_to(self.path).parts)
            for name in sorted(name for name in files if not name.startswith(".")):
                if os.path.islink(f"{parent}/{name}") and not self.holds(here / name):  # noqa: PTH114 (for speed)
                    skipped += 1
                elif is_image_name(name):
                    names.append(prefix + name)
                else:
                    others.append(here / name)
        self.names, self._known, self.others, self.skipped_links = names, set(names), others, skipped

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def holds(self, path: Path) -> bool:
        """Whether a path, with its links followed, lies in the folder."""
        return Path(os.path.realpath(path)).is_relative_to(self.path)

    def own(self, name: str = "") -> Path:
        """The place of one of the studio's own files."""
        return self._inside(self.path / STUDIO / name)

    def picture(self, name: str) -> Path:
        """A picture's path. It is checked at each use, since a file may have become a link."""
        if name not in self:
            raise ImageError(f"{name} is not one of the pictures in {self.path}")
        if not (path := self._inside(self.path / name)).is_file():
            raise ImageError(f"{name} is no longer in the folder; put it back, or reload this page")
        return path

    def size(self, name: str) -> tuple[int, int]:
        """The upright width and height."""
        return read_size(self.picture(name))[:2]

    def pixels(self, name: str, side: int | None = None) -> np.ndarray:
        """The upright picture. With `side`, a JPEG may come smaller, down to that longer side, which is faster."""
        try:
            path = self.picture(name)
            pixels = _reduced(path, side) if side else _whole(path, path.stat().st_mtime_ns)
        except GradetError as error:
            self.faults[name] = str(error)
            raise
        self.faults.pop(name, None)
        return pixels

    def _inside(self, path: Path) -> Path:
        if not self.holds(path):
            raise GradetError(f"{path} is a link that leads out of {self.path}; put the file itself there")
        return path


@lru_cache(4)
def _whole(path: Path, _changed: int) -> np.ndarray:
    return read_image(path)


def _reduced(path: Path, side: int) -> np.ndarray:
    with open_image(path) as image:
        if image.format not in ("JPEG", "MPO"):
            return read_image(path)
        share = side / max(image.size)
        image.draft(None, (math.ceil(image.width * share), math.ceil(image.height * share)))
        return read_image(image, str(path))
