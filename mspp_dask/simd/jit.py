"""The decorator that compiles every kernel, and the cache of compiled code.

Kernels release the GIL and start no threads, since Dask's threads already fill the cores. This is
the only module that relies on Numba's private attributes, and they are the reason why
pyproject.toml sets an upper limit on Numba's version.
"""

import contextlib
import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numba.extending
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

# A kernel calls an intrinsic without its first parameter, which a type checker cannot know.
intrinsic: Callable[..., Any] = numba.extending.intrinsic

# The features of the processor that Numba compiles for, such as "+avx2".
CPU_FEATURES = frozenset(cpu_target.target_context.codegen().magic_tuple()[2].split(","))

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from mspp_dask((?:\.\w+)*) import (\([^)]*|.*)", re.MULTILINE)


@cache
def _imported_files(path: Path, package: Path) -> frozenset[Path]:
    found = set()
    for module, names in _IMPORT.findall(path.read_text("utf-8")):
        home = package.joinpath(*module.split("."))
        found |= {home.with_suffix(".py"), *(home / f"{n}.py" for n in re.findall(r"\w+", names))}
    return frozenset(filter(Path.is_file, found))


@cache
def source_digest(path: Path, package: Path = _PACKAGE) -> str:
    """Hash a source file, and every file of the package that it imports directly or indirectly."""
    files, waiting = {path}, [path]
    while waiting:
        new = _imported_files(waiting.pop(), package) - files
        files |= new
        waiting += new
    return hashlib.sha256(b"".join(each.read_bytes() for each in sorted(files))).hexdigest()


class _KernelCache(FunctionCache):
    """Numba's cache, keyed on all that a kernel includes. Numba itself watches only one file."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        source = Path(self._py_func.__code__.co_filename)
        return super()._index_key(sig, codegen), source_digest(source)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba's own method first loads all that compiling needs, which takes 0.3 s.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # A damaged file can raise anything, and the kernel is compiled again.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # A full disk costs a recompilation, not the run.
            super().save_overload(sig, data)


def kernel(
    function: Callable[..., Any] | None = None, allocates: bool = True, **options: Any
) -> Any:
    """Compile `function` when it is first called. `options` are passed to `numba.njit`.

    A kernel that makes no array can say so with `allocates=False`. It then counts no references to
    its arguments, which is slow in a short kernel and when threads share an array.

    Give Dask plain functions that call kernels, because a pickled kernel loses its cache.
    """
    if function is None:
        return lambda function: kernel(function, allocates, **options)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    if not allocates:
        options["_nrt"] = False
    compiled = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _KernelCache(function)
    return compiled
