"""What the learner adds for thousands of examples: sightings and roomy chips."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from shapes import labels, scene

import gradet
from gradet.boxes import overlaps, xywh_to_xyxy
from gradet.engine.candidates import LOG_ODDS
from gradet.engine.search import Engine
from gradet.engine.verifier import SHIFT_UNIT
from gradet.labels import Dataset, LabelledImage, read_labels
from gradet.learn import plan
from gradet.learn.budget import budget_for
from gradet.learn.choices import Choices
from gradet.learn.data import examples as chips
from gradet.learn.data.mining import sightings
from gradet.learn.nets.architectures import ARCHITECTURES
from gradet.learn.progress import Progress
from gradet.learn.verifier.sampler import HardExampleSampler


def gathered(dataset):
    return chips.gather(dataset, [], np.random.default_rng(0), Progress(False))


def test_sightings_lie_on_their_objects(astronaut, tmp_path, monkeypatch):
    monkeypatch.setattr(chips, "MANY", 1)
    Image.fromarray(astronaut).save(tmp_path / "a.png")
    boxes = np.array([[177.0, 66, 273, 180], [255, 66, 351, 180]])  # the face, and a box whose chip shows that too
    image = LabelledImage(tmp_path / "a.png", boxes, np.zeros(2, int), np.zeros(2, bool), np.zeros((2, 0, 2)))
    examples, engine = gathered(Dataset(("face",), (), (image,))), Engine(gradet.load("face").model)

    def find(pyramid, scope, angles):
        found = engine.search(pyramid, scope, angles=angles)[:1]
        assert found[0, LOG_ODDS] > 3
        return found

    seen, shares = sightings(np.random.default_rng(0), examples, find, lean=20)
    assert seen[:, 0].tolist() == [0] and shares[0] > 0.7
    assert seen[0, 1:5] == pytest.approx(examples.boxes[0], abs=6)


@pytest.mark.parametrize(
    ("extra", "rotation", "sighted"), [([], 0, True), ([], 30, False), ([[0, 0, 90, 90]] * 2, 0, False)]
)
def test_sightings_are_only_for_upright_objects_that_lie_apart(extra, rotation, sighted, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "budget_for", lambda *given: budget_for(5000, 1))
    extra = [[x + 20 * number, *rest] for number, (x, *rest) in enumerate(extra)]
    examples = gathered(read_labels(labels(tmp_path, ["left"], 3, extra)))
    made = plan.make_plan(examples, np.random.default_rng(0), Progress(False), Choices(mirror=False, rotation=rotation))
    assert bool(made.budget.sighted) == sighted


def test_the_targets_of_a_sighting_lead_back_to_its_object_also_in_a_mirror(tmp_path):
    examples, rng = gathered(read_labels(labels(tmp_path, ["left"], 3))), np.random.default_rng(0)
    made = plan.make_plan(examples, rng, Progress(False), Choices(mirror=True, rotation=0))
    made = replace(made, budget=made.budget._replace(sighted=1.0))
    sampler = HardExampleSampler(made, ARCHITECTURES[0], (16, 16), 16)
    sampler.add_alarms(np.array([[3.0, 50, 50, 20, 20, 0]]), np.zeros(1))
    sampler.add_sightings(np.array([[1, *examples.boxes[1] * [1.2, 0.9, 0.7, 0.8], 10]]), np.array([0.4]))
    drawn = sampler.draw(4)
    picture, x, y, across, down, angle = drawn.frames[:, : made.budget.objects].reshape(-1, 6).T
    poses = drawn.targets[:, : made.budget.objects, 1:5].reshape(-1, 4) * SHIFT_UNIT
    sides = np.column_stack([across, down]) * 16 / ARCHITECTURES[0].context
    (u, v), cos, sin = (poses[:, :2] * sides).T, np.cos(np.radians(angle)), np.sin(np.radians(angle))
    found = np.column_stack([x + u * cos + v * sin, y + v * cos - u * sin, abs(sides) * np.exp(poses[:, 2:])])
    assert set(picture) == {1} and set(np.sign(across)) == {-1, 1}
    assert found == pytest.approx(np.tile(examples.boxes[1], (len(found), 1)), abs=0.01)


def test_a_roomy_chip_mirrors_its_own_tile_and_shows_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(chips, "MANY", 1)
    sheet = np.full((120, 120), 255, np.uint8)
    sheet[40:80, 40:80] = np.random.default_rng(0).integers(0, 200, (40, 40))
    Image.fromarray(sheet).save(tmp_path / "a.png")
    columns = np.array([[50.0, 50, 70, 70]]), np.zeros(1, int), np.zeros(1, bool), np.zeros((1, 0, 2))
    image = LabelledImage(tmp_path / "a.png", *columns, exhaustive=False, tile=40)
    examples = gathered(Dataset(("a",), (), (image,)))
    assert np.array_equal(examples.pyramids[0].image, np.pad(sheet[40:80, 40:80], 12, "symmetric"))
    assert examples.boxes[0].tolist() == [32, 32, 20, 20]


def test_the_budget_for_very_many_examples_trains_every_net_on_sightings(tmp_path, monkeypatch, astronaut):
    few, many = budget_for(10, 1, "fast"), budget_for(50_000, 1)
    nets = tuple(net._replace(patches=6000, rounds=1) for net in many.nets)
    quick = many._replace(nets=nets, rate=few.rate, goals=few.goals, windows=2000, draws=200, mined_pixels=2e6)
    monkeypatch.setattr(plan, "budget_for", lambda *given: quick)
    monkeypatch.setattr(chips, "MANY", 1)
    add, added = HardExampleSampler.add_sightings, []
    monkeypatch.setattr(HardExampleSampler, "add_sightings", lambda *given: added.append(len(given[1])) or add(*given))
    detector = gradet.train(labels(tmp_path, ["left"], 6), mirror=False, rotation=0)
    picture, boxes = scene(np.random.default_rng(1), astronaut, ["left"])
    assert len(added) == 3 and min(added) >= 6
    for effort in ("fast", "best", "thorough"):
        found = detector.detect(picture, effort=effort, threshold=0.05)
        assert overlaps(found.xyxy[:1], xywh_to_xyxy(np.array(boxes))).item() > 0.6
