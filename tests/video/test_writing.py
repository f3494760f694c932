import struct
from fractions import Fraction

import av
import clips
import containers
import numpy as np
import pytest

from gradet.errors import ImageError

RED, BLUE = (220, 30, 30), (30, 30, 220)
DISPLAY = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"


def halves(count=3):
    """Frames that are red in their left 24 columns, and blue in the other 40."""
    return [np.where(np.arange(64)[:, None] < 24, RED, BLUE).astype(np.uint8)[None].repeat(48, 0)] * count


def film(path, frames, codec="libx264", layout="yuv420p", options=None, **metadata):
    with av.open(path, "w") as output:
        output.metadata.update(metadata)
        stream = output.add_stream(codec, 25, options, pix_fmt=layout, width=64, height=48)
        for pixels in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24")))
        output.mux(stream.encode())
    return path


def decoded(path):
    with av.open(path) as file:
        return list(file.decode(video=0))


def pixels(path):
    return np.array([frame.to_ndarray(format="rgb24") for frame in decoded(path)], int)


@pytest.mark.parametrize("name", ["a.mov", "a.mkv", "stream.h264"])
def test_what_is_cropped_away_is_not_in_the_copy(name, tmp_path):
    if name == "stream.h264":
        source = film(tmp_path / name, halves(), options={"x264-params": "crop-rect=26,0,0,8"})
    else:
        source = containers.describe(film(tmp_path / "a.mov", halves()), containers.clap(38, 40, 13, -4))
        source = source if name == "a.mov" else containers.remux(source, tmp_path / name)
    copy = pixels(clips.copied(source, "b.mp4"))
    assert copy.shape == np.shape(clips.shown(source)[1]) == (3, 40, 38, 3) and np.abs(copy - BLUE).max() < 20


def test_a_crop_is_in_stored_pixels_before_any_turn(tmp_path):
    source = clips.write(tmp_path / "a.mp4", [np.rot90(frame) for frame in halves()], turn=90)
    copy = np.array(clips.shown(clips.copied(containers.describe(source, containers.clap(38, 48, 13, 0)), "b.mp4"))[1])
    assert copy.shape == (3, 38, 48, 3) and np.abs(copy - BLUE).max() < 20


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.mov", "qtrle", "argb"),
        ("a.mov", "png", "rgba64be"),
        ("a.mkv", "ffv1", "yuva420p"),
        ("a.webm", "libvpx-vp9", "yuva420p"),
    ],
)
def test_what_is_transparent_is_black_in_the_copy(name, codec, layout, tmp_path):
    frames = [np.dstack([frame, (frame[..., 2] > 99) * np.uint8(alpha)]) for frame in halves(1) for alpha in (255, 0)]
    copy = pixels(clips.copied(film(tmp_path / name, frames, codec, layout), f"b{name[1:]}"))
    assert copy[0, :, :20].max() < 20 and np.abs(copy[0, :, 28:] - BLUE).max() < 20 and copy[1].max() < 20


def test_the_unused_byte_of_an_avi_is_no_alpha(tmp_path):
    source = film(tmp_path / "a.avi", [np.dstack([frame, frame[..., 0] * 0]) for frame in halves()], "rawvideo", "bgra")
    assert np.abs(pixels(clips.copied(source, "b.mkv"))[:, :, 28:] - BLUE).max() < 20


@pytest.mark.parametrize("layout", ["yuv420p", "yuv420p10le"])
def test_closed_captions_are_dropped(layout, tmp_path):
    source = film(tmp_path / "a.h264", halves(1), layout=layout)
    payload = b"\xb5\x001GA94\x03\x42\xff\xfcSE\xfcCR\xff"
    head, picture, tail = source.read_bytes().partition(b"\0\0\1\x65")
    source.write_bytes(head + b"\0\0\1\x06\x04" + bytes([len(payload)]) + payload + b"\x80" + picture + tail)
    assert "A53_CC" in decoded(source)[0].side_data
    assert b"GA94" not in clips.copied(source, "b.mp4").read_bytes()


