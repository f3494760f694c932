"""The one form holds both papers' models, written by hand."""

import numpy as np
import pytest

import gradet
from gradet.model import Cell, EdgePlane, Model, RatioPlane, Stage


def centres(found):
    return (found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2


def test_a_ratio_template_finds_its_pattern_at_any_size_and_in_any_light():
    # A bright spot between four darker regions.
    planes = tuple(RatioPlane((4, 4), (4, 4), step, 0.5) for step in ((4, 0), (-4, 0), (0, 4), (0, -4)))
    stage = Stage.of([[(plane, 4, 4, False)] for plane in range(4)], 6, weights=[2, 2, 1, 1])
    spots = gradet.Detector(Model(("spot",), planes, (Cell((12, 12), (12, 12), (stage,)),), 12))
    for side, dark, bright in ((10, 0, 255), (24, 3, 6), (16, 240, 244)):
        image = np.full((200, 200), dark, np.uint8)
        image[60 : 60 + side, 120 : 120 + side] = bright
        assert centres(spots.detect(image))[0] == pytest.approx([120 + side / 2, 60 + side / 2], abs=side)
        assert not len(spots.detect(255 - image))


def test_a_root_of_stride_four_hands_its_blocks_to_two_classes():
    right, down = (1, 0), (0, 1)
    planes = (EdgePlane(right, 5, (4, 4)), EdgePlane(down, 5, (4, 4)), EdgePlane(right), EdgePlane(down))

    def leaf(label, plane, places):
        return Cell((12, 12), (12, 12), (Stage.of([[(plane, x, y, False) for x, y in places]], 1),), label=label)

    leaves = leaf(0, 2, [(6, 2), (6, 6), (6, 10)]), leaf(1, 3, [(2, 6), (6, 6), (10, 6)])
    any_edge = Stage.of([[(0, 6, 6, False)], [(1, 6, 6, False)]], 1)
    edges = gradet.Detector(
        Model(("upright", "level"), planes, (Cell((12, 12), (12, 12), (any_edge,), leaves, 4),), 12)
    )
    for place in range(60, 68):  # every phase of the root's grid
        image = np.full((120, 120), 40, np.uint8)
        image[:, :place] = 200
        for picture, label, axis in ((image, "upright", 0), (image.T, "level", 1)):
            found = edges.detect(picture, min_size=24, max_size=24)
            assert set(found.labels) == {label}
            assert centres(found)[:, axis] == pytest.approx(place - 3, abs=3)
