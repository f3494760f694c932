"""`gradet detect`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from gradet.cli.messages import count, say, summarise
from gradet.cli.options import Batch, Overwrite, Search, Target
from gradet.errors import GradetError
from gradet.files import check_distinct


def detect(
    inputs: list[str],
    /,
    *,
    target: Target = Target(),
    format: Annotated[
        Literal["jsonl", "csv", "counts", "coco", "yolo", "labelme"] | None, Parameter(alias="-f")
    ] = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    draw: Path | None = None,
    changes_only: Annotated[bool, Parameter(show_default=False)] = False,
    timeout: float = 30,
    overwrite: Overwrite = False,
    search: Search = Search(),
    batch: Batch = Batch(),
) -> int:
    """Find objects in pictures and videos.

    ```
    gradet detect photo.jpg --draw found
    gradet detect photos --output faces.csv --resume
    gradet detect clip.mp4 --output tracks.csv --draw found
    gradet detect rtsp://camera.local/stream
    gradet detect shot.png --template icon.png
    gradet detect new --model signs.gradet --format labelme --output new
    ```

    Parameters
    ----------
    inputs
        Files, folders, globs or URLs. Or one live source: a camera's number, a stream's address, or `-` for stdin.
    format
        Default: jsonl, or csv for an output that ends in `.csv`. `counts` is a table of each class in each file.
    output
        A file, or a folder for yolo and labelme. Default: stdout.
    draw
        A folder for copies with the detections drawn on them, or `-` for one video on stdout.
    changes_only
        Search a video only where it changes. With a fixed camera that is faster, and misses up to 2%.
    timeout
        Seconds for which a camera or stream may send no picture.
    """
    from gradet.tasks.detect import write_detections

    detector = target.detector()
    for source in target.sources():
        if output:
            check_distinct(source, output)
        if draw and overwrite and target.template and Path(source).resolve().is_relative_to(draw.resolve()):
            raise GradetError(f"a drawing could overwrite the template {source}; choose another folder for --draw")
    options: dict[str, Any] = search.given() | batch.given() | {"changes_only": changes_only, "timeout": timeout}
    summary = write_detections(detector, inputs, output, format=format, draw=draw, overwrite=overwrite, **options)
    if summary.kept:
        kept = f"{count(len(summary.kept), 'earlier label file')}, such as {summary.kept[0]}"
        say(f"kept {kept}; --overwrite would replace each, with any corrections in it")
    summarise(count(summary.detections, "detection"), summary.files, summary.failed)
    return 1 if summary.failed else 0
