"""Detection on many files."""

import base64
import gzip
import hashlib
import io
import json
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np

from gradet.detections import Detections
from gradet.errors import GradetError
from gradet.files import UNFINISHED, StrPath, check_writable, is_stream
from gradet.images import read_image
from gradet.images.finding import is_image_name, is_media_name, is_video_name
from gradet.images.writing import viewable_name, write_image
from gradet.tasks.batch.inputs import Input, Inputs, make_output_folder, output_path
from gradet.tasks.batch.journal import Run, journalled
from gradet.tasks.batch.manifest import claim
from gradet.tasks.batch.runner import Outcome, run_batch
from gradet.tasks.batch.writers import FOLDER_FORMATS, LABEL_FORMATS, Format, Record, describe, write_records

if TYPE_CHECKING:
    from gradet.detector import Detector, Effort


class FileResult(NamedTuple):
    """The detections in one file, or the reason why it could not be read."""

    file: str
    width: int = 0
    height: int = 0
    detections: Detections | None = None
    error: str | None = None


@dataclass
class Summary:
    """Counts for a whole batch, and the label files that were left alone because someone had written them."""

    files: int = 0
    failed: int = 0
    detections: int = 0
    kept: list[Path] = field(default_factory=list)


def detect_files(
    detector: "Detector",
    sources: StrPath | Iterable[StrPath],
    *,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: "Effort" = "best",
    rotation: float = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
) -> Iterator[FileResult]:
    """Yield a result for each picture, in a stable order. The search options are those of `Detector.detect`.

    Args:
        sources: files, folders, globs and URLs.
        executor: where the work goes. By default, threads.
        workers: how many files are worked on at once. By default, one a core.
    """
    inputs, options = Inputs(sources), search_options(min_size, max_size, threshold, effort, rotation, threads)
    job = _Detect(detector, batch_options(detector, inputs, options))
    outcomes = run_batch(job.result, inputs, executor, workers)
    return (value or FileResult(item.file, error=error) for item, value, error in outcomes)


def write_detections(
    detector: "Detector",
    sources: StrPath | Iterable[StrPath],
    output: StrPath | None = None,
    *,
    format: Format | None = None,
    draw: StrPath | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: "Effort" = "best",
    rotation: float = 0,
    threads: int | None = None,
    executor: Executor | str | None = None,
    workers: int | None = None,
    resume: bool = False,
    progress: bool = False,
    on_error: Callable[[str], None] | None = None,
) -> Summary:
    """Detect in every picture and video, and write the results. The search options are those of `Detector.detect`.

    Args:
        sources: files, folders, globs and URLs.
        output: a file, which appears only when whole, or a folder for "yolo" and "labelme". By default, stdout.
        format: by default "jsonl", or "csv" for an output that ends in `.csv`.
        draw: a folder for annotated copies.
        executor: where the work goes: an `Executor`, a Dask scheduler's address, or "processes", which large batches
            then use. By default, threads.
        workers: how many files are worked on at once. By default, one a core.
        resume: whether to finish an interrupted run that had the same output.
        progress: whether to show a bar on stderr.
        on_error: called with the message of each file that fails, as it fails.
    """
    inputs = Inputs(sources, is_image_name if format in LABEL_FORMATS else is_media_name, [draw, output])
    run = Run(executor, workers, resume, progress, on_error)
    threads = threads or (workers if len(inputs) == 1 else None)
    options = search_options(min_size, max_size, threshold, effort, rotation, threads)
    path = None if output is None or str(output) == "-" else Path(output)
    format = format or ("csv" if path and path.suffix.lower() == ".csv" else "jsonl")
    options = batch_options(detector, inputs, options)
    if draw:
        inputs.protect(Path(draw, viewable_name(item.name)) for item in inputs if not item.fault)
    journal = _prepare_output(path, format, inputs, detector)
    video = None if format in LABEL_FORMATS else run.video_options(inputs)
    job = _Detect(detector, options, make_output_folder(draw) if draw else None, video, bool(journal or run.remote))
    if job.draw:
        claim(job.draw, "draw", ((viewable_name(item.name), item) for item in inputs))
    settings = journal and ["detect", fingerprint(detector), options | {"threads": None}, job.draw]
    summary = Summary()
    with journalled(job.record, inputs, run, journal, settings) as outcomes:
        records = _records(outcomes, summary, run)
        summary.kept = write_records(records, format, path, inputs, detector.classes, detector.keypoint_names)
    return summary


def search_options(
    min_size: float | None,
    max_size: float | None,
    threshold: float | None,
    effort: "Effort",
    rotation: float,
    threads: int | None,
) -> dict[str, Any]:
    """The options for `Detector.detect` that are not at their defaults, so that one search is always written alike."""
    options = {"min_size": min_size, "max_size": max_size, "threshold": threshold, "threads": threads}
    others = {"effort": None if effort == "best" else effort, "rotation": rotation or None}
    return {name: value for name, value in (options | others).items() if value is not None}


