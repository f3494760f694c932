"""A plain folder of pictures, each cropped to one object."""

from pathlib import Path

from gradet.images import read_size
from gradet.labels.entries import UNNAMED, Box, Entry


def read(folder: Path, pictures: list[Path]) -> list[Entry]:
    """One whole-frame box a picture, of a class named after the folder."""
    label = folder.resolve().name
    if label.lower() in ("images", "crops", "positives", "pos", ""):
        label = UNNAMED
    return [Entry(path, folder, [Box((0, 0, *read_size(path)[:2]), label)], exhaustive=False) for path in pictures]
