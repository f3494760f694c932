import csv
import json

import numpy as np
import pytest
from fakes import Rectangles, picture
from PIL import ExifTags, Image, ImageSequence, TiffImagePlugin

import gradet
from gradet.errors import GradetError
from gradet.labels import read_labels
from gradet.tasks.detect import write_detections


@pytest.fixture
def photos(tmp_path):
    picture(tmp_path / "photos" / "a" / "x.png", red=(3, 4, 20, 30), blue=(30, 0, 64, 9))
    picture(tmp_path / "photos" / "b" / "x.png", blue=(1, 1, 11, 12))
    picture(tmp_path / "photos" / "b" / "x.jpg")
    return tmp_path / "photos"


@pytest.mark.parametrize("format", ["coco", "yolo", "labelme", "csv"])
def test_written_labels_are_read_back(format, photos, tmp_path):
    (photos / "bad.jpg").write_text("not a picture")
    output = tmp_path / "out" / {"coco": "labels.json", "csv": "labels.csv"}.get(format, "labels")
    summary = write_detections(Rectangles(("=1+1", "../no"), ("corner",)), photos, output, format=format)
    assert (summary.files, summary.failed, summary.detections) == (4, 1, 3)
    dataset = read_labels(output)
    found = {
        image.path.resolve().relative_to(photos).as_posix(): (image.boxes.tolist(), image.labels.tolist())
        for image in dataset.images
    }
    assert dataset.classes == ("../no", "=1+1")
    assert found == {
        "a/x.png": ([[3, 4, 20, 30], [30, 0, 64, 9]], [1, 0]),
        "b/x.png": ([[1, 1, 11, 12]], [0]),
        "b/x.jpg": ([], []),
    }
    if format in ("coco", "labelme"):
        assert all((image.keypoints[:, 0] == image.boxes[:, :2]).all() for image in dataset.images)


@pytest.mark.parametrize(("format", "suffix"), [("labelme", "json"), ("yolo", "txt")])
def test_corrections_survive_a_second_run_and_so_do_accepted_labels(format, suffix, tmp_path):
    for name in "ab":
        picture(tmp_path / f"{name}.png", red=(0, 0, 32, 24))
    write_detections(Rectangles(), tmp_path, tmp_path, format=format)
    edited = tmp_path / f"a.{suffix}"
    edited.write_text(edited.read_text().replace("32.0", "48.0").replace("0.5000000", "0.6"))
    corrected = read_labels(tmp_path).images[0].boxes.tolist()
    assert write_detections(Rectangles(), tmp_path, tmp_path, format=format).kept == [edited]
    picture(tmp_path / "c.png", red=(0, 0, 32, 24))
    kept = write_detections(Rectangles(), tmp_path, tmp_path, format=format, threshold=2).kept
    assert kept == [edited, tmp_path / f"b.{suffix}"]
    assert [image.boxes.tolist() for image in read_labels(tmp_path).images] == [corrected, [[0, 0, 32, 24]], []]
    write_detections(Rectangles(), tmp_path / "b.png", tmp_path, format=format, threshold=2, overwrite=True)
    assert [image.boxes.tolist() for image in read_labels(tmp_path).images] == [corrected, [], []]


def test_yolo_labels_keep_a_folders_own_numbering(tmp_path):
    picture(tmp_path / "a.png", red=(0, 0, 32, 24))
    (tmp_path / "classes.txt").write_text("green\nblue\nred\n")
    write_detections(Rectangles(), tmp_path, tmp_path, format="yolo")
    assert (tmp_path / "a.txt").read_text().startswith("2 0.25")


def test_drawings_beside_yolo_labels_are_not_background(tmp_path):
    picture(tmp_path / "a.png", red=(0, 0, 32, 24))
    write_detections(Rectangles(), tmp_path, tmp_path, format="yolo", draw=tmp_path / "found")
    assert [image.path for image in read_labels(tmp_path).images] == [tmp_path / "a.png"]


