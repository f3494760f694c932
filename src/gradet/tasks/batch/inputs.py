"""The files of a batch, each with a name of its own for what is written about it."""

import glob
import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gradet.errors import GradetError, ImageError, needs_extra
from gradet.files import OUTPUT_MARKER, StrPath, as_paths
from gradet.images.finding import expand, is_image_name


class Input(NamedTuple):
    """One file of a batch.

    Attributes:
        file: the path or URL as the user would write it, for results and messages.
        location: the absolute path or URL, which means the same in another process.
        name: a relative path that no other input has, under which to write output.
        fault: why there is nothing to read, for a source that matched no file.
    """

    file: str
    location: str
    name: str
    fault: str | None = None

    def source(self) -> str | bytes:
        """The local path, or the bytes behind a URL."""
        if not is_url(self.location):
            return self.location
        try:
            filesystem, path = _filesystem(self.location)
            return filesystem.cat_file(path)
        except Exception as error:  # each file system has errors of its own
            raise ImageError(f"{self.file} cannot be fetched ({error!r}); check the address") from error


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
        ours = [
            os.path.realpath(folder) + os.sep for folder in outputs if folder and Path(folder, OUTPUT_MARKER).exists()
        ]
        files: dict[str, str] = {}
        roots = []
        for source in as_paths(sources):
            found, root = _list_url(source, wanted) if is_url(source) else _list_local(source, wanted, ours)
            if not found:
                found = [source]
                self._faults[source] = (
                    f"{source} holds no files that gradet can read"
                    if is_url(source) or Path(source).is_dir() or set(source) & set("*?")
                    else f"{source} does not exist; check the path"
                )
            roots.append(self._parts(root))
            for file in found:
                files.setdefault(self._locate(file), file)
        self._files = list(files.values())
        self._depth = len(os.path.commonprefix(roots))  # noqa: RUF071 (these are lists of steps)

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[Input]:
        for file in self._files:
            name = "/".join(self._parts(file)[self._depth :])
            yield Input(file, self._locate(file), name, self._faults.get(file))

    @property
    def remote(self) -> bool:
        """Whether any input is a URL."""
        return any(map(is_url, self._files))

    def stem(self, item: Input) -> str:
        """The name without its suffix, or with it where `a.jpg` and `a.png` would otherwise share one."""
        stem = _without_suffix(item.name)
        return item.name if stem.casefold() in self._shared_stems else stem

    def protect(self, targets: Iterable[StrPath]) -> None:
        """Refuse, before anything is written, if two targets are one file or if a target is an input."""
        seen: set[int] = set()
        existing: dict[tuple[int, int] | None, str] = {}
        for target in map(str, targets):
            if (key := hash(target)) in seen:
                raise GradetError(f"two inputs would both be written to {target}; rename one of them")
            seen.add(key)
            if identity := _identity(target):
                existing[identity] = target
        for file in self._files if existing else ():
            if (identity := _identity(file)) in existing:
                raise GradetError(f"writing {existing[identity]} would overwrite an input; choose another output")

    @cached_property
    def _shared_stems(self) -> set[str]:
        counts = Counter(_without_suffix(item.name).casefold() for item in self)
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
        location = self._locate(file)
        if is_url(file) or os.sep != "/":
            location = location.replace("\\", "/").replace(":", "").replace("?", "_")
        return ["__" if part == ".." else part for part in location.split("/") if part not in ("", ".")]


def make_output_folder(folder: StrPath) -> Path:
    """Make a folder for a batch's pictures and return its absolute path. A new one is marked as holding no input."""
    path = Path(folder).absolute()
    if path.is_file():
        raise GradetError(f"{folder} is a file; give a folder to write into")
    path.mkdir(parents=True, exist_ok=True)
    if not any(path.iterdir()):
        (path / OUTPUT_MARKER).touch()
    return path


def output_path(folder: Path, name: str) -> Path:
    """Where a worker writes `name`. One on another machine must not make a folder of its own there."""
    if not folder.is_dir():
        raise GradetError(f"{name}: its worker cannot see {folder}; write into a shared folder")
    return folder / name


def is_url(source: str) -> bool:
    """Whether a source is for fsspec to open."""
    return "://" in source


def _without_suffix(name: str) -> str:
    return posixpath.splitext(name)[0]


def _identity(path: str) -> tuple[int, int] | None:
    """The same for every name of one file, through links and on file systems that ignore case."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _fixed_folder(pattern: str) -> str:
    """The deepest folder of a glob that holds no wildcard."""
    while glob.has_magic(pattern := os.path.dirname(pattern)):  # noqa: PTH120 (URLs too)
        pass
    return pattern


def _list_local(source: str, wanted: Callable[[str], bool], ours: list[str]) -> tuple[list[str], str]:
    path = Path(source)
    if path.is_dir():
        root = str(path.resolve()) if path.name == ".." else source
    else:
        root = str(path.parent) if path.exists() else _fixed_folder(source)
    inside = tuple(folder for folder in ours if not (os.path.realpath(root) + os.sep).startswith(folder))
    files = expand(source, wanted)
    if inside:
        files = (file for file in files if not (str(Path(file).parent.resolve()) + os.sep).startswith(inside))
    return list(files), root


def _list_url(source: str, wanted: Callable[[str], bool]) -> tuple[list[str], str]:
    filesystem, path = _filesystem(source)
    try:
        if filesystem.isfile(path) and (wanted(path) or not filesystem.isdir(path)):
            return [source], source.rpartition("/")[0]
        pattern = glob.has_magic(path)
        paths = filesystem.glob(path) if pattern else filesystem.find(path)
    except Exception as error:  # each file system has errors of its own
        raise GradetError(f"{source} cannot be listed ({error!r}); check the address") from error
    files = [name for name in sorted(paths) if wanted(name) and not posixpath.basename(name).startswith(".")]
    # Listings leave out the protocol and, for some, the host, so each path is put back behind what the user wrote.
    root, fixed = (_fixed_folder(source), _fixed_folder(path)) if pattern else (source, path)
    return [f"{root.rstrip('/')}/{name[len(fixed) :].lstrip('/')}" for name in files], root


def _filesystem(url: str) -> tuple:
    try:
        import fsspec
    except ImportError:
        raise GradetError(needs_extra(f"{url}, a URL,", "cluster", "fsspec")) from None
    try:
        return fsspec.core.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise GradetError(f"{url} cannot be opened: {error}") from None
