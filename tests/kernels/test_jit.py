"""Tests of the disk cache of Numba kernels.

Decorating a function again gives a dispatcher with an empty in-memory cache, as a new process has.
"""

import importlib.util
import shutil

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from pylsaspk.kernels import jit

# Numba freezes this global into the machine code, like a constant imported from another module.
OFFSET = 1


def add_offset(value):
    return value + OFFSET


def run_kernel(jit_module=jit, value=1):
    """Return the result of a newly decorated kernel, and whether it was loaded from the cache."""
    kernel = jit_module.strict_jit(add_offset)
    return kernel(value), bool(kernel.stats.cache_hits)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def install_release(tmp_path, monkeypatch):
    """Return a function that loads a copy of jit.py beside a module that defines OFFSET."""

    def install(offset, module_name="kernels/intrinsics.py"):
        package = tmp_path / "package"
        for directory in ("kernels", "core"):
            (package / directory).mkdir(parents=True, exist_ok=True)
        (package / module_name).write_text(f"OFFSET = {offset}")
        monkeypatch.setitem(globals(), "OFFSET", offset)
        path = shutil.copy(jit.__file__, package / "kernels")
        spec = importlib.util.spec_from_file_location("jit_copy", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return install


def raise_disk_full(*_):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("module_name", ["kernels/intrinsics.py", "core/arrays.py"])
def test_cache_is_invalidated_only_by_source_change(install_release, module_name):
    assert run_kernel(install_release(1, module_name)) == (2, False)
    assert run_kernel(install_release(1, module_name)) == (2, True)
    assert run_kernel(install_release(5, module_name)) == (6, False)


def test_failed_write_after_upgrade_does_not_expose_old_code(install_release, monkeypatch):
    run_kernel(install_release(1))
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", raise_disk_full)
    for _ in range(2):
        assert run_kernel(install_release(5)) == (6, False)


CORRUPTIONS = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "overwritten": lambda data: data[:100] + bytes(64) + data[164:],
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_cache_file_is_a_miss_and_is_rewritten(cache_directory, suffix, corruption):
    run_kernel()
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert [run_kernel(), run_kernel()] == [(2, False), (2, True)]


def test_data_file_of_another_signature_is_a_miss(cache_directory):
    run_kernel(value=1)
    run_kernel(value=0.5)
    integer_path, float_path = sorted(cache_directory.rglob("*.nbc"))
    integer_path.copy(float_path)
    assert run_kernel(value=0.5) == (1.5, False)


def test_unwritable_cache_is_a_miss(monkeypatch):
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", raise_disk_full)
    assert [run_kernel(), run_kernel()] == [(2, False), (2, False)]
