import shutil

import numpy as np
import pytest
from fakes import Rectangles, picture
from PIL import Image

import gradet
from gradet.errors import LabelError
from gradet.labels import Sample, read_labels, shared_pictures

BOX = [4, 6, 24, 36]


def flat(value=0):
    return np.full((48, 64, 3), value, np.uint8)


@pytest.mark.parametrize(
    "form", [str, Image.open, lambda path: path.read_bytes(), lambda path: np.asarray(Image.open(path)) / 255]
)
def test_a_picture_in_any_form_gives_its_pixels_and_boxes(form, tmp_path):
    path = picture(tmp_path / "a.png", red=BOX)
    dataset = read_labels([(form(path), np.array([[30, 10, 60, 20], BOX]), ["dog", "cat"])])
    (image,) = dataset.images
    assert (dataset.classes, image.boxes[0].tolist(), image.labels.tolist()) == (("cat", "dog"), BOX, [0, 1])
    np.testing.assert_array_equal(image.read(), Image.open(path))


def test_frames_from_a_reused_buffer_keep_their_pixels_and_order():
    buffer = flat()

    def frames():
        for number in range(12):
            buffer[:] = number
            yield buffer, [BOX] * (number % 2)

    images = read_labels(frames()).images
    assert [(image.read().max(), len(image.boxes)) for image in images] == [(n, n % 2) for n in range(12)]
    assert len({image.path for image in images}) == 12 and all(image.exhaustive for image in images)


def test_samples_of_one_picture_are_merged_and_one_needs_no_list():
    (image,) = read_labels([(flat(), BOX, "cat"), (flat(), [30, 10, 60, 20], 7)]).images
    assert image.labels.tolist() == [1, 0]
    assert read_labels((flat(), np.array([BOX]))).classes == ("object",)
    assert not read_labels(Sample(flat(), exhaustive=False)).images[0].exhaustive


def test_regions_are_ignored_by_every_class_and_keypoints_are_named():
    points = {"eye": [[10, 12], [np.nan, np.nan]]}
    dataset = read_labels([Sample(flat(), [BOX, [30, 10, 60, 20]], ["a", "b"], [[40, 30, 60, 40]], points)])
    (image,) = dataset.images
    assert (dataset.classes, dataset.keypoint_names, dataset.notes) == (("a", "b"), ("eye",), ())
    assert image.labels[image.ignored].tolist() == [0, 1] and image.keypoints[0].tolist() == [[10, 12]]
    assert read_labels([Sample(flat(), [BOX], keypoints=[[[5, 7], [8, 9]]])]).keypoint_names == ("0", "1")


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (flat(), "lone ndarray"),
        ((None, [BOX]), "not NoneType"),
        ((np.zeros((3, 48, 64)), [BOX]), "channels last"),
        ((flat(), [[1, 2, 3]]), "rows of four"),
        ((flat(), [BOX, [1]]), "rows of four"),
        ((flat(), "cat"), "rows of four"),
        ((flat(), [BOX], ["a", "b"]), "1 boxes and 2 classes"),
        (Sample(flat(), [BOX] * 4, ignored_regions=[True] * 4), "rows of four"),
        (Sample(flat(), [BOX], keypoints=[[1, 2]]), r"\(1, K, 2\)"),
    ],
)
def test_a_faulty_sample_is_named(item, message):
    with pytest.raises(LabelError, match=rf"labels\[1\].*{message}"):
        read_labels([(flat(), [BOX]), item])


def test_evaluation_takes_samples(tmp_path):
    pixels = np.asarray(Image.open(picture(tmp_path / "a.png", red=BOX)))
    assert gradet.evaluate(Rectangles(), [(pixels, [BOX], "red"), (flat(), [])]).ap == 1


def test_shared_pictures_are_told_by_their_content(tmp_path):
    first, other = picture(tmp_path / "a.png", red=BOX), picture(tmp_path / "b.png", blue=BOX)
    ours = read_labels([(first, []), (flat(1), []), (flat(2), [])]).images
    theirs = read_labels([(flat(2), []), (flat(3), []), (other, []), (shutil.copy(first, tmp_path / "c.png"), [])])
    assert shared_pictures(ours, theirs.images) == [ours[0], ours[2]]
