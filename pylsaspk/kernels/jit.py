"""Numba's compile options and disk cache.

Numba is slow to import, so modules that use this one are imported inside functions.
"""

# Numba has no type hints.
# mypy: allow-subclassing-any

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial kernel that releases the GIL. The caller must check all indices."""
    # These two flags allow sums to be vectorized, and preserve NaN and infinity.
    return _compile_function(function, fastmath={"reassoc", "contract"})


def strict_jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile like `jit`, but without fast-math, so that results are identical on every CPU.

    Reference counting is disabled, because it takes as long as summing a row. The function
    therefore cannot allocate arrays.
    """
    return _compile_function(function, fastmath=False, _nrt=False)


def _compile_function[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", forceinline=True, **options)(function)
    with suppress(RuntimeError):  # Numba found no writable cache directory.
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


@cache
def _hash_kernel_sources() -> bytes:
    """Hash every module that a kernel can inline code or constants from."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted([*package.glob("kernels/**/*.py"), *package.glob("core/**/*.py")]):
        with suppress(OSError):  # for example, an editor's dangling lock symlink
            digest.update(path.read_bytes())
    return digest.digest()


class _KernelCache(FunctionCache):
    """Numba's cache, invalidated by a change to any kernel source and not only the function's."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        fingerprint = self._impl.locator.get_source_stamp(), _hash_kernel_sources()
        self._cache_file = _VerifiedCacheFile(
            self.cache_path, self._impl.filename_base, fingerprint
        )

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)


class _VerifiedCacheFile(IndexDataCacheFile):
    """Cache files for which unreadable, corrupt or mismatched contents are a cache miss.

    Numba writes the index before the data file, and reuses the names of data files. After a failed
    or concurrent write, the index can therefore point to code for another release or signature. So
    each data file carries its own key and a checksum that includes the source fingerprint.
    """

    def save(self, key: Any, data: Any) -> None:
        payload = self._dump((key, data))
        super().save(key, (self._compute_checksum(payload), payload))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling corrupt data can raise any exception.
            checksum, payload = super().load(key)
            if checksum == self._compute_checksum(payload):
                stored_key, data = pickle.loads(payload)
                return data if stored_key == key else None
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}

    def _compute_checksum(self, payload: bytes) -> bytes:
        prefix = repr((self._version, self._source_stamp)).encode()
        return hashlib.sha256(prefix + payload).digest()
