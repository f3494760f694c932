"""YOLO: a text file for each picture, with a class number, centre and size in fractions of the upright picture."""

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from gradet.errors import LabelError
from gradet.files import OUTPUT_MARKER, atomic_write
from gradet.images import find_images, is_image_name
from gradet.images.finding import walk
from gradet.labels.entries import Box, Entry, blaming, enclosing, from_centre, numbered_lines
from gradet.labels.folder import LabelFolder
from gradet.labels.locating import Locator

LINE = re.compile(r"\d+(\.0*)?([\s,]+[-+.\deE]+){4,}")
NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "classes.names")
_SPLITS = {"train": ("train",), "val": ("val", "test", "train"), "test": ("test", "val", "train")}


def load_settings(path: Path) -> dict:
    """The content of a data.yaml, or of a plain list of class names, with `names` as a map from number to name."""
    with blaming(path):
        if path.suffix.lower() not in (".yaml", ".yml"):
            return {"names": dict(enumerate(line for _, line in numbered_lines(path)))}
        try:
            settings = yaml.load(path.read_bytes(), yaml.BaseLoader)  # all text, so that a class `no` is not False
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from None
        if not isinstance(settings, dict):
            return {}
        names = settings.get("names") or {}
        pairs = names.items() if isinstance(names, dict) else enumerate([names] if isinstance(names, str) else names)
        return settings | {"names": {int(number): name for number, name in pairs}}


def read_dataset(path: Path, split: str, notes: list[str]) -> list[Entry]:
    """One split of the data set that a data.yaml describes. A picture without a label file is background."""
    settings = load_settings(path)
    chosen = next((key for key in _SPLITS[split] if settings.get(key) not in (None, "", "null", "~", [])), None)
    if chosen not in (split, None):
        notes.append(f"{path} has no {split} split, so its {chosen} split is used")
    places = settings[chosen] if chosen else "."
    pictures = [
        picture
        for place in (places if isinstance(places, list) else [places])
        for picture in _pictures(_find_place(path, settings, place))
    ]
    files = _label_files(pictures)
    if not any(files.values()):
        raise LabelError(f"{path}: no picture has a label file; {pictures[0]} would have {label_path(pictures[0])}")
    return [_entry(picture, file, settings) if file else Entry(picture, path) for picture, file in files.items()]


def read_files(files: Sequence[Path], locator: Locator) -> list[Entry]:
    """The entries of label files, with class names from a data.yaml or classes.txt near them."""
    entries, settings = [], {folder: _nearest_settings(folder) for folder in {file.parent for file in files}}
    for file in files:
        folder = _swap(file.parent, "labels", "images")
        picture = locator.namesake(file, [folder, file.parent]) or locator.picture(file.stem, file)
        entries.append(_entry(picture, file, settings[file.parent]))
    return entries


def read_folder(files: Sequence[Path], locator: Locator, notes: list[str]) -> list[Entry]:
    """As `read_files`, with the other pictures of the same folders as background."""
    entries = read_files(files, locator)
    labelled = {entry.path for entry in entries}
    folders = sorted({path.parent for path in labelled})
    others = [path for folder in folders for path in find_images(folder) if path.parent == folder]
    found = _label_files([path for path in others if path not in labelled])
    entries += read_files([file for file in found.values() if file], locator)  # empty, so not recognised before
    bare = [path for path, file in found.items() if not file]
    if len(bare) > len(entries):
        notes.append(
            f"{len(bare)} pictures without a label file are left out, as they look not yet labelled; "
            "give each an empty .txt file if it is background"
        )
        return entries
    return entries + [Entry(path, path.parent) for path in bare]


def label_path(picture: Path) -> Path:
    """Where YOLO's tools look for a picture's labels."""
    return _swap(picture.parent, "images", "labels") / f"{picture.stem}.txt"


def numbering(folder: Path, classes: Sequence[str]) -> list[str]:
    """The class names in the order that labels already in a folder use, or else in the model's order."""
    for path in (folder / name for name in NAME_FILES):
        if path.is_file():
            known = load_settings(path).get("names", {})
            if missing := [name for name in classes if name not in known.values()]:
                raise LabelError(f"{path} does not list {', '.join(missing)}; add that, or write to another folder")
            return [known.get(number, str(number)) for number in range(max(known) + 1)]
    return list(classes)


