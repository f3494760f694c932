"""Follow a crowd. Objects that touch lose the outline that the sieve needs, but each one found tells where to look."""

from collections.abc import Callable

import numpy as np

from gradet.boxes import cxcywh_to_xyxy, intersecting
from gradet.engine.candidates import HEIGHT, LABEL, LOG_ODDS, WIDTH, X, Y
from gradet.engine.suppression import ONE_OBJECT, suppress

_SURE = 1.0  # log-odds from which an object's neighbours are sought
_LIKELIER = 1.3  # log-odds that a place gains from lying in a crowd
_KNOWN = 1e6  # log-odds that no candidate has
_TOUCHING = 1.1  # boxes enlarged by this meet
_SAME_PLACE = 0.6  # overlap
_RING = 0.85 * np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(12) * np.pi / 6], np.float32)


def follow_crowds(found: np.ndarray, verified: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """These objects, and those that `verified` finds in a ring around three or more that touch, and so on outward."""
    known = suppress(found, _SURE, ONE_OBJECT, sure=-np.inf)
    if len(known) < 2:
        return found
    boxes = cxcywh_to_xyxy(known[:, [X, Y, WIDTH, HEIGHT]] * [1, 1, _TOUCHING, _TOUCHING])
    ours, theirs = intersecting(boxes, boxes)
    alike = known[ours, LABEL] == known[theirs, LABEL]
    crowded = np.bincount(ours[alike], minlength=len(known)) >= 3  # each also meets itself
    latest = known[np.unique(theirs[alike & crowded[ours]])]
    first = len(known)
    while len(latest):
        ring = latest.repeat(len(_RING), axis=0)
        ring[:, [X, Y]] += np.tile(_RING, (len(latest), 1)) * ring[:, [WIDTH, HEIGHT]]
        neighbours = verified(_apart_from(known, ring, _SAME_PLACE))
        neighbours[:, LOG_ODDS] += _LIKELIER
        latest = _apart_from(known, neighbours[neighbours[:, LOG_ODDS] >= _SURE], ONE_OBJECT)
        known = np.vstack([known, latest])
    return np.vstack([found, known[first:]])


def _apart_from(known: np.ndarray, candidates: np.ndarray, overlap: float) -> np.ndarray:
    """The candidates that frame no known object, and overlap no better candidate by so much."""
    first = known.copy()
    first[:, LOG_ODDS] = _KNOWN
    kept = suppress(np.vstack([first, candidates]), -np.inf, overlap, sure=_KNOWN)
    return kept[kept[:, LOG_ODDS] < _KNOWN]
