"""How every kernel is compiled and cached.

Kernels release the GIL, allocate nothing and check no bounds: their callers own and size every buffer.
"""

import hashlib
import inspect
import logging
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import caching, compiler, event, serialize

from gradet.files import atomic_write

Kernel = Callable[..., Any]

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Kernel) -> Kernel:
    """Compile a function that Python calls, and keep the result on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _DiskCache(function)  # where `cache=True` would put Numba's own
    return dispatcher


def routine(function: Kernel) -> Kernel:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Kernel) -> Kernel:
    """Like `routine`, but always merged into the caller, so that vectors stay in registers."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


class _DiskCache(caching.NullCache):
    """One kernel's machine code, in a file for each signature and CPU. Whatever fails here only costs a compilation.

    Numba's own cache cannot be read-only, raises on a full disk, runs damaged code, and has an index that two processes
    can mix up.
    """

    def __init__(self, function: Kernel) -> None:
        self.function, self.folder = function, _cache_folder(Path(inspect.getfile(function)).parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):  # unpickling raises errors of any type
            path = self._path(signature, context)
            stored = path.read_bytes()
            if stored[:32] == _checksum(path, stored[32:]):
                return compiler.CompileResult._rebuild(context, *pickle.loads(stored[32:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        path, code = self._path(signature, compiled.target_context), serialize.dumps(compiled._reduce())
        try:
            with atomic_write(path) as temporary:
                temporary.write_bytes(_checksum(path, code) + code)
        except OSError:
            _warn_once(
                f"kernels cannot be kept in {self.folder.parent}, so each run compiles them. "
                "Set NUMBA_CACHE_DIR to a writable folder with room."
            )

    def _path(self, signature: Any, context: Any) -> Path:
        function = self.function
        closure = [serialize.dumps(cell.cell_contents) for cell in function.__closure__ or ()]
        key = function.__module__, function.__code__.co_firstlineno, closure, signature, context.codegen().magic_tuple()
        return self.folder / f"{function.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


@cache
def _cache_folder(package: Path) -> Path:
    """A folder named after the compiler and all the code that this package's kernels can call."""
    digest = hashlib.sha256(f"{sys.implementation.cache_tag} {numba.__version__} {llvmlite.__version__}".encode())
    engine = Path(__file__).parent
    for source in sorted({*engine.glob("*.py"), engine.parent / "model" / "form.py", *package.glob("*.py")}):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("gradet")
    return Path(root).absolute() / f"kernels-{digest.hexdigest()[:16]}"


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("gradet").warning("gradet: %s", message)


class _Announcer(event.Listener):
    """Explains the pause of a first run."""

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("gradet."):
            _warn_once("compiling kernels for this CPU, which takes some seconds. They are kept for later runs.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
