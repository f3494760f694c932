"""`gradet detect` on folders, beside a plain script that runs Pillow and YuNet over them. Linux only.

    python benchmarks/batch.py PHOTOS PEER_MODELS

PHOTOS is a folder of JPEGs, which are repeated to make 5,000 and 50,000 files, and tiled to make 12-megapixel ones.
Each row is a whole process, start-up included.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from gradet.images import find_images

PLAIN_SCRIPT = """
import json, pathlib, sys
import numpy as np
from PIL import Image
import peers

detect = peers.yunet(pathlib.Path(sys.argv[2]), 1.0)
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    print(json.dumps({"file": str(path), "faces": detect(np.asarray(Image.open(path).convert("RGB"))).tolist()}))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # of the largest process


def measure(arguments: list, cores: int) -> Cost:
    """Run Python on so many cores."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    search_path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": search_path},
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def repeated(photos: list[Path], count: int, folder: Path) -> Path:
    """A folder of `count` links to the photos."""
    folder.mkdir()
    for number, photo in zip(range(count), itertools.cycle(photos)):
        (folder / f"IMG_{number:06}.jpg").symlink_to(photo.resolve())
    return folder


def mosaics(photos: list[Path], count: int, folder: Path) -> list[Path]:
    """12-megapixel JPEGs of 48 photos each, so that they hold faces and fine detail throughout."""
    supply, paths = itertools.cycle(photos), [folder / f"mosaic-{number}.jpg" for number in range(count)]
    for path in paths:
        canvas = Image.new("RGB", (4000, 3000))
        for corner in itertools.product(range(0, 4000, 500), range(0, 3000, 500)):
            canvas.paste(Image.open(next(supply)).resize((500, 500)), corner)
        canvas.save(path, quality=92)
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("peer_models", type=Path)
    parser.add_argument("--model", default="face")
    parser.add_argument("--files", type=int, default=5000, help="the memory test uses ten times as many")
    parser.add_argument("--large-files", type=int, default=100)
    options = parser.parse_args()
    photos = find_images(options.photos)

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)

        def gradet(source: Path, cores: int) -> Cost:
            return measure(
                ["-m", "gradet", "detect", source, "-m", options.model, "-o", scratch / "out.jsonl", "--overwrite"],
                cores,
            )

        def report(title: str, program: str, files: int, cost: Cost, ratio: str = "") -> Cost:
            figures = f"{files / cost.seconds:.1f} | {cost.cpu_seconds / files * 1e3:.2f} | {cost.megabytes:.0f}"
            print(f"| {title} | {program} | {figures} | {ratio} |", flush=True)
            return cost

        def race(title: str, folder: Path, files: int) -> Cost:
            plain = report(title, "plain script", files, measure(["-c", PLAIN_SCRIPT, folder, options.peer_models], 2))
            one, two = gradet(folder, 1), gradet(folder, 2)
            report(title, "gradet, 1 core", files, one, f"{plain.seconds / one.seconds:.2f}× the script")
            ratios = f"{plain.seconds / two.seconds:.2f}× the script, {one.seconds / two.seconds:.2f}× one core"
            return report(title, "gradet, 2 cores", files, two, ratios)

        gradet(photos[0], 1)  # fills the kernel cache
        print("| Folder | Program | Files a second | CPU ms a file | Peak MB | Ratio |\n|---|---|---|---|---|---|")
        files, large = options.files, options.large_files
        few = race(f"{files:,} JPEGs", repeated(photos, files, scratch / "small"), files)
        race(f"{large} of 12 megapixels", repeated(mosaics(photos, 4, scratch), large, scratch / "large"), large)
        many = gradet(repeated(photos, 10 * files, scratch / "many"), 2)
        growth = f"{many.megabytes / few.megabytes:.2f}× the memory for {files:,}"
        report(f"{10 * files:,} JPEGs", "gradet, 2 cores", 10 * files, many, growth)


if __name__ == "__main__":
    main()
