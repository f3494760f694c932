"""Sinha's ratio template: a directed graph whose nodes are regions, and whose edges point from brighter to darker."""

import graphlib
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gradet.model.form import Cell, Model, RatioPlane, Stage, Test


class Region(NamedTuple):
    """A rectangle of a template, by its top left corner and size."""

    x: int
    y: int
    width: int
    height: int


class Relation(NamedTuple):
    """`weight` is its significance. `margin` is as for RatioPlane."""

    brighter: Region
    darker: Region
    weight: int = 1
    margin: float = 0.0


def find_cycle[Node: Hashable](edges: Iterable[tuple[Node, Node]]) -> list[Node]:
    """Nodes that would each be brighter than the next, from one back to itself. It is empty for a valid graph."""
    sorter: graphlib.TopologicalSorter[Node] = graphlib.TopologicalSorter()
    for brighter, darker in edges:
        sorter.add(darker, brighter)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def template_model(
    name: str,
    relations: Sequence[Relation],
    box: tuple[float, float, float, float],
    least: int,
    calibration: tuple[float, float],
) -> Model:
    """The template as a single stage. `box` is the object's x, y, width and height among the regions.

    The stage counts the weights of the relations that hold, and passes at `least`. The paper's match metric, which
    also subtracts those that fail, is twice that count less all the weights.
    """
    regions = np.array([region for relation in relations for region in relation[:2]])
    corner = regions[:, :2].min(0)
    window = (regions[:, :2] + regions[:, 2:]).max(0) - corner
    planes: dict[RatioPlane, int] = {}
    tests = []
    for brighter, darker, _, margin in relations:
        plane = RatioPlane(brighter[2:], darker[2:], (darker.x - brighter.x, darker.y - brighter.y), margin)
        tests.append([Test(planes.setdefault(plane, len(planes)), *(brighter[:2] - corner))])
    stage = Stage.of(tests, least, [relation.weight for relation in relations])
    shift = np.add(box[:2], np.divide(box[2:], 2)) - corner - window // 2
    cell = Cell(tuple(window.tolist()), box[2:], (stage,), shift=tuple(shift.tolist()), calibration=calibration)
    return Model((name,), tuple(planes), (cell,), float(np.sqrt(box[2] * box[3])), levels_per_octave=4)


def relations_of(model: Model, cell: Cell) -> list[Relation]:
    """The template that a cell holds, with regions placed in its window. It is empty if the cell is no template."""
    stage = cell.stages[0]
    relations = []
    for (number, x, y, negated), weight in zip(stage.tests.tolist(), stage.weights.tolist(), strict=False):
        plane = model.planes[number]
        if isinstance(plane, RatioPlane) and plane.floating == (1, 1) and not negated:
            darker = Region(x + plane.displacement[0], y + plane.displacement[1], *plane.darker)
            relations.append(Relation(Region(x, y, *plane.brighter), darker, weight, plane.margin))
    return relations if len(relations) == len(stage.tests) and len(cell.stages) == 1 and not cell.children else []
