"""Live sources. The servers are real, on loopback, and the tests wait for events and not for the clock."""

import http.server
import io
import itertools
import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import av
import clips
import containers
import numpy as np
import pytest

import gradet
from gradet.cli import run
from gradet.video import connections, feed

GRADET = [sys.executable, "-m", "gradet"]
FFMPEG = ["ffmpeg", "-nostdin", "-v", "quiet"]
PROMPT = ["-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency", "-g", "6", "-threads", "1"]


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


@pytest.fixture(scope="module")
def clip(frames, tmp_path_factory):
    return clips.write(tmp_path_factory.mktemp("live") / "clip.mkv", frames + frames[::-1], sound="aac")


@pytest.fixture
def start():
    """Starts a process, which ends with the test."""
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(list(map(str, command)), **options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def patiently(attempt, errors=(gradet.ImageError, OSError)):
    """While a server starts."""
    for _ in range(600):
        try:
            return attempt()
        except errors:
            time.sleep(0.05)
    return attempt()


def opened(call):
    results = call()
    return next(results), results


@contextmanager
def served(send):
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version, do_GET, log_message = "HTTP/1.1", send, lambda *_: None

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def blank(pixels, number):
    return pixels[30:77, 23 + 4 * number : 61 + 4 * number].max() < 30


def test_an_iterable_is_tracked_with_no_look_ahead(faces, frames):
    given = []

    def pictures():
        for number, frame in enumerate(frames):
            given.append(number)
            yield frame * (number != 5)

    for result in gradet.detect_video(faces, pictures(), rate=10):
        assert (result.frame, result.time, result.dropped) == (given[-1], given[-1] / 10, 0)
        assert result.tracks.tolist() == [1] * (result.frame != 5)
    assert result.frame == 11 and result.detections.to_dict() == faces.detect(frames[11]).to_dict()
    late = gradet.detect_video(faces, pictures(), delay=0.1)
    assert [result.filled.tolist() for result in late] == [[number == 5] for number in range(12)]


@pytest.mark.parametrize("source", [np.zeros((40, 40, 3), np.uint8), 1.5, [None]])
def test_what_is_no_video_is_refused(source, faces):
    with pytest.raises(gradet.GradetError, match="picture"):
        list(gradet.detect_video(faces, source))


@pytest.mark.parametrize(("delay", "first"), [(0.2, 0), (0, 3)])
def test_live_covers_start_within_the_delay_and_outlast_their_sightings(delay, first, faces, frames):
    order, buffer, given = np.random.default_rng(0).permutation(clips.SIZE[1]), frames[0].copy(), []

    def pictures():
        for number, frame in enumerate(frames):
            buffer[:] = frame if number in (3, 4, 5) else frame[order]
            given.append(number)
            yield buffer

    covered = []
    for result in gradet.blur_frames(faces, pictures(), style="fill", delay=delay, rate=20):
        assert given[-1] - result.frame <= delay * 20 + 1
        covered.append(blank(result.pixels, result.frame))
    assert covered == [number >= first for number in range(12)] and (buffer == frames[11][order]).all()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm"])
def test_a_recording_plays_after_an_interrupt_and_is_not_replaced(name, faces, frames, tmp_path):
    def pictures():
        yield from frames
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gradet.blur_file(faces, pictures(), tmp_path / name, style="fill", delay=0.1, rate=25)
    times, shown = clips.shown(tmp_path / name)
    assert times == pytest.approx(np.arange(9) / 25, abs=0.002) and all(map(blank, shown, range(9), strict=True))
    assert shown[0][-1, -1] == pytest.approx(frames[0][-1, -1].astype(int), abs=5)
    with pytest.raises(gradet.GradetError, match="overwritten"):
        gradet.blur_file(faces, frames, tmp_path / name)
    with pytest.raises(gradet.ImageError):
        gradet.blur_file(faces, [None], tmp_path / name, overwrite=True)
    assert len(clips.shown(tmp_path / name)[0]) == 9


@needs("ffmpeg")
def test_blur_sits_between_two_ffmpegs_and_loses_no_frame_or_sound(clip, start, tmp_path):
    before = start(*FFMPEG, "-i", clip, "-c", "copy", "-f", "mpegts", "-", stdout=subprocess.PIPE)
    blur = start(*GRADET, "blur", "-", "-o", "-", "--style", "fill", stdin=before.stdout, stdout=subprocess.PIPE)
    after = start(*FFMPEG, "-i", "-", "-c", "copy", tmp_path / "a.mkv", stdin=blur.stdout)
    assert after.wait(120) == blur.wait(120) == 0
    times, shown = clips.shown(tmp_path / "a.mkv")
    assert np.diff(times) == pytest.approx([0.04] * 23, abs=0.002) and all(map(blank, shown, range(12), strict=False))
    with av.open(tmp_path / "a.mkv") as copy:
        sound = np.hstack([piece.to_ndarray() for piece in copy.decode(audio=0)])
    assert (abs(sound) > 0.1).sum() > 0.75 * 0.96 * 48000


def test_results_come_while_the_pipe_is_open_and_ctrl_c_leaves_a_drawing(frames, start, tmp_path):
    source = clips.write(tmp_path / "in.mkv", frames * 4)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    restored = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    process = start(*GRADET, "detect", "-", "--draw", tmp_path / "a.mp4", **pipes, **restored)
    process.stdin.write(source.read_bytes())
    process.stdin.flush()
    lines = [json.loads(process.stdout.readline()) for _ in range(30)]
    assert [(line["file"], line["frame"], line["dropped"]) for line in lines] == [("stdin", n, 0) for n in range(30)]
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130 and process.stderr.read() == b"gradet: interrupted\n"
    assert len(clips.shown(tmp_path / "a.mp4")[0]) >= 30


def test_what_a_piped_container_crops_away_stays_hidden(faces, clip, tmp_path):
    class Unseekable(io.BytesIO):
        seekable = bool

    options = {"movflags": "delay_moov+default_base_moof", "frag_duration": "100000"}
    with av.open(clip) as old, av.open(tmp_path / "a.mov", "w", container_options=options) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(packet for packet in old.demux(video=0) if packet.size):
            packet.stream, packet.pts, packet.dts = stream, packet.pts + 200, number * 40
            new.mux(packet)
    data = containers.describe(tmp_path / "a.mov", containers.clap(100, 64, 0, 0)).read_bytes()
    for kind in (io.BytesIO, Unseekable):
        assert [each.pixels.shape for each in gradet.blur_frames(faces, kind(data))] == [(64, 100, 3)] * 24


@pytest.mark.parametrize("command", ["blur -o -", "detect --draw -"])
def test_a_files_copy_can_go_to_stdout(command, clip, capfdbinary):
    assert run([*command.split(), str(clip)]) == 0
    assert len(clips.shown(capfdbinary.readouterr().out)[0]) == 24


@needs("ffmpeg")
@pytest.mark.parametrize("kind", ["mpegts", "mpjpeg"])
def test_an_http_stream_is_taken_up_again_after_its_server_is_killed(kind, faces, clip, start, port, caplog):
    url = f"http://127.0.0.1:{port}/live"
    codec = PROMPT if kind == "mpegts" else ["-q:v", 2, "-content_type", "multipart/x-mixed-replace;boundary=ffmpeg"]
    command = [*FFMPEG, "-re", "-stream_loop", -1, "-i", clip, "-an", *codec, "-f", kind, "-listen", 1, url]
    server = start(*command)
    first, results = patiently(lambda: opened(lambda: gradet.detect_video(faces, url)))
    with closing(results):
        server.kill()
        server.wait()
        start(*command)
        later = list(itertools.islice(results, 40))
    assert "connecting again" in caplog.text and len(later) == 40 and len(later[-1].detections) == 1
    assert (np.diff([each.time for each in (first, *later)]) > 0).all()


@needs("ffmpeg", "mediamtx")
def test_rtsp_with_a_password_survives_a_restart_and_a_kill(clip, start, port, tmp_path):
    user = {"user": "me", "pass": "s3cret", "permissions": [{"action": "publish"}, {"action": "read"}]}
    settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "authInternalUsers": [user]}
    settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {"paths": {"cam": {}}}
    (tmp_path / "server.yml").write_text(json.dumps(settings))
    url = f"rtsp://me:s3cret@127.0.0.1:{port}/cam"

    def serve():
        server = start("mediamtx", tmp_path / "server.yml", stdout=subprocess.PIPE, cwd=tmp_path)
        next(line for line in server.stdout if b"[RTSP]" in line)
        start(*FFMPEG, "-re", "-stream_loop", -1, "-i", clip, *PROMPT, "-f", "rtsp", "-rtsp_transport", "tcp", url)
        next(line for line in server.stdout if b"is publishing" in line)
        return server

    server, pipes = serve(), dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    process = start(*GRADET, "detect", url, "--draw", tmp_path / "out", **pipes, text=True)
    seen = [process.stdout.readline()]
    server.kill()
    server.wait()
    assert "connecting again" in (warning := process.stderr.readline())
    server = serve()
    seen += [process.stdout.readline() for _ in range(40)]
    process.kill()
    assert len(json.loads(seen[-1])["detections"]) == 1
    (drawing,) = (tmp_path / "out").glob("*.mkv")
    assert len(clips.shown(drawing)[0]) >= 30 and clips.sound_of(drawing)
    assert "s3cret" not in "".join([*seen, warning, str(drawing)]) and b"s3cret" not in drawing.read_bytes()

    with pytest.raises(gradet.ImageError, match="401") as refused:
        next(gradet.detect_video(gradet.load("face"), url.replace("s3cret", "wr0ng")))
    assert "wr0ng" not in str(refused.value) and not refused.value.__context__


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_server_that_says_nothing_times_out_and_replaces_nothing(scheme, tmp_path, capsys):
    (output := tmp_path / "a.csv").write_text("mine")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"{scheme}://me:s3cret@127.0.0.1:{server.getsockname()[1]}/cam"
        assert run(["detect", url, "--timeout", "0.3", "-o", str(output), "--overwrite"]) == 1
    assert "timed out" in (error := capsys.readouterr().err) and "s3cret" not in error
    assert output.read_text() == "mine"


