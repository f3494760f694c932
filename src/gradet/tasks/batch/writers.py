"""Detections as records, and records as JSON lines, CSV or labels."""

import csv
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TextIO

from gradet.detections import Detections, rounded
from gradet.images.finding import is_video_name
from gradet.images.pages import may_have_pages
from gradet.tasks.batch.inputs import Input
from gradet.tasks.batch.urls import is_url

if TYPE_CHECKING:
    from gradet.labels.entries import Entry

Format = Literal["jsonl", "csv", "counts", "coco", "yolo", "labelme"]
Record = dict[str, Any]  # one line of the JSON output

FOLDER_FORMATS = ("yolo", "labelme")
LABEL_FORMATS = ("coco", *FOLDER_FORMATS)
_VIDEO_COLUMNS = ["frame", "time", "track", "filled"]
_CSV_COLUMNS = ["file", "width", "height", "label", "score", "xmin", "ymin", "xmax", "ymax", "angle"]


def write_records(
    records: Iterable[tuple[Input, Record]],
    format: Format,
    file: TextIO,
    folder: Path | None,
    inputs: Iterable[Input],
    classes: Sequence[str],
    keypoint_names: Sequence[str],
) -> None:
    """Write a format that is one file. `folder` is where that is to lie, or None for stdout."""
    if format == "jsonl":
        for _, record in records:
            print(json.dumps(record), file=file, flush=folder is None)
    elif format == "csv":
        videos = any(is_video_name(item.name) for item in inputs)
        pages = any(may_have_pages(item.name) for item in inputs if not item.fault)
        _write_csv((record for _, record in records), file, keypoint_names, _VIDEO_COLUMNS * videos + ["page"] * pages)
    elif format == "counts":
        _write_counts((record for _, record in records), file, classes)
    else:
        from gradet.labels import coco

        pictures = (as_entry(item, record) for item, record in records if "error" not in record)
        coco.write(pictures, file, folder, classes, keypoint_names)


def _write_csv(records: Iterable[Record], file: TextIO, keypoint_names: Sequence[str], more: list[str]) -> None:
    """A row for each detection, and one for each picture or frame that has none."""
    from gradet.labels.table import as_text

    points = (f"{name}_{axis}" for name in keypoint_names for axis in "xy")
    columns = [*_CSV_COLUMNS, *points, *more, "error"]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, columns))
    for record in records:
        for found in record.get("detections") or [{}]:
            cells = record | found | dict(zip(("xmin", "ymin", "xmax", "ymax"), found.get("xyxy", ()), strict=False))
            for name, (x, y) in found.get("keypoints", {}).items():
                cells |= {f"{name}_x": x, f"{name}_y": y}
            row = [cells.get(column) for column in columns]
            writer.writerow(as_text(cell.replace("\r", "\n")) if isinstance(cell, str) else cell for cell in row)


def _write_counts(records: Iterable[Record], file: TextIO, classes: Sequence[str]) -> None:
    """A row for each file, with a column for each class. In a video, a track counts once."""
    from gradet.labels.table import as_text

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, ["file", *classes, "error"]))
    for name, parts in itertools.groupby(records, lambda record: record["file"]):
        counts, tracks, error = Counter[str](), set[int](), ""
        for record in parts:
            rows, error = record.get("detections", ()), record.get("error", "")
            counts.update(row["label"] for row in rows if row.get("track") not in tracks)
            tracks.update(row["track"] for row in rows if "track" in row)
        name, error = (as_text(text.replace("\r", "\n")) for text in (name, error))
        writer.writerow([name, *("" if error and not counts else counts[label] for label in classes), error])


def as_entry(item: Input, record: Record) -> Entry:
    """A record as labels, which know only upright boxes."""
    from gradet.labels.entries import Box, Entry

    entry = Entry(Path(item.location), Path(), size=(record["width"], record["height"]))
    entry.url = item.file if is_url(item.location) else None
    for row in record["detections"]:
        turned = Detections([row["xyxy"]], [row["score"]], [row["label"]], angles=[row.get("angle", 0)])
        edges = rounded(turned.bounds)[0] if row.get("angle") else row["xyxy"]
        entry.boxes.append(Box(tuple(edges), row["label"], keypoints=row.get("keypoints"), score=row["score"]))
    return entry
