import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import gradet
from gradet.model import Cell, EdgePlane, Layer, Model, RatioPlane, Stage, Verifier, file, read_model, write_model

STAGE = Stage.of([[(0, 1, 2, False), (1, 3, 3, True)], [(1, 0, 0, False)]], 1, [2, -1])
NET = Verifier((8, 8), 1.5, (Layer(np.full((8, 8, 4, 6), 0.01), np.zeros(6)),), -9)
CELL = Cell((8, 8), (6, 6), (STAGE,), (Cell((6, 6), (6, 6), (STAGE,)),), stride=2)
MODEL = Model(("=thing",), (RatioPlane((2, 1), (1, 2), (2, 0), 0.5), EdgePlane((0, 1))), (CELL,), 6, verifiers=(NET,))
NOISE = np.random.default_rng(0).integers(0, 256, (50, 60), np.uint8)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "a.gradet"
    write_model(MODEL, path)
    return path


def rewritten(saved, change):
    """The file with its header changed, and a checksum to match."""
    arrays = safetensors.numpy.load_file(saved)
    with safetensors.safe_open(saved, "numpy") as opened:
        header = json.loads(opened.metadata()["gradet"])
    change(header)
    header["checksum"] = file._checksum(header["model"], arrays)
    safetensors.numpy.save_file(arrays, saved.with_name("b.gradet"), {"gradet": json.dumps(header)})
    return saved.with_name("b.gradet")


def test_a_saved_model_opens_whole(saved, tmp_path):
    write_model(read_model(saved), tmp_path / "again.gradet")
    assert (tmp_path / "again.gradet").read_bytes() == saved.read_bytes()
    found = gradet.load(saved).detect(NOISE, threshold=0)
    assert len(found)
    assert found == gradet.Detector(MODEL).detect(NOISE, threshold=0)


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_anywhere_is_noticed(saved, place, cut):
    data, path = bytearray(saved.read_bytes()), saved.with_name("damaged.gradet")
    at = int(place * len(data))
    data[at] ^= 0x55
    path.write_bytes(data[:at] if cut else data)
    with pytest.raises(gradet.ModelError, match=r"damaged\.gradet"):
        gradet.load(path)


def leaves(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from leaves(node[key])


@pytest.mark.parametrize("value", [-1, 0, 10**9, 0.5, float("nan"), "1", None, [], [[1, 1]], {"array": "0"}])
def test_any_wrong_value_is_refused_or_harmless(saved, value):
    refused = 0
    places = []
    rewritten(saved, lambda header: places.extend(leaves(header["model"])))
    for index in range(len(places)):

        def change(header, index=index):
            node, key = list(leaves(header["model"]))[index]
            node[key] = value

        try:
            found = gradet.load(rewritten(saved, change)).detect(NOISE, threshold=0)
        except gradet.ModelError:
            refused += 1
        else:
            assert np.isfinite(found.xyxy).all()
    assert refused > len(places) / 2


def test_phases_cannot_carry_a_cell_out_of_its_tile():
    cell = Cell((8, 8), (6, 6), (STAGE,), stride=2)
    for depth in range(40):
        cell = replace(cell, children=(cell,), phase=(1 - depth % 2,) * 2)
    with pytest.raises(gradet.ModelError, match="phases"):
        gradet.Detector(replace(MODEL, cells=(cell,)))


def test_foreign_and_newer_files_are_told_apart(saved, tmp_path):
    safetensors.numpy.save_file({"weights": np.zeros(3)}, tmp_path / "other.safetensors")
    (tmp_path / "cascade.xml").write_text("<opencv_storage/>")
    newer = rewritten(saved, lambda header: header.update(version=99))
    for path, message in (
        (tmp_path / "other.safetensors", "another program"),
        (tmp_path / "cascade.xml", "not a gradet model"),
        (tmp_path / "absent", "no such model"),
        (newer, "Upgrade gradet"),
    ):
        with pytest.raises(gradet.ModelError, match=message):
            gradet.load(path)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: replace(CELL, window=(3, 3)), "outside its window"),
        (lambda: replace(MODEL, planes=MODEL.planes[:1]), "names a plane"),
        (lambda: replace(CELL, stride=1, children=(CELL,)), "child's stride"),
        (lambda: Stage.of([[(0, 70000, 0, False)]], 1), "small whole numbers"),
        (lambda: replace(NET, patch=(12, 8)), "single position"),
        (lambda: replace(MODEL, classes=("a", "b")), "outputs"),
    ],
)
def test_inconsistent_parts_are_refused(make, message):
    with pytest.raises(gradet.ModelError, match=message):
        make()


def test_a_file_of_format_1_still_opens():
    old = gradet.load(Path(__file__).with_name("format-1.gradet"))
    assert old.detect(NOISE, threshold=0) == gradet.Detector(MODEL).detect(NOISE, threshold=0)


@pytest.mark.parametrize(
    ("version", "box", "scores"),
    [(1, [34.6, 12.1, 60.0, 38.2], [0.828, 0.772]), (2, [0.0, 4.0, 20.4, 27.7], [0.815, 0.765])],
)
def test_each_format_gives_what_it_gave_when_it_was_saved(version, box, scores):
    picture = np.random.default_rng(0).integers(0, 256, (50, 60, 3), np.uint8)
    found = gradet.load(Path(__file__).with_name(f"net-{version}.gradet")).detect(picture, threshold=0)
    assert found.xyxy[0] == pytest.approx(box, abs=0.2)
    assert found.scores[:2] == pytest.approx(scores, abs=0.005)
