"""Choose arrangements that tell objects from background, one at a time, by boosting with unit weights."""

import math

import numpy as np

from gradet.engine.jit import kernel
from gradet.engine.lanes import convert, load, pointer, splat, store

_SECOND_THOUGHTS = 2
_MAX_SLOPE = 0.5  # log-odds for one count. Few examples separate perfectly, and would otherwise stop the learning


class Samples:
    """Windows as rows of packed tests, with the weighted count that each has reached.

    A test's number is its bit × the row's length + its byte. Its negation is that plus `tests`.
    """

    def __init__(self, packed: np.ndarray) -> None:
        rows = packed.reshape(len(packed), -1)
        self.rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 32)))
        self.counts = np.zeros(len(rows), np.int64)
        self.tests = 8 * self.rows.shape[1]

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, chosen: np.ndarray) -> None:
        self.rows, self.counts = self.rows[chosen], self.counts[chosen]

    def add(self, arrangements: np.ndarray, weights: np.ndarray) -> None:
        """Count these arrangements, each a row of test numbers."""
        tests = np.stack(np.unravel_index(arrangements, (2, 8, self.rows.shape[1])), axis=-1)
        _add(self.rows, tests, weights, self.counts)

    def having(self, among: np.ndarray, test: int) -> np.ndarray:
        negated, test = divmod(test, self.tests)
        bit, byte = divmod(test, self.rows.shape[1])
        kept = np.empty_like(among)
        return kept[: _having(self.rows, among, byte, bit, negated, kept)]

    def tally(self, among: np.ndarray) -> np.ndarray:
        """For each test and negation, on how many of these samples it holds."""
        totals = np.zeros(2 * self.tests, np.int32)
        _tally(self.rows, among, totals)
        return totals

    def draw(self, rng: np.random.Generator, count: int, slope: float, intercept: float) -> np.ndarray:
        """Samples with chances in proportion to sigmoid(slope × count + intercept), evenly spaced."""
        low, drawn = self.counts.min(), np.empty(count, np.int64)
        chances = 1 / (1 + np.exp(-(slope * np.arange(low, self.counts.max() + 1) + intercept).clip(-60, 60)))
        _draw(self.counts, low, chances, rng.random(), drawn)
        return drawn


def fit_log_odds(objects: np.ndarray, background: np.ndarray) -> tuple[float, float]:
    """The slope and intercept of a logistic fit to two sets of counts, given equal weight."""
    low, high = min(objects.min(), background.min()), max(objects.max(), background.max())
    on, off = (np.bincount(c - low, minlength=high - low + 1) / len(c) for c in (objects, background))
    slope, intercept = _fit(on, off)
    return slope, intercept - slope * low


def grow(
    rng: np.random.Generator, objects: Samples, background: Samples, allowed: np.ndarray, size: int, draws: int
) -> tuple[list[int], int]:
    """The next arrangement, of up to `size` allowed tests, and its weight of 1 or -1."""
    slope, intercept = fit_log_odds(objects.counts, background.counts)
    drawn = objects.draw(rng, draws, -slope, -intercept), background.draw(rng, draws, slope, intercept)
    first = objects.tally(drawn[0]), background.tally(drawn[1])
    best: tuple[float, list[int], int] = (-np.inf, [], 1)
    for sign in (1, -1):
        tests: list[int] = []
        (on, off), tallies = drawn, first
        for depth in range(size + _SECOND_THOUGHTS):
            if depth >= size:  # the earliest test was chosen blind to the others, so choose it again
                tests.pop(0)
                on, off = drawn
                for test in tests:
                    on, off = objects.having(on, test), background.having(off, test)
            elif depth:
                on, off = objects.having(on, tests[-1]), background.having(off, tests[-1])
            if depth:
                tallies = objects.tally(on), background.tally(off)
            test, gain = _best_test(*tallies, allowed, draws, sign, slope)
            tests.append(test)
        best = max(best, (gain, tests, sign))
    return best[1], best[2]


@kernel
def _fit(on: np.ndarray, off: np.ndarray) -> tuple[float, float]:
    """Newton's steps on two histograms of counts from 0, taken about the middle, where slope and intercept part."""
    middle = slope = intercept = 0.0
    for count in range(len(on)):
        middle += count * (on[count] + off[count]) / 2
    for _ in range(8):
        error = moment = curvature = spread = 0.0
        for count in range(len(on)):
            value, both = count - middle, on[count] + off[count]
            chance = 0.5 + 0.5 * math.tanh((slope * value + intercept) / 2)
            wrong, bend = both * chance - on[count], both * chance * (1 - chance)
            error, moment = error + wrong, moment + wrong * value
            curvature, spread = curvature + bend, spread + bend * value**2
        slope = min(max(slope - moment / (spread + 1e-3), 0.01), _MAX_SLOPE)
        intercept -= error / (curvature + 1e-4)
    return slope, intercept - slope * middle


@kernel
def _draw(counts: np.ndarray, low: int, chances: np.ndarray, phase: float, drawn: np.ndarray) -> None:
    total = 0.0
    for count in counts:
        total += chances[count - low]
    sample, end = 0, chances[counts[0] - low]
    for index in range(len(drawn)):
        while end < (index + phase) * (total / len(drawn)) and sample < len(counts) - 1:
            sample += 1
            end += chances[counts[sample] - low]
        drawn[index] = sample


@kernel
def _having(rows: np.ndarray, among: np.ndarray, byte: int, bit: int, negated: int, kept: np.ndarray) -> int:
    count = 0
    for sample in among:
        kept[count] = sample
        count += (rows[sample, byte] >> bit & 1) ^ negated
    return count


@kernel
def _best_test(
    on: np.ndarray, off: np.ndarray, allowed: np.ndarray, draws: int, sign: int, slope: float
) -> tuple[int, float]:
    """The test that most lowers the exponential loss, to second order, after one step of `slope`."""
    best, most, scale = 0, -np.inf, 1 / draws
    for test in range(len(on)):
        a, b = on[test] * scale, off[test] * scale
        gain = sign * (a - b) - slope / 2 * (a * (1 - a) + b * (1 - b))
        if gain > most and allowed[test]:
            best, most = test, gain
    return best, most


@kernel
def _tally(rows: np.ndarray, among: np.ndarray, totals: np.ndarray) -> None:
    length = rows.shape[1]
    for start in range(0, len(among), 60):  # few enough rows to stay in cache
        end = min(start + 60, len(among))
        for byte in range(0, length, 32):
            for bit in range(0, 8, 4):
                a = b = c = d = splat(0, np.uint8, 32)
                for index in range(start, end):
                    tests = load(rows, among[index] * length + byte, 32) >> bit
                    a, b, c, d = a + (tests & 1), b + (tests & 2), c + (tests & 4), d + (tests >> 3 & 1)
                at = bit * length + byte
                for sums in (a, b >> 1, c >> 2, d):
                    store(totals, at, load(totals, at, 32) + convert(sums, np.int32))
                    at += length
    for test in range(8 * length):
        totals[8 * length + test] = len(among) - totals[test]


@kernel
def _add(rows: np.ndarray, tests: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    for n in range(len(rows)):
        row, test = pointer(rows, n * rows.shape[1]), pointer(tests, 0)
        for index in range(len(tests)):
            present = 1
            for _ in range(tests.shape[1]):
                present &= (row[test[2]] >> test[1]) ^ test[0]
                test = pointer(test, 3)
            counts[n] += present * weights[index]
