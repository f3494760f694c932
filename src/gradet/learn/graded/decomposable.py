"""ρ-decomposable arrangements, learned from objects alone (Fleuret and Geman, sections 4 to 6).

Nothing here knows about pictures. A set of examples is a table of truth values, (elementary tests, examples).
An arrangement is a row of test numbers, whose order is its decomposition: a row of k splits after the first k // 2.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gradet.engine.jit import kernel
from gradet.model.form import MAX_ARRANGEMENT

RHO = 0.1
RHOS = (0.05, 0.1, 0.15, 0.2, 0.3)


class Family(NamedTuple):
    """The arrangements of one size, and the fewest of them that any training example has."""

    arrangements: np.ndarray
    least: int

    @property
    def threshold(self) -> int:
        """Half the training minimum, which overestimates the true one."""
        return math.ceil(self.least / 2)

    def present(self, tests: np.ndarray) -> np.ndarray:
        """Z: how many of the arrangements each example has."""
        present = np.bitwise_and.reduce(_packed(tests)[self.arrangements], axis=1)
        return _unpacked(present, tests.shape[1]).sum(0, np.int32)


class _Pool(NamedTuple):
    """A family, with the packed examples that have each arrangement, and the packed pixels that it reads."""

    arrangements: np.ndarray
    present: np.ndarray
    supports: np.ndarray


def learn_families(
    rng: np.random.Generator,
    tests: np.ndarray,
    supports: np.ndarray,
    n: int,
    rho: float = RHO,
    largest: int = MAX_ARRANGEMENT,
    outliers: float = 0.0,
) -> list[Family]:
    """Up to `n` arrangements of each size from 1 on, until a size cannot cover the examples or exceeds `largest`.

    `supports` is (elementary tests, pixels): what each test reads. The paper covers every example; with `outliers`,
    that share of them may fall short.
    """
    packed, examples = _packed(tests), tests.shape[1]
    frequencies = np.bitwise_count(packed).sum(1, np.int64)
    common = np.argsort(-frequencies, kind="stable")[: min(n, np.count_nonzero(frequencies))]
    keys = rng.integers(1 << 56, size=len(tests))  # their sums tell one set of tests from another, in any order
    pools, families = [_Pool(common[:, None], packed[common], _packed(supports[common]))], []
    while least := int(np.sort(_unpacked(pools[-1].present, examples).sum(0, np.int32))[int(outliers * examples)]):
        families.append(Family(pools[-1].arrangements, least))
        size = len(pools) + 1
        if size > largest:
            break
        pools.append(_join(rng, pools[size // 2 - 1], pools[(size + 1) // 2 - 1], keys, examples, n, rho))
    return families


def passes(families: Sequence[Family], tests: np.ndarray) -> np.ndarray:
    """(sizes, examples): whether an example has enough arrangements of every size up to each."""
    return np.logical_and.accumulate([family.present(tests) >= family.threshold for family in families])


def search_rho(
    rng: np.random.Generator,
    tests: np.ndarray,
    supports: np.ndarray,
    background: np.ndarray,
    n: int,
    largest: int = MAX_ARRANGEMENT,
    rhos: Sequence[float] = RHOS,
) -> tuple[float, list[float]]:
    """The ρ whose classifier passes the least of the `background`, and the share that each one passes (section 5)."""
    learned = (learn_families(rng, tests, supports, n, rho, largest) for rho in rhos)
    rates = [float(passes(families, background)[-1].mean()) if families else 1.0 for families in learned]
    return rhos[int(np.argmin(rates))], rates


def decomposition_levels(arrangements: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """The greatest ρ at which each arrangement's own decomposition holds on these examples (section 8.3)."""
    half = arrangements.shape[1] // 2
    if not half:
        return np.ones(len(arrangements))
    parts = arrangements[:, :half], arrangements[:, half:]
    left, right = (tests[part].all(1) for part in parts)
    p, q, both = left.mean(1), right.mean(1), (left & right).mean(1)
    correlations = (both - p * q) / np.sqrt(p * (1 - p) * q * (1 - q)).clip(1e-12)
    correlations[(p == 1) | (q == 1)] = 1  # see _find_joinable
    return np.minimum.reduce([correlations, *(decomposition_levels(part, tests) for part in parts)])


def likelihood_bound(rarest: float, rho: float, size: int) -> float:
    """The least probability of a ρ-decomposable arrangement, given that of its rarest test (section 4.3)."""
    return rarest * rho ** math.log2(size)


