import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from fakes import Rectangles, numbered_pictures, picture

import gradet
from gradet.cli import COMMANDS, make_app, run


@pytest.fixture
def rectangles(monkeypatch, tmp_path):
    monkeypatch.setattr(gradet, "load", lambda model: Rectangles())
    monkeypatch.chdir(tmp_path)
    picture(tmp_path / "a.png", red=(1, 2, 30, 40))


def program(setup, *arguments, **options):
    """The real entry point in a process of its own, with the stand-in detector."""
    code = f"import sys, pathlib, fakes, gradet, gradet.cli\n{setup}\ngradet.cli.main()"
    paths = [Path(gradet.__file__).parents[1], Path(__file__).parents[1]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def test_results_go_to_stdout_and_a_failure_to_the_status(rectangles, capsys):
    assert run(["detect", "a.png"]) == 0
    out, err = capsys.readouterr()
    found = [{"xyxy": [1, 2, 30, 40], "score": 1, "label": "red"}]
    assert (json.loads(out), err) == ({"file": "a.png", "width": 64, "height": 48, "detections": found}, "")
    assert run(["detect", "\x1bgone.png", "a.png"]) == 1
    out, err = capsys.readouterr()
    assert [list(json.loads(line))[-1] for line in out.splitlines()] == ["error", "detections"]
    assert "gone.png does not exist" in err and "\x1b" not in err


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("detect", 2, "INPUTS"),
        ("detct a.png", 2, "detect"),
        ("detect a.png --threshold 50", 2, "--threshold"),
        ("detect a.png --format yolo", 1, "--output"),
        ("detect a.png --resume", 1, "--output"),
        ("detect a.png --output .", 1, "is a folder"),
        ("detect a.png --output a.png/b.jsonl", 1, "not a writable folder"),
        ("detect a.png --draw a.png", 1, "is a file"),
        ("train gone.json --output a.gradet", 1, "gone.json does not exist"),
        ("train . --output .", 1, "is a folder"),
        ("evaluate gone.json", 1, "gone.json does not exist"),
    ],
)
def test_an_error_is_one_line(line, status, message, rectangles, capsys):
    assert run(line.split()) == status
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and message in err


def test_training_does_not_replace_its_labels(tmp_path, capsys):
    (labels := tmp_path / "labels.json").write_text("{}")
    assert run(["train", str(labels), "--output", str(labels)]) == 1
    assert "overwrite an input" in capsys.readouterr().err and labels.read_text() == "{}"


@pytest.mark.parametrize("name", ["mirror", "verify"])
@pytest.mark.parametrize(("prefix", "value"), [("--", True), ("--no-", False)])
def test_a_choice_of_training_can_be_settled_either_way(name, prefix, value):
    _, bound, _ = make_app("train").parse_args(["train", "a.csv", "-o", "m.gradet", prefix + name], exit_on_error=False)
    assert bound.arguments[name] is value


