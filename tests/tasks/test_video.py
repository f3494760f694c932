import csv
import json
import sys
from fractions import Fraction

import av
import clips
import numpy as np
import pytest
from PIL import Image

import gradet
from gradet.cli import run
from gradet.images.writing import viewable_name
from gradet.video.reading import open_video


@pytest.mark.parametrize("name", clips.KINDS)
def test_a_video_is_read_as_shown_and_drawn_on_with_its_sound_and_timing(name, faces, frames, tmp_path):
    kind, drawn = clips.KINDS[name], tmp_path / "out" / viewable_name(name)
    source = clips.write(tmp_path / name, frames, **kind)
    results = list(gradet.detect_video(faces, source, draw=drawn))
    times = np.array(kind.get("times", range(0, 480, 40))) / 1000
    assert [result.time - results[0].time for result in results] == pytest.approx(times, abs=0.001)
    for number, result in enumerate(results):
        assert (result.frame, result.width, result.height, result.tracks.tolist()) == (number, *clips.SIZE, [1])
        assert result.detections.xyxy[0] == pytest.approx(clips.FACE + np.array([4, 0, 4, 0]) * number, abs=10)
    assert np.abs(np.subtract(clips.shown(source)[1], frames, dtype=int)).mean() < 3
    new_times, pictures = clips.shown(drawn)
    assert new_times == pytest.approx([result.time for result in results], abs=0.002)
    change = np.abs(np.subtract(pictures, clips.shown(source)[1], dtype=int)).max(axis=3)
    assert np.median(change) < 5 and change[:, :, 140:].mean() < 5 and (change > 60).sum(axis=(1, 2)).min() > 200
    if "sound" in kind and name != "broadcast.ts":  # whose packets have headers that other containers leave out
        assert clips.sound_of(drawn) == clips.sound_of(source)


@pytest.mark.parametrize("name", clips.KINDS)
def test_pixels_in_reused_memory_are_the_same_for_as_long_as_they_last(name, frames, tmp_path):
    source = clips.write(tmp_path / name, frames, **clips.KINDS[name])
    expected, lent = clips.shown(source)[1], []
    with open_video(source) as video:
        for number, frame in enumerate(video.frames()):
            lent.append(video.pixels(frame, lasting=2))
            assert np.array_equal(lent[-3:], expected[: number + 1][-3:])
    assert np.shares_memory(lent[0], lent[3])


def test_narrow_pixels_are_widened(faces, frames, tmp_path):
    source = clips.write(tmp_path / "a.mp4", [frame[:, ::2] for frame in frames], sample_aspect_ratio=Fraction(2))
    first, *_ = gradet.detect_video(faces, source, draw=tmp_path / "b.mp4")
    assert first.detections.xyxy[0] == pytest.approx(clips.FACE, abs=10)
    assert clips.shown(tmp_path / "b.mp4")[1][0].shape == frames[0].shape


def test_the_command_takes_videos_among_photos_and_goes_past_bad_ones(frames, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    hidden = [frame if number not in (4, 5) else frame * 0 for number, frame in enumerate(frames)]
    clips.write(tmp_path / "in" / "b:1.MP4", hidden)
    Image.fromarray(frames[0]).save("in/a.png")
    (tmp_path / "in" / "c.mov").write_text("ffconcat version 1.0\nfile a.png\n")
    (tmp_path / "in" / "d.mp4").touch()
    assert run(["detect", "in", "--draw", "drawn"]) == 1
    out, err = capsys.readouterr()
    photo, *video, bad, empty = map(json.loads, out.splitlines())
    assert "frame" not in photo and "not a video" in bad["error"] and empty["error"] in err
    assert [(line["frame"], line["time"]) for line in video] == [(n, n * 40 / 1000) for n in range(12)]
    assert [[(d["track"], d["filled"]) for d in line["detections"]] for line in video] == [
        [(1, n in (4, 5))] for n in range(12)
    ]
    assert sorted(path.name for path in (tmp_path / "drawn").glob("[!.]*")) == ["a.png", "b:1.MP4"]
    assert run(["detect", "in", "-o", "out.jsonl", "-j", "1"]) == 1
    assert (tmp_path / "out.jsonl").read_text() == out
    run(["detect", "in", "-o", "out.csv"])
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(row["frame"], row["track"]) for row in rows[:3]] == [("", ""), ("0", "1"), ("1", "1")]
    assert run(["detect", "in", "-f", "coco"]) == 0
    assert run(["detect", "in/b:1.MP4", "-f", "coco"]) == 1
    assert "labels are for pictures" in capsys.readouterr().err


