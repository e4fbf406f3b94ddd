"""Neighbour graphs beside pynndescent and FAISS, building included, and the guaranteed search.

python -m benchmarks.graph [images | low | high | faiss_images | faiss_texts | guaranteed ...]

`mean_recall` is a lower bound, which the search exceeds. To arrive near the peer's recall, it is
set to allow half as many misses again as the peer had. MSPP_ROWS limits the rows of the embeddings.
`guaranteed` needs MSPP_RELEASED to name a folder with release 0.2.0.
"""

import os
import subprocess
import sys
from functools import cache, partial

import numpy as np

from benchmarks.common import data_path, figure, header, load, row, run_parts, timed
from mspp_dask import find_pairs

K, CHECKED = 15, 1000  # Recall is measured on the first CHECKED rows, which are in random order.
METRICS = {"embeddings": "cosine", "Fashion-MNIST": "euclidean"}
RELEASED = """
import sys, time
import numpy as np
from mspp_dask import find_pairs
x = np.array(np.load(sys.argv[1], mmap_mode="r")[: int(sys.argv[2])])
find_pairs(x[:3000], neighbors=15, metric="cosine")
start = time.perf_counter()
pairs = find_pairs(x, neighbors=15, metric="cosine")
print(time.perf_counter() - start, pairs.score.sum())
"""


@cache
def points(name):
    if name != "embeddings":
        return load("fashion_mnist")
    path, rows = data_path("embeddings.npy"), os.environ.get("MSPP_ROWS")
    return path and np.array(np.load(path, mmap_mode="r")[: rows and int(rows)])


@cache
def last_distances(name):
    """The distance of each checked row to its last true neighbour. The embeddings have length 1."""
    x = points(name)
    pairs = find_pairs(x[:CHECKED], against=x, neighbors=K + 1, recall=1)
    return pairs.to_neighbors()[1][:, -1:]


def recall(name, indices):
    """Any point within the distance of the last true neighbour counts, but the row itself."""
    x, indices = points(name), indices[:CHECKED]
    distances = np.linalg.norm(x[indices] - x[:CHECKED, None].astype(float), axis=2)
    others = (indices != np.arange(CHECKED)[:, None]) & (indices >= 0)
    found = others & (distances <= last_distances(name) * (1 + 1e-6))
    return np.minimum(found.sum(axis=1), K).mean() / K


def compare(name, peer, theirs, indices):
    x, reached = points(name), recall(name, indices)
    target = round(1 - 1.5 * (1 - reached), 3)
    search = partial(find_pairs, neighbors=K, metric=METRICS[name], mean_recall=target)
    search(x[:3000], method="graph")
    seconds, pairs = timed(partial(search, x))
    ours = f"{recall(name, pairs.to_neighbors()[0]):.3f} ({pairs.report.method})"
    work, ratio = f"{name}, {len(x):,}", f"{figure(theirs / seconds)}×"
    row(work, figure(seconds), ours, peer, figure(theirs), f"{reached:.3f}", ratio)


def _descent(name, **options):
    from pynndescent import NNDescent

    if (x := points(name)) is None:
        return
    x, options = x.astype(np.float32), {"n_neighbors": K + 1} | options
    NNDescent(x[:2000], **options)
    seconds, (indices, _) = timed(lambda: NNDescent(x, random_state=0, **options).neighbor_graph)
    compare(name, f"pynndescent {options}", seconds, indices[:, : K + 1])


def images():
    _descent("Fashion-MNIST", n_trees=4, n_iters=2)
    _descent("Fashion-MNIST")


def low():
    _descent("embeddings", n_neighbors=20)


def high():
    _descent("embeddings", n_neighbors=32)


def _faiss(name, factory, *settings):
    """Queries take time in proportion to their number, so a twentieth of them is timed."""
    import faiss

    if (x := points(name)) is None:
        return
    x = x.astype(np.float32)
    index = faiss.index_factory(x.shape[1], factory)
    building = timed(lambda: (index.train(x[:10_000]), index.add(x)))[0]
    for setting in settings:
        faiss.ParameterSpace().set_index_parameters(index, setting)
        seconds, (_, indices) = timed(partial(index.search, x[: len(x) // 20], K + 1))
        compare(name, f"FAISS {factory}, {setting}", building + 20 * seconds, indices)


def faiss_images():
    _faiss("Fashion-MNIST", "HNSW8", "efSearch=14", "efSearch=36")
    _faiss("Fashion-MNIST", "IVF256,Flat", "nprobe=4")


def faiss_texts():
    _faiss("embeddings", "HNSW16", "efSearch=64")


def guaranteed():
    if (x := points("embeddings")) is None:
        return
    x, released = x[:200_000], os.environ["MSPP_RELEASED"]
    command = [sys.executable, "-c", RELEASED, data_path("embeddings.npy").resolve(), str(len(x))]
    theirs, total = map(float, subprocess.check_output(command, cwd=released).split())
    search = partial(find_pairs, neighbors=K, metric="cosine")
    search(x[:3000], method="graph", mean_recall=0.9)
    seconds, pairs = timed(partial(search, x))
    assert np.isclose(pairs.score.sum(), total, rtol=1e-12, atol=0)
    ours, ratio = f"{pairs.report.recall:g} ({pairs.report.method})", figure(theirs / seconds)
    row(f"embeddings, {len(x):,}", figure(seconds), ours, "0.2.0", figure(theirs), 1, f"{ratio}×")


if __name__ == "__main__":
    header("Work", "Seconds", "Recall", "Peer", "Its seconds", "Its recall", "Ratio")
    run_parts([images, low, high, faiss_images, faiss_texts, guaranteed])
