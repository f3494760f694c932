"""From detections and a user's corrections to covered pixels, page by page or frame by frame."""

from bisect import bisect
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from gradet.boxes import overlap, xyxy_to_corners
from gradet.detections import Detections
from gradet.detector import Detector
from gradet.engine.threads import cores
from gradet.errors import GradetError
from gradet.files import StrPath
from gradet.images import read_image
from gradet.images.covering import Style, cover
from gradet.images.finding import is_video_name
from gradet.images.rewriting import Page, read_document
from gradet.tasks.corrections import NO_FRAME, Regions
from gradet.tasks.high_recall import HighRecallSearch
from gradet.tasks.live import Live, check_video_extra, is_piped
from gradet.tasks.options import fingerprint
from gradet.tasks.video import search_frames
from gradet.video.following import Follower
from gradet.video.frames import LiveFrame
from gradet.video.tracking import Evidence, FrameResult, track

Detectors = Detector | Sequence[Detector]
Counts = tuple[int, int, int, int]  # found, doubtful, added and kept
Frames = Iterable[tuple[float, tuple[int, int], tuple[Detections, Image.Image]]]

_MAX_GAP, _HOLD = 1.0, 0.5  # seconds
_DRIFT = 0.6  # more margin for each second since an object was seen

_fingerprint = lru_cache(8)(fingerprint)


class Covers(NamedTuple):
    """The places that `blur` finds in one picture, as parallel rows.

    Attributes:
        detections: their boxes, scores, classes and angles, without keypoints.
        corners: (N, 4, 2) corners of the covers, which include the margin.
        doubtful: (N,) whether each falls short of its model's threshold.
        kept: (N,) whether each is left uncovered, because of `keep`.
    """

    detections: Detections
    corners: np.ndarray
    doubtful: np.ndarray
    kept: np.ndarray


class _Plan(NamedTuple):
    """What to do to one frame: its covers, and (N, 4) edges of the regions to add and to keep."""

    covers: Covers
    added: np.ndarray
    kept: np.ndarray
    size: tuple[int, ...]
    tracks: np.ndarray = np.zeros(0, int)


