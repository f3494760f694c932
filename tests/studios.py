"""A studio to test: drawn scenes, the server, and a browser that works the page as a user does."""

import json
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
FLAGS += ["--disable-background-networking", "--disable-component-update"]
SIGNS = [[40, 50, 104, 114], [200, 120, 264, 184], [300, 30, 364, 94]]
_TOP_ROW = [(22, 34, 68, 75), (81, 39, 121, 75), (131, 28, 180, 74), (192, 29, 240, 74), (255, 33, 298, 73)]
_SECOND_ROW = [(24, 104, 67, 146), (84, 107, 122, 145), (133, 110, 174, 145), (185, 105, 227, 145), (245, 95, 297, 144)]
COINS = [  # in the top half of the tutorial's first picture, which is mirrored
    (384 - right, top, 384 - left, bottom)
    for left, top, right, bottom in (*_TOP_ROW, (305, 15, 365, 73), *_SECOND_ROW, (317, 105, 357, 145))
]


def scene(seed=0, signs=SIGNS):
    """A picture of 400 by 240 pixels, with the same sign in each of some boxes."""
    ground = np.random.default_rng(seed).integers(110, 170, (6, 10, 3), np.uint8)
    picture = Image.fromarray(ground).resize((400, 240), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture)
    for left, top, right, bottom in signs:
        draw.ellipse((left + 2, top + 2, right - 2, bottom - 2), (250, 250, 250), (190, 20, 20), 7)
        draw.polygon([(left + 32, top + 14), (left + 48, top + 42), (left + 16, top + 42)], (20, 20, 30))
    return picture


def tutorial_steps():
    return re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/tutorial.md").read_text("utf-8"), re.DOTALL
    )


def follow_tutorial():
    """Run its code in this folder, labelling the top half of a picture in between. Returns the code's names."""
    from gradet.labels.entries import ANY_CLASS, Box
    from gradet.studio.edits import Edit
    from gradet.studio.folder import Folder
    from gradet.studio.store import Store

    (first, *others), names = tutorial_steps(), {}
    exec(first, names)
    boxes = (*(Box(xyxy, "coin") for xyxy in COINS), Box((0, 152, 384, 303), ANY_CLASS, ignored=True))
    Store(Folder(Path("coins"))).apply([Edit("tray-1.png", boxes, confirmed=True)])
    exec("\n".join(others), names)
    return names


def box(xyxy, label="sign", **more):
    return {"xyxy": list(xyxy), "label": label, "ignored": False, **more}


def stored(folder, name, shelf="labels"):
    """The class and edges of each shape in a picture's file, or None if it has none."""
    path = Path(folder, "gradet-studio", shelf, f"{name}.json")
    shapes = json.loads(path.read_text())["shapes"] if path.exists() else None
    return shapes and [(shape["label"], np.ravel(shape["points"]).tolist()) for shape in shapes]


@contextmanager
def command(folder, port=0):
    """Run `gradet studio`. Yields its address and its process."""
    words = [sys.executable, "-m", "gradet", "studio", str(folder), "--no-browser", "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()


def fetch(url, body=None, **headers):
    """The status, body and headers of an answer."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, body, headers), timeout=120)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read(), response.headers


def call_address(address, call, **given):
    return f"{address}api/{call}?with={urllib.parse.quote(json.dumps(given))}"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        yield browser


def on_screen(page, x, y):
    """Where a pixel of the open picture is."""
    width = page.evaluate("async () => (await import('./js/state.js')).state.picture.width")
    sheet = page.locator("#sheet").bounding_box()
    return sheet["x"] + x * sheet["width"] / width, sheet["y"] + y * sheet["width"] / width


def drag(page, xyxy):
    """Drag the mouse from one pixel of the picture to another."""
    page.locator("#sheet").wait_for()
    start, end = on_screen(page, *xyxy[:2]), on_screen(page, *xyxy[2:])
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()
