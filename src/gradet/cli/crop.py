"""`gradet crop`."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import gradet
from gradet.cli.messages import count, say, summarise
from gradet.cli.options import Batch, Model, Overwrite, Search
from gradet.errors import GradetError


def crop(
    inputs: list[str],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    model: Model = "face",
    margin: float = 0.2,
    size: str | None = None,
    align: Annotated[bool, Parameter(show_default=False)] = False,
    preset: Literal["arcface"] | None = None,
    format: Annotated[Literal["jpg", "png", "webp"], Parameter(alias="-f")] = "jpg",
    overwrite: Overwrite = False,
    search: Search = Search(),
    batch: Batch = Batch(),
) -> int:
    """Cut each detection out as a picture of its own.

    ```
    gradet crop photos --output faces
    gradet crop photos --output faces --preset arcface
    gradet crop badge.jpg --output badges --size 350x450 --margin 0.5
    ```

    Parameters
    ----------
    inputs
        Files, folders, globs or URLs.
    output
        A folder for the crops. Those of `a.jpg` are `a-1.jpg`, `a-2.jpg` and so on, best first.
    margin
        How much to add past each side of a box, as a share of the box.
    size
        The side of every crop in pixels, or WIDTHxHEIGHT. Default: as found.
    align
        Turn each crop so that the eyes are level.
    preset
        `arcface` puts the eyes and mouth where ArcFace-style recognisers expect them, in 112 pixels.
    format
        The crops' file format.
    """
    match = re.fullmatch(r"(\d{1,9})(?:\s*[xX×,]\s*(\d{1,9}))?", size.strip()) if size else None
    if size is not None and not match:
        raise GradetError(f"--size is a number of pixels, or a width and height such as 96x112, not {size!r}")
    sides = (int(match[1]), int(match[2] or match[1])) if match else None
    detector, options = gradet.load(model), search.given() | batch.given()
    options["preset"] = preset
    results = gradet.crop_files(
        detector, inputs, output, margin=margin, size=sides, align=align, format=format, overwrite=overwrite, **options
    )
    for file, crops, error, page in results:
        place = {"file": file, "page": page} if page else {"file": file}
        print(json.dumps(place | ({"error": error} if error else {"crops": list(map(str, crops))})))
    written, failed = sum(len(each.crops) for each in results), sum(each.error is not None for each in results)
    if not written and not failed:
        say("found nothing to crop; `gradet explain` can tell why")
    summarise(count(written, "crop"), sum(each.page in (None, 1) for each in results), failed)
    return 1 if failed else 0
