"""The functions that users call."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from mspp_dask.data.inputs import open_matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.stamps import blaming_changes, check_all, checked, snapshots_of, unchanged
from mspp_dask.engine.result import Pairs
from mspp_dask.engine.runner import Progress, Runner
from mspp_dask.engine.search import Search
from mspp_dask.errors import unknown
from mspp_dask.preparation import prepare
from mspp_dask.settings import Options, SearchSettings


def sort_options(options: dict[str, Any], *kinds: type[Options]) -> list[Any]:
    """Build one object of each of `kinds` from the keywords that are its own."""
    names = [[each.name for each in fields(kind)] for kind in kinds]
    known = [name for own in names for name in own]
    for name in options:
        if name not in known:
            raise unknown("option", name, known)
    return [
        kind(**{name: options[name] for name in own if name in options})
        for kind, own in zip(kinds, names, strict=True)
    ]


def _search(
    data: Any, against: Any, client: Any, progress: Progress | None, options: dict[str, Any]
) -> Search:
    settings, reading = sort_options(options, SearchSettings, ReadSettings)
    matrix = open_matrix(data, reading)
    other = None if against is None else open_matrix(against, reading)
    runner = Runner(client, settings.budget, progress)
    prepared = prepare([matrix, other], settings, runner)
    return Search(prepared.matrix, prepared.settings, runner, prepared.against)


def find_pairs(
    data: Any,
    *,
    against: Any = None,
    client: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Pairs:
    """Find the most similar pairs of points.

    `data` is a path or URL, or a NumPy, Dask, Zarr, pandas or SciPy sparse object of shape
    `(points, attributes)`. With `against`, pairs take `i` from `data` and `j` from it. `options`
    are the fields of `SearchSettings`, such as `top`, `threshold`, `neighbors`, `metric` and
    `recall`, and of `ReadSettings`. The work runs on `client`, else on the active Dask client, else
    on threads.

    >>> list(find_pairs([[0, 0], [3, 4], [100, 100]], top=1))
    [(0, 1, 5.0)]
    """
    search = _search(data, against, client, progress, options)
    with unchanged(*search.matrices):
        return search.collect()


def stream_pairs(
    data: Any,
    *,
    against: Any = None,
    client: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Iterator[Pairs]:
    """Like `find_pairs`, but in batches, so that a threshold's answer may outgrow memory."""
    search = _search(data, against, client, progress, options)
    snapshots = snapshots_of(search.matrices)

    def batches() -> Iterator[Pairs]:
        with blaming_changes(snapshots):
            yield from checked(search.batches(), lambda: check_all(snapshots))

    return batches()
