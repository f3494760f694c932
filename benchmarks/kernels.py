"""Where one search's time goes, and how far each kernel is from what this CPU can do."""

import argparse
import math
from pathlib import Path

import numpy as np
from timing import best_seconds, header, row

import gradet
from gradet.engine import program
from gradet.engine.instructions import multiply_add
from gradet.engine.jit import kernel
from gradet.engine.lanes import load, splat, store
from gradet.engine.scan import scan
from gradet.engine.search import Engine, Scope, pass_on
from gradet.engine.verifier import verify
from gradet.engine.work import measure_work
from gradet.images import find_images, read_image
from gradet.model import Verifier

ROUNDS = 2000


@kernel
def only_loads(memory: np.ndarray, mask: int) -> None:
    """Aligned 256-bit ANDs from the nearest cache: the most tests that a sieve could do."""
    a = b = c = d = splat(255, np.uint8, 64)
    for at in range(0, ROUNDS * 4096, 256):
        a, b = a & load(memory, at & mask, 64), b & load(memory, (at & mask) + 64, 64)
        c, d = c & load(memory, (at & mask) + 128, 64), d & load(memory, (at & mask) + 192, 64)
    store(memory, 0, a ^ b ^ c ^ d)


@kernel
def only_products(memory: np.ndarray) -> None:
    """Paired int16 multiply-adds that never leave the registers."""
    factor = load(memory, 0, 16)
    a, b, c, d, e, f = factor + 1, factor + 2, factor + 3, factor + 4, factor + 5, factor + 6
    for _ in range(ROUNDS * 16):
        a, b, c = multiply_add(a, a, factor), multiply_add(b, b, factor), multiply_add(c, c, factor)
        d, e, f = multiply_add(d, d, factor), multiply_add(e, e, factor), multiply_add(f, f, factor)
    store(memory, 0, a ^ b ^ c ^ d ^ e ^ f)


def multiply_adds(verifier: Verifier) -> tuple[int, float]:
    """How many there are, and how many of int16 would take as long: those of bytes can go twice as fast."""
    size, in_bytes, count, weighted = verifier.patch, False, 0, 0.0
    for layer in verifier.layers:
        size = layer.output(size)
        own = math.prod(size) * layer.weights.size
        count, weighted, in_bytes = count + own, weighted + own / (1 + in_bytes), layer.ceiling > 0
    return count, weighted


def main(folder: Path) -> None:
    images, scope = [read_image(path) for path in find_images(folder)[:100]], Scope(24.0)
    faces = gradet.load("face")
    engine = Engine(faces.model)
    pyramids = [engine.pyramid(image, scope) for image in images]
    planned, strict = [engine.tiles(pyramid, scope) for pyramid in pyramids], engine.strict_step

    def each(job, *columns) -> float:
        return best_seconds(lambda: [job(*items) and None for items in zip(*columns, strict=True)])[0] / len(images)

    def line(name: str, seconds: float, work: float, unit: str, limit: float) -> None:
        row(
            [
                name,
                1e3 * seconds,
                f"{work / seconds / 1e9:.3g} billion {unit} a second",
                f"{work / seconds / limit:.0%}",
            ]
        )

    memory = np.zeros(8192 + 64, np.uint8)
    aligned = memory[-memory.ctypes.data % 64 :]
    loads, products = best_seconds(lambda: only_loads(aligned, 4095), lambda: only_products(np.arange(16, dtype="i4")))
    pixels = np.mean([image.nbytes for image in images])
    copying = pixels / each(lambda image: image.copy().size, images)

    stages = engine.program.stages.copy()
    stages[:, program.GROUPS], stages[:, program.THRESHOLD] = 0, 1 << 14
    idle = engine.program._replace(stages=stages)
    planes, whole = (each(lambda *a, p=p: scan(p, *a, strict).size, pyramids, planned) for p in (idle, engine.program))
    tests = np.mean([measure_work(engine, image, scope).tests for image in images])

    header("Step", "ms a photo", "Rate", "Of the limit")
    line("Octaves", each(lambda image: engine.pyramid(image, scope), images), pixels, "bytes", copying)
    row(["Levels and planes", 1e3 * planes, "", ""])
    line("Sieve and maxima", whole - planes, tests, "tests", ROUNDS * 4096 * 8 / loads)
    found = [scan(engine.program, *both, strict) for both in zip(pyramids, planned, strict=True)]
    for number, (compiled, verifier) in enumerate(zip(engine.verifiers, faces.model.verifiers, strict=True), 1):
        count = np.mean([len(rows) for rows in found])
        seconds = each(lambda *a, compiled=compiled: verify(compiled, *a, faces.model.lean).size, pyramids, found)
        own, weighted = multiply_adds(verifier)
        limit = ROUNDS * 16 * 6 * 32 / products * own / weighted
        line(f"Net {number}, on {count:.0f} patches", seconds, count * own, "multiply-adds", limit)
        found = [pass_on(verifier, verify(compiled, *a, faces.model.lean)) for a in zip(pyramids, found, strict=True)]
    row(["All of `detect`", 1e3 * each(lambda image: faces.detect(image, threads=1), images), "", ""])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    main(parser.parse_args().photos)
