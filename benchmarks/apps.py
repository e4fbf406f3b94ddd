"""The applications beside their peers, and the paper's Table 6.

    MSPP_DATA=FOLDER python -m benchmarks.apps [--peers PYTHON] [--workers N] [PART ...]

pyattimo and STUMPY run in the interpreter PYTHON, and are left out without one. The parts
`breadth_COMMAND` race one command on generated inputs, at one size and ten times it.
"""

import argparse
import json
import subprocess
import tempfile
import time
from contextlib import nullcontext
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import radius_neighbors_graph

import mspp_dask as mspp
from benchmarks import plain
from benchmarks.common import data_path, header, load, row, timed
from benchmarks.ingest import in_process
from mspp_dask.jobs.clusters import local_client

PYATTIMO = """
import pyattimo
start = time.perf_counter()
found = pyattimo.MotifsIterator(series, w=window, top_k=top, delta=0.01, exclusion_zone=window)
found = [sorted([motif.a, motif.b]) for motif in found]
print(json.dumps([time.perf_counter() - start, found]))
"""
STUMPY = """
import stumpy
stumpy.stump(series[: 3 * window], window)
start = time.perf_counter()
stumpy.stump(series, window)
print(json.dumps([time.perf_counter() - start, None]))
"""
STUMPY_VALUES = 50_000  # Its time is quadratic in the windows, and is scaled from these.
PATIENCE = 100  # Seconds after which a peer is stopped.
TABLE_6 = [(5000, 5, 1808), (10_000, 5, 3325), (15_000, 10, 5037), (20_000, 10, 6941)]


