"""A job replaces its own unchanged output from the same input, and nothing else."""

import contextlib
import hashlib
import os
import shutil
import threading
import time
from pathlib import Path

import clips
import pytest
from fakes import Rectangles, picture
from label_files import ROW, put

import gradet
from gradet.files import check_distinct
from gradet.labels import read_labels
from gradet.tasks.batch import Inputs, inputs, manifest
from gradet.tasks.batch.outputs import output_folder, staged_file
from gradet.tasks.detect import write_detections

FAKE = Rectangles()
JOBS = {  # each with a file that it writes
    "blur": (lambda faces, source, **more: gradet.blur_files(faces, source, "out", rotation=0, **more), "IMG_1.png"),
    "blur_file": (
        lambda faces, source, **more: gradet.blur_file(faces, f"{source}/IMG_1.png", "out/a.png", rotation=0, **more),
        "a.png",
    ),
    "crop": (lambda _, source, **more: gradet.crop_files(FAKE, source, "out", **more), "IMG_1-1.jpg"),
    "draw": (lambda _, source, **more: write_detections(FAKE, source, draw="out", **more), "IMG_1.png"),
    "jsonl": (lambda _, source, **more: write_detections(FAKE, source, "out/a.jsonl", **more), "a.jsonl"),
    "coco": (lambda _, source, **more: write_detections(FAKE, source, "out/a.json", format="coco", **more), "a.json"),
}


@pytest.fixture(autouse=True)
def trips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture(Path("spring/IMG_1.png"), red=(0, 0, 20, 20), blue=(30, 30, 40, 40), brightness=200)
    picture(Path("autumn/IMG_1.png"), red=(5, 5, 30, 30))


@pytest.fixture(params=JOBS)
def job(request, faces):
    function, name = JOBS[request.param]

    def job(source="spring", **options):
        return function(faces, source, **options)

    job.output = Path("out", name)
    return job


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(job, why, *arguments, **options):
    before = everything()
    with pytest.raises(gradet.GradetError, match=f"{why}.*--overwrite"):
        job(*arguments, **options)
    assert everything() == before


def test_the_same_job_runs_again_even_after_both_folders_moved(job, tmp_path, monkeypatch):
    job()
    first = everything()
    job()
    assert everything() == first
    Path("moved").mkdir()
    shutil.copytree("out", "moved/out", copy_function=shutil.copyfile)
    Path("spring").rename("moved/renamed")
    monkeypatch.chdir("moved")
    job("renamed")
    assert {path.name for path in Path("out").glob(".*")} <= {".gradet-manifest", ".gradet-output"}


def test_other_input_is_refused_even_at_the_same_path(job):
    job()
    assert_refused(job, "other input", "autumn")
    shutil.copyfile("autumn/IMG_1.png", "spring/IMG_1.png")
    assert_refused(job, "other input")


def test_other_options_are_refused_until_overwrite_is_given(job):
    job(threshold=0.25)
    assert_refused(job, "another command, model or options")
    job(overwrite=True)
    job()


def test_an_edited_protected_or_foreign_file_is_refused(job):
    job()
    written = job.output.read_bytes()
    job.output.chmod(0o444)
    assert_refused(job, "write-protected")
    job.output.chmod(0o644)
    job.output.write_bytes(written[:-1] + b"!")
    assert_refused(job, "changed")
    Path("out/.gradet-manifest").unlink()
    assert_refused(job, "no record")
    job(overwrite=True)
    assert job.output.read_bytes() == written


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("source", ["sprnig", "damaged"])
def test_a_run_that_processed_nothing_writes_nothing(job, source, earlier):
    Path("damaged").mkdir()
    Path("damaged/IMG_1.png").write_text("no picture")
    if earlier:
        job()
    before = everything()
    with contextlib.suppress(gradet.GradetError):
        job(source, overwrite=True)
    assert everything() == before


def test_results_may_gain_pictures_but_lose_none():
    write_detections(FAKE, "spring", "a.csv")
    assert write_detections(FAKE, ["spring", "autumn"], "a.csv").files == 2
    with pytest.raises(gradet.GradetError, match="other input") as caught:
        write_detections(FAKE, ["spring", "autunm"], "a.csv")
    assert "autunm does not exist" in caught.value.__notes__[0]


def test_a_drawing_never_replaces_a_blurred_copy(faces):
    JOBS["blur"][0](faces, "spring")
    assert_refused(JOBS["draw"][0], "another command", faces, "spring")


def test_a_drawn_video_follows_the_rule(frames):
    clips.write(Path("a.mp4"), frames[:2])

    def draw(**options):
        return list(gradet.detect_video(FAKE, "a.mp4", draw="b.mp4", **options))

    draw()
    draw()
    assert_refused(draw, "another command", threshold=0.9)
    for _ in range(2):
        assert not write_detections(FAKE, "a.mp4", draw="out").failed
    assert Path("out/a.mp4").stat().st_size


