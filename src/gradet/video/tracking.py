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
_MOMENT = 0.2  # seconds for which an object that is not established may go unseen
_PERSISTENT = 3  # doubtful sightings in such a moment that are more than a flicker
_ESTABLISHED = 4  # by how many an object's sure sightings must outnumber the others, over some stretch
_FOLLOWED = 2.0  # seconds for which an object is followed by its looks alone
_RUN_UP = 0.25  # seconds over which a track's first speed is taken


class Evidence(IntEnum):
    """What one sighting is worth."""

    FAINT = 0  # it only carries on an established track
    DOUBTFUL = 1  # it counts if it persists
    SURE = 2  # it counts in its own frame, and a few establish a track
    CERTAIN = 3  # it establishes a track


class FrameResult(NamedTuple):
    """The objects in one frame of a video.

    Attributes:
        frame: its number, from 0.
        time: seconds from the start of the file.
        tracks: (N,) for each detection, a number from 1 that stays with its object.
        unseen: (N,) seconds to the nearest frame in which the object was detected; 0 if it was in this one.
        dropped: how many frames of a live source have been dropped so far. `frame` counts them too.
    """

    frame: int
    time: float
    width: int
    height: int
    detections: Detections
    tracks: np.ndarray
    unseen: np.ndarray
    dropped: int = 0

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
        return (self.found.xyxy[:2] + self.found.xyxy[2:]) / 2


@dataclass
class _Track:
    number: int
    first: _Sighting
    last: _Sighting
    detected: float  # when the detector last saw it
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    led_in: bool = False
    established: bool = False
    lead: int = 0  # of its recent sure sightings over the others
    clear: deque[float] = field(default_factory=lambda: deque(maxlen=_PERSISTENT))  # when it was more than faint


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
    persisting: set[int]  # the tracks that are more than faint in enough frames around this one


def track(
    frames: Iterable[tuple[float, tuple[int, int], Detections]],
    max_gap: float,
    hold: float = 0.0,
    weigh: Callable[[Detections, tuple[int, int]], np.ndarray] | None = None,
    follow: Callable[[Detection], Detection | None] | None = None,
    delay: float = np.inf,
) -> Iterator[FrameResult]:
    """Follow objects through frames, given as (time, (width, height), detections) with rising times.

    An object that is missed for up to `max_gap` seconds keeps its track, and gets interpolated boxes. With `hold`, a
    track also reaches that many seconds past either end, both standing still and moving on. Results come late by about
    the sum of the two, and only so many frames' detections are held. A shorter `delay` makes do with what is known by
    then: a gap is filled only that far back from its end, and with `hold` a missing track is held until it ends.

    `weigh` gives the `Evidence` of a frame's detections, which are otherwise all certain. Only an established track is
    held, or filled for more than a moment. Where one has no detection, `follow` may move its last box into this frame.
    """
    pending: deque[_Pending] = deque()
    tracks: list[_Track] = []
    numbers, patience = itertools.count(1), max(max_gap, hold)
    before = -np.inf
    for number, (time, size, detections) in enumerate(frames):
        # Where there are few frames in a moment, they cannot speak against each other.
        needed = int(np.clip(_MOMENT / max(time - before, 1e-9), 1, min(_PERSISTENT, number + 1)))
        pending.append(_Pending(number, time, size, detections[:0], [], set()))
        evidence = weigh(detections, size) if weigh else np.full(len(detections), Evidence.CERTAIN)
        owners = _match(tracks, detections, evidence, time)
        for row, (found, grade) in enumerate(zip(detections, evidence.tolist(), strict=True)):
            now = _Sighting(time, found, grade)
            if owner := owners.get(row):
                _advance(owner, now, pending)
            else:
                tracks.append(owner := _Track(next(numbers), now, now, time))
            _credit(owner, now, pending, needed)
        for each in tracks:
            lost = each.established and each.last.time == before < time <= each.detected + _FOLLOWED
            if follow and lost and (moved := follow(each.last.found)):
                _advance(each, _Sighting(time, moved, Evidence.FAINT), pending)
                pending[-1].rows.append(_Row(each, 0.0, moved))
        for each in tracks if hold else ():
            _hold(each, pending, hold, ended=time - each.last.time > patience)
        tracks = [each for each in tracks if time - each.last.time <= (patience if each.established else _MOMENT)]
        while time - pending[0].time > patience + (hold and hold + _RUN_UP):
            yield _result(pending.popleft())
        while pending and time - pending[0].time >= delay:
            for each in tracks if hold else ():
                _hold_early(each, pending[0], hold)
            yield _result(pending.popleft())
        before = time
    for each in tracks if hold else ():
        _hold(each, pending, hold, ended=True)
    yield from map(_result, pending)