def test_a_slow_reader_loses_the_oldest_frames_and_is_told_and_silence_is_an_error(faces, frames, monkeypatch):
    slow, sent = threading.Event(), threading.Event()

    def arrivals(self, connection):
        video = SimpleNamespace(pixels=lambda frame: frames[0].copy())
        stored = feed.Frame(0, av.VideoFrame(2, 2))
        for number in range(100):
            self._count += 1
            yield feed._Arrival(number, number / 25, video, stored, None, []), 0
            slow.wait()
        sent.set()
        with self._changed:
            self._wait(lambda: False, 60)

    monkeypatch.setattr(feed.Feed, "_arrivals", arrivals)
    monkeypatch.setattr(connections, "camera", contextmanager(lambda *_: iter([connections.Connection(None)])))
    first, results = opened(lambda: gradet.blur_frames(faces, 0, style="fill", delay=0, timeout=1))
    slow.set()
    sent.wait()
    rest = list(itertools.islice(results, feed.WAITING))
    assert [each.frame for each in (first, *rest)] == [0, *range(100 - feed.WAITING, 100)]
    assert rest[-1].dropped == 99 - feed.WAITING and all(blank(each.pixels, 0) for each in rest)
    with pytest.raises(gradet.ImageError, match="camera 0 sent no picture for 1 s"):
        next(results)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_video_behind_a_url_is_read_as_it_comes(name, faces, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (60, 96, 96, 3), np.uint8)
    data, started, requests = clips.write(tmp_path / name, noise).read_bytes(), threading.Event(), []

    def send(handler):
        requests.append(handler.headers["Authorization"])
        handler.send_response(200)
        handler.send_header("Content-Length", len(data))
        handler.end_headers()
        handler.wfile.write(data[:-50_000])
        if "cut" not in handler.path and (name == "a.mp4" or started.wait(60)):  # whose index is at its end
            handler.wfile.write(data[-50_000:])
        handler.close_connection = True

    with served(send) as host:
        _, results = opened(lambda: gradet.detect_video(faces, f"http://me:s3cret@{host}/{name}"))
        started.set()
        assert len(list(results)) == 59 and requests[-1] == "Basic bWU6czNjcmV0"
        assert gradet.blur_files(faces, f"http://{host}/{name}", tmp_path / "out", min_size=60)[0].error is None
        assert len(clips.shown(tmp_path / "out" / name)[0]) == 60
        with pytest.raises(gradet.ImageError, match="ended early"):
            list(gradet.detect_video(faces, f"http://{host}/{name}?cut"))