def test_overwritten_crops_leave_no_stale_one():
    gradet.crop_files(FAKE, "spring", "out")
    assert len(list(Path("out").glob("IMG*"))) == 2
    gradet.crop_files(FAKE, "autumn", "out", overwrite=True)
    assert list(Path("out").glob("IMG*")) == [Path("out/IMG_1-1.jpg")]


@pytest.mark.parametrize("format", ["labelme", "yolo"])
def test_labels_are_not_taken_for_those_of_a_namesake(format):
    write_detections(FAKE, "spring", "out", format=format)
    assert_refused(write_detections, "other input", FAKE, "autumn", "out", format=format)
    write_detections(FAKE, "autumn", "out", format=format, overwrite=True)
    (image,) = read_labels("out").images
    assert image.path.samefile("autumn/IMG_1.png") and image.boxes.tolist() == [[5, 5, 30, 30]]


@pytest.mark.parametrize("name", ["images/a.txt", "labels/A.TXT"])
def test_yolo_labels_hide_none_that_lie_elsewhere(name):
    picture(Path("set/images/a.png"), red=(0, 0, 9, 9))
    (own := Path("set", name)).parent.mkdir(exist_ok=True)
    own.write_text("0 0.5 0.5 0.5 0.5\n")
    (kept,) = write_detections(FAKE, "set/images", "set", format="yolo").kept
    assert kept.samefile(own) and len(list(Path("set").rglob("*.[tT][xX][tT]"))) == 1


def test_labels_and_drawings_may_share_a_folder():
    write_detections(FAKE, "spring", "out", format="labelme", draw=Path("out").absolute())
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["IMG_1.json", "IMG_1.png"]


def test_a_name_that_grows_too_long_fails_alone():
    picture(Path("spring", "A" * 251 + ".png"))
    assert write_detections(FAKE, "spring", "out", format="labelme").failed == 1
    assert Path("out/IMG_1.json").exists()


def test_a_file_with_the_journals_name_is_spared():
    Path("a.csv.partial").write_text("mine")
    with pytest.raises(gradet.GradetError, match="not gradet's journal"):
        write_detections(FAKE, "spring", "a.csv")
    assert Path("a.csv.partial").read_text() == "mine"


def test_a_file_that_appears_during_the_work_is_spared():
    with pytest.raises(gradet.GradetError, match="no record"), staged_file("a", "job", False) as staged:
        staged.write_text("ours")
        Path("a").write_text("theirs")
    assert Path("a").read_text() == "theirs"


def test_a_second_run_on_a_file_is_refused_and_one_on_its_neighbour_is_not():
    with staged_file("a.csv", "job", False) as staged:
        with pytest.raises(gradet.GradetError, match="another run"):
            write_detections(FAKE, "spring", "a.csv")
        write_detections(FAKE, "spring", "b.csv")
        staged.write_text("first")
    write_detections(FAKE, "spring", "b.csv")
    assert Path("a.csv").read_text() == "first"


def test_a_second_run_on_a_folder_waits(caplog):
    second = threading.Thread(target=gradet.crop_files, args=(FAKE, "spring", "out"))
    with output_folder("out", "job", False):
        second.start()
        while second.is_alive() and "waiting" not in caplog.text:
            time.sleep(0.01)
        assert not list(Path("out").glob("IMG*"))
    second.join()
    assert Path("out/IMG_1-1.jpg").exists()


def test_a_manifest_outlives_a_torn_line_and_sheds_outdated_ones(monkeypatch):
    monkeypatch.setattr(manifest, "_MOST_OUTDATED_BYTES", 100)
    write_detections(FAKE, "spring", "other.csv")
    for number in range(8):
        with Path(manifest.MANIFEST).open("a") as file:
            file.write("\n0123 torn")
        picture(Path(f"spring/{number}.png"), red=(0, 0, 9, 9 + number))
        write_detections(FAKE, "spring", "a.csv")
    assert len(manifest.Manifest(Path()).records("a.csv")) <= 3
    write_detections(FAKE, "spring", "other.csv")


def test_a_save_replaces_its_own_kind_and_no_other(faces):
    Path("a.csv").write_text("file,label,xmin,ymin,xmax,ymax\nspring/IMG_1.png,red,0,0,20,20")
    saves = {
        "a.model": faces.save,
        "a.html": gradet.explain(gradet.load("face-ratio")).save,
        "figures.json": lambda name: gradet.evaluate(FAKE, "a.csv").save("."),
    }
    for name, save in saves.items():
        save(name)
        save(name)
        Path(name).write_text("my labels")
        with pytest.raises(gradet.GradetError, match="exists and is not"):
            save(name)
        assert Path(name).read_text() == "my labels"


@pytest.fixture
def old_copy():
    """A folder as version 0.2.0's `blur` left it an hour ago."""
    copy, location = picture(Path("out/IMG_1.png")), Path("spring/IMG_1.png").absolute()
    digests = [hashlib.blake2b(text.encode(), digest_size=8).hexdigest() for text in (copy.name, f"blur\0{location}")]
    Path("out/.gradet-sources").write_text(" ".join(digests) + "\n")
    for path in ("out/.gradet-sources", copy, "out"):
        os.utime(path, (time.time() - 3600,) * 2)
    return copy


