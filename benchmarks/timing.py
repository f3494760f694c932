"""What the benchmarks share: timing by the clock, and Markdown tables."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence

GRADET = [sys.executable, "-m", "gradet"]


def best_seconds(*jobs: Callable[[], object], seconds: float = 0.5, least: int = 3) -> list[float]:
    """Each job's shortest time after a warm-up. Jobs take turns, so that a slow moment hits them all alike."""
    for job in jobs:
        job()
    best, began, rounds = [float("inf")] * len(jobs), time.perf_counter(), 0
    while rounds < least or time.perf_counter() - began < seconds:
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[index] = min(best[index], time.perf_counter() - start)
        rounds += 1
    return best


def run(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout


def header(*titles: str) -> None:
    row(titles)
    print("|---" * len(titles) + "|")


def row(cells: Sequence[object]) -> None:
    def shown(cell: object) -> str:
        return str(cell) if not isinstance(cell, float) else f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"

    print("| " + " | ".join(map(shown, cells)) + " |", flush=True)
