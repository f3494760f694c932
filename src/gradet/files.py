"""Writing files so that a reader sees the whole of one or none of it."""

import io
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gradet.errors import GradetError

StrPath = str | os.PathLike[str]

OUTPUT_MARKER = ".gradet-output"  # in a folder that a batch has made, whose pictures are no originals
STUDIO = "gradet-studio"  # in a folder of pictures, for all that the studio writes
UNFINISHED = "UNFINISHED.partial"  # the journal that marks an output folder until its batch is through


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` when the block succeeds, and is removed when it fails.

    The temporary file keeps the suffix, from which many writers choose a format. It is hidden, so that what a kill
    leaves behind is never taken for a result. Missing folders are made.
    """
    target = Path(path)
    check_writable(target)
    if is_stream(target):
        yield target
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".partial-{os.urandom(8).hex()}{target.suffix}")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def as_paths(sources: StrPath | Iterable[StrPath]) -> list[str]:
    """One path or several, as a list."""
    return [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]


def is_stream(path: Path) -> bool:
    """Whether a path is a device or pipe, such as /dev/stdout, which must be written to and never replaced."""
    return path.parent.as_posix() in ("/dev", "/dev/fd") or path.is_char_device() or path.is_fifo()


def relative_name(path: StrPath, folder: StrPath) -> str:
    """How a file in `folder` refers to `path`, with forward slashes."""
    target = Path(path).parent.resolve() / Path(path).name  # `..` leaves a linked folder by its real parent
    start = Path(folder).resolve()
    return Path(os.path.relpath(target, start) if target.anchor == start.anchor else target).as_posix()


def folded(name: str) -> str:
    """The same for names that Windows or macOS take for one."""
    return unicodedata.normalize("NFD", name).casefold()


def identity(path: StrPath) -> tuple[int, int] | str | None:
    """The same for every name of one file, through links and on file systems that ignore case. None for no file."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:
        return None
    # Some network and cloud drives give every file the number 0, which makes `samefile` true of any two.
    return (status.st_dev, status.st_ino) if status.st_ino else folded(os.path.realpath(path))


def check_distinct(source: object, target: StrPath) -> None:
    """Refuse to write over the file that is being read, under whatever name."""
    source = getattr(source, "name", None) if isinstance(source, io.IOBase) else source
    if isinstance(source, str | os.PathLike) and (same := identity(source)) and same == identity(target):
        raise GradetError(f"writing {target} would overwrite an input; choose another output")


def check_local(target: StrPath) -> None:
    """Refuse an address as an output. It would become folders, with any password in their names."""
    if address := re.match(r"([a-z][a-z\d]+):[/\\]", os.fspath(target), re.IGNORECASE):  # `Path` leaves one slash
        raise GradetError(
            f"gradet cannot write to an address ({address[1]}://); give a path, or - to pipe a video into ffmpeg"
        )


def check_kind(path: StrPath, kind: str, is_one: Callable[[Path], bool]) -> None:
    """For `save` methods, which replace an earlier file of their kind: refuse a file that holds anything else."""
    file = Path(path)
    if file.is_file() and not is_stream(file) and file.stat().st_size and not is_one(file):
        raise GradetError(f"{path} exists and is not {kind}; choose another name")


def check_writable(path: Path) -> None:
    """Raise now what writing a file would raise after long work."""
    check_local(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file to write")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not is_stream(path) and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise PermissionError(f"{path} cannot be written, as {folder} is not a writable folder; choose another place")