@dataclass(frozen=True)
class Blur:
    """What to cover, and how."""

    detectors: tuple[Detector, ...]
    search: HighRecallSearch
    style: Style
    margin: float
    options: tuple[float | None, ...] = ()

    @classmethod
    def of(
        cls,
        detector: Detectors,
        style: Style,
        margin: float,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
        rotation: float = 180,
    ) -> Blur:
        detectors = tuple(detector) if isinstance(detector, Iterable) else (detector,)
        if not detectors or not all(isinstance(each, Detector) for each in detectors):
            raise GradetError(f'give a detector, such as gradet.load("face"), or a list of them, not {detector!r}')
        if style not in get_args(Style):
            raise GradetError(f"the style is one of {', '.join(get_args(Style))}, not {style!r}")
        if not 0 <= margin <= 10:
            raise GradetError(f"margin is a share of the box, from 0 to 10, not {margin!r}")
        options = min_size, max_size, threshold, rotation
        return cls(detectors, HighRecallSearch(detectors, *options), style, margin, options)

    def settings(self) -> list[object]:
        """What tells this job from others."""
        return ["blur", *sorted(set(map(_fingerprint, self.detectors))), self.style, self.margin, *self.options]

    def find(self, *views: np.ndarray, threads: int | None = 1) -> Detections:
        """What is worth covering in a still picture."""
        found = self.search(*views, threads=threads)
        return found[self.search.evidence(found, (views[0].shape[1], views[0].shape[0])) > Evidence.FAINT]

    def covers(
        self, found: Detections, keep: np.ndarray, odds: np.ndarray | None = None, unseen: ArrayLike = 0.0
    ) -> Covers:
        """`odds` are those of the objects, where more is known of them than their scores here."""
        odds = self.search.odds(found) if odds is None else odds
        # The margin is less likely to show the object than the box is, so it is the first to be not worth covering.
        margins = self.margin * (np.sqrt(odds.clip(0, 1)) if self.search.threshold is None else np.ones(len(found)))
        centres, growth = found.corners.mean(1, keepdims=True), 1 + 2 * (margins + _DRIFT * np.asarray(unseen))
        corners = centres + (found.corners - centres) * growth.reshape(-1, 1, 1)
        return Covers(found, corners, odds < 1, np.asarray(_within(found, keep).any(1)))

    def preview(
        self, values: np.ndarray, size: tuple[int, int], found: Detections, added: np.ndarray, kept: np.ndarray
    ) -> None:
        """Cover, in place, a version of any size of a picture that has been searched already."""
        self._apply(_Plan(self.covers(found, kept), added, kept, size), values, 0)

    def file(
        self,
        source: StrPath | bytes,
        name: str,
        target: Path,
        added: Regions,
        kept: Regions,
        threads: int | None = None,
        progress: bool = False,
    ) -> Counts:
        if is_video_name(target) or (is_piped(target) and is_video_name(name)):
            return self._video(source, name, target, added, kept, threads or cores(), progress)
        document = read_document(source, name)
        counts = self.pages(document.pages, added, kept, threads, name)
        document.save(target)
        return counts

    def pages(
        self, pages: list[Page], added: Regions, kept: Regions, threads: int | None, name: str = "the picture"
    ) -> Counts:
        """Cover the pages in place. The frames of an animation are tracked like a video's."""
        tally = Tally()
        if len(pages) > 1 and any(page.milliseconds for page in pages):
            times = np.cumsum([0] + [page.milliseconds / 1000 or 10 * _MAX_GAP for page in pages[:-1]]).tolist()
            sizes = [(page.values.shape[1], page.values.shape[0]) for page in pages]
            found = (self._searched(*page.views(), threads=threads) for page in pages)
            plans = list(self._tracked(zip(times, sizes, found, strict=True), added, kept, tally, name))
        else:
            if len(pages) == 1:  # a still may bear the number of the frame that it was taken from
                added, kept = (Regions.of(each.xyxy, name) for each in (added, kept))
            _check_frames(added, kept, range(1, len(pages) + 1), name)
            plans = []
            for number, page in enumerate(pages, 1):
                regions = kept.on(number, unnumbered=number == 1)
                covers = self.covers(self.find(*page.views(), threads=threads), regions)
                plans.append(_Plan(covers, added.on(number, unnumbered=True), regions, page.values.shape[1::-1]))
                tally.note([(number, row) for row in range(len(covers.kept))], covers)
        for page, plan in zip(pages, plans, strict=True):
            self._apply(plan, page.values, page.blacks)
        return tally.counts(added)

    def _video(
        self,
        source: StrPath | bytes,
        name: str,
        target: Path,
        added: Regions,
        kept: Regions,
        threads: int,
        progress: bool,
    ) -> Counts:
        check_video_extra(name)
        from gradet.video.reading import open_video
        from gradet.video.writing import planes, rewrite

        def find(pixels: np.ndarray) -> tuple[Detections, Image.Image]:
            return self._searched(read_image(pixels))

        tally = Tally()
        with (
            open_video(source, name, threads) as ahead,
            open_video(source, name, threads) as video,
            closing(search_frames(ahead, lambda size: repeat(find), progress)) as frames,
            closing(rewrite(video, target)) as canvases,
        ):
            for plan, canvas in zip(self._tracked(frames, added, kept, tally, name), canvases, strict=True):
                for plane, black in planes(video, canvas):
                    self._apply(plan, plane, black)
        return tally.counts(added)

    def live(
        self, source: Live, delay: float, threads: int, tally: Tally
    ) -> Generator[tuple[LiveFrame, Covers, np.ndarray]]:
        """Each frame, covered, with its covers and their tracks. Only a frame that was searched whole gets this far."""

        def plans(frames: Iterable[LiveFrame]) -> Iterator[_Plan]:
            found = (
                (each.time, each.size, self._searched(read_image(each.pixels), threads=threads)) for each in frames
            )
            return self._tracked(found, Regions(), Regions(), tally, source.name, delay)

        with closing(source.tracked(threads, plans)) as planned:
            for frame, plan in planned:
                self._apply(plan, frame.pixels, 0)
                yield frame, plan.covers, plan.tracks

    def _searched(self, *views: np.ndarray, threads: int | None = 1) -> tuple[Detections, Image.Image]:
        """A frame's candidates, and the picture to follow them in."""
        return self.search(*views, threads=threads), Image.fromarray(views[0]).convert("L")

    def _tracked(
        self, frames: Frames, added: Regions, kept: Regions, tally: Tally, name: str, delay: float = np.inf
    ) -> Iterator[_Plan]:
        follower = Follower()

        def shown() -> Iterator[tuple[float, tuple[int, int], Detections]]:
            for time, size, (found, grey) in frames:
                follower.show(grey)
                yield time, size, found

        results: Iterable[FrameResult] = track(shown(), _MAX_GAP, _HOLD, self.search.evidence, follower.follow, delay)
        spared: dict[int, list[int]] = {}  # by shot, since across a cut a track may pass to someone else
        if len(kept.xyxy):  # a box late in the video keeps the start of its track too
            results = list(results)
            for number, own_tracks in self._kept_tracks(results, kept):
                spared.setdefault(bisect(follower.cuts, number), []).extend(own_tracks)
        best: dict[int, float] = {}
        number = -1
        for number, _, width, height, found, tracks, unseen, _ in results:
            for each, odds in zip(tracks.tolist(), self.search.odds(found), strict=True):
                best[each] = max(odds, best.get(each, 0))
            regions = kept.on(number, unnumbered=False)
            covers = self.covers(found, regions, np.array([best[each] for each in tracks.tolist()]), unseen)
            own = np.isin(tracks, spared.get(bisect(follower.cuts, number), []))
            regions = np.vstack([regions, found.bounds[own & (unseen == 0)]])
            # What is doubtful on a kept object is a part of it. What is sure may be someone who passes behind.
            covers = covers._replace(kept=covers.kept | own | (covers.doubtful & _within(found, regions).any(1)))
            tally.note(tracks.tolist(), covers)
            yield _Plan(covers, added.on(number, unnumbered=True), regions, (width, height), tracks)
        _check_frames(added, kept, range(number + 1), name)

    def _kept_tracks(self, results: list[FrameResult], kept: Regions) -> Iterator[tuple[int, list[int]]]:
        """Each box's frame, and the tracks in it there. By default, the first frame with a sure object in it."""
        for box, number in zip(*kept, strict=True):
            for result in results if number == NO_FRAME else results[number : number + 1]:
                inside = _within(result.detections, box[None])[:, 0]
                if number == NO_FRAME:
                    inside &= ~result.filled & (self.search.odds(result.detections) >= 1)
                if inside.any():
                    yield result.frame, result.tracks[inside].tolist()
                    break

    def _apply(self, plan: _Plan, values: np.ndarray, black: ArrayLike) -> None:
        """Cover a picture, or one of its planes, which may have fewer samples."""
        scale, covers, spared = np.divide(values.shape[1::-1], plan.size), plan.covers, None
        if len(plan.kept):
            spared = np.zeros(values.shape[:2], bool)
            cover(spared, xyxy_to_corners(plan.kept) * scale, "fill", True, rounded=False)
            cover(spared, covers.detections.corners[~covers.kept & ~covers.doubtful] * scale, "fill", False)
        cover(values, covers.corners[~covers.kept] * scale, self.style, black, spared=spared)
        cover(values, xyxy_to_corners(plan.added) * scale, self.style, black, rounded=False)


class Tally:
    """Counts each object once, however many frames show it."""

    def __init__(self) -> None:
        self._sure: set[object] = set()
        self._covered: set[object] = set()

    def note(self, objects: Sequence[object], covers: Covers) -> None:
        self._sure.update(each for each, doubtful in zip(objects, covers.doubtful, strict=True) if not doubtful)
        self._covered.update(each for each, kept in zip(objects, covers.kept, strict=True) if not kept)

    def counts(self, added: Regions) -> Counts:
        sure, covered = self._sure, self._covered
        return len(sure & covered), len(covered - sure), len(added.xyxy), len(sure - covered)


def _within(found: Detections, regions: np.ndarray) -> np.ndarray:
    """(N, M) whether each object lies mostly in each region."""
    return overlap(found.xyxy[:, None], regions, regions=True) > 0.5


def _check_frames(added: Regions, kept: Regions, numbers: range, name: str) -> None:
    for number in np.concatenate([added.frames, kept.frames]).tolist():
        if number != NO_FRAME and number not in numbers:
            raise GradetError(
                f"{name}: a box lies on frame or page {number}, but they run from {numbers.start} to {numbers.stop - 1}"
            )
