import errno
import importlib.util
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from gradet.engine import jit

SOURCE = "from gradet.engine.jit import kernel\n@kernel\ndef first(values):\n    return values[0] + {}\n"


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Run a kernel as a new process would, and tell whether it had to be compiled."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def compiles(step=1, dtype=np.int32):
        jit._cache_folder.cache_clear()
        jit._warn_once.cache_clear()
        (source := tmp_path / "sample.py").write_text(SOURCE.format(step))
        spec = importlib.util.spec_from_file_location("sample", source)
        monkeypatch.setitem(sys.modules, "sample", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        assert module.first(np.array([5], dtype)) == 5 + step
        return bool(module.first.stats.cache_misses)

    yield compiles
    jit._cache_folder.cache_clear()


def test_a_kernel_is_compiled_once_for_each_signature_and_source(compiles):
    assert [compiles(), compiles(dtype=np.float32), compiles(), compiles(dtype=np.float32)] == [1, 1, 0, 0]
    assert compiles(step=100)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:300] + bytes(512) + data[812:]],
    ids=["empty", "cut", "zeroed"],
)
def test_a_damaged_cache_mends_itself(damage, compiles, tmp_path):
    compiles()
    (stored,) = tmp_path.rglob("*.nbc")
    stored.write_bytes(damage(stored.read_bytes()))
    assert compiles() and not compiles()


def test_a_full_disk_stops_nothing_and_is_named(compiles, tmp_path, monkeypatch, caplog):
    def write_half(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert compiles() and "NUMBA_CACHE_DIR" in caplog.text
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_filled_cache_is_used_when_read_only(compiles, monkeypatch, caplog):
    compiles()
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    assert not compiles() and not caplog.text
    assert compiles(dtype=np.float32) and compiles(dtype=np.float32)
