"""The one rule for every output.

gradet replaces only a file that it can show it wrote, from the same input and job, and that has not changed since.
Work is written to a staging folder. The run that holds the output's lock records each file, and moves it into place.
"""

import errno
import glob
import logging
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path

from gradet.errors import GradetError
from gradet.files import OUTPUT_MARKER, StrPath, check_distinct, check_writable, folded, identity, is_stream
from gradet.tasks.batch.inputs import Input
from gradet.tasks.batch.manifest import (
    Manifest,
    OldManifest,
    Record,
    content_digest,
    input_digest,
    job_digest,
    place_digest,
)


class Objection(Enum):
    """Why a file may not be replaced."""

    UNKNOWN = "gradet has no record of writing it"
    OTHER_INPUT = "it was made from other input"
    CHANGED = "it has changed since gradet wrote it"
    OTHER_JOB = "it was made by another command, model or options"
    READ_ONLY = "it is write-protected"
    OLD = "version 0.2.0 wrote it, and its record does not show that it is this job's and unchanged"


class InTheWay(GradetError):
    """A refusal that `overwrite` would lift."""


@dataclass(frozen=True)
class Staging:
    """The hidden folder in which workers, on any machine, write."""

    folder: Path

    def path(self, name: StrPath) -> Path:
        """A new place for a file that is to be called `name`. It has the suffix, from which writers take the format."""
        if not self.folder.is_dir():
            raise GradetError(f"{name}: its worker cannot see {self.folder.parent}; write into a shared folder")
        return self.folder / (os.urandom(8).hex() + Path(name).suffix)


class Outputs:
    """The files that one run writes into a folder. `output_folder` and `output_file` make one.

    `inputs` are the digests of what a file is made from. An earlier file may be replaced if all of its inputs are among
    them. `item` is for the records of version 0.2.0, which know an input by its path.
    """

    def __init__(self, folder: Path, staging: str, settings: object, overwrite: bool, old_command: str = "") -> None:
        self.folder, self.overwrite = folder, overwrite
        self.staging = Staging(folder.absolute() / staging)
        self._job, self._manifest = job_digest(settings), cache(Manifest)
        self.old, self._old_command = OldManifest(folder), old_command

    def objection(self, path: Path, inputs: Iterable[str], item: Input | None = None) -> Objection | None:
        """What speaks against replacing a file, `overwrite` aside. `inputs` is read only if there is one."""
        if not os.path.lexists(path):
            return None
        if not path.is_file():
            return Objection.UNKNOWN
        if not path.stat().st_mode & stat.S_IWUSR:
            return Objection.READ_ONLY
        if not (records := self._manifest(path.parent).records(path.name)):
            if not self.old.lists(path):
                return Objection.UNKNOWN
            return None if item and self.old.vouches_for(path, self._old_command, item.location) else Objection.OLD
        given, content = set(inputs), content_digest(path)
        current = [record for record in records if record.content == content]
        if not (fitting := [record for record in current or records if record.inputs <= given]):
            return Objection.OTHER_INPUT
        if not current:
            return Objection.CHANGED
        return None if any(record.job == self._job for record in fitting) else Objection.OTHER_JOB

    def check(self, path: Path, inputs: Iterable[str], item: Input | None = None) -> None:
        """Refuse if a file that may not be replaced is in the way. An empty one holds no one's work."""
        if not os.path.lexists(path):
            return
        check_writable(path)
        if self.overwrite or (path.is_file() and not path.stat().st_size and path.stat().st_mode & stat.S_IWUSR):
            return
        if objection := self.objection(path, inputs, item):
            raise refusal(path, objection)

    def commit(self, staged: Path, path: Path, inputs: Iterable[str], item: Input | None = None) -> None:
        """Record a staged file and move it into place. It is checked again, since the work may have taken hours."""
        given = frozenset(inputs)
        self.check(path, given, item)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._manifest(path.parent).add(path.name, Record(content_digest(staged), self._job, given))
        try:
            staged.replace(path)
        except OSError as error:
            if error.errno != errno.EXDEV:  # a subfolder that is linked to another disk
                raise OSError(error.errno, error.strerror, str(path)) from None
            shutil.move(staged, path)

    def remove(self, path: Path) -> None:
        """Remove an outdated file, if it is as gradet wrote it."""
        written = {record.content for record in self._manifest(path.parent).records(path.name)}
        if path.is_file() and content_digest(path) in written:
            path.unlink()


def refusal(path: Path, objection: Objection) -> GradetError:
    """The error for a file that is in the way."""
    remedy = "choose another output, or add --overwrite (overwrite=True) to replace it"
    return InTheWay(f"{path} would be overwritten, but {objection.value}; {remedy}")


