"""Which of a template's relations hold in a box: the vector that Sinha offers to a classifier (section 3.1)."""

import numpy as np
from numpy.typing import ArrayLike

from gradet.detector import Detector
from gradet.engine.pyramid import Pyramid
from gradet.errors import GradetError
from gradet.images import ImageSource, read_image
from gradet.learn.data.rendering import render_greys
from gradet.learn.data.windows import WindowTests
from gradet.model.template import relations_of


def match_vectors(detector: Detector, image: ImageSource, xyxy: ArrayLike, label: str | None = None) -> np.ndarray:
    """(boxes, relations) truth values, in the order of the template's file, or of `relations_of`.

    The template is stretched over each box of `xyxy`, which is (N, 4). `label` picks one of several classes.
    """
    model = detector.model
    cells = [cell for cell in model.cells if label in (None, model.classes[cell.label])]
    if len(cells) != 1:
        raise GradetError(f"label must be one of {', '.join(model.classes)}, not {label!r}")
    cell = cells[0]
    if not relations_of(model, cell):
        raise GradetError(f'a {model.method} model is no ratio template; load one, or train with method="ratio"')
    boxes = np.asarray(xyxy, float)
    if boxes.shape[1:] != (4,) or not (np.isfinite(boxes).all() and (boxes[:, 2:] > boxes[:, :2]).all()):
        raise GradetError("xyxy must be rows of left, top, right and bottom, each with a width and a height")
    steps = (boxes[:, 2:] - boxes[:, :2]) / cell.box
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 + (np.mod(cell.window, 2) / 2 - cell.shift) * steps
    frames = np.column_stack([np.zeros(len(boxes)), centres, steps, np.zeros(len(boxes))])
    tests, pyramid = WindowTests(model.planes, cell.window), Pyramid(read_image(image))
    plane, x, y, _ = cell.stages[0].tests.T
    return tests(render_greys(pyramid.table[None], frames, None, tests.size))[:, plane, y, x]
