"""Fingerprints, hashes and inner products, each beside its peer.

python -m benchmarks.bits [fingerprints | fingerprint_neighbors | hashes | products ...]

MSPP_PEERS names a Python that has FPSim2 and FAISS, if this one has not.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import baseline
from benchmarks.common import data_path, header, load, run_parts, timed
from benchmarks.questions import compare
from mspp_dask import find_pairs

# Each peer searches all rows for a sample of them, and saves its seconds and its pairs.
# These are the calls of FPSim2's `symmetric_distance_matrix` and `top_k`, on its own layout.
FPSIM2 = """
from concurrent.futures import ThreadPoolExecutor
from FPSim2.FPSim2lib import GenericSearch
from FPSim2.io.chem import METRICS, get_bounds_range
threshold, k = options
ones = np.bitwise_count(x).sum(axis=1)
order = np.argsort(ones, kind="stable")
table = np.column_stack([order, x.view("i8")[order], ones[order].astype("i8")]).view("u8")
counts, starts, sizes = np.unique(ones[order], return_index=True, return_counts=True)
bins = [(int(c), (int(a), int(a + n))) for c, a, n in zip(counts, starts, sizes)]
def search(row):
    low, high = get_bounds_range(table[row], threshold, 0, 0, bins, "tanimoto")
    low = low if k else max(row + 1, low)
    return GenericSearch(table[row], table, threshold, k, METRICS["tanimoto"], low, high)
rows, start = np.argsort(order)[queries].tolist(), time.perf_counter()
with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    found = list(pool.map(search, rows))
seconds = (time.perf_counter() - start) * len(x) / len(queries)
i, j = np.repeat(queries, list(map(len, found))), np.concatenate(found)["mol_id"]
"""
FAISS = """
import faiss
tables, bits, flips, radius = options
x = x.view(np.uint8).reshape(len(x), -1)
index, start = faiss.IndexBinaryMultiHash(8 * x.shape[1], tables, bits), time.perf_counter()
index.nflip = flips
index.add(x)
built = time.perf_counter()
bounds, _, j = index.range_search(x[queries], radius + 1)
seconds = built - start + (time.perf_counter() - built) * len(x) / len(queries)
i = np.repeat(queries, np.diff(bounds).astype(int))
"""
START = """
import os, sys, time
import numpy as np
x, queries = np.load(sys.argv[1]).values()
options = eval(sys.argv[2])
"""
END = "np.savez(sys.argv[1], seconds, i, j); os._exit(0)"  # Freeing an index takes long.
# Tables, the bits of each and the bits to flip. Each of these finds every pair within 4 bits.
FAISS_INDEXES = [(3, 21, 1), (2, 32, 2), (5, 12, 0)]


def run_peer(script, x, sampled, *options):
    """Return the peer's seconds, scaled to all rows, and its pairs for so many rows."""
    queries = np.random.default_rng(0).choice(len(x), sampled, replace=False)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "exchange.npz"), x, queries)
        python = os.environ.get("MSPP_PEERS", sys.executable)
        subprocess.run([python, "-c", START + script + END, path, repr(options)], check=True)
        seconds, i, j = np.load(path).values()
    return float(seconds), i[i != j], j[i != j].astype(np.int64)


def ours(x, repeats=1, **options):
    find_pairs(x[:3000], **options)
    return timed(partial(find_pairs, x, **options), repeats)


def share_found(pairs, i, j):
    return np.isin(
        np.minimum(i, j) << 32 | np.maximum(i, j), pairs.i.astype(int) << 32 | pairs.j
    ).mean()


def fingerprints():
    if path := data_path("molecules.npy"):
        x = np.load(path)
        seconds, pairs = ours(x, metric="tanimoto", packed=True, threshold=0.7)
        theirs, i, j = run_peer(FPSIM2, x, 2000, 0.7, 0)
        work = f"{len(x):,} fingerprints, the {len(pairs):,} pairs at Tanimoto 0.7"
        compare(work, seconds, "FPSim2, scaled", theirs, share_found(pairs, i, j))


def fingerprint_neighbors():
    if path := data_path("molecules.npy"):
        x = np.load(path)
        seconds, pairs = ours(x, metric="tanimoto", packed=True, neighbors=10)
        theirs, i, j = run_peer(FPSIM2, x, 1000, 0.0, 11)
        both, either = (np.bitwise_count(each).sum(axis=1) for each in (x[i] & x[j], x[i] | x[j]))
        true = -np.sort(-(both / either).reshape(-1, 10), axis=1)
        recall = np.mean(pairs.score.reshape(-1, 10)[i[::10]] >= true[:, -1:])
        compare("the same, `neighbors=10`", seconds, "FPSim2, scaled", theirs, recall)


def planted_hashes(random, points):
    """One in a hundred is a copy of another with up to four bits flipped."""
    x, copies = random.integers(2**64, size=points, dtype=np.uint64), points // 100
    flips = np.uint64(1) << random.integers(64, size=(4, copies), dtype=np.uint64)
    flips[np.arange(4)[:, None] >= random.integers(1, 5, copies)] = 0
    x[:copies] = x[-copies:] ^ np.bitwise_or.reduce(flips)
    return random.permutation(x)


def hashes(points=10**7, indexes=FAISS_INDEXES[:1]):
    x = planted_hashes(np.random.default_rng(0), points)
    seconds, pairs = ours(x, metric="hamming", packed=True, threshold=4)
    for index in indexes:
        theirs, i, j = run_peer(FAISS, x, 40_000 if index[1] > 12 else 4000, *index, 4)
        peer = "FAISS multi-hash, {} × {} bits, `nflip={}`, scaled".format(*index)
        work = f"{points:,} hashes of 64 bits, the {len(pairs):,} pairs within 4"
        compare(work, seconds, peer, theirs, share_found(pairs, i, j))


def hashes_beside_every_index():
    hashes(indexes=FAISS_INDEXES)


def products():
    if (x := load("fashion_mnist")) is None:
        return
    theirs, near = timed(partial(baseline.closest, x, "dot", 1100))
    seconds, pairs = ours(x, 3, metric="dot", top=1000)
    recall = baseline.recall(x, "dot", (pairs.i, pairs.j), near, 1000)
    compare("Fashion-MNIST, inner product, top 1,000", seconds, "baseline", theirs, recall)


if __name__ == "__main__":
    header("Work", "Seconds", "Peer", "Its seconds", "Ratio", "Recall")
    run_parts([fingerprints, fingerprint_neighbors, hashes, hashes_beside_every_index, products])
