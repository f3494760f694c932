"""The pictures and tables of an explanation, as plain data for its page."""

import base64
import io
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from gradet.engine.candidates import LOG_ODDS
from gradet.model import Cell, EdgePlane, Model, RatioPlane
from gradet.model.template import Region
from gradet.tasks.explain.verdict import Trace

_SIDE = 1200  # of an embedded photo
_CELLS, _ARRANGEMENTS, _RELATIONS = 8, 16, 60


class Glyph(NamedTuple):
    """An elementary test in a window's pixels. An edge fragment is drawn as the two pixels that it compares."""

    brighter: Region
    darker: Region
    negated: bool
    floating: tuple[int, int]


class Row(NamedTuple):
    """One line of the table of survivors."""

    name: str
    passed: int
    tests: int = 0


def cell_figures(model: Model) -> list[dict[str, Any]]:
    """For each class, its first root and that root's first leaf."""
    leaves = [(root, cell) for root in model.cells for cell in root.walk() if not cell.children]
    firsts = {leaf.label: (root, leaf) for root, leaf in reversed(leaves)}
    shown = dict.fromkeys(cell for label in sorted(firsts) for cell in firsts[label])
    numbers = {cell: number for number, cell in enumerate(model.walk(), 1)}
    return [{"number": numbers[cell], "cell": cell, **_cell_figure(model, cell)} for cell in list(shown)[:_CELLS]]


def _cell_figure(model: Model, cell: Cell) -> dict[str, Any]:
    arrangements = [
        (weight, [_glyph(model, *test) for test in tests.tolist()])
        for stage in cell.stages
        for tests, weight in zip(stage.arrangements, stage.weights.tolist(), strict=True)
    ]
    density, relations = np.zeros(cell.window[::-1]), Counter[tuple[Region, Region]]()
    ratios = (isinstance(model.planes[plane], RatioPlane) for stage in cell.stages for plane in stage.tests[:, 0])
    for weight, glyphs in arrangements:
        for glyph in glyphs:
            for x, y, width, height in glyph[:2]:
                density[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)] += abs(weight) / (width * height)
            if next(ratios):
                relations[glyph[:2]] += -weight if glyph.negated else weight
    arrangements.sort(key=lambda each: (-each[0], -len(each[1])))
    strongest = [(*pair, weight) for pair, weight in relations.most_common(_RELATIONS) if weight > 0]
    pictures = (each.pixels for each in model.references if cell in (model.cells[n] for n in each.cells))
    return {
        "reference": next((embedded(Image.fromarray(pixels), "PNG") for pixels in pictures), None),
        "arrangements": arrangements[:_ARRANGEMENTS],
        "count": len(arrangements),
        "density": embedded(_heat(density / max(density.max(), 1e-9)), "PNG"),
        "relations": strongest,
        "regions": sorted({region for relation in strongest for region in relation[:2]}),
    }


def _glyph(model: Model, number: int, x: int, y: int, negated: int) -> Glyph:
    plane = model.planes[number]
    if isinstance(plane, EdgePlane):
        plane = RatioPlane((1, 1), (1, 1), plane.direction, floating=plane.floating)
    darker = Region(x + plane.displacement[0], y + plane.displacement[1], *plane.darker)
    return Glyph(Region(x, y, *plane.brighter), darker, bool(negated), plane.floating)


def survivors(trace: Trace) -> list[Row]:
    """How many windows are left after each step. Cells at one depth of the tree are added up."""
    stages, verifiers = trace.work.stages, trace.engine.model.verifiers
    rows = [Row("windows", sum(stage.entered for stage in stages if stage.depth == stage.stage == 0))]
    deep = any(stage.depth for stage in stages)
    for depth, number in sorted({(stage.depth, stage.stage) for stage in stages}):
        alike = [stage for stage in stages if (stage.depth, stage.stage) == (depth, number)]
        name = f"depth {depth + 1}, " * deep + f"sieve stage {number + 1}"
        rows.append(Row(name, sum(stage.passed for stage in alike), sum(stage.tests for stage in alike)))
    rows.append(Row("local maxima", len(trace.work.candidates)))
    for number, (verifier, found) in enumerate(zip(verifiers, trace.verified, strict=True), 1):
        rows.append(Row(f"verifier {number}", int((found[:, LOG_ODDS] >= verifier.threshold).sum())))
    if trace.checked:
        rows += [Row("the glance", len(trace.checked.glanced)), Row("the alignment", len(trace.checked.aligned))]
    return [*rows, Row("detections", len(trace.found))]


def picture_figures(trace: Trace) -> dict[str, Any]:
    """The photo, and the map of the sieve's work on it with the ends of its scale in tests for each pixel."""
    photo = Image.fromarray(trace.pixels)
    photo.thumbnail((_SIDE, _SIDE))
    work = np.log1p(trace.work.where / trace.work.square**2)
    low, high = np.percentile(work, [1, 99.5])  # the edges are charged for the idle lanes past them
    heat = _heat((work - low) / max(high - low, 1e-9)).resize(photo.size, Image.Resampling.NEAREST)
    blend = Image.blend(photo.convert("L").convert("RGB"), heat, 0.7)
    scale = {"low": np.expm1(low), "high": np.expm1(high)}
    return {"photo": embedded(photo, "JPEG"), "work": embedded(blend, "JPEG"), **scale}


def embedded(picture: Image.Image, format: str) -> str:
    """A picture as a data URL."""
    picture.save(file := io.BytesIO(), format, quality=88)
    return f"data:image/{format.lower()};base64,{base64.b64encode(file.getbuffer()).decode()}"


def _heat(shares: np.ndarray) -> Image.Image:
    grey = Image.fromarray((255 * shares.clip(0, 1)).astype(np.uint8))
    return ImageOps.colorize(grey, "#140b34", "#fcffa4", "#d24644")
