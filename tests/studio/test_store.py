import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from studios import SIGNS, scene, stored

from gradet import GradetError, LabelError
from gradet.cli import run
from gradet.images import find_images, read_image
from gradet.labels import read_labels
from gradet.labels.entries import ANY_CLASS, Box
from gradet.studio import exports
from gradet.studio.blur import Blur
from gradet.studio.edits import Edit, Sheet, as_json, parse_boxes, tidied
from gradet.studio.folder import Folder
from gradet.studio.store import Store
from gradet.tasks.batch.outputs import InTheWay

FIRST, SECOND, THIRD = (Box(tuple(xyxy), "sign") for xyxy in SIGNS)
REGION = Box((0, 200, 400, 240), ANY_CLASS, True)
EXISTING = {
    "coco": {
        "test.json": json.dumps(
            {
                "images": [{"id": 1, "file_name": "a.png"}],
                "categories": [{"id": 1, "name": "sign"}],
                "annotations": [{"image_id": 1, "category_id": 1, "bbox": [40, 50, 64, 64]}],
            }
        )
    },
    "voc": {
        "a.xml": "<annotation><filename>a.png</filename><object><name>sign</name><bndbox><xmin>41</xmin><ymin>51</ymin>"
        "<xmax>104</xmax><ymax>114</ymax></bndbox></object></annotation>"
    },
    "yolo": {"a.txt": "0 0.18 0.3416667 0.16 0.2666667", "data.yaml": "train: .\nnames: [sign]"},
    "labelme": {"a.json": json.dumps({"shapes": [{"label": "sign", "points": [[40, 50], [104, 60], [70, 114]]}]})},
    "imglab": {
        "set.xml": "<dataset><images><image file='a.png'><box top='50' left='40' width='64' height='64'>"
        "<label>sign</label></box></image></images></dataset>"
    },
    "info.dat": {"info.dat": "a.png 1 40 50 64 64"},
    "csv": {"boxes.csv": "file,label,xmin,ymin,xmax,ymax\na.png,sign,40,50,104,114"},
}


def opened(folder):
    return Store(Folder(folder))


def test_only_confirmed_pictures_are_labels_of_the_folder(photos):
    store = opened(photos)
    assert not (photos / "gradet-studio").exists()
    store.apply([Edit("b.png", (SECOND,))])
    with pytest.raises(LabelError, match=r"no picture .* is confirmed"):
        read_labels(photos)
    store.apply([Edit("a.png", (FIRST, REGION), confirmed=True), Edit("c.png", confirmed=True)])
    exports.save_labels(store, "coco", False)
    for source in (photos, photos / "gradet-studio", photos / "gradet-studio" / "labels"):
        a, c = read_labels(source).images
        assert (a.boxes[~a.ignored].tolist(), a.ignored.sum(), c.path.name, len(c.boxes)) == ([SIGNS[0]], 1, "c.png", 0)
    assert opened(photos).sheets == store.sheets


def test_the_files_of_the_first_version_keep_opening(photos):
    shape = {"label": "sign", "points": [[40.0, 50.0], [104.0, 114.0]], "shape_type": "rectangle", "flags": {}}
    for shelf, name in (("labels", "a.png"), ("drafts", "b.png")):
        (own := photos / "gradet-studio" / shelf).mkdir(parents=True)
        (own / f"{name}.json").write_text(json.dumps({"shapes": [shape], "imagePath": f"../../{name}"}))
    (photos / "gradet-studio" / "classes.json").write_text('{"classes": ["tree", "sign"]}')
    store = opened(photos.rename(photos.with_name("moved")))
    assert store.sheets == {"a.png": Sheet((FIRST,), True), "b.png": Sheet((FIRST,))}
    assert list(store.classes().items()) == [("tree", 0), ("sign", 2)]


@given(st.lists(st.tuples(*[st.floats(-1e4, 1e4)] * 4, st.text(), st.booleans())))
def test_a_box_that_comes_back_from_the_page_can_be_removed(rows):
    sheet = Sheet(tidied(Box(row[:4], *row[4:]) for row in rows))
    returned = parse_boxes(json.loads(json.dumps(list(map(as_json, sheet.boxes)))))
    assert Edit("a", add=returned).applied(sheet) == sheet
    assert Edit("a", remove=returned).applied(sheet) == Sheet()


def test_two_studios_keep_each_others_edits(photos):
    stores = opened(photos), opened(photos)
    boxes = [Box((left, 0, left + 9, 9), "sign") for left in range(20)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: stores[n % 2].apply([Edit("a.png", (boxes[n],))]), range(20)))
    assert sorted(stores[0].sheet("a.png").boxes) == sorted(stores[1].sheet("a.png").boxes) == boxes


