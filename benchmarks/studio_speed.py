"""How long the studio keeps its user waiting, in Chromium, on a folder of many large photos.

The photos are hard links to a few of 12 megapixels, with a sign drawn on each three times. Times are by the clock.
Those of a key or the mouse are taken in the page, up to the frame that shows the result. The CPU time
that the server and the browser use meanwhile, background work included, says more on a machine that is busy.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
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


def cpu_ms() -> float:
    """Of the server and the browser, without the process that trains at a lower priority."""
    own, total = psutil.Process(), 0.0
    for process in own.children(recursive=True):
        with suppress(psutil.Error):
            if process.name() != "node" and "--multiprocessing-fork" not in process.cmdline():
                total += sum(process.cpu_times()[:2])
    return 1000 * total


def measure(folder: Path, steps: int) -> dict[str, list[tuple[float, float]]]:
    times: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def step(key: str, what: str) -> None:
        page.wait_for_timeout(1000)  # a look at the picture
        page.wait_for_selector("[data-do=confirm]:enabled")
        page.wait_for_timeout(450)
        during = ", during training" * page.is_visible("#training")
        page.evaluate(WATCH, "keydown")
        used = cpu_ms()
        page.keyboard.press(key)
        # Enter is refused just after new proposals have come.
        if waited := page.evaluate("Promise.race([waited, new Promise((resolve) => setTimeout(resolve, 10000))])"):
            times[what + during].append((waited, cpu_ms() - used))
        else:
            times["Refused, or over ten seconds"].append((10_000, cpu_ms() - used))

    with studios.chromium() as browser:
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.wait_for_timeout(3000)  # the browser's own start
        used, began = cpu_ms(), time.perf_counter()
        with studios.command(folder) as (address, _):
            page.goto(address, wait_until="commit")
            page.wait_for_function("() => document.querySelector('#picture img')")
            times["From the command to the first photo"].append((1000 * (time.perf_counter() - began), cpu_ms() - used))
            used, began = cpu_ms(), time.perf_counter()
            while not page.request.get(f"{address}api/teach/status").json()["ready"]:
                page.wait_for_timeout(200)
            times["Then, loading the kernels"].append((1000 * (time.perf_counter() - began), cpu_ms() - used))
            page.evaluate(WATCH, "pointerup")
            page.mouse.move(*studios.on_screen(page, *(10 * edge for edge in studios.SIGNS[0][:2])))
            page.mouse.down()
            page.mouse.move(*studios.on_screen(page, *(10 * edge for edge in studios.SIGNS[0][2:])))
            used = cpu_ms()
            page.mouse.up()
            times["From the first box to proposals"].append((page.evaluate("waited"), cpu_ms() - used))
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
    header("Wait", "Times", "Median ms", "Longest ms", "Median CPU ms", "Most CPU ms")
    for what, values in measured.items():
        clock, cpu = np.array(values, float).T
        row([what, len(values), np.median(clock), clock.max(), np.median(cpu), cpu.max()])
