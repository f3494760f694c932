"""Fleuret and Geman's section 7: wings among lines, by arrangements, nearest neighbours and maximum likelihood."""

from typing import NamedTuple

import common
import numpy as np
import wing_world
from matplotlib.figure import Figure

from gradet.learn.graded.decomposable import RHO, learn_families

COUNTS = 1000, 5000, 10_000  # of wings, and of clutter: to learn from, to choose settings on, and to measure on
LENGTH = 7  # steps in a line: the most at which every wing fits in a subimage
LARGEST = 5
OUTLIERS = 0.05  # a wing of straight lines has no diagonal edge, so no arrangement covers it
BUDGETS = (100, 100), (150, 150), (60, 1000), (100, 400), (150, 400)  # elementary tests, and n for the other sizes
NEIGHBOURS = 5, 25


class World(NamedTuple):
    """The density of lines is set so that the paper's rule errs 2%: either searching, or told where the vertex is."""

    name: str
    location: int
    density: float


WORLDS = World("Centred", 1, 0.0125), World("Vertex in 2×2", 2, 0.0125), World("Dense", 1, 0.038)
Pair = list[np.ndarray]  # something of the wings, and of the clutter, with one column for each image


def main() -> None:
    given = common.arguments(__doc__)
    rng, figure = np.random.default_rng(given.seed), Figure((7.2, 2.6), dpi=100, layout="constrained")
    for world, part in zip(WORLDS, figure.subfigures(1, len(WORLDS)), strict=True):
        images = [
            [wing_world.subimages(rng, n, LENGTH, world.density, wings, world.location) for wings in (True, False)]
            for n in COUNTS
        ]
        tests = [[wing_world.diagonal_tests(some) for some in pair] for pair in images]
        pixels = [[some.reshape(len(some), -1).T for some in pair] for pair in images]
        print(f"{world.name}: in clutter, {images[2][1].mean():.0%} of pixels and {tests[2][1].mean():.0%} of tests")
        for how, vertices in (("searching", None), ("told the vertex", wing_world.places(LENGTH, world.location))):
            hit, alarm = (wing_world.maximum_likelihood(some, LENGTH, vertices).mean() for some in images[2])
            print(f"  α + β of the paper's rule, {how} {1 - hit + alarm:.4f}")
        print("  arrangements {:.3f}, from {} tests with n = {}".format(*by_arrangements(rng, *tests)))
        for what, pairs in (("pixels", pixels), ("diagonal tests", tests)):
            print(
                "  by {}: the nearest neighbour {:.3f}, a vote of neighbours {:.3f}".format(
                    what, *by_neighbours(*pairs)
                )
            )
        part.suptitle(world.name, fontsize=10)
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


def by_arrangements(rng: np.random.Generator, training: Pair, tuning: Pair, test: Pair) -> tuple[float, int, int]:
    """α + β, and the number of elementary tests and the n that were chosen. It learns from wings alone."""
    wings, learned = training[0], []
    for count, n in BUDGETS:
        used = np.argsort(-wings.mean(1), kind="stable")[:count]
        families = learn_families(rng, wings[used], wing_world.supports()[used], n, RHO, LARGEST, OUTLIERS)
        seen, unseen = (
            [np.array([one.present(some[used]) for one in families]) for some in pair] for pair in (tuning, test)
        )
        thresholds = best_thresholds(seen)
        learned.append((error(seen, thresholds), error(unseen, thresholds), count, n))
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
