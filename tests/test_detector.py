"""The bundled face model, through the public interface."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gradet
from gradet.boxes import overlaps

FACE = np.array([[178, 62, 270, 178]], float)
EYES_AND_MOUTH = np.array([[203, 101], [247, 103], [224, 145]])


@pytest.fixture(scope="module")
def faces():
    return gradet.load("face")


def finds(found, boxes):
    return (overlaps(np.asarray(boxes, float), found.xyxy).max(axis=1, initial=0) > 0.5).all()


def test_the_astronaut(faces, astronaut):
    for effort in ("fast", "best", "thorough"):
        found = faces.detect(astronaut, effort=effort)
        assert list(found.labels) == ["face"]
        assert finds(found, FACE)
        assert found.scores[0] > 0.9
        assert found.keypoints[0] == pytest.approx(EYES_AND_MOUTH, abs=7)


@pytest.mark.parametrize(
    "light",
    [
        lambda grey: grey,
        lambda grey: grey / 16,
        lambda grey: 225 + grey / 10,
        lambda grey: grey * np.where(np.arange(512) < 222, 0.25, 1),
    ],
    ids=["grey", "dark", "washed-out", "half in shadow"],
)
def test_bad_light(faces, astronaut, light):
    assert finds(faces.detect(light(astronaut.mean(axis=2)).round().astype(np.uint8)), FACE)


@pytest.mark.parametrize("seed", range(4))
def test_dappled_shade(faces, astronaut, seed):
    leaves = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (16, 16), np.uint8))
    shade = np.asarray(leaves.resize((512, 512), Image.BICUBIC)) < 128
    assert finds(faces.detect((astronaut.mean(axis=2) * np.where(shade, 0.3, 1)).astype(np.uint8)), FACE)


@pytest.mark.parametrize("size", [24, 27, 31, 48, 100, 700])
def test_every_size(faces, astronaut, size):
    zoom = size / np.sqrt((FACE[0, 2:] - FACE[0, :2]).prod())
    assert finds(faces.detect(Image.fromarray(astronaut).resize([round(512 * zoom)] * 2)), FACE * zoom)


def test_more_effort_finds_more_faint_faces(faces, astronaut):
    small, rng = astronaut[:256:3, 96:352:3].mean(axis=2), np.random.default_rng(0)
    pictures = (small + rng.normal(0, 55, (100, *small.shape))).clip(0, 255).astype(np.uint8)
    fast, best, thorough = (
        sum(
            finds(faces.detect(picture, effort=effort, threshold=0.1), (FACE - [96, 0, 96, 0]) / 3)
            for picture in pictures
        )
        for effort in ("fast", "best", "thorough")
    )
    assert fast < best < thorough


@pytest.mark.parametrize(
    "crop", [(200, 0, 512, 512), (0, 0, 250, 512), (0, 88, 512, 512), (0, 0, 512, 155), (178, 62, 270, 178)]
)
def test_faces_cut_by_the_edge_or_filling_the_frame(faces, astronaut, crop):
    found = faces.detect(Image.fromarray(astronaut).crop(crop))
    size = np.subtract(crop[2:], crop[:2])
    assert finds(found, (FACE - np.tile(crop[:2], 2)).clip(0, np.tile(size, 2)))
    assert (found.xyxy >= 0).all()
    assert (found.xyxy <= np.tile(size, 2)).all()


def test_a_thumbnail_smaller_than_the_usual_minimum(faces, astronaut):
    assert len(faces.detect(Image.fromarray(astronaut).crop((160, 50, 290, 190)).resize((20, 22)))) == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (3, 2, 3), (900, 2), (480, 640, 3)])
def test_flat_pictures_hold_nothing(faces, shape):
    found = faces.detect(np.full(shape, 90, np.uint8))
    assert (found.xyxy.shape, found.keypoints.shape) == ((0, 4), (0, 3, 2))


@pytest.mark.parametrize("angle", [-150, -90, -30, 22, 65, 180])
def test_rotation(faces, astronaut, angle):
    turned = Image.fromarray(astronaut).rotate(angle, Image.BICUBIC, center=(224, 120))
    found = faces.detect(turned, rotation=min(abs(angle) + 10, 180))[:1]
    assert finds(found, FACE)
    assert abs((found.angles[0] - angle + 180) % 360 - 180) < 15


@pytest.mark.parametrize("effort", ["best", "fast"])
@pytest.mark.parametrize("rotation", [0, 5])
def test_a_leaning_face_is_reported_within_the_rotation_asked_for(faces, astronaut, effort, rotation):
    turned = Image.fromarray(astronaut).rotate(25, Image.BICUBIC, center=(224, 120))
    found = faces.detect(turned, effort=effort, rotation=rotation)
    assert finds(found, FACE)
    assert found.angles.tolist() == [rotation]


def test_size_limits(faces, astronaut):
    assert len(faces.detect(astronaut, min_size=90, max_size=120)) == 1
    assert len(faces.detect(astronaut, min_size=200)) == len(faces.detect(astronaut, max_size=50)) == 0


def test_a_crowd_is_found_whole_on_any_number_of_threads(faces, astronaut):
    crowd = np.tile(astronaut[30:230:2, 130:330:2], (15, 20, 1))
    found = faces.detect(crowd, threads=1)
    assert len(found) == 300
    assert found == faces.detect(crowd, threads=3)


def test_sharing_between_threads_and_processes(faces, astronaut):
    pictures = [astronaut[: 250 + 20 * n] for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(faces.detect, pictures)) == list(map(pickle.loads(pickle.dumps(faces)).detect, pictures))


@pytest.mark.parametrize(
    "options",
    [{"min_size": 0}, {"min_size": 50, "max_size": 20}, {"threshold": 50}, {"threshold": np.nan}, {"rotation": -5},
     {"effort": "slow"}, {"threads": 0}],
)  # fmt: skip
def test_bad_options_are_named(faces, astronaut, options):
    with pytest.raises(gradet.GradetError, match=list(options)[-1]):
        faces.detect(astronaut, **options)


def run(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_detection_loads_no_training_video_or_command_line_code():
    code = "import gradet, numpy, sys; gradet.load().detect(numpy.zeros((40, 40), 'u1')); print(*sys.modules)"
    unwanted = {"gradet.learn", "gradet.cli", "gradet.tasks", "gradet.labels", "av", "rich", "cyclopts"}
    assert not unwanted & set(run(code).stdout.split())


def test_a_cpu_without_special_instructions_finds_exactly_the_same():
    code = """
