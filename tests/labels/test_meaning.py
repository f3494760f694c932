"""What a tool's columns, attributes and groups say about a box is used or refused."""

import base64
from pathlib import Path

import numpy as np
import pytest
from fakes import picture
from label_files import BOX, ROW, coco, imglab, labelme, put, stems, table, voc
from PIL import Image

from gradet.errors import LabelError
from gradet.labels import read_labels

pytestmark = pytest.mark.usefixtures("here")

TURNED = [20, 8, 44, 40]
ATTRIBUTE = "<attributes><attribute><name>{}</name><value>{}</value></attribute></attributes>"
ROBNDBOX = "<robndbox><cx>32</cx><cy>24</cy><w>32</w><h>24</h><angle>1.5708</angle></robndbox>"
PIECES = [{"shape_type": "polygon", "points": p, "group_id": 0} for p in ([[16, 12], [20, 30]], [[40, 20], [48, 36]])]


def columns(titles, *rows):
    return {"a.csv": f"file,xmin,ymin,xmax,ymax,{titles}\n" + "".join(f"a.png,16,12,48,36,{row}\n" for row in rows)}


def read(files):
    put({"a.png": None} | files)
    return read_labels(".")


@pytest.mark.parametrize(
    ("files", "box"),
    [
        ({"a.json": coco("a.png", attributes={"rotation": 90.0, "occluded": True})}, TURNED),
        ({"a.json": coco("a.png", attributes={"rotation": 30})}, [12.125, 5.625, 51.875, 42.375]),
        ({"a.json": coco("a.png", bbox=BOX, bbox_mode=0)}, BOX),
        ({"a.xml": voc("a.png", ATTRIBUTE.format("rotation", 270))}, TURNED),
        ({"a.xml": voc("a.png", ROBNDBOX, box="")}, TURNED),
        ({"a.xml": voc("a.png").replace("<object>", "<all><object>").replace("</object>", "</object></all>")}, BOX),
        ({"a.json": labelme("a.png", *PIECES)}, BOX),
        (columns("angle", "90"), TURNED),
        (columns("angle (rad)", "1.5708"), TURNED),
        (columns("width,height", "32,24"), BOX),
        (columns("error", "0.3"), BOX),
    ],
)
def test_a_box_lies_where_its_tool_put_it(files, box):
    (image,) = read(files).images
    assert (image.boxes.tolist(), image.ignored.tolist()) == ([box], [False])


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": coco("a.png", attributes={"ignore": True})},
        {"a.xml": voc("a.png", ATTRIBUTE.format("is_crowd", "True"))},
        {"a.xml": voc("a.png", "<ignore>1</ignore>")},
        {"a.json": labelme("a.png", {"flags": {"iscrowd": True}})},
        {"a.json": labelme("a.png", {"label": "__ignore__"})},
        {"a.txt": ROW, "classes.txt": "DontCare"},
        columns("ignore,difficult", "0,1"),
        columns("IsGroupOf", "1"),
        columns("Confidence", "0"),
    ],
)
def test_a_box_that_its_tool_sets_aside_is_ignored(files):
    assert read(files).images[0].ignored.tolist() == [True]


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        (columns("type,class_id", "rect,1", "rect,2"), ("1", "2")),
        (columns("class_id,name", "1,cat", "2,dog"), ("cat", "dog")),
        (columns("category,label", "pet,cat", "pet,dog"), ("cat", "dog")),
        (columns("notes", "blurred", "sharp"), ("object",)),
        ({"a.txt": ROW + "2" + ROW[1:], "classes.txt": "#1\n\ndog\n"}, ("#1", "dog")),
        ({"a.txt": ROW, "_darknet.labels": "cat"}, ("cat",)),
        ({"a.txt": ROW, "data.yaml": "names: pets.names", "pets.names": "cat"}, ("cat",)),
        ({"a.xml": imglab("a.png", "Tür & Tor")}, ("Tür & Tor",)),
        ({"a.xml": imglab("a.png", "Tür &amp; Tor").encode("latin-1")}, ("Tür & Tor",)),
    ],
)
def test_classes_are_those_that_were_meant(files, classes):
    assert read(files).classes == classes


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (columns("Tier", "Katze", "Hund"), "'Tier' may be one"),
        (columns("label,class", "sign,stop", "sign,yield"), "different classes"),
        (columns("angle", "1.5"), "degrees or radians"),
        (columns("width,height", "128,96"), "128×96 picture"),
        (columns("page", "1", "2"), "second page"),
        (columns("label", '"cat', "dog", "cat"), "line 2, has a quotation mark"),
        (columns("label,notes", 'cat,"odd', 'dog,5"'), "line 2, has a quotation mark"),
        ({"a.csv": table("a.png").replace("cat", '"cat').strip()}, "quotation mark"),
        ({"a.csv": "file,x,y,w,h,rotation\na.png,1,1,9,9,30"}, "corner or its centre"),
        ({"a.csv": "file,left (%),top (%),w (%),h (%)\na.png,10,10,20,20"}, "neither pixels nor"),
        ({"a.csv": "file,x1,y1,x2,y2\n" + "a.png,30,30,9,9\n" * 3 + "a.png,1,1,9,9"}, "3 of 4 boxes end before"),
        ({"a.json": coco("a.png", angle=0.3)}, "the angle 0.3"),
        ({"a.json": coco("a.png", bbox_mode=3)}, "bbox_mode"),
        ({"a.xml": voc("a.png", "<rotation>30</rotation>")}, "the rotation 30"),
        ({"a.txt": "0 .5 .5 .5 .5 45"}, "no confidence"),
        ({"a.txt": "0 .5 .5 .2 .4 .45 .45 1 .55 .45 1"}, "kpt_shape"),
        ({"a.txt": "0 .7 .7 .2 .2 .65 .65 .75 .7"}, "kpt_shape"),
        ({"a.txt": ROW, "data.yaml": "names: [[cat]]"}, "not as text"),
        ({"a.txt": ROW, "data.yaml": "names:\n - cat: a pet"}, "not as text"),
        ({"a.txt": ROW, "data.yaml": "names: cat, dog"}, r"\[cat, dog\]"),
    ],
)
def test_what_cannot_be_used_is_refused(files, message):
    with pytest.raises(LabelError, match=message):
        read(files)


