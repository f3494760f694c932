import json
from dataclasses import dataclass

import numpy as np
import pytest
from fakes import Rectangles, picture
from PIL import Image

import gradet
from gradet.cli import run
from gradet.detections import Detections


@pytest.fixture
def photo(tmp_path):
    return picture(tmp_path / "in" / "a.png", red=(20, 10, 30, 30), blue=(54, 0, 64, 10))


def red_box(crop):
    return Image.fromarray(np.asarray(crop)[..., 0] > 127).getbbox()


def test_a_crop_has_its_margin_and_ends_at_the_edge(photo):
    red, blue = gradet.crop_image(Rectangles(), photo, margin=0.5)
    assert (red.size, red_box(red), blue.size) == ((20, 40), (5, 10, 15, 30), (15, 15))


@pytest.mark.parametrize(("size", "box"), [(80, (30, 20, 50, 60)), ((20, 80), (5, 30, 15, 50)), (8, (3, 2, 5, 6))])
def test_a_size_never_stretches(size, box, photo):
    crops = gradet.crop_image(Rectangles(), photo, margin=0.5, size=size)
    assert {crop.size for crop in crops} == {tuple(np.resize(size, 2))} and red_box(crops[0]) == box


@dataclass
class Tilted:
    """A face whose eyes lean by 30° anticlockwise, found at `angle`."""

    angle: float
    keypoint_names: tuple

    def detect(self, image):
        eyes = {"left_eye": (50 - 17.32, 60), "right_eye": (50 + 17.32, 40), "nose": (0, 0)}
        return Detections([(20, 20, 80, 80)], [1], ["a"], [[eyes[n] for n in self.keypoint_names]], [self.angle])


@pytest.mark.parametrize(
    ("angle", "names"), [(0, ("left_eye", "right_eye")), (10, ("right_eye", "nose", "left_eye")), (30, ())]
)
def test_aligned_and_turned_crops_are_level(angle, names):
    level = Image.new("RGB", (100, 100))
    level.paste("red", (30, 30, 70, 50))
    (crop,) = gradet.crop_image(Tilted(angle, names), level.rotate(30), margin=0, align=bool(names))
    assert red_box(crop) == pytest.approx((10, 10, 50, 30), abs=1)


@dataclass
class Dots:
    """A face whose eyes are red and green and whose mouth is blue."""

    keypoint_names: tuple

    def detect(self, image):
        points = dict(zip(("eye_a", "eye_b", "mouth"), dots(image) + 0.5, strict=True))
        return Detections([(0, 0, 9, 9)], [1], ["a"], [[points[name] for name in self.keypoint_names]])


def dots(image):
    """Where each colour is, in the convention of recognisers: (0, 0) is the middle of the first pixel."""
    weights = np.asarray(image, float)
    return np.einsum("yxc,ayx->ca", weights, np.indices(weights.shape[:2])[::-1]) / weights.sum((0, 1))[:, None]


@pytest.mark.parametrize("names", [("eye_a", "eye_b", "mouth"), ("mouth", "eye_b", "eye_a")])
@pytest.mark.parametrize(("angle", "size", "zoom", "shift"), [(0, None, 1, 0), (25, 224, 2, 0), (160, (96, 112), 1, 8)])
def test_the_arcface_preset_puts_eyes_and_mouth_in_their_places(names, angle, size, zoom, shift):
    face = Image.new("RGB", (400, 400))
    for colour, (x, y) in {"red": (147, 160), "lime": (253, 160), "blue": (200, 282)}.items():
        face.paste(colour, (x - 6, y - 6, x + 6, y + 6))
    (crop,) = gradet.crop_image(Dots(names), face.rotate(angle), preset="arcface", size=size)
    assert crop.size == tuple(np.resize(size or 112, 2))
    wanted = (np.array([(38.3, 51.7), (73.5, 51.5), (56.1, 92.3)]) + 0.5 - (shift, 0)) * zoom - 0.5
    assert dots(crop) == pytest.approx(wanted, abs=0.25 * zoom)


def test_crops_of_like_named_files_stay_apart_and_replace_nothing(photo, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(gradet, "load", lambda model: Rectangles())
    monkeypatch.chdir(tmp_path)
    for name in ("a.jpg", "b/a.png", "b/a-2.jpg"):
        picture(tmp_path / "in" / name, red=(0, 0, 9, 9))
    assert run(["crop", "in", "-o", "out", "--size", "12x16"]) == 0
    crops = [crop for line in capsys.readouterr().out.splitlines() for crop in json.loads(line)["crops"]]
    assert crops == [f"out/{name}.jpg" for name in ("a.jpg-1", "a.png-1", "a.png-2", "b/a-2-1", "b/a-1")]
    assert {Image.open(crop).size for crop in crops} == {(12, 16)}
    refused = {
        "in -o in": "overwrite an input",
        "in/b/a.png -o in/b": "--overwrite",
        "in -o new --align": "eye",
        "in -o new --preset arcface": "mouth",
        "in -o new --preset arcface --margin 0.5": "margin",
        "in -o new --size big": "96x112",
        "in -o new --size 0": "whole numbers",
    }
    for line, message in refused.items():
        assert run(["crop", *line.split()]) == 1
        assert message in capsys.readouterr().err
