"""Which input each file of an output folder was made from. Cameras reuse names, so a name alone does not tell."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from gradet.errors import GradetError
from gradet.tasks.batch.inputs import Input

_LEDGER = ".gradet-sources"  # a line for each file: digests of its name and its origin, since the folder may be shared


def claim(folder: Path, kind: str, targets: Iterable[tuple[str, Input]], strangers: bool = False) -> None:
    """Note these names as this job's, or refuse if that would replace anything but its own earlier output.

    With `strangers`, files that gradet did not make may stand there, as the writer itself spares them.
    """
    ledger, added = folder / _LEDGER, bytearray()
    lines = ledger.read_bytes().splitlines() if ledger.exists() else []
    origins = dict(line.partition(b" ")[::2] for line in lines)
    for name, item in targets:
        key, origin = _digest(name), _digest(f"{kind}\0{item.location}")
        if item.fault or origins.get(key) == origin:
            continue
        if (key in origins or not strangers) and (folder / name).exists():
            raise GradetError(
                f"{folder / name} is not this command's output for {item.file}, and would be overwritten; "
                "choose another output folder, or remove that file"
            )
        added += b"%s %s\n" % (key, origin)
    with ledger.open("ab") as file:
        file.write(added)


def _digest(text: str) -> bytes:
    return hashlib.blake2b(os.fsencode(text), digest_size=8).hexdigest().encode()
