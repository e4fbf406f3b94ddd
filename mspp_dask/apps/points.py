"""Prepares the points of an application, by the same steps as those of `find_pairs`."""

from dataclasses import replace
from typing import Any

from mspp_dask.apps.base import Call
from mspp_dask.apps.pool import Pool
from mspp_dask.io.matrix import Matrix
from mspp_dask.preparation import prepare


def prepared_pool(call: Call, matrix: Matrix, **changes: Any) -> Pool:
    """The pool of `matrix` after preparation, with some `changes` to the search's settings."""
    prepared = prepare([matrix], replace(call.settings.search(), **changes), call.executor)
    return Pool(prepared.matrix, call.settings, call.executor, prepared.settings)
