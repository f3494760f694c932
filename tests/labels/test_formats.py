import base64
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from fakes import picture
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from gradet.errors import LabelError
from gradet.labels import read_labels

# Two boxes on "a 1.png", which is 64×48, and none on b.png
EXPECTED = [("a 1.png", [[4, 6, 24, 36], [30, 10, 60, 20]], ["cat", "dog"]), ("b.png", [], [])]

COCO = {
    "images": [{"id": 7, "file_name": "images/b.png"}, {"id": 0, "file_name": "a 1.png", "width": 64, "height": 48}],
    "categories": [{"id": 9, "name": "dog"}, {"id": 3, "name": "cat"}, {"id": 0, "name": "animals"}],
    "annotations": [
        {"image_id": 0, "category_id": 9, "bbox": [30, 10, 30, 10]},
        {"image_id": "0", "category_id": 3, "segmentation": [[4, 6, 24, 6, 10, 36]], "iscrowd": "0"},
    ],
}
BNDBOX = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
VOC = f"""<annotation><filename>renamed.jpg</filename><size><width>0</width><height>0</height></size>
<object><part><name>ear</name>{BNDBOX.format(5, 7, 9, 9)}</part><name>cat</name>{BNDBOX.format(5, 7, 24, 36)}</object>
<object><name> dog </name><difficult>0</difficult>{BNDBOX.format(31.0, 11, 60, 20)}</object></annotation>"""
IMGLAB = """<?xml version='1.0' encoding='ISO-8859-1'?><dataset><images><image file='C:\\Me\\Images\\A 1.PNG'>
<box top='6' left='4' width='20' height='30' difficult='1'><label>cat</label></box>
<box top='10' left='30' width='30' height='10'><label>dog</label></box></image>
<image file='b.png'/></images></dataset>"""
SHAPES = [
    {"label": "cat", "shape_type": "rectangle", "points": [[24, 6], [4, 36]]},
    {"label": "dog", "shape_type": "polygon", "points": [[30, 10], [60, 12], [40, 20]]},
]
YOLO = "1 0.218750 0.437500 0.312500 0.625000\r\n\r\n0 0.46875 0.208333 0.9375 0.25 0.6 0.416667\r\n"
CSV = "file,label,xmin,ymin,xmax,ymax\na 1.png,cat,4,6,24,36\na 1.png,dog,30,10,60,20\nb.png,,,,,\n"

SOURCES = {
    "coco": {"labels.json": COCO},
    "coco with a mark": {"annotations/instances.JSON": "\ufeff" + json.dumps(COCO)},
    "voc": {"Annotations/a 1.xml": VOC, "Annotations/b.xml": "<annotation/>", "ImageSets/train.txt": "a 1\nb"},
    "imglab": {"set.xml": IMGLAB},
    "labelme": {
        "notes/a 1.json": {"imagePath": "..\\images\\a 1.png", "shapes": SHAPES},
        "notes/b.json": {"imagePath": "old name.png", "shapes": []},
    },
    "yolo": {"data.yaml": "path: /gone\ntrain: ../images\nnames: {0: dog, 1: cat}", "labels/a 1.txt": YOLO},
    "yolo list": {
        "set.yml": "train: train.txt\nnames: [dog, cat]",
        "train.txt": "./images/a 1.png\n./images/b.png",
        "labels/A 1.TXT": "\ufeff" + YOLO.replace(".", ","),
    },
    "labelimg": {"images/classes.txt": "dog\ncat\n", "images/a 1.txt": YOLO, "images/b.txt": ""},
    "csv": {"boxes.csv": CSV},
    "csv from a spreadsheet": {
        "boxes.csv": "\ufeffsep=;\nMy boxes;;\n\n Class ;Image Name;Left;Top;Width (px);Height (px);\n;;;;;\n"
        "cat;images\\a 1.png;4,0;6;20;30;\ndog;images\\a 1.png;30;10;30;10\n;b.png\n"
    },
    "csv with the picture's size": {
        "boxes.tsv": "filename\twidth\theight\tclass\tx1\ty1\tx2\ty2\n"
        "a 1.png\t64\t48\tcat\t4\t6\t24\t36\na 1.png\t64\t48\tdog\t30\t10\t60\t20\nb.png"
    },
    "csv of fractions": {
        "boxes.csv": "image,class,cx,cy,w,h\na 1.png,cat,.21875,.4375,.3125,.625\n"
        "a 1.png,dog,.703125,.3125,.46875,.208333\nb.png"
    },
}


def lay_out(folder, files):
    picture(folder / "images" / "a 1.png")
    picture(folder / "images" / "b.png")
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict | list) else content
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / next(iter(files), "")


def plain(dataset):
    return [(i.path.name, i.boxes.tolist(), [dataset.classes[n] for n in i.labels]) for i in dataset.images]


@pytest.mark.parametrize("name", SOURCES)
def test_every_format_gives_exactly_the_same_labels(name, tmp_path):
    first = lay_out(tmp_path, SOURCES[name])
    for source in [tmp_path] + [first] * (name not in ("voc", "labelme", "labelimg")):
        dataset = read_labels(source)
        assert (dataset.classes, plain(dataset), dataset.skipped) == (("cat", "dog"), EXPECTED, ())
        assert all(image.exhaustive and not image.ignored.any() for image in dataset.images)
    assert read_labels(dataset) is dataset


