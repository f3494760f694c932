"""YOLO: a text file for each picture, with a class number, centre and size in fractions of the upright picture."""

import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import yaml

from gradet.errors import LabelError
from gradet.files import OUTPUT_MARKER, atomic_write, identity, relative_name
from gradet.images import is_image_name
from gradet.images.finding import walk
from gradet.labels import splits, yolo_settings
from gradet.labels.entries import Box, Entry, blaming, enclosing, from_centre, numbered_lines
from gradet.labels.folder import LabelFolder
from gradet.labels.locating import Locator

LINE = re.compile(r"\d+(\.0*)?([\s,]+[-+.\deE]+){4,}")
Pairs = Mapping[Path, Path | None]  # each picture's label file


def read_dataset(path: Path, split: str, notes: list[str]) -> list[Entry]:
    """One split of the data set that a data.yaml describes."""
    settings = yolo_settings.load(path)
    parts = _declared_splits(path, settings, split)
    pictures, found = [], None
    if len(parts) != 1 and len(set(map(tuple, parts.values()))) < 2:  # it names no splits, or one place for all
        pictures = list(next(iter(parts.values()))) if parts else _pictures(_find_place(path, settings, "."))
        found = splits.by_name(pictures) or splits.by_lists(pictures)
    if found or parts:
        pictures = splits.choose(found or parts, split, path, notes, declared=not found)
    return read_pictures(_label_files(pictures), path, notes, settings)


def _declared_splits(path: Path, settings: dict, wanted: str) -> splits.Splits:
    """The pictures of each split. A fault matters only in the split that is to be read."""
    pairs, faults = [], dict[str, LabelError]()
    for key, given in settings.items():
        if key.isalpha() and (split := splits.split_of(key)):
            try:
                places = [
                    _find_place(path, settings, place) for place in ([given] if isinstance(given, str) else given)
                ]
                pairs += [(split, picture) for place in places for picture in _pictures(place)]
            except LabelError as error:
                faults[split] = error
    parts = splits.grouped(pairs)
    for split in splits.STAND_INS.get(wanted, ()):
        if split in parts:
            return parts
        # Roboflow names a val and a test split even when it exports only one of them.
        if split in faults and not (
            isinstance(faults[split], _Absent) and wanted != "train" and parts.keys() & {"val", "test"}
        ):
            raise faults[split]
    if faults:
        raise next(iter(faults.values()))
    return parts


def read_list(path: Path, notes: list[str]) -> list[Entry]:
    """The entries of the pictures that a list such as train.txt names."""
    return read_pictures(_label_files(_pictures(path)), path, notes)


def read_files(files: Sequence[Path], locator: Locator) -> list[Entry]:
    """The entries of label files, with class names from a data.yaml or classes.txt near them."""
    return _entries([(_picture(file, locator), file) for file in files], None)


def with_neighbours(files: Sequence[Path], locator: Locator) -> Pairs:
    """The pictures of label files, and the other pictures of the same folders."""
    pairs: dict[Path, Path] = {}
    for file in files:
        if (other := pairs.setdefault(picture := _picture(file, locator), file)) != file:
            raise LabelError(f"both {other} and {file} label {picture}; give the folder of the one to use")
    folders = sorted({picture.parent for picture in pairs})
    others = [path for folder in folders for path in sorted(folder.glob("[!.]*")) if is_image_name(path)]
    return {**_label_files(others), **pairs}


def read_pictures(pairs: Pairs, place: Path, notes: list[str], settings: dict | None = None) -> list[Entry]:
    """YOLO takes a picture without a label file for background, which holds only once labelling is finished."""
    labelled = [(picture, file) for picture, file in pairs.items() if file]
    bare = [picture for picture, file in pairs.items() if not file]
    if not labelled:
        raise LabelError(f"{place}: no picture has a label file; {bare[0]} would have {label_path(bare[0])}")
    if len(bare) >= max(len(labelled), 2):
        notes.append(
            f"{len(bare)} pictures without a label file are left out, as they look not yet labelled; "
            "give each an empty .txt file if it is background"
        )
        bare = []
    elif bare:
        notes.append(
            f"pictures without a label file are background ({len(bare)}, such as {bare[0]}); "
            "label or remove any that shows an object"
        )
    return _entries(labelled, settings) + [Entry(picture, place) for picture in bare]


class _Absent(LabelError):
    """A split that a data.yaml names has no pictures."""


def label_path(picture: Path) -> Path:
    """Where YOLO's tools look for a picture's labels."""
    return _swap(picture.parent, "images", "labels") / f"{picture.stem}.txt"


def numbering(folder: Path, classes: Sequence[str]) -> list[str]:
    """The class names in the order that labels already in a folder use, or else in the model's order."""
    if (path := _names_file(folder)) is None:
        return list(classes)
    known = yolo_settings.load(path).get("names", {})
    if missing := [name for name in classes if name not in known.values()]:
        raise LabelError(f"{path} does not list {', '.join(missing)}; add that, or write to another folder")
    return [known.get(number, str(number)) for number in range(max(known) + 1)]


def _names_file(folder: Path) -> Path | None:
    """The file that numbers the classes of the set that a folder holds, or is a part of."""
    places = [root := folder.resolve(), root / "labels", root / "images"]
    if root.is_dir() and (picture := next(walk(str(root), is_image_name), None)):
        part = root
        while part.name.lower() == "images" or splits.split_of(part.name):
            places += [part := part.parent, part / "labels"]
        places += [label_path(Path(picture)).parent, Path(picture).parent]
    return next((path for place in places for path in yolo_settings.held_by(place)), None)


