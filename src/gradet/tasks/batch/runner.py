"""Run one job on many files: on any Executor, in a stable order, in bounded memory, and past bad files."""

import errno
import itertools
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from gradet.engine.threads import cores
from gradet.errors import GradetError
from gradet.tasks.batch.executors import thread_pool
from gradet.tasks.batch.inputs import Input

Job = Callable[[Input], Any]

_CHUNK_SECONDS = 0.15  # long beside an executor's cost for a task, short beside a user's patience
_CHUNK_FILES = 128
_STOPPING = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EROFS,
)  # no fault of the file, and the next would fail alike


class Outcome(NamedTuple):
    """What a job returned for one input, or why it failed."""

    input: Input
    value: Any
    error: str | None


def run_batch(
    job: Callable[[Input], Any], inputs: Iterable[Input], executor: Executor | None = None, workers: int | None = None
) -> Iterator[Outcome]:
    """Yield the outcome of `job` for each input, in the inputs' order.

    Without an executor the job runs on `workers` threads, by default one a core. With one, `workers` is how many tasks
    it runs at once, and the job must pickle if it leaves the process. Only a few tasks a worker are ever in flight.
    """
    workers = cores() if workers is None else workers
    if workers < 1:
        raise GradetError(f"workers must be 1 or more, not {workers}")
    remaining = iter(inputs)
    first = list(itertools.islice(remaining, 2))
    remaining = itertools.chain(first, remaining)
    if executor is None and (workers == 1 or len(first) < 2):
        yield from (Outcome(item, *attempt(job, item)) for item in remaining)
        return
    with ExitStack() as stack:
        yield from _run_chunks(_Parcel(job), remaining, executor or stack.enter_context(thread_pool(workers)), workers)


def _run_chunks(job: Job, inputs: Iterator[Input], executor: Executor, workers: int) -> Iterator[Outcome]:
    pending: deque[tuple[list[Input], Future]] = deque()
    size = 1
    try:
        while True:
            while len(pending) < 4 * workers and (chunk := list(itertools.islice(inputs, size))):
                pending.append((chunk, executor.submit(_run_chunk, job, chunk)))
            if not pending:
                return
            results, seconds = _collect(*pending[0])
            chunk, _ = pending.popleft()
            if results:
                size = max(1, min(int(_CHUNK_SECONDS * len(results) / max(seconds, 1e-6)), 2 * size, _CHUNK_FILES))
            left = chunk[len(results) :]
            pending.extendleft(reversed([([item], executor.submit(_run_chunk, job, [item])) for item in left]))
            yield from (Outcome(item, *result) for item, result in zip(chunk, results, strict=False))
    except (BrokenExecutor, CancelledError) as error:
        raise GradetError(
            "the workers died or were lost, perhaps for lack of memory; run again with --resume, and fewer --workers"
        ) from error
    finally:
        for _, future in pending:
            future.cancel()


def _collect(chunk: list[Input], future: Future) -> tuple[list[tuple[Any, str | None]], float]:
    try:
        return future.result()
    except Exception as error:
        if type(error).__name__ != "KilledWorker":  # Dask gave up on the task, after several workers died of it
            raise
        return [(None, f"{chunk[0].file} killed every worker that tried it")] if len(chunk) == 1 else [], 0


def _run_chunk(job: Job, chunk: list[Input]) -> tuple[list[tuple[Any, str | None]], float]:
    """Stops early when the files prove far slower than those before, so that the rest can be shared out."""
    start, results = time.perf_counter(), []
    for item in chunk:
        results.append(attempt(job, item))
        if time.perf_counter() - start > 5 * _CHUNK_SECONDS:
            break
    return results, time.perf_counter() - start


def attempt(job: Job, item: Input) -> tuple[Any, str | None]:
    """A job's value and no error, or no value and why. A failure that every later file would share is raised."""
    if item.fault:
        return None, item.fault
    try:
        return job(item), None
    except GradetError as error:
        return None, str(error)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _STOPPING:
            raise
        return None, f"{item.file} failed with {type(error).__name__}: {error}"


class _Parcel:
    """A job that is pickled once, and unpickled once in each worker, however many tasks carry it."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __call__(self, item: Input) -> Any:
        return self._job(item)

    def __reduce__(self) -> tuple:
        return _unpack, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(self._job)


@lru_cache(maxsize=2)
def _unpack(pickled: bytes) -> _Parcel:
    return _Parcel(pickle.loads(pickled))
