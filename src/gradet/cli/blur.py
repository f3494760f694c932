"""`gradet blur`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import gradet
from gradet.cli.messages import count, say, summarise
from gradet.cli.options import Batch, Overwrite


def blur(
    inputs: list[str],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    model: Annotated[tuple[str, ...], Parameter(alias="-m", negative=(), show_default=False)] = ("face",),
    boxes: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = (),
    keep: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = (),
    style: Literal["blur", "pixelate", "fill"] = "blur",
    margin: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    rotation: float | None = None,
    delay: float = 0.5,
    timeout: float = 30,
    overwrite: Overwrite = False,
    batch: Batch = Batch(),
) -> int:
    """Hide faces in copies of pictures and videos. The copies have no thumbnails or GPS tags.

    No detector finds every face, so look through the copies before you share them.

    ```
    gradet blur holiday --output shareable
    gradet blur clip.mov --output shareable --style pixelate
    gradet blur 0 --output - | ffplay -
    gradet blur street -m face -m plates.gradet --output shareable
    gradet blur holiday --boxes missed.json --keep family.json --output shareable
    ```

    Parameters
    ----------
    inputs
        Files, folders, globs or URLs. Or one live source: a camera's number, a stream's address, or `-` for stdin.
    output
        A folder for the copies, or `-` for one video on stdout. For a live source, also a video's name.
    model
        A bundled model's name, or a model file. Repeat it to cover the objects of several. Default: face.
    boxes
        Labels, in any format, of further regions to cover.
    keep
        Labels of regions to leave. In a video, the object in one is left along its whole track.
    style
        How to cover. `fill` leaves nothing at all.
    margin
        How much to cover past each side of a box, as a share of the box. Default: 0.3.
    min_size
        The smallest face, in pixels. Larger is faster. Default: 14.
    max_size
        The largest face. Default: the whole picture.
    threshold
        The lowest score to cover, from 0 to 1. Default: far below the model's own.
    rotation
        Degrees of tilt to search either way. Default: 180.
    delay
        Seconds for which a live frame is held, so that a cover can start before its face is sure.
    timeout
        Seconds for which a camera or stream may send no picture.
    """
    given = {"margin": margin, "min_size": min_size, "max_size": max_size, "threshold": threshold, "rotation": rotation}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options |= {"style": style, "boxes": boxes or None, "keep": keep or None, "overwrite": overwrite}
    options |= {"delay": delay, "timeout": timeout}
    detectors = [gradet.load(name) for name in model]
    results = gradet.blur_files(detectors, inputs, output, **options, **batch.given())
    lines = sys.stderr if str(output) in ("-", "/dev/stdout") else sys.stdout
    noun = "face" if all(each.classes == ("face",) for each in detectors) else "object"
    for file, found, doubtful, error, added, kept in results:
        counts = {"covered": found + doubtful + added, "doubtful": doubtful}
        counts |= ({"added": added} if boxes else {}) | ({"kept": kept} if keep else {})
        print(json.dumps({"file": file} | ({"error": error} if error else counts)), file=lines)
    for file, found, doubtful, error, added, kept in results:
        if not (found or error or added or kept):
            say(f"no {noun} found in {file}" + f"; covered {count(doubtful, 'doubtful place')}" * bool(doubtful))
    found, doubtful = sum(each.found for each in results), sum(each.doubtful for each in results)
    failed = sum(each.error is not None for each in results)
    summarise(f"covered {count(found, noun)} and {count(doubtful, 'doubtful place')}", len(results), failed)
    return 1 if failed else 0
