from pathlib import Path

import numpy as np
import pytest
from label_files import BOX, ROW, coco, labelme, put, table, voc
from PIL import Image, ImageDraw

from gradet.errors import LabelError
from gradet.labels import read_labels

pytestmark = pytest.mark.usefixtures("here")


def draw(folder, sizes, cropped):
    """Blotchy pictures with a ring, which fills a crop and lies anywhere in a scene."""
    rng = np.random.default_rng(0)
    Path(folder).mkdir(parents=True)
    for number, size in enumerate(sizes):
        picture = Image.fromarray(rng.integers(60, 160, (9, 9), np.uint8)).resize(size)
        corner = rng.integers(0, 200, 2)
        box = [0, 0, *size] if cropped else [*corner, *corner + 50]
        ImageDraw.Draw(picture).ellipse(box, outline=255, width=(box[2] - box[0]) // 8)
        picture.save(f"{folder}/{number}.bmp")


VARIED = [(300 + 20 * n, 400 - 9 * n) for n in range(5)]


def test_large_crops_are_read_and_scenes_refused():
    draw("ring", VARIED, cropped=True)
    draw("photos", VARIED, cropped=False)
    assert read_labels("ring").classes == ("ring",)
    for source in ("photos", "photos/*.bmp", "."):
        with pytest.raises(LabelError, match="whole photos"):
            read_labels(source)
    Path("photos").rename("crops")
    assert read_labels("crops").classes == ("object",)


def test_a_fixed_cameras_frames_are_alike_yet_no_crops():
    draw("frames", [(640, 360)] * 3, cropped=True)
    with pytest.raises(LabelError, match="whole photos"):
        read_labels("frames")


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["cat", "dog"], ("cat", "dog")),
        (["pets/cat", "pets/dog"], ("cat", "dog")),
        (["cat/images", "dog/monday", "dog/friday"], ("cat", "dog")),
        (["bus", "train"], ("bus", "train")),
        (["pos", "neg"], ("things",)),
        ([".", "dog"], ("dog", "things")),
    ],
)
def test_subfolders_are_classes(folders, classes):
    put({f"things/{folder}/1.png": None for folder in folders})
    dataset = read_labels("things")
    assert dataset.classes == classes
    assert all(
        image.exhaustive == (image.path.parent.name == "neg") == (not len(image.boxes)) for image in dataset.images
    )


@pytest.mark.parametrize(
    "files",
    [
        {"images/a.json": labelme("a.png")},
        {"images/a.txt": ROW},
        {"labels/a.txt": ROW},
        {"Annotations/a.xml": voc("a.png")},
    ],
)
@pytest.mark.parametrize("source", ["images", "images/*.png", "images/a.png"])
def test_pictures_bring_their_label_files(files, source):
    put({"images/a.png": None} | files)
    assert read_labels(source).images[0].boxes.tolist() == [BOX]


@pytest.mark.parametrize(
    ("name", "content"), [("boxes.csv", table("photos/a.png")), ("annotations/all.json", coco("photos/a.png"))]
)
@pytest.mark.parametrize("source", ["photos", "photos/*.png"])
def test_pictures_that_a_file_nearby_labels_are_no_crops(name, content, source):
    put({"photos/a.png": None, name: content})
    with pytest.raises(LabelError, match=f"labelled in .*{Path(name).name}"):
        read_labels(source)


def test_crops_may_be_given_beside_labels():
    put({"photos/a.png": None, "boxes.csv": table("photos/a.png"), "dog/a.png": None})
    assert read_labels(["boxes.csv", "photos/a.png", "dog/a.png"]).classes == ("cat", "dog")
