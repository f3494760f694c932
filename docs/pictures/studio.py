"""Make the pictures of the studio, which needs Chromium: python docs/pictures/studio.py"""

import contextlib
import sys
import tempfile
from pathlib import Path

from PIL import Image
from skimage import data

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
import studios

here = Path(__file__).resolve().parent
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), studios.chromium() as browser:
    page = browser.new_page(viewport={"width": 1280, "height": 760}, device_scale_factor=1.25)
    page.set_default_timeout(240_000)
    exec(studios.tutorial_steps()[0], {})
    with studios.command("coins") as (address, _):
        page.goto(address)
        page.get_by_label("A new class's name").fill("coin")
        page.keyboard.press("Enter")
        page.wait_for_selector("#classes li")
        for box in studios.COINS[1:3]:
            studios.drag(page, box)
        page.wait_for_selector(".proposal")
        page.mouse.move(0, 0)
        page.wait_for_timeout(3000)
        page.screenshot(path=here / "studio.jpg", quality=85)

    Path("holiday").mkdir()
    for name in ("astronaut", "camera", "chelsea", "coffee", "rocket"):
        Image.fromarray(getattr(data, name)()).save(f"holiday/{name}.jpg", quality=95)
    with studios.command("holiday") as (address, _):
        page.emulate_media(color_scheme="dark")
        page.goto(address)
        page.get_by_role("tab", name="Blur").click()
        page.get_by_text("5 pictures searched").wait_for()
        page.wait_for_selector("#searching", state="hidden")
        page.click("#rows button[title='astronaut.jpg']")
        page.wait_for_selector(".box.sure")
        studios.drag(page, (272, 328, 336, 382))
        page.mouse.click(*studios.on_screen(page, 225, 120))
        page.wait_for_timeout(3000)
        page.screenshot(path=here / "studio-blur.jpg", quality=85)