def test_info_dat_may_have_spaces_in_its_names(tmp_path):
    dataset = read_labels(lay_out(tmp_path, {"info.dat": "images/a 1.png  2  30 10 30 10\t4 6 20 30\n\nb.png 0"}))
    assert plain(dataset) == [(*EXPECTED[0][:2], ["object"] * 2), EXPECTED[1]]


def test_a_picture_in_two_sources_is_merged(tmp_path):
    lay_out(tmp_path, {"a.csv": CSV, "b.json": COCO})
    assert plain(read_labels([tmp_path / "a.csv", tmp_path / "b.json"])) == EXPECTED


def test_a_glob_does_not_take_labelled_pictures_for_crops(tmp_path):
    lay_out(tmp_path, SOURCES["labelimg"])
    assert plain(read_labels(tmp_path / "images" / "*")) == EXPECTED


def test_a_yolo_images_folder_finds_its_labels(tmp_path):
    lay_out(tmp_path, SOURCES["yolo"])
    assert plain(read_labels(tmp_path / "images")) == EXPECTED


def test_pictures_not_yet_labelled_are_not_background(tmp_path):
    lay_out(tmp_path, {"images/a 1.txt": YOLO})
    picture(tmp_path / "images" / "c.png")
    dataset = read_labels(tmp_path)
    assert len(dataset.images) == 1 and "2 pictures without a label file" in dataset.notes[0]


def test_yolo_splits_stay_apart_and_poses_are_read(tmp_path):
    settings = "train: ../train/images\nval: ../valid/images\nnames: [no]\nkpt_shape: [2, 3]"
    for split in ("train", "valid"):
        picture(tmp_path / split / "images" / f"{split}.png")
        (tmp_path / split / "labels").mkdir()
        (tmp_path / split / "labels" / f"{split}.txt").write_text("0 .5 .5 .5 .5 .25 .5 2 0 0 0")
    (tmp_path / "data.yaml").write_text(settings)
    assert [image.path.stem for image in read_labels(tmp_path, split="test").images] == ["valid"]
    assert plain(dataset := read_labels(tmp_path)) == [("train.png", [[16, 12, 48, 36]], ["no"])]
    assert dataset.images[0].keypoints.tolist() == [[[16, 24]]]


def test_folders_of_crops_are_classes_without_background(tmp_path):
    folders = [picture(tmp_path / name / "1.png").parent for name in ("nuts", "bolts")]
    dataset = read_labels(folders)
    assert plain(dataset) == [("1.png", [[0, 0, 64, 48]], [name]) for name in ("bolts", "nuts")]
    assert not any(image.exhaustive for image in dataset.images)


def test_labelme_circles_points_and_embedded_pictures(tmp_path):
    shapes = [
        {"label": "eye", "shape_type": "point", "points": [[21, 19]]},
        {"label": "face", "shape_type": "circle", "points": [[20, 20], [26, 28]]},
        {"label": "face", "shape_type": "rectangle", "points": [[40, 0], [60, 9]], "flags": {"ignore": True}},
    ]
    embedded = base64.b64encode(picture(tmp_path / "x.png").read_bytes()).decode()
    (image,) = read_labels(lay_out(tmp_path, {"c.json": {"shapes": shapes, "imageData": embedded}})).images
    assert (image.boxes[0].tolist(), image.ignored.tolist()) == ([10, 10, 30, 30], [False, True])
    np.testing.assert_equal(image.keypoints, [[[21, 19]], [[np.nan, np.nan]]])
    assert image.read().shape == (48, 64, 3)


@pytest.mark.parametrize("cells", ["4,5;6;1.240;1.036,25", "4.5;6;1,240;1,036.25", "4,5;6;1\xa0240;1036,250"])
def test_a_tables_own_numbers_show_which_mark_is_its_decimal(cells, tmp_path):
    picture(tmp_path / "a.png", size=(1300, 1100))
    (tmp_path / "a.csv").write_text(f"file;xmin;ymin;xmax;ymax\na.png;{cells}", encoding="utf-8")
    assert read_labels(tmp_path / "a.csv").images[0].boxes.tolist() == [[4.5, 6, 1240, 1036.25]]


def test_spellings_of_a_class_are_one_class(tmp_path):
    dataset = read_labels(lay_out(tmp_path, {"a.csv": CSV.replace("dog", "Cat ")}))
    assert dataset.classes == ("cat",) and "'Cat'" in dataset.notes[0]