def test_poses_find_their_settings_under_any_name():
    row = "0 .5 .5 .5 .5 .4 .5 1 .6 .5 1"
    put({"train/images/a.png": None, "train/labels/a.txt": row, "pose.yaml": "kpt_shape: [2, 3]\nnames: [cat]"})
    dataset = read_labels("train")
    assert (dataset.classes, dataset.images[0].boxes.tolist(), len(dataset.keypoint_names)) == (("cat",), [BOX], 2)


def test_polygons_are_not_taken_for_poses():
    assert read({"a.txt": "0 .25 .25 .75 .25 .75 .75 .25 .75"}).images[0].boxes.tolist() == [BOX]


@pytest.mark.parametrize(
    ("files", "region"),
    [
        ({"a.csv": "file,x1,y1,x2,y2\na.png,48,12,16,36"}, BOX),
        ({"a.json": coco("a.png", bbox=[48, 36, -32, -24])}, BOX),
        ({"a.txt": "0 .5 .5 -.5 .5"}, BOX),
        ({"a.dat": "a.png 1 60 40 30 30"}, [60, 40, 90, 70]),
        ({"a.dat": "a.png 1 600 40 30 30"}, None),
        ({"a.xml": imglab("a.png", box="top='5' left='5' width='1' height='30'")}, None),
        ({"a.xml": voc("a.png").replace("48", "nan")}, None),
        ({"a.json": coco("a.png", bbox=[1, 2, None, 4], iscrowd=1)}, None),
        ({"a.json": labelme("a.png", {"shape_type": "point", "points": [[9, 9]]})}, None),
        ({"a.csv": table("a.png") + "a.png,dog,,,,"}, None),
    ],
)
def test_a_skipped_box_is_never_background(files, region):
    dataset = read(files)
    (image,) = dataset.images
    assert len(dataset.skipped) == 1
    assert (image.boxes[image.ignored].tolist(), image.exhaustive) == (([region], True) if region else ([], False))


