"""Linking detections from frame to frame, and filling the gaps from both sides."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gradet.boxes import areas, intersecting, xyxy_to_cxcywh
from gradet.detections import Detection, Detections

_REACH = 1.0  # how far an object may be from where it is expected, in its own sizes
_WANDER = 1.5  # and how much further for each second since it was seen
_GROWTH = 1.8  # the most that its size may change between sightings
_SURE = 0.5  # a track whose best score is lower is held for less time
_RUN_UP = 0.25  # seconds over which a track's first speed is taken


class FrameResult(NamedTuple):
    """The objects in one frame of a video.

    Attributes:
        frame: its number, from 0.
        time: seconds from the start of the file.
        tracks: (N,) for each detection, a number from 1 that stays with its object.
        unseen: (N,) seconds to the nearest frame in which the object was detected; 0 if it was in this one.
    """

    frame: int
    time: float
    width: int
    height: int
    detections: Detections
    tracks: np.ndarray
    unseen: np.ndarray

    @property
    def filled(self) -> np.ndarray:
        """(N,) whether each box was filled in from other frames."""
        return self.unseen > 0


class _Sighting(NamedTuple):
    time: float
    found: Detection

    @property
    def centre(self) -> np.ndarray:
        return xyxy_to_cxcywh(self.found.xyxy)[:2]


@dataclass
class _Track:
    number: int
    first: _Sighting
    last: _Sighting
    best: float
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    led_in: bool = False


class _Pending(NamedTuple):
    number: int
    time: float
    size: tuple[int, int]
    empty: Detections
    rows: list[tuple[int, float, Detection]]


def track(
    frames: Iterable[tuple[float, tuple[int, int], Detections]], max_gap: float, hold: float = 0.0
) -> Iterator[FrameResult]:
    """Follow objects through frames, given as (time, (width, height), detections) with rising times.

    An object that is missed for up to `max_gap` seconds keeps its track, and gets interpolated boxes. With `hold`, a
    track also reaches that many seconds past either end, both standing still and moving on. Results come late by about
    the sum of the two, and only so many frames' detections are held.
    """
    pending: deque[_Pending] = deque()
    tracks: list[_Track] = []
    numbers = itertools.count(1)
    for number, (time, size, detections) in enumerate(frames):
        pending.append(_Pending(number, time, size, detections[:0], []))
        owners = _match(tracks, detections, time)
        for row, found in enumerate(detections):
            now = _Sighting(time, found)
            if owner := owners.get(row):
                _advance(owner, now, pending)
            else:
                tracks.append(owner := _Track(next(numbers), now, now, found.score))
            pending[-1].rows.append((owner.number, 0.0, found))
        for each in tracks if hold else ():
            _hold(each, pending, hold, ended=time - each.last.time > max(max_gap, hold))
        tracks = [each for each in tracks if time - each.last.time <= max(max_gap, hold)]
        while time - pending[0].time > max(max_gap, hold) + (hold and hold + _RUN_UP):
            yield _result(pending.popleft())
    for each in tracks if hold else ():
        _hold(each, pending, hold, ended=True)
    yield from map(_result, pending)


def _match(tracks: list[_Track], found: Detections, time: float) -> dict[int, _Track]:
    """The track for each row that has one. The likeliest pairs are joined first."""
    if not tracks or not len(found):
        return {}
    before = np.array([each.last.found.xyxy for each in tracks])
    waits = np.array([time - each.last.time for each in tracks])
    sizes, new_sizes = (np.sqrt(areas(xyxy).clip(1)) for xyxy in (before, found.xyxy))
    centres, new_centres = (xyxy_to_cxcywh(xyxy)[:, :2] for xyxy in (before, found.xyxy))
    expected = centres + np.array([each.velocity for each in tracks]) * waits[:, None]
    reach = sizes * (_REACH + _WANDER * np.minimum(waits, 1))
    ranges = np.hstack([np.minimum(centres, expected) - reach[:, None], np.maximum(centres, expected) + reach[:, None]])
    rows, near = intersecting(np.hstack([new_centres - 0.5, new_centres + 0.5]), ranges)
    moving, still = (np.linalg.norm(new_centres[rows] - places[near], axis=1) for places in (expected, centres))
    growth = np.abs(np.log(new_sizes[rows] / sizes[near]))
    possible = (np.minimum(moving, still) < reach[near]) & (growth < np.log(_GROWTH))
    possible &= np.array([each.last.found.label for each in tracks])[near] == found.labels[rows]
    order = np.lexsort([rows, near, moving / sizes[near] + growth + waits[near]])
    owners, taken = {}, set()
    for index, row in np.column_stack([near, rows])[order[possible[order]]].tolist():
        if index not in taken and row not in owners:
            owners[row] = tracks[index]
            taken.add(index)
    return owners


def _advance(track: _Track, now: _Sighting, pending: deque[_Pending]) -> None:
    last, seconds = track.last, now.time - track.last.time
    for frame in itertools.takewhile(lambda frame: frame.time > last.time, reversed(pending)):
        if frame.time < now.time:
            found = _between(last.found, now.found, (frame.time - last.time) / seconds)
            frame.rows.append((track.number, min(frame.time - last.time, now.time - frame.time), found))
    velocity = (now.centre - last.centre) / seconds
    # Boxes jitter, so the speed is averaged over about a tenth of a second.
    track.velocity += (velocity - track.velocity) * (1 if last is track.first else seconds / (seconds + 0.1))
    track.last, track.best = now, max(track.best, now.found.score)


def _between(a: Detection, b: Detection, share: float) -> Detection:
    change = (b.angle - a.angle + 180) % 360 - 180
    return Detection(
        a.xyxy + (b.xyxy - a.xyxy) * share,
        min(a.score, b.score),
        a.label,
        a.keypoints + (b.keypoints - a.keypoints) * share,
        (a.angle + change * share + 180) % 360 - 180,
    )


def _hold(track: _Track, pending: deque[_Pending], hold: float, ended: bool) -> None:
    """Extend a track backwards once its speed is known, and forwards once it has ended."""
    ends = [(track.last, 1)] if ended else []
    if not track.led_in and (ended or pending[-1].time - track.first.time >= _RUN_UP):
        track.led_in = True
        ends.append((track.first, -1))
    for (time, found), direction in ends:
        for frame in pending:
            if 0 < (unseen := (frame.time - time) * direction) <= hold * min(track.best / _SURE, 1):
                shift = track.velocity * (frame.time - time)
                moved = found._replace(xyxy=found.xyxy + np.tile(shift, 2), keypoints=found.keypoints + shift)
                frame.rows.extend((track.number, unseen, each) for each in (found, moved)[: 1 + bool(shift.any())])


def _result(frame: _Pending) -> FrameResult:
    rows = sorted(frame.rows, key=lambda row: row[0])
    found = Detections(*zip(*(row[2] for row in rows), strict=True)) if rows else frame.empty
    tracks, unseen = np.array([row[0] for row in rows], int), np.array([row[1] for row in rows], float)
    return FrameResult(frame.number, frame.time, *frame.size, found, tracks, unseen)