import gradet, skimage.data
found = gradet.load().detect(skimage.data.astronaut(), threshold=0)
print(len(found), found.xyxy.tobytes(), found.scores.tobytes())
"""
    here = run(code).stdout
    assert not here.startswith("0")
    assert run(code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="").stdout == here


def test_kernels_are_cached_but_never_stale(tmp_path):
    shutil.copytree(Path(gradet.__file__).parent, tmp_path / "gradet")
    code = """
import numpy as np
from gradet.engine.suppression import suppress
print(len(suppress(np.array([[9, 9, 8, 8, 0, 1, 0, 0], [9, 9, 8, 8, 0, 0, 0, 0]], np.float32), -1, 0.3)))
"""
    settings = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = run(code, **settings), run(code, **settings)
    assert (first.stdout, second.stdout) == ("1\n", "1\n")
    assert "compiling" in first.stderr
    assert not second.stderr
    # The kernel's own file stays as it was: only constants that it imports change.
    columns = tmp_path / "gradet" / "engine" / "candidates.py"
    columns.write_text(columns.read_text() + "WIDTH = ANGLE\n")
    assert run(code, **settings).stdout == "2\n"
    unwritable = run(code, **settings | {"NUMBA_CACHE_DIR": str(columns / "cache")})
    assert unwritable.stdout == "2\n"
    assert "NUMBA_CACHE_DIR" in unwritable.stderr
