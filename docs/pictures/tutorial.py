"""Make the pictures of the README and docs/tutorial.md: python docs/pictures/tutorial.py"""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import gradet

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
from studios import follow_tutorial

here = Path(__file__).resolve().parent
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    follow_tutorial()
    Image.open("found.png").save(here / "tutorial-found.jpg", quality=90)

photo = data.astronaut()[:300, 80:380]
shade = 0.6 + 0.4 * np.tanh(4 * np.sin(np.add.outer(np.arange(300) / 40, np.arange(300) / 22)))
lights = photo, photo / 9, photo * shade[..., None], 195 + photo / 5
faces, views = gradet.load("face"), [light.astype(np.uint8) for light in lights]
Image.fromarray(np.hstack([faces.detect(view).draw(view) for view in views])).save(here / "lights.jpg", quality=88)
