"""Numba's cache on disk, made safe: an entry that is damaged, or cannot be written, costs only a compilation."""

import contextlib
import functools
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps


def _checksum(key: Any, payload: bytes) -> int:
    """It covers the key, for two processes that save at once can leave the index pointing at the other's entry."""
    return zlib.crc32(payload, zlib.crc32(repr(key).encode()))


class _CheckedFiles:
    """The index and the entries of one function, each entry with a checksum."""

    def __init__(self, files: Any) -> None:
        self._files, self.flush = files, files.flush

    def load(self, key: Any) -> Any:
        try:
            checksum, payload = self._files.load(key) or (None, b"")
            return pickle.loads(payload) if checksum == _checksum(key, payload) else None
        except Exception:  # unpickling damaged bytes can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def is_empty(self) -> bool:
        return not Path(self._files._index_path).exists()

    def save(self, key: Any, entry: Any) -> None:
        payload = dumps(entry)
        self._files.save(key, (_checksum(key, payload), payload))


class _SafeCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # a full disk, or a damaged index that cannot be replaced
            super().save_overload(signature, compiled)


@functools.cache
def _helpers_checksum() -> int:
    """Numba does not see a change in another file. Copies of the helpers carry their hash; these get it here."""
    if __name__ != "derive.runtime.simd.caching":
        return 0
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))


def cache_for(function: Callable[..., Any]) -> Any:
    """A cache entry imports its module by name. So each name gets its own, and a module that has none gets no cache."""
    with contextlib.suppress(KeyError, OSError, RuntimeError):  # no module, no file, or no folder that can be written
        module = sys.modules[function.__module__]
        # Machine code is linked by name, so a file that was generated anew and reloaded must not reuse the old names.
        edition = zlib.crc32(Path(function.__code__.co_filename).read_bytes(), _helpers_checksum())
        function.__qualname__ = f"{function.__name__}_of_{module.__name__.replace('.', '_')}_{edition:08x}"
        return _SafeCache(function)
    return NullCache()


def awaits_saving(kernel: Any) -> bool:
    """Whether the kernel is yet to be compiled, and will then be kept on disk."""
    cache = kernel._cache
    return not kernel.overloads and isinstance(cache, _SafeCache) and cache._cache_file.is_empty()