@pytest.mark.parametrize(
    ("platform", "source", "arguments"),
    [
        ("linux", 0, ("/dev/video0", "r", "v4l2")),
        ("linux", "1", ("/dev/video1", "r", "v4l2")),
        ("linux", "/dev/video2", ("/dev/video2", "r", "v4l2")),
        ("darwin", "0", ("0:none", "r", "avfoundation")),
        ("darwin", "camera:FaceTime HD Camera", ("FaceTime HD Camera:none", "r", "avfoundation")),
        ("win32", "0", ("video=@webcam", "r", "dshow")),
        ("win32", "camera:USB Camera", ("video=USB Camera", "r", "dshow")),
    ],
)
def test_a_camera_is_opened_by_its_number_or_name(platform, source, arguments, faces, monkeypatch):
    calls, kinds = [], {"@microphone": "audio", "@webcam": "video"}

    def refuse(*arguments, **options):
        calls.append(arguments)
        raise OSError(16, "Device or resource busy")

    devices = [SimpleNamespace(name=name, media_types=[kind]) for name, kind in kinds.items()]
    monkeypatch.setattr(connections, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(connections, "av", SimpleNamespace(open=refuse, enumerate_input_devices=lambda _: devices))
    with pytest.raises(gradet.ImageError, match=r"camera .* \(Device or resource busy\)"):
        next(gradet.detect_video(faces, source))
    assert calls == [arguments]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("detect - a.jpg", "must be the only input"),
        ("detect - -f coco", "labels are for pictures"),
        ("detect - -o a.csv --resume", "cannot be resumed"),
        ("blur - -o a.avi", "must end in"),
        ("blur - -o out --keep a.csv", "record it first"),
        ("blur a.jpg -o -", "one video"),
    ],
)
def test_what_a_live_source_cannot_do_is_refused(command, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(command.split()) == 1
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["blur 0 -o", "blur clip -o", "detect clip -o", "detect clip --draw"])
def test_an_address_is_no_output(command, clip, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(connections, "camera", None)
    words = [str(clip) if word == "clip" else word for word in command.split()]
    assert run([*words, "rtmp://me:s3cret@127.0.0.1/live"]) == 1
    err = capsys.readouterr().err
    assert "cannot write to an address" in err and "s3cret" not in err and not any(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="stdin has no path there")
def test_a_copy_never_replaces_the_file_that_is_piped_in(faces, clip, tmp_path):
    path = shutil.copyfile(clip, tmp_path / "clip.mkv")
    with path.open("rb") as file:
        with pytest.raises(gradet.GradetError, match="would overwrite an input"):
            gradet.blur_file(faces, file, path, overwrite=True)
        done = subprocess.run([*GRADET, "blur", "-", "-o", path, "--overwrite"], stdin=file, capture_output=True)
    assert b"would overwrite an input" in done.stderr and path.read_bytes() == clip.read_bytes()
