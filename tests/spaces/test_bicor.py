"""The biweight midcorrelation, against WGCNA and against its definition."""

import numpy as np
import pytest

from mspp_dask import find_network, find_pairs

NAN = np.nan
# Outliers, a median deviation of 0, missing values, and one of 0 only on the shared samples.
ROWS = [
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 100],
    [2, 1, 4, 3, 7, 5, 6, 9, 8, -40],
    [0, 0, 0, 0, 0, 0, 1, 3, 2, 7],
    [5, NAN, 3, 8, 1, 9, 2, NAN, 4, 6],
    [1, 1, 1, NAN, 1, 1, 5, 2, 9, 3],
]
# The upper triangle of bicor(t(ROWS), use = "pairwise.complete.obs") in WGCNA 1.72-1.
FROM_WGCNA = [
    *(0.837875093773611, 0.409714081530348, -0.114891751054526, 0.67380487755704),
    *(0.298599172680664, -0.455150921152426, 0.498530184826341),
    *(0.113159743438892, 0.297673840373791, -0.150767257669649),
]


def bicor(x, y):
    def unit(values):
        steps = values - np.median(values)
        if deviation := np.median(np.abs(steps)):
            steps = steps * np.maximum(0, 1 - (steps / (9 * deviation)) ** 2) ** 2
        else:
            steps = values - values.mean()
        return steps / np.linalg.norm(steps)

    shared = ~np.isnan(x + y)
    return unit(x[shared]) @ unit(y[shared])


def test_scores_are_those_of_wgcna():
    found = find_pairs([*ROWS, [4] * 10], metric="bicor", threshold=-1)

    assert found.score[np.lexsort((found.j, found.i))] == pytest.approx(FROM_WGCNA, abs=1e-13)
    assert found.report.left_out == {"constant": [5]}


@pytest.mark.parametrize("method", ["exact", "scan"])
def test_a_network_has_the_best_pairs(method):
    random = np.random.default_rng(0)
    genes = random.normal(size=(6, 21))[np.arange(60) % 6] + random.standard_t(2, (60, 21)) / 3
    genes[random.random(genes.shape) < 0.01] = NAN
    genes[::2] *= -1
    scores = {(i, j): bicor(genes[i], genes[j]) for j in range(60) for i in range(j)}
    best = sorted(scores, key=lambda pair: -abs(scores[pair]))[:50]

    found = find_network(genes, metric="bicor", absolute=True, top=50, method=method)

    assert list(zip(found.i, found.j, strict=True)) == best
    assert found.score == pytest.approx([scores[pair] for pair in best], abs=1e-13)
