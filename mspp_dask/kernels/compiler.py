"""The decorator of every kernel: no GIL, no threads of its own, a cache that cannot go stale."""

import contextlib
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numba.extending
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# A kernel calls an intrinsic without its first parameter, which a type checker cannot know.
intrinsic: Callable[..., Any] = numba.extending.intrinsic


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()


class _FolderCache(FunctionCache):
    """Numba's cache, keyed on the whole folder, since Numba does not watch a callee's file."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        folder = Path(self._py_func.__code__.co_filename).parent
        return super()._index_key(sig, codegen), _digest(folder)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba's own method first loads all that compiling needs, which takes 0.3 s.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # A damaged file can raise anything. Compile afresh.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # A full disk costs a recompilation, not the run.
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile `function` on first call. `options` go to `numba.njit`."""
    if function is None:
        return lambda function: kernel(function, **options)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    compiled = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _FolderCache(function)
    return compiled