def write(entries: Iterable[tuple[str, Entry]], folder: LabelFolder, classes: Sequence[str]) -> None:
    """Write labels/ and data.yaml, and link pictures that lie outside the folder into images/."""
    names, root, pictures = numbering(folder.path, classes), folder.path.resolve(), "images"
    own = _names_file(root)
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
    # One more beside a set's own, or in one of its parts, would make it two sets.
    if (
        not own
        or own == root / "data.yaml"
        or (own.is_relative_to(root) and own.suffix.lower() not in yolo_settings.YAML)
    ):
        folder.write(folder.path / "data.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))


def _link(picture: Path, link: Path) -> None:
    if link.exists():
        if identity(link) != identity(picture) and link.read_bytes() != picture.read_bytes():
            raise LabelError(f"{link} is already another picture than {picture}; write to another folder")
        return
    with atomic_write(link) as temporary:
        try:
            temporary.symlink_to(Path(relative_name(picture, link.parent)))  # so that both may move together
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


def _picture(file: Path, locator: Locator) -> Path:
    folders = [_swap(file.parent, "labels", "images"), file.parent]
    return locator.namesake(file, folders) or locator.picture(file.stem, file)


def _label_files(pictures: list[Path]) -> Pairs:
    """Each picture's label file, in labels/ or beside it. Its name's letter case may differ."""
    listings = {}
    for folder in {picture.parent for picture in pictures}:
        places = (folder, _swap(folder.absolute(), "images", "labels"))
        files = [file for place in places for file in place.glob("*.[tT][xX][tT]")]
        listings[folder] = {file.stem: file for file in files}
    taken = {(picture.parent, picture.stem) for picture in pictures}
    spare = {
        (folder, stem.casefold()): file
        for folder, listing in listings.items()
        for stem, file in listing.items()
        if (folder, stem) not in taken
    }
    return {
        path: listings[path.parent].get(path.stem) or spare.get((path.parent, path.stem.casefold()))
        for path in pictures
    }


def _find_place(path: Path, settings: dict, place: str) -> Path:
    """A split's folder or list. `path:` often names another machine, and Roboflow writes a `../` too many."""
    parts = Path(place.strip().replace("\\", "/")).parts
    bases = (path.parent / settings.get("path", "").replace("\\", "/"), path.parent)
    named = [number for number in range(len(parts))[-2:] if splits.split_of(Path(parts[number]).stem)]
    # Without the split's own name, what is left would be another split, or all of them.
    tails = [parts[start:] for start in range(named[-1] + 1 if named else len(parts) or 1)]
    if parts[:1] == ("..",) and named:  # the export's own folder, before another export's that lies beside it
        tails.insert(0, parts[1:])
    for tail in tails:
        for base in bases:
            if (found := base.joinpath(*tail)).exists():
                return found
    raise _Absent(f"{path}: the folder {place} is missing; give its path from {path.parent.resolve()}")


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
        raise _Absent(f"{place} holds no pictures; check the paths in the data.yaml")
    return found


def _entries(pairs: Sequence[tuple[Path, Path]], given: dict | None) -> list[Entry]:
    folders = {file.parent for _, file in pairs}
    nearest = {folder: given or yolo_settings.nearest(folder) for folder in folders}
    entries, polygons = [], []
    for picture, file in pairs:
        settings = nearest[file.parent]
        entries.append(Entry(picture, file, fractions=True))
        with blaming(file):
            lines = numbered_lines(file)
        for number, line in lines:
            with blaming(f"{file}, line {number},"):
                kind, *values = _numbers(line)
                entries[-1].boxes.append(_box(kind, values, settings))
            if "kpt_shape" not in settings:
                polygons.append(values)
    if _are_poses(polygons, declared=bool(given)):
        raise LabelError(
            f"{entries[0].origin.parent}: the rows look like boxes with keypoints, not polygons; "
            "give a data.yaml, with kpt_shape if they are"
        )
    return entries


def _are_poses(rows: list[list[float]], declared: bool) -> bool:
    """Whether rows that were read as polygons all start with a box, around the points that follow it.

    Where a data.yaml has `declared` no keypoints, only their visibility flags are proof enough.
    """
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 6:
        return False
    values = np.array(rows)
    flagged = values.shape[1] % 3 == 1 and np.isin(values[:, 6::3], (0, 1, 2)).all()
    points = values[:, 4:].reshape(len(rows), -1, 3 if flagged else 2)[..., :2]
    centres, sizes = values[:, None, :2], values[:, None, 2:4]
    inside = (np.abs(points - centres) <= 0.6 * sizes).all(axis=2) | (points == 0).all(axis=2)
    # A polygon's second corner lies among the others. A box's width and height, taken for a corner, lie anywhere.
    astray = (np.abs(sizes - centres) > 0.6 * sizes).any(axis=2)
    return bool(inside.mean() > 0.9 and (flagged or (not declared and astray.mean() > 0.5)))


def _numbers(line: str) -> list[float]:
    # Commas are decimal marks where spaces alone part the values, and separators otherwise.
    fields = line.replace(",", ".").split() if "." not in line and len(line.split()) > 4 else re.split(r"[\s,]+", line)
    return [float(field) for field in fields]


def _box(kind: float, values: list[float], settings: dict) -> Box:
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
    elif len(values) in (4, 5):
        if not all(0 <= value <= 1 for value in values[4:]):
            raise ValueError(f"its last value, {values[4]:g}, is no confidence; write a turned box as its four corners")
        edges = from_centre(*values[:4])
    elif not count and len(values) >= 6 and len(values) % 2 == 0 and max(values) < 2:
        edges = enclosing(zip(values[::2], values[1::2], strict=True))
    else:
        raise ValueError("write a class, then x y width height or a polygon; keypoints need kpt_shape in data.yaml")
    if max(values[:4]) > 2:
        raise ValueError("its values look like pixels; divide them by the picture's width and height")
    return Box(edges, label, keypoints=keypoints)
