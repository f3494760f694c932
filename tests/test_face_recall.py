"""Floors under the bundled model's recall on real photos, a little below what it reaches."""

import numpy as np
import pytest

import gradet
from gradet.boxes import areas, overlaps
from gradet.labels import read_labels


def halved(image):
    """The picture up to the middle of its largest face, and what is left of that face."""
    left, top, right, bottom = image.boxes[np.argmax(areas(image.boxes) * ~image.ignored)]
    edge = round((left + right) / 2)
    return image.read()[:, :edge], np.array([[left, top, edge, bottom]])


@pytest.mark.parametrize(
    ("labels", "effort", "floor"),
    [
        ("faces-train/scenes/val.json", "fast", 0.82),
        ("faces-train/scenes/val.json", "best", 0.88),
        ("faces-train/scenes/val.json", "thorough", 0.88),
        ("masks/test.json", "best", 0.88),
    ],
)
def test_recall_at_a_tenth_of_a_false_alarm_a_photo(data, labels, effort, floor):
    figures = gradet.evaluate(gradet.load("face"), data / labels, effort=effort).classes["face"]
    assert figures.recall_at(0.1) >= floor


def test_faces_that_the_edge_cuts_in_two(data):
    faces, images = gradet.load("face"), read_labels(data / "faces-train/scenes/val.json").images
    halves = (halved(image) for image in images if not image.ignored.all())
    assert np.mean([overlaps(box, faces.detect(pixels).xyxy).max(initial=0) > 0.5 for pixels, box in halves]) >= 0.48
