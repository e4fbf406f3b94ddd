"""Keeps the matrix library to one thread, since Dask's threads already fill the cores."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)


def one_blas_thread() -> Any:
    return _libraries().limit(limits=1)
