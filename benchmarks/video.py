"""`gradet detect` on 1080p video, beside a plain script that runs PyAV and YuNet. Linux only.

    python benchmarks/video.py PHOTOS PEER_MODELS

The video pans over a mosaic of PHOTOS, so it holds faces and fine detail throughout. Each row is a whole process,
start-up included. Memory is compared on a small video and one ten times as long.
"""

import argparse
import itertools
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import numpy as np
from batch import Cost, measure, mosaics
from PIL import Image

from gradet.images import find_images

PLAIN_SCRIPT = """
import json, pathlib, sys
import av
import peers

detect = peers.yunet(pathlib.Path(sys.argv[2]), 1.0)
with av.open(sys.argv[1]) as container:
    container.streams.video[0].thread_type = "AUTO"
    for frame in container.decode(video=0):
        print(json.dumps({"time": frame.time, "faces": detect(frame.to_ndarray(format="rgb24")).tolist()}))
"""
RATE = 30


def pan(picture: np.ndarray, size: tuple[int, int], seconds: int, path: Path) -> Path:
    """H.264 of 4 bits a pixel each second, as a phone's is. One second is encoded, and its packets are repeated."""
    with av.open(path, "w") as output:
        options = {"preset": "veryfast", "bf": "0"}
        stream = output.add_stream(
            "libx264", RATE, options, width=size[0], height=size[1], bit_rate=4 * size[0] * size[1]
        )
        views = (picture[2 * n : 2 * n + size[1], 5 * n : 5 * n + size[0]] for n in range(RATE))
        frames = [av.VideoFrame.from_ndarray(np.ascontiguousarray(view), "rgb24") for view in views]
        packets = [packet for frame in [*frames, None] for packet in stream.encode(frame)]
        for number, packet in zip(range(seconds * RATE), itertools.cycle(packets)):
            packet.pts = packet.dts = round(number / RATE / packet.time_base)
            output.mux(packet)
    return path


def make_videos(photos: Path, seconds: int, folder: Path) -> list[Path]:
    picture = np.asarray(Image.open(mosaics(find_images(photos), 1, folder)[0]))
    kinds = ((1920, 1080), seconds), ((480, 360), 2 * seconds), ((480, 360), 20 * seconds)
    return [pan(picture, size, length, folder / f"{length}.mp4") for size, length in kinds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("peer_models", type=Path)
    parser.add_argument("--model", default="face")
    parser.add_argument("--seconds", type=int, default=5)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        scratch, seconds = Path(name), options.seconds
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's, which must stay small
            large, short, long = pool.submit(make_videos, options.photos, seconds, scratch).result()

        def gradet(source: Path, cores: int) -> Cost:
            return measure(["-m", "gradet", "detect", source, "-m", options.model, "-o", scratch / "out.jsonl"], cores)

        def report(title: str, program: str, frames: int, cost: Cost, ratio: str = "") -> None:
            figures = f"{frames / cost.seconds:.1f} | {cost.cpu_seconds / frames * 1e3:.1f} | {cost.megabytes:.0f}"
            print(f"| {title}, {frames:,} frames | {program} | {figures} | {ratio} |", flush=True)

        gradet(short, 2)  # fills the kernel cache
        print("| Video | Program | Frames a second | CPU ms a frame | Peak MB | Ratio |\n|---|---|---|---|---|---|")
        plain = measure(["-c", PLAIN_SCRIPT, large, options.peer_models], 2)
        report("1080p", "plain script, 2 cores", seconds * RATE, plain)
        for cores, program in ((1, "gradet, 1 core"), (2, "gradet, 2 cores")):
            cost = gradet(large, cores)
            report("1080p", program, seconds * RATE, cost, f"{plain.seconds / cost.seconds:.2f}× the script")
        few, many = gradet(short, 2), gradet(long, 2)
        report("360p", "gradet, 2 cores", 2 * seconds * RATE, few)
        report(
            "360p", "gradet, 2 cores", 20 * seconds * RATE, many, f"{many.megabytes / few.megabytes:.2f}× the memory"
        )


if __name__ == "__main__":
    main()
