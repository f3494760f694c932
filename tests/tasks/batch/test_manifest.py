"""A job replaces its own earlier output, and nothing else."""

import pytest
from PIL import Image

import gradet
from gradet.tasks.detect import write_detections

JOBS = {
    "blur": lambda faces, source, out: gradet.blur_files(faces, source, out),
    "draw": lambda faces, source, out: write_detections(faces, source, out.with_suffix(".jsonl"), draw=out),
    "labelme": lambda faces, source, out: write_detections(faces, source, out, format="labelme"),
}


@pytest.fixture
def trips(tmp_path, frames):
    for number in range(2):
        (tmp_path / f"trip{number}").mkdir()
        Image.fromarray(frames[number]).save(tmp_path / f"trip{number}" / "IMG_1.jpg")
    return tmp_path / "trip0", tmp_path / "trip1"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("IMG*")}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_namesake_from_elsewhere_is_refused_until_the_first_is_removed(job, faces, trips, tmp_path):
    out = tmp_path / "out"
    job(faces, trips[0], out)
    job(faces, trips[0], out)
    first = contents(out)
    with pytest.raises(gradet.GradetError, match=r"IMG_1.* would be overwritten"):
        job(faces, trips[1], out)
    assert contents(out) == first
    (out / next(iter(first))).unlink()
    job(faces, trips[1], out)
    assert contents(out).keys() == first.keys() and contents(out) != first
    with pytest.raises(gradet.GradetError, match="would be overwritten"):
        job(faces, trips[0], out)


@pytest.mark.parametrize("job", ["blur", "draw"])
def test_an_unrelated_original_is_spared(job, faces, trips):
    before = contents(trips[1])
    with pytest.raises(gradet.GradetError, match="would be overwritten"):
        JOBS[job](faces, *trips)
    assert contents(trips[1]) == before


def test_an_uncovered_drawing_never_replaces_a_blurred_copy(faces, trips, tmp_path):
    JOBS["blur"](faces, trips[0], tmp_path / "out")
    with pytest.raises(gradet.GradetError, match="would be overwritten"):
        JOBS["draw"](faces, trips[0], tmp_path / "out")