def _packed(rows: np.ndarray) -> np.ndarray:
    packed = np.packbits(rows, axis=1, bitorder="little")
    return np.ascontiguousarray(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))).view(np.uint64)


def _unpacked(rows: np.ndarray, count: int) -> np.ndarray:
    return np.unpackbits(rows.view(np.uint8), axis=1, count=count, bitorder="little")


def _join(
    rng: np.random.Generator, left: _Pool, right: _Pool, keys: np.ndarray, examples: int, n: int, rho: float
) -> _Pool:
    """Up to `n` unions of a left and a right arrangement that are correlated and read different pixels."""
    joinable = np.zeros((len(left.present), len(right.present)), bool)
    shares = [np.bitwise_count(pool.present).sum(1) / examples for pool in (left, right)]
    _find_joinable(left, right, shares[0], shares[1], examples, rho, left is right, joinable)
    # For each example, the arrangements that it has.
    has = [_packed(np.ascontiguousarray(_unpacked(pool.present, examples).T)) for pool in (left, right)]
    pairs, chosen_keys = np.zeros((n, 2), np.int64), np.zeros(n, np.int64)
    halves = keys[left.arrangements].sum(1), keys[right.arrangements].sum(1)
    spare = np.zeros(examples, np.int32), np.zeros(len(joinable), np.int64), chosen_keys
    count = _sample(left, right, _packed(joinable), has[0], has[1], halves, rng.random((n, 2)), spare, pairs)
    i, j = pairs[:count].T
    arrangements = np.hstack([left.arrangements[i], right.arrangements[j]])
    return _Pool(arrangements, left.present[i] & right.present[j], left.supports[i] | right.supports[j])


@intrinsic
def _popcount(typing: Any, word: Any) -> Any:
    return types.int64(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@kernel
def _find_joinable(
    left: _Pool, right: _Pool, p: np.ndarray, q: np.ndarray, examples: int, rho: float, same: bool, out: np.ndarray
) -> None:
    for i in range(len(p)):
        for j in range(i + 1 if same else 0, len(q)):
            both, shared = 0, np.uint64(0)
            for word in range(left.present.shape[1]):
                both += _popcount(left.present[i, word] & right.present[j, word])
            # A test that every example passes has no correlation. It costs an arrangement nothing, so it may join.
            if both / examples - p[i] * q[j] >= rho * math.sqrt(p[i] * (1 - p[i]) * q[j] * (1 - q[j])) - 1e-12:
                for word in range(left.supports.shape[1]):
                    shared |= left.supports[i, word] & right.supports[j, word]
                out[i, j] = shared == 0


@kernel
def _sample(
    left: _Pool,
    right: _Pool,
    joinable: np.ndarray,
    has_left: np.ndarray,
    has_right: np.ndarray,
    keys: tuple[np.ndarray, np.ndarray],
    draws: np.ndarray,
    spare: tuple[np.ndarray, np.ndarray, np.ndarray],
    pairs: np.ndarray,
) -> int:
    """Draw pairs one at a time, each uniformly from those present on an example that is covered least so far."""
    covers, ends, chosen_keys = spare
    count, exhausted, one = 0, 1 << 30, np.uint64(1)
    while count < len(pairs):
        example, start = 0, int(draws[count, 0] * len(covers))
        for step in range(len(covers)):  # of equals, the first after a random place
            if covers[step] < covers[example] or (covers[step] == covers[example] and example < start <= step):
                example = step
        if covers[example] >= exhausted:
            break
        total = 0
        for i in range(len(ends)):
            if has_left[example, i >> 6] >> np.uint64(i & 63) & one:
                for word in range(joinable.shape[1]):
                    total += _popcount(joinable[i, word] & has_right[example, word])
            ends[i] = total
        if total == 0:
            covers[example] = exhausted
            continue
        rank, i, j = int(draws[count, 1] * total), 0, -1
        while ends[i] <= rank:
            i += 1
        rank -= ends[i - 1] if i else 0
        while rank >= 0:
            j += 1
            rank -= int((joinable[i, j >> 6] & has_right[example, j >> 6]) >> np.uint64(j & 63) & one)
        joinable[i, j >> 6] ^= one << np.uint64(j & 63)
        chosen_keys[count], fresh = keys[0][i] + keys[1][j], True
        for earlier in range(count):
            fresh &= chosen_keys[earlier] != chosen_keys[count]
        if fresh:
            pairs[count, 0], pairs[count, 1] = i, j
            count += 1
            for other in range(len(covers)):
                both = left.present[i, other >> 6] & right.present[j, other >> 6]
                covers[other] += np.int32(both >> np.uint64(other & 63) & one)
    return count
