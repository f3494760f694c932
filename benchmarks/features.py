"""Every feature on one small and one large photo, through Python and as a whole command, beside a baseline."""

import argparse
import io
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import peers
from batch import mosaics
from PIL import Image
from timing import GRADET, best_seconds, header, row, run

import gradet
from gradet.images import find_images, read_image


def main(data: Path, scratch: Path) -> None:
    faces, yunet = gradet.load("face"), peers.yunet(data / "peers")
    photos, out = find_images(data / "fddb-dev" / "images"), scratch / "out"

    def decoded(path: Path) -> np.ndarray:
        return np.asarray(Image.open(path).convert("RGB"))

    def resaved(path: Path) -> None:
        image = decoded(path)
        yunet(image)
        Image.fromarray(image).save(io.BytesIO(), "JPEG", quality=95)

    def four_turns(path: Path) -> None:
        image = decoded(path)
        for quarters in range(4):
            yunet(np.rot90(image, quarters))

    def afresh(command: list) -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        run(*GRADET, *command)

    def line(name: str, call, command: list, baseline, about: str) -> None:
        times = best_seconds(*filter(None, (call, baseline)), seconds=0.2, least=1)
        whole = best_seconds(partial(afresh, command), seconds=0, least=1)[0] if command else ""
        row([name, 1e3 * times[0], whole, *([1e3 * times[1], times[1] / times[0]] if baseline else ["", ""]), about])

    header("Job", "Python, ms", "Command, s", "Baseline, ms", "Baseline over Python", "The baseline")
    for size, path in (("small", photos[0]), ("12 MP", mosaics(photos, 1, scratch)[0])):
        image, plain = read_image(path), lambda path=path: yunet(decoded(path))
        view, one = image[..., ::-1], partial(faces.detect, threads=1)
        line(f"Detect, {size} array", partial(one, image), [], partial(yunet, image), "YuNet")
        line(f"Detect, {size} BGR view", partial(one, view), [], partial(yunet, view), "YuNet")
        line(f"Detect, {size} file", partial(one, path), ["detect", path], plain, "Pillow, YuNet")
        turned = partial(one, path, rotation=180), ["detect", path, "--rotation", 180]
        line(f"Any angle, {size} file", *turned, partial(four_turns, path), "the same, at four quarter turns")
        line(
            f"Crop, {size} file",
            partial(gradet.crop_image, faces, path),
            ["crop", path, "-o", out / "c"],
            plain,
            "Pillow, YuNet",
        )
        blur = (
            partial(gradet.blur_file, faces, path, scratch / "blurred.jpg", overwrite=True),
            ["blur", path, "-o", out / "b"],
        )
        line(f"Blur, {size} file", *blur, partial(resaved, path), "the same, upright only, and saving")
        explain = partial(gradet.explain, faces, path), ["explain", path, "-o", out / "page.html"]
        line(f"Explain, {size} file", *explain, None, "none")

    labels = data / "fddb-dev" / "annotations.json"
    evaluate = partial(gradet.evaluate, faces, labels), ["evaluate", labels]
    line(f"Evaluate, {len(photos)} photos", *evaluate, lambda: [yunet(decoded(p)) for p in photos], "Pillow, YuNet")
    labels = data / "few-shot" / "speed-limits" / "train.json"
    line(
        "Train, ten examples",
        partial(gradet.train, labels),
        ["train", labels, "-o", out / "m.gradet"],
        None,
        "see above",
    )

    commands = [*GRADET, "detect", photos[0]], [sys.executable, "-c", "import numba, PIL.Image"]
    ours, imports = best_seconds(*(partial(run, *command) for command in commands), least=6)
    print(f"\n`gradet detect` on one photo takes {ours / imports:.2f} times as long as importing Numba and Pillow.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with fddb-dev, few-shot and peers")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args().data, Path(folder))
