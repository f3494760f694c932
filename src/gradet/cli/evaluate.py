"""`gradet evaluate`."""

import sys
from contextlib import nullcontext
from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import gradet
from gradet.cli.messages import say
from gradet.cli.options import Model, Overwrite, Search


def evaluate(
    labels: list[Path],
    /,
    *,
    model: Model = "face",
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    json: Annotated[bool, Parameter(show_default=False)] = False,
    overwrite: Overwrite = False,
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
        A folder for the plots of recall and of confusion, the sheet of the worst mistakes, and the figures.
    json
        Print the figures as JSON.
    """
    from gradet.tasks.batch.outputs import staged_files
    from gradet.tasks.evaluate.report import REPORT_FILES

    detector, options = gradet.load(model), search.given()
    report = output and staged_files(output, REPORT_FILES, ["evaluate", options], overwrite, named=[*labels, model])
    with report or nullcontext() as staged:
        result = gradet.evaluate(detector, labels, progress=sys.stderr.isatty(), **options)
        print(dumps(result.to_dict(), indent=2) if json else result, flush=True)
        if staged:
            result.save(staged)
    if output:
        say(f"wrote {', '.join(REPORT_FILES)} in {output}")
    elif sys.stderr.isatty():
        say("add --output FOLDER for plots and a sheet of the worst mistakes")
