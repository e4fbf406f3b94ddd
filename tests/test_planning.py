"""Which method `auto` chooses on typical inputs, and how many tasks a search takes."""

import dask
import numpy as np
import pytest

from mspp_dask import find_pairs


def noise(points, attributes):
    return np.random.default_rng(0).standard_normal((points, attributes), np.float32)


def low_rank(points, attributes):
    """Rows near a subspace of five dimensions, like spectra or images."""
    basis = np.random.default_rng(1).standard_normal((5, attributes), np.float32)
    x = noise(points, attributes)
    return x[:, :5] @ basis + 0.05 * x


def near_copies(points, attributes, spread=0.1):
    """Noise in which 200 rows have a near copy, like embeddings with duplicates."""
    x = noise(points, attributes)
    x[-200:] = x[:200] + spread * x[-200:]
    return x


def genotypes(points, attributes):
    """Allele counts, in which 200 variants nearly repeat another."""
    x = np.random.default_rng(0).integers(3, size=(points, attributes), dtype=np.uint8)
    x[-200:, 5:] = x[:200, 5:]
    return x


CODES = {"hash", "scan"}  # Where the two cost about the same, either is a good choice.
CHOICES = {
    "a small table": (noise, (500, 30), {}, {"exact"}),
    "places on a map": (noise, (50_000, 2), {}, {"exact"}),
    "neighbours in three dimensions": (noise, (20_000, 3), {"neighbors": 5}, {"exact"}),
    "few wide rows": (noise, (100, 5000), {"metric": "pearson"}, {"exact"}),
    "low rank": (low_rank, (20_000, 128), {}, {"exact"}),
    "neighbours at low rank": (low_rank, (10_000, 128), {"neighbors": 5}, {"exact"}),
    "neighbours in noise": (noise, (4000, 64), {"neighbors": 10}, {"exact"}),
    "recall 1": (near_copies, (8000, 128), {"recall": 1}, {"exact"}),
    "the best near copies": (near_copies, (60_000, 128), {}, {"hash"}),
    "near copies by distance": (near_copies, (60_000, 128), {"threshold": 1.5}, {"hash"}),
    "near copies by angle": (
        near_copies,
        (60_000, 128),
        {"metric": "cosine", "threshold": 0.99},
        {"hash"},
    ),
    "linked variants": (
        genotypes,
        (30_000, 400),
        {"metric": "pearson", "absolute": True, "threshold": 0.95},
        CODES,
    ),
    "a weak correlation in many attributes": (
        near_copies,
        (20_000, 512),
        {"metric": "pearson", "threshold": 0.6},
        {"scan"},
    ),
}


@pytest.mark.parametrize(("make", "shape", "options", "methods"), CHOICES.values(), ids=CHOICES)
def test_the_choice_of_auto(make, shape, options, methods):
    assert find_pairs(make(*shape), **options).report.method in methods


def count_tasks(x, **options):
    """The tasks that a search on two threads reports through `progress`."""
    tasks = {}
    with dask.config.set(num_workers=2):
        find_pairs(x, progress=lambda stage, done, known: tasks.update({stage: known}), **options)
    return sum(tasks.values())


@pytest.mark.parametrize("method", ["exact", "scan", "hash"])
@pytest.mark.parametrize("question", [{"top": 100}, {"threshold": 1}, {"neighbors": 1}], ids=str)
def test_a_small_search_takes_few_tasks(method, question):
    """A task costs a cluster's scheduler milliseconds, whatever it computes."""
    x = near_copies(2000, 32)
    x[1000:] = x[:1000] + 0.1 * x[1000:]
    assert 0 < count_tasks(x, method=method, **question) <= 80


@pytest.mark.parametrize(("make", "method"), [(low_rank, "exact"), (near_copies, "hash")])
def test_tasks_grow_more_slowly_than_the_points(make, method):
    few, many = (count_tasks(make(points, 64), method=method) for points in (5000, 40_000))
    assert many <= 3 * few


def test_a_small_budget_takes_a_bounded_number_of_tasks():
    assert count_tasks(near_copies(40_000, 64), method="hash", memory="16MB") <= 200