@contextmanager
def output_folder(folder: StrPath, settings: object, overwrite: bool, old_command: str = "") -> Iterator[Outputs]:
    """Hold a folder for one run, once any other run is through with it. A new one is marked as holding no input.

    `settings` is JSON that tells this job from others. `old_command` is what version 0.2.0 called the job.
    """
    path = Path(folder)
    if path.is_file():
        raise GradetError(f"{folder} is a file; give a folder to write into")
    check_writable(path / OUTPUT_MARKER)
    outputs = Outputs(path, ".gradet-staging", settings, overwrite, old_command)

    def is_empty() -> bool:
        return all(each.name.startswith((outputs.staging.folder.name, OUTPUT_MARKER)) for each in path.iterdir())

    with ExitStack() as stack:
        stack.push(lambda failure, *_: outputs.old.restore_folder_time() if failure else None)
        stack.enter_context(_holding(outputs.staging.folder, path, wait=True))
        if is_empty():
            (path / OUTPUT_MARKER).touch()
        try:
            yield outputs
        finally:
            if is_empty():
                (path / OUTPUT_MARKER).unlink(missing_ok=True)


@contextmanager
def output_file(path: Path, settings: object, overwrite: bool) -> Iterator[Outputs]:
    """Hold one file for one run. Other runs may write other files of its folder."""
    check_writable(path)
    outputs = Outputs(path.parent, f".gradet-staging-{job_digest(folded(path.name))}", settings, overwrite)
    with _holding(outputs.staging.folder, path, wait=False):
        yield outputs


@contextmanager
def staged_file(
    target: StrPath,
    settings: object,
    overwrite: bool,
    *,
    media: Sequence[StrPath | bytes] = (),
    named: Sequence[StrPath] = (),
) -> Iterator[Path]:
    """The whole rule for a job with one output. Yields the path to write, which takes the target's place on success.

    The job's inputs are `media`, which are known by their content, and `named`, which are known by their place.
    """
    if is_stream(path := Path(target)):
        yield path
        return
    with output_file(path, settings, overwrite) as outputs:
        inputs = _check_all(outputs, [path], media, named)
        yield (staged := outputs.staging.path(path))
        outputs.commit(staged, path, inputs)


@contextmanager
def staged_files(
    folder: Path, names: Sequence[str], settings: object, overwrite: bool, *, named: Sequence[StrPath]
) -> Iterator[Path]:
    """As `staged_file`, for a job that writes these names into the folder that is yielded."""
    with output_folder(folder, settings, overwrite) as outputs:
        inputs = _check_all(outputs, [folder / name for name in names], (), named)
        yield outputs.staging.folder
        for name in names:
            outputs.commit(outputs.staging.folder / name, folder / name, inputs)


def _check_all(
    outputs: Outputs, paths: list[Path], media: Sequence[StrPath | bytes], named: Sequence[StrPath]
) -> list[str]:
    """Check the files of a job, and return the digests of its inputs."""
    inputs = [*map(input_digest, media), *(place_digest(source, outputs.folder) for source in named)]
    for path in paths:
        for source in (*media, *named):
            check_distinct(source, path)
        try:
            outputs.check(path, inputs)
        except GradetError:  # which a mistyped input is the likelier cause of
            for source in (*media, *named):
                if isinstance(source, Path) and not identity(source) and not glob.has_magic(str(source)):
                    raise GradetError(f"{source} does not exist; check the path") from None
            raise
    return inputs


@contextmanager
def _holding(staging: Path, output: Path, wait: bool) -> Iterator[None]:
    """Lock an output and give it an empty staging folder. Folders that were made for nothing are removed again."""
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        for folder in reversed([folder for folder in staging.parents if not folder.exists()]):
            stack.callback(_quietly_remove, folder)
        lock = FileLock(staging.with_name(f"{staging.name}.lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)  # which makes the folder
        except Timeout:
            if not wait:
                raise GradetError(f"another run is writing {output}; let it finish, or choose another output") from None
            logging.getLogger("gradet").warning("gradet: waiting for another run that is writing to %s", output)
        while not lock.is_locked:
            with suppress(FileNotFoundError):  # the other run wrote nothing, and took its folder away
                lock.acquire()
        stack.callback(lock.release)
        stack.callback(_quietly_remove, Path(lock.lock_file))  # filelock lets no waiter hold a removed file
        stack.callback(shutil.rmtree, staging, ignore_errors=True)
        shutil.rmtree(staging, ignore_errors=True)  # what a killed run left
        staging.mkdir(exist_ok=True)
        yield


def _quietly_remove(path: Path) -> None:
    with suppress(OSError):  # a folder that holds files; or on Windows the open lock, which filelock removes itself
        path.rmdir() if path.is_dir() else path.unlink()