def write(entries: Iterable[tuple[str, Entry]], folder: LabelFolder, classes: Sequence[str]) -> None:
    """Write labels/ and data.yaml, and link pictures that lie outside the folder into images/."""
    names, root, pictures = numbering(folder.path, classes), folder.path.resolve(), "images"
    for stem, entry in entries:
        picture = entry.path.parent.resolve() / entry.path.name
        if not picture.is_relative_to(root):
            place = Path("images", stem + entry.path.suffix)
            _link(picture, folder.path / place)
        elif Path(stem).name == picture.stem:
            place = picture.relative_to(root)
            pictures = pictures if place.parts[0] == "images" else "."
        else:
            raise LabelError(f"{entry.path} and a namesake with another suffix would share a label file; rename one")
        folder.write(folder.path / label_path(place), "".join(_row(box, entry, names) for box in entry.boxes))
    settings = {"train": pictures, "val": pictures, "names": dict(enumerate(names))}
    folder.write(folder.path / "data.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))


def _link(picture: Path, link: Path) -> None:
    if link.exists():
        if not link.samefile(picture) and link.read_bytes() != picture.read_bytes():
            raise LabelError(f"{link} is already another picture than {picture}; write to another folder")
        return
    with atomic_write(link) as temporary:
        try:
            temporary.symlink_to(picture)
        except OSError:  # Windows and FAT
            shutil.copyfile(picture, temporary)


def _row(box: Box, entry: Entry, names: list[str]) -> str:
    assert entry.size
    spans = []
    for low, high, size in zip(box.xyxy[:2], box.xyxy[2:], entry.size, strict=True):
        if high - low > size or not 0 <= low + high <= 2 * size:  # YOLO's tools refuse values outside 0-1
            low, high = max(low, 0), min(high, size)
        spans.append(((low + high) / 2 / size, (high - low) / size))
    (x, width), (y, height) = spans
    return f"{names.index(box.label)} {x:.7f} {y:.7f} {width:.7f} {height:.7f}\n"


def _swap(folder: Path, old: str, new: str) -> Path:
    """The folder with the last part called `old` renamed."""
    parts = folder.parts
    at = max((index for index, part in enumerate(parts) if part.lower() == old), default=None)
    return folder if at is None else Path(*parts[:at], new.title() if parts[at].istitle() else new, *parts[at + 1 :])


def _label_files(pictures: list[Path]) -> dict[Path, Path | None]:
    """Each picture's label file, in labels/ or beside it, whatever the letter case of its name."""
    folders = {picture.parent for picture in pictures}
    listings = {
        folder: {
            file.name.casefold(): file
            for place in (folder, _swap(folder.absolute(), "images", "labels"))
            for file in place.glob("*.[tT][xX][tT]")
        }
        for folder in folders
    }
    return {picture: listings[picture.parent].get(f"{picture.stem}.txt".casefold()) for picture in pictures}


def _nearest_settings(folder: Path) -> dict:
    folder = folder.resolve()
    paths = (place / name for place in (folder, *folder.parents[:2]) for name in NAME_FILES)
    return next((load_settings(path) for path in paths if path.is_file()), {})


def _find_place(path: Path, settings: dict, place: str) -> Path:
    """A split's folder or list. `path:` often names another machine, and Roboflow writes a `../` too many."""
    parts = Path(place.strip().replace("\\", "/")).parts
    bases = (path.parent / settings.get("path", "").replace("\\", "/"), path.parent)
    for start in range(len(parts) or 1):
        if start and parts[start:] == ("images",) and parts[start - 1] in ("train", "val", "valid", "test"):
            break  # which would be another split, or all of them
        for base in bases:
            if (found := base.joinpath(*parts[start:])).exists():
                return found
    raise LabelError(f"{path}: the folder {place} is missing; give its path from {path.parent.resolve()}")


def _pictures(place: Path) -> list[Path]:
    if place.is_file():
        locator = Locator()
        found = [locator.picture(line, place) for _, line in numbered_lines(place)]
    else:
        drawn = [marker.parent for marker in place.glob(f"*/**/{OUTPUT_MARKER}")]  # full of objects, yet unlabelled
        found = [
            path for path in map(Path, walk(str(place), is_image_name)) if not any(map(path.is_relative_to, drawn))
        ]
    if not found:
        raise LabelError(f"{place} holds no pictures; check the paths in the data.yaml")
    return found


def _entry(picture: Path, file: Path, settings: dict) -> Entry:
    entry = Entry(picture, file, fractions=True)
    with blaming(file):
        lines = numbered_lines(file)
    for number, line in lines:
        with blaming(f"{file}, line {number},"):
            entry.boxes.append(_box(line, settings))
    return entry


def _box(line: str, settings: dict) -> Box:
    # Commas are decimal marks where spaces alone part the values, and separators otherwise.
    fields = line.replace(",", ".").split() if "." not in line and len(line.split()) > 4 else re.split(r"[\s,]+", line)
    kind, *values = map(float, fields)
    names = settings.get("names")
    if not kind.is_integer() or kind < 0 or (names and kind not in names):
        raise ValueError(f"class {kind:g} is not one of the numbered names; check data.yaml or classes.txt")
    label = names[kind] if names else str(int(kind))
    count, step = map(int, settings.get("kpt_shape") or (0, 0))
    keypoints = {}
    if count and len(values) == 4 + count * step:
        point_names = (settings.get("kpt_names") or {}).get(str(int(kind))) or map(str, range(count))
        points = (values[start : start + step] for start in range(4, len(values), step))
        keypoints = {name: (p[0], p[1]) for name, p in zip(point_names, points, strict=True) if p[-1] > 0}
        edges = from_centre(*values[:4])
    elif len(values) in (4, 5):  # a fifth is a detector's confidence
        edges = from_centre(*values[:4])
    elif not count and len(values) >= 6 and len(values) % 2 == 0 and max(values) < 2:
        edges = enclosing(zip(values[::2], values[1::2], strict=True))
    else:
        raise ValueError("write a class, then x y width height or a polygon; keypoints need kpt_shape in data.yaml")
    if max(values[:4]) > 2:
        raise ValueError("its values look like pixels; divide them by the picture's width and height")
    return Box(edges, label, keypoints=keypoints)
