"""Pictures without labels, each cropped to one object. Their folders name their classes."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gradet.errors import ImageError, LabelError
from gradet.images import read_image, read_size
from gradet.labels.entries import UNNAMED, Box, Entry
from gradet.labels.splits import split_of

_CROPS = ("crops", "positives", "positive", "pos")
_BACKGROUNDS = ("negatives", "negative", "neg", "backgrounds", "background", "bg")
_NAMELESS = (*_CROPS, "images", "img", "")
_SMALL = 256  # pixels, as the root of the area; a camera's smallest frame is 320×240
_ALIKE = 0.25  # photos of one subject mostly stay under 0.1, and crops of an upright object lie at 0.3 to 0.8
_CAMERA_SHAPES = (4 / 3, 3 / 2, 16 / 9)
_EXPORT_SIZES = ([416, 416], [640, 640])  # to which YOLO's tools stretch whole frames
_COMPARED = 12


def read(folder: Path, pictures: Sequence[Path], notes: list[str]) -> list[Entry]:
    """One whole-frame box a picture. Its class is the subfolder that it lies under, or else the folder's own name."""
    root = folder.resolve()
    below = {place: _class_folders(folder, place) for place in {path.parent for path in pictures}}
    while len({parts[:1] for parts in below.values()}) == 1 and all(len(parts) > 1 for parts in below.values()):
        below = {place: parts[1:] for place, parts in below.items()}  # one folder around all the classes
    classes, own = defaultdict(list), _own_class(root)
    for path in pictures:
        classes[next(iter(below[path.parent]), own)].append(path)
    if deeper := sorted({parts[0] for parts in below.values() if len(parts) > 1}):
        notes.append(f"{folder}: the folders inside {', '.join(deeper[:5])} are not classes of their own")
    entries = []
    for label, paths in classes.items():
        if label.lower() in _BACKGROUNDS:
            notes.append(f"{folder}: the pictures in {label} are taken as background, and not as a class")
            entries += [Entry(path, folder) for path in paths]
            continue
        try:
            sizes = [read_size(path)[:2] for path in paths]
            vouched = {root.name, root.parent.name, *paths[0].relative_to(folder).parent.parts}
            if not any(name.lower() in _CROPS for name in vouched) and _are_scenes(paths, np.array(sizes)):
                raise LabelError(
                    f"{paths[0].parent} has no labels, and its pictures look like whole photos, not crops of one "
                    "object; draw boxes on them, for example in LabelMe. If they are crops, put them in a folder "
                    "called 'crops'"
                )
        except ImageError as error:
            raise LabelError(f"{folder}: {error}") from None
        boxes = (Box((0, 0, *size), label) for size in sizes)
        entries += [Entry(path, folder, [box], exhaustive=False) for path, box in zip(paths, boxes, strict=True)]
    return entries


def _class_folders(folder: Path, place: Path) -> tuple[str, ...]:
    parts = place.relative_to(folder).parts
    places = (folder.joinpath(*parts[:end]) for end in range(1, len(parts) + 1))
    return tuple(place.name for place in places if place.name.lower() not in _NAMELESS and not _is_split(place))


def _own_class(folder: Path) -> str:
    folder = folder.parent if _is_split(folder) else folder
    return UNNAMED if folder.name.lower() in _NAMELESS else folder.name


def _is_split(folder: Path) -> bool:
    """A folder called `train` holds trains, unless another split lies beside it."""
    split = split_of(folder.name)
    if split != "train":
        return bool(split)
    return any(split_of(other.name) not in ("", split) and other.is_dir() for other in folder.parent.iterdir())


def _are_scenes(paths: Sequence[Path], sizes: np.ndarray) -> bool:
    """Large pictures are crops only if they look alike, and not merely because one fixed camera took them."""
    if np.median(sizes.prod(axis=1)) <= _SMALL**2:
        return False
    one_size = (sizes == sizes[0]).all()
    camera = np.isclose(sizes.max() / sizes.min(), _CAMERA_SHAPES, rtol=0.01).any()
    if one_size and (camera or sizes[0].tolist() in _EXPORT_SIZES):
        return True
    if len(paths) == 1:
        return False
    sample = (Image.fromarray(read_image(path)) for path in paths[:: -(-len(paths) // _COMPARED)])
    greys = np.array([picture.convert("L").resize((33, 33), Image.Resampling.BOX) for picture in sample], float)
    still = one_size and np.median(greys.std(axis=0)) < 2
    return bool(still or _likeness(greys) < _ALIKE)


def _likeness(greys: np.ndarray) -> float:
    """The median correlation between two pictures' maps of edge direction, of 8×8 cells."""
    across, down = np.diff(greys, axis=2), np.diff(greys, axis=1)
    slopes = across[:, 1:] + across[:, :-1] + 1j * (down[:, :, 1:] + down[:, :, :-1])
    energy = np.abs(slopes) ** 2
    # Squaring doubles the angle, so that an edge is the same whichever side is the darker.
    directions = slopes**2 / (energy + energy.mean(axis=(1, 2), keepdims=True) / 2 + 1e-9)
    cells = directions.reshape(-1, 8, 4, 8, 4).mean(axis=(2, 4)).reshape(-1, 64)
    cells -= cells.mean(axis=1, keepdims=True)
    cells /= np.linalg.norm(cells, axis=1, keepdims=True) + 1e-9
    return float(np.median((cells @ cells.conj().T).real[np.triu_indices(len(cells), 1)]))
