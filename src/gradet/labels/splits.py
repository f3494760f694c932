"""Which part of a data set is for training, validation or test: one set of rules for every format."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath

from gradet.errors import LabelError
from gradet.images import is_image_name
from gradet.labels.entries import blaming, numbered_lines

Splits = Mapping[str, Sequence[Path]]  # files by the split that they are in
UNASSIGNED = ""

_WORDS = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "valset", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "tests", "testing", "testset", "holdout"), "test"),
    "trainval": "trainval",
}
_FILLERS = re.compile(r"(annotation|image|img|instance|label|photo|picture|set)s?|(auto)?split|data(set)?|list|obj")
_PRESENCE = re.compile(r"\s+(-?1|0)$")  # of a class, after each name in VOC's list for it
STAND_INS = {
    "train": ("train", "trainval", UNASSIGNED),
    "val": ("val", "test", "train", "trainval"),
    "test": ("test", "val", "train", "trainval"),
}


def split_of(name: str, strict: bool = True) -> str:
    """The split that a name such as `valid`, `Test` or `instances_train2017` stands for.

    Unless `strict`, other words may surround it, as in `WIDER_val`, but then also in `test_tubes`.
    """
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", name)]
    named = {_WORDS[word] for word in words if word in _WORDS}
    if strict and not all(word in _WORDS or _FILLERS.fullmatch(word) for word in words):
        return UNASSIGNED
    return "trainval" if named == {"train", "val"} else min(named, default=UNASSIGNED)


def by_name(paths: Sequence[Path], sets: Iterable[Path] = ()) -> Splits:
    """Splits from the folders in which paths differ, and from the own names of the `sets` among them."""
    own = set(sets)
    places = {path: (*path.absolute().parent.parts, *[path.stem] * (path in own)) for path in paths}
    distinct = set(places.values())
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*distinct, strict=False))))
    for strict in (False, True):
        named = {place: next(filter(None, (split_of(n, strict) for n in place[shared:])), "") for place in distinct}
        found = set(named.values()) - {UNASSIGNED}
        # A lone `train` may be a class beside `car` and `bus`, and a lone `test_tubes` is no split.
        if len(found) > 1 or (strict and found & {"val", "test"}):
            return grouped((named[place], path) for path, place in places.items())
    return {}


def by_lists(paths: Sequence[Path]) -> Splits:
    """Splits from lists of names near the paths: VOC's ImageSets/Main/train.txt, or Darknet's train.txt."""
    try:
        folder = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    except ValueError:  # no paths, or on several drives
        return {}
    image_sets = [base / name for base in (folder, *folder.parents[:2]) for name in ("ImageSets/Main", "ImageSets")]
    for place in (*image_sets, folder, folder.parent):
        files = sorted(place.glob("*.[tT][xX][tT]"))
        if any(splits := listed({file: split for file in files if (split := split_of(file.stem))}, paths)):
            return splits
        # VoTT writes only lists such as car_val.txt. A file with such a name may also be a log.
        with suppress(LabelError):
            lists = {file: split for file in files if (split := split_of(file.stem, strict=False))}
            if len(set(lists.values())) > 1 and sum(map(bool, splits := listed(lists, paths))) > 1:
                return splits
    return {}


def listed(lists: Mapping[Path, str], paths: Sequence[Path]) -> Splits:
    """Each path under the split of every list that names it. Of namesakes, the one in the listed folders is meant."""
    index: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in paths if lists else ():
        for tail in _tails(path.absolute().with_name(path.stem).parts):
            index[tail].append(path)
    pairs = []
    for file, split in lists.items():
        with blaming(file):
            names = [line.replace("\\", "/") for _, line in numbered_lines(file)]
        if all(_PRESENCE.search(name) for name in names) and "ImageSets" in file.parts:
            names = [_PRESENCE.sub("", name) for name in names]
        for name in names:
            parts = PurePosixPath(name.rpartition(".")[0] if is_image_name(name) else name).parts
            meant = next((index[tail] for tail in _tails(parts) if tail in index), ())
            pairs += [(split, path) for path in meant if not _in_other_splits(parts, path.absolute().parts)]
    named = {path for _, path in pairs}
    return grouped([*pairs, *((UNASSIGNED, path) for path in paths if path not in named)])


def _in_other_splits(*files: Sequence[str]) -> bool:
    """Whether namesakes lie in the folders of different splits, as CVAT's frame_000000 does."""
    return len({split_of(parts[-2]) for parts in files if len(parts) > 1} - {UNASSIGNED}) > 1


def _tails(parts: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(part.casefold() for part in parts[start:]) for start in range(max(len(parts) - 4, 0), len(parts))]


def grouped(pairs: Iterable[tuple[str, Path]]) -> Splits:
    """Splits from pairs of a split and a path."""
    splits: dict[str, dict[Path, None]] = defaultdict(dict)
    for split, path in pairs:
        splits[split][path] = None
    return {split: list(paths) for split, paths in splits.items()}


def choose(splits: Splits, wanted: str, place: Path | str, notes: list[str], declared: bool = False) -> list[Path]:
    """The files of the wanted split, or of the one that stands in. Splits that are not `declared` get a note."""
    if wanted == "all":
        return list(dict.fromkeys(path for paths in splits.values() for path in paths))
    chosen = next((split for split in STAND_INS[wanted] if split in splits), None)
    if chosen is None and len(splits) > 1:
        raise LabelError(f"{place} has val and test splits but no train split; give the folder or list to train on")
    chosen = next(iter(splits)) if chosen is None else chosen
    kept = list(splits[chosen])
    if wanted == "train" and chosen in STAND_INS[wanted]:
        held = {path for split in ("val", "test") for path in splits.get(split, ())}
        if 0 < len(rest := [path for path in kept if path not in held]) < len(kept):
            notes.append(f"{place}: {len(kept) - len(rest)} training pictures are left out, as val or test has them")
            kept = rest
    elif chosen in ("val", "test") and "train" in splits and set(kept) >= set(splits["train"]):
        notes.append(f"{place}: its {chosen} split holds its train split, so figures from it flatter a model")
    if chosen not in (wanted, UNASSIGNED):
        notes.append(f"{place} has no {wanted} split, so its {chosen} split is used")
    elif not declared and (others := sorted(splits.keys() - {chosen, UNASSIGNED, "trainval"})):
        notes.append(f"{place}: its {wanted} split is read, without {' and '.join(others)}")
    if chosen != UNASSIGNED and (loose := splits.get(UNASSIGNED)):
        notes.append(f"{place}: {len(loose)} files that are in no split are left out, such as {loose[0]}")
    return kept
