"""`gradet detect`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import gradet
from gradet.cli.messages import count, say, summarise
from gradet.cli.options import Batch, Model, Search
from gradet.errors import GradetError


def detect(
    inputs: list[str],
    /,
    *,
    model: Model = "face",
    format: Annotated[Literal["jsonl", "csv", "coco", "yolo", "labelme"] | None, Parameter(alias="-f")] = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    draw: Path | None = None,
    search: Search = Search(),
    batch: Batch = Batch(),
) -> int:
    """Find objects in pictures and videos.

    ```
    gradet detect photo.jpg --draw found
    gradet detect photos --output faces.csv --resume
    gradet detect clip.mp4 --output tracks.csv --draw found
    gradet detect new --model signs.gradet --format labelme --output new
    ```

    Parameters
    ----------
    inputs
        Files, folders, globs or URLs.
    format
        Default: jsonl, or csv for an output that ends in `.csv`.
    output
        A file, or a folder for yolo and labelme. Default: stdout.
    draw
        A folder for copies with the detections drawn on them.
    """
    from gradet.tasks.detect import write_detections

    detector = gradet.load(model)
    if output and output.exists() and output.resolve() == Path(model).resolve():
        raise GradetError(f"writing {output} would overwrite the model; choose another output")
    summary = write_detections(detector, inputs, output, format=format, draw=draw, **search.given(), **batch.given())
    if summary.kept:
        say(f"kept {count(len(summary.kept), 'label file')} that someone wrote or edited, such as {summary.kept[0]}")
    summarise(count(summary.detections, "detection"), summary.files, summary.failed)
    return 1 if summary.failed else 0
