"""`gradet train`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

import gradet
from gradet.cli.messages import say
from gradet.cli.options import Overwrite


def train(
    labels: list[Path],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    method: Literal["boosted", "graded", "ratio", "verified"] = "boosted",
    verify: Annotated[bool | None, Parameter(negative="--no-verify")] = None,
    backgrounds: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    validation: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    effort: Literal["best", "fast"] = "best",
    mirror: Annotated[bool | None, Parameter(negative="--no-mirror")] = None,
    rotation: Annotated[float | None, Parameter(validator=Number(gte=0, lte=180))] = None,
    seed: Annotated[int, Parameter(validator=Number(gte=0))] = 0,
    overwrite: Overwrite = False,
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
        The sieve. `graded` is Fleuret and Geman's, and `ratio` is Sinha's. `verified` is `boosted` with the nets.
    verify
        Whether nets check what the sieve passes. By default, they check only `boosted`.
    backgrounds
        Pictures, folders or globs that hold none of the objects.
    validation
        Labels kept out of training, on which to set the scores.
    effort
        `fast` takes about a third of the time, for a somewhat weaker model.
    mirror
        Whether an object's mirror image is an object too. By default, the examples decide.
    rotation
        How many degrees either way objects may be turned from the examples. By default, the examples decide.
    seed
        The same seed gives the same model.
    """
    from gradet.tasks.batch.outputs import staged_file

    sources = [*labels, *(backgrounds or ()), *(validation or ())]
    settings: dict[str, Any] = {"method": method, "seed": seed, "verify": verify}
    settings |= {"effort": effort, "mirror": mirror, "rotation": rotation}
    with staged_file(output, ["train", *settings.values()], overwrite, named=sources) as staged:
        detector = gradet.train(labels, backgrounds=backgrounds, validation=validation, **settings)
        detector.save(staged)
    print(detector.report)
    say(f"wrote {output}")
