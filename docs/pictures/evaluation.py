"""Make the pictures of docs/evaluation.md: drawn signs, on public-domain photos from scikit-image.

python docs/pictures/evaluation.py
"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from skimage import data

import gradet

KINDS = "give way", "no entry", "stop"


def sign(kind: str) -> Image.Image:
    image = Image.new("RGBA", (120, 120))
    pen = ImageDraw.Draw(image)
    if kind == "no entry":
        pen.ellipse((0, 0, 119, 119), "#cc2222", "white", 5)
        pen.rectangle((22, 50, 98, 70), "white")
    elif kind == "stop":
        pen.regular_polygon((60, 60, 64), 8, fill="#cc2222", outline="white", width=5)
        pen.text((60, 60), "STOP", "white", font_size=34, anchor="mm", stroke_width=1)
    else:
        pen.polygon([(0, 0), (119, 0), (60, 119)], "white", "#cc2222", 14)
    return image


def scenes(folder: Path, name: str, photos: list[np.ndarray], count: int, tilt: float) -> Path:
    """Paste two signs on each of some random crops, and return the label file."""
    random, rows = np.random.default_rng(count), ["file,label,left,top,width,height"]
    for number in range(count):
        x, y = random.integers(0, 100, 2)
        scene = Image.fromarray(photos[number // 3 % len(photos)][y : y + 200, x : x + 300]).convert("RGB")
        for column, kind in enumerate((KINDS[number % 3], KINDS[(number + 1) % 3])):
            size, left, top = random.integers((26, 150 * column, 0), (70, 150 * column + 80, 130)).tolist()
            pasted = sign(kind).rotate(random.normal(0, tilt)).resize((size, size))
            scene.paste(pasted, (left, top), pasted)
            rows.append(f"{name}-{number}.png,{kind},{left},{top},{size},{size}")
        scene.save(folder / f"{name}-{number}.png")
    (folder / f"{name}.csv").write_text("\n".join(rows))
    return folder / f"{name}.csv"


with tempfile.TemporaryDirectory() as scratch:
    training = scenes(Path(scratch), "train", [data.camera(), data.chelsea(), data.rocket()], 9, tilt=2)
    test = scenes(Path(scratch), "test", [data.astronaut(), data.coffee(), data.coins()], 150, tilt=30)
    result = gradet.evaluate(gradet.train(training), test)
    print(result)
    result.plot(Path(__file__).with_name("recall.png"))
    result.plot_confusion(Path(__file__).with_name("confusion.png"))
    result.contact_sheet(8).quantize().save(Path(__file__).with_name("mistakes.png"))
