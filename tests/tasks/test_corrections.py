import json
import shutil
from dataclasses import replace
from pathlib import Path

import clips
import numpy as np
import pytest
from PIL import Image, ImageSequence

import gradet
from gradet.cli import run
from gradet.images import read_image

HEADER = "file,frame,xmin,ymin,xmax,ymax\n"
LEFT, RIGHT, CORNER = (10, 15, 75, 92), (110, 15, 175, 92), (180, 100, 190, 110)


@pytest.fixture
def pair(frames, tmp_path, monkeypatch):
    """Frames with two faces, 100 pixels apart, and no black."""
    monkeypatch.chdir(tmp_path)
    pair = [np.hstack([frame[:, :100], frame[:, :100]]).clip(40) for frame in frames[:6]]
    Path("in").mkdir()
    Image.fromarray(pair[0]).save("in/a.png")
    return pair


def labels(name, *rows):
    Path(name).write_text(HEADER + "".join(",".join(map(str, (file, frame, *box))) + "\n" for file, frame, box in rows))
    return name


def black(pixels, box):
    """The share that is covered."""
    return (np.asarray(pixels)[box[1] : box[3], box[0] : box[2]].max(2) < 25).mean()


def test_several_models_are_covered_in_one_pass(faces, pair, capsys):
    gradet.template(pair[0][95:, 20:80]).save("suit.gradet")
    suit = gradet.load("suit.gradet")
    alone = [np.asarray(gradet.blur_image(each, pair[0], style="fill")).any(2) for each in (faces, suit)]
    assert run(["blur", "-m", "face", "-m", "suit.gradet", "in", "-o", "out", "--style", "fill"]) == 0
    left = read_image("out/a.png").any(2)
    assert (left == alone[0] & alone[1]).mean() > 0.98 and left.mean() < min(map(np.mean, alone)) - 0.03
    assert run(["blur", "in", "-o", "out", "--style", "fill"]) == 1 and "another" in capsys.readouterr().err


def test_each_model_is_judged_by_its_own_threshold(faces, pair):
    never_sure = gradet.Detector(replace(faces.model, classes=("head",), calibration=(0.01, 0), threshold=0.9))
    covers = gradet.find_covers([never_sure, faces], pair[0], keep=[LEFT])
    assert covers.detections.labels[~covers.doubtful].tolist() == ["face", "face"]
    assert "head" in covers.detections.labels
    assert sorted(covers.kept[~covers.doubtful]) == [False, True]


def test_a_kept_region_is_untouched_and_an_added_one_is_covered_exactly(faces, pair):
    result = np.asarray(
        gradet.blur_image(faces, pair[0], style="fill", margin=2, keep=[LEFT], boxes=[(20, 20, 30, 25)])
    )
    assert black(result, RIGHT) == 1 and black(result, (20, 20, 30, 25)) == 1
    assert (result != pair[0]).any(2)[15:92, 10:75].sum() == 50


def test_a_kept_region_does_not_bare_the_face_beside_it(faces, pair):
    result = gradet.blur_image(faces, pair[0], style="fill", keep=[(0, 0, 135, 120)])
    assert black(result, LEFT) == 0 and black(result, (126, 40, 160, 70)) == 1


@pytest.mark.parametrize("boxes", [[(1, 2, 3)], [(30, 30, 10, 10)], [(0, 0, np.nan, 5)], "labels.json"])
def test_malformed_boxes_are_refused(boxes, faces, pair):
    with pytest.raises(gradet.GradetError, match="left, top, right and bottom"):
        gradet.blur_image(faces, pair[0], boxes=boxes)


def test_corrected_labels_replace_the_copy_but_forgotten_ones_do_not(pair, capsys):
    command = ["blur", "in", "-o", "out", "--style", "fill"]
    assert run(command) == 0
    for box in ((0, 100, 9, 109), CORNER):
        options = [
            "--boxes",
            labels("add.csv", ("in/a.png", "", box)),
            "--keep",
            labels("k.csv", ("in/a.png", "", LEFT)),
        ]
        assert run(command + options) == 0
        line = json.loads(capsys.readouterr().out.splitlines()[-1])
        assert (line["covered"] - line["doubtful"], line["added"], line["kept"]) == (2, 1, 1)
        assert black(read_image("out/a.png"), box) == 1 and black(read_image("out/a.png"), LEFT) == 0
    assert run(command) == 1 and black(read_image("out/a.png"), CORNER) == 1


