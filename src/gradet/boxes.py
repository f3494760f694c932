"""Upright boxes as rows of four numbers: conversions between their layouts, and their overlap.

`xyxy` is left, top, right and bottom. `xywh` is left, top, width and height. `cxcywh` is the centre, width and height.
"""

import numpy as np

_FEW_PAIRS = 2500  # which are quicker to try than to file


def xyxy_to_xywh(xyxy: np.ndarray) -> np.ndarray:
    return np.concatenate([xyxy[..., :2], xyxy[..., 2:] - xyxy[..., :2]], axis=-1)


def xywh_to_xyxy(xywh: np.ndarray) -> np.ndarray:
    return np.concatenate([xywh[..., :2], xywh[..., :2] + xywh[..., 2:]], axis=-1)


def xyxy_to_cxcywh(xyxy: np.ndarray) -> np.ndarray:
    return np.concatenate([(xyxy[..., :2] + xyxy[..., 2:]) / 2, xyxy[..., 2:] - xyxy[..., :2]], axis=-1)


def cxcywh_to_xyxy(cxcywh: np.ndarray) -> np.ndarray:
    centres, halves = cxcywh[..., :2], cxcywh[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=-1)


def xyxy_to_corners(xyxy: np.ndarray) -> np.ndarray:
    """(N, 4, 2) top left, top right, bottom right and bottom left."""
    return xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def areas(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def overlap(xyxy: np.ndarray, others: np.ndarray, regions: np.ndarray | bool = False) -> np.ndarray:
    """Intersection over union, broadcast. For `others` marked as regions, the share of the box that lies inside."""
    sides = np.minimum(xyxy[..., 2:], others[..., 2:]) - np.maximum(xyxy[..., :2], others[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    return shared / np.maximum(areas(xyxy) + np.where(regions, 0, areas(others) - shared), 1e-9)


def overlaps(xyxy: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(N, M) intersection over union of every pair. For a crowd, use `intersecting`."""
    return overlap(xyxy[:, None], others)


def intersecting(xyxy: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in `xyxy` and in `others` of each pair that shares some area, in no set order.

    Time and memory grow with the boxes and their near neighbours, not with all pairs.
    """
    if len(xyxy) * len(others) <= _FEW_PAIRS:
        ours, theirs = np.nonzero(overlaps(xyxy, others) > 0)
        return ours, theirs
    pairs = [np.zeros((2, 0), int)]
    octaves = np.ceil(np.log2((others[:, 2:] - others[:, :2]).max(axis=1).clip(1)))
    for octave in np.unique(octaves):
        # Boxes of like size are filed under the grid square of their top left corner, in reading order.
        members, side = np.flatnonzero(octaves == octave), 2.0**octave
        origin = others[members, :2].min(axis=0)
        squares = ((others[members, :2] - origin) // side).astype(int)
        columns, rows = squares.max(axis=0) + 1
        keys = squares @ [1, columns]
        order = np.argsort(keys, kind="stable")
        low = ((xyxy[:, :2] - origin) // side - 1).clip(0, [columns, rows]).astype(int)
        high = ((xyxy[:, 2:] - origin) // side + 1).clip(0, [columns, rows]).astype(int)
        box, row = _ranges(low[:, 1], high[:, 1])
        run, place = _ranges(*(keys[order].searchsorted(row * columns + ends[box, 0]) for ends in (low, high)))
        pairs.append(np.stack([box[run], members[order[place]]]))
    ours, theirs = np.hstack(pairs)
    shared = overlap(xyxy[ours], others[theirs]) > 0
    return ours[shared], theirs[shared]


def _ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number in every range, after the index of its range."""
    lengths = (ends - starts).clip(0)
    index = np.arange(len(starts)).repeat(lengths)
    return index, np.arange(len(index)) + (ends - lengths.cumsum())[index]
