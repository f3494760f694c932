"""Where the formats with a file for each picture are written."""

from pathlib import Path
from typing import Protocol


class LabelFolder(Protocol):
    """A folder of label files that people correct by hand, and whose work a later run must not undo."""

    path: Path

    def write(self, path: Path, text: str) -> None:
        """Write a file under the folder, unless that would lose someone's labels."""
