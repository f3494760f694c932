"""Plain Python threads over kernels that release the GIL. Numba's own pools abort under concurrent callers."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel[Result](job: Callable[[int], Result], count: int, threads: int) -> list[Result]:
    """[job(0), ..., job(count - 1)]. No pool outlives the call, so a later fork is safe."""
    if min(count, threads) <= 1:
        return [job(index) for index in range(count)]
    waiting, done = deque(range(count)), dict[int, Result]()

    def work() -> None:
        try:
            while (index := _next(waiting)) is not None:
                done[index] = job(index)
        finally:
            waiting.clear()  # so that a failure, or Ctrl-C, stops the others too

    # The caller works too: a future for each job would wake it each time, to fight for the GIL.
    with ThreadPoolExecutor(helpers := min(count, threads) - 1) as pool:
        futures = [pool.submit(work) for _ in range(helpers)]
        work()
        for future in futures:
            future.result()
    return [done[index] for index in range(count)]


def _next(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
