"""From what a user names (files, folders, globs or samples) to the labels that are meant."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from gradet.errors import ImageError, LabelError
from gradet.files import STUDIO, UNFINISHED, StrPath
from gradet.images import is_image_name, open_image
from gradet.images.finding import expand, walk
from gradet.labels import crops, splits, table, yolo, yolo_settings
from gradet.labels.dataset import Dataset, assemble
from gradet.labels.entries import Entry, blaming, numbered_lines
from gradet.labels.formats import FORMATS, SPREADSHEETS, STRUCTURED, TEXT, LabelFile, recognise
from gradet.labels.locating import Locator
from gradet.labels.memory import SAMPLES, Sample, SampleReader, is_sample

LabelSource = StrPath | Sample | Iterable[StrPath | Sample | tuple] | Dataset


def read_labels(labels: LabelSource, split: Literal["train", "val", "test"] = "train") -> Dataset:
    """Read one or several label files, folders or globs, in any mix of formats, or a list of samples from memory.

    A sample is `(picture, boxes)`, `(picture, boxes, classes)` or a `Sample`. `split` chooses a part of each source
    that has several. The same boxes give the same result in any format and order.
    """
    if split not in ("train", "val", "test"):
        raise LabelError(f"split is train, val or test, not {split!r}")
    if isinstance(labels, Dataset):
        return labels
    entries, notes, named = read_entries(labels, split)
    if not entries:
        raise LabelError(f"no pictures are listed in {named}; label some first")
    _refuse_later_pages(entries)
    return assemble(entries, notes)


def read_entries(labels: LabelSource, split: str) -> tuple[list[Entry], list[str], str]:
    """What the labels say of a split, or of "all", unchecked; the notes on reading them; and a name for messages."""
    sources, entries, samples, reader = [], [], SampleReader(), _Reader(split)
    for number, item in enumerate(_items(labels)):
        if isinstance(item, str | os.PathLike):
            sources.append(Path(item))
        else:
            entries.append(samples.read(item, number))
    if not sources and not entries:
        raise LabelError(f"labels are given as one or more paths to {FORMATS}, or as {SAMPLES}")
    named = ", ".join([*map(str, sources[:3]), *["…"] * (len(sources) > 3)])
    with blaming(named):
        entries += reader.sources(sources)
    return entries, reader.notes, named


def _refuse_later_pages(entries: list[Entry]) -> None:
    """Only a file's first picture is read, so boxes on another would land on the wrong one."""
    for entry in entries:
        if (entry.frame or 0) > 1:
            several = False
            with suppress(ImageError), open_image(entry.path) as image:  # a file that is no picture is named later
                several = image.format != "MPO" and getattr(image, "is_animated", False)
            if several:
                raise LabelError(
                    f"{entry.origin} labels page or frame {entry.frame} of {entry.path}; save that as a picture of "
                    "its own"
                )


def _items(labels: object) -> Iterable[object]:
    if isinstance(labels, str | os.PathLike) or is_sample(labels):
        return [labels]
    return labels if isinstance(labels, Iterable) and not isinstance(labels, Mapping | bytes) else []


