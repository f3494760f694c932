"""Detection on many files."""

import base64
import gzip
import io
import itertools
import json
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO, get_args

from gradet.detections import Detections, describe
from gradet.errors import GradetError
from gradet.files import UNFINISHED, StrPath, as_paths, check_distinct, identity, is_stream
from gradet.images.finding import is_image_name, is_media_name, is_video_name
from gradet.images.pages import page_writer, read_pages
from gradet.images.writing import viewable_name, write_image
from gradet.tasks.batch.inputs import Input, Inputs
from gradet.tasks.batch.journal import Run, journalled
from gradet.tasks.batch.manifest import input_digest
from gradet.tasks.batch.outputs import Outputs, Staging, output_file, output_folder
from gradet.tasks.batch.runner import Outcome, run_batch
from gradet.tasks.batch.urls import without_secrets
from gradet.tasks.batch.writers import FOLDER_FORMATS, LABEL_FORMATS, Format, Record, write_records
from gradet.tasks.live import TIMEOUT, Live, held, live_target, sole_live, sole_video
from gradet.tasks.options import batch_options, fingerprint, search_options
from gradet.video.tracking import FrameResult

if TYPE_CHECKING:
    from gradet.detector import Detector, Effort

Result = tuple[Input, Record, str]  # with the input's digest, if the record is to go into a file


class FileResult(NamedTuple):
    """The detections in one picture, or the reason why its file could not be read.

    Attributes:
        page: in a TIFF of several pages, the page's number from 1.
    """

    file: str
    width: int = 0
    height: int = 0
    detections: Detections | None = None
    error: str | None = None
    page: int | None = None


@dataclass
class Summary:
    """Counts for a whole batch, and the label files that were left alone because they are the user's."""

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
    """Yield a result for each picture or page, in a stable order. The search options are those of `Detector.detect`.

    Args:
        sources: files, folders, globs and URLs.
        executor: where the work goes. By default, threads.
        workers: how many files are worked on at once. By default, one a core.
    """
    inputs, options = Inputs(sources), search_options(min_size, max_size, threshold, effort, rotation, threads)
    job = _Detect(detector, batch_options(detector, inputs, options))
    outcomes = run_batch(job.results, inputs, executor, workers)
    return (result for item, pages, error in outcomes for result in pages or [FileResult(item.file, error=error)])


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
    changes_only: bool = False,
    timeout: float = TIMEOUT,
    overwrite: bool = False,
    executor: Executor | str | None = None,
    workers: int | None = None,
    resume: bool = False,
    progress: bool = False,
    on_error: Callable[[str], None] | None = None,
) -> Summary:
    """Detect in every picture and video, and write the results. The search options are those of `Detector.detect`.

    Args:
        sources: files, folders, globs and URLs, or one live source.
        output: a file, or a folder for "yolo" and "labelme". By default, stdout. Unless the source is live, a file
            appears only when whole.
        format: by default "jsonl", or "csv" for an output that ends in `.csv`.
        draw: a folder for annotated copies, or "-" for one video's on stdout. For a live source, also a video's name.
        changes_only: whether to search a video only where it changes, as for `detect_video`.
        timeout: for how many seconds a camera or stream may send no picture.
        overwrite: whether to replace files that are not this job's own, unchanged output from the same input.
        executor: where the work goes: an `Executor`, a Dask scheduler's address, or "processes", which large batches
            then use. By default, threads.
        workers: how many files are worked on at once. By default, one a core.
        resume: whether to finish an interrupted run that had the same output.
        progress: whether to show a bar on stderr.
        on_error: called with the message of each file that fails, as it fails.
    """
    sources, run = as_paths(sources), Run(executor, workers, resume, progress, on_error)
    path = None if output is None or str(output) == "-" else Path(output)
    format = format or ("csv" if path and path.suffix.lower() == ".csv" else "jsonl")
    if (live := sole_live(sources, timeout, run)) or str(draw) == "-":
        options = search_options(min_size, max_size, threshold, effort, rotation, threads or workers)
        options |= {"changes_only": changes_only, "overwrite": overwrite}
        return _write_stream(detector, live or sole_video(sources), path, format, draw, options, run)
    inputs = Inputs(sources, is_image_name if format in LABEL_FORMATS else is_media_name, [draw, output])
    threads = threads or (workers if len(inputs) == 1 else None)
    options = batch_options(detector, inputs, search_options(min_size, max_size, threshold, effort, rotation, threads))
    if draw:
        inputs.protect(Path(draw, viewable_name(item.name)) for item in inputs if not item.fault)
    journal, summary = _journal_for(path, format, inputs), Summary()
    settings = ["detect", fingerprint(detector), options | {"threads": None}] if journal or draw else []
    settings += ["changes only"] if settings and changes_only else []
    with ExitStack() as stack:
        drawings, labels = _hold(stack, [draw, path if format in FOLDER_FORMATS else None], settings, overwrite)
        for item in inputs:
            if drawings and not item.fault:
                drawings.check(drawings.folder / viewable_name(item.name), item.digests(), item)
        write: Callable[[Iterable[Result]], None]
        if labels:
            write = _label_writer(labels, format, inputs, detector, summary, run)
        else:
            file = stack.enter_context(output_file(path, [settings, format], overwrite)) if path and journal else None
            write = _file_writer(file, path, format, inputs, detector)
        video = None if format in LABEL_FORMATS else run.video_options(inputs)
        staging = drawings.staging if drawings else None
        job = _Detect(detector, options, staging, video, bool(journal or run.remote), bool(settings), changes_only)
        commit = partial(_commit_drawing, drawings) if drawings else None
        resumable = [settings, format in LABEL_FORMATS, draw and Path(draw).absolute()]
        with journalled(job.record, inputs, run, journal, resumable, commit) as outcomes:
            write(_results(outcomes, summary, run))
    return summary


