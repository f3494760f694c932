"""Finding the picture that a label file means, after the files have moved from the machine that labelled them."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path, PurePosixPath

from gradet.errors import LabelError
from gradet.images import is_image_name
from gradet.labels.splits import split_of

_PICTURE_FOLDERS = ("images", "JPEGImages", "Images", "img")
_LABEL_FOLDERS = ("labels", "Annotations", "annotations", "Labels")


class Locator:
    """Finds pictures for one reading of labels, listing each folder at most once."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._claims: dict[tuple[Path, Path], tuple[str, ...]] = {}

    def picture(self, name: str, origin: Path) -> Path:
        """The picture that the label file `origin` calls `name`."""
        path = self.find(name, origin)
        if path is None:
            raise LabelError(
                f"{origin}: the picture {name} is missing; put it in {origin.parent.resolve()} or in an 'images' "
                "folder there, or remove its labels"
            )
        return path

    def find(self, name: str, origin: Path) -> Path | None:
        """Try the name as written, then ever shorter tails of it in the usual folders, in any letter case."""
        parts = PurePosixPath(name.strip().replace("\\", "/")).parts
        path = origin.parent / name
        if not path.is_file():
            tails = (parts[start:] for start in range(len(parts)))
            found = self._first(self._descend(folder, tail) for tail in tails for folder in _usual_folders(origin))
            if found is None:
                return None
            path = found
        # Dropping folders from two names must not put one picture's boxes on another picture.
        folded = tuple(_fold(part) for part in parts if part != "..")
        claim = self._claims.setdefault((origin, path), folded)
        shared = min(len(claim), len(folded))
        if claim[-shared:] != folded[-shared:]:
            raise LabelError(f"{origin}: both {'/'.join(claim)} and {name} would be {path}; restore their folders")
        return path

    def namesake(self, origin: Path, folders: Iterable[Path] | None = None) -> Path | None:
        """The picture whose name is that of the label file, but for the suffix."""
        return self._first(self._descend(folder, [origin.stem]) for folder in folders or _usual_folders(origin))

    def label_files(self, pictures: Iterable[Path]) -> list[Path]:
        """The text, XML and JSON files that bear the pictures' names: beside them, or in a tree of labels."""
        found: dict[Path, None] = {}
        places: dict[Path, list[Path]] = {}
        for picture in pictures:
            if (folder := picture.parent) not in places:
                places[folder] = [folder, *self.label_folders(folder)]
            for place, suffix in product(places[folder], (".txt", ".xml", ".json")):
                if file := self._descend(place, [picture.stem + suffix]):
                    found[file] = None
        return list(found)

    @staticmethod
    def label_folders(folder: Path) -> list[Path]:
        """The places of a folder of pictures in trees of labels, as labels/train is for images/train."""
        twins = _twins(folder, _PICTURE_FOLDERS, _LABEL_FOLDERS)
        # Where letter case counts for nothing, two of the twins are one folder.
        return list({_fold(str(twin)): twin for twin in twins if twin.is_dir()}.values())

    @staticmethod
    def _first(paths: Iterable[Path | None]) -> Path | None:
        return next((path for path in paths if path and path.is_file()), None)

    def _descend(self, folder: Path, parts: Sequence[str]) -> Path | None:
        for part in parts:
            names = [part] if part in ("..", "/") else self._listing(folder).get(_fold(part), [])
            if part not in names and len(names) > 1:
                raise LabelError(f"{part} could be {' or '.join(sorted(names))} in {folder}; rename one of them")
            if not names:
                return None
            folder /= part if part in names else names[0]
        return folder

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        """A folder's names, by folded name and, for pictures, by folded stem too."""
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for path in folder.iterdir() if folder.is_dir() and os.access(folder, os.R_OK) else ():
                for key in [path.name, path.stem] if is_image_name(path) else [path.name]:
                    listing.setdefault(_fold(key), []).append(path.name)
        return self._listings[folder]


def _fold(name: str) -> str:
    """A name as the file systems of Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def _usual_folders(origin: Path) -> Iterator[Path]:
    here = origin.parent
    yield here
    yield from _twins(here, _LABEL_FOLDERS, _PICTURE_FOLDERS, below=True)
    # annotations/instances_val2017.json describes val2017/, and test_labels.csv describes test/.
    words = [word for word in re.split(r"[_. -]", origin.stem) if split_of(word)]
    own = dict.fromkeys([origin.stem.rpartition("_")[2], *words, *[origin.stem] * bool(words)])
    for base in (here, here / ".."):
        yield from (base / name for word in own for name in (word, f"images/{word}", f"{word}/images"))
    for base in (here, here / ".."):
        yield from (base / name for name in ("images", "JPEGImages", "img", "data"))
    yield here / ".."
    yield here / ".." / ".." / "images" / here.name


def _twins(folder: Path, old: Sequence[str], new: Sequence[str], below: bool = False) -> list[Path]:
    """The folder's place in a tree beside its own, as images/train is for labels/train. `below` skips the top."""
    parts = folder.absolute().parts
    at = max((index for index, part in enumerate(parts) if part in old), default=None)
    if at is None or (below and at == len(parts) - 1):
        return []
    return [Path(*parts[:at], name, *parts[at + 1 :]) for name in new]
