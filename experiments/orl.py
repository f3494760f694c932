"""Fleuret and Geman's section 8: one pose cell on the ORL faces, with Figures 7 to 12 and the search for ρ."""

import time
from pathlib import Path

import common
import numpy as np
from matplotlib.axes import Axes

from gradet.learn.data.registration import register
from gradet.learn.graded.decomposable import (
    RHOS,
    Family,
    decomposition_levels,
    learn_families,
    likelihood_bound,
    passes,
    search_rho,
)
from gradet.learn.graded.edges import DIRECTIONS, Grid, choose_grid, edge_maps, registered_maps

SIZE = 40  # of a face's box once the pictures are halved, as in the paper
WINDOW = 40, 50
N = 1500
LARGEST = 8  # the paper's figures go no further
WANTED = {4: 0.04, 2: 0.007}  # sizes are added until this share of the training photos' windows is left
JITTER = 0.6, 0.6, 0.04, 3, 0.04  # standard deviations of a pose
BACKGROUND_WINDOWS = 10_000


def main() -> None:
    given = common.arguments(__doc__)
    rng, (faces, folds), size = np.random.default_rng(given.seed), common.orl(given.data), Grid(WINDOW, 1, 1).map_size
    windows = []
    for photos in common.backgrounds(given.data):
        examples = common.in_memory(rng, faces, photos)
        windows.append(
            edge_maps(examples, common.background_frames(rng, examples, BACKGROUND_WINDOWS, size), None, size)
        )
    reference = register(examples, np.arange(len(examples)), SIZE)
    maps = registered_maps(examples, reference.members, reference.maps, None, size)

    print("training set, cell: missed, background passing (mean of folds); largest size and seconds in each fold")
    kept = {}
    for jittered in (False, True):
        for location in WANTED:
            rows = []
            for fold in range(common.FOLDS):
                started, among = time.process_time(), np.tile(np.flatnonzero(folds != fold), 1 + jittered)
                poses = rng.normal(0, JITTER, (len(among), 5)) * jittered
                placements = reference.place(among, poses, np.arange(len(among)) >= 300)
                training = registered_maps(examples, among, placements, None, size)
                grid = choose_grid(training, WINDOW, location, N)
                families = learn_families(rng, grid.tests(training), grid.supports(), N, largest=LARGEST)
                seconds = time.process_time() - started
                tests = grid.tests(maps[folds == fold]), *(grid._replace(location=1).tests(one) for one in windows)
                found, tuning, passing = (passes(families, one).mean(1) for one in tests)
                last = min(int((tuning > WANTED[location]).sum()), LARGEST - 1)
                rows.append([1 - found[last], passing[last], last + 1, seconds, *(1 - found), *passing])
                if not jittered and location == 4 and fold == 0:
                    first = grid, families, grid.tests(training), *tests
            kept[jittered, location] = table = np.array(rows)
            name = "mirrored and jittered" if jittered else "as in the paper"
            print(f"{name}, {location}×{location}: {table[:, 0].mean():.2%}, {table[:, 1].mean():.2%};", end=" ")
            print(table[:, 2].astype(int), table[:, 3].round(2))

    grid, families, training, test, tuning, background = first
    draw_arrangements(given.figures, rng, grid, families)
    draw_probabilities(given.figures, rng, families, test, background)
    draw_errors(given.figures, families, test, [kept[False, location][:, 4:].mean(0) for location in WANTED])

    rho, rates = search_rho(rng, training, grid.supports(), tuning, N, largest=5)
    print(
        f"first fold, sizes to 5: ρ = {rho} passes least;",
        ", ".join(f"{r:.1%} at {p}" for p, r in zip(RHOS, rates, strict=True)),
    )
    best = learn_families(rng, training, grid.supports(), N, rho, 5)
    print(f"  there, {1 - passes(best, test)[-1].mean():.1%} missed, {passes(best, background)[-1].mean():.2%} passing")
    started, every = time.process_time(), learn_families(rng, training, grid.supports(), N)
    print(f"first fold, until cover fails: sizes to {len(every)} in {time.process_time() - started:.1f} s,", end=" ")
    print(f"{1 - passes(every, test)[-1].mean():.1%} missed, {passes(every, background)[-1].mean():.2%} passing")


def draw_arrangements(folder: Path, rng: np.random.Generator, grid: Grid, families: list[Family]) -> None:
    figure, axes = common.panels(3, 2.6, 3.3)
    supports = grid.supports()
    uses = np.bincount(np.concatenate([family.arrangements.ravel() for family in families]), minlength=len(supports))
    usage = (uses @ supports).reshape(-1, WINDOW[0] + grid.floating + 3)[2:, 2:]
    for one, size in zip(axes, (6, 8, None), strict=True):
        one.imshow(usage, "Greys", vmax=usage.max() * (4 if size else 1))
        one.set(xticks=[], yticks=[], title=f"Fig. 7: size {size}" if size else "Fig. 8: pixels in use")
        if size:
            draw_arrangement(one, grid.places(rng.choice(families[size - 1].arrangements)))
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


def draw_errors(folder: Path, families: list[Family], test: np.ndarray, errors: list[np.ndarray]) -> None:
    figure, (left, right) = common.panels(2)
    levels = np.concatenate([decomposition_levels(family.arrangements, test) for family in families[1:]])
    print(f"decompositions valid on test faces: {(levels > 0).mean():.0%} at ρ > 0,", end=" ")
    print(f"{(levels >= 0.1).mean():.0%} at 0.1, {(levels >= 0.2).mean():.0%} at 0.2")
    rhos = np.linspace(-0.1, 0.5, 61)
    left.plot(rhos, (levels[:, None] >= rhos).mean(0), label="gradet")
    left.plot([0, 0.1, 0.2], [0.95, 0.8, 0.45], "ko", label="paper")
    left.set(title="Fig. 11: decompositions on test faces", xlabel="ρ", ylabel="share valid")
    for location, rates, colour in zip(WANTED, errors, ("C0", "C1"), strict=True):
        missed, passing = 100 * np.where(rates > 0, rates, np.nan).reshape(2, -1)
        right.semilogy(
            range(1, LARGEST + 1), passing, f"{colour}o-", label=f"{location}×{location}: background passing"
        )
        right.semilogy(range(1, LARGEST + 1), missed, f"{colour}x:", label=f"{location}×{location}: faces missed")
    right.set(title="Fig. 12: errors", xlabel="largest size", ylabel="%", ylim=(1e-4, 200))
    left.legend(frameon=False)
    right.legend(frameon=False, fontsize=8, loc="lower left")
    common.save(figure, folder, "graded-errors")


if __name__ == "__main__":
    main()
