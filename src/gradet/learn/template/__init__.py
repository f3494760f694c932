"""A detector from one picture, with no training: a ratio template for the sieve, and the picture for a close check."""

import math

import numpy as np

from gradet.detector import Detector
from gradet.engine.matching.views import LUMA_SHARES
from gradet.engine.search import SMALLEST
from gradet.errors import GradetError, ImageError
from gradet.learn.template.pictures import Pictures, named, read_with_alpha, within_limits
from gradet.learn.template.relations import LEVELS_PER_OCTAVE, PLANES, TILT, Sketch, cell_of, sketch
from gradet.model import Cell, Model, Reference

_USUAL_ZOOM = 0.7  # every picture is searched for from this share of its own size
# It is searched for from less, down to these limits. A step is the pixels that one of the finest level covers.
_ICON, _LEAST_ZOOM, _CHEAP_STEP, _COSTLY_STEP = 12.0, 0.25, 1.43, 0.7


def template(picture: Pictures, mirrored: bool = False, inverted: bool = False) -> Detector:
    """A detector that finds this very picture, at any size, in other light, and told apart from its lookalikes.

    With a threshold under 0.05, `detect` adds objects that only resemble the picture, most alike first.

    Args:
        picture: a path, encoded bytes, a PIL image or an array. Its transparent pixels count for nothing. A list gives
            a class for each, named after its file, and a dict names the classes by its keys.
        mirrored: also find it flipped left to right.
        inverted: also find it with light for dark and its hues kept, as in a dark theme.
    """
    entries = named(picture)
    if not entries:
        raise GradetError("a template needs a picture, but the list is empty")
    classes = tuple(dict.fromkeys(label for label, _, _ in entries))
    cells: list[Cell] = []
    references, lines = [], []
    for label, name, source in entries:
        given = read_with_alpha(source, name)
        pixels = within_limits(given, name)
        for flipped in (pixels, pixels[:, ::-1])[: 1 + bool(mirrored)]:
            drawn, silhouette = _sketch(flipped, name)
            # An outline of a middle tone is darker than some backgrounds, and lighter than others.
            either = bool(inverted or (silhouette and 50 < _tones(pixels).mean() < 205))
            size, numbers = (pixels.shape[1], pixels.shape[0]), tuple(range(len(cells), len(cells) + 1 + either))
            cells += [cell_of(drawn, size, classes.index(label), dark) for dark in (False, True)[: 1 + either]]
            references.append(Reference(flipped, numbers, _smallest(pixels, drawn), either, silhouette))
        how = "its outline and " * silhouette + f"{len(drawn.tests)} relations"
        sizes = f"{given.shape[1]} × {given.shape[0]} px, searched for from a size of {references[-1].min_size:.0f}"
        lines.append(f"{label}: {sizes}, by {how}.")
    model = Model(
        classes,
        PLANES,
        tuple(cells),
        object_size=8.0,
        levels_per_octave=LEVELS_PER_OCTAVE,
        tilt=TILT,
        lean=TILT,
        min_size=min(reference.min_size for reference in references),
        method="template",
        report="\n".join(lines),
        references=tuple(references),
    )
    return Detector(model)


def _tones(pixels: np.ndarray) -> np.ndarray:
    """The lumas of the opaque pixels."""
    opaque = pixels[pixels[..., -1] >= 0.9 * pixels[..., -1].max(), :-1]
    return opaque @ (LUMA_SHARES if opaque.shape[1] == 3 else np.ones(1))


def _sketch(pixels: np.ndarray, name: str) -> tuple[Sketch, bool]:
    """Its relations, and whether they rest on its outline, as they must if there is little to see within it."""
    transparent = pixels[..., -1].min() < 255
    if (not transparent or _tones(pixels).std() > 10) and (drawn := sketch(pixels, silhouette=False)):
        return drawn, False
    if transparent and (drawn := sketch(pixels, silhouette=True)):
        return drawn, True
    raise ImageError(
        f"{name} is too plain to find: it has hardly any shapes that are lighter or darker than their neighbours. "
        "Crop it with something more distinctive, such as its outline or the text beside it"
    )


def _smallest(pixels: np.ndarray, drawn: Sketch) -> float:
    """The size to search from by default."""
    own = math.sqrt(pixels.shape[0] * pixels.shape[1])
    if pixels[..., -1].min() < 255:  # an icon's file, whose size says nothing of the size at which it is shown
        least = max(_ICON, _COSTLY_STEP / drawn.step * own)
    else:
        least = max(_ICON, _CHEAP_STEP / drawn.step * own, _LEAST_ZOOM * own)
    return max(min(_USUAL_ZOOM * own, least), SMALLEST)
