"""Plain Python threads over kernels that release the GIL. Numba's own pools abort under concurrent callers."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(job: Callable[[int], Result], count: int, threads: int) -> list[Result]:
    """[job(0), ..., job(count - 1)]. No pool outlives the call, so a later fork is safe."""
    if min(count, threads) <= 1:
        return [job(index) for index in range(count)]
    with ThreadPoolExecutor(min(count, threads)) as pool:
        return list(pool.map(job, range(count)))
