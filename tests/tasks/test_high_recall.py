from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import gradet
from gradet.detections import Detections
from gradet.tasks.high_recall import Caution, HighRecallSearch, _distinct
from gradet.video.tracking import Evidence


def scattered(seed, count=60):
    rng = np.random.default_rng(seed)
    centres, halves = rng.uniform(0, 300, (count, 2)), 2 ** rng.uniform(2, 6, (count, 2))
    scores = np.sort(rng.uniform(0, 1, count) ** 3)[::-1]
    return Detections(np.hstack([centres - halves, centres + halves]), scores, ["face"] * count)


@given(st.integers(0, 2**32 - 1))
def test_a_detection_is_dropped_only_for_a_better_one_that_holds_its_core(seed):
    found, kept = scattered(seed), []
    for row, (left, top, right, bottom) in enumerate(found.xyxy):
        x, y = 0.15 * (right - left), 0.15 * (bottom - top)
        if not any(
            a <= left + x and b <= top + y and right - x <= c and bottom - y <= d for a, b, c, d in found.xyxy[kept]
        ):
            kept.append(row)
    assert _distinct(found) == found[kept]


def test_a_crossing_box_or_another_class_is_no_repeat():
    found = Detections([(0, 0, 90, 20)] * 4, [0.9, 0.8, 0.7, 0.6], list("aaab"), angles=[30, -150, 80, 30])
    assert _distinct(found) == found[[0, 2, 3]]


def test_size_never_counts_against_an_object_and_the_budget_never_against_a_sure_one(faces):
    search = HighRecallSearch([faces], caution=Caution(harm=20, budget=0.05))
    for seed in range(30):
        found = scattered(seed)
        before = search.evidence(found, (600, 600))
        assert ((before >= Evidence.SURE) == (found.scores >= faces.threshold)).all()
        assert {Evidence.FAINT, Evidence.DOUBTFUL} < set(before) and (np.diff(before) <= 0).all()
        found.xyxy[row := np.flatnonzero(before)[-1], 2:] += 500
        assert search.evidence(found, (600, 600))[row] == before[row]


@pytest.mark.parametrize("threshold", [0.02, 0.5, 0.9])
def test_whatever_detect_reports_is_covered(threshold, faces, astronaut):
    detector, pixels = gradet.Detector(replace(faces.model, threshold=threshold)), np.maximum(astronaut, 1)
    covered = ~np.asarray(gradet.blur_image(detector, pixels, style="fill")).any(2)
    boxes = detector.detect(pixels).xyxy.astype(int)
    assert len(boxes) and all(covered[top:bottom, left:right].mean() > 0.9 for left, top, right, bottom in boxes)


def test_a_turned_face_beside_an_upright_one_is_covered(faces, frames):
    pixels = np.hstack([frames[0], np.rot90(frames[0], 2)])
    covers = gradet.find_covers(faces, pixels)
    assert sorted(np.rint(abs(covers.detections.angles[:2]) / 180)) == [0, 1]


def test_a_small_copy_of_the_larger_of_two_templates_is_covered(astronaut):
    large, small = Image.fromarray(astronaut[:280, 90:370]), Image.fromarray(astronaut[340:380, 140:180])
    scene = Image.new("RGB", (200, 200), "grey")
    scene.paste(large.resize((42, 42), Image.Resampling.LANCZOS), (60, 60))
    covers = gradet.find_covers(gradet.template({"small": small, "large": large}), scene)
    assert covers.detections.xyxy[0] == pytest.approx([60, 60, 102, 102], abs=3) and not covers.doubtful[0]
