"""The pictures of the pages on video, blur, crop and explain, from NASA's public-domain portrait of Eileen Collins.

It needs the `dev` extra, and Chromium on the PATH.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import av
from PIL import Image
from skimage.data import astronaut

import gradet
from gradet.video.reading import open_video

HERE = Path(__file__).parent
PHOTO, FACE = Image.fromarray(astronaut()), (176, 64, 272, 180)
AROUND = 96, 0, 352, 256


def tilted(angle: float) -> Image.Image:
    return PHOTO.rotate(angle, Image.Resampling.BICUBIC, center=(224, 122), fillcolor="#c9c0b8")


def row(pictures: list[Image.Image], name: str) -> None:
    sheet = Image.new("RGB", (sum(picture.width + 8 for picture in pictures) - 8, 256), "white")
    for number, picture in enumerate(pictures):
        sheet.paste(picture, (sum(each.width + 8 for each in pictures[:number]), (256 - picture.height) // 2))
    sheet.save(HERE / name, quality=85)


def tracked(faces: gradet.Detector, scratch: Path) -> list[Image.Image]:
    with av.open(scratch / "clip.mp4", "w") as output:
        stream = output.add_stream("libx264", 25, {"crf": "14"}, width=256, height=256)
        for number in range(19):
            frame = PHOTO.crop((150 - 6 * number, 0, 406 - 6 * number, 256))
            if 10 <= number <= 14:
                frame.paste("#39424e", (95, 0, 200, 256))
            output.mux(stream.encode(av.VideoFrame.from_image(frame)))
        output.mux(stream.encode())
    list(gradet.detect_video(faces, scratch / "clip.mp4", draw=scratch / "drawn.mp4"))
    with open_video(scratch / "drawn.mp4") as video:
        return [Image.fromarray(video.pixels(frame)) for frame in video.frames()][::6]


def screenshot(explanation: object, height: int, scratch: Path) -> Image.Image:
    explanation.save(page := scratch / "page.html")
    quiet = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    window = ["--headless", "--disable-gpu", "--disable-quic", "--hide-scrollbars", f"--window-size=1000,{height}"]
    files = [f"--user-data-dir={scratch / 'browser'}", f"--screenshot={scratch / 'page.png'}", page.as_uri()]
    subprocess.run(["chromium", *quiet, *root, *window, *files], check=True, capture_output=True)
    return Image.open(scratch / "page.png").convert("RGB")


def main() -> None:
    faces, portrait = gradet.load("face"), PHOTO.crop(AROUND)
    row([portrait, *(gradet.blur_image(faces, portrait, style=s) for s in ("blur", "pixelate", "fill"))], "blur.jpg")
    framings = {}, {"size": 200}, {"size": 200, "align": True}, {"size": 200, "preset": "arcface"}
    row([tilted(18).crop(AROUND), *(gradet.crop_image(faces, tilted(18), **each)[0] for each in framings)], "crop.jpg")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        row(tracked(faces, scratch), "video.jpg")
        tilted(150).crop((0, 0, 512, 340)).save(photo := scratch / "tilted.png")
        screenshot(gradet.explain(faces, photo, FACE), 1030, scratch).save(HERE / "explain.jpg", quality=85)
        template = screenshot(gradet.explain(gradet.load("face-ratio")), 1300, scratch)
        template.crop((0, 350, 1000, 1230)).quantize(128).save(HERE / "explain-model.png")


if __name__ == "__main__":
    main()
