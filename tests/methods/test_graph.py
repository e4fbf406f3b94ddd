"""The neighbour graph: its bound holds as often as it claims, wherever the work is done."""

import json
from functools import cache

import dask
import dask.array as da
import naive
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats
from scipy.spatial.distance import cdist

from mspp_dask import InputError, SearchSettings, find_pairs
from mspp_dask.cli.parser import mspp
from mspp_dask.execution.executor import Executor
from mspp_dask.io.inputs import open_matrix
from mspp_dask.methods.exact.seeded import SeededTiles
from mspp_dask.methods.graph.check import lower_bound
from mspp_dask.search.search import Search

K = 6
GRAPH = {"neighbors": K, "method": "graph", "mean_recall": 0.9}


def noise(random, points):
    return random.normal(size=(points, 40))


def hubs(random, points):
    """A few points near the origin are among the neighbours of all the others."""
    return noise(random, points) * np.where(random.random((points, 1)) < 0.03, 0.6, 1)


def duplicates(random, points):
    """Half the rows are copies, some of them of very few rows."""
    x = noise(random, points)
    x[::2] = x[1::2][np.minimum(random.zipf(1.15, points // 2), points // 2) - 1]
    return x


def clusters(random, points):
    sizes = random.dirichlet(np.ones(4))
    return noise(random, points) + 2 * noise(random, 4)[random.choice(4, points, p=sizes)]


HARD = [noise, hubs, duplicates, clusters]


@cache
def sample(kind=noise, points=6000):
    return kind(np.random.default_rng(0), points).astype(np.float32)


@cache
def nearest_distances(kind, points):
    distances = cdist(*[sample(kind, points)] * 2)
    return np.sort(np.partition(distances, K, axis=1)[:, : K + 1])[
        :, 1:
    ]  # Without the point itself.


def true_recall(pairs, nearest):
    """A point that ties with the last true neighbour stands in for it, but for no nearer one."""
    found, last = pairs.score.reshape(nearest.shape), nearest[:, -1:]
    tied, truly_tied = (np.isclose(each, last, rtol=1e-9, atol=0) for each in (found, nearest))
    nearer = np.sum((found < last) & ~tied, axis=1)
    return np.mean(nearer + np.minimum(tied.sum(axis=1), truly_tied.sum(axis=1))) / K


def check_bound(kind, points, seeds, target):
    """The confidence is low, so that a bound that is too bold would fail often."""
    wrong, errors, x = 0, [], sample(kind, points)
    for seed in seeds:
        pairs = find_pairs(x, **GRAPH | {"mean_recall": target}, recall=0.8, seed=seed)
        report, mean = pairs.report, pairs.report.mean_recall
        true = true_recall(pairs, nearest_distances(kind, points))
        assert true < 1, "nothing was missed, so the test has no power"
        assert (report.method, report.recall) == ("graph", None)
        assert mean["measured"] > mean["at_least"] >= target
        spent = sum(share["reached"] for share in report.recall_ledger)
        assert 0.8 <= mean["confidence"] == pytest.approx(1 - spent)
        wrong += true < mean["at_least"]
        errors.append((mean["measured"] - true) / np.sqrt(true * (1 - true) / mean["sample"]))
    assert wrong <= stats.binom.ppf(0.99, len(seeds), 0.2)
    # Sampled points that had any help would do better than the others. The errors are scaled by
    # the largest deviation that a mean of values from 0 to 1 can have.
    assert abs(np.mean(errors)) < 3 / np.sqrt(len(seeds))


@pytest.mark.parametrize("kind", HARD)
def test_the_bound_holds_on_hard_data(kind):
    check_bound(kind, 4000, range(3), 0.9)


@pytest.mark.slow
@pytest.mark.parametrize("target", [0.7, 0.9])
@pytest.mark.parametrize("kind", HARD)
def test_the_bound_holds_over_many_seeds(kind, target):
    check_bound(kind, 5000, range(40), target)


@pytest.mark.parametrize("share", [0.5, 0.9, 0.995])
def test_the_lower_bound_errs_no_more_often_than_its_risk(share):
    """All or nothing is the hardest case, and its chances can be summed exactly."""
    size, risk = 200, 0.05
    found = np.arange(int(stats.binom.ppf(0.5, size, share)), size + 1)
    bounds = np.array([lower_bound(1.0 * (np.arange(size) < count), risk) for count in found[:30]])
    first_wrong = found[0] + np.count_nonzero(bounds <= share)
    assert stats.binom.sf(first_wrong - 1, size, share) <= risk
    assert bounds[0] > share - 0.15


@pytest.mark.parametrize(("metric", "attributes"), [("pearson", 16), ("cosine", 270)])
def test_scores_are_exact_and_rows_without_a_graph_are_served(metric, attributes):
    x = sample()[:150, :4] @ np.random.default_rng(0).normal(size=(4, attributes)).astype("f4")
    x[5, 2], x[7], x[20:40] = np.nan, 0, x[9]
    pairs = find_pairs(x, metric=metric, **GRAPH)
    assert "mean recall 1.0000 in a sample of" in pairs.report.summary()
    naive.check(pairs, x, metric=metric, neighbors=K)


@cache
def reference():
    pairs = find_pairs(sample(), **GRAPH)
    return list(pairs), pairs.report.mean_recall


def test_memory_chunks_and_workers_change_nothing(client):
    with dask.config.set(num_workers=3):
        chunked = find_pairs(da.from_array(sample(), (700, 9)), memory="16MB", **GRAPH)
    for pairs in chunked, find_pairs(sample(), client=client, **GRAPH):
        assert (list(pairs), pairs.report.mean_recall) == reference()


class Saves:
    """A checkpoint that stops the search after each save."""

    arrays, count = None, 0

    def load(self):
        return self.arrays

    def save(self, arrays):
        self.arrays, self.count = arrays, self.count + 1
        raise InterruptedError


def resumed(x, **options):
    saves = Saves()
    while True:
        try:
            settings = SearchSettings(**options)
            return Search(open_matrix(x), settings, Executor(), checkpoint=saves).collect()
        except InterruptedError:
            continue


def test_it_resumes_after_any_step():
    pairs = resumed(sample(), **GRAPH)
    assert len(pairs.report.recall_ledger) > 1
    assert (list(pairs), pairs.report.mean_recall) == reference()


def test_a_graph_that_cannot_reach_the_target_gives_way():
    """The clusters are so far apart that quantised points look alike within each."""
    x = sample()[:900] + 300 * sample()[np.arange(900) % 3]
    pairs = resumed(x, **GRAPH)
    report = pairs.report
    assert (report.method, report.recall, report.mean_recall) == ("exact", 1, None)
    assert not any(share["reached"] for share in report.recall_ledger)
    assert "gave way to an exact search" in find_pairs(x, **GRAPH).report.summary()
    naive.check(pairs, x, neighbors=K)


LARGE = da.random.default_rng(0).standard_normal((10**6, 256), chunks=(2000, -1))


def preview(x, against=None, **options):
    sets = open_matrix(x), None if against is None else open_matrix(against)
    settings = SearchSettings(neighbors=K, **options)
    return Search(sets[0], settings, Executor(), sets[1]).preview()


def test_only_the_searches_that_gain_use_the_graph():
    assert preview(LARGE, mean_recall=0.9)["method"] == "graph"
    for x, more in [
        (LARGE[:2000], {}),
        (LARGE[:, :3], {}),
        (LARGE, {"against": LARGE[:100_000]}),
        (LARGE, {"threshold": 20}),
        (LARGE, {"only": [1, 2]}),
        (LARGE, {"mean_recall": 1}),
    ]:
        assert preview(x, **{"mean_recall": 0.9} | more)["method"] == "exact"


def test_a_long_search_says_at_its_start_that_mean_recall_is_quicker(caplog):
    def stop(stage, done, known):
        if stage == "encode":
            raise InterruptedError

    with dask.config.set(num_workers=2), pytest.raises(InterruptedError):
        find_pairs(LARGE, neighbors=K, progress=stop)
    assert "minutes. Setting mean_recall" in caplog.text
    assert "note" not in preview(LARGE[:5000])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean_recall": 0.9}, "Set neighbors"),
        ({"neighbors": 2, "method": "graph"}, "Set mean_recall"),
        ({"neighbors": 2, "mean_recall": 0.9, "method": "hash"}, "Hashing has no"),
        (GRAPH | {"mean_recall": 1}, "A sample cannot"),
        (GRAPH | {"metric": "cosine", "absolute": True}, "cannot search"),
    ],
)
def test_what_it_cannot_do_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        find_pairs(sample()[:50], **options)


def test_the_command_reports_the_recall_and_measures_it_anew_after_an_append(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = f"pairs x.npy --neighbors {K} --mean-recall 0.9 --method graph --state state -o x.csv"
    for rows in (5000, 6000):
        np.save("x.npy", sample()[:rows])
        done = CliRunner().invoke(mspp, line, catch_exceptions=False)
    assert "with confidence 0.999" in done.stderr
    assert json.loads((tmp_path / "x.csv.report.json").read_text())["mean_recall"] == reference()[1]


@pytest.mark.parametrize("kind", [hubs, duplicates, clusters])
@pytest.mark.parametrize("memory", [10**9, 10**6], ids=["with a graph", "without"])
def test_the_exact_search_that_starts_from_a_graph_misses_nothing(kind, memory, monkeypatch):
    """Its own estimate is kept, but at a price that wins among so few points."""
    estimate = SeededTiles.estimate

    def cheap(problem, outlook):
        problem.executor.memory = memory
        return (plan := estimate(problem, outlook)) and type(plan)(**vars(plan) | {"cost": 0})

    monkeypatch.setattr(SeededTiles, "estimate", cheap)
    x = np.tile(sample(kind)[:700], 7) * np.random.default_rng(0).lognormal(0, 0.3, (700, 1))
    pairs = find_pairs(x.astype(np.float32), neighbors=K)
    assert pairs.report.plan["first_bounds"] == "graph"
    assert ("graph" in pairs.report.seconds) == (memory > 10**6)
    naive.check(pairs, x.astype(np.float32), neighbors=K)