def test_a_full_disk_leaves_the_last_labels(photos, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = opened(photos)
    store.apply([Edit("a.png", (FIRST,))])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        store.apply([Edit("a.png", (SECOND,), (FIRST,), confirmed=True)])
    assert store.sheets == opened(photos).sheets == {"a.png": Sheet((FIRST,))}


def test_a_file_that_another_tool_changed_is_not_lost(photos):
    store = opened(photos)
    store.apply([Edit("a.png", (FIRST,), confirmed=True)])
    file = photos / "gradet-studio" / "labels" / "a.png.json"
    file.write_text(polygon := EXISTING["labelme"]["a.json"])
    store.apply([Edit("a.png", (SECOND,))])
    assert [each.read_text() for each in file.parent.glob("*.bak")] == [polygon]
    assert read_labels(photos).images[0].boxes.tolist() == SIGNS[:2]
    file.write_text("{torn")
    with pytest.raises(LabelError, match="malformed"):
        store.apply([Edit("a.png", (THIRD,))])
    assert file.read_text() == "{torn"
    assert "a.png.json" in opened(photos).notes[0]


@pytest.mark.parametrize("files", EXISTING.values(), ids=EXISTING)
def test_existing_labels_appear_and_stay_as_they_are(photos, files):
    for name, text in (files | {"broken.json": "{"}).items():
        (photos / name).write_text(text)
    store = opened(photos)
    (box,), confirmed = store.sheets["a.png"]
    assert (list(store.sheets), box.xyxy, confirmed) == (["a.png"], FIRST.xyxy, True)
    assert box.label == ("object" if "info.dat" in files else "sign")
    assert len(store.notes) == 1 and "broken.json" in store.notes[0]
    store.apply([Edit("a.png", (SECOND,), (box,))])
    assert opened(photos).sheets == {"a.png": Sheet((SECOND,), True)}
    assert {name: (photos / name).read_text() for name in files} == files
    (photos / "broken.json").unlink()
    with pytest.raises(LabelError, match="several sets"):
        read_labels(photos)


def test_labels_beside_a_folder_of_images_appear(photos):
    images = photos.rename(photos.with_name("images"))
    images.with_name("labels").mkdir()
    for name, text in {"a.txt": EXISTING["yolo"]["a.txt"], "b.txt": "", "c.txt": "0 40 50 64 64"}.items():
        (images.with_name("labels") / name).write_text(text)
    store = opened(images)
    assert {name: len(sheet.boxes) for name, sheet in store.confirmed().items()} == {"a.png": 1, "b.png": 0}
    assert "c.txt" in store.notes[0]


def test_what_detect_wrote_is_not_confirmed(photos, astronaut):
    from PIL import Image

    Image.fromarray(astronaut[:200, :320]).save(photos / "face.png")
    assert run(["detect", str(photos), "--format", "labelme", "--output", str(photos)]) == 0
    store = opened(photos)
    assert len(store.sheets["face.png"].boxes) == 1
    assert not store.confirmed()


@pytest.mark.parametrize("name", ["", " a", "a\nb", "Sign", "DontCare", "_background_", "__ignore__"])
def test_a_class_whose_name_would_be_misread_is_refused(photos, name):
    store = opened(photos)
    store.apply([], add=["sign"])
    with pytest.raises(LabelError):
        store.apply([], add=[name])
    assert list(opened(photos).classes()) == ["sign"]


@pytest.mark.parametrize("format", ["coco", "yolo", "labelme"])
def test_an_export_holds_what_is_confirmed_now(photos, format):
    scene().save(photos / "a.jpg")
    store, tree = opened(photos), THIRD._replace(label="=tree: 'x'")
    names = ("a.png", "a.jpg", "c.png")
    store.apply([*(Edit(name, (FIRST,), confirmed=True) for name in names), Edit("b.png", (SECOND,))])
    exports.save_labels(store, format, False)
    store.apply([Edit("c.png", confirmed=False), Edit("a.png", (tree,)), Edit("d.png", confirmed=True)])
    result, run_names = exports.save_labels(store, format, False), {}
    exec(result["code"].replace("gradet.train", "gradet.labels.read_labels"), run_names)
    labels = run_names["detector"]
    found = [[labels.classes[number] for number in image.labels] for image in labels.images]
    assert found == [["sign"], ["sign", tree.label], []]
    assert labels.images[1].boxes.tolist() == [SIGNS[0], SIGNS[2]]
    assert "not confirmed: 2" in result["notes"][0]
    assert len(find_images(photos)) == len(Folder(photos).names) == 5


def test_regions_and_keypoints_are_exported_or_named(photos):
    store, pointed = opened(photos), FIRST._replace(keypoints={"tip": (72, 64)})
    store.apply([Edit("a.png", (pointed, REGION), confirmed=True), Edit("b.png", (SECOND,), confirmed=True)])
    for format in ("coco", "labelme"):
        image = read_labels(exports.save_labels(store, format, False)["path"]).images[0]
        assert image.boxes[image.ignored].tolist() == [list(REGION.xyxy)]
        assert image.keypoints[~image.ignored].tolist() == [[[72, 64]]]
    result = exports.save_labels(store, "yolo", False)
    assert [image.path.name for image in read_labels(result["path"]).images] == ["b.png"]
    assert "cannot hold regions" in result["notes"][0]


@pytest.mark.parametrize(("format", "file"), [("coco", "coco.json"), ("labelme", "labelme/a.json")])
def test_an_edited_export_is_replaced_only_on_request(photos, format, file):
    store, path = opened(photos), photos / "gradet-studio" / "export" / file
    store.apply([Edit("a.png", (FIRST,), confirmed=True)])
    exports.save_labels(store, format, False)
    path.write_text("mine")
    with pytest.raises(InTheWay):
        exports.save_labels(store, format, False)
    assert path.read_text() == "mine"
    exports.save_labels(store, format, True)
    assert read_labels(path).classes == ("sign",)


def test_a_picture_of_another_size_is_left_out(photos):
    store, notes = opened(photos), []
    store.apply([Edit(name, (FIRST,), confirmed=True) for name in ("a.png", "b.png")])
    scene().resize((200, 120)).save(photos / "a.png")
    assert [entry.path.name for entry in store.entries(store.confirmed(), notes)] == ["b.png"]
    assert "a.png has changed its size" in notes[0]


@pytest.mark.parametrize("link", ["gradet-studio", "gradet-studio/drafts"])
def test_nothing_is_written_through_a_link_that_leads_out(photos, tmp_path, link):
    store, outside = opened(photos), tmp_path / "outside"
    outside.mkdir()
    (photos / link).parent.mkdir(exist_ok=True)
    (photos / link).symlink_to(outside)
    with pytest.raises(GradetError, match="leads out"):
        store.apply([Edit("a.png", (FIRST,))])
    assert not list(outside.iterdir()) and stored(photos, "a.png", "drafts") is None


@pytest.mark.parametrize(("format", "name"), [("coco", "found.json"), ("csv", "found.csv")])
def test_redirected_results_are_not_confirmed_and_hide_no_labels(photos, astronaut, capsys, format, name):
    from PIL import Image

    for picture in ("face.png", "a.png"):
        Image.fromarray(astronaut[:200, :320]).save(photos / picture)
    (photos / "test.json").write_text(EXISTING["coco"]["test.json"])
    os.utime(photos / "test.json", (1e9, 1e9))
    assert run(["detect", str(photos), "--format", format]) == 0
    (photos / name).write_text(capsys.readouterr().out)
    store = opened(photos)
    assert len(store.sheets["face.png"].boxes) == 1
    assert store.confirmed() == {"a.png": Sheet((FIRST,), True)}


def test_an_export_holds_what_a_second_studio_confirmed(photos):
    one, other = opened(photos), opened(photos)
    one.apply([Edit("a.png", (FIRST,), confirmed=True)])
    other.apply([Edit("b.png", (SECOND._replace(label="tree"),), confirmed=True)])
    dataset = read_labels(exports.save_labels(one, "coco", False)["path"])
    assert len(dataset.images) == 2 and set(dataset.classes) == {"sign", "tree"}


def test_copies_are_written_after_a_corrected_picture_is_deleted(photos):
    blur = Blur(Folder(photos))
    blur.choose("fill", False)
    blur.apply([Edit(name, (FIRST._replace(label="cover"),)) for name in ("a.png", "b.png")])
    (photos / "b.png").unlink()
    result = blur._write_copies(False)
    assert result["copies"] == 3 and "b.png is gone" in result["notes"][0]
    assert not read_image(photos / "gradet-studio/blurred/a.png")[55:110, 45:100].any()


def test_a_replaced_picture_is_searched_again(photos, astronaut):
    from PIL import Image

    blur = Blur(Folder(photos))
    assert all(box["doubtful"] for box in blur.found("a.png")["boxes"])
    Image.fromarray(astronaut[:200, :320]).save(photos / "a.png")
    assert not all(box["doubtful"] for box in blur.found("a.png")["boxes"])
