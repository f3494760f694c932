"""Detections as records, and records as JSON lines, CSV or labels."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TextIO

import numpy as np

from gradet.detections import Detections
from gradet.files import atomic_write
from gradet.images.finding import is_video_name
from gradet.tasks.batch.inputs import Input, Inputs, is_url

if TYPE_CHECKING:
    from gradet.labels.entries import Entry

Format = Literal["jsonl", "csv", "coco", "yolo", "labelme"]
Record = dict[str, Any]  # one line of the JSON output

FOLDER_FORMATS = ("yolo", "labelme")
LABEL_FORMATS = ("coco", *FOLDER_FORMATS)
_VIDEO_COLUMNS = ["frame", "time", "track", "filled"]
_CSV_COLUMNS = ["file", "width", "height", "label", "score", "xmin", "ymin", "xmax", "ymax", "angle"]


def describe(found: Detections, keypoint_names: Sequence[str], angles: bool = False) -> list[Record]:
    """Detections as JSON, to a hundredth of a pixel. Angles are given on request, or where any is not zero."""
    rows = [
        {"xyxy": xyxy, "score": score, "label": label}
        for xyxy, score, label in zip(
            _rounded(found.xyxy), _rounded(found.scores, 5), found.labels.tolist(), strict=True
        )
    ]
    if keypoint_names:
        for row, points in zip(rows, _rounded(found.keypoints), strict=True):
            row["keypoints"] = {name: xy for name, xy in zip(keypoint_names, points, strict=True) if xy[0] == xy[0]}
    if angles or found.angles.any():
        for row, angle in zip(rows, _rounded(found.angles), strict=True):
            row["angle"] = angle
    return rows


def write_records(
    records: Iterable[tuple[Input, Record]],
    format: Format,
    output: Path | None,
    inputs: Inputs,
    classes: Sequence[str],
    keypoint_names: Sequence[str],
) -> list[Path]:
    """Write to a file, a folder or stdout. Returns the label files that were left alone because someone edited them."""
    if format in FOLDER_FORMATS:
        from gradet.labels import labelme, yolo
        from gradet.labels.folder import LabelFolder

        assert output
        folder = LabelFolder(output)
        entries = ((inputs.stem(item), _entry(item, record)) for item, record in records if "error" not in record)
        yolo.write(entries, folder, classes) if format == "yolo" else labelme.write(entries, folder)
        return folder.kept
    with _text_output(output) as file:
        if format == "jsonl":
            for _, record in records:
                print(json.dumps(record), file=file, flush=output is None)
        elif format == "csv":
            videos = any(is_video_name(item.name) for item in inputs)
            _write_csv((record for _, record in records), file, keypoint_names, videos)
        else:
            from gradet.labels import coco

            pictures = (_entry(item, record) for item, record in records if "error" not in record)
            coco.write(pictures, file, output and output.parent, classes, keypoint_names)
    return []


@contextmanager
def _text_output(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    # A file's name need not be valid text; its bytes pass through unchanged.
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8", errors="surrogateescape") as file:
        yield file


def _rounded(values: np.ndarray, decimals: int = 2) -> list:
    return values.astype(np.float64).round(decimals).tolist()


def _write_csv(records: Iterable[Record], file: TextIO, keypoint_names: Sequence[str], videos: bool) -> None:
    """A row for each detection, and one for each picture or frame that has none."""
    from gradet.labels.table import as_text

    points = (f"{name}_{axis}" for name in keypoint_names for axis in "xy")
    columns = [*_CSV_COLUMNS, *points, *_VIDEO_COLUMNS * videos, "error"]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, columns))
    for record in records:
        for found in record.get("detections") or [{}]:
            cells = record | found | dict(zip(("xmin", "ymin", "xmax", "ymax"), found.get("xyxy", ()), strict=False))
            for name, (x, y) in found.get("keypoints", {}).items():
                cells |= {f"{name}_x": x, f"{name}_y": y}
            row = [cells.get(column) for column in columns]
            writer.writerow(as_text(cell.replace("\r", "\n")) if isinstance(cell, str) else cell for cell in row)


def _entry(item: Input, record: Record) -> "Entry":
    """A record as labels, which know only upright boxes."""
    from gradet.labels.entries import Box, Entry

    entry = Entry(Path(item.location), Path(), size=(record["width"], record["height"]))
    entry.url = item.location if is_url(item.location) else None
    for row in record["detections"]:
        turned = Detections([row["xyxy"]], [row["score"]], [row["label"]], angles=[row.get("angle", 0)])
        edges = _rounded(turned.bounds)[0] if row.get("angle") else row["xyxy"]
        entry.boxes.append(Box(tuple(edges), row["label"], keypoints=row.get("keypoints"), score=row["score"]))
    return entry
