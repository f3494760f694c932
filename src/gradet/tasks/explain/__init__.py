"""One self-contained page that shows what a model looks for, where its work went, and why it missed something."""

import html
import os
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradet.detector import Detector, Effort
from gradet.errors import GradetError, needs_extra
from gradet.files import StrPath, atomic_write, check_kind
from gradet.images import ImageSource, read_image
from gradet.learn.data.clutter import clutter
from gradet.tasks.explain import figures
from gradet.tasks.explain.verdict import Step, Trace, Verdict

__all__ = ["Explanation", "Step", "Verdict", "explain"]


@dataclass(frozen=True)
class Explanation:
    """The page, which a notebook displays, and what became of the box if one was given."""

    html: str = field(repr=False)
    verdict: Verdict | None

    def save(self, path: StrPath) -> None:
        """Write the page as an HTML file. It replaces an earlier explanation, but no other file."""
        check_kind(path, "an explanation", lambda file: b"<title>gradet: " in file.read_bytes())
        with atomic_write(path) as temporary:
            temporary.write_text(self.html, "utf-8", "replace")  # a file's name need not be valid text

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{html.escape(self.html)}" style="width:100%;height:700px;border:0"></iframe>'


def explain(
    detector: Detector,
    image: ImageSource | None = None,
    box: ArrayLike | None = None,
    *,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: Effort = "best",
) -> Explanation:
    """Explain a model, or its upright search of a picture, or what that search made of one box.

    `box` is left, top, right and bottom in the upright picture. The other options are those of `Detector.detect`.
    """
    try:
        import jinja2
    except ImportError:
        raise GradetError(needs_extra("explain", "report", "jinja2")) from None
    if image is None and box is not None:
        raise GradetError("a box needs the picture that it lies in; name that too")
    pixels = clutter(np.random.default_rng(0), 400) if image is None else read_image(image)
    edges = None if box is None else _checked(box, *pixels.shape[1::-1])
    options = {"min_size": min_size, "max_size": max_size, "threshold": threshold, "effort": effort}
    trace = Trace(detector, pixels, options)
    verdict = None if edges is None else trace.verdict(edges)
    parts: dict[str, Any] = {
        "name": Path(image).name if isinstance(image, str | os.PathLike) else "the picture",
        "picture": None if image is None else figures.picture_figures(trace),
        "survivors": figures.survivors(trace),
        "cells": figures.cell_figures(detector.model),
    }
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    page = pages.from_string(resources.files(__name__).joinpath("page.html").read_text("utf-8"))
    return Explanation(page.render(parts, model=detector.model, trace=trace, verdict=verdict, log=np.log1p), verdict)


def _checked(box: ArrayLike, width: int, height: int) -> np.ndarray:
    edges = np.ravel(box).astype(float)
    if len(edges) != 4 or not np.isfinite(edges).all() or (edges[2:] <= edges[:2]).any():
        raise GradetError(f"a box is left, top, right and bottom (not width and height), unlike {edges.tolist()}")
    if (edges[2:] <= 0).any() or (edges[:2] >= (width, height)).any():
        raise GradetError(f"the box {edges.tolist()} lies outside the picture of {width} × {height} pixels")
    if (edges[2:] - edges[:2] < 1).any():
        raise GradetError(f"the box {edges.tolist()} is under a pixel across; give it in pixels, not fractions")
    return edges
