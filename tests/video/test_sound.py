import itertools
import struct
from fractions import Fraction

import av
import clips
import containers
import numpy as np
import pytest

from gradet.video import reading
from gradet.video.sound import AAC_OPTIONS


def record(path, codec, loud=(0, 1), seconds=1, start=0, rate=48000, layout="mono", piece=None, tracks=1):
    """Sound that begins at `start`, with a tone between the `loud` seconds. It is encoded `piece` samples at a time."""
    times = np.arange(rate * seconds) / rate
    tone = (np.sin(times * 3000) / 2 * (times >= loud[0]) * (times < loud[1])).astype(np.float32)
    piece, fifth = piece or rate // 5, rate // 5
    with av.open(path, "w", container_options={"movie_timescale": "1000"}) as output:  # the unit of edit lists
        video = output.add_stream("mpeg2video", 5, width=32, height=32)
        options = AAC_OPTIONS if codec == "aac" else {}
        sounds = [output.add_stream(codec, rate, options, layout=layout, bit_rate=192_000) for _ in range(tracks)]
        for number in range(5 * seconds):
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            frame.pts = number
            output.mux(video.encode(frame))
            for sound, at in itertools.product(
                sounds, range(max(number * fifth, start * rate), (number + 1) * fifth, piece)
            ):
                samples = av.AudioFrame.from_ndarray(
                    np.tile(tone[at : at + piece], (sound.cctx.channels, 1)), "fltp", layout
                )
                samples.sample_rate, samples.time_base, samples.pts = rate, Fraction(1, rate), at
                output.mux(sound.encode(samples))
        for stream in (video, *sounds):
            output.mux(stream.encode())
    return path


def loud(path, **options):
    """The times of the loud hundredths of a second, counted from the first picture."""
    with av.open(path) as file:
        origin = next(file.decode(video=0)).time
    with av.open(path, **options) as file:
        found = set()
        for frame in file.decode(audio=0) if file.streams.audio else ():
            (mono,) = av.AudioResampler("flt", "mono").resample(frame)
            times = frame.time - origin + np.flatnonzero(np.abs(mono.to_ndarray()) > 0.1) / frame.sample_rate
            found.update(np.rint(times * 100).tolist())
    return np.array(sorted(found)) / 100


@pytest.mark.parametrize(
    ("name", "codec", "target", "form"),
    [
        ("a.avi", "pcm_alaw", "b.mkv", {"rate": 8000}),
        ("a.mov", "pcm_mulaw", "b.mp4", {"rate": 8000}),
        ("a.avi", "adpcm_ms", "b.mp4", {"rate": 22050, "layout": "stereo"}),
        ("a.mov", "adpcm_ima_qt", "b.mov", {}),
        ("a.wmv", "wmav2", "b.mkv", {"rate": 44100, "layout": "stereo"}),
        ("a.m2ts", "pcm_bluray", "b.mkv", {"layout": "5.1(side)"}),
        ("a.vob", "pcm_dvd", "b.mp4", {"layout": "stereo"}),
        ("a.mkv", "pcm_s16le", "b.mkv", {"piece": 40}),  # shorter than the container's millisecond, as in TrueHD
        ("a.mkv", "pcm_s16le", "b.mp4", {"piece": 40}),
        ("a.mkv", "libopus", "b.mov", {}),
        ("a.mp4", "aac", "b.webm", {"rate": 44100, "layout": "5.1"}),
        ("a.mov", "pcm_s24le", "b.webm", {"rate": 96000, "layout": "quad"}),
    ],
)
def test_any_sound_is_kept_in_step(name, codec, target, form, tmp_path):
    source = record(tmp_path / name, codec, loud=(0.4, 0.8), **form)
    after = loud(clips.copied(source, target))
    assert after[[0, -1]] == pytest.approx([0.4, 0.8], abs=0.025) and len(after) == pytest.approx(41, abs=3)


