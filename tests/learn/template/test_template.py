import io
import json
import pickle
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors
import skimage.data
from PIL import Image, ImageDraw, ImageFilter
from screens import ARROW, BOXES, crop, screen

import gradet

COINS = {  # rows of centres in scikit-image's picture
    52: (44, 100, 155, 215, 277, 335),
    124: (45, 102, 154, 205, 271, 336),
    195: (44, 102, 154, 212, 274, 347),
    263: (46, 114, 172, 244, 301, 358),
}


def assert_boxes(found, names, zoom=1.0, within=1.0):
    expected = np.array(sorted(BOXES[name] for name in names)).reshape(-1, 4) * zoom
    assert found.xyxy[found.xyxy[:, 0].argsort()] == pytest.approx(expected, abs=within * max(zoom, 1))


@pytest.mark.parametrize("zoom", [0.7, 0.85, 1, 1.25, 3])
@pytest.mark.parametrize("name", ["left", "green", "Save", "Sale"])
def test_a_crop_is_found_at_any_zoom_and_its_lookalikes_are_not(name, zoom):
    assert_boxes(gradet.template(crop(name)).detect(screen(zoom)), [name], zoom)


def test_an_exact_copy_is_placed_to_a_tenth_of_a_pixel():
    found = gradet.template(crop("Save")).detect(screen())
    assert_boxes(found, ["Save"], within=0.1)
    assert found.scores[0] > 0.99


@pytest.mark.parametrize("name", ["left", "green"])
def test_inverted_finds_light_for_dark_and_keeps_hues(name):
    assert_boxes(gradet.template(crop(name), inverted=True).detect(screen(1.5, dark=True)), [name], 1.5)
    assert not len(gradet.template(crop(name)).detect(screen(1.5, dark=True)))


def test_mirrored_finds_both_ways():
    assert_boxes(gradet.template(crop("left"), mirrored=True).detect(screen(1.3)), ["left", "right"], 1.3)


def test_colour_does_not_count_where_either_picture_has_none():
    grey = Image.fromarray(screen()).convert("L")
    assert_boxes(gradet.template(crop("green")).detect(grey), ["green", "red"])
    assert_boxes(gradet.template(grey.crop(BOXES["green"])).detect(screen()), ["green", "red"])


def test_several_pictures_are_classes_named_by_key_file_or_place(tmp_path):
    found = gradet.template({name: crop(name) for name in BOXES}).detect(screen(1.2))
    assert sorted(found.labels) == sorted(BOXES)
    for each in found:
        assert each.xyxy == pytest.approx(np.multiply(BOXES[each.label], 1.2), abs=1.2)
    Image.fromarray(crop("Save")).save(tmp_path / "save.png")
    assert gradet.template([tmp_path / "save.png", crop("red")]).classes == ("save", "template 2")


@pytest.mark.parametrize("angle", [-25, 70, 180])
def test_rotation_finds_the_angle(angle, astronaut):
    turned = Image.fromarray(astronaut[20:220, 120:320]).rotate(angle, Image.Resampling.BICUBIC)
    (found,) = gradet.template(astronaut[90:150, 190:250]).detect(turned, rotation=180)
    assert (found.angle - angle + 180) % 360 - 180 == pytest.approx(0, abs=0.5)
    assert found.xyxy == pytest.approx([70, 70, 130, 130], abs=0.5)


def test_a_photo_is_found_in_dim_uneven_light_with_noise_and_jpeg(astronaut):
    light = np.linspace(0.3, 0.8, 512)[:, None] * np.ones((512, 1, 1))
    noisy = astronaut * light + np.random.default_rng(0).normal(0, 4, astronaut.shape)
    Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=50)
    (found,) = gradet.template(astronaut[80:170, 180:270]).detect(file.getvalue())
    assert found.xyxy == pytest.approx([180, 80, 270, 170], abs=0.5)


@pytest.mark.parametrize("name", ["left", "Save"])
def test_a_soft_screen_is_matched_as_a_sharp_one(name):
    soft = Image.fromarray(screen()).filter(ImageFilter.GaussianBlur(0.8))
    assert_boxes(gradet.template(crop(name)).detect(soft), [name])


