"""Ratio templates that people write."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradet
from gradet.boxes import overlaps
from gradet.learn.ratio import match_vectors

STEPS = """
size = [12, 8]
threshold = 1

[regions]
a = [0, 0, 6, 4]
b = [6, 0, 6, 4]
c = [6, 4, 6, 4]
d = [0, 4, 6, 4]
left = [-2, 0, 2, 4]
right = [12, 4, 2, 4]
above = [0, -2, 6, 2]
below = [6, 8, 6, 2]

[relations]
"a > b" = 2
"d < a" = 1
"c > b" = 1
"c > d" = 1
"a > left" = 1
"a > above" = 1
"c > right" = 1
"c > below" = 1
"""
BOX = 100, 60, 160, 100


@pytest.fixture
def picture():
    pixels = np.full((200, 300), 120, np.uint8)
    pixels[60:100, 100:160] = np.kron([[200, 40], [40, 200]], np.ones((20, 30)))
    return pixels


def written(folder, text, encoding="utf-8"):
    (folder / "steps.toml").write_bytes(text.encode(encoding))
    return gradet.load(folder / "steps.toml")


def test_a_written_template_detects_with_no_training_and_saves(tmp_path, picture):
    written(tmp_path, STEPS).save(tmp_path / "steps.gradet")
    detector = gradet.load(tmp_path / "steps.gradet")
    for pixels in (picture, picture // 8):
        found = detector.detect(pixels, min_size=45, max_size=52)
        assert found.labels.tolist() == ["steps"]
        assert overlaps(found.xyxy, np.array([BOX]))[0, 0] > 0.5
    assert len(detector.detect(255 - picture, min_size=45, max_size=52)) == 0


def test_the_match_vector_follows_the_file(tmp_path, picture):
    picture[80:100, 100:130] = 250
    vectors = match_vectors(written(tmp_path, STEPS), picture, [BOX, (200, 120, 260, 160)])
    assert vectors.astype(int).tolist() == [[1, 0, 1, 0, 1, 1, 1, 1], [0] * 8]
    assert match_vectors(written(tmp_path, STEPS), picture, np.zeros((0, 4))).shape == (0, 8)


def test_a_file_from_windows_is_the_same_template(tmp_path):
    assert (
        written(tmp_path, STEPS.replace("\n", "\r\n"), "utf-8-sig").model.planes
        == written(tmp_path, STEPS).model.planes
    )


def test_a_template_drawn_on_a_large_picture_is_shrunk(tmp_path):
    text = 'size = [400, 400]\n[regions]\na = [0, 0, 400, 200]\nb = [0, 200, 400, 200]\n[relations]\n"a > b" = 1'
    assert written(tmp_path, text).model.cells[0].box == (16, 16)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"c > d" = 1', '"b > d" = 1\n"d > c" = 1', "no picture can have b > d > c > b"),
        ('"c > d"', '"c > c"', "c > c"),
        ('"c > d"', '"c > e"', "names 'e'"),
        ('"c > d"', '"c d"', "is no relation"),
        ('"c > d"', '"b < c"', "twice"),
        ('"c > d"', "c > d", "line 19"),
        ("= 2", "= 0.5", "whole number"),
        ("[0, 4, 6, 4]", "[0, 4, 6]", r"d must be \[x, y, width, height\]"),
        ("[0, 4, 6, 4]", "[0, 4000, 6, 4]", "must be"),
        ("size = [12, 8]", "", "size must be"),
        ("threshold = 1", "threshold = 80", "from -1 to 1"),
        ("threshold = 1", "treshold = 1", "no setting"),
        ('"c > below" = 1', "margin = 1", "Move it above"),
        ("[relations]", "", "has no relations"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    with pytest.raises(gradet.ModelError, match=f"steps.toml: .*{message}"):
        written(tmp_path, STEPS.replace(old, new))


@given(st.integers(0, len(STEPS)), st.integers(0, 6), st.text('[]"=<>-.,019ab \n', max_size=4))
def test_any_slip_gives_a_template_or_a_model_error(tmp_path_factory, start, length, typed):
    with contextlib.suppress(gradet.ModelError):
        detector = written(tmp_path_factory.mktemp("slip"), STEPS[:start] + typed + STEPS[start + length :])
        assert detector.classes == ("steps",)


def test_the_bundled_template_ranks_a_face_first(astronaut):
    found = gradet.load("face-ratio").detect(astronaut, threshold=0.1)
    assert overlaps(found.xyxy, np.array([[175, 65, 270, 180]]))[0, 0] > 0.5