def _write_stream(
    detector: "Detector",
    source: Live | str,
    path: Path | None,
    format: Format,
    draw: StrPath | None,
    options: dict[str, Any],
    run: Run,
) -> Summary:
    """Write one video's results frame by frame, in place. They are dropped if its drawing takes stdout from them."""
    from gradet.tasks.video import detect_video

    name, live = (source.name, True) if isinstance(source, Live) else (without_secrets(source), False)
    if format not in set(get_args(Format)) - set(LABEL_FORMATS):
        raise GradetError(f"{name} is a video, but labels are for pictures; use the format jsonl, csv or counts")
    if path:
        check_distinct(source, path)
        _check_results_name(path, format)
    item, summary, interrupts = Input(name, name, "video.mkv"), Summary(files=1), []
    target = live_target(draw, source) if draw and isinstance(source, Live) else draw

    def records() -> Generator[Record, None, None]:
        with closing(detect_video(detector, source, draw=target, **options)) as results:
            for result in results:
                record = _frame_record(result, detector, options) | ({"dropped": result.dropped} if live else {})
                summary.detections += len(result.detections)
                yield record

    def flushed(records: Iterable[Record]) -> Iterator[tuple[Input, Record]]:
        try:
            for record in records:
                summary.failed += "error" in record
                yield item, {"file": name} | record
                file.flush()
        except KeyboardInterrupt as interrupt:  # the usual end of a camera's counts
            interrupts.append(interrupt)

    with ExitStack() as stack:
        if path:
            stack.enter_context(held(path, options["overwrite"]))
        rest = stack.enter_context(closing(records()))
        first = list(itertools.islice(rest, 1))  # a source that cannot be opened replaces nothing
        file: TextIO = sys.stdout
        if path or str(draw) == "-":
            file = stack.enter_context((path or Path(os.devnull)).open("w", encoding="utf-8", errors="surrogateescape"))
        lines = flushed(_unpack(itertools.chain(first, rest), run))
        write_records(lines, format, file, None, [item], detector.classes, detector.keypoint_names)
    if interrupts:
        raise interrupts[0]
    return summary


def _check_results_name(path: Path, format: Format) -> None:
    if path.is_dir():
        raise GradetError(f"{path} is a folder, but {format} results are one file; name that with --output")
    if is_media_name(path) or path.suffix == ".gradet":
        raise GradetError(
            f"{path} is the name of a picture, video or model, but --output is for {format}; see also --draw"
        )


def _journal_for(path: Path | None, format: Format, inputs: Inputs) -> Path | None:
    """The place for an output's journal. An output that is unfit whatever it holds now is refused."""
    if format not in get_args(Format):
        raise GradetError(f"the format is one of {', '.join(get_args(Format))}, not {format!r}")
    if format in FOLDER_FORMATS:
        if path is None or inputs.remote:
            raise GradetError(f"{format} labels are a file for each local picture; name a folder with --output")
        inputs.protect(path / f"{inputs.stem(item)}.json" for item in inputs if not item.fault)
        return path / UNFINISHED
    if path is None or is_stream(path):
        return None
    inputs.protect([path])
    _check_results_name(path, format)
    return path.with_name(f"{path.name}.partial")


