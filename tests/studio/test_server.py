import io
import json
import os
import signal
import socket
import sys
from urllib.parse import urlsplit

import pytest
from PIL import Image
from studios import SIGNS, box, call_address, command, fetch, scene, stored

from gradet.cli import run

ODD_NAMES = ["sub/<img src=x> & #1?%20.png", *[os.fsdecode(b"\xff.png")] * (sys.platform == "linux")]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    folder, outside = root / "photos", root / "outside"
    (folder / "sub").mkdir(parents=True)
    outside.mkdir()
    for path in (*(folder / name for name in ("a.png", "later.png", *ODD_NAMES)), outside / "secret.png"):
        scene().save(path)
    (folder / "notes.md").write_text("private")
    (folder / "link.png").symlink_to(outside / "secret.png")
    (folder / "linked").symlink_to(outside)
    with command(folder) as (address, _):
        yield address, folder


def change(address, id, *edits, **headers):
    return fetch(f"{address}api/change", json.dumps({"id": id, "tab": "teach", "edits": edits}).encode(), **headers)


def test_every_path_needs_the_token(served):
    address, _ = served
    url = urlsplit(address)
    assert url.hostname == "127.0.0.1" and len(url.path) > 30
    for path in ("", "js/main.js", "api/folder"):
        status, _, headers = fetch(address + path)
        assert status == 200 and "default-src 'self'" in headers["content-security-policy"]
        for wrong in ("/", url.path[:-2] + "/", "/%C3%A9/"):
            assert fetch(f"http://{url.netloc}{wrong}{path}")[0] == 403


@pytest.mark.parametrize(
    "headers",
    [{"Host": "studio.invalid"}, {"Host": "localhost.invalid:80"}]
    + [{"Origin": origin} for origin in ("http://studio.invalid", "null", "http://127.0.0.1:1")],
)
def test_a_foreign_host_or_origin_is_refused(served, headers):
    address, folder = served
    assert fetch(f"{address}api/folder", **headers)[0] == 403
    assert change(address, "foreign", {"picture": "later.png", "confirmed": True}, **headers)[0] == 403
    assert stored(folder, "later.png") is None


def test_nothing_outside_the_folder_is_served(served):
    address, folder = served
    secret, contents = folder.parent / "outside" / "secret.png", json.loads(fetch(f"{address}api/folder")[1])
    assert (sorted(contents["pictures"]), contents["skippedLinks"]) == (sorted(["a.png", "later.png", *ODD_NAMES]), 2)
    (folder / "later.png").unlink()
    (folder / "later.png").symlink_to(secret)
    for name in ("link.png", "linked/secret.png", "../outside/secret.png", str(secret), "later.png", "notes.md"):
        for call in ("image", "blur/image"):
            assert fetch(call_address(address, call, picture=name, detail="full"))[0] == 422
        assert change(address, name, {"picture": name, "confirmed": True})[0] == 422
    assert fetch(f"{address}%2e%2e/app.py")[0] == 404


@pytest.mark.parametrize("name", ODD_NAMES, ids=ascii)
def test_any_name_can_be_shown_and_labelled(served, name):
    address, folder = served
    assert Image.open(io.BytesIO(fetch(call_address(address, "image", picture=name, detail="screen"))[1])).width == 400
    assert change(address, f"odd {name}", {"picture": name, "add": [box(SIGNS[0])], "confirmed": True})[0] == 200
    assert stored(folder, name) == [("sign", SIGNS[0])]


def test_a_change_that_comes_again_does_not_undo_a_later_one(served):
    address, folder = served
    added, removed = ({"picture": "a.png", key: [box(SIGNS[0])]} for key in ("add", "remove"))
    assert [change(address, *each)[0] for each in (("1", added), ("2", removed), ("1", added))] == [200] * 3
    assert stored(folder, "a.png", "drafts") is None


@pytest.mark.parametrize("xyxy", [[1, 2, 3], [0, 0, float("nan"), 9], [9, 9, 0, 0], "text"])
def test_a_bad_box_is_refused(served, xyxy):
    status, body, _ = change(served[0], "bad", {"picture": "a.png", "add": [box(xyxy)]})
    assert status == 422 and "box" in json.loads(body)["error"]


def test_a_bad_folder_or_a_taken_port_is_explained(tmp_path, capsys):
    assert run(["studio", str(tmp_path / "absent"), "--no-browser"]) == 1
    assert "does not exist" in capsys.readouterr().err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["studio", str(tmp_path), "--no-browser", "--port", str(taken.getsockname()[1])]) == 1
    assert "cannot be used" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_ends_it_quietly(photos, capfd):
    with command(photos) as (address, process):
        assert fetch(address)[0] == 200
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert len(capfd.readouterr().err.splitlines()) == 1
