"""How every kernel is compiled and cached.

Kernels release the GIL, allocate nothing and check no bounds: their callers own and size every buffer.
"""

import hashlib
import inspect
import logging
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import event

Kernel = Callable[..., Any]

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Kernel) -> Kernel:
    """Compile a function that Python calls, and keep the result on disk."""
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    if folder is None:
        return numba.njit(**_OPTIONS)(function)
    # Numba reads this setting once for each function, here.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = theirs


def routine(function: Kernel) -> Kernel:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Kernel) -> Kernel:
    """Like `routine`, but always merged into the caller, so that vectors stay in registers."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


@cache
def _cache_folder(package: Path) -> Path | None:
    """A writable folder named after all the code that this package's kernels can call.

    Numba watches only a kernel's own file, so its usual cache would outlive a change to a callee.
    """
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.CPU_NAME} {numba.config.CPU_FEATURES}".encode())
    engine = Path(__file__).parent
    for source in sorted({*engine.glob("*.py"), engine.parent / "model" / "form.py", *package.glob("*.py")}):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("gradet")
    folder = Path(root) / f"kernels-{digest.hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


@cache
def _announce() -> None:
    again = "Later runs start at once."
    if _cache_folder(Path(__file__).parent) is None:
        again = "Set NUMBA_CACHE_DIR to a writable folder to do so only once."
    logging.getLogger("gradet").warning("gradet: compiling kernels for this CPU, which takes some seconds. %s", again)


class _Announcer(event.Listener):
    """Explains the pause of a first run."""

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("gradet."):
            _announce()

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
