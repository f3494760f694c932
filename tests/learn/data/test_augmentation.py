import numpy as np

from gradet.engine.pyramid import Pyramid
from gradet.learn.data.augmentation import cast_colours, cover_lower_halves, cut_by_frame, defocus
from gradet.learn.data.rendering import no_augmentations, render_greys

COUNT, SIZE = 200, (40, 40)
FRAMES = np.tile([0, 20, 20, 1, 1, 0.0], (COUNT, 1))
BOXES = np.tile([0.1, 0, 0.5, 0.5], (COUNT, 1))  # columns 14 to 33 and rows 10 to 29


def rendered(augmentations, *pictures):
    pyramids = [Pyramid(picture) for picture in pictures]
    return render_greys(np.stack([pyramid.table for pyramid in pyramids]), FRAMES, augmentations, SIZE) / 64


def test_a_cut_looks_like_the_end_of_a_picture_and_leaves_about_half_or_more():
    picture, augmentations = np.random.default_rng(0).integers(0, 256, SIZE, np.uint8), no_augmentations(COUNT)
    cut_by_frame(np.random.default_rng(1), augmentations, BOXES, SIZE, share=1)
    left, sides = [], set()
    for patch in rendered(augmentations, picture):
        same = abs(patch - picture) < 0.5
        rows, columns = (np.flatnonzero(same.mean(axis) > 0.2) for axis in (1, 0))
        padding = (rows[0], 39 - rows[-1]), (columns[0], 39 - columns[-1])
        assert abs(patch - np.pad(picture[np.ix_(rows, columns)], padding, "edge")).max() < 0.5
        left.append(same[10:30, 14:34].mean())
        sides.add(tuple(np.flatnonzero(padding)))
    assert sides == {(0,), (1,), (2,), (3,)}
    assert 0.35 < min(left) < 0.5 < np.median(left) < max(left) < 0.9


def test_coloured_light_dims_some_channels_far_and_burns_out_none():
    augmentations = no_augmentations(COUNT)
    cast_colours(np.random.default_rng(0), augmentations, share=1)
    gains = augmentations["tint"][:, :3]
    assert (gains.max(1) == 1).all() and np.median(gains.min(1)) < 0.4 and set(gains.argmax(1)) == {0, 1, 2}


def test_defocus_spreads_a_point_by_a_few_hundredths_of_the_object():
    point, augmentations = np.zeros(SIZE, np.uint8), no_augmentations(COUNT)
    point[19:21, 19:21] = 255
    defocus(np.random.default_rng(0), augmentations, side=30, share=1)
    profiles = rendered(augmentations, point).sum(1)
    widths = np.sqrt(profiles @ (np.arange(40) - 19.5) ** 2 / profiles.sum(1) - 0.25) / 30
    assert 0.02 < widths.min() < 0.04 and 0.1 < widths.max() < 0.12


def test_a_cover_hides_the_lower_half_and_has_no_square_corners():
    augmentations, others = no_augmentations(COUNT), FRAMES + np.eye(6)[0]
    cover_lower_halves(np.random.default_rng(0), augmentations, others, BOXES, share=1)
    covered = rendered(augmentations, np.full(SIZE, 200, np.uint8), np.zeros(SIZE, np.uint8)) < 100
    assert covered[:, 24:27, 21:27].all()
    assert not covered[:, :18].any()
    assert (covered.sum((1, 2)) < covered.any(1).sum(1) * covered.any(2).sum(1)).mean() > 0.8
