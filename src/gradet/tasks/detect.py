"""Detection on many files."""

from __future__ import annotations  # or `inspect.signature` fails on the types that are imported only for checking

import itertools
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO, get_args

from gradet.detections import Detections
from gradet.errors import GradetError
from gradet.files import UNFINISHED, StrPath, as_paths, check_distinct, identity, is_stream
from gradet.images.finding import is_image_name, is_media_name
from gradet.images.pages import read_pages
from gradet.images.writing import viewable_name
from gradet.tasks.batch.inputs import Input, Inputs
from gradet.tasks.batch.journal import Run, journalled
from gradet.tasks.batch.outputs import Outputs, output_file, output_folder
from gradet.tasks.batch.runner import Outcome, run_batch
from gradet.tasks.batch.urls import without_secrets
from gradet.tasks.batch.writers import FOLDER_FORMATS, LABEL_FORMATS, Format, Record, write_records
from gradet.tasks.live import TIMEOUT, Live, held, live_target, sole_live, sole_video
from gradet.tasks.options import batch_options, fingerprint, search_options
from gradet.tasks.records import DetectJob, frame_record, unpack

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
    detector: Detector,
    sources: StrPath | Iterable[StrPath],
    *,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: Effort = "best",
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
    job = partial(_file_results, detector, batch_options(detector, inputs, options))
    outcomes = run_batch(job, inputs, executor, workers)
    return (result for item, pages, error in outcomes for result in pages or [FileResult(item.file, error=error)])


def _file_results(detector: Detector, options: dict[str, Any], item: Input) -> list[FileResult]:
    return [
        FileResult(item.file, pixels.shape[1], pixels.shape[0], detector.detect(pixels, **options), page=page)
        for page, pixels in read_pages(item.source(), item.file)
    ]


def write_detections(
    detector: Detector,
    sources: StrPath | Iterable[StrPath],
    output: StrPath | None = None,
    *,
    format: Format | None = None,
    draw: StrPath | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    threshold: float | None = None,
    effort: Effort = "best",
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
        job = DetectJob(detector, options, staging, video, bool(journal or run.remote), bool(settings), changes_only)
        commit = partial(_commit_drawing, drawings) if drawings else None
        resumable = [settings, format in LABEL_FORMATS, draw and Path(draw).absolute()]
        with journalled(job.record, inputs, run, journal, resumable, commit) as outcomes:
            write(_results(outcomes, summary, run))
    return summary


def _write_stream(
    detector: Detector,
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

    def records() -> Generator[Record]:
        with closing(detect_video(detector, source, draw=target, **options)) as results:
            for result in results:
                record = frame_record(result, detector, options) | ({"dropped": result.dropped} if live else {})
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
        lines = flushed(unpack(itertools.chain(first, rest), run))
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
    outputs: Outputs, format: Format, inputs: Inputs, detector: Detector, summary: Summary, run: Run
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
    outputs: Outputs | None, path: Path | None, format: Format, inputs: Inputs, detector: Detector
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


def _results(outcomes: Iterable[Outcome], summary: Summary, run: Run) -> Iterator[Result]:
    for item, value, error in outcomes:
        summary.files += 1
        for record in unpack(value["records"] if value else [{"error": error}], run):
            summary.failed += "error" in record
            summary.detections += len(record.get("detections", ()))
            yield item, {"file": item.file} | record, value["digest"] if value else ""
