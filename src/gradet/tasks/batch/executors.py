"""Where a batch runs: threads, processes, or a Dask cluster."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from gradet.engine.threads import cores
from gradet.errors import GradetError, needs_extra

PROCESSES = "processes"

_FILES_WORTH_PROCESSES = 200
_MOST_WINDOWS_PROCESSES = 61  # ProcessPoolExecutor refuses more there, as Windows waits on at most 63 handles


@contextmanager
def start_workers(
    executor: Executor | str | None, workers: int | None, files: int, urls: bool
) -> Iterator[tuple[Executor | None, int | None]]:
    """The executor and the number of workers for `run_batch`. One that is given by name is started, and stopped."""
    if not isinstance(executor, str):
        yield executor, workers
    elif executor != PROCESSES:
        with dask_cluster(executor) as (cluster, threads):
            yield cluster, workers or threads
    elif (workers := workers or cores()) > 1 and files >= _FILES_WORTH_PROCESSES and not urls:  # fsspec forbids forks
        workers = min(workers, _MOST_WINDOWS_PROCESSES) if sys.platform == "win32" else workers
        with process_pool(workers) as pool:
            yield pool, workers
    else:
        yield None, workers


def thread_pool(workers: int) -> Executor:
    """Threads, which start at once. Decoding and detection release the GIL, but the Python between them does not."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(workers, "gradet")


def process_pool(workers: int) -> Executor:
    """Processes that end with their parent. For programs with no threads of their own, since Linux forks them."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A fork inherits the loaded kernels, which saves each worker half a second.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    return ProcessPoolExecutor(workers, context, _follow_parent)


@contextmanager
def dask_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """The executor of the Dask scheduler at `address`, and how many tasks its workers run at once."""
    try:
        from distributed import Client
    except ImportError:
        raise GradetError(needs_extra("a cluster", "cluster", "distributed fsspec")) from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GradetError(f"no Dask scheduler answers at {address} ({error}); check the address") from None
    with client:
        if not (threads := sum(client.nthreads().values())):
            print(f"gradet: waiting for a worker to join {address}", file=sys.stderr)
        yield client.get_executor(pure=False), max(threads, 8)  # more may join


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it: a pool's workers would wait for work for ever."""
    import multiprocessing

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