@pytest.mark.parametrize(("codec", "target"), [("libx265", "b.mp4"), ("libx264", "b.mkv"), ("libx265", "b.webm")])
def test_hdr10_metadata_is_kept(codec, target, tmp_path):
    options = {
        "x265-params": f"log-level=none:master-display={DISPLAY}:max-cll=1000,400",
        "x264-params": f"mastering-display={DISPLAY}:cll=1000,400",
    }
    source = film(tmp_path / "a.mp4", halves(), codec, "yuv420p10le", options)
    before, after = (decoded(path)[0] for path in (source, clips.copied(source, target)))
    old, new = (np.frombuffer(bytes(f.side_data["MASTERING_DISPLAY_METADATA"]), "i4")[:20] for f in (before, after))
    assert new[::2] / new[1::2] == pytest.approx(old[::2] / old[1::2], abs=1e-4)
    assert struct.unpack("2I", bytes(after.side_data["CONTENT_LIGHT_LEVEL"])) == (1000, 400)
    assert after.format.name == "yuv420p10le"


@pytest.mark.parametrize("target", ["b.mp4", "b.webm"])
def test_interlaced_video_keeps_its_frames_and_loses_its_combing(target, tmp_path):
    frames = np.zeros((5, 48, 64, 3), np.uint8)
    for field in range(10):
        frames[field // 2, field % 2 :: 2, 5 * field : 5 * field + 16] = 200
    source = film(tmp_path / "a.ts", frames, options={"x264-params": "tff=1", "flags": "+ildct"})
    before, after = (np.abs(np.diff(pixels(path), axis=1)).mean() for path in (source, clips.copied(source, target)))
    assert after < before / 5 and clips.shown(tmp_path / target)[0] == pytest.approx(np.arange(5) / 25)
    with av.open(tmp_path / target) as copy:
        assert copy.duration == 200_000


@pytest.mark.parametrize("target", ["b.mp4", "b.mkv", "b.webm"])
def test_pixel_shape_and_date_are_kept(target, tmp_path):
    source = film(tmp_path / "a.mov", halves(), creation_time=(date := "2001-02-03T04:05:06.000000Z"))
    copy = clips.copied(containers.describe(source, containers.box(b"pasp", struct.pack(">2I", 3, 2))), target)
    with av.open(copy) as file:
        stream = file.streams.video[0]
        assert stream.cctx.width * stream.sample_aspect_ratio / stream.cctx.height == Fraction(2)
        assert file.metadata["creation_time"] == date


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.avi", "mjpeg", "yuvj422p"),
        ("a.mkv", "ffv1", "gray"),
        ("a.mkv", "ffv1", "gbrp12le"),
        ("a.avi", "png", "rgb24"),
    ],
)
@pytest.mark.parametrize("target", ["b.mp4", "b.webm"])
def test_other_layouts_keep_their_colours(name, codec, layout, target, tmp_path):
    source = film(tmp_path / name, halves(), codec, layout)
    assert np.median(np.abs(pixels(clips.copied(source, target)) - pixels(source)).max(axis=3)) <= 4


@pytest.mark.parametrize(("codec", "name"), [("libx264", "a.avi"), ("mpeg4", "a.avi"), ("libx264", "a.asf")])
def test_reordered_frames_without_timestamps_are_evenly_timed(codec, name, tmp_path):
    source = film(tmp_path / name, halves(12), codec, options={"bf": "3"})
    assert np.diff(clips.shown(source)[0]) == pytest.approx([0.04] * 11)


def test_a_rare_colour_matrix_is_refused_by_name(tmp_path):
    with pytest.raises(ImageError, match="YCgCo"):
        clips.shown(film(tmp_path / "a.mp4", halves(), options={"x264-params": "colormatrix=YCgCo"}))


def test_ordered_chapters_are_refused_and_plain_ones_are_not(tmp_path):
    with av.open(film(tmp_path / "a.mp4", halves())) as old, av.open(source := tmp_path / "a.mkv", "w") as new:
        new.set_chapters([{"id": 1, "start": 0, "end": 1, "time_base": Fraction(1, 25), "metadata": {}}])
        stream = new.add_stream_from_template(old.streams[0])
        for packet in (packet for packet in old.demux() if packet.size):
            packet.stream = stream
            new.mux(packet)
    assert len(decoded(clips.copied(source, "b.mkv"))) == 3
    source.write_bytes(source.read_bytes().replace(b"\x45\xdb\x81\x01", b"\x45\xdd\x81\x01"))
    with pytest.raises(ImageError, match="ordered chapters"):
        clips.copied(source, "c.mkv")
