"""Fleuret and Geman's section 7: wings among lines, by arrangements, nearest neighbours and maximum likelihood."""

from itertools import product
from typing import NamedTuple

import common
import numpy as np
import wing_world
from matplotlib.figure import Figure

from gradet.learn.graded.decomposable import learn_families

COUNTS = 1000, 5000, 10_000  # of wings, and of clutter: to learn from, to choose settings on, and to measure on
N, LARGEST = 2000, 5
OUTLIERS = 0.05  # a wing of straight lines has no diagonal edge, so no arrangement covers it
COMMON, RHOS = (60, 90, 120), (0.01, 0.1)
NEIGHBOURS = 5, 25


class World(NamedTuple):
    """The density of lines is set so that maximum likelihood errs 2%."""

    length: int
    location: int
    density: float


WORLDS = World(7, 1, 0.0385), World(24, 1, 0.0073), World(24, 2, 0.005)
Pair = list[np.ndarray]  # something of the wings, and of the clutter, with one column for each image


def main() -> None:
    given = common.arguments(__doc__)
    rng, figure = np.random.default_rng(given.seed), Figure((7.2, 2.6), dpi=100, layout="constrained")
    for world, part in zip(WORLDS, figure.subfigures(1, len(WORLDS)), strict=True):
        images = [
            [
                wing_world.subimages(rng, n, world.length, world.density, wings, world.location)
                for wings in (True, False)
            ]
            for n in COUNTS
        ]
        tests = [[wing_world.diagonal_tests(some) for some in pair] for pair in images]
        pixels = [[some.reshape(len(some), -1).T for some in pair] for pair in images]
        hit, alarm = (wing_world.maximum_likelihood(some, world.length, world.location).mean() for some in images[2])
        name = f"{world.length} steps, vertex in {world.location}×{world.location}"
        print(f"{name}, clutter {images[2][1].mean():.0%} black. α + β:\n  maximum likelihood {1 - hit + alarm:.3f}")
        print("  arrangements {:.3f}, from {} tests at ρ = {}".format(*by_arrangements(rng, *tests)))
        for what, pairs in (("pixels", pixels), ("diagonal tests", tests)):
            print(
                "  by {}: the nearest neighbour {:.3f}, a vote of neighbours {:.3f}".format(
                    what, *by_neighbours(*pairs)
                )
            )
        part.suptitle(name, fontsize=10)
        for row, axes, what in zip(images[0], part.subplots(2, 2), ("wings", "clutter"), strict=True):
            for image, one in zip(row, axes, strict=False):
                one.imshow(image, "Greys")
                one.set(xticks=[], yticks=[])
            axes[0].set_ylabel(what)
    common.save(figure, given.figures, "wings")


def error(counts: Pair, thresholds: np.ndarray) -> float:
    """α + β, where an image is called a wing if each row of counts reaches its threshold."""
    hit, alarm = ((some >= thresholds[:, None]).all(0).mean() for some in counts)
    return 1 - hit + alarm


def best_thresholds(counts: Pair) -> np.ndarray:
    """Each in turn, given the others."""
    thresholds = np.zeros(len(counts[0]))
    for row in [*range(len(thresholds))][::-1] * 2:
        tried = np.tile(thresholds, (61, 1))
        tried[:, row] = [0, *np.quantile(counts[0][row], np.linspace(0, 0.25, 60))]
        thresholds = min(tried, key=lambda limits: error(counts, limits))
    return thresholds


def by_arrangements(rng: np.random.Generator, training: Pair, tuning: Pair, test: Pair) -> tuple[float, int, float]:
    """α + β, and the number of elementary tests and the ρ that were chosen. It learns from wings alone."""
    wings, learned = training[0], []
    for count, rho in product(COMMON, RHOS):
        used = np.argsort(-wings.mean(1), kind="stable")[:count]
        families = learn_families(rng, wings[used], wing_world.supports()[used], N, rho, LARGEST, OUTLIERS)
        seen, unseen = (
            [np.array([one.present(some[used]) for one in families]) for some in pair] for pair in (tuning, test)
        )
        thresholds = best_thresholds(seen)
        learned.append((error(seen, thresholds), error(unseen, thresholds), count, rho))
    return min(learned, key=lambda row: row[0])[1:]


def by_neighbours(training: Pair, tuning: Pair, test: Pair) -> tuple[float, float]:
    """α + β by Hamming distance: for the nearest neighbour, and for the best vote of several."""
    known = np.hstack(training).astype(np.float32) - 0.5

    def votes(images: np.ndarray) -> np.ndarray:
        """The wings among the nearest one, and among each number of NEIGHBOURS."""
        # The small addition breaks ties with no favour to either kind.
        distances = (0.5 - images.T.astype(np.float32)) @ known + np.arange(
            known.shape[1], dtype=np.float32
        ) * 0.618 % 0.1
        nearest = np.argpartition(distances, [0, *(k - 1 for k in NEIGHBOURS)], 1)[:, : max(NEIGHBOURS)]
        return (nearest < COUNTS[0]).cumsum(1).T[[0, *(k - 1 for k in NEIGHBOURS)]]

    seen, unseen = ([votes(some) for some in pair] for pair in (tuning, test))
    return error(unseen, np.array([1, 0, 0])), error(unseen, best_thresholds(seen))


if __name__ == "__main__":
    main()
