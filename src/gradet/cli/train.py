"""`gradet train`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

import gradet
from gradet.cli.messages import say
from gradet.errors import GradetError, ModelError
from gradet.files import check_writable


def train(
    labels: list[Path],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    method: Literal["verified", "graded", "ratio"] = "verified",
    backgrounds: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    validation: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    seed: Annotated[int, Parameter(validator=Number(gte=0))] = 0,
) -> None:
    """Learn a detector from labelled pictures.

    ```
    gradet train labels.json --output signs.gradet
    gradet train labels.json --output signs.gradet --backgrounds false-alarm.jpg
    gradet train crops --output faces.gradet --method graded
    ```

    Parameters
    ----------
    labels
        COCO, Pascal VOC, YOLO, LabelMe, imglab, info.dat or CSV labels, or a folder of crops.
    output
        The model file to write.
    method
        `graded` and `ratio` are the methods of Fleuret and Geman, and of Sinha.
    backgrounds
        Pictures, folders or globs that hold none of the objects.
    validation
        Labels kept out of training, on which to set the scores and the threshold.
    seed
        The same seed gives the same model.
    """
    _check_output(output)
    detector = gradet.train(labels, method=method, backgrounds=backgrounds, validation=validation, seed=seed)
    detector.save(output)
    print(detector.report)
    say(f"wrote {output}")


def _check_output(output: Path) -> None:
    """Before the training and not after it. Only a model may be replaced."""
    check_writable(output)
    if output.is_file() and output.suffix != ".gradet" and output.stat().st_size:
        try:
            gradet.load(output)
        except ModelError:
            raise GradetError(f"{output} exists and is not a model; choose another --output") from None
