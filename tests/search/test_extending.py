"""A new space or restriction is one class and one row, and works with every question."""

import numpy as np
import pytest
from samples import METHODS, SURE, structured
from scipy.spatial.distance import cdist

from mspp_dask import InputError, find_pairs, registry
from mspp_dask.search import points
from mspp_dask.search.pair_sets.restrictions import KeyRange
from mspp_dask.spaces.base import Space

X = structured(700, 12).astype(float)
X[[5, 6, 9]] = X[2]  # Duplicates, on either side of the restriction.
QUESTIONS = [{"top": 300}, {"threshold": 6.0}, {"neighbors": 3}]


class Manhattan(Space):
    def scorer(self, left, right):
        return lambda a, b, bound: np.abs(left.take(a) - right.take(b)).sum(axis=1)


PARITIES = np.arange(len(X)) % 2
ODD_SUM = KeyRange.of(PARITIES, PARITIES + 1, 1)


def expected(table, top=None, threshold=None, neighbors=None):
    """The answer from a full table of distances, which is infinite for unwanted pairs."""
    np.fill_diagonal(table, np.inf)
    if neighbors:
        nearest = np.argsort(table, axis=1, kind="stable")[:, :neighbors]
        return [(i, j) for i, row in enumerate(nearest) for j in row]
    i, j = np.nonzero(np.triu(table <= (threshold or 1e300), 1))
    order = np.argsort(table[i, j], kind="stable")[:top]
    return list(zip(i[order], j[order], strict=True))


@pytest.fixture
def manhattan(monkeypatch):
    """Rows name classes within the package, so this one is looked up here instead."""
    row = registry.METRICS["euclidean"]._replace(spaces=("toy",))
    monkeypatch.setitem(registry.METRICS, "euclidean", row)
    monkeypatch.setattr(
        points, "load", lambda name: Manhattan if name == "toy" else registry.load(name)
    )


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
def test_a_space_needs_only_a_scorer(manhattan, question):
    pairs = find_pairs(X, **question)

    table = cdist(X, X, "cityblock")
    assert [pair[:2] for pair in pairs] == expected(table, **question)
    np.testing.assert_allclose(pairs.score, table[pairs.i, pairs.j])


def test_a_space_without_codes_cannot_be_hashed(manhattan):
    with pytest.raises(InputError, match="method='hash' cannot search this input"):
        find_pairs(X, method="hash")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("question", QUESTIONS, ids=str)
def test_every_method_honours_a_restriction(monkeypatch, question, method):
    monkeypatch.setattr(points.Points, "restrictions", (ODD_SUM,))

    pairs = find_pairs(X, method=method, recall=SURE, **question)

    table = np.where(np.add.outer(*[np.arange(len(X))] * 2) % 2, cdist(X, X), np.inf)
    assert [pair[:2] for pair in pairs] == expected(table, **question)
