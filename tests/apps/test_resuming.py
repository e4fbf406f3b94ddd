"""Each search of an application has a checkpoint of its own."""

from collections import defaultdict

import app_oracles as oracle
import numpy as np
import pytest

import mspp_dask
from mspp_dask.apps.base import Call

ROWS = oracle.families(0, 120, 40, kinds=10, noise=1)
ROWS[::3, 0] = np.nan


class Store:
    """Interrupts the job when it has saved for the first time."""

    arrays, resumed = None, False

    def load(self):
        self.resumed = self.arrays is not None
        return self.arrays

    def save(self, arrays):
        first, self.arrays = self.arrays is None, arrays
        if first:
            raise InterruptedError


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("find_duplicates", {"threshold": 9}),
        ("prune_features", {"threshold": 0.3}),
        ("find_outliers", {}),
        ("find_network", {"top": 30}),
        ("find_differential", {"groups": np.arange(40) % 2}),
    ],
)
def test_an_application_resumes_each_search_and_gives_the_same_table(name, options):
    public, stores = getattr(mspp_dask, name), defaultdict(Store)
    for _ in range(10):
        call = Call(public.application.settings.build(ROWS, **options))
        call.checkpoint = stores.__getitem__
        try:
            found = call.run(public.application.function)
            break
        except InterruptedError:
            continue
    assert stores and all(store.resumed for store in stores.values())
    np.testing.assert_equal(found.table, public(ROWS, **options).table)
