"""Sinha's section 3.1.1: the chance that an arbitrary picture matches a template, by formula, by count and measured."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import common
import numpy as np

from gradet.engine.search import Engine, Scope
from gradet.engine.work import measure_work
from gradet.images import read_image
from gradet.model import Model
from gradet.model.template import Region, Relation, template_model

# The paper's example has ten edges, with cycles of six and of three. This is such a graph on a face.
REGIONS = (
    Region(8, 4, 4, 2),  # forehead
    *(Region(x, 9, 3, 2) for x in (4, 13)),  # eyes
    *(Region(x, 14, 3, 2) for x in (3, 14)),  # cheeks
    Region(8, 16, 4, 1),  # nostrils
    Region(5, 18, 3, 2),  # a corner of the mouth
    Region(5, 21, 3, 2),  # under it
    Region(8, 22, 4, 2),  # chin
)
EDGES = (0, 1), (0, 2), (3, 1), (4, 2), (3, 5), (4, 5), (3, 6), (7, 6), (8, 6), (8, 7)
CYCLES = 6, 3


def papers_count(edges: int, cycles: Sequence[int]) -> int:
    """It takes each invalid state of a cycle away once, rather than once for each state of the other edges."""
    return 3**edges - sum(2 * (2**length - 1) for length in cycles)


def exact_count(edges: Sequence[tuple[int, int]]) -> int:
    """The ways to mark each edge brighter, darker or equal that some brightnesses can bring about."""
    states, nodes = np.indices((3,) * len(edges)).reshape(len(edges), -1) - 1, np.max(edges) + 1
    at_least = np.zeros((nodes, nodes, states.shape[1]), bool)
    for (a, b), state in zip(edges, states, strict=True):
        at_least[a, b], at_least[b, a] = state >= 0, state <= 0
    for via in range(nodes):
        at_least |= at_least[:, [via]] & at_least[[via]]
    contradicted = [(state != 0) & at_least[a, b] & at_least[b, a] for (a, b), state in zip(edges, states, strict=True)]
    return int((~np.any(contradicted, 0)).sum())


def independent_chance(edges: Sequence[tuple[int, int]]) -> float:
    """If the regions' brightnesses were independent: ties then never happen, and all orders are equally likely."""
    orders, (brighter, darker) = np.array(list(permutations(range(np.max(edges) + 1))), np.int8), np.transpose(edges)
    return float((orders[:, brighter] > orders[:, darker]).all(1).mean())


def measured(model: Model, photos: Sequence[np.ndarray]) -> tuple[int, int]:
    """The windows that pass, and all those searched."""
    engine = Engine(model)
    stages = [measure_work(engine, photo, Scope(24)).stages[0] for photo in photos]
    return sum(stage.passed for stage in stages), sum(stage.entered for stage in stages)


def at_its_threshold(template: Model) -> Model:
    """The template, passing only the windows that score one half or more."""
    (cell,) = template.cells
    stage = replace(cell.stages[0], threshold=int(np.ceil(-cell.calibration[1] / cell.calibration[0])))
    return replace(template, cells=(replace(cell, stages=(stage,)),))


def main() -> None:
    given = common.arguments(__doc__)
    photos = [read_image(path) for path in common.backgrounds(given.data)[1]]
    counts = papers_count(len(EDGES), CYCLES), exact_count(EDGES)
    print(f"valid graphs: {counts[0]:,} by the paper's formula, {counts[1]:,} by enumeration")
    chances = {
        "paper's formula": 1 / counts[0],
        "exact count": 1 / counts[1],
        "independent regions": independent_chance(EDGES),
    }
    example = template_model(
        "face", [Relation(REGIONS[a], REGIONS[b]) for a, b in EDGES], (0, 0, 20, 26), len(EDGES), (1, 0)
    )
    models = {
        "measured on photos": example,
        "face-ratio, no margin": at_its_threshold(common.face_ratio(margin=0)),
        "face-ratio, margin 1.2": at_its_threshold(common.face_ratio()),
    }
    for name, model in models.items():
        passed, searched = measured(model, photos)
        print(f"{name}: {passed:,} of {searched:,} windows")
        chances[name] = passed / searched
    for name, chance in chances.items():
        print(f"{name}: {chance:.2e}")
    figure, (axes,) = common.panels(1, 6, 2.2)
    axes.barh(list(chances), list(chances.values()), log=True, color=["C0"] * 4 + ["C1"] * 2)
    axes.set(xlabel="chance that a window matches", ylim=(5.6, -0.6))
    common.save(figure, given.figures, "ratio-chance")


if __name__ == "__main__":
    main()
