"""The studio from end to end, in Chromium."""

import json
import re
import shlex
from contextlib import ExitStack
from urllib.parse import urlsplit

import numpy as np
import pytest
import studios
from PIL import Image
from studios import SIGNS, drag, on_screen, stored

from gradet.cli import run

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.skipif(not studios.CHROMIUM, reason="needs chromium on the PATH")
PATIENCE = 240_000  # ms; kernels may have to be compiled
PLAIN = [120, 150, 180, 210]  # holds no sign


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with studios.chromium() as browser:
        yield browser


@pytest.fixture
def start(browser):
    """Starts a studio and opens its page. No page may raise an error, or ask for anything but its own address."""
    with ExitStack() as stack:
        context = stack.enter_context(browser.new_context(viewport={"width": 1280, "height": 720}, has_touch=True))
        context.set_default_timeout(PATIENCE)
        faults = []
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("request", lambda r: re.match(r"(blob:)?http://127\.0\.0\.1:", r.url) or faults.append(r.url))

        def start(folder, port=0):
            address, process = stack.enter_context(studios.command(folder, port))
            page = context.new_page()
            page.goto(address)
            page.locator("#sheet:visible, #message:visible").wait_for()
            page.server = process
            return page

        yield start
        assert not faults


def saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")


def drafted(page, folder, name="a.png"):
    """The picture's boxes on disk, to the nearest pixel, without rejected proposals."""
    saved(page)
    shapes = stored(folder, name, "drafts") or []
    return [(label, np.rint(edges).tolist()) for label, edges in shapes if label != "_background_"]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_from_the_first_box_to_a_model_and_its_code(start, photos, capsys):
    before, page = {path: path.read_bytes() for path in photos.iterdir()}, start(photos)
    expect(page.locator("#hint")).to_contain_text("Drag a box")
    press(page, "Enter")  # confirms nothing, as nothing is drawn
    drag(page, SIGNS[0])
    expect(page.locator(".box.proposal")).to_have_count(2)
    assert drafted(page, photos) == [("object", SIGNS[0])]
    page.locator(".box.proposal button").first.click()
    expect(page.locator("#confirm")).to_have_text("Accept 1 and next")
    press(page, "Control+z")
    page.wait_for_timeout(500)  # proposals are accepted only once they can have been seen
    press(page, "Enter")
    expect(page.locator("#name")).not_to_have_text("a.png")
    expect(page.locator("#source")).to_contain_text("model of 3 examples")
    assert len(stored(photos, "a.png")) == 3 and stored(photos, "a.png", "drafts") is None

    page.locator("#threshold").fill("0.6")
    expect(page.locator(".box.proposal")).to_have_count(3)
    page.wait_for_timeout(1500)
    press(page, "Enter")
    expect(page.locator("#quality")).to_contain_text("100%of objects found")
    press(page, "b", "w")
    expect(page.frame_locator("#why iframe").locator(".verdict")).to_contain_text(re.compile("Rejected|Found|window"))
    press(page, "Escape")

    page.get_by_role("button", name="Save model and labels").click()
    page.get_by_role("button", name="Save labels").click()
    expect(page.locator("#job-labels pre")).to_contain_text("coco.json")
    assert len(json.loads((photos / "gradet-studio/export/coco.json").read_text())["annotations"]) == 6
    page.get_by_role("button", name="Train and save").click()
    exec(page.locator("#job-model .code pre").inner_text(), {})
    assert capsys.readouterr().out.count("object") == 3
    assert {path: path.read_bytes() for path in before} == before


def test_boxes_are_edited_with_mouse_keyboard_and_touch(start, photos):
    page = start(photos)
    drag(page, PLAIN)
    drag(page, [150, 180, 140, 170])
    assert drafted(page, photos) == [("object", [110, 140, 170, 200])]
    drag(page, [170, 200, 190, 220])
    assert drafted(page, photos) == [("object", [110, 140, 190, 220])]
    press(page, "Alt+ArrowLeft", "Alt+Shift+ArrowUp")
    ((_, (left, top, right, bottom)),) = drafted(page, photos)
    assert left < 110 and right - left == 80 and top == 140 and bottom < 220
    press(page, "Control+z")
    assert drafted(page, photos) == [("object", [110, 140, 190, 220])]
    page.mouse.click(*on_screen(page, 150, 180))
    press(page, "Delete")
    assert drafted(page, photos) == []
    press(page, "Control+z", "Control+z", "Control+Shift+z", "Control+Shift+z")
    assert drafted(page, photos) == []

    session = page.context.new_cdp_session(page)

    def touch(*steps):
        for kind, points in zip(("touchStart", "touchMove", "touchEnd"), (*steps, []), strict=True):
            fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})

    fitted = page.locator("#sheet").bounding_box()
    touch([(560, 380), (640, 380)], [(540, 380), (660, 380)])
    expect(page.locator("#sheet")).to_have_css("width", re.compile(f"^{1.5 * fitted['width']:.0f}"))
    press(page, "i")
    touch([on_screen(page, *PLAIN[:2])], [on_screen(page, *PLAIN[2:])])
    expect(page.locator(".box.region")).to_have_count(1)
    assert drafted(page, photos) == [("__ignore__", PLAIN)]
    press(page, "0", "h")
    drag(page, [100, 100, 150, 100])
    assert page.locator("#sheet").bounding_box()["x"] == pytest.approx(fitted["x"] + fitted["width"] / 8, abs=1)
    press(page, "n")
    expect(page.locator("#progress")).to_have_text("1 of 4 confirmed")
    assert [label for label, _ in stored(photos, "a.png")] == ["__ignore__"]


