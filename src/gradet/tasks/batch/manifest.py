"""The hidden file in which a folder records what gradet wrote there, by which job and from which inputs.

It holds digests and no names or paths, so a folder may be moved, and tells nothing when it is shared.
"""

import hashlib
import io
import json
import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gradet.files import StrPath, atomic_write, folded, relative_name

MANIFEST = ".gradet-manifest"  # a line for each file: the digests of its name, its content, its job and each input

_SAMPLES, _SAMPLE_BYTES = 8, 4096
_MOST_WHOLE_BYTES = 2**28
_LONGEST_PAUSE = 10  # seconds between two files of one run
_MOST_OUTDATED_BYTES = 100_000


class Record(NamedTuple):
    """The digests of a file as it was written, of the job that wrote it, and of the inputs that went into it."""

    content: str
    job: str
    inputs: frozenset[str]


class Manifest:
    """The records of one folder's own files. It is read only once a record is asked for."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / MANIFEST
        self._lines: defaultdict[str, list[str]] | None = None

    def records(self, name: str) -> list[Record]:
        """All that was written under a name. A record precedes its file, so after a kill the last may not be true."""
        self._lines = self._read() if self._lines is None else self._lines
        rows = (line.split() for line in self._lines.get(_name_digest(name), ()))
        return [Record(row[1], row[2], frozenset(row[3:-1])) for row in rows]

    def add(self, name: str, record: Record) -> None:
        """Record a file that is about to be written."""
        key = _name_digest(name)
        line = " ".join([key, record.content, record.job, *sorted(record.inputs), "."])  # a torn line has no full stop
        earlier = [] if self._lines is None else self._lines[key]
        if line in earlier:
            return
        # In a shared folder the manifest may be another user's. The file is then written, but never replaced.
        with suppress(PermissionError):
            if sum(map(len, earlier[:-1])) > _MOST_OUTDATED_BYTES:
                lines = self._read()
                del lines[key][:-1], earlier[:-1]
                with atomic_write(self._path) as temporary:
                    temporary.write_text("\n".join(each for some in lines.values() for each in some), "ascii")
            with self._path.open("ab", buffering=0) as file:  # in one write, as other runs may append too
                file.write(f"\n{line}".encode())
        earlier.append(line)

    def _read(self) -> defaultdict[str, list[str]]:
        lines = defaultdict(list)
        with suppress(FileNotFoundError, PermissionError):
            for line in self._path.read_text("ascii", "ignore").splitlines():
                if line.endswith(" .") and line.count(" ") >= 3:
                    lines[line.partition(" ")[0]].append(line)
        return lines


class OldManifest:
    """What version 0.2.0 recorded of a whole output folder as a run began: each copy's command and input path."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / ".gradet-sources"
        self._folder_time = folder.stat().st_mtime if folder.is_dir() else 0  # before this run adds anything

    def lists(self, path: Path) -> bool:
        """Whether there is a record of that name."""
        return self._origin(path) is not None

    def vouches_for(self, path: Path, command: str, location: str) -> bool:
        """Whether that command made the file from that input. No content was recorded, so its time must tell of edits.

        A run wrote its files in turn after its records, and renamed each into place, which dates their folder too.
        """
        if self._origin(path) != _digest(f"{command}\0{location}"):
            return False
        written = path.stat().st_mtime
        folder_time = self._folder_time if path.parent == self._folder else path.parent.stat().st_mtime
        return written < folder_time + 0.02 and self._last_run[0] < written < self._last_run[1]

    def restore_folder_time(self) -> None:
        """After a refused run, whose lock would otherwise make an edited file look older than its folder."""
        if self._path.is_file():
            with suppress(OSError):
                os.utime(self._folder, (self._folder_time, self._folder_time))

    def _origin(self, path: Path) -> str | None:
        return self._origins.get(_digest(path.relative_to(self._folder).as_posix()))

    @cached_property
    def _last_run(self) -> tuple[float, float]:
        """From the time of the records to the first pause among their files. What is later has been edited."""
        start = end = self._path.stat().st_mtime
        for time in sorted(
            path.stat().st_mtime for path in self._folder.rglob("*") if path.is_file() and self.lists(path)
        ):
            if end < time < end + _LONGEST_PAUSE:
                end = time
        return start - _LONGEST_PAUSE, end + 0.001

    @cached_property
    def _origins(self) -> dict[str, str]:
        lines = self._path.read_text("ascii", "ignore").splitlines() if self._path.is_file() else []
        return dict(line.partition(" ")[::2] for line in lines)


def job_digest(settings: object) -> str:
    """The same for equal settings, which are JSON."""
    text = json.dumps(settings, sort_keys=True, default=str)
    return _digest(repr(json.loads(text, parse_int=float)))  # 40 is 40.0


def content_digest(path: Path) -> str:
    """Changes with any byte of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def input_digest(source: StrPath | bytes) -> str:
    """Tells a picture or video from others, whatever its name."""
    if not isinstance(source, bytes) and not (os.path.isfile(source) and os.access(source, os.R_OK)):  # noqa: PTH113
        # Like no other: a pipe can be read only once, and a bad path is for the reader to name.
        return os.urandom(8).hex()
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb", buffering=0) as file:
        head, size = file.read(8), file.seek(0, os.SEEK_END)
        # Any edit shifts the bytes of a JPEG or MP4. Raw pixels stay in place, and two scans may differ in few.
        if size <= _MOST_WHOLE_BYTES and not (head.startswith(b"\xff\xd8") or head.endswith(b"ftyp")):
            file.seek(0)
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        digest = hashlib.sha256(b"%d" % size)
        for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]


def place_digest(source: StrPath, folder: StrPath) -> str:
    """For labels and models, which are meant to change between runs: where they lie, seen from an output's folder."""
    return _digest(relative_name(Path(source).resolve(), folder) if Path(source).exists() else os.fspath(source))


def _name_digest(name: str) -> str:
    return _digest(folded(name))


def _digest(text: str) -> str:
    return hashlib.blake2b(os.fsencode(text), digest_size=8).hexdigest()
