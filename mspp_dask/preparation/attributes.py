"""The step that gives two sets the same attributes, matched by name."""

from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.io.matching import match_attributes
from mspp_dask.io.matrix import Matrix
from mspp_dask.preparation.step import Prepared
from mspp_dask.settings import SearchSettings


def align_attributes(sets: list[Matrix], settings: SearchSettings, executor: Executor) -> Prepared:
    if len(sets) == 1:
        if settings.shared_only:
            raise InputError("shared_only applies to two sets. Give against, or drop shared_only.")
        return Prepared(sets, settings)
    first, second = match_attributes(sets[0], sets[1], settings.shared_only)
    if first.shape[1] != second.shape[1] and first.shape[0] and second.shape[0]:
        raise InputError(
            f"The points of {first.source} have {first.shape[1]:,} attributes, and those of "
            f"{second.source} have {second.shape[1]:,}. Both sets need the same attributes."
        )
    return Prepared([first, second], settings)
