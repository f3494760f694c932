"""A score for the windows that pass a finest cell. The paper's classifier says only yes or no."""

from typing import NamedTuple

import numpy as np

_TESTS = 1024
_SHRINKAGE = 2.0  # added to each test's variance, since the windows are copies of a few examples
_HEAVIEST = 15  # four binary digits
_TYPICAL_LOG_ODDS = 15.0  # of an example, before calibration


class Ranking(NamedTuple):
    """The numbers of some elementary tests, their weights, and the slope and intercept from their sum to log-odds."""

    tests: np.ndarray
    weights: np.ndarray
    calibration: tuple[float, float]


def learn_ranking(objects: np.ndarray, background: np.ndarray) -> Ranking:
    """Fisher's discriminant, from tables of (elementary tests, windows).

    What passes a cell is rich in edges, so the objects are set against a texture with as many edges as they have.
    Then an edge counts against a window where the objects are smooth. The background shows only which tests go
    together, so that one long line does not count many times.
    """
    shares = objects.mean(1).clip(0.02, 0.98)
    usual = shares.mean()
    divergences = (shares - usual) * np.log(shares / (1 - shares) * (1 - usual) / usual)
    tests = np.argsort(-divergences, kind="stable")[:_TESTS]
    scatter = sum(np.cov(table[tests], dtype=np.float32) for table in (objects, background))
    weights = np.linalg.solve(scatter + _SHRINKAGE * np.eye(len(tests)), shares[tests] - usual)
    weights = np.rint(_HEAVIEST * weights / np.abs(weights).max()).astype(int)
    texture = usual * weights.sum()
    slope = 2 * _TYPICAL_LOG_ODDS / max(float(np.median(weights @ objects[tests]) - texture), 1)
    return Ranking(tests[weights != 0], weights[weights != 0], (slope, float(-_TYPICAL_LOG_ODDS - slope * texture)))
