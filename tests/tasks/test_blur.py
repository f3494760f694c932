import io
import json

import av
import clips
import numpy as np
import pytest
from fakes import Elsewhere
from PIL import ExifTags, Image, ImageCms, ImageSequence, PngImagePlugin

import gradet
from gradet.cli import run
from gradet.images import open_image, read_image
from gradet.images.writing import viewable_name
from gradet.tasks.batch.executors import process_pool

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def detail(pixels, shift=0):
    """The roughness of the face's part of a frame. It is over 8 in the original."""
    left, top, right, bottom = clips.FACE + np.array([shift, 0, shift, 0])
    grey = np.atleast_3d(pixels)[top:bottom, left:right, 0].astype(float)
    return np.abs(np.diff(grey, 2, axis=0)).mean()


def hidden(pixels, shift=0):
    return detail(pixels, shift) < 2.5


@pytest.mark.parametrize("style", ["blur", "pixelate", "fill"])
@pytest.mark.parametrize("turn", [0, 1, 2, 3])
def test_a_face_is_covered_whichever_way_up_and_the_rest_is_untouched(style, turn, faces, frames):
    given = np.rot90(frames[0], turn).copy()
    result = np.rot90(np.asarray(gradet.blur_image(faces, given, style=style)), -turn)
    assert detail(frames[0]) > 8 and (np.rot90(given, -turn) == frames[0]).all()
    face = result[30:78, 22:62].reshape(-1, 3)
    assert {"blur": hidden(result), "pixelate": len(np.unique(face, axis=0)) < 30, "fill": not face.any()}[style]
    assert (result[:, 130:] == frames[0][:, 130:]).all()


@pytest.mark.parametrize(("zoom", "angle"), [(0.3, 0), (1, 45), (8, 0)])
def test_small_tilted_and_large_faces_are_covered_as_strongly(zoom, angle, faces, frames):
    centre, size = (42, 53), np.rint(np.multiply(clips.SIZE, zoom)).astype(int).tolist()
    given = Image.fromarray(frames[0]).rotate(angle, Image.Resampling.BICUBIC, center=centre).resize(size)
    result = gradet.blur_image(faces, given).resize(clips.SIZE).rotate(-angle, Image.Resampling.BICUBIC, center=centre)
    assert np.abs(np.diff(np.asarray(result, int)[35:70, 28:56], axis=0)).max() < 12


def test_nothing_of_the_original_rides_along_in_a_jpeg(faces, frames, tmp_path):
    stored, exif = Image.fromarray(np.rot90(frames[0])), Image.Exif()
    stored.save(preview := io.BytesIO(), "JPEG")
    exif[ExifTags.Base.Orientation], exif[ExifTags.IFD.GPSInfo] = 6, {ExifTags.GPS.GPSMapDatum: "secret"}
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2001:02:03 04:05:06", 0x927C: preview.getvalue()}
    extras = {"exif": exif, "xmp": b"secret", "comment": "secret", "icc_profile": PROFILE}
    stored.save(source := tmp_path / "a.jpg", "MPO", save_all=True, append_images=[stored], **extras)
    source.write_bytes(source.read_bytes() + b"secret motion photo")
    target = tmp_path / "b.jpg"
    assert gradet.blur_file(faces, source, target).found == 1
    assert b"secret" not in target.read_bytes() and target.read_bytes().count(b"\xff\xd8\xff") == 1
    assert read_image(target).shape == frames[0].shape and hidden(read_image(target))
    with Image.open(target) as copy:
        assert copy.info["icc_profile"] == PROFILE and ExifTags.IFD.GPSInfo not in copy.getexif()
        assert copy.getexif().get_ifd(ExifTags.IFD.Exif) == {ExifTags.Base.DateTimeOriginal: "2001:02:03 04:05:06"}


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("jpg", "CMYK"), ("jpg", "L"), ("png", "P"), ("png", "I;16"), ("tif", "F"), ("bmp", "RGB"), ("heic", "RGB")],
)
def test_format_and_depth_are_kept(suffix, mode, faces, frames, tmp_path):
    picture, source = Image.fromarray(frames[0]), tmp_path / f"a.{suffix}"
    if suffix == "heic":
        pytest.importorskip("pillow_heif").register_heif_opener()
    picture = Image.fromarray(frames[0][..., 0] * np.uint16(257)) if mode == "I;16" else picture.convert(mode)
    (text := PngImagePlugin.PngInfo()).add_text("place", "secret")
    picture.save(source, pnginfo=text, thumbnails=[64], quality=95) if suffix != "tif" else picture.save(source)
    gradet.blur_file(faces, source, target := tmp_path / f"b.{suffix}")
    with open_image(source) as before, open_image(target) as after:
        assert (after.format, after.mode) == (before.format, mode.replace("P", "RGB"))
        assert not after.info.get("thumbnails") and b"secret" not in target.read_bytes()
    assert hidden(read_image(target))
    assert np.abs(np.subtract(read_image(target), read_image(source), dtype=int))[:, 130:].max() < 6