def test_classes_are_added_renamed_and_removed_and_names_stay_text(start, photos):
    markup = "<img src=x onerror=alert(1)>"
    (photos / "a.png").rename(photos / (name := f"{markup}.png"))
    page = start(photos)
    drag(page, PLAIN)
    page.get_by_label("Rename object").click()
    page.keyboard.type(f"{markup}\n")
    expect(page.locator("#classes .choose span")).to_have_text([markup])
    expect(page.locator(".box.label")).to_have_text(markup)
    assert page.inner_text("#name") == name and not page.locator("img[src=x]").count()
    for wanted in ("ignore", "tree"):
        page.get_by_label("A new class's name").fill(wanted)
        press(page, "Enter")
        expect(page.locator("#class-error")).to_have_text(re.compile("another name" if wanted == "ignore" else "^$"))
    expect(page.locator("#classes .active span")).to_have_text("tree")
    page.mouse.click(*on_screen(page, 150, 180))
    press(page, "2")
    assert drafted(page, photos, name) == [("tree", PLAIN)]
    page.get_by_label("Remove tree").click()
    expect(page.locator("#classes li")).to_have_count(1)
    assert drafted(page, photos, name) == []
    press(page, "Control+z")
    expect(page.locator("#classes li")).to_have_count(2)
    assert drafted(page, photos, name) == [("tree", PLAIN)]


def test_no_edit_is_lost_to_a_failed_save_a_second_tab_or_a_kill(start, photos):
    page, boxes = start(photos), [[left, 200, left + 30, 230] for left in (10, 60, 110)]
    (photos / "gradet-studio").write_text("in the way")
    drag(page, boxes[0])
    expect(page.locator("#trouble")).to_contain_text("1 edit is not saved")
    (photos / "gradet-studio").unlink()
    expect(page.locator("#trouble")).to_be_hidden()
    second = page.context.new_page()
    second.goto(page.url)
    drag(second, boxes[1])
    expect(page.locator(".box.label")).to_have_count(2)
    second.close()

    page.server.kill()
    page.server.wait()
    drag(page, boxes[2])
    expect(page.locator("#trouble")).to_contain_text("The studio has stopped. 1 edit is not saved")
    port = urlsplit(page.url).port
    page.close()
    assert drafted(start(photos, port), photos) == [("object", xyxy) for xyxy in boxes]


def test_an_empty_folder_an_unreadable_picture_and_a_failed_training_are_explained(start, tmp_path):
    page = start(tmp_path)
    expect(page.locator("#message")).to_contain_text("no pictures here")
    (tmp_path / "a.jpg").write_text("no picture")
    (tmp_path / "torn.json").write_text("{")
    studios.scene().save(tmp_path / "b.png")
    page.get_by_role("button", name="Look again").click()
    expect(page.locator("#message")).to_contain_text("a.jpg is not a picture")
    page.get_by_text("1 thing was left out").click()
    expect(page.get_by_text("torn.json is malformed")).to_be_visible()
    page.get_by_role("button", name="Skip it").click()
    expect(page.locator("#sheet")).to_be_visible()
    outside = {"picture": "b.png", "add": [studios.box([900, 900, 950, 950])], "confirmed": True}
    page.request.post(page.url.partition("#")[0] + "api/change", data={"id": "1", "tab": "teach", "edits": [outside]})
    expect(page.locator("#failure")).to_contain_text("Training failed: the labels hold no usable box")
    drag(page, PLAIN)
    saved(page)
    assert len(stored(tmp_path, "b.png")) == 2


def test_blur_is_corrected_and_the_command_repeats_it(start, tmp_path, astronaut):
    (folder := tmp_path / "photos").mkdir()
    pixels = np.hstack([astronaut[:240, 120:330]] * 2)
    pixels[185:] = 128  # the collar gets doubtful covers, which would put this picture first
    Image.fromarray(pixels).save(folder / "two.png")
    studios.scene().save(folder / "without.png")
    page = start(folder)
    page.get_by_role("tab", name="Blur").click()
    expect(page.locator("#searched")).to_contain_text(re.compile("^2 pictures"))
    expect(page.locator("#rows button[title='without.png']")).to_have_css("top", "0px")
    page.locator("#rows button[title='two.png']").click()
    expect(page.locator(".box.sure")).to_have_count(2)
    page.mouse.click(*on_screen(page, 105, 120))
    page.get_by_role("button", name="Keep this person").click()
    expect(page.locator(".box.sure")).to_have_count(1)
    drag(page, [5, 205, 40, 235])
    page.get_by_label("Style").select_option("fill")
    press(page, "Enter")
    expect(page.locator("#progress")).to_have_text("1 of 2 checked")
    page.get_by_role("button", name="Write copies").click()
    page.get_by_role("button", name="Write the copies").click()
    words = shlex.split(page.locator("#job-copies pre").inner_text().replace("\\\n", ""))

    copy = np.asarray(Image.open(folder / "gradet-studio" / "blurred" / "two.png"))
    assert (copy[100:140, 85:125] == pixels[100:140, 85:125]).all()
    assert not copy[100:140, 295:335].any() and not copy[207:233, 7:38].any()
    words[words.index("--output") + 1] = str(tmp_path / "again")
    assert run(words[1:]) == 0
    assert sorted(path.name for path in (tmp_path / "again").glob("*.png")) == ["two.png", "without.png"]
    assert (np.asarray(Image.open(tmp_path / "again" / "two.png")) == copy).all()


def test_it_fits_laptops_and_tablets_in_light_and_dark(start, photos):
    page, colours = start(photos), set()
    for scheme, width, height in (("light", 1366, 768), ("dark", 1024, 768), ("light", 768, 1024)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": height})
        for selector in ("#open-save", "[data-do=confirm]", "[data-do=fit]", "#threshold", "#sheet"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2
