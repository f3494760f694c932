import errno
import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
from fakes import Rectangles, die_once, numbered_pictures, picture

from gradet.errors import GradetError
from gradet.tasks.batch import executors
from gradet.tasks.batch.inputs import Input, Inputs
from gradet.tasks.batch.journal import Run, journalled
from gradet.tasks.batch.runner import run_batch
from gradet.tasks.detect import detect_files, write_detections


def numbers():
    return (Input(str(n), str(n), str(n)) for n in itertools.count())


@pytest.mark.parametrize("workers", [1, 3])
def test_order_is_stable_and_a_bad_file_stops_nothing(workers):
    def job(item):
        time.sleep(0.002 * (int(item.name) % 3))
        return 60 // (int(item.name) - 5)

    outcomes = list(run_batch(job, itertools.islice(numbers(), 40), workers=workers))
    assert [outcome.value for outcome in outcomes] == [60 // (n - 5) if n != 5 else None for n in range(40)]
    assert [outcome.input.file for outcome in outcomes if outcome.error] == ["5"]


def test_input_is_drawn_only_a_little_ahead():
    endless = numbers()
    assert len(list(itertools.islice(run_batch(str, endless, workers=2), 20_000))) == 20_000
    assert int(next(endless).name) < 22_000


def test_names_are_distinct_and_a_file_is_listed_once(tmp_path, monkeypatch):
    for name in ("a/x.png", "a/x.jpg", "b/x.png"):
        picture(tmp_path / name)
    monkeypatch.chdir(tmp_path / "a")
    inputs = Inputs([".", "../b/*.png", tmp_path / "a" / "x.png"])
    assert [item.name for item in inputs] == ["a/x.jpg", "a/x.png", "b/x.png"]
    assert [inputs.stem(item) for item in inputs] == ["a/x.jpg", "a/x.png", "b/x"]
    assert [item.name for item in Inputs("..")] == ["a/x.jpg", "a/x.png", "b/x.png"]
    assert [item.name for item in Inputs("../b/x.png")] == ["x.png"]


def test_a_source_that_matches_nothing_is_an_error(tmp_path):
    results = detect_files(Rectangles(), [tmp_path, tmp_path / "*.png", tmp_path / "gone.png"])
    assert [result.error.split(" ", 1)[1][:8] for result in results] == ["holds no", "holds no", "does not"]


@pytest.mark.parametrize("source", ["memory://photos", "memory://photos/", "memory://photos/**/*.png"])
def test_urls_are_read_through_fsspec(source, tmp_path):
    filesystem = pytest.importorskip("fsspec").filesystem("memory")
    filesystem.pipe({"/photos/a/x.png": picture(tmp_path / "x.png", (1, 2, 9, 9)).read_bytes(), "/photos/y.txt": b""})
    (result,) = detect_files(Rectangles(), source)
    assert (result.file, result.detections.xyxy.tolist()) == ("memory://photos/a/x.png", [[1, 2, 9, 9]])
    assert [item.name for item in Inputs(source)] == ["a/x.png"]


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_resumed_run_does_just_what_is_left(stop, tmp_path):
    paths, journal, seen = numbered_pictures(tmp_path / "in", 8), tmp_path / "journal", []

    def job(item, failing=()):
        if item.name in failing:
            raise stop if item.name == "006.png" else GradetError("unreadable for now")
        seen.append(item.name)
        return item.name

    first = journalled(partial(job, failing=("001.png", "006.png")), Inputs(paths), Run(workers=1), journal, "same")
    with pytest.raises(type(stop)), first:
        pass
    journal.write_bytes(journal.read_bytes()[:-1])  # the line of 005.png, torn
    picture(paths[2])
    paths[3].unlink()
    picture(tmp_path / "in" / "0.png")
    seen.clear()
    inputs, run = Inputs(tmp_path / "in"), Run(workers=1, resume=True)
    with pytest.raises(GradetError, match="another model or options"), journalled(job, inputs, run, journal, "other"):
        pass
    with journalled(job, inputs, run, journal, "same") as outcomes:
        assert [outcome.value for outcome in outcomes] == [item.name for item in inputs]
    assert seen == ["0.png", "001.png", "002.png", "005.png", "006.png", "007.png"]
    assert not journal.exists()


def test_a_dead_pool_says_how_to_go_on(tmp_path):
    inputs = Inputs(numbered_pictures(tmp_path, 9))
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool, pytest.raises(GradetError, match="--resume"):
        list(run_batch(partial(die_once, tmp_path / "died"), inputs, pool))


def test_a_cluster_that_loses_a_worker_gives_the_local_results(tmp_path):
    distributed = pytest.importorskip("distributed")
    from gradet.tasks.batch.executors import dask_cluster

    inputs = Inputs(numbered_pictures(tmp_path / "in", 30))
    job = partial(die_once, tmp_path / "died")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50, "local_directory": tmp_path}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, dask_cluster(cluster.scheduler_address) as (executor, workers):
        outcomes = list(run_batch(job, inputs, executor, workers))
        write_detections(Rectangles(), f"file://{tmp_path}/in", tmp_path / "there", executor=executor, workers=workers)
    assert (tmp_path / "died").exists()
    assert outcomes == list(run_batch(job, inputs))
    assert write_detections(Rectangles(), f"file://{tmp_path}/in", tmp_path / "here").detections == 30
    assert (tmp_path / "there").read_text() == (tmp_path / "here").read_text()


def test_windows_gets_no_more_processes_than_it_allows(monkeypatch):
    monkeypatch.setattr(executors, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(executors, "process_pool", nullcontext)
    with executors.start_workers("processes", 128, 1000, urls=False) as started:
        assert started == (61, 61)
