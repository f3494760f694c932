"""What the examples, or the user, decide about mirroring and turning."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

import gradet
from gradet.boxes import overlaps
from gradet.labels import Sample, read_labels
from gradet.learn.choices import checked_choices
from gradet.learn.data.examples import gather
from gradet.learn.data.poses import Jitter
from gradet.learn.plan import make_plan
from gradet.learn.progress import Progress
from gradet.learn.symmetry import find_symmetry


def flag(angle=0, mirrored=False):
    """A shape that no flip or turn leaves as it is."""
    image = Image.new("RGBA", (120, 120))
    draw = ImageDraw.Draw(image)
    draw.polygon([(20, 5), (115, 35), (20, 70)], "yellow", "black", 4)
    draw.rectangle((8, 5, 30, 115), "blue", "white", 4)
    image = (image.transpose(Image.FLIP_LEFT_RIGHT) if mirrored else image).rotate(angle, Image.BICUBIC, expand=True)
    return image.crop(image.getbbox()).reduce(2)


def scene(number, *sprites):
    """The sprites side by side on a photo, and their boxes."""
    photo = (data.chelsea, data.rocket, data.coffee)[number % 3]()
    picture, boxes = Image.fromarray(photo).resize((300, 200)), []
    for column, sprite in enumerate(sprites):
        x, y = 10 + 140 * column + number * 17 % 60, 10 + number * 37 % 100
        picture.paste(sprite, (x, y), sprite)
        boxes.append([x, y, x + sprite.width, y + sprite.height])
    return picture, np.array(boxes, float)


def gathered(samples):
    return gather(read_labels(samples), [], np.random.default_rng(0), Progress())


def symmetry(samples, **choices):
    return find_symmetry(gathered(samples), **choices)


def planned(mirror=None, rotation=None):
    choices = checked_choices("boosted", None, "fast", mirror, rotation)
    return make_plan(gathered([scene(0, flag())]), np.random.default_rng(0), Progress(), choices)


def finds(detector, sprite):
    picture, boxes = scene(20, sprite)
    return overlaps(detector.detect(picture).xyxy, boxes).max(initial=0) > 0.5


@pytest.mark.parametrize(("count", "either_way", "mirrored"), [(10, False, False), (10, True, True), (3, False, True)])
def test_only_many_examples_that_all_face_one_way_are_not_mirrored(count, either_way, mirrored):
    found = symmetry([scene(n, flag(mirrored=either_way and n % 2)) for n in range(count)])
    assert (found.mirrors.tolist(), found.rotations.tolist()) == ([mirrored], [0])


def test_examples_at_any_angle_teach_every_angle():
    detector = gradet.train([scene(n, flag(n * 137)) for n in range(9)])
    assert "Turned to any angle: yes, judging by the examples" in detector.report
    assert all(finds(detector, flag(angle)) for angle in range(5, 360, 40))
    assert detector.detect(scene(20, flag(70))[0], rotation=180).angles.tolist() == [0]


def test_boxes_that_are_all_tall_keep_unlike_objects_upright():
    def rotations(width):
        return symmetry([(data.gravel()[50 * n :], [[40 * n, 10, 40 * n + width, 60]]) for n in range(9)]).rotations

    assert (rotations(width=22), rotations(width=50)) == (0, 180)


def test_a_class_is_not_mirrored_into_another():
    samples = [(*scene(n, flag(), flag(mirrored=True)), ["east", "west"]) for n in range(3)]
    assert not symmetry(samples).mirrors.any()
    assert symmetry(samples, mirror=True).mirrors.all()


def test_a_class_is_not_mirrored_into_what_the_labels_call_background():
    scenes = [scene(n, flag(), flag(mirrored=True)) for n in range(3)]
    detector = gradet.train([(picture, boxes[:1]) for picture, boxes in scenes], effort="fast")
    assert "Mirrored: no, judging by the examples" in detector.report
    assert finds(detector, flag())
    assert not finds(detector, flag(mirrored=True))


def test_the_user_can_ask_for_turns():
    samples = [scene(n, flag()) for n in range(3)]
    upright, turned = (gradet.train(samples, effort="fast", rotation=degrees) for degrees in (None, 90))
    assert "Turned by up to 90°: yes, as asked" in turned.report
    assert [finds(turned, flag(angle)) for angle in (-90, 0, 60)] == [True] * 3
    assert finds(upright, flag(mirrored=True))
    assert not finds(upright, flag(-90))


@pytest.mark.parametrize(("rotation", "views"), [(0, 1), (10, 3), (40, 7), (90, 13), (170, 25), (180, 24)])
def test_examples_are_turned_as_far_as_asked(rotation, views):
    angles = planned(rotation=rotation).views.angles
    assert (angles.max(), angles.min()) == (rotation, -165 if rotation == 180 else -rotation)
    assert len(angles) == len(set(angles)) == views


def test_a_small_turn_keeps_the_usual_lean():
    def lean(plan):
        return plan.poses(plan.drawn(np.zeros(500, int)), np.ones(500), Jitter(0, 0, 0, angle=10)).angles.std()

    assert lean(planned(rotation=10)) == pytest.approx(lean(planned(rotation=0)), rel=0.2)


def test_a_number_for_mirror_is_a_truth_value():
    assert planned(mirror=1).drawn(np.zeros(4, int)).mirrored.dtype == bool


@pytest.mark.parametrize(("reversed_", "opposites"), [(0, [1, 0]), (2, None)])
def test_two_ends_are_no_mirror_partners_if_they_change_sides(reversed_, opposites):
    ends = [[[15, 30], [65, 30]][:: -1 if n < reversed_ else 1] for n in range(6)]
    found = symmetry([Sample(data.gravel()[n:], [[10, 10, 70, 50]], keypoints=[own]) for n, own in enumerate(ends)])
    assert np.array_equal(found.opposites, opposites)


def test_a_box_around_one_whole_picture_is_a_lone_crop():
    crop = flag().convert("RGB")
    assert gathered([(crop, [[0, 0, *crop.size]])]).lone_crops
    assert not gathered([scene(0, flag())]).lone_crops
