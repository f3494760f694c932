"""Files, folders and globs as a stream of files in a stable order."""

import glob
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from gradet.errors import ImageError
from gradet.files import STUDIO, StrPath, as_paths

IMAGE_SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".mpo", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".qoi", ".tga", ".tif", ".tiff", ".webp"}
)
# With FFmpeg's name for the container
WRITTEN_VIDEO_SUFFIXES = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".mpeg", ".mpg", ".mts"}
    | {".mxf", ".ogv", ".ts", ".vob", ".wmv", ".y4m", *WRITTEN_VIDEO_SUFFIXES}
)


def is_image_name(name: StrPath) -> bool:
    """Whether a file's suffix is that of a picture."""
    return _suffix(name) in IMAGE_SUFFIXES


def is_video_name(name: StrPath) -> bool:
    """Whether a file's suffix is that of a video."""
    return _suffix(name) in VIDEO_SUFFIXES


def is_media_name(name: StrPath) -> bool:
    """Whether a file's suffix is that of a picture or a video."""
    return is_image_name(name) or is_video_name(name)


def _suffix(name: StrPath) -> str:
    return "." + str(name).rpartition(".")[2].lower()


def find_images(sources: StrPath | Iterable[StrPath]) -> list[Path]:
    """The pictures in files, folders (at any depth) and globs: each once, source by source, sorted within a source."""
    found: dict[Path, None] = {}
    for source in as_paths(sources):
        paths = [Path(name) for name in expand(source, is_image_name)]
        if not paths:
            raise ImageError(f"no pictures found in {source}; give image files, folders that hold some, or globs")
        found.update(dict.fromkeys(paths))
    return list(found)


def expand(source: str, wanted: Callable[[str], bool]) -> Iterator[str]:
    """A file itself, whatever its name, or the wanted files of a folder or glob."""
    path = Path(source)
    if path.is_dir():
        yield from walk(source, wanted)
    elif path.exists():
        yield source
    else:
        for match in sorted(glob.glob(source, recursive=True)):  # noqa: PTH207 (Path.glob takes no absolute pattern)
            if not Path(match).is_dir():
                yield from filter(wanted, [match])
            elif "**" not in source:  # which lists the folders' files by itself
                yield from walk(match, wanted)


def _is_hidden(entry: os.DirEntry) -> bool:
    if sys.platform == "win32" and entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN:
        return True  # such as a drive's $RECYCLE.BIN, with its deleted photos
    return entry.name.startswith(".")


def walk(folder: str, wanted: Callable[[str], bool], above: tuple[str, ...] = ()) -> Iterator[str]:
    """The wanted files under a folder, sorted, but for the studio's and hidden ones such as macOS's `._photo.jpg`."""
    real = os.path.realpath(folder)
    if real in above:  # a link that leads back up
        return
    names, folders = [], set()
    try:
        entries = os.scandir(folder)
    except PermissionError:
        yield folder  # whoever opens it reports the cause, and the other folders still get their turn
        return
    with entries:
        for entry in entries:
            if _is_hidden(entry) or entry.name == STUDIO:
                continue
            if entry.is_dir():
                folders.add(entry.name)
            elif not wanted(entry.name):
                continue
            names.append(entry.name)
    names.sort()
    for name in names:
        path = os.path.join(folder, name)  # noqa: PTH118 (Path interns every name for good)
        yield from walk(path, wanted, (*above, real)) if name in folders else [path]