def test_an_untouched_copy_of_the_last_version_is_replaced(old_copy, faces):
    before = old_copy.read_bytes()
    assert_refused(JOBS["draw"][0], "0.2.0", faces, "spring")
    assert_refused(JOBS["blur"][0], "0.2.0", faces, "autumn")
    JOBS["blur"][0](faces, "spring")
    assert old_copy.read_bytes() != before


def test_a_retouched_copy_of_the_last_version_is_refused(old_copy, faces):
    picture(Path("saved.png"), blue=(0, 0, 9, 9)).replace(old_copy)
    assert_refused(JOBS["blur"][0], "0.2.0", faces, "spring")


def test_a_copy_retouched_just_after_the_last_version_ran_is_refused_every_time(old_copy, faces):
    os.utime(old_copy, (old_copy.stat().st_mtime + 1,) * 2)
    for _ in range(2):
        assert_refused(JOBS["blur"][0], "0.2.0", faces, "spring")


def test_files_are_told_apart_on_a_drive_without_file_numbers(monkeypatch):
    real = os.stat

    def stat(*arguments, **options):
        status = real(*arguments, **options)
        return os.stat_result((status.st_mode, 0, *status[2:]))

    monkeypatch.setattr(os, "stat", stat)
    check_distinct("spring/IMG_1.png", "autumn/IMG_1.png")
    Inputs("spring").protect(["autumn/IMG_1.png"])
    with pytest.raises(gradet.GradetError, match="overwrite an input"):
        Inputs("spring").protect(["autumn/../spring/IMG_1.png"])


@pytest.mark.parametrize("names", [("out/a.png", "out/A.png"), ("out/\u00e9/a.png", "out/e\u0301/a.png")])
def test_names_are_one_where_the_disk_takes_them_for_one(names, monkeypatch):
    picture(Path("probe", names[0]))
    assert inputs._are_one_name(*names) == Path("probe", names[1]).exists()
    monkeypatch.setattr(inputs, "_are_one_name", lambda *names: True)
    with pytest.raises(gradet.GradetError, match="both be written"):
        Inputs("spring").protect(names)


NAMES = "names: [car, blue, red]"


@pytest.mark.parametrize(
    ("images", "output", "settings"),
    [
        ("set/images", "set", {"set/labels/classes.txt": "car\nblue\nred"}),
        ("set/images", "set/images", {"set/classes.txt": "car\nblue\nred"}),
        ("set/images/train", "set", {"set/labels/train/classes.txt": "car\nblue\nred"}),
        ("set/images/train", "set", {"set/signs.yaml": f"train: images/train\n{NAMES}"}),
        ("set/train/images", "set/train", {"set/data.yaml": f"train: ../train/images\n{NAMES}"}),
    ],
)
def test_yolo_labels_join_a_set_in_its_own_numbering(images, output, settings):
    put(settings | {f"{images}/a.png": None, f"{images.replace('images', 'labels')}/a.txt": ROW})
    picture(Path(images, "b.png"), red=(0, 0, 9, 9))
    write_detections(FAKE, images, output, format="yolo")
    dataset = read_labels("set")
    assert [dataset.classes[image.labels[0]] for image in dataset.images] == ["car", "red"]


def test_no_yolo_set_is_made_inside_the_labels_of_another():
    put({"set/images/a.png": None, "set/labels/a.txt": ROW})
    before = everything()
    with pytest.raises(gradet.GradetError, match="the set's own folder"):
        write_detections(FAKE, "set/images", "set/labels", format="yolo")
    assert everything() == before


@pytest.mark.parametrize("format", ["labelme", "yolo"])
def test_labels_move_with_their_pictures(format):
    picture(Path("work/photos/a.png"), red=(0, 0, 9, 9))
    write_detections(FAKE, "work/photos", "work/set", format=format)
    Path("work").rename("moved")
    assert read_labels("moved/set").images[0].path.samefile("moved/photos/a.png")


def test_raw_pictures_that_differ_in_one_pixel_are_other_input():
    scan = bytearray(b"BM" + bytes(10**6))
    before = manifest.input_digest(bytes(scan))
    scan[77_777] = 1
    assert manifest.input_digest(bytes(scan)) != before


def test_an_empty_file_is_spared_if_it_is_write_protected():
    Path("a.csv").touch(0o444)
    assert_refused(write_detections, "write-protected", FAKE, "spring", "a.csv")


def test_a_retouch_soon_after_a_large_run_of_the_last_version_is_refused(old_copy, faces):
    with Path("out/.gradet-sources").open("a") as file:
        file.writelines(f"{number} {number}\n" for number in range(5000))
    os.utime("out/.gradet-sources", (old_copy.stat().st_mtime,) * 2)
    picture(Path("saved.png"), blue=(0, 0, 9, 9)).replace(old_copy)
    assert_refused(JOBS["blur"][0], "0.2.0", faces, "spring")
