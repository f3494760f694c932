"""The count of the sieve's work."""

import numpy as np
import pytest

from gradet.engine.program import GATHER_COST
from gradet.engine.search import Engine, Scope
from gradet.engine.work import measure_work
from gradet.model import Cell, Model, RatioPlane, Stage


@pytest.fixture
def picture():
    """Flat, but for noise in one square."""
    image = np.full((400, 900), 128, np.uint8)
    image[80:140, 600:660] = np.random.default_rng(0).integers(0, 256, (60, 60))
    return image


def engine(gather_cost):
    """The root passes on any texture, and has a costly child."""
    child = Cell((8, 8), (8, 8), (Stage.of([[(0, i % 8, i // 8 % 8, False)] for i in range(800)], 0),), stride=2)
    root = Cell((8, 8), (8, 8), (Stage.of([[(0, 4, 4, False)], [(0, 3, 3, False)]], 1),), (child,), stride=4)
    made = Engine(Model(("a",), (RatioPlane((1, 1), (1, 1), (1, 0)),), (root,), 8))
    made.program.tiers[:, GATHER_COST] = gather_cost
    return made


def test_survivors_are_the_same_and_work_is_less_when_lanes_are_gathered(picture):
    in_place, gathered = (measure_work(engine(cost), picture, Scope(8, 9)) for cost in (10**9, 0))
    assert [row[:5] for row in in_place.stages] == [row[:5] for row in gathered.stages]
    root, child = gathered.stages
    assert (root.depth, child.depth) == (0, 1)
    assert 0 < 4 * root.passed == child.entered == child.passed < root.entered / 10
    assert in_place.gathered == 0 < gathered.gathered
    assert child.tests == 4 * 800 * 256 < in_place.stages[1].tests  # four anchors, on one block


def test_idle_lanes_count_and_the_map_shows_where(picture):
    work = measure_work(engine(0), picture, Scope(8, 9))
    assert work.stages[0].tests >= 8 * work.stages[0].entered  # two arrangements fill a group of eight
    assert work.where.sum() == pytest.approx(work.tests)
    assert work.square == 2
    assert work.where[35:75, 295:335].sum() > 0.99 * work.stages[1].tests


def test_a_flat_picture_never_reaches_the_child():
    work = measure_work(engine(0), np.zeros((50, 70), np.uint8), Scope(8))
    assert work.tests == work.stages[0].tests > 0
    assert len(work.candidates) == 0
