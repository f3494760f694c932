import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gradet.learn.boosted.arrangements import Samples, grow

seeds = st.integers(0, 2**32 - 1)


def truth(samples):
    bits = np.unpackbits(samples.rows[:, None], axis=1, bitorder="little").reshape(len(samples), -1)
    return np.hstack([bits, 1 - bits]).astype(int)


@given(seeds)
def test_tallies_and_counts(seed):
    rng = np.random.default_rng(seed)
    samples = Samples(rng.integers(0, 256, (50, rng.integers(1, 80)), np.uint8) | rng.choice(np.uint8([0, 255])))
    among, holds = rng.integers(50, size=rng.integers(400)), truth(samples)
    assert np.array_equal(samples.tally(among), holds[among].sum(axis=0))
    arrangements, weights = rng.integers(2 * samples.tests, size=(9, 2)), rng.choice([-1, 1], 9)
    assert np.array_equal(samples.having(among, arrangements[0, 0]), among[holds[among, arrangements[0, 0]] == 1])
    samples.add(arrangements, weights)
    assert np.array_equal(samples.counts, holds[:, arrangements].all(axis=2) @ weights)


def test_a_planted_arrangement_is_found():
    rng = np.random.default_rng(0)
    on, off = rng.integers(0, 256, (2, 3000, 32), np.uint8)
    on[:, 3] |= 1
    on[:, 9] &= 0xFD
    objects = Samples(on)
    tests, weight = grow(rng, objects, Samples(off), np.ones(2 * objects.tests, bool), 2, 2000)
    assert (set(tests), weight) == ({3, objects.tests + 32 + 9}, 1)
