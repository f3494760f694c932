"""Linking detections from frame to frame, and filling the gaps from both sides."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gradet.boxes import areas, intersecting, xyxy_to_cxcywh
from gradet.detections import Detection, Detections

_REACH = 1.0  # how far an object may be from where it is expected, in its own sizes
_WANDER = 1.5  # and how much further for each second since it was seen
_GROWTH = 1.8  # the most that its size may change between sightings
_WEAK_REACH = 0.5  # how far a sighting that is not sure may be
_MOMENT = 0.1  # seconds: an object that is there does not show in one frame alone of those in this time
_RUN_UP = 0.25  # seconds over which a track's first speed is taken


class Evidence(IntEnum):
    """What one sighting is worth."""

    FAINT = 0  # it only carries on a track that is sure at another time
    DOUBTFUL = 1  # it also counts by itself, unless the frames around it show nothing there
    SURE = 2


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
    evidence: int

    @property
    def centre(self) -> np.ndarray:
        return xyxy_to_cxcywh(self.found.xyxy)[:2]


@dataclass
class _Track:
    number: int
    first: _Sighting
    last: _Sighting
    sure: bool = False
    doubts: int = 0  # its doubtful sightings
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    led_in: bool = False


class _Row(NamedTuple):
    track: _Track
    unseen: float
    found: Detection
    evidence: int = Evidence.FAINT


class _Pending(NamedTuple):
    number: int
    time: float
    size: tuple[int, int]
    empty: Detections
    rows: list[_Row]


def track(
    frames: Iterable[tuple[float, tuple[int, int], Detections]],
    max_gap: float,
    hold: float = 0.0,
    weigh: Callable[[Detections, tuple[int, int]], np.ndarray] | None = None,
) -> Iterator[FrameResult]:
    """Follow objects through frames, given as (time, (width, height), detections) with rising times.

    An object that is missed for up to `max_gap` seconds keeps its track, and gets interpolated boxes. With `hold`, a
    track also reaches that many seconds past either end, both standing still and moving on. Results come late by about
    the sum of the two, and only so many frames' detections are held.

    `weigh` gives the `Evidence` of a frame's detections, which are otherwise all sure. A track that is never sure is
    not held, and only its briefest gaps are filled.
    """
    pending: deque[_Pending] = deque()
    tracks: list[_Track] = []
    numbers, patience, step = itertools.count(1), max(max_gap, hold), np.inf
    for number, (time, size, detections) in enumerate(frames):
        step = time - pending[-1].time if pending else step
        pending.append(_Pending(number, time, size, detections[:0], []))
        evidence = weigh(detections, size) if weigh else np.full(len(detections), Evidence.SURE)
        owners = _match(tracks, detections, evidence, time)
        for row, found in enumerate(detections):
            now = _Sighting(time, found, evidence[row])
            if owner := owners.get(row):
                _advance(owner, now, pending)
            else:
                tracks.append(owner := _Track(next(numbers), now, now))
            owner.sure |= now.evidence == Evidence.SURE
            owner.doubts += int(now.evidence == Evidence.DOUBTFUL)
            pending[-1].rows.append(_Row(owner, 0.0, found, now.evidence))
        for each in tracks if hold else ():
            _hold(each, pending, hold, ended=time - each.last.time > patience)
        tracks = [each for each in tracks if time - each.last.time <= (patience if each.sure else 2 * _MOMENT)]
        while time - pending[0].time > patience + (hold and hold + _RUN_UP):
            yield _result(pending.popleft(), step)
    for each in tracks if hold else ():
        _hold(each, pending, hold, ended=True)
    yield from (_result(frame, step) for frame in pending)


def _match(tracks: list[_Track], found: Detections, evidence: np.ndarray, time: float) -> dict[int, _Track]:
    """The track for each row that has one. Sure tracks choose first, and the likeliest pairs are joined first."""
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
    # Look-alikes are everywhere, and must not lead a track away from its object.
    sure, weak = np.array([each.sure for each in tracks])[near], evidence[rows] < Evidence.SURE
    limits = np.where(weak, sizes[near] * _WEAK_REACH, reach[near])
    possible = (np.minimum(moving, still) < limits) & (growth < np.log(_GROWTH))
    possible &= np.array([each.last.found.label for each in tracks])[near] == found.labels[rows]
    order = np.lexsort([rows, near, moving / sizes[near] + growth + waits[near], weak, ~sure])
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
            unseen = min(frame.time - last.time, now.time - frame.time)
            frame.rows.append(_Row(track, unseen, found, min(last.evidence, now.evidence)))
    velocity = (now.centre - last.centre) / seconds
    # Boxes jitter, so the speed is averaged over about a tenth of a second.
    track.velocity += (velocity - track.velocity) * (1 if last is track.first else seconds / (seconds + 0.1))
    track.last = now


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
    """Extend a sure track backwards once its speed is known, and forwards once it has ended."""
    if not track.sure:
        return
    ends = [(track.last, 1)] if ended else []
    if not track.led_in and (ended or pending[-1].time - track.first.time >= _RUN_UP):
        track.led_in = True
        ends.append((track.first, -1))
    for (time, found, _), direction in ends:
        for frame in pending:
            if 0 < (unseen := (frame.time - time) * direction) <= hold:
                shift = track.velocity * (frame.time - time)
                moved = found._replace(xyxy=found.xyxy + np.tile(shift, 2), keypoints=found.keypoints + shift)
                frame.rows.extend(_Row(track, unseen, each) for each in (found, moved)[: 1 + bool(shift.any())])


def _result(frame: _Pending, step: float) -> FrameResult:
    """`step` is the time between frames. Where it is long, they cannot speak against each other."""
    rows = [
        row
        for row in sorted(frame.rows, key=lambda row: row.track.number)
        if row.track.sure or (row.evidence > Evidence.FAINT and (row.track.doubts > 1 or step > _MOMENT))
    ]
    found = Detections(*zip(*(row.found for row in rows), strict=True)) if rows else frame.empty
    tracks, unseen = np.array([row.track.number for row in rows], int), np.array([row.unseen for row in rows], float)
    return FrameResult(frame.number, frame.time, *frame.size, found, tracks, unseen)
