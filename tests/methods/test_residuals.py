"""Networks of sparse counts must be those of the same counts as a dense array."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from mspp_dask import find_network

RANDOM = np.random.default_rng(0)
DEPTHS, KINDS = RANDOM.lognormal(0, 0.6, 1300), RANDOM.integers(4, size=1300)
LEVELS = RANDOM.lognormal(-3, 2, (300, 1)) * RANDOM.lognormal(0, 0.5, (300, 4))
COUNTS = RANDOM.poisson(LEVELS[:, KINDS] * DEPTHS).astype(np.int32)
COUNTS[5], COUNTS[9] = 0, COUNTS[np.argsort(LEVELS[:, 0])[200]]


def check(options):
    found, expected = find_network(csr_array(COUNTS), **options), find_network(COUNTS, **options)
    assert "only" in options or "sparse" in found.report.plan["products"]
    assert found.report.left_out == expected.report.left_out
    found, expected = (
        x.to_frame().sort_values(["i", "j"], ignore_index=True) for x in (found, expected)
    )
    assert len(found) > 100
    columns = ["i", "j", "score"] if "covariates" in options else list(found)
    pd.testing.assert_frame_equal(found[columns], expected[columns], rtol=1e-8, atol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.07},
        {"threshold": 0.07, "absolute": True, "memory": "16MB"},
        {"threshold": 0.06, "covariates": {"kind": KINDS == 1, "depth": DEPTHS}},
        {"threshold": -1, "only": [9]},
        {"top": 500, "across": np.arange(300) % 2 + 2 * (np.arange(300) == 9)},
    ],
)
def test_sparse_counts_give_the_network_of_dense_ones(options):
    check(options)


def test_on_a_cluster(client):
    check({"threshold": 0.07, "client": client})
