"""Bring examples to one reference pose: by their keypoints where those span a triangle, else by their looks."""

import math
from typing import NamedTuple

import numpy as np

from gradet.learn.data.examples import Examples
from gradet.learn.data.rendering import render_greys

_MAX_STRETCH = 1.6  # keypoints that need more than this, beyond the box, show another view of the object
_LONGEST = 120.0
_CONGEALING = (12,) * 4 + (20,) * 4 + (28,) * 4  # pixels across an example in each round, from coarse to fine
_USUAL_MOVE = np.array([0.05, 0.05, 0.08, 0.1])  # shifts as shares of the box, the log of scale, and radians
_MIDDLE = 0.15  # squared distance from the centre, in sides, at which a pixel counts 1/e; the rim is partly background
_STIFFNESS = 0.003  # what a usual move costs, against a wholly different pattern


class Reference(NamedTuple):
    """The pose that some examples are brought to. Its origin is the centre of `box`, and its unit a level's pixel.

    `maps` are (N, 2, 3) affine maps from there to each member's chip. `spread` is how far their own elongations lie
    from the box's, as a standard deviation of the log of height over width.
    """

    members: np.ndarray
    box: tuple[float, float]
    maps: np.ndarray
    spread: float

    @property
    def roundness(self) -> float:
        """How much of the usual tilt to allow, up to 1. A long object sweeps out of its box sooner."""
        return min(1.5 * min(self.box) / max(self.box), 1)

    def place(self, among: np.ndarray, poses: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
        """(N, 2, 3) maps from a window's centre to the chips, which show the members numbered `among` in `poses`.

        A pose is a shift across and down, the log of scale, degrees anticlockwise, and the log of elongation.
        """
        x, y, scale, angle, elongation = poses.T
        sides = np.exp([scale - elongation / 2, scale + elongation / 2]) * [np.where(mirrored, -1, 1), np.ones(len(x))]
        linear = self.maps[among, :, :2] @ (_rotations(-angle) / sides.T[:, :, None])
        return np.dstack([linear, self.maps[among, :, 2:] - linear @ np.column_stack([x, y])[..., None]])


def register(examples: Examples, members: np.ndarray, size: float) -> Reference:
    """The members' median pose, at this `size`."""
    boxes = examples.boxes[members]
    root = math.sqrt(np.median(boxes[:, 2] / boxes[:, 3]))
    root = min(max(root, size / _LONGEST), _LONGEST / size)
    box = size * root, size / root
    maps = np.dstack([np.eye(2) * (boxes[:, 2:] / box)[:, None], boxes[:, :2]])

    points, loose = examples.keypoints[members], np.ones(len(members), bool)
    labelled = np.flatnonzero(np.isfinite(points).all((1, 2)))
    if points.shape[1] >= 3 and len(labelled):
        shape = np.median((points - boxes[:, None, :2])[labelled] / boxes[labelled, None, 2:], 0) * box
        if np.linalg.svd(shape - shape.mean(0), compute_uv=False)[1] > size / 10:
            fitted = np.swapaxes(np.linalg.pinv(np.column_stack([shape, np.ones(len(shape))])) @ points[labelled], 1, 2)
            change = np.linalg.inv(maps[labelled, :, :2]) @ fitted[:, :, :2]
            stretches = np.linalg.svd(change, compute_uv=False)
            usable = (stretches[:, 0] < _MAX_STRETCH * stretches[:, 1]) & (np.linalg.det(change) > 0)
            usable &= (stretches[:, 0] < 2) & (stretches[:, 1] > 0.5)
            maps[labelled[usable]] = fitted[usable]
            loose[labelled[usable]] = False
    if loose.all():
        maps = _congealed(examples, members, maps, box)
    across, down = np.linalg.norm(maps[:, :, :2], axis=1).T
    return Reference(members, box, maps, float(np.sqrt(np.mean(np.log(down / across) ** 2))))


def _congealed(examples: Examples, members: np.ndarray, maps: np.ndarray, box: tuple[float, float]) -> np.ndarray:
    """The maps, shifted, scaled and rotated until each example best matches the mean of all (Lucas and Kanade).

    The moves average to nothing, so the reference box stays the usual box.
    """
    moves, moved = np.zeros((len(members), 4)), maps
    for side in _CONGEALING:
        frames = frames_for(moved) * [1, 1, box[0] / side, box[1] / side, 1]
        patterns = _patterns(render_greys(examples.tables, np.column_stack([members, frames]), None, (side, side)))
        mean, (y, x) = patterns.mean(0), (np.indices((side, side)) + 0.5) / side - 0.5
        down, across = np.multiply(np.gradient(mean), side)
        rotation = across * y * box[1] / box[0] - down * x * box[0] / box[1]
        weights = np.exp(-(x**2 + y**2) / _MIDDLE).ravel()
        slopes = np.reshape([across, down, across * x + down * y, rotation], (4, -1))
        weighted, prior = slopes * weights / weights.sum(), np.diag(_STIFFNESS / _USUAL_MOVE**2)
        errors = (mean - patterns).reshape(len(members), -1)
        moves += np.linalg.solve(weighted @ slopes.T + prior, weighted @ errors.T - prior @ moves.T).T
        moves -= moves.mean(0)
        linear = maps[:, :, :2] @ _rotations(np.degrees(moves[:, 3])) * np.exp(moves[:, 2, None, None])
        moved = np.dstack([linear, maps[:, :, 2:] + maps[:, :, :2] @ (moves[:, :2] * box)[..., None]])
    return moved


def _patterns(greys: np.ndarray) -> np.ndarray:
    """Square pictures less their local means, over their local contrast, so that light and shade count for little."""
    places = np.arange(greys.shape[1])
    blur = np.exp(-(((places[:, None] - places) / 3) ** 2), dtype=np.float32)
    blur /= blur.sum(1, keepdims=True)
    detail = greys - blur @ greys @ blur.T
    energy = blur @ detail**2 @ blur.T
    return detail / np.sqrt(energy + energy.mean((1, 2), keepdims=True) / 4 + 1)


def frames_for(placements: np.ndarray) -> np.ndarray:
    """The x, y, steps across and down, and angle that come nearest to these maps. Only shear is lost."""
    linear = placements[:, :, :2]
    signs = np.column_stack([np.sign(np.linalg.det(linear)), np.ones(len(linear))])
    (a, b), (c, d) = np.moveaxis(linear * signs[:, None], 0, -1)
    angles = np.degrees(np.arctan2(b - c, a + d))
    return np.column_stack([placements[:, :, 2], np.einsum("nii->ni", _rotations(-angles) @ linear), angles])


def similarity(placements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frames with equal steps, and the (N, 2, 2) linear maps that are left to do in them."""
    frames = frames_for(placements)
    frames[:, 2:4] = np.sign(frames[:, 2:4]) * np.sqrt(np.abs(np.linalg.det(placements[:, :, :2])))[:, None]
    return frames, _rotations(-frames[:, 4]) @ placements[:, :, :2] / frames[:, 2:4, None]


def _rotations(degrees: np.ndarray) -> np.ndarray:
    """(N, 2, 2) turns, anticlockwise where y runs down."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.moveaxis(np.array([[cos, sin], [-sin, cos]]), -1, 0)