def test_every_option_in_the_manual_exists(capsys):
    for command in ("", *COMMANDS):
        run([*command.split(), "--help"])
    known, manual = capsys.readouterr().out, (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")
    assert set(re.findall(r"`(--[a-z-]+)", manual)) <= set(re.findall(r"--[a-z-]+", known))


def test_a_model_is_trained_again_only_from_the_same_labels(rectangles, monkeypatch, capsys):
    model = Path("m.gradet")

    def train(labels, **options):
        text = "".join(path.read_text() for path in labels)
        return SimpleNamespace(report="", save=lambda path: path.write_text(text))

    monkeypatch.setattr(gradet, "train", train)
    Path("cats.csv").write_text("cats")
    for text in ("signs", "corrected signs"):
        Path("signs.csv").write_text(text)
        assert run(["train", "signs.csv", "-o", "m.gradet"]) == 0
    for line, message in {
        "cats.csv": "--overwrite",
        "signs.csv --seed 1": "--overwrite",
        "sings.csv": "not exist",
    }.items():
        assert run(["train", *line.split(), "-o", "m.gradet"]) == 1
        assert message in capsys.readouterr().err and model.read_text() == "corrected signs"
    assert run(["train", "cats.csv", "-o", "m.gradet", "--overwrite"]) == 0 and model.read_text() == "cats"


@pytest.mark.parametrize(
    ("line", "written"), [("evaluate a.csv -o report", "report/recall.png"), ("explain a.png -o a.html", "a.html")]
)
def test_a_report_replaces_only_itself(line, written, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    picture(tmp_path / "a.png")
    Path("a.csv").write_text("file,label,xmin,ymin,xmax,ymax\na.png,face,1,2,30,40")
    command = [*line.split(), "--model", "face-ratio"]
    assert run(command) == 0 and run(command) == 0
    assert run(line.split()) == 1
    Path(written).write_text("with my notes")
    assert run(command) == 1 and Path(written).read_text() == "with my notes"
    assert capsys.readouterr().err.count("--overwrite") == 2
    assert run([*command, "--overwrite"]) == 0 and Path(written).read_bytes() != b"with my notes"


def test_results_in_a_pipe_are_utf8_whatever_the_code_page(tmp_path):
    setup = "gradet.load = lambda m: fakes.Rectangles(); sys.stdout.reconfigure(encoding='cp1252')"
    child = program(setup, "detect", picture(tmp_path / "写真é.png"), "-f", "csv", encoding="utf-8")
    assert "写真é.png" in child.communicate()[0]


def test_evaluate_prints_its_figures(rectangles, tmp_path, capsys):
    (tmp_path / "a.csv").write_text("file,label,xmin,ymin,xmax,ymax\na.png,red,1,2,30,40")
    assert run(["evaluate", "a.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean"]["ap"] == 1


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_completion_knows_the_command(name, capsys):
    assert run([name, "--help"]) == 0
    assert capsys.readouterr().out.count(f"gradet {name} ") > 1
    assert name in make_app().generate_completion(shell="bash")


def test_one_photo_loads_nothing_that_it_does_not_need(tmp_path):
    setup = "gradet.load = lambda m: fakes.Rectangles(); import atexit; atexit.register(lambda: print(*sys.modules))"
    out, _ = program(setup, "detect", picture(tmp_path / "a.png")).communicate()
    modules = set(out.splitlines()[1].split())
    assert "cyclopts" in modules
    assert not modules & {
        "rich",
        "multiprocessing",
        "gradet.labels",
        "gradet.learn",
        "gradet.cli.train",
        "av",
        "fsspec",
    }


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_leaves_no_result_and_no_worker_and_is_resumed(stop, tmp_path):
    numbered_pictures(tmp_path / "in", 200)
    output, journal, log = tmp_path / "out.jsonl", tmp_path / "out.jsonl.partial", tmp_path / "log"
    setup = f"fakes.Rectangles.seconds = %s; gradet.load = lambda m: fakes.Rectangles(log=pathlib.Path({str(log)!r}))"
    setup += "; import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    arguments = "detect", tmp_path / "in", "--output", output, "--workers", 2
    child = program(setup % 0.03, *arguments)
    while child.poll() is None and not (journal.exists() and journal.read_text().count("\n") > 5):
        time.sleep(0.01)
    child.send_signal(getattr(signal, stop))
    _, err = child.communicate(timeout=30)  # the pipes close only when every worker has gone too
    assert not output.exists() and "Traceback" not in err
    assert ("--resume" in err) == (stop == "SIGINT")
    done = journal.read_text().count("\n") - 1
    log.unlink()
    assert program(setup % 0, *arguments, "--resume").wait() == 0
    assert [json.loads(line)["width"] for line in output.read_text().splitlines()] == list(range(100, 300))
    widths = sorted(int(line.split()[1]) for line in log.read_text().splitlines())
    assert [width for width in widths if width >= 100] == list(range(100 + done, 300))
    assert not journal.exists()
