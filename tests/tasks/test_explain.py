import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import gradet
from gradet.boxes import overlaps
from gradet.cli import run
from gradet.engine.counts import windows_around
from gradet.engine.scan import scan
from gradet.engine.search import Engine, Scope
from gradet.model import Cell, EdgePlane, Model, RatioPlane, Stage
from gradet.tasks.explain.verdict import OVERLAP

FACE = 176, 64, 272, 180


def tree(rng):
    """Two classes under one coarse root, with both kinds of test."""

    def cell(stride, children=(), label=0):
        tests = [
            [[(rng.integers(3), *rng.integers(0, 9, 2), rng.integers(2)) for _ in range(2)] for _ in range(12)]
            for _ in range(2)
        ]
        stages = Stage.of(tests[0], 2, leniency=0.7), Stage.of(tests[1], 5, rng.choice([-1, 1, 2], 12), True, 1.3)
        phase = tuple(rng.integers(0, stride, 2).tolist())
        return Cell((9, 10), (8, 9), stages, children, stride, phase, label, (0.5, -1))

    planes = EdgePlane((0, 1), 3, (2, 1)), RatioPlane((2, 3), (1, 2), (-3, 2), 0.2), RatioPlane((1, 1), (2, 2), (2, 0))
    return Model(("a", "b"), planes, (cell(4, (cell(2, (cell(1),)), cell(2, label=1))),), 8)


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32 - 1))
def test_the_counts_pass_the_very_windows_that_the_engine_passes(seed, astronaut):
    rng = np.random.default_rng(seed)
    engine, scope, image = Engine(tree(rng)), Scope(20), astronaut[:201, 100:330].copy()
    pyramid, box = (
        engine.pyramid(image, scope),
        np.tile(rng.uniform(-5, 140, 2), 2) + np.repeat([0, rng.uniform(20, 90)], 2),
    )
    rows = scan(engine.program, pyramid, engine.tiles(pyramid, scope), engine.strict_step, maxima=False)
    boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
    near = overlaps(boxes, box[None])[:, 0] >= OVERLAP
    groups = list(windows_around(engine, pyramid, scope, box, OVERLAP))
    ours = np.vstack([np.column_stack([g.boxes, g.counts[:, -1]])[(g.counts >= g.needed).all(1)] for g in groups])
    theirs = np.column_stack([boxes, rows[:, 5]])[near]
    assert len(ours) == len(theirs) < sum(len(group.boxes) for group in groups)
    assert all(np.abs(theirs - row).max(1).min() < 0.01 for row in ours)


def test_a_found_face_passes_every_step(faces, astronaut):
    verdict = gradet.explain(faces, astronaut, FACE).verdict
    assert verdict.found and verdict.rejected_by is None and all(step.passed for step in verdict.steps)
    assert verdict.steps[-1].value == faces.detect(astronaut).scores[0]


def test_the_rejecting_stage_is_named_with_its_exact_shortfall(faces, astronaut):
    def verdict(threshold):
        cells = [
            replace(c, stages=(replace(c.stages[0], threshold=threshold), *c.stages[1:])) for c in faces.model.cells
        ]
        # Without nets, which would pull a window from further off onto the face.
        sieve = replace(faces.model, cells=tuple(cells), verifiers=(), keypoint_names=(), second_look=False)
        return gradet.explain(gradet.Detector(sieve), astronaut, FACE).verdict

    step = verdict(1000).rejected_by
    short = step.needed - step.value
    assert step.name.startswith("sieve stage 1") and "so 1 short" in verdict(1001 - short).summary
    assert verdict(1000 - short).steps[0].passed


def test_each_verifier_can_be_the_one_that_rejects(faces, astronaut):
    for index, verifier in enumerate(nets := faces.model.verifiers):
        strict = replace(faces.model, verifiers=(*nets[:index], replace(verifier, threshold=99), *nets[index + 1 :]))
        verdict = gradet.explain(gradet.Detector(strict), astronaut, FACE).verdict
        assert not verdict.found and verdict.rejected_by.name == f"verifier {index + 1}"


@pytest.mark.parametrize(
    ("options", "reason", "remedy"),
    [({"min_size": 300}, "starts at 300", "--min-size"), ({"max_size": 30}, "ends at 30", "--max-size")],
)
def test_a_size_outside_the_search_is_named_with_its_remedy(options, reason, remedy, faces, astronaut):
    verdict = gradet.explain(faces, astronaut, FACE, **options).verdict
    assert reason in verdict.summary and verdict.remedies[0].startswith(remedy)


def test_a_low_score_and_a_turned_face_get_remedies(faces, astronaut):
    timid = gradet.Detector(replace(faces.model, calibration=(1e-3, -1)))
    verdict = gradet.explain(timid, astronaut, FACE).verdict
    assert verdict.rejected_by.name == "final score" and verdict.remedies[-1].startswith("--threshold 0.2")
    assert "--rotation 180" in gradet.explain(faces, astronaut[::-1], (176, 332, 272, 448)).verdict.remedies


@pytest.mark.parametrize("name", ["face", "face-ratio", "tree"])
def test_the_page_stands_alone_and_names_stay_text(name, astronaut, tmp_path):
    model = tree(np.random.default_rng(0)) if name == "tree" else gradet.load(name).model
    hostile = "<script>{{ 7 * 7 }}\"'"
    detector = gradet.Detector(replace(model, classes=(hostile,) * len(model.classes), method=hostile, report=hostile))
    Image.fromarray(astronaut[:256, 100:356]).save(photo := tmp_path / "<script>.png")
    for explanation in gradet.explain(detector), gradet.explain(detector, photo, (76, 64, 172, 180)):
        page = explanation.html
        assert "<script" not in page + explanation._repr_html_() and "&lt;script&gt;{{ 7 * 7 }}" in page
        assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
        assert all(part in page for part in ("Survivors by stage", "arrangements gather", "ratio graph", "glyph "))
        assert ("where the work went" in page) == ("step by step" in page) == bool(explanation.verdict)


def test_the_command_prints_its_verdict_and_refuses_bad_boxes(astronaut, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(astronaut).save("a.jpg")
    for box in ("176,64,272,180", "176 64 272 180", "[176.0, 64, 272, 180]"):
        assert run(["explain", "a.jpg", "-o", "a.html", "--box", *box.split()]) == 0
        summary = capsys.readouterr().out.strip()
        assert summary.startswith("Found") and summary in (tmp_path / "a.html").read_text()
    refused = {
        "a.jpg -o a.jpg": "overwrite",
        "-o a.jpg": ".html",
        "-o b.html --box 1,1,9,9": "needs the picture",
        "a.jpg -o b.html --box 176,64,96,116": "not width and height",
        "a.jpg -o b.html --box 600,0,700,50": "outside",
        "a.jpg -o b.html --box .1,.1,.5,.5": "not fractions",
        "a.jpg -o b.html --box face": "four numbers",
    }
    for line, message in refused.items():
        assert run(["explain", *line.split()]) == 1
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(("effort", "verifiers"), [("fast", 3), ("best", 3), ("thorough", 4)])
def test_each_effort_is_explained_with_its_own_verifiers(astronaut, effort, verifiers):
    verdict = gradet.explain(gradet.load("face"), astronaut, FACE, effort=effort).verdict
    assert verdict.found
    assert sum(step.name.startswith("verifier") for step in verdict.steps) == verifiers