def batch_options(detector: "Detector", inputs: Inputs, options: dict[str, Any]) -> dict[str, Any]:
    """Options for `Detector.detect` in a batch, which spends its cores on files and not within one.

    They are tried once here, so that a bad one fails once and the kernels are loaded before workers start.
    """
    if len(inputs) < 2:
        return options
    options = {"threads": 1} | options
    detector.detect(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8), **options)
    return options


def fingerprint(detector: "Detector") -> str:
    """The same for equal models, in any process."""
    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.fast = True  # without the memo, the bytes depend on values alone and not on which objects are shared
    pickler.dump(detector)
    return hashlib.sha256(buffer.getbuffer()).hexdigest()


@dataclass(frozen=True)
class _Detect:
    detector: "Detector"
    options: dict[str, Any]
    draw: Path | None = None
    video: dict[str, Any] | None = None
    packed: bool = False

    def result(self, item: Input) -> FileResult:
        pixels = read_image(item.source(), item.file)
        found = self.detector.detect(pixels, **self.options)
        if self.draw:
            write_image(found.draw(pixels), output_path(self.draw, viewable_name(item.name)))
        return FileResult(item.file, pixels.shape[1], pixels.shape[0], found)

    def record(self, item: Input) -> Record:
        if is_video_name(item.name):
            if self.video is None:
                raise GradetError(f"{item.file} is a video, but labels are for pictures; use the format jsonl or csv")
            return {"frames": _pack(self._frames(item)) if self.packed else self._frames(item)}
        _, width, height, found, _ = self.result(item)
        assert found is not None
        return {"width": width, "height": height, "detections": self._rows(found)}

    def _rows(self, found: Detections) -> list[Record]:
        return describe(found, self.detector.keypoint_names, angles=bool(self.options.get("rotation")))

    def _frames(self, item: Input) -> Iterator[Record]:
        from gradet.tasks.video import detect_video

        draw = self.draw and output_path(self.draw, viewable_name(item.name))
        options = self.options | (self.video or {})
        for result in detect_video(self.detector, item.source(), draw=draw, name=item.file, **options):
            rows = self._rows(result.detections)
            for row, track, filled in zip(rows, result.tracks.tolist(), result.filled.tolist(), strict=True):
                row |= {"track": track, "filled": filled}
            size = {"width": result.width, "height": result.height}
            yield {"frame": result.frame, "time": round(result.time, 6), **size, "detections": rows}


def _pack(frames: Iterable[Record]) -> str:
    """A video's records as one JSON value for a journal or a cluster, in a small part of their memory."""
    with gzip.open(buffer := io.BytesIO(), "wt") as file:
        file.writelines(json.dumps(frame) + "\n" for frame in frames)
    return base64.b64encode(buffer.getbuffer()).decode()


def _unpack(value: Record, run: Run) -> Iterator[Record]:
    frames = value.get("frames", [value])
    if isinstance(frames, str):
        frames = map(json.loads, gzip.GzipFile(fileobj=io.BytesIO(base64.b64decode(frames))))
    try:
        yield from frames
    except GradetError as error:  # from a video that is only now being read
        if run.on_error:
            run.on_error(str(error))
        yield {"error": str(error)}


def _records(outcomes: Iterable[Outcome], summary: Summary, run: Run) -> Iterator[tuple[Input, Record]]:
    for item, value, error in outcomes:
        summary.files += 1
        for record in _unpack(value or {"error": error}, run):
            summary.failed += "error" in record
            summary.detections += len(record.get("detections", ()))
            yield item, {"file": item.file} | record


def _prepare_output(path: Path | None, format: Format, inputs: Inputs, detector: "Detector") -> Path | None:
    """Refuse an unfit output before the work and not after it. Returns the place for its journal."""
    if format not in get_args(Format):
        raise GradetError(f"the format is one of {', '.join(get_args(Format))}, not {format!r}")
    if format in FOLDER_FORMATS:
        if path is None or inputs.remote:
            raise GradetError(f"{format} labels are a file for each local picture; name a folder with --output")
        inputs.protect(path / f"{inputs.stem(item)}.json" for item in inputs if not item.fault)
        if format == "yolo":
            from gradet.labels import yolo

            yolo.numbering(path, detector.classes)
        folder = make_output_folder(path)
        if format == "labelme":
            claim(folder, format, ((f"{inputs.stem(item)}.json", item) for item in inputs), strangers=True)
        return folder / UNFINISHED
    if path is None or is_stream(path):
        return None
    if path.is_dir():
        raise GradetError(f"{path} is a folder, but {format} results are one file; name that with --output")
    inputs.protect([path])
    check_writable(path)
    if is_media_name(path) or path.suffix == ".gradet":
        raise GradetError(
            f"{path} is the name of a picture, video or model, but --output is for {format}; see also --draw"
        )
    return path.with_name(f"{path.name}.partial")
