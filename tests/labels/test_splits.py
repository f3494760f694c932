from pathlib import Path

import pytest
from label_files import ROW, coco, imglab, labelme, put, stems, table, voc

from gradet.errors import LabelError
from gradet.labels import read_labels
from gradet.labels.splits import split_of

pytestmark = pytest.mark.usefixtures("here")

# The files of the split `s`, whose one picture is called `n`
LAYOUTS = {
    "yolo": lambda s, n: {f"images/{s}/{n}.png": None, f"labels/{s}/{n}.txt": ROW},
    "yolo, names only": lambda s, n: LAYOUTS["yolo"](s, n) | {"data.yaml": "names: [cat]"},
    "roboflow yolo": lambda s, n: {f"{s}/images/{n}.png": None, f"{s}/labels/{n}.txt": ROW},
    "darknet": lambda s, n: {f"obj/{n}.png": None, f"obj/{n}.txt": ROW, f"{s}.txt": f"data/obj/{n}.png"},
    "cvat yolo": lambda s, n: {f"obj_{s}_data/{n}.png": None, f"obj_{s}_data/{n}.txt": ROW},
    "voc": lambda s, n: {f"{s}/{n}.png": None, f"{s}/{n}.xml": voc(f"{n}.png")},
    "voc trees": lambda s, n: {f"JPEGImages/{s}/{n}.png": None, f"Annotations/{s}/{n}.xml": voc(f"{n}.png")},
    "voc lists": lambda s, n: {
        f"JPEGImages/{n}.png": None,
        f"Annotations/{n}.xml": voc(f"{n}.png"),
        f"ImageSets/Main/{s}.txt": n,
        f"ImageSets/Main/cat_{s}.txt": "a 1\nb -1",
    },
    "vott": lambda s, n: {
        f"JPEGImages/{n}.png": None,
        f"Annotations/{n}.xml": voc(f"{n}.png"),
        f"ImageSets/Main/cat_{s}.txt": f"{n}.png 1",
    },
    "yolo, one place for all": lambda s, n: (
        LAYOUTS["yolo"](s, n) | {"data.yaml": "train: images\nval: images\nnames: [cat]"}
    ),
    "labelme": lambda s, n: {f"signs_{s}/{n}.png": None, f"signs_{s}/{n}.json": labelme(f"{n}.png")},
    "roboflow coco": lambda s, n: {f"{s}/{n}.png": None, f"{s}/_annotations.coco.json": coco(f"{n}.png")},
    "cvat coco": lambda s, n: {f"images/{s}/{n}.png": None, f"annotations/instances_{s}.json": coco(f"{n}.png")},
    "csv": lambda s, n: {f"{s}/{n}.png": None, f"{s}_labels.csv": table(f"{n}.png")},
    "imglab": lambda s, n: {f"{n}.png": None, f"{s}.xml": imglab(f"{n}.png")},
    "info.dat": lambda s, n: {f"{n}.png": None, f"{s}.dat": f"{n}.png 1 16 12 32 24"},
    "crops": lambda s, n: {f"{s}/cat/{n}.png": None},
    "crops by class": lambda s, n: {f"cat/{s}/{n}.png": None},
}


def lay_out(layout, splits):
    for split, name in zip(splits, "abc", strict=False):
        put({f"set/{path}": content for path, content in LAYOUTS[layout](split, name).items()})


def read_each(source):
    return [stems(read_labels(source, split)) for split in ("train", "val", "test")]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("splits", "read"),
    [(("train", "valid", "test"), "abc"), (("Training", "Test"), "abb"), (("train2017", "val2017"), "abb")],
)
def test_splits_stay_apart_in_every_format(layout, splits, read):
    lay_out(layout, splits)
    assert read_each("set") == [[name] for name in read]
    assert read_labels("set").classes in (("cat",), ("0",), ("object",))  # never a split's name


@pytest.mark.parametrize(
    ("layout", "source"),
    [
        ("yolo", "set/images"),
        ("yolo", "set/labels"),
        ("yolo", "set/labels/*/*.txt"),
        ("yolo", ["set/images/train/a.png", "set/images/test/b.png"]),
        ("darknet", "set/obj"),
        ("voc", "set/*"),
        ("voc", ["set/train/a.xml", "set/test/b.xml"]),
        ("voc lists", "set/Annotations"),
        ("voc lists", "set/JPEGImages"),
        ("voc lists", "set/Annotations/*.xml"),
        ("cvat coco", "set/annotations/*.json"),
        ("crops", "set/*/*/*.png"),
    ],
)
def test_splits_stay_apart_however_they_are_given(layout, source):
    lay_out(layout, ("train", "test"))
    assert read_each(source) == [["a"], ["b"], ["b"]]


@pytest.mark.parametrize(
    ("layout", "source"),
    [
        ("voc", "set/test"),
        ("voc lists", "set/ImageSets/Main/test.txt"),
        ("darknet", "set/test.txt"),
        ("imglab", "set/test.xml"),
    ],
)
def test_a_split_that_is_named_is_read(layout, source):
    lay_out(layout, ("train", "test"))
    assert stems(read_labels(source)) == ["b"]


