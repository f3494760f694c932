"""OpenCV's info.dat: on each line a picture, a count, and that many groups of `x y width height`."""

import re
from pathlib import Path

from gradet.labels.entries import Box, Entry, blaming, from_xywh, numbered_lines
from gradet.labels.locating import Locator

# The name runs to its suffix, so that it may hold spaces and end in digits.
LINE = re.compile(r"\"?(?P<name>.*\.[A-Za-z]\w*)\"?\s+(?P<count>\d+)(?P<values>\s[-+.\d\s]*)?")


def read(path: Path, locator: Locator) -> list[Entry]:
    """The entries of an info.dat file."""
    entries = []
    for number, line in numbered_lines(path):
        with blaming(f"{path}, line {number},"):
            if not (match := LINE.fullmatch(line)):
                raise ValueError("write a picture's name, a count, then x y width height for each box")
            count, values = int(match["count"]), [float(value) for value in (match["values"] or "").split()]
            if len(values) != 4 * count:
                raise ValueError(f"a count of {count} needs {4 * count} numbers after it, not {len(values)}")
        boxes = [Box(from_xywh(*values[start : start + 4])) for start in range(0, len(values), 4)]
        entries.append(Entry(locator.picture(match["name"], path), path, boxes))
    return entries