def test_every_split_counts_and_a_picture_is_known_by_its_content(faces, pair):
    for split, frame in zip(("train", "val", "test"), pair, strict=False):
        for kind in ("images", "labels"):
            Path("set", kind, split).mkdir(parents=True)
        Image.fromarray(frame).save(f"set/images/{split}/b.png")
        Path(f"set/labels/{split}/b.txt").write_text(f"0 0.925 {105 / len(frame)} 0.05 {10 / len(frame)}")
        shutil.copy(f"set/images/{split}/b.png", f"in/{split}.png")
    for source in ("set", "set/data.yaml"):
        results = gradet.blur_files(faces, "in/[tv]*", "out", style="fill", boxes=source)
        assert [black(read_image(Path("out", Path(each.file).name)), CORNER) for each in results] == [1, 1, 1]
        Path("set/data.yaml").write_text("train: images/train\nval: images/val\ntest: images/test\nnames: [a]")
        shutil.rmtree("out")


def test_labels_that_would_silently_do_the_wrong_thing_are_refused(faces, pair):
    gradet.blur_files(faces, "in", "out")
    with pytest.raises(gradet.GradetError, match="no labels"):
        gradet.blur_files(faces, "in", "new", keep="in")
    faults = {
        "differs from": {"boxes": labels("copy.csv", ("out/a.png", "", CORNER))},
        "outside": {"boxes": labels("far.csv", ("in/a.png", "", (900, 900, 950, 950)))},
    }
    for message, options in faults.items():
        with pytest.raises(gradet.GradetError, match=message):
            gradet.blur_files(faces, "in", "new", **options)
    assert not Path("new").exists()


def test_a_box_is_for_its_own_page(faces, pair):
    Image.fromarray(pair[0]).save("a.tif", save_all=True, append_images=[Image.fromarray(pair[0])])
    gradet.blur_file(faces, "a.tif", "b.tif", style="fill", keep=labels("keep.csv", ("a.tif", 2, LEFT)))
    assert [black(page, LEFT) > 0.5 for page in ImageSequence.Iterator(Image.open("b.tif"))] == [True, False]


@pytest.mark.parametrize("frame", [4, ""])
def test_in_a_video_a_kept_box_keeps_its_whole_track(frame, faces, pair):
    clips.write(Path("a.mp4"), pair)
    keep = labels("keep.csv", ("a.mp4", frame, np.add(LEFT, [16, 0, 16, 0])))
    boxes = labels("add.csv", ("a.mp4", "", CORNER), ("a.mp4", 1, (0, 0, 8, 8)), ("a.mp4", 2, (0, 0, 8, 8)))
    assert gradet.blur_file(faces, "a.mp4", "b.mp4", style="fill", keep=keep, boxes=boxes).kept == 1
    for number, pixels in enumerate(clips.shown(Path("b.mp4"))[1]):
        face = np.add((26, 35, 58, 72), [4 * number, 0] * 2)
        assert black(pixels, face) == 0 and black(pixels, face + np.array([100, 0] * 2)) == 1
        assert black(pixels, CORNER) > 0.8 and (black(pixels, (0, 0, 8, 8)) > 0.8) == (number in (1, 2))
    with pytest.raises(gradet.GradetError, match="from 0 to 5"):
        gradet.blur_file(faces, "a.mp4", "c.mp4", boxes=labels("late.csv", ("a.mp4", 6, CORNER)))
    assert not Path("c.mp4").exists()


def test_keeping_ends_at_a_cut(faces, frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    elsewhere = frames[0].copy()
    elsewhere[:, 85:] = elsewhere[100:] = 255
    clips.write(Path("a.mp4"), [frames[0]] * 3 + [elsewhere] * 3)
    gradet.blur_file(faces, "a.mp4", "b.mp4", style="fill", keep=labels("keep.csv", ("a.mp4", 0, LEFT)))
    assert [black(pixels, (26, 35, 58, 72)) > 0.5 for pixels in clips.shown(Path("b.mp4"))[1]] == [False] * 3 + [
        True
    ] * 3
