"""Reading a live source on a thread of its own, so that it is never kept waiting."""

import logging
import struct
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, suppress
from math import inf
from time import monotonic
from typing import NamedTuple

import av
import numpy as np

from gradet.errors import GradetError, ImageError
from gradet.images import read_image
from gradet.video.connections import Connection
from gradet.video.frames import Form, LiveFrame
from gradet.video.headers import Hidden
from gradet.video.reading import Frame, Video
from gradet.video.web import FAILURES, cause

WAITING = 8  # frames, which absorb a network's jitter
_PAUSES = 0.25, 4.0  # the first and the longest, in seconds, before connecting again
_MOST_SOUND = 500  # pieces that one frame carries for those dropped before it
_LEAST_STEP = 0.002  # seconds; Matroska counts in milliseconds

_warn = logging.getLogger("gradet").warning


class _Arrival(NamedTuple):
    number: int
    time: float
    video: Video
    frame: Frame
    form: Form
    sound: list[av.AudioFrame]


class Feed:
    """The frames of one connection after another, on one clock. `timeout` is how many seconds a frame may take."""

    def __init__(
        self, connect: Callable[[], AbstractContextManager[Connection]], name: str, timeout: float, threads: int
    ) -> None:
        self._connect, self._name, self._timeout, self._threads = connect, name, timeout, threads
        self._waiting: deque[_Arrival] = deque()
        self._changed, self._over = threading.Condition(), False
        self._count, self._time, self._arrived = 0, -inf, 0.0  # of all frames, and of the last
        self._trouble = ""  # why there is no connection
        self._error: Exception | None = None

    def frames(self) -> Generator[LiveFrame]:
        thread = threading.Thread(target=self._run, name="gradet-feed", daemon=True)
        taken = dropped = 0
        thread.start()
        try:
            while arrival := self._take():
                number, time, video, frame, form, sound = arrival
                taken, dropped = taken + 1, number - taken
                pixels = video.pixels(frame)
                own = np.array(pixels) if frame.stored.format.name == "rgb24" else pixels  # or it is the decoder's
                yield LiveFrame(number, time, read_image(own), form, dropped, sound)
        finally:
            self._end()
            thread.join(0.5)  # a read that is waiting cannot be cut short
            if dropped:
                _warn(
                    "gradet: %s outran the search; %d of %d frames were dropped", self._name, dropped, dropped + taken
                )

    def _take(self) -> _Arrival | None:
        with self._changed:
            if not self._wait(lambda: bool(self._waiting), self._timeout):
                raise ImageError(
                    f"{self._name} sent no picture for {self._timeout:g} s ({self._trouble or 'timed out'}); "
                    "check that it is running, or allow more with --timeout"
                )
            if self._waiting:
                self._changed.notify_all()
                return self._waiting.popleft()
        if self._error:
            raise self._error
        return None

    def _put(self, arrival: _Arrival, patience: float) -> None:
        with self._changed:
            self._wait(lambda: len(self._waiting) < WAITING, patience)
            self._waiting.append(arrival)
            if len(self._waiting) > WAITING:
                sound = self._waiting.popleft().sound
                self._waiting[0].sound[:0] = sound[-_MOST_SOUND:]
            self._changed.notify_all()

    def _wait(self, ready: Callable[[], bool], seconds: float) -> bool:
        return self._changed.wait_for(lambda: self._over or ready(), None if seconds == inf else seconds)

    def _end(self) -> None:
        with self._changed:
            self._over = True
            self._changed.notify_all()

    def _run(self) -> None:
        try:
            pause = _PAUSES[0]
            while not self._over:
                count = self._count
                if self._read():
                    break
                if self._count > count and not self._over:
                    _warn("gradet: lost %s (%s); connecting again", self._name, self._trouble)
                pause = _PAUSES[0] if self._count > count else min(2 * pause, _PAUSES[1])
                with self._changed:
                    self._wait(lambda: False, pause)
        except Exception as error:
            self._error = error
        finally:
            self._end()

    def _read(self) -> bool:
        """Read one connection. Returns whether the source has ended, and raises if it is not worth another try."""
        connection, refusal = None, ""
        try:
            with self._connect() as connection:
                for arrival, patience in self._arrivals(connection):
                    self._put(arrival, patience)
                    if self._over:
                        break
            self._trouble = "the connection ended"
            if connection.ends:
                return True
        except GradetError as error:
            self._trouble = cause(error.__cause__) if error.__cause__ else "no video"
            refusal = "" if error.__cause__ else str(error)
        except (av.FFmpegError, struct.error, *FAILURES) as error:
            self._trouble = cause(error)
        if self._count and not (connection and connection.finite):
            return False
        # Raised out here, so that the first error, which quotes the address, is no part of it.
        remedy = "check that it is there, and sends video in a form that can be streamed, such as MPEG-TS or Matroska"
        raise ImageError(refusal or f"{self._name} cannot be read ({self._trouble}); {remedy}")

    def _arrivals(self, connection: Connection) -> Iterator[tuple[_Arrival, float]]:
        """Each frame, and for how many seconds it waits for room before the oldest is dropped."""
        container = connection.container
        video = Video(b"", container, connection.hidden or Hidden(), self._name, self._threads, live=True)
        video.check_copyable()
        tracks = (each for each in container.streams.audio if each.index not in video.hidden.streams)
        track = next((each for each in tracks if each.codec_context), None)
        heard = (track.cctx.sample_rate, track.cctx.channels) if track else None
        unstamped = container.format.name == "mpjpeg" and not connection.finite
        start, first, began, sound = 0.0, None, 0.0, list[av.AudioFrame]()
        for part in video.parts(forgiving=not connection.finite):
            now = monotonic()
            if isinstance(part, Frame):
                if first is None:
                    start, first, began = self._time + now - self._arrived if self._count else 0.0, part.time, now
                played = now - began if unstamped else part.time - first
                self._time, self._arrived = max(start + played, self._time + _LEAST_STEP), now
                self._count += 1
                form = Form(float(video.rate), (part.stored.color_primaries, part.stored.color_trc), heard)
                patience = inf if connection.finite else began + min(played, connection.burst) - now
                yield _Arrival(self._count - 1, self._time, video, part, form, sound), patience
                sound = []
            elif track and part.stream_index == track.index and first is not None and len(sound) < _MOST_SOUND:
                with suppress(av.InvalidDataError):
                    for piece in track.decode(part):
                        at = None if piece.pts is None else float(piece.pts * track.time_base)
                        piece.pts = None if at is None else round((start + at - first) * av.time_base)
                        sound.append(piece)
