"""From one input to the records of its detections, for each page or frame."""

import base64
import gzip
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradet.detections import Detections, describe
from gradet.errors import GradetError
from gradet.files import StrPath
from gradet.images.finding import is_video_name
from gradet.images.pages import page_writer, read_pages
from gradet.images.writing import viewable_name, write_image
from gradet.tasks.batch.inputs import Input
from gradet.tasks.batch.journal import Run
from gradet.tasks.batch.manifest import input_digest
from gradet.tasks.batch.outputs import Staging
from gradet.tasks.batch.writers import Record
from gradet.video.tracking import FrameResult

if TYPE_CHECKING:
    from gradet.detector import Detector


@dataclass(frozen=True)
class DetectJob:
    """What a worker does with one input. `packed` records can go into a journal or across a cluster."""

    detector: Detector
    options: dict[str, Any]
    draw: Staging | None = None
    video: dict[str, Any] | None = None  # None where the format is labels, which are for single pictures
    packed: bool = False
    recorded: bool = False
    changes_only: bool = False

    def record(self, item: Input) -> Record:
        """A record for each page or frame, the input's digest, and the name under which its drawing is staged."""
        source, drawing = item.source(), self.draw.path(viewable_name(item.name)) if self.draw else None
        records: Iterable[Record] | str
        if not is_video_name(item.name):
            records = list(self._pages(item, source, drawing))
        elif self.video is None:
            raise GradetError(f"{item.file} is a video, but labels are for pictures; use the format jsonl or csv")
        else:
            frames = self._frames(item, source, drawing)
            records = _pack(frames) if self.packed else frames
        value = {"records": records, "digest": input_digest(source) if self.recorded else ""}
        return value | {"drawing": drawing.name} if drawing else value

    def _pages(self, item: Input, source: StrPath | bytes, drawing: Path | None) -> Iterator[Record]:
        with ExitStack() as stack:
            for page, pixels in read_pages(source, item.file):
                if page and self.video is None:
                    raise GradetError(
                        f"{item.file} has several pages, but labels are for single pictures; use jsonl or csv"
                    )
                found = self.detector.detect(pixels, **self.options)
                if drawing:
                    if page in (None, 1):
                        add = stack.enter_context(page_writer(drawing)) if page else partial(write_image, path=drawing)
                    add(found.draw(pixels))
                size = {"width": pixels.shape[1], "height": pixels.shape[0]}
                yield (
                    ({"page": page} if page else {}) | size | {"detections": _rows(found, self.detector, self.options)}
                )

    def _frames(self, item: Input, source: StrPath | bytes, drawing: Path | None) -> Iterator[Record]:
        from gradet.tasks.video import FrameSearch, track_video

        assert self.video
        search = FrameSearch(self.detector, self.options, self.changes_only)
        for result in track_video(search, source, item.file, drawing, **self.video):
            yield frame_record(result, self.detector, self.options)


def _rows(found: Detections, detector: Detector, options: dict[str, Any]) -> list[Record]:
    return describe(found, detector.keypoint_names, angles=bool(options.get("rotation")))


def frame_record(result: FrameResult, detector: Detector, options: dict[str, Any]) -> Record:
    rows = _rows(result.detections, detector, options)
    for row, track, filled in zip(rows, result.tracks.tolist(), result.filled.tolist(), strict=True):
        row |= {"track": track, "filled": filled}
    size = {"width": result.width, "height": result.height}
    return {"frame": result.frame, "time": round(result.time, 6), **size, "detections": rows}


def _pack(frames: Iterable[Record]) -> str:
    """A video's records as one JSON value for a journal or a cluster, in a small part of their memory."""
    with gzip.open(buffer := io.BytesIO(), "wt") as file:
        file.writelines(json.dumps(frame) + "\n" for frame in frames)
    return base64.b64encode(buffer.getbuffer()).decode()


def unpack(records: Iterable[Record] | str, run: Run) -> Iterator[Record]:
    """A job's records, packed or not. A video that fails midway ends in a record of the error."""
    if isinstance(records, str):
        records = map(json.loads, gzip.GzipFile(fileobj=io.BytesIO(base64.b64decode(records))))
    try:
        yield from records
    except GradetError as error:  # from a video that is only now being read
        if run.on_error:
            run.on_error(str(error))
        yield {"error": str(error)}