@pytest.mark.parametrize("suffix", ["gif", "webp", "png", "tif", "avif"])
def test_every_frame_and_page_is_covered(suffix, faces, frames, tmp_path):
    first, *others = map(Image.fromarray, frames[::4])
    first.save(source := tmp_path / f"a.{suffix}", save_all=True, append_images=others, duration=[100, 200, 300])
    assert gradet.blur_file(faces, source, tmp_path / f"b.{suffix}").found == (3 if suffix == "tif" else 1)
    with Image.open(tmp_path / f"b.{suffix}") as copy:
        pages = [(page.convert("RGB"), page.info.get("duration")) for page in ImageSequence.Iterator(copy)]
    assert [duration for _, duration in pages] == ([None] * 3 if suffix == "tif" else [100, 200, 300])
    assert all(detail(page, 16 * number) < 4 for number, (page, _) in enumerate(pages))


def test_a_tiffs_preview_page_is_dropped(faces, frames, tmp_path):
    preview = Image.fromarray(frames[0]).reduce(6)
    preview.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 1}}
    Image.fromarray(frames[0]).save(tmp_path / "a.tif", save_all=True, append_images=[preview])
    gradet.blur_file(faces, tmp_path / "a.tif", tmp_path / "b.tif")
    assert [Image.open(tmp_path / name).n_frames for name in ("a.tif", "b.tif")] == [2, 1]


def test_other_processes_make_the_same_copies(faces, frames, tmp_path):
    clips.write(tmp_path / "in" / "a.mp4", frames[:3])
    Image.fromarray(frames[0]).save(tmp_path / "in" / "b.png")
    here = gradet.blur_files(faces, tmp_path / "in", tmp_path / "here", workers=1)
    with process_pool(1) as pool:
        assert (
            gradet.blur_files(faces, tmp_path / "in", tmp_path / "there", executor=Elsewhere(pool), workers=1) == here
        )
    for name in ("a.mp4", "b.png"):
        assert (tmp_path / "here" / name).read_bytes() == (tmp_path / "there" / name).read_bytes()


@pytest.mark.parametrize("faint", [0, 1])
def test_a_face_under_transparency_is_gone(faint, faces, frames, tmp_path):
    alpha = np.broadcast_to(np.where(np.arange(clips.SIZE[0]) > 130, 255, faint), frames[0].shape[:2]).astype(np.uint8)
    Image.fromarray(np.dstack([frames[0], alpha])).save(tmp_path / "a.png")
    gradet.blur_file(faces, tmp_path / "a.png", tmp_path / "b.png")
    result = np.asarray(Image.open(tmp_path / "b.png"))
    assert hidden(result) and (result[..., 3] == alpha).all()


@pytest.mark.parametrize("name", clips.KINDS)
def test_a_video_keeps_its_sound_timing_and_colour_and_loses_its_faces_and_place(name, faces, frames, tmp_path):
    kind, target = clips.KINDS[name], tmp_path / "out" / viewable_name(name)
    source = clips.write(tmp_path / name, frames, **kind)
    assert gradet.blur_file(faces, source, target).found == 1
    (times, before), (new_times, after) = clips.shown(source), clips.shown(target)
    assert new_times == pytest.approx(times, abs=0.002)
    assert all(hidden(pixels, 4 * number) for number, pixels in enumerate(after))
    assert np.median(np.abs(np.subtract(before, after, dtype=int))[:, :, 170:].max(axis=3)) <= 3
    if "sound" in kind and name != "broadcast.ts":
        assert clips.sound_of(target) == clips.sound_of(source)
    with av.open(source) as old, av.open(target) as new:
        assert not any("location" in key.lower() for key in new.metadata)
        assert new.duration == pytest.approx(1e6 * (times[-1] + 0.04), abs=30_000)
        tags = [(f.format.name, f.color_trc, f.color_primaries) for f in (next(c.decode(video=0)) for c in (old, new))]
        assert tags[0] == tags[1] or name == "screen.mkv"


