"""The default learner, from labels to detections, on drawn objects."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from shapes import SIZES, drawn, labels, scene
from skimage import data

import gradet
from gradet.boxes import overlaps
from gradet.learn import plan


@pytest.fixture(scope="module")
def three_classes(tmp_path_factory):
    return gradet.train(labels(tmp_path_factory.mktemp("labels"), list(SIZES), 6))


@pytest.fixture
def hasty(monkeypatch):
    """For tests of the bookkeeping, which need no accuracy."""
    usual = plan.budget_for
    quick = {"windows": 1000, "draws": 100, "mined_pixels": 1e6}
    monkeypatch.setattr(plan, "budget_for", lambda *given: usual(*given).shortened(0.05)._replace(**quick))


@pytest.mark.parametrize("zoom", [0.6, 1, 5])
def test_mirror_images_and_long_objects_in_one_model_at_unseen_sizes(three_classes, zoom):
    picture, boxes = scene(np.random.default_rng(1), data.coffee(), list(SIZES), zoom)
    found, boxes = three_classes.detect(picture)[:3], np.array(boxes, float)
    shared = overlaps(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), found.xyxy)
    assert (shared.max(axis=1) > 0.6).all()
    found = found[shared.argmax(axis=1)]
    assert list(found.labels) == list(SIZES)
    tips = boxes[:2, :2] + boxes[:2, 2:] * [[0.07, 0.5], [0.93, 0.5]]
    assert found.keypoints[:2, 0] == pytest.approx(tips, abs=8 * zoom)


def test_shapes_share_a_root_and_like_shapes_a_cell(three_classes):
    (root,) = three_classes.model.cells
    assert len(root.children) == 2


@pytest.mark.parametrize("angle", [25, 50, 80])
def test_a_trained_model_finds_turned_objects(three_classes, angle):
    picture, _ = scene(np.random.default_rng(2), data.coffee(), ["left"])
    best = three_classes.detect(picture.rotate(angle, Image.BICUBIC, expand=True), rotation=angle + 10)[0]
    assert (best.label, best.angle) == ("left", pytest.approx(angle, abs=10))


def test_one_grey_crop_is_enough_and_finds_coloured_objects(tmp_path, caplog):
    drawn("left").convert("L").save(tmp_path / "only.png")
    picture, ((x, y, width, height),) = scene(np.random.default_rng(3), data.coffee(), ["left"])
    detector = gradet.train(tmp_path)
    found = detector.detect(picture)
    assert "gradet.template" in caplog.text
    assert "Mirrored: no" in detector.report
    assert found.scores.max() < 0.95
    assert overlaps(found.xyxy[:1], np.array([[x, y, x + width, y + height]])) > 0.6


def test_the_seed_decides_the_file(tmp_path, hasty):
    path, files = labels(tmp_path, ["left"], 2), []
    for seed in (0, 0, 1):
        gradet.train(path, seed=seed).save(tmp_path / "model.gradet")
        files.append((tmp_path / "model.gradet").read_bytes())
    assert files[0] == files[1] != files[2]


def test_an_unusable_box_is_named_and_skipped(tmp_path, hasty, caplog):
    report = gradet.train(labels(tmp_path, ["left"], 2, extra=[[900, 900, 40, 40]])).report
    assert "900, 900" in caplog.text
    assert "0.png" in caplog.text
    assert "2 left" in report
    assert "1 unusable box" in report
    assert "Estimate: none" in report


def test_the_report_says_when_the_examples_are_too_small_to_find(hasty):
    report = gradet.train([(data.coffee()[:100, :100], [[40, 40, 45, 45]])], effort="fast").report
    assert "most examples are under 8 px" in report


def test_enough_examples_get_an_estimate_and_all_of_them_train(tmp_path, hasty):
    path = labels(tmp_path, ["left"], 36)
    coco = json.loads(path.read_text())
    coco["categories"].append({"id": 9, "name": "mistyped", "keypoints": ["tip"]})
    coco["annotations"][0]["category_id"] = 9
    path.write_text(json.dumps(coco))
    report = gradet.train(path).report
    assert re.search(r"held-out pictures, 1\d objects", report)
    assert "35 left, 1 mistyped" in report


def test_a_labelled_picture_is_never_taken_as_empty(tmp_path, hasty, caplog):
    assert "Background: 2 pictures" in gradet.train(labels(tmp_path, ["left"], 2), backgrounds=tmp_path).report
    assert "2 of the backgrounds have labels" in caplog.text


def test_max_size_holds_for_every_shape(three_classes):
    picture, ((*_, width, height),) = scene(np.random.default_rng(2), data.coffee(), ["left"])
    assert "left" in three_classes.detect(picture, max_size=np.sqrt(width * height)).labels


def test_what_cannot_be_learned_from_is_refused(tmp_path):
    path = labels(tmp_path, ["left"], 1)
    with pytest.raises(gradet.LabelError, match="both the training and the validation"):
        gradet.train(path, validation=path)
    with pytest.raises(gradet.GradetError, match="method"):
        gradet.train(path, method="haar")
    for wrong in ({"effort": "slow"}, {"mirror": "yes"}, {"rotation": 360}):
        with pytest.raises(gradet.GradetError, match=next(iter(wrong))):
            gradet.train(path, **wrong)
    with pytest.raises(gradet.LabelError, match=r"no usable box|no box|no object"):
        gradet.train(labels(tmp_path, [], 1))
