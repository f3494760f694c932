"""What the examples, or the user, decide about mirroring and turning."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

import gradet
from gradet.boxes import overlaps
from gradet.labels import read_labels
from gradet.learn.data.examples import gather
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


def symmetry(samples, **choices):
    return find_symmetry(gather(read_labels(samples), [], np.random.default_rng(0), Progress()), **choices)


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