@pytest.mark.parametrize("settings", [{}, {"data.yaml": "train: images\nnames: [cat]"}])
@pytest.mark.parametrize(("bare", "used", "note"), [(1, 4, "are background"), (3, 3, "left out")])
def test_yolo_pictures_without_a_label_file(settings, bare, used, note):
    put({f"images/{n}.png": None for n in range(3 + bare)} | {f"labels/{n}.txt": ROW for n in range(3)} | settings)
    dataset = read_labels(".")
    assert len(dataset.images) == used and note in dataset.notes[0]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(64, 48), (48, 48)])
def test_imglab_shows_pixels_as_they_are_stored(orientation, size):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.open(picture(Path("plain.png"), red=(4, 6, 24, 36), size=size)).save("é&b.png", exif=exif)
    put({"a.xml": imglab("é&b.png", box="top='6' left='4' width='20' height='30'")})
    (image,) = read_labels("a.xml").images
    assert tuple(image.boxes[0]) == Image.fromarray(image.read()).getbbox()


def test_boxes_that_fit_only_the_unturned_photo_need_its_size():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (64, 48)).save("a.png", exif=exif)
    put({"a.csv": "file,x1,y1,x2,y2\na.png,50,0,60,9", "b.csv": "file,width,height,x1,y1,x2,y2\na.png,64,48,50,0,60,9"})
    assert read_labels("b.csv").images[0].boxes.tolist() == [[39, 50, 48, 60]]
    with pytest.raises(LabelError, match="EXIF rotation"):
        read_labels("a.csv")


def test_labelme_shows_its_embedded_picture():
    shown = picture(Path("shown.png"), red=BOX)
    embedded = base64.b64encode(shown.read_bytes()).decode()
    (image,) = read({"a.json": labelme("a.png", imageData=embedded)}).images
    assert image.path.name == "a.png"
    np.testing.assert_array_equal(image.read(), Image.open(shown))


@pytest.mark.parametrize("cells", ["{}", "C:\\old\\{}\\a.png"])
def test_a_folder_column_tells_namesakes_apart(cells):
    rows = "".join(f"a.png,{cells.format(day)},1,1,9,9\n" for day in "xy")
    dataset = read({"x/a.png": None, "y/a.png": None, "a.csv": f"filename,path,x,y,w,h\n{rows}"})
    assert [image.path.parent.name for image in dataset.images] == ["x", "y"]


def test_yolo_names_that_differ_in_case_keep_their_own_labels():
    put({"images/a.png": None, "labels/a.txt": ROW, "data.yaml": "train: images\nnames: [cat]"})
    if Path("images/A.png").exists():
        pytest.skip("this file system ignores case")
    put({"images/A.png": None, "labels/A.txt": ""})
    dataset = read_labels("data.yaml")
    assert (stems(dataset), [len(image.boxes) for image in dataset.images]) == (["A", "a"], [0, 1])


def test_boxes_on_a_later_page_do_not_land_on_the_first():
    Image.new("L", (64, 48)).save("b.tif", save_all=True, append_images=[Image.new("L", (64, 48))])
    put({"a.png": None} | {f"{name}.csv": f"file,x,y,w,h,page\n{name},1,1,9,9,2" for name in ("a.png", "b.tif")})
    assert stems(read_labels("a.png.csv")) == ["a"]  # a page that was saved by itself
    with pytest.raises(LabelError, match="page or frame 2"):
        read_labels("b.tif.csv")


@pytest.mark.parametrize("name", ["classes.TXT", "Classes.txt", "OBJ.NAMES"])
def test_yolos_class_names_are_found_in_any_letter_case(name):
    assert read({"a.txt": ROW, name: "cat"}).classes == ("cat",)
