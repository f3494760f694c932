"""Recognise a source's format and read it."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from gradet.files import StrPath
from gradet.images import find_images
from gradet.labels import coco, crops
from gradet.labels.dataset import Dataset, assemble

LabelSource = StrPath | Sequence[StrPath] | Dataset


def read_labels(labels: LabelSource) -> Dataset:
    """Read one or several label files or folders."""
    if isinstance(labels, Dataset):
        return labels
    entries = []
    for path in map(Path, [labels] if isinstance(labels, str | os.PathLike) else labels):
        entries += (
            crops.read(path, find_images(path)) if path.is_dir() else coco.read(path, json.loads(path.read_bytes()))
        )
    return assemble(entries)
