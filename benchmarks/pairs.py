"""The best pairs, beside the exact baseline and FAISS.

python -m benchmarks.pairs [fashion | peers | planted | noise | microarrays ...]
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import zarr
from threadpoolctl import threadpool_info

from benchmarks import baseline
from benchmarks.common import figure, header, load, row, run_parts, timed
from mspp_dask import find_pairs
from mspp_dask.jobs.clusters import local_client
from mspp_dask.jobs.planted import Planted

METRICS = ("euclidean", "pearson")
MICROARRAYS = ("colon", "cns", "leukemia", "mll")
MARGIN = 200  # Pairs beyond the top that are rescored for the truth.
COLUMNS = "Work", "Method", "Seconds", "Baseline, s", "Ratio", "Recall"


def report(work, x, seconds, truth, data=None, repeats=3, **options):
    """Time a search, after a first call that loads its kernels."""
    search = partial(find_pairs, x if data is None else data, **options)
    search()
    mine, pairs = timed(search, repeats)
    metric = options.get("metric", "euclidean")
    recall = baseline.recall(x, metric, (pairs.i, pairs.j), truth, options["top"])
    ratio = f"{figure(seconds / mine)}×"
    row(work, pairs.report.method, figure(mine), figure(seconds), ratio, f"{recall:.4f}")


def fashion():
    if (x := load("fashion_mnist")) is None:
        return
    header(*COLUMNS)
    for metric in METRICS:
        few, _ = timed(partial(baseline.closest, x, metric, 100))
        many, truth = timed(partial(baseline.closest, x, metric, 10_000 + MARGIN))
        work = f"Fashion-MNIST, {metric}, top"
        report(f"{work} 100", x, few, truth, metric=metric, top=100)
        report(f"{work} 100, `recall=1`", x, few, truth, metric=metric, top=100, recall=1)
        report(f"{work} 10,000", x, many, truth, metric=metric, top=10_000)


def pairs_from_neighbours(index, x, top, neighbors=8):
    """The best pairs in the lists of an index, which is built here."""
    index.train(x)
    index.add(x)
    squares, others = index.search(x, neighbors)
    ends = np.sort([np.repeat(np.arange(len(x)), neighbors), others.ravel()], axis=0)
    order = np.argsort(np.where((ends[0] >= 0) & (ends[0] < ends[1]), squares.ravel(), np.inf))
    return np.unique(ends[:, order[: 2 * top]], axis=1)


def peers():
    """Each FAISS index at ever dearer settings, until one reaches recall 0.99."""
    import faiss

    if (x := load("fashion_mnist")) is None:
        return
    width = x.shape[1]

    def hnsw(links, building, searching):
        index = faiss.IndexHNSWFlat(width, links)
        index.hnsw.efConstruction, index.hnsw.efSearch = building, searching
        return index

    def ivf(lists, probes):
        index = faiss.index_factory(width, f"IVF{lists},Flat")
        index.nprobe, index.cp.niter, index.cp.max_points_per_centroid = probes, 5, 40
        return index

    ladders = [
        [(hnsw, s) for s in [(4, 16, 8), (8, 16, 8), (8, 24, 16), (16, 40, 16), (32, 80, 64)]],
        [(ivf, s) for s in [(256, 1), (256, 2), (256, 4), (256, 16)]],
        [(faiss.IndexFlatL2, (width,))],
    ]
    header("Fashion-MNIST, top 100", "FAISS index", "Its seconds", "Its recall", "Ours, s", "Ratio")
    for metric in METRICS:
        exact = find_pairs(x, metric=metric, top=100 + MARGIN, recall=1)
        truth = np.column_stack([exact.i, exact.j])
        mine, _ = timed(partial(find_pairs, x, metric=metric), 3)
        for ladder in ladders if metric == METRICS[0] else ladders[:2]:
            for make, setting in ladder:
                start = time.perf_counter()
                found = pairs_from_neighbours(make(*setting), baseline.mapped(x, metric), 100)
                seconds = time.perf_counter() - start
                if (recall := min(baseline.recall(x, metric, found, truth, 100), 1)) >= 0.99:
                    break
            name, ratio = f"{make.__name__}{setting}".replace(",)", ")"), figure(seconds / mine)
            row(metric, name, figure(seconds), f"{recall:.2f}", figure(mine), f"{ratio}×")


def planted():
    """Chance pairs lie above 15 and planted ones below 9, so the planted pairs hold the truth."""
    plan = Planted(1_000_000, 256, 2000)
    x, truth = plan.array(), np.column_stack([plan.i, plan.j])
    seconds = 100 * timed(partial(baseline.closest, x[:100_000], top=1000))[0]
    header(*COLUMNS)
    report("Planted 1,000,000 × 256, top 1,000", x, seconds, truth, repeats=1, top=1000)
    with tempfile.TemporaryDirectory() as folder, local_client(2) as client:
        store = Path(folder, "points.zarr")
        zarr.create_array(store, data=x, chunks=(8192, 256), compressors=zarr.codecs.ZstdCodec())
        work = 'The same from zstd Zarr, `method="hash"`, two processes'
        report(work, x, seconds, truth, store, 1, top=1000, method="hash", client=client)


def noise():
    x = np.random.default_rng(0).standard_normal((100_000, 500), np.float32)
    header(*COLUMNS)
    for metric in METRICS:
        seconds, truth = timed(partial(baseline.closest, x, metric, 100 + MARGIN))
        work = f"Gaussian 100,000 × 500, {metric}, top 100"
        report(work, x, seconds, truth, repeats=1, metric=metric, top=100)


def microarrays():
    header(*COLUMNS)
    for name in MICROARRAYS:
        for metric in METRICS if (x := load(name)) is not None else ():
            seconds, _ = timed(partial(baseline.closest, x, metric, 100), 3)
            work = f"{name} {len(x):,} × {x.shape[1]}, {metric}, top 100"
            report(work, x, seconds, baseline.closest(x, metric, 10_000), metric=metric, top=100)


if __name__ == "__main__":
    print("BLAS kernels:", {info.get("architecture") for info in threadpool_info()} - {None})
    run_parts([fashion, peers, planted, noise, microarrays])
