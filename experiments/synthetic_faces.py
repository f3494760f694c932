"""Sinha's section 3.4: recover the relations planted in synthetic faces, and with them the figure from the ground."""

import common
import numpy as np

from gradet.engine.pyramid import LEVEL
from gradet.learn.ratio import figure as segment
from gradet.learn.ratio.correlation import Measurements, correlations, invariants
from gradet.model import RatioPlane

SIDE = 13  # patches, of one pixel each
NEIGHBOURS = UP, DOWN, LEFT, RIGHT = (0, -1), (0, 1), (-1, 0), (1, 0)
# Each dark patch, and the neighbours that must be brighter: eyes, the shadow of the nose, and a mouth.
DARK = {
    (4, 4): (UP, DOWN, RIGHT),
    (8, 4): (UP, DOWN, LEFT),
    (6, 6): (UP, LEFT, RIGHT),
    (5, 9): (UP, DOWN, LEFT),
    (6, 9): (UP, DOWN),
    (7, 9): (UP, DOWN, RIGHT),
}
COUNTS = 10, 30, 100, 1000
RUNS = 20


def pictures(rng: np.random.Generator, count: int, faces: bool) -> np.ndarray:
    """Random patches, under a random light that slopes across them."""
    patches = rng.uniform(0.1, 1, (count, SIDE, SIDE))
    for (x, y), around in DARK.items() if faces else ():
        patches[:, y, x] = np.min([patches[:, y + j, x + i] for i, j in around], 0) * rng.uniform(0.4, 0.85, count)
    slope = np.einsum("na,ayx->nyx", rng.uniform(-0.08, 0.08, (count, 2)), np.indices((SIDE, SIDE)) - SIDE // 2)
    return (patches * np.exp(slope) * rng.uniform(20, 95, (count, 1, 1)) * LEVEL).astype(np.int16)


def main() -> None:
    given = common.arguments(__doc__)
    rng = np.random.default_rng(given.seed)
    measure = Measurements([RatioPlane((1, 1), (1, 1), step) for step in NEIGHBOURS], (SIDE, SIDE))
    planted = {((x + i, y + j), (x, y)) for (x, y), around in DARK.items() for i, j in around}
    edges = [(relation.brighter[:2], relation.darker[:2]) for relation in measure.relations]
    is_planted, border = np.array([edge in planted for edge in edges]), [(0, 0), *[(measure.border,) * 2] * 2]

    figure, axes = common.panels(4, 2.4, 2.6)
    print(f"{len(planted)} planted among {len(edges)} relations")
    print(f"examples of each kind: recovered, spurious (range of {RUNS} runs)")
    for count in COUNTS:
        tallies = []
        for _ in range(RUNS):
            faces, others = (measure(np.pad(pictures(rng, count, kind), border)) for kind in (True, False))
            surviving = invariants(faces, others, steadiness=1.0)  # they "survive through all the examples"
            tallies.append((is_planted[surviving].sum(), (~is_planted[surviving]).sum()))
        (fewest, least), (most, worst) = np.min(tallies, 0), np.max(tallies, 0)
        print(f"{count}: {fewest} to {most}, {least} to {worst}")
        strength = correlations(faces.mean(0), others.mean(0))
        for kind, colour in ((False, "0.6"), (True, "C3")):
            places = count * np.exp(rng.uniform(-0.25, 0.25, (is_planted == kind).sum()))
            axes[1].semilogx(places, strength[is_planted == kind], ".", color=colour, markersize=2)
    axes[1].set(xlabel="examples", ylabel="correlation", title="planted in red")
    axes[0].imshow(np.block([[*row] for row in pictures(rng, 4, True).reshape(2, 2, SIDE, SIDE)]), "gray")
    for start, end in (edges[number] for number in surviving):
        axes[2].annotate("", end, start, arrowprops={"arrowstyle": "->", "shrinkA": 0, "shrinkB": 1})
    axes[2].set(xlim=(-0.5, SIDE - 0.5), ylim=(SIDE - 0.5, -0.5), aspect=1)
    axes[3].imshow(segment([measure.relations[number] for number in surviving], (SIDE, SIDE)), "Greys")
    for one, title in zip(axes[[0, 2, 3]], ("four faces", "learned template", "figure and ground"), strict=True):
        one.set(xticks=[], yticks=[], title=title)
        one.spines[:].set_visible(True)
    common.save(figure, given.figures, "ratio-synthetic")


if __name__ == "__main__":
    main()
