"""The `gradet` command. Results go to stdout; progress and errors go to stderr."""

import errno
import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from gradet.cli.messages import say
from gradet.errors import GradetError

# Each is the function of that name in the module of that name.
COMMANDS = {
    "studio": "Label, teach and check in the browser.",
    "detect": "Find objects in pictures and videos.",
    "blur": "Hide faces in copies of pictures and videos.",
    "crop": "Cut each detection out as a picture of its own.",
    "train": "Learn a detector from labelled pictures.",
    "evaluate": "Measure a model on labelled pictures.",
    "explain": "Show what a model looks for, and why it missed something.",
}

HELP = """Find faces, or any rigid object taught from about ten examples, on a CPU.

```
gradet studio photos
gradet detect photo.jpg --draw found
gradet blur holiday --output shareable
gradet train labels.json --output signs.gradet
gradet evaluate test.json --model signs.gradet
```
"""


def _version() -> str:
    from importlib import metadata

    try:
        return metadata.version("gradet")
    except metadata.PackageNotFoundError:
        return "unknown (not installed)"


def make_app(called: str = "") -> App:
    """The commands, each imported only when it is called."""
    app = App(name="gradet", help=HELP, version=_version, default_parameter=Parameter(negative=()))
    for name, summary in COMMANDS.items():
        # A summary would take the place of a command's whole help, so it is given only for the list of commands.
        app.command(f"gradet.cli.{name}:{name}", name=name, help=None if name == called else summary)
    app.register_install_completion_command()
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status: 1 for bad input, 2 for bad usage, 130 for Ctrl-C."""
    called = arguments[0] if arguments and arguments[0] in COMMANDS else ""
    try:
        command, bound, _ = make_app(called).parse_args(arguments, exit_on_error=False, print_error=False)
        status = command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
        return status or 0
    except CycloptsError as error:
        say(f"{' '.join(str(error).split())} See `gradet {f'{called} --help'.strip()}`.")
        return 2
    except GradetError as error:
        say(str(error), error)
    except OSError as error:
        if _is_closed_pipe(error):  # `gradet detect ... | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        say(f"{error.filename or 'the output'}: {error.strerror}" if error.strerror else str(error), error)
    except MemoryError:
        say("out of memory; use fewer --workers, or smaller pictures")
    except KeyboardInterrupt as error:
        say("interrupted", error)
        return 130
    return 1


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports one as EINVAL, as `subprocess` notes."""
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return on_windows or isinstance(error, BrokenPipeError)


def main() -> NoReturn:
    """The program's entry point."""
    # Importing Numba makes some 100,000 lasting objects, which full collections would go through again and again.
    gc.set_threshold(2000, 10, 100)
    # Pillow then reuses its memory. Fresh pages for each picture cost a third of the time of reading it.
    os.environ.setdefault("PILLOW_BLOCKS_MAX", "6")
    # Results are UTF-8 in a pipe as in a file, where Windows would use a code page that lacks most scripts.
    sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    sys.stderr.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    gc.freeze()  # and once more on the way out
    sys.exit(status)