def peer(python, code, series, window, top=1):
    """The seconds that `code` reports, and its motifs. None if it takes too long."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "series.npy"), series.astype(np.float64))
        given = f"series, window, top = numpy.load({str(path)!r}), {window}, {top}"
        there = f"os.chdir({folder!r})"  # pyattimo leaves a file in the working folder.
        command = [python, "-c", f"import json, os, time, numpy\n{there}\n{given}\n{code}"]
        try:
            done = subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            return None
    return json.loads(done.stdout.splitlines()[-1])


def motif_series():
    if (power := load("power_gap")) is not None:
        yield "power_gap", power[:500_000], 600
    if (ecg := load("ecg")) is not None:
        yield "ecg", ecg[np.isfinite(ecg)][:1_000_000], 1000


def motifs(python, top):
    header("Series", "Top", "mspp", "Last motif", "Peer", "Its time", "Ratio", "Same motifs")
    for name, series, window in motif_series():
        seconds, found = timed(partial(mspp.find_motifs, series, window=window, top=top), 2)
        pairs = [[i, j] for i, j, _ in found]
        ours = name, top, f"{seconds:.2f} s", f"{tuple(pairs[-1])} at {found.score[-1]:.3f}"
        if python is None:
            row(*ours, *[""] * 4)
            continue
        if theirs := peer(python, PYATTIMO, series, window, top):
            same = f"{sum(pair in theirs[1] for pair in pairs)} of {top}"
            row(*ours, "pyattimo", f"{theirs[0]:.1f} s", f"{theirs[0] / seconds:.1f}×", same)
        else:
            row(*ours, "pyattimo", f"over {PATIENCE} s", f"over {PATIENCE / seconds:.0f}×", "")
        if top == 1 and (theirs := peer(python, STUMPY, series[:STUMPY_VALUES], window)):
            scaled = theirs[0] * ((len(series) - window) / (STUMPY_VALUES - window)) ** 2
            row(*ours, "STUMPY, scaled", f"{scaled:,.0f} s", f"{scaled / seconds:,.0f}×", "")


def memory(python):
    if path := data_path("power_gap.npz"):
        header("All of power_gap, window 1,000", "Time, with start-up", "Peak memory")
        for top in (1, 3):
            code = f"import mspp_dask; mspp_dask.find_motifs({str(path)!r}, window=1000, top={top})"
            seconds, peak = in_process(code)
            row(f"top {top}", f"{seconds:.1f} s", f"{peak / 1e9:.2f} GB")


@cache
def genotypes():
    from bed_reader import open_bed

    path = data_path("g1k_chr20.bed")
    return path and np.ascontiguousarray(open_bed(path).read().T)


def agree(found, wanted):
    if np.shape(found) != np.shape(wanted):
        return False
    exact = np.asarray(wanted).dtype.kind != "f"
    return np.array_equal(found, wanted) if exact else np.allclose(found, wanted, atol=1e-6)


def race(work, ours, baseline, theirs):
    """Time both, and compare the arrays that they return."""
    (seconds, found), (their_seconds, wanted) = timed(ours, 2), timed(theirs)
    same = "yes" if agree(found, wanted) else "no"
    times = f"{seconds:.3f} s", baseline, f"{their_seconds:.3f} s"
    row(work, *times, f"{their_seconds / seconds:.2f}×", same)


def race_header(command):
    header(f"`{command}`", "mspp", "Baseline", "Its time", "Ratio", "Same answer")


def sized(name, rows):
    return f"{name}, {rows.shape[0]:,} × {rows.shape[1]}"


def greedy_drop(frame, threshold):
    close, keep = frame.corr().abs().to_numpy() >= threshold, np.zeros(frame.shape[1], bool)
    for k in np.argsort(-frame.var().to_numpy(), kind="stable"):
        keep[k] = not close[k, keep].any()
    return keep


def prune(python):
    race_header("prune")
    for name, count in ("colon", 200), ("mll", 10_000):
        if (rows := load(name)) is not None:
            frame = pd.DataFrame(rows[:count].T.astype(np.float64))
            race(
                f"{sized(name, rows[:count])}, threshold 0.8",
                lambda frame=frame: mspp.DropCorrelated(0.8).fit(frame).get_support(),
                "pandas `corr`, greedy drop",
                partial(greedy_drop, frame, 0.8),
            )


def best_of(table, top):
    """The `top` largest entries above the diagonal, as sorted flat positions."""
    np.fill_diagonal(table, 0)
    least = np.sort(table.max(axis=1))[-2 * top]  # No more than the last of them.
    places = np.flatnonzero(table >= least)
    places = places[places // len(table) < places % len(table)]
    return np.sort(places[np.argsort(table.flat[places])[-top:]])


def positions(found, count):
    return np.sort(found.i.astype(np.int64) * count + found.j)


def network(python):
    race_header("network")
    for name in "colon", "mll":
        if (rows := load(name)) is not None:
            race(
                f"{sized(name, rows)}, top 1,000",
                lambda rows=rows: positions(mspp.find_network(rows, min_samples=0), len(rows)),
                "`np.corrcoef`, edges only",
                lambda rows=rows: best_of(np.corrcoef(rows), 1000),
            )


def largest_differences(rows, first, top):
    return best_of(np.abs(np.corrcoef(rows[:, first]) - np.corrcoef(rows[:, ~first])), top)


def differential(python):
    race_header("differential")
    for name in "colon", "mll":
        if (rows := load(name)) is not None:
            first = np.arange(rows.shape[1]) % 2 == 0
            find = partial(mspp.find_differential, rows, first, min_samples=0)
            race(
                f"{sized(name, rows)}, top 100",
                lambda find=find, rows=rows: positions(find(), len(rows)),
                "two `np.corrcoef`",
                partial(largest_differences, rows, first, 100),
            )


def planted(python):
    """Two common variants are shuffled, and then 70% of the cases copy one from the other."""
    if (rows := genotypes()) is None:
        return
    rows, random = rows.copy(), np.random.default_rng(0)
    cases = random.permutation(rows.shape[1]) < rows.shape[1] // 2
    i, j = np.flatnonzero(abs(rows.mean(axis=1) - 1) < 0.1)[[0, -1]]
    rows[i], rows[j] = random.permutation(rows[i]), random.permutation(rows[j])
    copied = random.permutation(np.flatnonzero(cases))[: round(0.7 * cases.sum())]
    rows[j, copied] = rows[i, copied]
    header(f"g1k_chr20 with ({i}, {j}) planted", "First", "Difference", "p", "Second", "Time")
    shuffled = random.permutation(cases)
    for name, labels, options in [
        ("true labels", cases, {}),
        ("shuffled labels", shuffled, {}),
        ("shuffled labels, `maf=0`", shuffled, {"maf": 0}),
    ]:
        seconds, found = timed(partial(mspp.find_differential, rows, labels, top=2, **options))
        sizes = [f"{abs(score):.2f}" for score in found.score]
        first = f"({found.i[0]}, {found.j[0]})"
        row(name, first, sizes[0], f"{found.p_value[0]:.0e}", sizes[1], f"{seconds:.2f} s")


def images():
    if (rows := load("fashion_mnist")) is not None:
        yield from (rows[:count] for count in (2000, 40_000))


def first_of_group(rows, threshold):
    graph = radius_neighbors_graph(rows.astype(np.float32), threshold)
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def dedup(python):
    race_header("dedup")
    for rows in images():
        race(
            f"{sized('fashion_mnist', rows)}, threshold 500",
            lambda rows=rows: mspp.find_duplicates(rows, threshold=500, chains=True).kept_i,
            "`radius_neighbors_graph`, components",
            partial(first_of_group, rows, 500),
        )


def outliers(python):
    race_header("outliers")
    for rows in images():
        race(
            f"{sized('fashion_mnist', rows)}, top 10",
            lambda rows=rows: mspp.find_outliers(rows).score,
            "`NearestNeighbors`",
            partial(plain.outliers, rows.astype(np.float32), 10),
        )


def clustering_inputs():
    spreads = [0.2, 1, 2, 3, 4]
    yield (
        "unequal spreads",
        5,
        *make_blobs(6000, 20, centers=5, cluster_std=spreads, random_state=0),
    )
    if (rows := load("fashion_mnist")) is not None:
        yield "fashion_mnist", 10, rows.astype(np.float32), None
    for name, spread in ("separate blobs", 1), ("overlapping blobs", 12):
        rows, truth = make_blobs(1_000_000, 100, centers=50, cluster_std=spread, random_state=0)
        yield name, 50, rows.astype(np.float32), truth


def cluster(python):
    header("Points", "Clusters", "Estimator", "Time", "Inertia, to `KMeans`", "Adjusted Rand")
    for name, k, rows, truth in clustering_inputs():
        kinds = {kind.__name__: kind for kind in (KMeans, MiniBatchKMeans, mspp.PairKMeans)}
        if len(rows) < 10_000:
            kinds["PairKMeans(published=True)"] = partial(mspp.PairKMeans, published=True)
        inertias = []
        for label, kind in kinds.items():
            seconds, model = timed(partial(kind(k, random_state=0).fit, rows))
            inertias.append(model.inertia_)
            rand = "" if truth is None else f"{adjusted_rand_score(truth, model.labels_):.3f}"
            ratio = f"{model.inertia_ / inertias[0]:.3f}"
            row(sized(name, rows), k, f"`{label}`", f"{seconds:.2f} s", ratio, rand)


def table_6(python):
    header("Points", "Clusters", "Paper's sample", "Method", "Sample", "Accuracy", "Time")
    for points, k, sample in TABLE_6:
        rows, truth = make_blobs(points, 20, centers=k, random_state=points)
        for method in "paper", "auto":
            find = partial(mspp.find_clusters, rows, clusters=k, published=True, method=method)
            seconds, found = timed(find)
            right = pd.crosstab(truth, found.cluster).to_numpy()
            accuracy = min(right.max(axis=0).sum(), right.max(axis=1).sum()) / points
            sizes = f"{points:,}", k, f"{sample:,}", f"`{method}`", f"{len(found.seeds):,}"
            row(*sizes, f"{accuracy:.3f}", f"{seconds:.2f} s")


def blobs(random, count, width=32, kinds=30):
    kind, centres = random.integers(kinds, size=count), random.normal(size=(kinds, width))
    spreads = random.uniform(0.3, 1.5, (kinds, 1))
    return centres[kind] + spreads[kind] * random.normal(size=(count, width))


def wide(random, count):
    rows = blobs(random, count // 4, 20) @ random.normal(size=(20, 2000))
    return rows + random.normal(0, 3, rows.shape)


def copies(random, count):
    rows = random.normal(size=(count // 100, 50))[random.integers(count // 100, size=count)]
    return rows + (random.random((count, 1)) < 0.5) * random.normal(0, 1e-3, rows.shape)


def gaps(random, count):
    rows = blobs(random, count // 2, 40)
    return np.where(random.random(rows.shape) < 0.01, np.nan, rows)


KINDS = {
    "noise": lambda random, count: random.normal(size=(count, 64)),
    "narrow": lambda random, count: random.normal(size=(count, 8)),
    "wide": wide,
    "clustered": blobs,
    "heavy-tailed": lambda random, count: random.standard_t(2, (count, 100)),
    "sparse": lambda random, count: random.poisson(0.15, (count, 300)).astype(float),
    "copies": copies,
    "gaps": gaps,
}
SERIES = {
    "random walk": lambda random, count: random.normal(size=count).cumsum(),
    "noise": lambda random, count: random.normal(size=count),
    "sine and noise": lambda random, count: (
        np.sin(np.arange(count) / 11.3) + random.normal(0, 0.2, count)
    ),
}


def two_prunes(rows):
    options = {"points": "rows", "threshold": 0.8, "priorities": -np.arange(len(rows))}
    return lambda: mspp.prune_features(rows, **options).keep, partial(plain.prune, rows, 0.8)


def two_dedups(rows):
    near = max(1.0001 * np.nanquantile(pdist(rows[:400]), 1e-3), 0.01)
    find = partial(mspp.find_duplicates, rows, threshold=near, metric="euclidean", chains=True)
    return lambda: find().kept_i, partial(plain.dedup, rows, near)


def two_networks(rows, top):
    find = partial(mspp.find_network, rows, top=top, min_samples=0)
    return lambda: find().score, partial(plain.network, rows, top)


def two_differentials(rows, top):
    first = np.arange(rows.shape[1]) % 2 == 0
    find = partial(mspp.find_differential, rows, first, top=top, min_samples=0, maf=0)
    return lambda: abs(find().score), partial(plain.differential, rows, first, top)


def two_outliers(rows, top):
    return lambda: mspp.find_outliers(rows, top=top).score, partial(plain.outliers, rows, top)


def two_clusterings(rows):
    filled = np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows)
    return (
        lambda: mspp.find_clusters(rows, clusters=10).inertia,
        lambda: KMeans(10, random_state=0).fit(filled).inertia_,
    )


def two_motifs(series, window, top):
    find = partial(mspp.find_motifs, series, window=window, top=top)
    return lambda: find().score[0], partial(plain.motif, series, window)


BREADTH = {  # What gives our call and the baseline, and the options to try.
    "prune": (two_prunes, [{}]),
    "dedup": (two_dedups, [{}]),
    "network": (two_networks, [{"top": 100}, {"top": 40_000}]),
    "differential": (two_differentials, [{"top": 100}, {"top": 40_000}]),
    "outliers": (two_outliers, [{"top": 10}, {"top": 400}]),
    "cluster": (two_clusterings, [{}]),
    "motifs": (two_motifs, [{"window": w, "top": top} for w in (32, 500) for top in (1, 10)]),
}


def breadth(command, python):
    """Each cell has our seconds, and how many times faster than the baseline that is."""
    calls, tries = BREADTH[command]
    kinds, size = (SERIES, 6000) if command == "motifs" else (KINDS, 2000)
    for make in list(kinds.values())[-2:]:
        for call in calls(make(np.random.default_rng(0), size // 2), **tries[0]):
            call()
    header(f"`{command}`", "Size", *kinds)
    for options, count in product(tries, (size, 10 * size)):
        cells = []
        for make in kinds.values():
            ours, theirs = calls(make(np.random.default_rng(count), count), **options)
            (seconds, found), (their_seconds, wanted) = timed(ours), timed(theirs)
            time.sleep(0.1)  # The baseline's threads spin on for a moment.
            remark = "" if agree(found, wanted) else ", differs"
            if command == "cluster":
                remark = f", inertia {found / wanted:.2f}"
            cells.append(f"{seconds:.2f} s, {their_seconds / seconds:.2g}×{remark}")
        row(", ".join(f"{name} {value:,}" for name, value in options.items()), f"{count:,}", *cells)


PARTS = {"motif": partial(motifs, top=1), "ten_motifs": partial(motifs, top=10)} | {
    part.__name__: part
    for part in (memory, prune, network, dedup, outliers, differential, planted, cluster, table_6)
}
PARTS |= {f"breadth_{command}": partial(breadth, command) for command in BREADTH}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter with pyattimo and STUMPY")
    parser.add_argument("--workers", type=int, help="run on a LocalCluster of so many processes")
    arguments = parser.parse_args()
    with local_client(arguments.workers) if arguments.workers else nullcontext():
        rows = np.random.default_rng(0).normal(size=(500, 20))
        for kind in KMeans, mspp.PairKMeans:  # Loads the kernels and the libraries.
            kind(2).fit(rows), kind(2).fit(rows.astype(np.float32))
        for name in arguments.parts or PARTS:
            PARTS[name](arguments.peers)


if __name__ == "__main__":
    main()