def test_names_stay_text_in_csv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=cmd().png", 'a,"b"\n.png', "-1.png"]
    for name in names:
        picture(tmp_path / name, red=(0, 0, 9, 9))
    write_detections(Rectangles(("@SUM(A1)",)), names, "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["file"] for row in rows] == ["'=cmd().png", 'a,"b"\n.png', "'-1.png"]
    assert {row["label"] for row in rows} == {"'@SUM(A1)"}
    assert sorted(image.path.name for image in read_labels("out.csv").images) == sorted(names)


def test_drawings_do_not_collide_and_are_not_input_to_the_next_run(photos, capsys):
    for _ in range(2):
        write_detections(Rectangles(), photos, draw=photos / "found")
        assert len([json.loads(line) for line in capsys.readouterr().out.splitlines()]) == 3
    drawn = sorted(path.relative_to(photos / "found").as_posix() for path in (photos / "found").rglob("x.*"))
    assert drawn == ["a/x.png", "b/x.jpg", "b/x.png"]


@pytest.mark.parametrize(
    "where", [{"draw": "photos"}, {"draw": "link"}, {"draw": "photos/a"}, {"output": "link/a/x.png"}]
)
def test_input_is_never_overwritten(where, photos, tmp_path):
    picture(photos / "x.png")
    (tmp_path / "link").symlink_to(photos)
    before = {path: path.read_bytes() for path in photos.rglob("*.*")}
    with pytest.raises(GradetError, match="overwrite an input"):
        write_detections(Rectangles(), photos, **{key: tmp_path / name for key, name in where.items()})
    assert {path: path.read_bytes() for path in photos.rglob("*.*")} == before


def test_a_picture_is_not_replaced_by_results(photos):
    with pytest.raises(GradetError, match="name of a picture"):  # as after `--output *.png`
        write_detections(Rectangles(), photos / "a", photos / "b" / "x.png")


@pytest.fixture
def scan(tmp_path):
    """A TIFF of an empty page, a preview, and a larger page with an object."""
    pages = [picture(tmp_path / "1.png"), picture(tmp_path / "2.png", red=(1, 2, 30, 40), size=(80, 60))]
    with TiffImagePlugin.AppendingTiffWriter(str(tmp_path / "scan.tif"), new=True) as file:
        for page, kind in ((pages[0], 0), (pages[1], 1), (pages[1], 2)):
            Image.open(page).save(file, "TIFF", tiffinfo={ExifTags.Base.NewSubfileType: kind})
            file.newFrame()
    return tmp_path / "scan.tif"


def test_each_page_of_a_tiff_has_its_result(scan, tmp_path):
    results = gradet.detect_files(Rectangles(), [scan, tmp_path / "2.png"])
    assert [(each.page, each.width, len(each.detections)) for each in results] == [
        (1, 64, 0),
        (2, 80, 1),
        (None, 80, 1),
    ]
    write_detections(Rectangles(), scan, tmp_path / "a.csv", draw=tmp_path / "found")
    rows = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert [(row["page"], row["label"]) for row in rows] == [("1", ""), ("2", "red")]
    assert [page.width for page in ImageSequence.Iterator(Image.open(tmp_path / "found" / "scan.tif"))] == [64, 80]
    crops = gradet.crop_files(Rectangles(), scan, tmp_path / "crops")
    assert [(each.page, [path.name for path in each.crops]) for each in crops] == [(1, []), (2, ["scan-1.jpg"])]


def test_labels_have_no_place_for_pages(scan, tmp_path):
    errors = []
    write_detections(Rectangles(), scan, tmp_path / "a.json", format="coco", on_error=errors.append)
    assert "several pages" in errors[0] and not (tmp_path / "a.json").exists()


@pytest.mark.parametrize("big", [False, True])
def test_a_later_page_of_ten_bit_colour_is_not_black(big, tmp_path):
    tifffile = pytest.importorskip("tifffile")
    pages = np.zeros((2, 20, 30, 3), np.uint16)
    pages[0, :5, :5, 0] = pages[1, 2:9, 3:8, 0] = 1023
    tifffile.imwrite(tmp_path / "a.tif", pages, photometric="rgb", bigtiff=big)
    results = gradet.detect_files(Rectangles(), tmp_path / "a.tif")
    assert [each.detections.xyxy.tolist() for each in results] == [[[0, 0, 5, 5]], [[3, 2, 8, 9]]]
