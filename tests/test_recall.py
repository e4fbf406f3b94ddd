"""The recall guarantee, tested by counting the misses among pairs at the edge of the answer.

Every input has true pairs at exactly `DISTANCE`, and decoys a shade further apart. A decoy takes
the place of a missed pair, which keeps the radius of the search tight. The recall asked for is
low, so that there are enough misses to count.
"""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from mspp_dask import find_pairs
from mspp_dask.cli.parser import mspp

DISTANCE = 0.4
RECALL = 0.9
SEEDS = range(3)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def moved(rows, distance, random):
    """Unit rows at `distance` from the unit `rows`, each in a random direction."""
    away = random.normal(size=rows.shape)
    away = unit(away - rows * np.sum(away * rows, axis=1, keepdims=True))
    angle = 2 * np.arcsin(distance / 2)
    return rows * np.cos(angle) + away * np.sin(angle)


def two_halves(seed, planted=1000, attributes=48):
    """Two arrays whose even rows are true pairs, and whose odd rows are decoys.

    Partners lie `planted` rows apart, since a search begins with rows at the same place, and
    misses nothing there.
    """
    random = np.random.default_rng(seed)
    left = unit(random.normal(size=(2 * planted, attributes)))
    distances = np.tile([DISTANCE, 1.0001 * DISTANCE], planted)[:, None]
    return left, np.roll(moved(left, distances, random), planted, axis=0)


def halves_with_inner_decoys(seed, planted=1000, attributes=48):
    """The same true pairs, but each odd row is the second nearest of the row before it."""
    random = np.random.default_rng([seed, 1])
    halves = two_halves(seed, planted, attributes)
    for half in halves:
        half[1::2] = moved(half[::2], 1.0001 * DISTANCE, random)
    return halves


def asking(question, planted):
    """The option that makes the true pairs the answer."""
    return {question: {"top": planted, "threshold": 1.00001 * DISTANCE, "neighbors": 1}[question]}


def question_and_halves(question, seed, planted=1000, attributes=48):
    make = halves_with_inner_decoys if question == "neighbors" else two_halves
    return asking(question, planted), *make(seed, planted, attributes)


class Tally:
    """The misses of several searches, and the number that their reported bounds allow."""

    def __init__(self):
        self.planted = self.missed = self.allowed = 0

    def add(self, i, j, planted, recall):
        """`j` counts from the start of the second half."""
        assert RECALL - 1e-9 <= recall < 1
        self.planted += planted
        found = (j == (i + planted) % (2 * planted)) & (i % 2 == 0) & (i < 2 * planted)
        self.missed += planted - np.count_nonzero(found)
        self.allowed += planted * (1 - recall)

    def check(self):
        assert self.missed > 0, "nothing was missed, so the test has no power"
        assert self.missed <= stats.binom.ppf(0.9999, self.planted, self.allowed / self.planted)


@pytest.mark.parametrize("method", ["hash", "scan"])
def test_nearest_neighbors(method):
    tally = Tally()
    for seed in SEEDS:
        asked, left, right = question_and_halves("neighbors", seed)
        x = np.vstack([left, right])
        pairs = find_pairs(x, method=method, recall=RECALL, seed=seed, **asked)
        assert pairs.report.method == method
        tally.add(pairs.i, pairs.j - len(left), 1000, pairs.report.recall)
    tally.check()


@pytest.mark.parametrize("question", ["top", "threshold"])
def test_the_method_that_auto_chooses(question):
    """The input is large enough that an exact search is not the cheapest."""
    asked, left, right = question_and_halves(question, 0, planted=3000, attributes=256)
    others = unit(np.random.default_rng(1).standard_normal((20_000, 256), np.float32))
    pairs = find_pairs(np.vstack([left, right, others], dtype=np.float32), recall=RECALL, **asked)
    assert pairs.report.method in ("hash", "scan")
    tally = Tally()
    tally.add(pairs.i, pairs.j - len(left), 3000, pairs.report.recall)
    tally.check()


@pytest.mark.parametrize("question", ["top", "threshold", "neighbors"])
@pytest.mark.parametrize("method", ["hash", "scan"])
def test_against_a_second_set(method, question):
    tally = Tally()
    for seed in SEEDS:
        asked, left, right = question_and_halves(question, seed)
        if question == "neighbors":  # The decoys of the first set belong in the second.
            right[1::2] = left[1::2]
            left[1::2] = moved(right[1::2], DISTANCE, np.random.default_rng([seed, 2]))
        pairs = find_pairs(left, against=right, method=method, recall=RECALL, seed=seed, **asked)
        assert pairs.report.method == method
        tally.add(pairs.i, pairs.j, 1000, pairs.report.recall)
    tally.check()


@pytest.mark.parametrize("question", ["top", "threshold", "neighbors"])
@pytest.mark.parametrize("method", ["hash", "scan"])
def test_appended_rows(method, question, tmp_path, monkeypatch):
    """Every true pair joins an old row to an appended one."""
    monkeypatch.chdir(tmp_path)
    asked = asking(question, 2000)
    left, right = halves_with_inner_decoys(0, planted=2000)
    line = f"pairs x.npy --method {method} --recall {RECALL} --{question} {asked[question]}"
    for rows in (left, np.vstack([left, right])):
        np.save("x.npy", rows)
        done = CliRunner().invoke(mspp, f"{line} --state state -o x.csv", catch_exceptions=False)
    assert "Built on the answer for the first 4,000" in done.stderr

    table, report = pd.read_csv("x.csv"), json.loads((tmp_path / "x.csv.report.json").read_text())
    tally = Tally()
    tally.add(table.i, table.j - len(left), 2000, report["recall"])
    tally.check()