def test_unusable_boxes_are_named_and_skipped(tmp_path):
    rows = ["-5,0,20,20", "5,5,5,30", "70,0,90,20", "30,30,10,10", "nan,0,9,9", "60,40,90,90"]
    dataset = read_labels(
        lay_out(tmp_path, {"a.csv": "file,xmin,ymin,xmax,ymax\n" + "".join(f"b.png,{r}\n" for r in rows)})
    )
    (image,) = dataset.images
    assert image.boxes[~image.ignored].tolist() == [[-5, 0, 20, 20]]
    for message, cause in zip(
        dataset.skipped, ["2 pixels", "outside", "negative", "not a number", "mostly"], strict=True
    ):
        assert "b.png" in message and cause in message


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("upright", [True, False])
def test_boxes_land_on_the_object_whichever_way_the_tool_saw_the_photo(orientation, upright, tmp_path):
    seen, exif = Image.open(picture(tmp_path / "a.png", red=(4, 6, 24, 36))), Image.Exif()
    exif[0x0112] = orientation
    seen.save(tmp_path / "turned.png", exif=exif)
    if upright:
        seen = ImageOps.exif_transpose(Image.open(tmp_path / "turned.png"))
    row = ",".join(map(str, ["turned.png", *seen.size, *seen.getbbox()]))
    (tmp_path / "a.csv").write_text(f"file,image_width,image_height,xmin,ymin,xmax,ymax\n{row}")
    (image,) = read_labels(tmp_path / "a.csv").images
    assert tuple(image.boxes[0]) == Image.fromarray(image.read()).getbbox()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": CSV.replace("b.png", "gone.png")}, "gone.png is missing"),
        ({"a.csv": CSV.replace("a 1.png", "x/b.png").replace("\nb.png", "\ny/b.png")}, "both x/b.png and y/b.png"),
        ({"a.csv": CSV.partition("\n")[2]}, "corners or sizes"),
        ({"a.csv": "file,x,y,w,h\nb.png,.5,.5,.2,.2"}, "corner or its centre"),
        ({"a.csv": 'file,x,y,w,h\nb.png,"1,234",5,9,9'}, "thousands"),
        ({"a.csv": "file;x;y;w;h\nb.png;1.234;5;9;9"}, "thousands"),
        ({"a.csv": "file,x,y,w,h\nb.png,1,5,5,9,9"}, "line 2, has more cells"),
        ({"a.csv": "file,x,y,w,h,X\nb.png,1,5,5,9,9"}, "two columns"),
        ({"a.csv": CSV.replace("24", "")}, "line 2.*not a number"),
        ({"a.csv": CSV.replace("dog", "")}, "line 3.*no class"),
        ({"a.csv": CSV.replace("dog", "é").encode("cp1252")}, "save it as UTF-8"),
        ({"a.json": json.dumps(COCO)[:-9]}, "a.json is malformed"),
        ({"a.json": json.dumps(COCO).replace("64", "128")}, "128×48 picture, but"),
        ({"a.json": COCO | {"categories": []}}, "category_id 9"),
        ({"a.json": COCO | {"images": [{"id": 1}]}}, "lacks 'file_name'"),
        ({"a.json": [1]}, "known format"),
        ({"a.xml": "<annotations/>"}, "known format"),
        ({"a.xlsx": "PK"}, "a.xlsx"),
        ({"info.dat": "b.png 2 1 1 9 9"}, "line 1.*needs 8 numbers"),
        ({"labels/b.txt": "0 30 20 10 10"}, "look like pixels"),
        ({"data.yaml": "train: images\nnames: [dog]", "labels/b.txt": YOLO}, "class 1 is not"),
        ({"data.yaml": "train: images\nnames: [dog]"}, "no picture has a label file"),
        ({"data.yaml": "train: train/images\nnames: [dog]"}, "train/images is missing"),
    ],
)
def test_faults_are_named_and_never_pass_for_crops(files, message, tmp_path):
    for source in (lay_out(tmp_path, files), tmp_path):
        with pytest.raises(LabelError, match=message):
            read_labels(source)


def test_a_folder_with_several_sets_is_not_read_as_one(tmp_path):
    lay_out(tmp_path, {"all.json": COCO, "test.json": COCO})
    with pytest.raises(LabelError, match="several sets"):
        read_labels(tmp_path)


@pytest.mark.parametrize("name", SOURCES)
@given(place=st.floats(0, 1), length=st.integers(0, 9), junk=st.text('09-.,;"[]{}<>:e \n\0', max_size=3))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(name, place, length, junk):
    with tempfile.TemporaryDirectory() as folder:
        path = lay_out(Path(folder), SOURCES[name])
        text = path.read_bytes()
        at = int(place * len(text))
        path.write_bytes(text[:at] + junk.encode() + text[at + length :])
        try:
            assert all(np.isfinite(image.boxes).all() for image in read_labels(folder).images)
        except LabelError as error:
            assert Path(folder).name in str(error)


def test_files_from_real_tools(data):
    cells = read_labels(data / "labels" / "voc")
    assert cells.classes == ("Platelets", "RBC", "WBC")
    assert [192, 91, 387, 285] in cells.images[7].boxes.tolist()
    faces = read_labels(data / "labels" / "imglab" / "training_with_face_landmarks.xml")
    row = faces.images[0].boxes.tolist().index([194, 90, 231, 127])
    assert (len(faces.keypoint_names), faces.images[0].keypoints[row, 1].tolist()) == (68, [201, 110])
