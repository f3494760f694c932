"""An evaluation's plots and contact sheet."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageDraw

from gradet.boxes import overlap
from gradet.errors import GradetError, needs_extra
from gradet.files import StrPath, atomic_write
from gradet.images.drawing import COLOURS, draw_outline, font
from gradet.tasks.evaluate.figures import ClassFigures
from gradet.tasks.evaluate.judging import Judged, Mistake, false_alarms, misses, wrong_classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TILE, _GAP, _CAPTION, _HEADING, _COLUMNS = 144, 8, 44, 36, 8
_LABEL_COLOUR, _DETECTION_COLOUR = "#00c896", "#ff6a00"


def contact_sheet(pictures: Sequence[Judged], names: Sequence[str], threshold: float, count: int) -> Image.Image:
    """The worst mistakes in their surroundings, each with its class, score and file."""
    groups = {"Misses": misses(pictures)}
    if len(names) > 1:
        groups["Wrong classes"] = wrong_classes(pictures)
    groups["False alarms"] = false_alarms(pictures)
    pitch = _TILE + _CAPTION + _GAP
    heights = [_HEADING + -(-len(group[:count]) // _COLUMNS) * pitch for group in groups.values()]
    sheet = Image.new("RGB", (_COLUMNS * (_TILE + _GAP) + _GAP, sum(heights) + _GAP), "white")
    pen = ImageDraw.Draw(sheet)
    pen.text((sheet.width - 170, 14), "labelled", _LABEL_COLOUR, font(15))
    pen.text((sheet.width - 90, 14), "detected", _DETECTION_COLOUR, font(15))
    for top, (title, group) in zip(accumulate([0, *heights[:-1]]), groups.items(), strict=True):
        shown = f"the worst {count} of {len(group)}" if len(group) > count else len(group) or "none"
        pen.text((_GAP, top + 10), f"{title}: {shown}", "black", font(18))
        for place, mistake in enumerate(group[:count]):
            x, y = _GAP + place % _COLUMNS * (_TILE + _GAP), top + _HEADING + place // _COLUMNS * pitch
            sheet.paste(_tile(mistake, threshold), (x, y))
            for line, text in enumerate(_caption(mistake, names)):
                pen.text((x, y + _TILE + 2 + 14 * line), _fitted(text), "black", font(12))
            pen.text((x, y + _TILE + 16 + 14 * line), _fitted(mistake.picture.truth.path.name), "#555555", font(12))
    return sheet


def plot_recall(classes: Mapping[str, ClassFigures], title: str, path: StrPath) -> None:
    """Recall against false alarms a picture, for each class, with a dot at the threshold."""
    figure = _figure(7, 4.5, path)
    axes = figure.subplots()
    images = max(1, *(figures.images for figures in classes.values()))
    widest = max(1.0, *(figures.curve.false_alarms[-1] / images for figures in classes.values()))
    lines, names = [], []
    for number, (name, figures) in enumerate(classes.items()):
        if figures.objects:
            colour, style = COLOURS[number % len(COLOURS)], ("-", "--", ":")[number // len(COLOURS) % 3]
            rates, recall = figures.curve.false_alarms / images, figures.curve.hits / figures.objects
            lines += axes.step([*rates, widest], [*recall, recall[-1]], style, where="post", color=colour)
            axes.plot(figures.false_alarms / images, figures.recall, "o", color=colour, clip_on=False)
            names.append(f"{name} (AP {figures.ap:.3f})".replace("$", r"\$"))
    axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(1 / images)), linscale=0.3)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="false alarms a picture", ylabel="recall", xlim=(0, widest), ylim=(0, 1.02))
    axes.set_title(title)
    axes.grid(alpha=0.3)
    axes.legend(lines, names, loc="lower right")
    _save(figure, path)


def plot_confusion(matrix: np.ndarray, names: Sequence[str], title: str, path: StrPath) -> None:
    """Each count, shaded by its share of its class: blue where the class is right, and red elsewhere."""
    cell = min(0.6, 20 / len(matrix))  # inches
    figure = _figure(cell * len(matrix) + 3, cell * len(matrix) + 2, path)
    axes, points, last = figure.subplots(), min(10, 25 * cell), len(names)
    shares = matrix / matrix.sum(axis=1, keepdims=True).clip(1)
    shares[last] = matrix[last] / matrix.sum(axis=0).clip(1)  # the background has no number of objects
    shades = np.sqrt(shares)  # so that a rare mistake still shows
    axes.imshow(np.where(np.eye(len(matrix)), shades, -shades), cmap="RdBu", vmin=-1.3, vmax=1.3)
    for row, column in np.argwhere(matrix):
        colour = "white" if shades[row, column] > 0.75 else "black"
        axes.text(column, row, str(matrix[row, column]), ha="center", va="center", color=colour, size=points)
    names = [name if len(name) <= 24 else f"{name[:10]}...{name[-11:]}" for name in names]
    style: dict[str, Any] = {"size": points, "parse_math": False}
    axes.set_xticks(range(last + 1), [*names, "(missed)"], rotation=45, ha="right", rotation_mode="anchor", **style)
    axes.set_yticks(range(last + 1), [*names, "(background)"], **style)
    axes.axhline(last - 0.5, color="grey", linewidth=0.8)
    axes.axvline(last - 0.5, color="grey", linewidth=0.8)
    axes.set(xlabel="detected as", ylabel="labelled as")
    figure.suptitle(title, size=11)
    _save(figure, path)


def _figure(width: float, height: float, path: StrPath) -> Figure:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise GradetError(needs_extra(f"the plot {path}", "report", "matplotlib")) from None
    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def _save(figure: Figure, path: StrPath) -> None:
    with atomic_write(path) as temporary:
        figure.savefig(temporary, format=Path(path).suffix[1:] or "png")


def _tile(mistake: Mistake, threshold: float) -> Image.Image:
    picture, box = mistake.picture, mistake.box
    whole, extent = picture.truth.read(), (box[2:] - box[:2]).max()
    side = max(16, round(np.clip(max(whole.shape), 1.1 * extent, 1.8 * extent)))
    left, top = ((box[:2] + box[2:] - side) / 2).round().astype(int).tolist()
    pixels = whole[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    tile, zoom = Image.new("RGB", (_TILE, _TILE), "#dddddd"), _TILE / side
    if pixels.size:
        size = max(1, round(pixels.shape[1] * zoom)), max(1, round(pixels.shape[0] * zoom))
        tile.paste(Image.fromarray(pixels).resize(size), (round(max(-left, 0) * zoom), round(max(-top, 0) * zoom)))
    labelled, detected = picture.truth.boxes[~picture.truth.ignored], picture.boxes[picture.scores >= threshold]
    for boxes, colour in ((labelled, _LABEL_COLOUR), (detected, _DETECTION_COLOUR)):
        in_view = boxes[overlap(boxes, np.array([left, top, left + side, top + side])) > 0]
        for corners in in_view[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]:
            draw_outline(tile, (corners - (left, top)) * zoom, colour)
    return tile


def _caption(mistake: Mistake, names: Sequence[str]) -> list[str]:
    score = f"{mistake.score:.2f}" if mistake.score else "not seen"
    if mistake.taken_for is None:
        return [f"{names[mistake.label]}, {score}"]
    return [names[mistake.label], f"as {names[mistake.taken_for]}, {score}"]


def _fitted(text: str) -> str:
    """The end of a text, as much as fits under a tile: that is where file names differ."""
    text = " ".join(text.split())[-60:]
    while font(12).getlength(text) > _TILE:
        text = "..." + text[4:]
    return text
