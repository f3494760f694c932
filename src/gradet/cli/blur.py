"""`gradet blur`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import gradet
from gradet.cli.messages import count, say, summarise
from gradet.cli.options import Batch, Model, Overwrite


def blur(
    inputs: list[str],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    model: Model = "face",
    style: Literal["blur", "pixelate", "fill"] = "blur",
    margin: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    rotation: float | None = None,
    overwrite: Overwrite = False,
    batch: Batch = Batch(),
) -> int:
    """Hide faces in copies of pictures and videos. The copies have no thumbnails or GPS tags.

    No detector finds every face, so look through the copies before you share them.

    ```
    gradet blur holiday --output shareable
    gradet blur clip.mov --output shareable --style pixelate
    gradet blur street --model plates.gradet --style fill --output shareable
    ```

    Parameters
    ----------
    inputs
        Files, folders, globs or URLs.
    output
        A folder for the copies.
    style
        How to cover. `fill` leaves nothing at all.
    margin
        How much to cover past each side of a box, as a share of the box. Default: 0.3.
    min_size
        The smallest face, in pixels. Larger is faster. Default: 14.
    max_size
        The largest face. Default: the whole picture.
    threshold
        The lowest score to cover, from 0 to 1. Default: from 0.04 for small faces to 0.4 for large ones.
    rotation
        Degrees of tilt to search either way. Default: 180.
    """
    given = {"margin": margin, "min_size": min_size, "max_size": max_size, "threshold": threshold, "rotation": rotation}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    detector = gradet.load(model)
    results = gradet.blur_files(detector, inputs, output, style=style, overwrite=overwrite, **options, **batch.given())
    noun = "face" if detector.classes == ("face",) else "object"
    for file, found, doubtful, error in results:
        counts = {"error": error} if error else {"covered": found + doubtful, "doubtful": doubtful}
        print(json.dumps({"file": file} | counts))
    for file, found, doubtful, error in results:
        if not found and not error:
            say(f"no {noun} found in {file}" + f"; covered {count(doubtful, 'doubtful place')}" * bool(doubtful))
    found, doubtful = sum(each.found for each in results), sum(each.doubtful for each in results)
    failed = sum(each.error is not None for each in results)
    summarise(f"covered {count(found, noun)} and {count(doubtful, 'doubtful place')}", len(results), failed)
    return 1 if failed else 0
