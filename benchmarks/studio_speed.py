"""How long the studio keeps its user waiting, in Chromium, on a folder of many large photos.

The photos are hard links to a few of 12 megapixels, with a sign drawn on each three times. Times are by the clock. All
but the first are taken in the page, from the user's key or mouse to the frame that shows the result.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data
from timing import header, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import studios

WATCH = """(event) => {
  const name = document.querySelector("#sheet").dataset.name;
  const isShown = event === "keydown"
    ? () => document.querySelector("#sheet").dataset.name !== name
    : () => document.querySelector(".proposal");
  window.waited = new Promise((resolve) => addEventListener(event, ({ timeStamp }) => {
    const painted = () => resolve(performance.now() - timeStamp);
    const look = () => (isShown() ? setTimeout(painted) : requestAnimationFrame(look));
    requestAnimationFrame(look);
  }, { once: true, capture: true }));
}"""


def make_photos(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    for number, ground in enumerate((data.coffee(), data.chelsea(), data.rocket(), data.astronaut())):
        photo = Image.fromarray(ground).resize((4000, 3000), Image.Resampling.BICUBIC)
        for box in studios.SIGNS:
            photo.paste(studios.scene(number).crop(box).resize((640, 640)), (10 * box[0], 10 * box[1]))
        grainy = np.asarray(photo) + rng.normal(0, 4, (3000, 4000, 1)).astype(np.float32)
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(folder / f"{number:05}.jpg", quality=92)
    for number in range(4, count):
        (folder / f"{number:05}.jpg").hardlink_to(folder / f"{number % 4:05}.jpg")


def measure(folder: Path, steps: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}

    def step(key: str, what: str) -> None:
        page.wait_for_timeout(1000)  # a look at the picture
        page.wait_for_selector("[data-do=confirm]:enabled")
        page.wait_for_timeout(450)
        during = ", during training" * page.is_visible("#training")
        page.evaluate(WATCH, "keydown")
        page.keyboard.press(key)
        waited = page.evaluate("Promise.race([waited, new Promise((resolve) => setTimeout(resolve, 5000))])")
        times.setdefault(what + during, []).append(waited or 5000)

    with studios.chromium() as browser:
        page, began = browser.new_page(viewport={"width": 1366, "height": 768}), time.perf_counter()
        with studios.command(folder) as (address, _):
            page.goto(address, wait_until="commit")
            page.wait_for_function("() => document.querySelector('#picture img')")
            times["From the command to the first photo"] = [1000 * (time.perf_counter() - began)]
            page.wait_for_timeout(3000)  # reading the hint, and aiming
            page.evaluate(WATCH, "pointerup")
            studios.drag(page, [10 * edge for edge in studios.SIGNS[0]])
            times["From the first box to proposals"] = [page.evaluate("waited")]
            for _ in range(steps):
                step("Enter", "Accept, and the next photo")
            for _ in range(steps // 2):
                step("ArrowRight", "The next in the list")
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=20, help="photos to accept")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        make_photos(Path(scratch), args.photos)
        measured = measure(Path(scratch), args.steps)
    header("Wait", "Times", "Median ms", "Longest ms")
    for what, values in measured.items():
        row([what, len(values), float(statistics.median(values)), float(max(values))])
