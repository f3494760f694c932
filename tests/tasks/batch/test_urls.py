import http.server
import threading
import zipfile
from pathlib import Path

import pytest
from fakes import Rectangles, picture

import gradet
from gradet.cli import run
from gradet.tasks.batch import Inputs
from gradet.tasks.batch.urls import without_secrets

pytest.importorskip("fsspec")
QUERY = "?signature=s3cret%2F%3D&x=a%7Eb"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gradet, "load", lambda model: Rectangles())
    with zipfile.ZipFile("set.zip", "w") as archive:
        for name in ("x/a.png", "x/b c.png", "x/.previews/a.png", "y/a.png"):
            archive.write(picture(Path(name), red=(0, 0, 9, 9)))


@pytest.fixture
def host():
    """A local server of the test's folder, which wants the query exactly as it was signed."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return super().send_head() if QUERY in self.path else self.send_error(403)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:s3cret@host/a.png;session=1?token=2#3", "https://host/a.png"),
        ("http://[::1]:80/a.png?token=1", "http://[::1]:80/a.png"),
        ("http://me:s3/c#r?et@host:81/video", "http://host:81/video"),
        ("rtsp://me:s3@c/r::et@host:554/live?token=1", "rtsp://host:554/live"),
        ("rtsp://host/user=me&password=s3cret&channel=1", "rtsp://host/user=me&"),
        ("https://host/@me/a.png", "https://host/@me/a.png"),
        ("sftp://me:s3cret@host/a?.png", "sftp://host/a?.png"),
        ("abfs://container@account/a.png?sv=1&sig=2", "abfs://container@account/a.png"),
        ("rtsp://me:123/abc@camera/a", "rtsp://camera/a"),
        ("http://me:123/a?c@10.0.0.2:81/video", "http://10.0.0.2:81/video"),
        ("http://localhost:3000/me@mail.example/a.png", "http://localhost:3000/me@mail.example/a.png"),
        ("http://john.doe:123/abc@10.0.0.2", "http://10.0.0.2"),
        ("rtsp://cam:554/live?user=admin&password=p@ssw0rd", "rtsp://cam:554/live"),
        ("rtsp://cam:554/user=admin&password=p@ssw0rd&channel=1", "rtsp://cam:554/user=admin&"),
        ("http://nas:5000/a.png?u=me@mail.example:1/x&sig=s3cret", "http://nas:5000/a.png"),
        ("https://cdn.example:8443/a@720p/index.m3u8", "https://cdn.example:8443/a@720p/index.m3u8"),
        ("http://minio:9000/*/pkg@1.2.3/a.png", "http://minio:9000/*/pkg@1.2.3/a.png"),
        ("rtsp://me:123#abc@host/a", "rtsp://host/a"),
        ("rtsp://me@mail.example:s3/cr#et@host:554/a", "rtsp://host:554/a"),
        ("http://me@host:80/a@2x.png", "http://host:80/a@2x.png"),
        ("zip://a.png::https://host/set.zip?token=1", "zip://a.png::https://host/set.zip"),
    ],
)
def test_an_address_is_shown_without_its_secrets(url, shown):
    assert without_secrets(url) == shown


@pytest.mark.parametrize("output", ["-f jsonl --draw out", "-o out/a.csv", "-o out/a.json -f coco"])
def test_a_token_is_sent_but_never_written(output, host, capsys):
    good = [f"http://me:s3cret@{host}/x/b%20c.png{QUERY}", f"http://{host}/x/a.png{QUERY}"]
    bad = [f"http://{host}/x/gone.png{QUERY}", f"http://{host}/x/z.png?expired=s3cret", f"http://{host}/x/gone{QUERY}"]
    assert run(["detect", *good, *bad, *output.split()]) == 1
    out, err = capsys.readouterr()
    assert "2 detections in 5 files; 3 failed" in err and "403" in err
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    assert b"s3cret" not in b"".join([(out + err + str(files)).encode(), *map(Path.read_bytes, files)])
    assert ("--draw" in output) == Path("out/b c.png").exists()


def test_addresses_that_differ_only_in_their_query_stay_apart(host):
    results = gradet.crop_files(Rectangles(), [f"http://{host}/x/a.png{QUERY}&id={id}" for id in "12"], "out")
    assert [path.name for result in results for path in result.crops] == ["a-1.jpg", "a~2-1.jpg"]
    assert results[0].file != results[1].file


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("zip://x/a.png::set.zip", ["a.png"]),
        ("zip://x::set.zip", ["a.png", "b c.png"]),
        ("zip://*/a.png::set.zip", ["x/a.png", "y/a.png"]),
        ("zip://::set.zip", ["x/a.png", "x/b c.png", "y/a.png"]),
        ("file://{folder}/x", ["a.png", "b c.png"]),
        ("simplecache::file://{folder}/x/*.png", ["a.png", "b c.png"]),
        ("zip://x/*.png::simplecache::http://{host}/set.zip" + QUERY, ["a.png", "b c.png"]),
    ],
)
def test_folders_globs_and_chains_are_listed_as_paths_are(source, names, host):
    source = source.format(folder=Path.cwd().as_posix(), host=host)
    assert [item.name for item in Inputs(source)] == names
    assert [each.error or len(each.detections) for each in gradet.detect_files(Rectangles(), source)] == [1] * len(
        names
    )
