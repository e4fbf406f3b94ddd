"""Thresholds, neighbours, genotypes and missing values, each beside the fastest peer.

python -m benchmarks.questions [threshold | neighbors | linkage | corals | gaps ...]

`linkage` needs plink1.9 on the PATH. `corals` needs MSPP_PEERS to name a Python that has CorALS.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import baseline
from benchmarks.common import data_path, figure, header, load, row, run_parts, timed
from mspp_dask import find_pairs

CORALS = """
import sys, time
from corals.threads import set_threads_for_external_libraries
set_threads_for_external_libraries(n_threads=1)
import numpy as np
from corals.correlation.topk.default import cor_topk
x = np.load(sys.argv[1]).T
start = time.perf_counter()
cor_topk(x, k=2 * 10_000 + x.shape[1], correlation_type="pearson", n_jobs=int(sys.argv[2]))
print(time.perf_counter() - start)
"""


def ours(x, repeats=2, **options):
    find_pairs(x[:3000], **options)
    return timed(partial(find_pairs, x, **options), repeats)


def compare(work, seconds, peer, theirs, recall):
    row(
        work, figure(seconds), peer, figure(theirs), f"{figure(theirs / seconds)}×", f"{recall:.4f}"
    )


def threshold():
    if (x := load("fashion_mnist")) is None:
        return
    radius = 685
    theirs, near = timed(partial(baseline.closest, x, radius=radius + 1))
    count = np.count_nonzero(baseline.distances(x, "euclidean", *near.T) <= radius)
    seconds, pairs = ours(x, threshold=radius)
    recall = baseline.recall(x, "euclidean", (pairs.i, pairs.j), near, count)
    compare(
        f"Fashion-MNIST, the {count:,} pairs within {radius}", seconds, "baseline", theirs, recall
    )


def neighbors():
    import faiss
    from sklearn.neighbors import NearestNeighbors

    if (x := load("fashion_mnist")) is None:
        return
    seconds, pairs = ours(x, neighbors=10)
    theirs, others = timed(partial(baseline.nearest, x, "euclidean", 12))
    true = baseline.distances(x, "euclidean", np.repeat(np.arange(len(x)), 12), others.ravel())
    tenth = np.sort(true.reshape(-1, 12), axis=1)[:, 9]
    recall = np.count_nonzero(pairs.score <= tenth[pairs.i] * (1 + 1e-12)) / (10 * len(x))
    work, floats = "Fashion-MNIST, `neighbors=10`", x.astype(np.float32)
    compare(work, seconds, "baseline", theirs, recall)
    # Both take time in proportion to the queries, so a tenth of them is timed.
    some, search = floats[: len(x) // 10], NearestNeighbors(algorithm="brute").fit(floats)
    for peer, query in {
        "FAISS flat": partial(faiss.knn, some, floats, 11),
        "scikit-learn": partial(search.kneighbors, some, 11),
    }.items():
        compare(work, seconds, f"{peer}, scaled from a tenth", 10 * timed(query)[0], recall)


def linkage():
    if (bed := data_path("g1k_chr20.bed")) is None:
        return
    with tempfile.TemporaryDirectory() as folder:

        def run(command):
            return subprocess.run(command, cwd=folder, check=True, capture_output=True)

        # Some IDs repeat, so PLINK gets a copy in which a variant's ID is its row.
        for suffix in (".bed", ".fam"):
            Path(folder, "in" + suffix).write_bytes(bed.with_suffix(suffix).read_bytes())
        variants = pd.read_csv(bed.with_suffix(".bim"), sep=r"\s+", header=None)
        variants[1] = variants.index
        variants.to_csv(Path(folder, "in.bim"), sep="\t", header=False, index=False)

        plink = (
            f"plink1.9 --bfile in --r2 inter-chr --ld-window-r2 0.8 --threads {baseline.THREADS}"
        )
        theirs, _ = timed(partial(run, plink.split()))
        true = pd.read_csv(Path(folder, "plink.ld"), sep=r"\s+", usecols=["SNP_A", "SNP_B"])
        true = set(map(tuple, true.to_numpy().tolist()))
        command = [sys.executable, "-m", "mspp_dask.cli", "pairs", "in.bed", "-o", "ld.csv"]
        command += ["--metric", "pearson", "--absolute", "--threshold", str(0.8**0.5)]
        for extra in ("", " --recall 1"):
            seconds, _ = timed(partial(run, command + extra.split()), 2)
            found = set(
                map(tuple, pd.read_csv(Path(folder, "ld.csv"))[["i", "j"]].to_numpy().tolist())
            )
            work = f"`g1k_chr20`, r² ≥ 0.8, whole command{extra}: {len(found):,} pairs"
            peer = f"plink1.9: {len(true):,} pairs"
            compare(work, seconds, peer, theirs, len(found & true) / len(true))


def found_of(correlations, pairs):
    """The share of the best pairs of a full matrix that were found, allowing for ties."""
    upper = np.nan_to_num(np.triu(correlations, 1), copy=False, nan=0).ravel()
    edge = np.partition(upper[upper > 0.5], -len(pairs))[-len(pairs)]
    return np.mean(correlations[pairs.i, pairs.j] >= edge - 1e-12)


def corals():
    if (x := load("breast")) is None:
        return
    x = x[np.isfinite(x).all(axis=1)]
    seconds, pairs = ours(x, 3, metric="pearson", absolute=True, top=10_000)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "x.npy"), x)
        command = [os.environ["MSPP_PEERS"], "-c", CORALS, path, str(baseline.THREADS)]
        theirs = float(subprocess.check_output(command))
    work = f"The {len(x):,} complete rows of `breast`, top 10,000 by absolute r"
    compare(work, seconds, "CorALS `cor_topk`", theirs, found_of(np.abs(np.corrcoef(x)), pairs))


def gaps():
    if (x := load("breast")) is None:
        return
    seconds, pairs = ours(x, metric="pearson", top=10_000)
    theirs, table = timed(partial(pd.DataFrame(x.T).corr, min_periods=(x.shape[1] + 1) // 2))
    work = "All of `breast`, Pearson, top 10,000"
    compare(work, seconds, "pandas `corr`", theirs, found_of(table.to_numpy(), pairs))


if __name__ == "__main__":
    header("Work", "Seconds", "Peer", "Its seconds", "Ratio", "Recall")
    run_parts([threshold, neighbors, linkage, corals, gaps])