class _Reader:
    def __init__(self, split: str) -> None:
        self.split = split
        self.locator = Locator()
        self.notes: list[str] = []

    def sources(self, sources: list[Path]) -> list[Entry]:
        entries, files = [], []
        for source in sources:
            if source.is_dir():
                entries += self.folder(source)
            elif source.exists():
                files.append(source)  # read together, since a shell may have made them of one glob
            elif matches := [Path(name) for name in expand(str(source), lambda name: True)]:
                entries += self.files(matches, source, named=False)
            else:
                raise LabelError(f"{source} does not exist; give the path of labels in {FORMATS}")
        sets = [source for source in sources if source.is_dir() or not self.is_one_pictures(source)]
        if len(parts := splits.by_name(sets, sets)) > 1:
            names = " and ".join(str(paths[0]) for paths in parts.values())
            self.notes.append(f"{names} look like different splits, and are read as one because each was given")
        return entries + (self.files(files, files[0].parent, named=True) if files else [])

    def is_one_pictures(self, path: Path) -> bool:
        """Whether a file is a picture, or by its name the labels of one."""
        return is_image_name(path) or self.locator.namesake(path) is not None

    def files(self, paths: list[Path], place: Path, named: bool) -> list[Entry]:
        """Files that a glob matches or that are `named`. Each set of labels that is named is read."""
        others = [
            path for path in paths if not is_image_name(path) and path.name.lower() not in yolo_settings.NAME_LISTS
        ]
        pictures = list(filter(is_image_name, paths))
        if pictures and not others:
            return self.pictures(pictures, place)
        found = [self.file(path) for path in others or paths]
        sets = [file for file in found if file.is_set and named]
        rest, apart = self.in_split([file for file in found if not (file.is_set and named)], place)
        entries = self.read(sets, place, apart=False) + self.read(rest, place, apart)
        # `photos/*` brings in the labelled pictures, which are no crops. Pictures from elsewhere may be.
        labelled = {
            folder.resolve() for folder in {*(entry.path.parent for entry in entries), *(p.parent for p in others)}
        }
        elsewhere = [picture for picture in pictures if picture.parent.resolve() not in labelled]
        return entries + (self.pictures(elsewhere, place) if elsewhere and named and not apart else [])

    def file(self, path: Path) -> LabelFile:
        suffix = path.suffix.lower()
        if suffix in SPREADSHEETS:
            raise LabelError(f"{path} is a workbook; save its sheet as 'CSV UTF-8'")
        if recognised := recognise(path, self.locator, self.split, self.notes):
            return recognised
        if suffix in STRUCTURED:
            raise LabelError(f"{path} holds no labels in a known format; export them as {FORMATS}")
        lines = [line for _, line in numbered_lines(path)]
        if lines and "ImageSets" in path.absolute().parts:
            return LabelFile(path, "list", lambda: self.image_set(path))
        if lines and all(map(is_image_name, lines)):
            return LabelFile(path, "list", lambda: yolo.read_list(path, self.notes))
        if lines:
            return LabelFile(path, "CSV", lambda: table.read(path, self.locator))
        if self.locator.namesake(path) or "labels" in path.parts:
            return LabelFile(path, "YOLO", lambda: yolo.read_files([path], self.locator))
        raise LabelError(f"{path} is empty; export the labels again")

    def image_set(self, path: Path) -> list[Entry]:
        """The VOC files that one of the lists in ImageSets names."""
        root = next(folder for folder in path.absolute().parents if folder.name == "ImageSets").parent
        files = [Path(name) for name in walk(str(root / "Annotations"), lambda name: name.lower().endswith(".xml"))]
        chosen = splits.listed({path: "train"}, files).get("train", ())
        return self.read([self.file(file) for file in chosen], path, apart=True)

    def folder(self, folder: Path) -> list[Entry]:
        if folder.resolve().name == STUDIO:  # its other files are drafts, covers and exports
            return self.folder(folder / "labels")
        files = [Path(name) for name in walk(str(folder), lambda name: True)]
        if any(file.name == UNFINISHED for file in files):
            raise LabelError(f"{folder} was left unfinished by `gradet detect`; run that again with --resume")
        if folder.name == "JPEGImages" and (folder.parent / "Annotations").is_dir():
            return self.folder(folder.parent / "Annotations")
        pictures = [file for file in files if is_image_name(file)]
        found = self.recognised(file for file in files if file.suffix.lower() in STRUCTURED + TEXT)
        found = found or self.recognised(self.locator.label_files(pictures))  # in labels/ beside images/, and the like
        drawn = self.recognised(sorted((folder / STUDIO / "labels").rglob("[!.]*.json")))
        if found and drawn:
            raise LabelError(
                f"{folder} holds several sets of labels ({found[0].path}, {STUDIO}/labels); name the one to use, or "
                "save them as one from `gradet studio`"
            )
        if found or drawn:
            return self.one_set(found or drawn, folder)
        if (folder / STUDIO / "drafts").is_dir():
            raise LabelError(f"no picture in {folder} is confirmed; confirm some in `gradet studio`")
        self.refuse_unknown(files, pictures)
        if not pictures:
            raise LabelError(f"{folder} holds neither labels nor pictures; give the path of {FORMATS}")
        self.refuse_labelled(pictures)
        return crops.read(folder, self.chosen(splits.by_name(pictures), folder) or pictures, self.notes)

    def pictures(self, pictures: list[Path], place: Path) -> list[Entry]:
        """Pictures given by themselves: with the label files that bear their names, or else as crops."""
        beside = self.locator.label_files(pictures)
        if found := self.recognised(beside):
            given = {picture.resolve() for picture in pictures}
            entries = [entry for entry in self.one_set(found, place) if entry.path.resolve() in given]
            if len(entries) < len(given):
                self.notes.append(f"{len(entries)} of the {len(given)} pictures are used, by their label files")
            return entries
        self.refuse_unknown(beside, pictures)
        self.refuse_labelled(pictures)
        folders: dict[Path, list[Path]] = {}
        for picture in self.chosen(splits.by_name(pictures), place) or pictures:
            folders.setdefault(picture.parent, []).append(picture)
        return [entry for folder, own in folders.items() for entry in crops.read(folder, own, self.notes)]

    def recognised(self, paths: Iterable[Path]) -> list[LabelFile]:
        return [file for path in paths if (file := recognise(path, self.locator, self.split, self.notes))]

    def one_set(self, found: list[LabelFile], place: Path) -> list[Entry]:
        """Read the one set of labels that there is in the wanted split."""
        if roots := [file.path.parent for file in found if file.format == "data.yaml"]:
            # A data.yaml speaks for the label files under it or, if there are none, for those elsewhere.
            own = {file.path for file in found if file.format == "YOLO"}
            own = {path for path in own if any(map(path.is_relative_to, roots))} or own
            found = [file for file in found if file.path not in own]
        found, apart = self.in_split(found, place)
        sets = sorted({str(file.path) if file.is_set else f"{file.format} files" for file in found})
        if len(sets) > 1:
            raise LabelError(f"{place} holds several sets of labels ({', '.join(sets[:6])}); name the ones to use")
        if found[0].format != "YOLO":
            return self.read(found, place, apart)
        files = yolo.with_neighbours([file.path for file in found], self.locator)
        chosen = list(files) if apart else self.chosen(splits.by_lists(list(files)), place) or files
        return yolo.read_pictures({picture: files[picture] for picture in chosen}, place, self.notes)

    def in_split(self, found: list[LabelFile], place: Path) -> tuple[list[LabelFile], bool]:
        """The files of the wanted split, and whether their names showed any splits."""
        sets = {file.path for file in found if file.is_set}
        parts = splits.by_name([file.path for file in found], sets)
        # A set without a split's name, beside test.json, may well hold the test pictures too.
        if not parts or ("train" not in parts and sets.intersection(parts.get(splits.UNASSIGNED, ()))):
            return found, False
        chosen = set(self.chosen(parts, place))
        return [file for file in found if file.path in chosen], True

    def read(self, found: list[LabelFile], place: Path, apart: bool) -> list[Entry]:
        """The files' entries. Unless they are `apart` already, lists or the pictures' folders may show splits."""
        singles = [file.path for file in found if not file.is_set]
        if singles and not apart and (chosen := set(self.chosen(splits.by_lists(singles), place))):
            found = [file for file in found if file.is_set or file.path in chosen]
        entries = yolo.read_files([file.path for file in found if file.format == "YOLO"], self.locator)
        for file in (file for file in found if file.format != "YOLO"):
            with blaming(file.path):
                own = file.read()
            if file.is_set and file.format not in ("data.yaml", "list"):
                pictures = [entry.path for entry in own]
                parts = splits.grouped((split, entry.path) for entry in own for split in entry.splits or [""])
                if not any(parts):  # a file that has a split's name is that split, wherever its pictures lie
                    one = apart or splits.split_of(file.path.stem, strict=False)
                    parts = {} if one else splits.by_name(pictures) or splits.by_lists(pictures)
                chosen = set(self.chosen(parts, file.path) or pictures)
                own = [entry for entry in own if entry.path in chosen]
            entries += own
        return entries

    def chosen(self, parts: splits.Splits, place: Path) -> list[Path]:
        return splits.choose(parts, self.split, place, self.notes) if parts else []

    def refuse_unknown(self, files: Sequence[Path], pictures: Sequence[Path]) -> None:
        """Whole scenes must not pass for crops because their labels were not understood."""
        stems = {picture.stem for picture in pictures}
        for file in files:
            suffix = file.suffix.lower()
            if suffix in STRUCTURED + SPREADSHEETS or (suffix in TEXT and file.stem in stems):
                raise LabelError(
                    f"{file} holds no labels in a known format; export them as {FORMATS}. "
                    "If the pictures are crops, move that file away"
                )

    def refuse_labelled(self, pictures: Sequence[Path]) -> None:
        """Nor because their labels are in a file nearby that was not given."""
        folders = {picture.parent.resolve(): picture for picture in pictures}
        near = {place for folder in folders for place in (folder, *folder.parents[:2])}
        names = [os.fsencode(picture.name) for picture in pictures[:: len(pictures) // 20 + 1]]
        for place in sorted(near | {place / "annotations" for place in near}):
            for path in sorted(place.glob("*.*")):
                entries = []
                with suppress(LabelError, OSError), blaming(path):  # these files are not the user's choice
                    text = path.read_bytes() if path.suffix.lower() in STRUCTURED + TEXT and path.is_file() else b""
                    if b"score" not in text and any(name in text for name in names):  # scores mark a detector's results
                        file = recognise(path, Locator(), self.split, [])
                        entries = file.read() if file else []
                if any(entry.boxes and entry.path.parent.resolve() in folders for entry in entries):
                    raise LabelError(f"the pictures are labelled in {path}, so they are no crops; give that file")
