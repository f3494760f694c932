"""Fleuret and Geman's section 8: one pose cell on the ORL faces, with Figures 7 to 12 and the search for ρ."""

import time
from pathlib import Path
from typing import NamedTuple

import common
import numpy as np
from matplotlib.axes import Axes

from gradet.learn.data.registration import register
from gradet.learn.graded.decomposable import (
    RHO,
    RHOS,
    Family,
    decomposition_levels,
    learn_families,
    likelihood_bound,
    passes,
    search_rho,
)
from gradet.learn.graded.edges import DIRECTIONS, Grid, edge_maps, registered_maps

SIZE = 40  # of a face's box once the pictures are halved, as in the paper
WINDOW = 46, 56
FLOATING = 2  # section 8.1
COMMON = 0.5  # the least probability on faces of a test in use (section 8.2)
N = 1500  # the paper gives none
SHOWN = 8  # the largest size in the paper's figures
BACKGROUND_WINDOWS = 10_000


class Fold(NamedTuple):
    """What one split of the faces learned, until cover failed. The tables hold only the tests in use, `numbers`."""

    grid: Grid
    numbers: np.ndarray
    families: list[Family]
    training: np.ndarray
    test: np.ndarray
    background: np.ndarray
    seconds: float

    def errors(self, largest: int | None = None) -> np.ndarray:
        """(2, sizes): the shares of faces missed and of background passing, with the sizes up to each."""
        found, passing = (passes(self.families[:largest], tests).mean(1) for tests in (self.test, self.background))
        return np.array([1 - found, passing])

    def levels(self, tests: np.ndarray, largest: int = SHOWN) -> np.ndarray:
        """The greatest ρ at which each decomposition holds on these faces."""
        return np.concatenate([decomposition_levels(one.arrangements, tests) for one in self.families[1:largest]])


def main() -> None:
    given = common.arguments(__doc__)
    rng, (faces, people), size = np.random.default_rng(given.seed), common.orl(given.data), Grid(WINDOW, 1, 1).map_size
    examples = common.in_memory(rng, faces, common.backgrounds(given.data)[1])
    windows = edge_maps(examples, common.background_frames(rng, examples, BACKGROUND_WINDOWS, size), None, size)
    background = Grid(WINDOW, 1, FLOATING).tests(windows)
    reference = register(examples, np.arange(len(examples)), SIZE)
    maps = registered_maps(examples, reference.members, reference.maps, None, size)

    def learned(name: str, location: int = 4, n: int = N, rho: float = RHO, split: np.ndarray = people) -> list[Fold]:
        grid, folds = Grid(WINDOW, location, FLOATING), []
        for fold in range(common.FOLDS):
            started, training = time.process_time(), grid.tests(maps[split != fold])
            used = np.flatnonzero(training.mean(1) >= COMMON)
            families = learn_families(rng, training[used], grid.supports()[used], n, rho)
            seconds, test = time.process_time() - started, grid.tests(maps[split == fold])
            folds.append(Fold(grid, used, families, training[used], test[used], background[used], seconds))
        print_errors(name, folds)
        return folds

    usual, fine = learned(f"n = {N}"), learned("2×2", location=2)
    for n in (450, 300):
        learned(f"n = {n}", n=n)
    known = learned("the same people in training and test", split=rng.permutation(people))
    strict = learned("ρ = 0.25", rho=0.25)
    print_poorest(usual)
    print_valid("test faces", [fold.levels(fold.test) for fold in usual])
    print_valid("test faces, pairs only", [fold.levels(fold.test, 2) for fold in usual])
    print_valid("training faces", [fold.levels(fold.training) for fold in usual])
    print_valid("new pictures of the same people", [fold.levels(fold.test) for fold in known])
    print_valid("test faces, learned at ρ = 0.25", [fold.levels(fold.test) for fold in strict])

    first = usual[0]
    draw_arrangements(given.figures, rng, first)
    draw_probabilities(given.figures, rng, first.families, first.test, first.background)
    draw_errors(given.figures, {RHO: usual, 0.25: strict}, {"4×4": usual, "2×2": fine})
    _, rates = search_rho(rng, first.training, first.grid.supports()[first.numbers], first.background, N, largest=5)
    print("first fold, sizes to 5, passing:", ", ".join(f"{r:.1%} at {p}" for p, r in zip(RHOS, rates, strict=True)))


def mean_errors(folds: list[Fold]) -> np.ndarray:
    """The folds' mean errors, for the sizes that they all reach."""
    return np.mean([fold.errors(min(len(one.families) for one in folds)) for fold in folds], 0)


def print_errors(name: str, folds: list[Fold]) -> None:
    missed, passing = np.transpose([fold.errors()[:, -1] for fold in folds])
    sizes, seconds = [len(fold.families) for fold in folds], np.mean([fold.seconds for fold in folds])
    print(f"{name}: sizes to {sizes} in {seconds:.1f} s; {missed.mean():.2%} missed, {passing.mean():.2%} passing")
    print("  % missed, by fold:", *(100 * missed).round(1))
    for what, rates in zip(("missed", "passing"), mean_errors(folds), strict=True):
        print(f"  % {what}, by largest size:", *(100 * rates).round(2))


