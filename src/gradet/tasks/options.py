"""The model and search options of a job."""

import hashlib
import io
import pickle
from typing import TYPE_CHECKING, Any

import numpy as np

from gradet.tasks.batch.inputs import Inputs

if TYPE_CHECKING:
    from gradet.detector import Detector, Effort


def search_options(
    min_size: float | None,
    max_size: float | None,
    threshold: float | None,
    effort: Effort,
    rotation: float,
    threads: int | None,
) -> dict[str, Any]:
    """The options for `Detector.detect` that are not at their defaults, so that one search is always written alike."""
    options = {"min_size": min_size, "max_size": max_size, "threshold": threshold, "threads": threads}
    others = {"effort": None if effort == "best" else effort, "rotation": rotation or None}
    return {name: value for name, value in (options | others).items() if value is not None}


def batch_options(detector: Detector, inputs: Inputs, options: dict[str, Any]) -> dict[str, Any]:
    """Options for `Detector.detect` in a batch, which spends its cores on files and not within one."""
    if len(inputs) < 2:
        return options
    options = {"threads": 1} | options
    warm_up(detector, options)
    return options


def warm_up(detector: Detector, options: dict[str, Any]) -> None:
    """Try the options, so that a bad one fails once, and the kernels are loaded before workers or a camera start."""
    detector.detect(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8), **options)


def fingerprint(detector: Detector) -> str:
    """The same for equal models, in any process."""
    pickler = pickle.Pickler(buffer := io.BytesIO(), 4)  # the default changes with Python
    pickler.fast = True  # without the memo, the bytes depend on values alone and not on which objects are shared
    pickler.dump(detector)
    return hashlib.sha256(buffer.getbuffer()).hexdigest()
