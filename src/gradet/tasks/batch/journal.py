"""Batches that survive Ctrl-C, a kill or a full disk, and show their progress."""

import hashlib
import itertools
import json
import os
import sys
import time
from array import array
from collections.abc import Callable, Generator, Iterator
from concurrent import futures
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from gradet.errors import GradetError
from gradet.images.finding import is_video_name
from gradet.tasks.batch.executors import PROCESSES, start_workers
from gradet.tasks.batch.inputs import Input, Inputs
from gradet.tasks.batch.manifest import job_digest
from gradet.tasks.batch.runner import Job, Outcome, attempt, run_batch
from gradet.tasks.batch.urls import is_url

Commit = Callable[[Input, Any], Any]  # puts a job's staged files in place, and returns what is left of its value

_HEADER_START = b'{"unfinished": '


@dataclass(frozen=True)
class Run:
    """How a batch is run, as against what it does. The fields are the options of that name of `write_detections`."""

    executor: Executor | str | None = None
    workers: int | None = None
    resume: bool = False
    progress: bool = False
    on_error: Callable[[str], None] | None = None

    @property
    def remote(self) -> bool:
        """Whether the workers may be on other machines. Only then are videos sent to them.

        Otherwise each video in turn has all the workers for its frames, and stops at once on Ctrl-C.
        """
        return self.executor not in (None, PROCESSES) and not isinstance(
            self.executor, (futures.ThreadPoolExecutor, futures.ProcessPoolExecutor)
        )

    def video_options(self, inputs: Inputs) -> dict[str, Any]:
        """How a job should work on each video."""
        alone = len(inputs) == 1 and not self.remote
        return {"threads": 1 if self.remote else self.workers, "progress": self.progress and alone}


@contextmanager
def journalled(
    job: Job, inputs: Inputs, run: Run, journal: Path | None, settings: object, commit: Commit | None = None
) -> Iterator[Iterator[Outcome]]:
    """Run a job whose values are JSON, noting each in `journal`; then hand the block all the outcomes, in order.

    The journal is removed once the block has succeeded. A resumed run repeats only the files that are not in it, that
    failed or that have changed. `settings` is JSON that tells this job from others, which may not resume it. Without
    a journal, the outcomes come as the work is done.
    """
    if journal is None and run.resume:
        raise GradetError("--resume needs the --output of the run that was interrupted")
    if journal is None or len(inputs.faults) == len(inputs):
        with closing(_watched(job, commit, iter(inputs), len(inputs), run, inputs.remote)) as outcomes:
            yield outcomes
        return
    header = _line({"unfinished": "run gradet again with --resume", "job": job_digest(settings)})
    _check_is_journal(journal)
    resuming = run.resume and journal.exists()
    with _resumable(journal, header), journal.open("r+b" if resuming else "w+b") as file:
        done = _finished(file, header, journal) if resuming else {}
        if not file.tell():
            file.write(header)
        offsets = array("q", (done.get(_key(item), 0) if done else 0 for item in inputs))
        del done
        gaps = (index for index, offset in enumerate(offsets[:]) if not offset)
        todo = (item for item, offset in zip(inputs, offsets[:], strict=True) if not offset)
        with closing(_watched(job, commit, todo, offsets.count(0), run, inputs.remote)) as outcomes:
            for index, (item, value, error) in zip(gaps, outcomes, strict=True):
                offsets[index] = file.tell()
                file.write(_line([_key(item), value, error]))
                file.flush()
        yield (_replay(file, item, offset) for item, offset in zip(inputs, offsets, strict=True))
    journal.unlink(missing_ok=True)


def _check_is_journal(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if not _HEADER_START.startswith(file.read(len(_HEADER_START))):
                raise GradetError(f"{path} is not gradet's journal, but has its name; choose another output")


@contextmanager
def _resumable(journal: Path, header: bytes) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if journal.is_file() and journal.stat().st_size <= len(header):  # no work was done
            journal.unlink()
        elif isinstance(error, KeyboardInterrupt | OSError):
            error.add_note(f"the work so far is in {journal}; add --resume to finish it")
        raise


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _key(item: Input) -> str:
    """Changes when the file does, or the name under which its output goes."""
    try:
        status = os.stat(item.location)  # noqa: PTH116
        stamp = f"{status.st_size} {status.st_mtime_ns}"
    except OSError:
        stamp = ""
    place = item.file if is_url(item.location) else item.location  # a token may have been renewed
    return hashlib.blake2b(os.fsencode(f"{place}\0{item.name}\0{stamp}"), digest_size=10).hexdigest()


def _finished(file: BinaryIO, header: bytes, path: Path) -> dict[str, int]:
    """Where each success stands in a journal, which is cut back to its last whole line."""
    first = file.readline()
    if first.endswith(b"\n") and first != header:
        raise GradetError(f"{path} is from a run with another model or options; use the same, or leave out --resume")
    done, end = {}, len(first) if first == header else 0
    for line in file:
        try:
            key, _, error = json.loads(line)
        except ValueError, TypeError:
            break
        if not line.endswith(b"\n"):
            break
        if error is None:
            done[key] = end
        end += len(line)
    file.seek(end)
    file.truncate()
    return done


def _replay(file: BinaryIO, item: Input, offset: int) -> Outcome:
    file.seek(offset)
    return Outcome(item, *json.loads(file.readline())[1:])


def _watched(
    job: Job, commit: Commit | None, inputs: Iterator[Input], total: int, run: Run, urls: bool
) -> Generator[Outcome]:
    with (
        start_workers(run.executor, run.workers, total, urls) as (executor, workers),
        progress_bar(total, run.progress) as advance,
    ):
        for here, some in itertools.groupby(inputs, lambda item: not run.remote and is_video_name(item.name)):
            for outcome in run_batch(job, some, None if here else executor, 1 if here else workers):
                if commit and outcome.error is None:
                    outcome = _committed(commit, outcome)
                if outcome.error and run.on_error:
                    run.on_error(outcome.error)
                advance()
                yield outcome


def _committed(commit: Commit, outcome: Outcome) -> Outcome:
    return Outcome(outcome.input, *attempt(lambda item: commit(item, outcome.value), outcome.input))


@contextmanager
def progress_bar(total: int, shown: bool, unit: str = "files") -> Iterator[Callable[[], None]]:
    """A bar on stderr, and the function that moves it on by one."""
    if not shown or total < 2:
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), unit, progress.TimeRemainingColumn()
    # Refreshed by hand, since a thread of its own would make it unsafe to fork workers.
    options = {"auto_refresh": False, "transient": True, "redirect_stdout": sys.stdout.isatty()}
    with progress.Progress(*columns, console=Console(stderr=True, soft_wrap=True), **options) as bar:  # type: ignore[arg-type]
        task, due = bar.add_task("", total=total), 0.0

        def advance() -> None:
            nonlocal due
            bar.advance(task)
            if time.monotonic() > due:
                bar.refresh()
                due = time.monotonic() + 0.2

        yield advance
