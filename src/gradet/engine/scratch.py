"""Buffers that each thread keeps between calls. Fresh pages would cost as much as the search of a small picture."""

import threading

import numpy as np

_kept = threading.local()
_LINE = 64


def scratch(name: str, size: int, dtype: type) -> np.ndarray:
    """At least `size` elements, aligned to a cache line: zeros at first, later whatever the last user left."""
    buffer = _kept.__dict__.get(name)
    if buffer is None or len(buffer) < size:
        memory = np.zeros(size * np.dtype(dtype).itemsize + _LINE, np.uint8)
        start = -memory.ctypes.data % _LINE
        buffer = _kept.__dict__[name] = memory[start : start - _LINE].view(dtype)
    return buffer