def test_a_face_is_covered_before_between_and_after_its_sightings(faces, frames, tmp_path):
    """Scrambling the rows keeps the detector from seeing the face, but leaves its detail."""
    order = np.random.default_rng(0).permutation(clips.SIZE[1])
    scrambled = [frame if number in (3, 4, 8, 9) else frame[order] for number, frame in enumerate(frames)]
    source = clips.write(tmp_path / "a.mp4", scrambled)
    assert not len(faces.detect(scrambled[0]))
    gradet.blur_file(faces, source, tmp_path / "b.mp4", style="fill")
    for number, pixels in enumerate(clips.shown(tmp_path / "b.mp4")[1]):
        assert pixels[25:82, 18 + 4 * number : 66 + 4 * number].max() < 20


def test_the_command_counts_lists_and_goes_on(frames, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    clips.write(tmp_path / "in" / "sub" / "a.avi", frames[:3])
    Image.fromarray(frames[0]).save("in/a.jpg")
    Image.new("RGB", (50, 50)).save("in/blank.png")
    (tmp_path / "in" / "cut.jpg").write_bytes((tmp_path / "in" / "a.jpg").read_bytes()[:1500])
    for _ in range(2):
        assert run(["blur", "in", "--output", "in/safe"]) == 1
        out, err = capsys.readouterr()
        counts = {
            line["file"]: line.get("covered", 0) - line.get("doubtful", 1)
            for line in map(json.loads, out.split("\n")[:-1])
        }
        assert counts == {"in/a.jpg": 1, "in/blank.png": 0, "in/cut.jpg": -1, "in/sub/a.avi": 1}
        assert "no face found in in/blank.png" in err and "a.jpg" not in err
    written = {path.name for path in (tmp_path / "in" / "safe").rglob("[!.]*.*")}
    assert written == {"a.jpg", "blank.png", "a.avi.mkv"}
    for options, message in (
        ("-o in", "overwrite an input"),
        ("-o x --threshold 50", "threshold"),
        ("-o x --margin -1", "margin"),
    ):
        assert run(["blur", "in", *options.split()]) == 1
        assert message in capsys.readouterr().err


def test_valid_pictures_of_many_kinds_come_out_as_they_went_in(data, faces, tmp_path):
    results = gradet.blur_files(faces, data / "formats", tmp_path, min_size=5000)
    assert len(results) > 100 and [result.error for result in results if result.error] == []
    for result in results:
        paths = result.file, result.file.replace(str(data / "formats"), str(tmp_path))
        before, after = map(read_image, paths)
        for key in ("gamma", "chromaticity", "icc_profile"):
            assert Image.open(paths[0]).info.get(key) == Image.open(paths[1]).info.get(key), result.file
        if not result.found + result.doubtful:
            assert np.abs(np.atleast_3d(before) - np.atleast_3d(after).astype(int)).mean() < 4, result.file


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_colour_keeps_its_brightness(bits, faces, frames, tmp_path):
    values = (frames[0].astype(np.uint16) << bits - 8).astype(">u2")
    (tmp_path / "a.ppm").write_bytes(b"P6 %d %d 65535\n" % values.shape[1::-1] + values.tobytes())
    gradet.blur_file(faces, tmp_path / "a.ppm", tmp_path / "b.ppm")
    copy = read_image(tmp_path / "b.ppm")
    assert hidden(copy)
    assert copy[:, 130:] == pytest.approx(frames[0][:, 130:].astype(int), abs=2)


def test_a_face_that_the_detector_loses_is_followed_by_its_looks_for_a_while(faces, astronaut, tmp_path):
    """The face fades into stripes, which go on, and then turn back."""
    head = np.asarray(clips.head(astronaut))
    stripes = np.broadcast_to(
        np.add(*np.sin(np.indices(head.shape[:2]) / [[[5]], [[7]]]))[..., None] * 45 + 150, head.shape
    )
    lefts, frames = [60 - abs(60 - 4 * n) if n < 30 else 0 for n in range(42)], []
    for number, left in enumerate(lefts):
        frames.append(frame := np.full((*clips.SIZE[::-1], 3), 90, np.uint8))
        frame[:100, left : left + 85] = head + (stripes - head) * min(number / 8, 1)
    source = clips.write(tmp_path / "a.mp4", frames, times=[80 * n for n in range(42)])
    assert not len(gradet.find_covers(faces, frames[12], threshold=0.9).detections)
    gradet.blur_file(faces, source, tmp_path / "b.mp4", style="fill", threshold=0.9)
    shown = clips.shown(tmp_path / "b.mp4")[1]
    covered = [pixels[35:72, left + 26 : left + 58].max() < 20 for pixels, left in zip(shown, lefts, strict=True)]
    assert all(covered[:28]) and not covered[-1]