def test_a_photo_is_found_out_of_focus(astronaut):
    soft = Image.fromarray(astronaut).filter(ImageFilter.GaussianBlur(1.5))
    (found,) = gradet.template(astronaut[90:154, 190:254]).detect(soft)
    assert found.xyxy == pytest.approx([190, 90, 254, 154], abs=0.5)


def test_a_patch_of_a_photo_is_not_found_tiny_in_another(astronaut):
    tissue = skimage.data.immunohistochemistry()
    patches = [tissue[y : y + 64, x : x + 64] for y in range(32, 448, 96) for x in range(32, 448, 96)]
    assert not len(gradet.template(patches).detect(astronaut))


def icon(size, sprite):
    """An arrow, alone or on a disc. What is transparent hides noise."""
    image = Image.new("RGBA", (128, 128))
    if sprite:
        ImageDraw.Draw(image).circle((64, 64), 62, "#204090")
    ImageDraw.Draw(image).polygon(
        (64 + ARROW * (6 if sprite else 9)).ravel().tolist(), "#ffe080" if sprite else "black"
    )
    pixels = np.array(image.resize((size, size), Image.Resampling.LANCZOS))
    hidden = pixels[..., 3] == 0
    pixels[hidden, :3] = np.random.default_rng(0).integers(0, 256, (hidden.sum(), 3))
    return Image.fromarray(pixels)


@pytest.mark.parametrize("size", [12, 32, 50])
@pytest.mark.parametrize("sprite", [False, True])
def test_a_transparent_icon_is_found_on_any_background(sprite, size, astronaut):
    detector, shown = gradet.template(icon(64, sprite)), icon(size, sprite)
    noise = np.random.default_rng(0).integers(120, 256, (100, 100, 3), np.uint8)
    for pixels in (np.full_like(noise, 255), noise, astronaut[330:430, 130:230] // 2 + 120):
        scene = Image.fromarray(pixels)
        scene.paste(shown, (20, 30), shown)
        assert detector.detect(scene).xyxy == pytest.approx(np.array([[20, 30, 20 + size, 30 + size]]), abs=1.5)


def test_every_kind_of_source_keeps_its_transparency(tmp_path):
    image, path = icon(32, sprite=True), tmp_path / "icon.png"
    image.save(path)
    with path.open("rb") as file, Image.open(path) as opened:
        for source in (path, str(path), path.read_bytes(), file, opened, np.array(image), np.array(image) / 255):
            assert np.array_equal(gradet.template(source).model.references[0].pixels, image)


def test_a_tight_crop_of_twelve_pixels_is_found():
    small = screen(0.8)
    assert gradet.template(small[10:22, 10:22]).detect(small).xyxy == pytest.approx(
        np.array([[10, 10, 22, 22]]), abs=0.3
    )


@pytest.mark.parametrize("shape", [(110, 260), (20, 260), (110, 14)])
def test_a_picture_is_found_in_itself(shape):
    picture = screen()[-shape[0] :, 13:][:, : shape[1]]
    (found,) = gradet.template(picture).detect(picture)
    assert found.xywh == pytest.approx([0, 0, *picture.shape[1::-1]], abs=0.3)


def test_a_picture_over_the_limit_is_shrunk_and_still_found():
    large = screen(4)
    (found,) = gradet.template(large).detect(np.pad(large, ((9, 0), (5, 30), (0, 0)), "edge"))
    assert found.xywh == pytest.approx([5, 9, 1040, 440], abs=1.5)


def test_a_very_low_threshold_adds_similar_objects_below_the_copies():
    coins = skimage.data.coins()
    centres = np.array([(x, y) for y, row in COINS.items() for x in row])
    detector = gradet.template(coins[102:148, 22:68])
    found = detector.detect(coins, threshold=0, threads=1)
    distances = np.linalg.norm(found.corners[:24].mean(1)[:, None] - centres, axis=2)
    assert (distances.min(0) < 8).sum() >= 22
    assert found[found.scores >= 0.05] == detector.detect(coins, threshold=0.05)
    assert (np.diff(found.scores) <= 0).all()
    assert found == detector.detect(coins, threshold=0, threads=3)


@pytest.mark.parametrize("dark", [False, True])
def test_lookalikes_come_next_at_a_very_low_threshold(dark):
    found = gradet.template(crop("green"), inverted=dark).detect(screen(1.5, dark), threshold=0.01)
    assert_boxes(found[:2], ["green", "red"], 1.5, within=2)


def test_sizes_can_be_limited_and_widened():
    detector = gradet.template(crop("left"))
    assert not len(detector.detect(screen(2), max_size=30))
    assert not len(detector.detect(screen(), min_size=40))
    assert_boxes(detector.detect(screen(0.55), min_size=12), ["left"], 0.55)
    assert_boxes(detector.detect(screen(), effort="fast"), ["left"])


def test_every_one_of_a_crowd_is_found_with_any_number_of_threads():
    detector, crowd = gradet.template(crop("green")), np.tile(crop("green"), (45, 50, 1))
    found = detector.detect(crowd, threads=1)
    assert len(found) == 45 * 50
    assert found == detector.detect(crowd, threads=3)


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (200, 200, 3)])
def test_a_blank_picture_holds_nothing(shape):
    assert not len(gradet.template(crop("left")).detect(np.full(shape, 200, np.uint8), threshold=0))


