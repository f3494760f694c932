"""`gradet evaluate`."""

import sys
from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import gradet
from gradet.cli.messages import say
from gradet.cli.options import Model, Search
from gradet.errors import GradetError
from gradet.files import check_writable


def evaluate(
    labels: list[Path],
    /,
    *,
    model: Model = "face",
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    json: Annotated[bool, Parameter(show_default=False)] = False,
    search: Search = Search(),
) -> None:
    """Measure a model on labelled pictures.

    ```
    gradet evaluate test.json --model signs.gradet
    gradet evaluate test.json --model signs.gradet --output report
    ```

    Parameters
    ----------
    labels
        Labels in any format that `train` reads. Of a YOLO data set, the test split or else val.
    output
        A folder for the plot of recall against false alarms, the sheet of the worst mistakes, and the figures.
    json
        Print the figures as JSON.
    """
    if output:
        check_writable(figures := output / "figures.json")
        if any(figures.resolve() == source.resolve() for source in labels):
            raise GradetError(f"writing {figures} would overwrite an input; choose another output")
    result = gradet.evaluate(gradet.load(model), labels, progress=sys.stderr.isatty(), **search.given())
    print(dumps(result.to_dict(), indent=2) if json else result, flush=True)
    if output:
        result.save(output)
        say(f"wrote recall.png, mistakes.png and figures.json in {output}")
    elif sys.stderr.isatty():
        say("add --output FOLDER for a plot and a sheet of the worst mistakes")
