import json
from pathlib import Path

import clips
import numpy as np
import pytest
from PIL import Image
from screens import BOXES, crop, screen

from gradet.cli import run


@pytest.fixture(autouse=True)
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shots").mkdir()
    for name in ("left", "Save"):
        Image.fromarray(crop(name)).save(f"{name}.png")
    Image.fromarray(screen(1.5)).save("shots/light.png")
    Image.fromarray(screen(1.5, dark=True)).save("shots/dark.png")
    Image.new("RGB", (30, 30)).save("plain.png")


def printed(capsys, line):
    assert run(line.split()) == 0
    return [json.loads(line)["detections"] for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize(
    ("options", "dark", "light"),
    [
        ("--template left.png", [], ["left"]),
        ("-t left.png --mirrored", [], ["left", "right"]),
        ("-t left.png -t Save.png --inverted", ["Save", "left"], ["Save", "left"]),
    ],
)
def test_templates_are_found_in_a_batch(options, dark, light, capsys):
    for found, names in zip(printed(capsys, f"detect {options} shots"), (dark, light), strict=True):
        boxes = np.array(sorted(each["xyxy"] for each in found)) / 1.5
        assert np.array(sorted(boxes.round().tolist())) == pytest.approx(np.array(sorted(map(BOXES.get, names))), abs=1)
        assert sorted(each["label"] for each in found) == [name.replace("right", "left") for name in names]


def test_a_template_is_tracked_through_a_video(capsys):
    clips.write(Path("clip.mp4"), [np.roll(screen(2), 4 * n, axis=1) for n in range(4)])
    frames = printed(capsys, "detect clip.mp4 -t Save.png")
    assert [np.mean(found["xyxy"][::2]) for (found,) in frames] == pytest.approx([88, 92, 96, 100], abs=0.5)
    assert len({found["track"] for (found,) in frames}) == 1


def test_the_same_template_is_the_same_job_and_another_is_not():
    line = "detect shots --output found.csv --draw found -t {}.png"
    assert [run(line.format(name).split()) for name in ("left", "left", "Save")] == [0, 0, 1]


def test_explain_takes_a_template(capsys):
    pytest.importorskip("jinja2")
    assert run(["explain", "shots/light.png", "-t", "Save.png", "--box", "12,66,120,108", "-o", "why.html"]) == 0
    assert capsys.readouterr().out.startswith("Found")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-t left.png -m face", "only one"),
        ("--inverted", "for a --template"),
        ("-t gone.png", "gone.png"),
        ("-t plain.png", "plain.png is too plain"),
        ("-t left.png --output left.png --overwrite", "overwrite an input"),
        ("-t left.png --draw . --overwrite", "overwrite the template"),
    ],
)
def test_bad_use_is_explained(options, message, capsys):
    assert run(["detect", "shots", *options.split()]) == 1
    assert message in capsys.readouterr().err
