"""The manual's Python examples run, on a photo and a clip with one face."""

import inspect
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import clips
import pytest
from PIL import Image
from screens import crop, screen

import gradet


@pytest.fixture
def desktop(monkeypatch):
    """Stands in for pyautogui, on a dark Retina screen that is blank at first."""
    shots, clicks = [Image.new("RGB", (520, 220))], []
    module = SimpleNamespace(
        screenshot=lambda: shots.pop() if shots else Image.fromarray(screen(2, dark=True)),
        size=lambda: (260, 110),
        center=lambda box: (box[0] + box[2] // 2, box[1] + box[3] // 2),
        click=clicks.append,
        clicks=clicks,
        ImageNotFoundException=LookupError,
    )
    monkeypatch.setitem(sys.modules, "pyautogui", module)
    return module


@pytest.fixture
def run_page(astronaut, desktop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(crop("Save")).save("save.png")
    Image.fromarray(screen(1.25)).save("shot.png")
    clips.write(tmp_path / "clip.mp4", clips.walking(astronaut, 3))
    (tmp_path / "photos").mkdir()
    for name in ("photo.jpg", "photos/a.jpg"):
        Image.fromarray(astronaut[:200, :320]).save(name)

    def run(page):
        text, names = (Path(__file__).parents[1] / "docs" / f"{page}.md").read_text("utf-8"), {}
        exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
        return names

    return run


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("video", "found.mp4"),
        ("blur", "shareable/a.jpg"),
        ("crop", "faces/a-1.jpg"),
        ("explain", "why.html"),
        ("templates", "save.gradet"),
    ],
)
def test_a_pages_example_writes_its_file(page, written, run_page):
    run_page(page)
    assert Path(written).stat().st_size


def test_the_recipes_find_the_face_and_the_button(run_page, desktop):
    pytest.importorskip("cv2")
    pytest.importorskip("supervision")
    client = pytest.importorskip("fastapi.testclient").TestClient
    names = run_page("recipes")
    expected, post = names["faces"].detect("photo.jpg"), client(names["app"]).post
    assert post("/detect", files={"picture": Path("photo.jpg").read_bytes()}).json() == expected.to_dict()
    assert post("/detect", files={"picture": b"photo.jpg"}).status_code == 422
    assert [names[edge] for edge in ("left", "top", "right", "bottom")] == pytest.approx(clips.FACE, abs=18)
    assert names["rectangles"][0] == pytest.approx(expected.xywh[0], abs=8)
    assert names["detections"].xyxy == pytest.approx(expected.xyxy, abs=1)
    assert (names["annotated"] != names["scene"]).any()
    assert names["picture"]._repr_png_().startswith(b"\x89PNG")
    assert desktop.clicks == [pytest.approx((44, 58), abs=1)]
    with pytest.raises(LookupError, match="photo is not on the screen"):
        names["locate_on_screen"](gradet.template("photo.jpg"))


@pytest.mark.parametrize("name", [name for name in gradet.__all__ if inspect.isfunction(getattr(gradet, name))])
def test_tools_can_read_each_function_s_signature(name):
    assert inspect.signature(getattr(gradet, name)).parameters