def _match(tracks: list[_Track], found: Detections, evidence: np.ndarray, time: float) -> dict[int, _Track]:
    """The track for each row that has one. Established tracks choose first, and of the rest the likeliest pairs."""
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
    established, weak = np.array([each.established for each in tracks])[near], evidence[rows] < Evidence.SURE
    limits = np.where(weak, sizes[near] * _WEAK_REACH, reach[near])
    possible = (np.minimum(moving, still) < limits) & (growth < np.log(_GROWTH))
    possible &= np.array([each.last.found.label for each in tracks])[near] == found.labels[rows]
    order = np.lexsort([rows, near, moving / sizes[near] + growth + waits[near], weak, ~established])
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
            frame.rows.append(_Row(track, unseen, found))
    velocity = (now.centre - last.centre) / seconds
    # Boxes jitter, so the speed is averaged over about a tenth of a second.
    track.velocity += (velocity - track.velocity) * (1 if last is track.first else seconds / (seconds + 0.1))
    track.last = now


def _credit(track: _Track, now: _Sighting, pending: deque[_Pending], needed: int) -> None:
    """Add a detection to the newest frame, and to the case for its track, which persists from `needed` sightings."""
    pending[-1].rows.append(_Row(track, 0.0, now.found, now.evidence))
    track.detected, track.lead = now.time, max(track.lead + (1 if now.evidence >= Evidence.SURE else -1), 0)
    track.established |= now.evidence == Evidence.CERTAIN or track.lead >= _ESTABLISHED
    if now.evidence > Evidence.FAINT:
        track.clear.append(now.time)
        if len(track.clear) >= needed and now.time - (since := track.clear[-needed]) <= _MOMENT:
            for frame in itertools.takewhile(lambda frame: frame.time >= since, reversed(pending)):
                frame.persisting.add(track.number)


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
    """Extend an established track backwards once its speed is known, and forwards once it has ended."""
    if not track.established:
        return
    ends = [(track.last, 1)] if ended else []
    if not track.led_in and (ended or pending[-1].time - track.first.time >= _RUN_UP):
        track.led_in = True
        ends.append((track.first, -1))
    for end, direction in ends:
        for frame in pending:
            if 0 < (frame.time - end.time) * direction <= hold:
                _extend(track, end, frame)


def _hold_early(track: _Track, frame: _Pending, hold: float) -> None:
    """Extend a track into a frame that cannot wait for its speed or its end to be known."""
    if track.established and frame.time > track.last.time:
        _extend(track, track.last, frame)
    elif track.established and not track.led_in and 0 < track.first.time - frame.time <= hold:
        _extend(track, track.first, frame)


def _extend(track: _Track, end: _Sighting, frame: _Pending) -> None:
    found, shift = end.found, track.velocity * (frame.time - end.time)
    moved = found._replace(xyxy=found.xyxy + np.tile(shift, 2), keypoints=found.keypoints + shift)
    frame.rows.extend(_Row(track, abs(frame.time - end.time), each) for each in (found, moved)[: 1 + bool(shift.any())])


def _result(frame: _Pending) -> FrameResult:
    rows = [
        row
        for row in sorted(frame.rows, key=lambda row: row.track.number)
        if row.track.established or row.evidence >= Evidence.SURE or row.track.number in frame.persisting
    ]
    found = Detections(*zip(*(row.found for row in rows), strict=True)) if rows else frame.empty
    found.keypoint_names, found.size = frame.empty.keypoint_names, frame.size
    tracks, unseen = np.array([row.track.number for row in rows], int), np.array([row.unseen for row in rows], float)
    return FrameResult(frame.number, frame.time, *frame.size, found, tracks, unseen)