@pytest.mark.parametrize("probed", [True, False])
@pytest.mark.parametrize(("name", "codec"), [("a.ts", "aac"), ("a.mpg", "mp2")])
def test_sound_that_starts_late_stays_late(name, codec, probed, tmp_path, monkeypatch):
    source = record(tmp_path / name, codec, loud=(11.5, 12.5), seconds=13, start=11)
    if not probed:
        monkeypatch.setitem(reading._OPTIONS, "analyzeduration", "1000000")
    assert loud(clips.copied(source, "b.mkv"))[[0, -1]] == pytest.approx([11.5, 12.5], abs=0.06)


@pytest.mark.parametrize("target", ["b.mov", "b.mkv"])
@pytest.mark.parametrize(("codec", "rate"), [("aac", 48000), ("pcm_s16le", 8000), ("alac", 16000)])
@pytest.mark.parametrize("passages", [[(2.1, 3)], [(0, 0.9)], [(0, 0.9), (2.1, 3)]], ids=["start", "end", "middle"])
def test_sound_that_was_cut_out_is_not_in_the_copy(passages, codec, rate, target, tmp_path):
    source = record(tmp_path / "a.mov", codec, loud=(0.93, 2.05), seconds=3, rate=rate)
    lead = 1024 * (codec == "aac")
    rows = [struct.pack(">3I", round(1000 * (b - a)), round(a * rate) + lead, 1 << 16) for a, b in passages]
    table = struct.pack(">2I", 0, len(rows)) + b"".join(rows)
    copy = clips.copied(containers.edit(source, (*containers.TRACK, b"edts", b"elst"), lambda _: table, 1), target)
    assert clips.sound_of(copy) and not len(loud(copy, options={"ignore_editlist": "1"}))


def test_what_follows_a_cut_stays_in_step(tmp_path):
    source = record(tmp_path / "a.mp4", "aac", loud=(2.4, 2.8), seconds=3)
    table = struct.pack(">8I", 0, 2, 500, 1024, 1 << 16, 1000, 97024, 1 << 16)
    containers.edit(source, (*containers.TRACK, b"edts", b"elst"), lambda _: table, 1)
    assert loud(clips.copied(source, "b.mp4"))[[0, -1]] == pytest.approx([0.9, 1.3], abs=0.025)


def test_the_cut_start_of_a_fragmented_file_stays_out(tmp_path):
    whole = record(tmp_path / "a.mp4", "aac", loud=(0, 0.97), seconds=2)
    source = containers.remux(whole, tmp_path / "b.mp4", earlier=1, movflags="frag_keyframe+delay_moov")
    copy = clips.copied(source, "c.mkv")
    assert len(clips.shown(copy)[0]) == 5 and clips.sound_of(copy) and not len(loud(copy))


@pytest.mark.parametrize(("at", "value"), [(3, b"\2"), (36, b"\0\0")], ids=["disabled", "no volume"])
def test_a_muted_track_is_dropped(at, value, tmp_path):
    source = record(tmp_path / "a.mp4", "aac")
    containers.edit(source, (*containers.TRACK, b"tkhd"), lambda old: old[:at] + value + old[at + len(value) :], 1)
    assert len(loud(source)) and not len(loud(clips.copied(source, "b.mp4")))


def test_a_disabled_matroska_track_is_dropped(tmp_path):
    source = record(tmp_path / "a.mkv", "aac")
    head, _, tail = source.read_bytes().rpartition(b"\x9c\x81\x00")  # the last track's lacing flag
    source.write_bytes(head + b"\xb9\x81\x00" + tail)
    assert len(loud(source)) and not len(loud(clips.copied(source, "b.mkv")))


def test_a_second_language_is_kept(tmp_path):
    with av.open(clips.copied(record(tmp_path / "a.mp4", "aac", tracks=2), "b.mp4")) as copy:
        assert [bool(track.disposition & track.disposition.default) for track in copy.streams.audio] == [True, False]


def test_sound_that_changes_its_form_midway_is_kept(tmp_path):
    parts = [
        record(tmp_path / "a.ts", "ac3", loud=(0.4, 0.8), layout=layout).read_bytes() for layout in ("mono", "5.1")
    ]
    (source := tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert loud(clips.copied(source, "b.webm"))[[0, -1]] == pytest.approx([0.4, 1.8], abs=0.06)
