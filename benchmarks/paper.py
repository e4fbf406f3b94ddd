"""Tables 1 and 5 of the MSPP paper: its algorithm beside the default method and brute force.

python -m benchmarks.paper [table_1 | table_5 ...]

A-Rank is the true rank of the best pair found. Top-50 and Top-100 are the shares of the truly best
pairs that were found, allowing for ties. Each is a mean over five seeds, as is the time.
"""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks import baseline
from benchmarks.common import figure, header, load, row, run_parts, timed
from benchmarks.pairs import MICROARRAYS
from mspp_dask import find_pairs

SEEDS = range(5)
COLUMNS = "Data", "Baseline, s", "`paper`, s", "A-Rank / Top-50 / Top-100", "`auto`, s", "The same"


def compare(name, x):
    seconds, _ = timed(partial(baseline.closest, x, top=100))
    truth = baseline.closest(x, top=10_000)
    distances, cells = baseline.distances(x, "euclidean", *truth.T), []
    for method in ("paper", "auto"):
        find_pairs(x[:200], method=method)
        runs = []
        for seed in SEEDS:
            mine, pairs = timed(partial(find_pairs, x, method=method, seed=seed))
            rank = 1 + np.count_nonzero(distances < pairs.score[0] * (1 - 1e-12))
            shares = [
                baseline.recall(x, "euclidean", (pairs.i[:top], pairs.j[:top]), truth, top)
                for top in (50, 100)
            ]
            runs.append([mine, rank, *shares])
        cells += ["{:.3g}|{:.1f} / {:.2f} / {:.2f}".format(*np.mean(runs, axis=0)).split("|")]
    row(name, figure(seconds), *cells[0], *cells[1])


def table_1():
    header(*COLUMNS)
    for name in MICROARRAYS:
        if (x := load(name)) is not None:
            compare(f"{name} {len(x):,} × {x.shape[1]}", x)


def table_5():
    """Windows of 1,000 values, drawn at random from the household power series."""
    if (series := load("power_gap")) is None:
        return
    header(*COLUMNS)
    windows = sliding_window_view(series[np.isfinite(series)], 1000)
    for count in range(5_000, 30_001, 5_000):
        drawn = np.random.default_rng(count).choice(len(windows), count, replace=False)
        compare(f"{count:,} windows", windows[drawn])


if __name__ == "__main__":
    run_parts([table_1, table_5])
