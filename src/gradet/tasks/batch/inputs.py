"""The files of a batch, each with a name of its own for what is written about it."""

import glob
import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from gradet.errors import GradetError
from gradet.files import OUTPUT_MARKER, StrPath, as_paths, folded, identity
from gradet.images.finding import expand, is_image_name, is_video_name
from gradet.tasks.batch.manifest import input_digest
from gradet.tasks.batch.urls import download, fetch, is_url, list_url, steps, without_secrets


class Input(NamedTuple):
    """One file of a batch.

    Attributes:
        file: the path or URL as the user would write it, but with no password or token, for results and messages.
        location: the absolute path or URL, which means the same in another process.
        name: a relative path that no other input has, under which to write output.
        fault: why there is nothing to read, for a source that matched no file.
        listing: the same for the inputs of one batch.
    """

    file: str
    location: str
    name: str
    fault: str | None = None
    listing: str = ""

    def source(self) -> StrPath | bytes:
        """The local path, or the bytes behind a URL. A video there gives a path that is fetched as it is read."""
        if not is_url(self.location):
            return self.location
        return download(self.location) if is_video_name(self.name) else fetch(self.location, self.listing)

    def digests(self) -> Iterator[str]:
        """What a manifest knows this input by, worked out only when it is asked for. Nothing, if it cannot be read."""
        with suppress(OSError, GradetError):
            if not self.fault:
                yield input_digest(self.source())


class Inputs:
    """Files, folders (at any depth), globs and fsspec URLs, listed once: source by source, sorted within a source.

    Only the paths are held. `wanted` chooses by name among the files of folders and globs. `outputs` are the folders
    that this batch writes to; what an earlier run put there is not taken for input.
    """

    def __init__(
        self,
        sources: StrPath | Iterable[StrPath],
        wanted: Callable[[str], bool] = is_image_name,
        outputs: Iterable[StrPath | None] = (),
    ) -> None:
        self._folder = os.getcwd()  # noqa: PTH109
        self._faults: dict[str, str] = {}
        self._listing = os.urandom(8).hex()
        ours = {identity(folder) for folder in outputs if folder and Path(folder, OUTPUT_MARKER).exists()}
        files: dict[str, str] = {}
        roots = []
        for source in as_paths(sources):
            found, root = list_url(source, wanted) if is_url(source) else _list_local(source, wanted, ours)
            if not found:
                found = [source]
                self._faults[source] = (
                    f"{_shown(source)} holds no files that gradet can read"
                    if is_url(source) or Path(source).is_dir() or set(source) & set("*?")
                    else f"{source} does not exist; check the path"
                )
            roots.append(self._parts(root))
            for file in found:
                files.setdefault(self._locate(file), file)
        self._files = list(files.values())
        self._depth = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*roots, strict=False))))
        self._numbers, seen = dict[str, int](), Counter[str]()  # for addresses that differ only in what is not shown
        for url in filter(is_url, self._files):
            seen[shown := without_secrets(url)] += 1
            if seen[shown] > 1:
                self._numbers[url] = seen[shown]

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[Input]:
        for file in self._files:
            shown, name = _shown(file), "/".join(self._parts(file)[self._depth :])
            if number := self._numbers.get(file):
                shown, name = f"{shown}#{number}", f"~{number}".join(posixpath.splitext(name))
            yield Input(shown, self._locate(file), name, self._faults.get(file), self._listing)

    @property
    def faults(self) -> list[str]:
        """What is wrong with each source that matched no file."""
        return list(self._faults.values())

    @property
    def remote(self) -> bool:
        """Whether any input is a URL."""
        return any(map(is_url, self._files))

    def stem(self, item: Input) -> str:
        """The name without its suffix, or with it where `a.jpg` and `a.png` would otherwise share one."""
        stem = _without_suffix(item.name)
        return item.name if folded(stem) in self._shared_stems else stem

    def protect(self, targets: Iterable[StrPath]) -> None:
        """Refuse, before anything is written, if two targets are one file or if a target is an input."""
        seen, existing = dict[str, str](), {}
        for target in map(str, targets):
            if (other := seen.get(key := folded(target))) and (other == target or _are_one_name(other, target)):
                raise GradetError(f"two inputs would both be written to {target}; rename one of them")
            seen[key] = target
            if same := identity(target):
                existing[same] = target
        for file in self._files if existing else ():
            if (same := identity(file)) in existing:
                raise GradetError(f"writing {existing[same]} would overwrite an input; choose another output")

    @cached_property
    def _shared_stems(self) -> set[str]:
        counts = Counter(folded(_without_suffix(item.name)) for item in self)
        return {stem for stem, count in counts.items() if count > 1}

    def _locate(self, file: str) -> str:
        if is_url(file):
            return file
        path = os.path.join(self._folder, file)  # noqa: PTH118 (Path takes several times as long)
        if ".." in path:  # which leaves a linked folder by its real parent
            return str(Path(path).parent.resolve() / Path(path).name)
        return os.path.normpath(path)

    def _parts(self, file: str) -> list[str]:
        """The steps of a location, none of which can lead out of an output folder."""
        if is_url(file):
            parts = steps(file)
        elif os.sep == "/":
            parts = self._locate(file).split("/")
        else:
            parts = self._locate(file).replace(":", "").replace("?", "_").split(os.sep)  # noqa: PTH206
        return ["__" if part == ".." else part for part in parts if part not in ("", ".")]


def _shown(file: str) -> str:
    return without_secrets(file) if is_url(file) else file


def _without_suffix(name: str) -> str:
    return posixpath.splitext(name)[0]


def _are_one_name(first: str, second: str) -> bool:
    """Whether the disk takes two paths for one, given that they differ only in case or in how accents are coded."""
    import tempfile

    folder = next(parent for parent in Path(first).absolute().parents if parent.is_dir())
    with tempfile.TemporaryDirectory(prefix=".gradet-", dir=folder) as scratch:
        for one, other in zip(Path(first).parts, Path(second).parts, strict=True):
            if one != other:
                Path(scratch, one).touch()
                if not Path(scratch, other).exists():
                    return False
    return True


def _fixed_folder(pattern: str) -> str:
    """The deepest folder of a glob that holds no wildcard."""
    while glob.has_magic(pattern := os.path.dirname(pattern)):  # noqa: PTH120
        pass
    return pattern


def _list_local(source: str, wanted: Callable[[str], bool], ours: set) -> tuple[list[str], str]:
    path = Path(source)
    if path.is_dir():
        root = str(path.resolve()) if path.name == ".." else source
    else:
        root = str(path.parent) if path.exists() else _fixed_folder(source)

    @cache
    def outputs_around(folder: str) -> set:
        real = Path(folder).resolve()
        return ours.intersection(map(identity, (real, *real.parents)))

    files = expand(source, wanted)
    if ours:  # an output folder that the user names as a source is meant as one
        files = (file for file in files if outputs_around(os.path.dirname(file)) <= outputs_around(root))  # noqa: PTH120
    return list(files), root
