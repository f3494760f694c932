"""The manual's Python examples run, on a photo and a clip with one face."""

import re
from pathlib import Path

import clips
import pytest
from PIL import Image


@pytest.fixture
def run_page(astronaut, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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
    [("video", "found.mp4"), ("blur", "shareable/a.jpg"), ("crop", "faces/a-1.jpg"), ("explain", "why.html")],
)
def test_a_pages_example_writes_its_file(page, written, run_page):
    run_page(page)
    assert Path(written).stat().st_size


def test_the_recipes_find_the_face(run_page):
    pytest.importorskip("cv2")
    pytest.importorskip("supervision")
    names = run_page("recipes")
    expected = names["faces"].detect("photo.jpg")
    assert [names[edge] for edge in ("left", "top", "right", "bottom")] == pytest.approx(clips.FACE, abs=18)
    assert names["rectangles"][0] == pytest.approx(expected.xywh[0], abs=8)
    assert names["detections"].xyxy == pytest.approx(expected.xyxy, abs=1)
    assert (names["annotated"] != names["scene"]).any()
    assert names["picture"]._repr_png_().startswith(b"\x89PNG")