def _hold(stack: ExitStack, folders: list[StrPath | None], settings: object, overwrite: bool) -> list[Outputs | None]:
    """Each folder once, and in a fixed order, so that no run waits for itself or for one that waits for it."""
    held: dict[object, Outputs] = {}
    for folder in sorted((Path(folder) for folder in folders if folder), key=Path.resolve):
        if identity(folder) not in held:
            outputs = stack.enter_context(output_folder(folder, settings, overwrite, "draw"))
            held[identity(folder)] = outputs
    return [held[identity(folder)] if folder else None for folder in folders]


def _label_writer(
    outputs: Outputs, format: Format, inputs: Inputs, detector: "Detector", summary: Summary, run: Run
) -> Callable[[Iterable[Result]], None]:
    """Check a folder of labels, and return the function that writes it."""
    from gradet.tasks.batch.label_folder import LabelWriter

    def fail(error: str) -> None:
        summary.failed += 1
        if run.on_error:
            run.on_error(error)

    writer = LabelWriter(outputs, format, inputs, detector.classes)
    writer.check()
    summary.kept = writer.kept
    return partial(writer.write_all, on_error=fail)


def _file_writer(
    outputs: Outputs | None, path: Path | None, format: Format, inputs: Inputs, detector: "Detector"
) -> Callable[[Iterable[Result]], None]:
    """Check a file of results, and return the function that writes it. Without `outputs` it is a stream, or stdout."""
    if outputs and path and len(inputs.faults) < len(inputs):
        try:
            outputs.check(path, (digest for item in inputs for digest in item.digests()))
        except GradetError as error:
            for fault in inputs.faults[:1]:  # a likely cause
                error.add_note(fault)
            raise

    def write(results: Iterable[Result]) -> None:
        digests = set()

        def records() -> Iterator[tuple[Input, Record]]:
            for item, record, digest in results:
                digests.update([digest] if digest else [])
                yield item, record

        staged = outputs.staging.path(path) if outputs and path else path
        # A file's name need not be valid text; its bytes pass through unchanged.
        with (
            staged.open("w", encoding="utf-8", errors="surrogateescape") if staged else nullcontext(sys.stdout) as file
        ):
            write_records(
                records(), format, file, path and path.parent, inputs, detector.classes, detector.keypoint_names
            )
        if outputs and path and staged and digests:
            outputs.commit(staged, path, digests)

    return write


def _commit_drawing(outputs: Outputs, item: Input, value: Record) -> Record:
    staged, target = outputs.staging.folder / value.pop("drawing"), outputs.folder / viewable_name(item.name)

    def then_commit(records: Iterator[Record]) -> Iterator[Record]:
        yield from records
        outputs.commit(staged, target, [value["digest"]], item)

    if isinstance(value["records"], Iterator):  # a video, which is drawn as its records are read
        return value | {"records": then_commit(value["records"])}
    outputs.commit(staged, target, [value["digest"]], item)
    return value


@dataclass(frozen=True)
class _Detect:
    detector: "Detector"
    options: dict[str, Any]
    draw: Staging | None = None
    video: dict[str, Any] | None = None  # None where the format is labels, which are for single pictures
    packed: bool = False
    recorded: bool = False
    changes_only: bool = False

    def results(self, item: Input) -> list[FileResult]:
        return [
            FileResult(
                item.file, pixels.shape[1], pixels.shape[0], self.detector.detect(pixels, **self.options), page=page
            )
            for page, pixels in read_pages(item.source(), item.file)
        ]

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
            yield _frame_record(result, self.detector, self.options)


def _rows(found: Detections, detector: "Detector", options: dict[str, Any]) -> list[Record]:
    return describe(found, detector.keypoint_names, angles=bool(options.get("rotation")))


def _frame_record(result: FrameResult, detector: "Detector", options: dict[str, Any]) -> Record:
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


def _unpack(records: Iterable[Record] | str, run: Run) -> Iterator[Record]:
    if isinstance(records, str):
        records = map(json.loads, gzip.GzipFile(fileobj=io.BytesIO(base64.b64decode(records))))
    try:
        yield from records
    except GradetError as error:  # from a video that is only now being read
        if run.on_error:
            run.on_error(str(error))
        yield {"error": str(error)}


def _results(outcomes: Iterable[Outcome], summary: Summary, run: Run) -> Iterator[Result]:
    for item, value, error in outcomes:
        summary.files += 1
        for record in _unpack(value["records"] if value else [{"error": error}], run):
            summary.failed += "error" in record
            summary.detections += len(record.get("detections", ()))
            yield item, {"file": item.file} | record, value["digest"] if value else ""
