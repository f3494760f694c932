"""`detect_video` on 1080p video, beside PyAV with YuNet and with `changes_only`. Linux only.

    python benchmarks/video.py PHOTOS BACKGROUNDS PEER_MODELS [--videos CLIP ...]

PHOTOS have faces, and BACKGROUNDS have none. It makes noisy H.264 of a mosaic of either, from a fixed camera and from
one that pans, zooms and shakes. Over the mosaic, photos appear from nowhere, drift and grow. Times are CPU time on one
thread, with decoding. With --memory, peak memory is compared on a video and one ten times as long.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
import peers
from batch import measure
from PIL import Image, ImageOps
from timing import header, row

import gradet
from gradet.boxes import overlap
from gradet.images import find_images
from gradet.video.tracking import FrameResult

RATE, SIZE = 30, (1920, 1080)


def scene(photos: list[Path], walls: list[Path], moving: bool, count: int, seed: int) -> Iterator[np.ndarray]:
    random = np.random.default_rng(seed)
    chosen, tiles = ((Image.open(path).convert("RGB") for path in random.permutation(each)) for each in (photos, walls))
    wall = np.vstack([np.hstack([ImageOps.fit(next(tiles), (640, 540)) for _ in range(5)]) for _ in range(3)])
    guests = [np.asarray(ImageOps.contain(next(chosen), (side, side))) for side in random.integers(130, 400, 8)]
    starts, speeds = random.uniform(0, 1, (8, 2)) * SIZE, random.normal(0, (7, 2), (8, 2))
    entries, noise = random.integers(-count // 4, count * 3 // 4, 8), random.normal(0, 2, (SIZE[1] + 64, SIZE[0], 3))
    for number in range(count):
        shift = (np.array([12, 2]) * number + random.normal(0, 2, 2)) * moving
        zoom = 1 + 0.002 * number * moving
        view = np.array([[zoom, 0, -shift[0]], [0, zoom, -shift[1]]])
        frame = cv2.warpAffine(wall, view, SIZE, borderMode=cv2.BORDER_WRAP)
        for guest, start, speed, age in zip(guests, starts, speeds, number - entries, strict=True):
            if 0 <= age < count // 2:
                place = np.column_stack([np.eye(2) * (1 + 0.005 * age), start + speed * age])
                cv2.warpAffine(guest, place, SIZE, frame, borderMode=cv2.BORDER_TRANSPARENT)
        yield cv2.add(frame, noise[random.integers(64) :][: SIZE[1]], dtype=cv2.CV_8U)


def encode(frames: Iterable[np.ndarray], size: tuple[int, int], path: Path) -> Path:
    """H.264 of 2 bits a pixel each second, which is 4 Mbit/s at 1080p, as a network camera's is."""
    with av.open(path, "w") as output:
        form = {"width": size[0], "height": size[1], "bit_rate": 2 * size[0] * size[1]}
        stream = output.add_stream("libx264", RATE, {"preset": "veryfast", "bf": "0"}, **form)
        for pixels in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(stream.encode())
    return path


def plain(path: Path, detect: Callable[[np.ndarray], object]) -> Iterator[object]:
    with av.open(path) as container:
        container.streams.video[0].cctx.thread_count = 1
        yield from (detect(frame.to_ndarray(format="rgb24", threads=1)) for frame in container.decode(video=0))


def in_turns(*runs: Iterator) -> tuple[list[list], list[float]]:
    """Each run's results, and its milliseconds for each. They take turns, so that a slow minute hits them all alike."""
    results, seconds = [[] for _ in runs], np.zeros(len(runs))
    while True:
        before = len(results[0])
        for index, run in enumerate(runs):
            start = time.process_time()
            results[index] += itertools.islice(run, 10)
            seconds[index] += time.process_time() - start
        if len(results[0]) == before:
            return results, (seconds / before * 1e3).tolist()


def agreement(whole: list[FrameResult], swept: list[FrameResult]) -> tuple[list[bool], list[int]]:
    """Whether each of the whole search's detections is kept, and for each of its tracks how many frames late it is.

    A track that is never reported counts only as lost detections.
    """
    kept, began, late = [], {}, {}
    for all_of_it, part in zip(whole, swept, strict=True):
        found = (overlap(all_of_it.detections.xyxy[:, None], part.detections.xyxy) > 0.5).any(1)
        kept += found.tolist()
        for track, reported in zip(all_of_it.tracks.tolist(), found, strict=True):
            if began.setdefault(track, part.frame) <= part.frame and reported:
                late.setdefault(track, part.frame - began[track])
    return kept, list(late.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("backgrounds", type=Path)
    parser.add_argument("peer_models", type=Path)
    parser.add_argument("--videos", type=Path, nargs="*", default=[], help="further videos to measure")
    parser.add_argument("--model", default="face")
    parser.add_argument("--frames", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()

    detector, yunet, photos = gradet.load(options.model), peers.yunet(options.peer_models), find_images(options.photos)
    detector.detect(photos[0])
    with tempfile.TemporaryDirectory() as scratch:
        videos = [
            encode(
                scene(photos, walls, moving, options.frames, options.seed), SIZE, Path(scratch, f"{name}, {kind}.mp4")
            )
            for moving, name in ((False, "fixed"), (True, "moving"))
            for walls, kind in ((find_images(options.backgrounds), "few faces"), (photos, "many faces"))
        ]
        header("Video", "Decoding ms", "YuNet ms", "Whole frames, ms", "Changes only, ms", "Kept", "Latest, frames")
        for video in videos + options.videos:
            searches = (
                gradet.detect_video(detector, video, threads=1, delay=0, changes_only=each) for each in (False, True)
            )
            (*_, whole, swept), times = in_turns(plain(video, len), plain(video, yunet), *searches)
            kept, late = agreement(whole, swept)
            share = f"{np.mean(kept):.2%} of {len(kept):,}" if kept else "none to keep"
            row([video.stem, *times, share, max(late, default=0)])
        small = np.asarray(Image.open(photos[0]).convert("RGB").resize((480, 360)))
        for count in (300, 3000) if options.memory else ():
            video = encode((np.roll(small, n, 1) for n in range(count)), (480, 360), Path(scratch, f"{count}.mp4"))
            cost = measure(["-m", "gradet", "detect", video, "-m", options.model], 2)
            print(f"{count:,} frames of 360p: {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