def test_splits_that_are_named_together_are_read_with_a_note():
    lay_out("imglab", ("train", "val"))
    dataset = read_labels(["set/train.xml", "set/val.xml"])
    assert stems(dataset) == ["a", "b"] and "different splits" in dataset.notes[0]


def test_one_file_may_hold_the_splits():
    rows = ["train/a.png,TRAIN", "test/b.png,test", "test/b.png,train"]
    put({"train/a.png": None, "test/b.png": None, "all.json": coco("train/a.png", "test/b.png")})
    put({"all.csv": "file,split,x,y,w,h\n" + "".join(f"{row},{n},1,9,9\n" for n, row in enumerate(rows))})
    assert read_each("all.csv") == read_each("all.json") == [["a"], ["b"], ["b"]]
    Path("all.json").rename("train.json")
    assert stems(read_labels("train.json")) == ["a", "b"]


def test_a_test_folder_among_loose_labels_is_held_out_but_a_class_is_no_split():
    for folder in ("loose", "loose/test", "vehicles/car", "vehicles/train", "lab/flasks", "lab/test_tubes"):
        name = Path(folder).name
        put({f"{folder}/{name}.png": None, f"{folder}/{name}.xml": voc(f"{name}.png")})
    assert read_each("loose") == [["loose"], ["test"], ["test"]]
    assert (stems(read_labels("vehicles")), stems(read_labels("lab"))) == (["car", "train"], ["flasks", "test_tubes"])


@pytest.mark.parametrize(
    "settings",
    [
        "Train: images/train\nValidation: images/val\nnames: [cat]",
        "train: images/train\nvalid: images/val\nnc: 1",
        "train: ../images/train\nval: ../images/val\ntest: ../test/images\nnames: [cat]",
        "train: images\nval: images/val\nnames: [cat]",
    ],
)
def test_a_yamls_splits(settings):
    lay_out("yolo", ("train", "val"))
    put({"set/data.yaml": settings})
    assert read_each("set/data.yaml") == read_each("set") == [["a"], ["b"], ["b"]]


def test_a_fault_in_one_split_stops_only_that_split():
    lay_out("darknet", ("train", "test"))
    put({"set/data.yaml": "train: train.txt\ntest: test.txt\nnames: [cat]", "set/test.txt": "gone.png"})
    assert stems(read_labels("set/data.yaml")) == ["a"]
    with pytest.raises(LabelError, match=r"gone\.png is missing"):
        read_labels("set/data.yaml", "test")


def test_val_and_test_are_never_merged_for_training():
    lay_out("voc", ("val", "test"))
    with pytest.raises(LabelError, match="no train split"):
        read_labels("set")


def test_names_of_splits():
    names = ("TrainImages", "trainval", "test-dev2017", "VALID", "contest", "train_station", "été")
    assert [split_of(name) for name in names] == ["train", "trainval", "test", "val", "", "", ""]


def test_a_picture_has_one_path_however_it_is_spelt(here):
    lay_out("imglab", ("train",))
    paths = {read_labels(source).images[0].path for source in ("set/../set/train.xml", here / "set")}
    assert paths == {here.resolve() / "set" / "a.png"}


def test_a_list_does_not_claim_the_namesakes_in_another_splits_folder():
    for split, names in (("Train", "ab"), ("Test", "a")):
        put({f"obj_{split}_data/{name}{end}": text for name in names for end, text in ((".png", None), (".txt", ROW))})
        put({f"{split}.txt": "\n".join(f"data/obj_{split}_data/{name}.png" for name in names)})
    assert stems(read_labels("obj_Train_data")) == ["a", "b"]


def test_logs_with_the_names_of_splits_are_no_lists():
    put({"a.png": None, "a.xml": voc("a.png"), "train_log.txt": "é".encode("utf-16"), "test_log.txt": "done"})
    assert stems(read_labels("a.xml")) == ["a"]


def parted_by(title, first, second):
    rows = f"file,x,y,w,h,{title}\na.png,1,1,9,9,{first}\nb.png,1,1,9,9,{second}"
    put({"a.png": None, "b.png": None, "all.csv": rows})
    return "all.csv"


@pytest.mark.parametrize("title", ["fold", "type", "Data split"])
def test_a_column_of_splits_is_known_by_its_values(title):
    assert read_each(parted_by(title, "train", "Test")) == [["a"], ["b"], ["b"]]
    assert read_labels("all.csv").classes == ("object",)


@pytest.mark.parametrize("column", [("split", 0, 2), ("is_train", 1, 0), ("is_valid", False, True)])
def test_splits_in_an_unknown_code_are_refused(column):
    with pytest.raises(LabelError, match="write train, val or test"):
        read_labels(parted_by(*column))


def test_a_yaml_in_a_subfolder_does_not_hide_the_labels_around_it():
    for folder in ("set", "set/proposals"):
        put({f"{folder}/images/a.png": None, f"{folder}/labels/a.txt": ROW})
    put({"set/proposals/data.yaml": "train: images\nnames: [cat]"})
    with pytest.raises(LabelError, match="several sets"):
        read_labels("set")
