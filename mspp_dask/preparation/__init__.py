"""Steps that prepare the values before a search, such as removing sequencing depth.

A step is a function `(sets, settings, executor) -> Prepared` in a file of its own, with a row in
`STEPS`. It gets the one or two sets of a search together, so that both are treated alike. It may
take a pass of totals over them, and returns matrices whose rows are computed as they are read.
"""

from collections.abc import Callable, Sequence

from mspp_dask.execution.executor import Executor
from mspp_dask.io.matrix import Matrix
from mspp_dask.preparation.alleles import count_males_once, match_alleles
from mspp_dask.preparation.attributes import align_attributes
from mspp_dask.preparation.covariates import drop_incomplete_samples, remove_covariates
from mspp_dask.preparation.depth import remove_depth
from mspp_dask.preparation.step import Prepared
from mspp_dask.preparation.text.step import split_texts
from mspp_dask.preparation.variants import drop_rare_variants
from mspp_dask.settings import SearchSettings

# The first steps settle which attributes there are, and the others change the values.
ON_ATTRIBUTES = (align_attributes, match_alleles, drop_incomplete_samples, drop_rare_variants)
ON_VALUES = (count_males_once, remove_depth, remove_covariates)
STEPS = (split_texts, *ON_ATTRIBUTES, *ON_VALUES)


def prepare(
    sets: Sequence[Matrix | None],
    settings: SearchSettings,
    executor: Executor,
    steps: Sequence[Callable[..., Prepared]] = STEPS,
) -> Prepared:
    """Run every step. A step that the settings do not ask for changes nothing and reads nothing."""
    prepared = Prepared([matrix for matrix in sets if matrix is not None], settings)
    for step in steps:
        prepared = step(prepared.sets, prepared.settings, executor)
    return prepared
