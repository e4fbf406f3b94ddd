"""The recall promise, held to account by counting misses."""

import naive
import numpy as np
import pytest
import samples
from scipy import stats

from mspp_dask import find_pairs
from mspp_dask.methods.hashing import guarantee
from mspp_dask.methods.hashing import method as hashing
from mspp_dask.search.accumulators.top import Top
from mspp_dask.spaces.dense.gaussian_code import GaussianCode

PLANTED = 150


def boundary_pairs(seed, distance):
    """Unit rows. Row k is `distance` from row k + 1000 for k < PLANTED, and a shade further for
    the next PLANTED, which take the place of any that are missed and so keep the radius tight."""
    random = np.random.default_rng(seed)
    x, away = random.normal(size=(2000, 48)), random.normal(size=(2 * PLANTED, 48))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    first = x[: 2 * PLANTED]
    away -= first * np.sum(away * first, axis=1, keepdims=True)
    away /= np.linalg.norm(away, axis=1, keepdims=True)
    angles = 2 * np.arcsin(np.repeat([distance, 1.0001 * distance], PLANTED)[:, None] / 2)
    x[1000 : 1000 + 2 * PLANTED] = first * np.cos(angles) + away * np.sin(angles)
    return x


@pytest.mark.parametrize(
    "options",
    [
        {"top": PLANTED},
        {"top": PLANTED, "queue_size": 3},
        {"top": PLANTED, "metric": "cosine", "absolute": True},
        {"threshold": 0.400001},
        {"threshold": 0.400001, "queue_size": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("method", ["hash", "scan"])
def test_boundary_pairs_are_missed_no_more_often_than_promised(method, options):
    missed = promised = 0
    seeds = range(12)
    for seed in seeds:
        pairs = find_pairs(
            boundary_pairs(seed, 0.4), method=method, recall=0.9, seed=seed, **options
        )
        assert pairs.report.method == method
        assert pairs.report.recall >= 0.9
        missed += PLANTED - np.count_nonzero((pairs.j - pairs.i == 1000) & (pairs.i < PLANTED))
        promised += (1 - pairs.report.recall) / len(seeds)

    assert missed > 0, "nothing was missed, so the test has no power"
    assert missed <= stats.binom.ppf(0.9999, PLANTED * len(seeds), promised)


@pytest.mark.parametrize("width", [None, 0.5, 1.0, 4.0])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_bits_flip_as_their_law_says(width, offset):
    x = boundary_pairs(0, 0.4) + (offset if width else 0)
    bits = GaussianCode(np.zeros(48), 1024, width, 1e-4, (1,))
    codes = np.empty((len(x), bits.words), np.uint32)

    bits.encode(x, np.tile([0.0, 0.0, 1.0], (len(x), 1)), codes)

    flipped = np.bitwise_count(codes[:PLANTED] ^ codes[1000 : 1000 + PLANTED]).sum(axis=1)
    p = bits.flip_probability(0.4)
    assert flipped.mean() / 1024 == pytest.approx(p, abs=0.005)
    assert flipped.var() == pytest.approx(1024 * p * (1 - p), rel=0.4)


def test_rounds_needed_agrees_with_a_simulation():
    random = np.random.default_rng(0)
    rounds = guarantee.rounds_needed(0.1, 256, 20, 0.05, [])
    differing = random.random((20_000, 256)) < 0.1
    met = np.zeros(len(differing), bool)
    for _ in range(rounds):
        met |= ~differing[:, random.choice(256, 20, replace=False)].any(axis=1)

    assert 1 - met.mean() == pytest.approx(0.05, abs=0.008)
    assert guarantee.never_grouped(0.1, 256, [20] * rounds) <= 0.05
    assert guarantee.never_grouped(0.1, 256, [20] * (rounds - 1)) > 0.05


def test_hand_set_rounds_report_what_they_reach():
    pairs = find_pairs(boundary_pairs(0, 0.4), top=PLANTED, bits=40, rounds=2)

    assert pairs.report.plan["rounds"] == 2
    assert pairs.report.recall < 0.9
    assert "do not guarantee" in pairs.report.summary()


def test_the_papers_method_finds_close_pairs_and_promises_nothing():
    x = boundary_pairs(0, 0.02)[np.r_[:400, 1000:1400], :12]

    pairs = find_pairs(x, top=50, method="paper", levels=4, bits=10, rounds=6, queue_size=5000)

    assert np.all(pairs.j - pairs.i == 400)
    assert len(pairs) == 50
    assert pairs.report.plan == {"levels": 4, "bits": 10, "rounds": 6, "queue_size": 5000}
    assert pairs.report.recall is None
    assert "no recall guarantee" in pairs.report.summary()


@pytest.mark.parametrize("method", samples.METHODS)
def test_a_sample_that_promises_too_many_close_pairs_loses_none(method, monkeypatch):
    monkeypatch.setattr(Top, "provisional_radius", lambda *_: 4.0)  # It holds some 400 pairs.
    x = np.random.default_rng(0).normal(size=(300, 20))

    pairs = find_pairs(x, top=5000, method=method, recall=samples.SURE)

    naive.check(pairs, x, top=5000)
    ledger = pairs.report.recall_ledger
    assert {line["purpose"][:6] for line in ledger} == ({"code 1", "code 2"} if ledger else set())
    assert sum(line["allowed"] for line in ledger) <= (1 - samples.SURE) * (1 + 1e-9)


def test_rounds_that_meet_far_too_many_pairs_give_way_to_a_scan(monkeypatch):
    monkeypatch.setattr(hashing, "PATIENCE", 0)
    x = np.random.default_rng(0).normal(size=(1500, 60))

    pairs = find_pairs(x, top=20, method="hash", queue_size=20, recall=samples.SURE)

    assert pairs.report.method == "scan"
    naive.check(pairs, x, top=20)


@pytest.mark.parametrize("against", [False, True])
@pytest.mark.parametrize(
    "question", [{"top": 100}, {"top": 30_000}, {"threshold": 0.5}, {"neighbors": 2}], ids=str
)
@pytest.mark.parametrize("method", ["auto", *samples.METHODS])
def test_the_ledger_stays_within_the_budget(method, question, against):
    x = boundary_pairs(0, 0.4)
    x[::97, 3] = np.nan
    data, second = (x[:1000], x[1000:]) if against else (x, None)

    report = find_pairs(data, against=second, method=method, recall=0.9, **question).report

    ledger = report.recall_ledger
    assert bool(ledger) or report.method == "exact"
    assert sum(line["allowed"] for line in ledger) <= 0.1 + 1e-12
    assert all(line["reached"] <= line["allowed"] + 1e-12 for line in ledger)
    assert report.recall == pytest.approx(1 - sum(line["reached"] for line in ledger))
