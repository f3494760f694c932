"""`gradet.train`: from labels to a calibrated detector."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from gradet.detector import Detector
from gradet.errors import GradetError
from gradet.files import StrPath
from gradet.images import find_images
from gradet.labels import LabelSource, read_labels
from gradet.learn.examples import Examples, gather
from gradet.learn.progress import Progress
from gradet.learn.verified import learn_verified
from gradet.model import Model

Method = Literal["verified", "graded", "ratio"]

LEARNERS: dict[str, Callable[[Examples, np.random.Generator, Progress], Model]] = {
    "verified": learn_verified,
}


def train(
    labels: LabelSource | Sequence[LabelSource],
    method: Method = "verified",
    backgrounds: StrPath | Iterable[StrPath] | None = None,
    validation: LabelSource | Sequence[LabelSource] | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Detector:
    if method not in LEARNERS:
        raise GradetError(f"method must be one of {', '.join(LEARNERS)}, not {method!r}")
    dataset, rng, shown = read_labels(labels), np.random.default_rng(seed), Progress(progress)
    # The matrices are small: BLAS's threads would only spin, and its sums would depend on their number.
    with threadpool_limits(1, "blas"):
        examples = gather(dataset, find_images(backgrounds) if backgrounds else [], rng, shown)
        return Detector(LEARNERS[method](examples, rng, shown))