def print_poorest(folds: list[Fold]) -> None:
    """The thresholds assume that no new face has under half the count of the poorest training face."""
    sizes = min(len(fold.families) for fold in folds)
    shares = [[np.quantile(one.present(f.test), 0.01) / one.least for one in f.families[:sizes]] for f in folds]
    print("the test faces' first percentile over the training minimum, by size:", *np.mean(shares, 0).round(2))


def print_valid(name: str, folds: list[np.ndarray]) -> None:
    levels = np.concatenate(folds)
    print(f"decompositions valid on {name}: {(levels > 0).mean():.0%} at ρ > 0,", end=" ")
    print(f"{(levels >= RHO - 1e-9).mean():.0%} at 0.1, {(levels >= 0.2).mean():.0%} at 0.2")


def draw_arrangements(folder: Path, rng: np.random.Generator, fold: Fold) -> None:
    grid, families = fold.grid, fold.families[:SHOWN]
    figure, axes = common.panels(3, 2.6, 3.3)
    supports = grid.supports()[fold.numbers]
    uses = np.bincount(np.concatenate([family.arrangements.ravel() for family in families]), minlength=len(supports))
    usage = (uses @ supports).reshape(-1, WINDOW[0] + grid.floating + 3)[2:, 2:]
    for one, size in zip(axes, (6, 8, None), strict=True):
        one.imshow(usage, "Greys", vmax=usage.max() * (4 if size else 1))
        one.set(xticks=[], yticks=[], title=f"Fig. 7: size {size}" if size else "Fig. 8: pixels in use")
        if size:
            draw_arrangement(one, grid.places(fold.numbers[rng.choice(families[size - 1].arrangements)]))
    common.save(figure, folder, "graded-arrangements")


def draw_arrangement(axes: Axes, places: np.ndarray) -> np.ndarray:
    """Each fragment as a bright and a dark strip, joined by the tree of its decomposition. Returns the tree's root."""
    if len(places) > 1:
        ends = np.array([draw_arrangement(axes, part) for part in np.split(places, [len(places) // 2])])
        axes.plot(*ends.T, color="C0", linewidth=0.3 * len(places), zorder=1)
        return ends.mean(0)
    across = np.array(DIRECTIONS[places[0, 0]])
    for colour, centre in (("orange", places[0, 1:]), ("black", places[0, 1:] + across)):
        axes.plot(*(centre + np.outer([-1.5, 1.5], across[::-1])).T, color=colour, linewidth=3)
    return places[0, 1:]


def draw_probabilities(
    folder: Path, rng: np.random.Generator, families: list[Family], test: np.ndarray, background: np.ndarray
) -> None:
    figure, (left, right) = common.panels(2)
    for size, family in enumerate(families[:7], 1):
        some = rng.choice(family.arrangements, 10, replace=False)
        left.plot([size] * 10, test[some].all(1).mean(1), "C0d", fillstyle="none", label="test faces" * (size == 1))
        left.plot([size] * 10, background[some].all(1).mean(1), "C1+", label="background" * (size == 1))
    sizes = np.linspace(1, 7, 60)
    left.plot(sizes, [likelihood_bound(0.5, 0.3, size) for size in sizes], "k", label="bound at ρ = 0.3")
    left.set(title="Fig. 9: likelihoods", xlabel="size of the arrangement", ylabel="probability")
    for size, style in ((3, "-"), (4, "--")):
        for name, tests, colour in (("test faces", test, "C0"), ("background", background, "C1")):
            right.ecdf(
                families[size - 1].present(tests),
                compress=True,
                color=colour,
                linestyle=style,
                label=f"$Z_{size}$, {name}",
            )
    right.set(title="Fig. 10: distribution functions", xlabel="arrangements present", ylabel="share at or below")
    left.legend(frameon=False)
    right.legend(frameon=False)
    common.save(figure, folder, "graded-likelihoods")


def draw_errors(folder: Path, by_rho: dict[float, list[Fold]], by_cell: dict[str, list[Fold]]) -> None:
    figure, (left, right) = common.panels(2)
    rhos = np.linspace(-0.1, 0.5, 61)
    for rho, folds in by_rho.items():
        levels = np.concatenate([fold.levels(fold.test) for fold in folds])
        left.plot(rhos, (levels[:, None] >= rhos).mean(0), label=f"learned at {rho}")
    left.plot([0, 0.1, 0.2], [0.95, 0.8, 0.45], "ko", label="paper")
    left.set(title="Fig. 11: decompositions on test faces", xlabel="ρ", ylabel="share valid")
    for (cell, folds), colour in zip(by_cell.items(), ("C0", "C1"), strict=True):
        rates = mean_errors(folds)
        (missed, passing), sizes = 100 * np.where(rates > 0, rates, np.nan), np.arange(rates.shape[1]) + 1
        right.semilogy(sizes, passing, f"{colour}o-", label=f"{cell}: background passing")
        right.semilogy(sizes, missed, f"{colour}x:", label=f"{cell}: faces missed")
    right.set(title="Fig. 12: errors", xlabel="largest size", ylabel="%", ylim=(1e-4, 200))
    left.legend(frameon=False)
    right.legend(frameon=False, fontsize=8, loc="lower left")
    common.save(figure, folder, "graded-errors")


if __name__ == "__main__":
    main()
