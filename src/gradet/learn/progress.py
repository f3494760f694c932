"""Progress bars for training."""

import sys
from collections.abc import Iterator, Sequence


class Progress:
    """Shows each long loop on stderr: as a bar in a terminal, and as a line for each finished loop elsewhere."""

    def __init__(self, shown: bool | None = False) -> None:
        self.shown = sys.stderr.isatty() if shown is None else shown

    def __call__[Item](self, items: Sequence[Item], what: str) -> Iterator[Item]:
        if not self.shown:
            return iter(items)
        from rich.console import Console
        from rich.progress import track

        return iter(track(items, f"{what:28}", console=Console(stderr=True), refresh_per_second=4))
