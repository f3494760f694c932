"""Options that several commands share."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

import gradet
from gradet.cli.messages import say

Model = Annotated[str, Parameter(alias="-m", help="A bundled model's name, or a model file.")]
Overwrite = Annotated[
    bool,
    Parameter(show_default=False, help="Replace files that were edited, or made from other input or by another job."),
]


@Parameter(name="*", group="Model or template")
@dataclass(frozen=True, kw_only=True)
class Target:
    """A model, or pictures to make a template of.

    Parameters
    ----------
    model
        A bundled model's name, or a model file. Default: face.
    template
        A picture to find, in place of a model. Repeat the option for several.
    mirrored
        Also find a template flipped left to right.
    inverted
        Also find a template with light for dark, as in a dark theme.
    """

    model: Annotated[str | None, Parameter(alias="-m")] = None
    template: Annotated[list[Path] | None, Parameter(alias="-t")] = None
    mirrored: Annotated[bool, Parameter(show_default=False)] = False
    inverted: Annotated[bool, Parameter(show_default=False)] = False

    def sources(self) -> list[str]:
        """The files, or the bundled name, that the detector comes from."""
        return list(map(str, self.template)) if self.template else ["face" if self.model is None else self.model]

    def detector(self) -> gradet.Detector:
        if self.template and self.model is not None:
            raise gradet.GradetError("--template takes the place of --model; give only one of them")
        if self.template:
            return gradet.template(self.template, self.mirrored, self.inverted)
        if self.mirrored or self.inverted:
            raise gradet.GradetError("--mirrored and --inverted are for a --template; give one, or leave them out")
        return gradet.load(*self.sources())


@Parameter(name="*", group="Search")
@dataclass(frozen=True, kw_only=True)
class Search:
    """What to look for.

    Parameters
    ----------
    min_size
        The smallest object, in pixels (the square root of its area). Larger is faster.
        Default: 24, or less for a model of smaller objects.
    max_size
        The largest object. Default: the whole picture.
    threshold
        The lowest score to report, from 0 to 1. Default: the model's own.
    effort
        `fast` may skip small objects; `thorough` finds more of the faint ones, more slowly. Default: best.
    rotation
        Degrees of tilt to search either way, up to 180.
    """

    min_size: Annotated[float | None, Parameter(validator=Number(gte=4))] = None
    max_size: Annotated[float | None, Parameter(validator=Number(gte=4))] = None
    threshold: Annotated[float | None, Parameter(validator=Number(gte=0, lte=1))] = None
    effort: Literal["fast", "best", "thorough"] | None = None
    rotation: Annotated[float | None, Parameter(validator=Number(gte=0, lte=180))] = None

    def given(self) -> dict[str, Any]:
        """The options that the user set, for `Detector.detect`."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@Parameter(name="*", group="Batch")
@dataclass(frozen=True, kw_only=True)
class Batch:
    """How to get through many files.

    Parameters
    ----------
    workers
        How many files to work on at once. Default: one a core.
    resume
        Finish an interrupted run that had the same output.
    cluster
        The address of a Dask scheduler to run on.
    """

    workers: Annotated[int | None, Parameter(alias="-j", validator=Number(gte=1))] = None
    resume: Annotated[bool, Parameter(show_default=False)] = False
    cluster: str | None = None

    def given(self) -> dict[str, Any]:
        """These options as the batch functions take them."""
        options = {"executor": self.cluster or "processes", "workers": self.workers, "resume": self.resume}
        return options | {"progress": sys.stderr.isatty(), "on_error": say}
