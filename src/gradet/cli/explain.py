"""`gradet explain`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import gradet
from gradet.cli.options import Overwrite, Search, Target
from gradet.errors import GradetError
from gradet.files import check_distinct, is_stream


def explain(
    image: Path | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    target: Target = Target(),
    box: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    overwrite: Overwrite = False,
    search: Search = Search(),
) -> int:
    """Show on one web page what a model looks for, and why it missed something.

    ```
    gradet explain --model signs.gradet --output signs.html
    gradet explain photo.jpg --box 120,40,200,140 --output why.html
    ```

    Parameters
    ----------
    image
        A picture to follow through the search. The page holds a copy of it.
    output
        The HTML file to write.
    box
        An object in the picture, as left,top,right,bottom in pixels. What became of it is also printed.
    """
    from gradet.tasks.batch.outputs import staged_file

    options = search.given()
    if options.pop("rotation", 0):
        raise GradetError("explain follows the upright search; leave out --rotation, which it tries on a missed box")
    for source in (image, *target.sources()):
        check_distinct(source, output)
    if output.suffix.lower() not in (".html", ".htm") and not is_stream(output):
        raise GradetError(f"{output}: the explanation is a web page, so end its name in .html")
    try:
        edges = [float(edge) for edge in " ".join(box).strip("[]()").replace(",", " ").split()] if box else None
    except ValueError:
        raise GradetError(f"--box is four numbers, left,top,right,bottom, not {' '.join(box or ())!r}") from None
    detector, settings = target.detector(), ["explain", edges, options]
    settings += ["mirrored"] * target.mirrored + ["inverted"] * target.inverted
    with staged_file(output, settings, overwrite, media=[image] if image else [], named=target.sources()) as staged:
        explanation = gradet.explain(detector, image, edges, **options)
        explanation.save(staged)
    if verdict := explanation.verdict:
        print(verdict.summary + f" It is found with {' or '.join(verdict.remedies)}." * bool(verdict.remedies))
    return 0
