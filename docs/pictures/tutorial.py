"""Make the pictures of the README and docs/tutorial.md: python docs/pictures/tutorial.py"""

import contextlib
import re
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import gradet
from gradet.labels import read_labels

here = Path(__file__).resolve().parent
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    exec("\n".join(re.findall(r"```python\n(.*?)```", (here.parent / "tutorial.md").read_text(), re.DOTALL)), {})
    boxes = read_labels("coins.csv").images[0].boxes
    gradet.Detections(boxes, np.ones(12), ["coin"] * 12).draw("top.png").save(here / "tutorial-labels.jpg", quality=90)
    Image.open("found.png").save(here / "tutorial-found.jpg", quality=90)

photo = data.astronaut()[:300, 80:380]
shade = 0.6 + 0.4 * np.tanh(4 * np.sin(np.add.outer(np.arange(300) / 40, np.arange(300) / 22)))
lights = photo, photo / 9, photo * shade[..., None], 195 + photo / 5
faces, views = gradet.load("face"), [light.astype(np.uint8) for light in lights]
Image.fromarray(np.hstack([faces.detect(view).draw(view) for view in views])).save(here / "lights.jpg", quality=88)