RAMP = np.linspace(0, 255, 40).astype(np.uint8) + np.zeros((40, 1), np.uint8)


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (np.full((30, 30), 90, np.uint8), "too plain"),
        (np.random.default_rng(0).integers(100, 103, (30, 30), np.uint8), "too plain"),
        (RAMP, "too plain"),
        (RAMP > 100, "too plain"),
        (np.tri(40, dtype=bool), "too plain"),
        (np.eye(4), "too small"),
        ([], "needs a picture"),
        ("absent.png", r"absent\.png"),
    ],
)
def test_what_cannot_be_found_is_refused(picture, message):
    with pytest.raises(gradet.GradetError, match=message):
        gradet.template(picture)


def test_it_saves_loads_and_pickles_whole(tmp_path):
    detector = gradet.template([crop("green"), icon(32, sprite=False)], mirrored=True, inverted=True)
    detector.save(tmp_path / "a.gradet")
    found = detector.detect(screen(1.1), threshold=0)
    assert len(found)
    for copy in (gradet.load(tmp_path / "a.gradet"), pickle.loads(pickle.dumps(detector))):
        assert copy.detect(screen(1.1), threshold=0) == found


def test_only_a_model_that_needs_format_3_states_it(tmp_path):
    plain = replace(gradet.template(crop("left")).model, references=())
    for model, version in ((plain, 2), (replace(plain, early_prior=True), 3), (gradet.template(crop("left")).model, 3)):
        gradet.Detector(model).save(path := tmp_path / "a.gradet")
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["gradet"])
        assert header["version"] == version
        assert bool({"references", "early_prior"} & header["model"].keys()) == (version == 3)
        assert gradet.load(path).model.early_prior == model.early_prior


def test_inconsistent_references_are_refused():
    model = gradet.template(crop("left")).model
    (reference,), (cell,) = model.references, model.cells
    for change in ({"cells": (1,)}, {"pixels": reference.pixels[..., :3]}, {"pixels": reference.pixels * 0}):
        with pytest.raises(gradet.ModelError, match="reference"):
            replace(model, references=(replace(reference, **change),))
    with pytest.raises(gradet.ModelError, match="proportion"):
        gradet.Detector(replace(model, cells=(replace(cell, box=(1000, 1)),)))


@pytest.mark.parametrize(
    ("template", "box", "summary"),
    [
        ("green", BOXES["green"], "Found"),
        ("green", BOXES["red"], "Rejected at the comparison of colour"),
        ("Save", BOXES["Sale"], "Rejected at the (comparison of shape|alignment)"),
        ("left", BOXES["right"], "Rejected at the alignment"),
        ("Save", BOXES["right"], "Rejected at (sieve|the glance)"),
        ("left", (215, 4, 239, 28), "blank there|Rejected at sieve"),
    ],
)
def test_explain_says_why(template, box, summary):
    pytest.importorskip("jinja2")
    assert re.search(summary, gradet.explain(gradet.template(crop(template)), screen(), box).verdict.summary)


def test_making_one_imports_no_learner():
    code = "import sys, gradet; gradet.template; print(*[m for m in sys.modules if m.startswith('gradet.learn.')])"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert loaded
    assert all(module.startswith("gradet.learn.template") for module in loaded)
