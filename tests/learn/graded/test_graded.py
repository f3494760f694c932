"""Fleuret and Geman's arrangements and edge maps, against their definitions."""

from itertools import combinations

import numpy as np
import pytest
import twins
import wing_world
from hypothesis import given
from hypothesis import strategies as st

from gradet.learn.graded.decomposable import (
    decomposition_levels,
    learn_families,
    likelihood_bound,
    passes,
    search_rho,
)
from gradet.learn.graded.edges import Grid, choose_grid, edge_planes

seeds = st.integers(0, 2**32 - 1)


def world(rng, count=40, examples=150):
    """Tests that hidden causes correlate, each reading two of some pixels."""
    causes = rng.normal(0, 1, (3, examples))
    tests = causes[rng.integers(3, size=count)] + rng.normal(0, 1, (count, examples)) > rng.uniform(-1.2, 0, (count, 1))
    supports = np.zeros((count, 150), bool)
    np.put_along_axis(supports, rng.integers(150, size=(count, 2)), True, 1)
    return tests, supports


def level(row, tests):
    """The least correlation at any split."""
    if len(row) == 1:
        return 1
    parts = row[: len(row) // 2], row[len(row) // 2 :]
    return min(np.corrcoef([tests[part].all(0) for part in parts])[0, 1], *(level(part, tests) for part in parts))


@given(seeds, st.sampled_from([0.05, 0.1, 0.3]))
def test_arrangements_are_decomposable_and_obey_the_likelihood_bound(seed, rho):
    rng = np.random.default_rng(seed)
    tests, supports = world(rng)
    families = learn_families(rng, tests, supports, 30, rho)
    assert families
    for size, family in enumerate(families, 1):
        rows = family.arrangements
        assert rows.shape[1] == size and len({frozenset(row) for row in rows.tolist()}) == len(rows) <= 30
        assert supports[rows].sum(1).max() == 1
        levels = [level(row, tests) for row in rows[:8]]
        assert min(levels) >= rho - 1e-9
        assert decomposition_levels(rows[:8], tests) == pytest.approx(levels)
        present = tests[rows].all(1)
        assert present.mean(1).min() >= likelihood_bound(tests[families[0].arrangements].mean(2).min(), rho, size)
        assert np.array_equal(family.present(tests), present.sum(0))
        assert family.least == present.sum(0).min() >= 1
        assert 2 * family.threshold - family.least in (0, 1)
    assert passes(families, tests).all()


@given(seeds)
def test_every_pair_is_taken_when_there_is_room_and_learning_stops_when_they_do_not_cover(seed):
    rng = np.random.default_rng(seed)
    tests, supports = world(rng, 22, 30)
    tests[:, 0], tests[0] = False, True  # so that no test is constant, but the one that makes single tests cover
    tests[1:, 0] = rng.random(21) < 0.3
    tests[1:, 1] = ~tests[1:, 0]
    pairs = {
        frozenset(pair)
        for pair in combinations(range(22), 2)
        if (pair[0] == 0 or level(list(pair), tests) >= 0.11) and supports[list(pair)].sum(0).max() == 1
    }
    families = learn_families(rng, tests, supports, 1000, 0.11, largest=2)
    assert set(map(frozenset, families[1].arrangements.tolist())) == pairs
    tests[1:, 0] = False
    assert len(learn_families(rng, tests, supports, 1000, 0.11)) == 1
    assert len(learn_families(rng, tests, supports, 1000, 0.11, largest=2, outliers=0.05)) == 2


def test_sampling_serves_the_least_covered_examples():
    """Six tests hold on three rare examples, and 34 on all the others. Few of the possible pairs are the rare ones'."""
    tests = (np.arange(40)[:, None] < 6) == (np.arange(100) < 3)
    pairs = learn_families(np.random.default_rng(0), tests, np.eye(40, dtype=bool), 40, largest=2)[1]
    assert pairs.present(tests)[[0, -1]].tolist() == [15, 25]


def test_the_search_for_rho_picks_what_passes_least_background():
    rng = np.random.default_rng(0)
    tests, supports = world(rng)
    rho, rates = search_rho(rng, tests, supports, rng.random((40, 500)) < 0.3, 40, 3, rhos=(0.99, 0.1))
    assert rho == 0.1 and rates[1] < rates[0]


@given(seeds, st.sampled_from([1, 2, 4]), st.integers(1, 4))
def test_floating_tests_and_their_supports_are_the_engines(seed, location, floating):
    rng, grid = np.random.default_rng(seed), Grid((6, 4), location, floating)
    grey = rng.integers(0, 9999, np.add(grid.map_size[::-1], 4))

    def tests(grey):
        return grid.tests(np.array([[twins.plane(grey, kind)[2:-2, 2:-2] for kind in edge_planes(1)]]))

    planes = np.array([twins.plane(grey, kind) for kind in edge_planes(floating)])
    places = [planes[:, 6 - y : 10 - y, 6 - x : 12 - x].ravel() for y in range(location) for x in range(location)]
    assert np.array_equal(tests(grey), np.transpose(places[::-1]))
    for number in rng.integers(96, size=4):
        read = grid.supports()[number].reshape(-1, 9 + floating)
        changed = rng.integers(0, 9999, grey.shape)
        changed[4:, 4:][np.nonzero(read)] = grey[4:, 4:][np.nonzero(read)]
        assert tests(changed)[number, -1] == tests(grey)[number, -1]


@pytest.mark.parametrize(("density", "floating"), [(0.6, 1), (0.2, 2), (0.09, 3), (0.001, 4)])
def test_floating_brings_tests_to_a_probability_of_one_half(density, floating):
    maps = np.random.default_rng(0).random((200, 4, 14, 14)) < density
    assert choose_grid(maps, (6, 6), 4, 100).floating == floating


def test_maximum_likelihood_finds_every_wing_and_needs_symmetry():
    rng = np.random.default_rng(0)
    wings = wing_world.subimages(rng, 200, 7, 0, wings=True)
    centre, moved = wing_world.places(7, 1), np.roll(wings, 2, axis=1)
    assert wings.sum((1, 2)).max() == 15
    assert wing_world.maximum_likelihood(wings, 7).all()
    assert not wing_world.maximum_likelihood(wing_world.subimages(rng, 200, 7, 0.005, wings=False), 7, centre).any()
    assert wing_world.maximum_likelihood(wings, 7, centre).all()
    assert wing_world.maximum_likelihood(moved, 7).all()
    assert not wing_world.maximum_likelihood(moved, 7, centre).any()
    assert wing_world.maximum_likelihood(wing_world.subimages(rng, 200, 7, 0, wings=True, location=2), 7).all()
    lopsided = np.zeros((1, 16, 16), bool)
    lopsided[0, 11 - np.arange(8), 8 + np.arange(8)] = lopsided[0, 11, 1:8] = True
    assert not wing_world.maximum_likelihood(lopsided, 7)[0]
    assert wing_world.diagonal_tests(lopsided).reshape(2, -1).sum(1)[0] == 0
