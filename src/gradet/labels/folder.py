"""A folder of label files that people correct by hand, and whose work a later run must not undo."""

import hashlib
import os
from pathlib import Path

from gradet.files import atomic_write


class LabelFolder:
    """Writes files that are new or still as gradet wrote them, and lists the others in `kept`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.kept: list[Path] = []
        self._ledger = path / ".gradet-written"
        self._ours = set(self._ledger.read_bytes().split()) if self._ledger.exists() else set()

    def write(self, path: Path, text: str) -> None:
        """Write a file under the folder, unless that would lose someone's labels."""
        content = text.encode()
        if path.exists():
            present = path.read_bytes()
            if present == content:
                return
            if self._digest(path, present) not in self._ours:
                self.kept.append(path)
                return
        with atomic_write(path) as temporary, self._ledger.open("ab") as ledger:
            temporary.write_bytes(content)
            ledger.write(self._digest(path, content) + b"\n")

    def _digest(self, path: Path, content: bytes) -> bytes:
        name = os.fsencode(path.relative_to(self.path).as_posix())
        return hashlib.blake2b(name + b"\0" + content, digest_size=10).hexdigest().encode()