def test_a_cut_off_video_is_an_error_and_leaves_no_drawing(faces, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (100, 32, 32, 3), np.uint8)
    source = clips.write(tmp_path / "a.mkv", noise)
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    with pytest.raises(gradet.ImageError, match="truncated"):
        list(gradet.detect_video(faces, source, draw=tmp_path / "b.mkv"))
    assert list(tmp_path.iterdir()) == [source]
    with pytest.raises(gradet.GradetError, match="overwrite"):
        list(gradet.detect_video(faces, source, draw=source))


def test_clips_joined_end_to_end_run_on_in_time(faces, frames, tmp_path):
    (source := tmp_path / "b.ts").write_bytes(clips.write(tmp_path / "a.ts", frames * 2, sound="aac").read_bytes() * 2)
    times = [result.time for result in gradet.detect_video(faces, source, draw=tmp_path / "b.mkv")]
    assert np.diff(times) == pytest.approx([0.04] * 47)
    assert len(clips.sound_of(tmp_path / "b.mkv")) == len(clips.sound_of(source))


def test_a_missing_extra_is_named(frames, tmp_path, monkeypatch, capsys):
    source = clips.write(tmp_path / "a.mp4", frames[:1])
    monkeypatch.setitem(sys.modules, "av", None)
    for command in (["detect"], ["blur", "-o", str(tmp_path / "out")]):
        assert run([*command, str(source)]) == 1
        assert "a.mp4 needs the extra gradet[video]" in capsys.readouterr().err


def test_sound_alone_is_no_video(faces, tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as output:
        audio, samples = output.add_stream("aac", 8000), av.AudioFrame.from_ndarray(np.zeros((2, 4096), "f"), "fltp")
        samples.sample_rate = 8000
        output.mux(audio.encode(samples) + audio.encode())
    with pytest.raises(gradet.ImageError, match="holds no video"):
        list(gradet.detect_video(faces, tmp_path / "a.mp4"))


def test_a_video_with_undecodable_tags_is_read_and_copied(faces, frames, tmp_path):
    source = clips.write(tmp_path / "a.mkv", frames[:2], sound="aac")
    data = source.read_bytes()
    source.write_bytes(data.replace(b"+48.8577", b"\xe9\xff8.8577").replace(b"und", b"\xe9nd"))
    assert source.read_bytes() != data
    assert [len(each.tracks) for each in gradet.detect_video(faces, source, draw=tmp_path / "b.mp4")] == [1, 1]


def test_counts_are_of_detections_in_a_picture_and_of_tracks_in_a_video(faces, frames, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    clips.write(tmp_path / "a.mp4", [*frames[:3], *[frames[0] * 0] * 15, *frames[:3]])
    Image.fromarray(np.hstack(frames[:3])).save("=b.png")
    assert run(["detect", "a.mp4", "=b.png", "c.png", "--format", "counts"]) == 1
    rows = capsys.readouterr().out.splitlines()
    assert rows == ["file,face,error", "a.mp4,2,", "'=b.png,3,", "c.png,,c.png does not exist; check the path"]
    run(["detect", "=b.png"])
    assert json.loads(capsys.readouterr().out) == {"file": "=b.png"} | faces.detect("=b.png")[:].to_dict()
