"""`auto` beside each forced method and the exact baseline, on many kinds of input.

python -m benchmarks.breadth [--seed N] [--cluster] [WORD ...]

With words, only the rows whose name holds one of them run.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from string import ascii_lowercase

import dask
import numpy as np
import scipy.sparse
from scipy.spatial import cKDTree
from scipy.stats import rankdata

from benchmarks import baseline
from benchmarks.common import figure, header, row, timed
from mspp_dask import InputError, find_pairs
from mspp_dask.execution.executor import active_client
from mspp_dask.jobs.clusters import local_client

METHODS = ("exact", "scan", "hash")
BASELINE_WORK = 6e10  # Products. A larger baseline is scaled from this much.


def gaussian(random, *shape):
    return random.standard_normal(shape, np.float32)


def uniform(random, *shape):
    return random.random(shape, np.float32)


def clustered(random, points, attributes):
    centres = 3 * gaussian(random, 200, attributes)
    spreads = random.uniform(0.3, 1.5, 200).astype(np.float32)
    labels = random.integers(200, size=points)
    return centres[labels] + spreads[labels, None] * gaussian(random, points, attributes)


def embeddings(random, points, attributes):
    """Topics whose variance falls off slowly along turned axes."""
    x = gaussian(random, points // 50, attributes)[random.integers(points // 50, size=points)]
    x += gaussian(random, points, attributes)
    scales = np.arange(1, attributes + 1, dtype=np.float32)[:, None] ** -0.4
    return x @ (scales * np.linalg.qr(gaussian(random, attributes, attributes))[0])


def heavy_tailed(random, points, attributes):
    return random.standard_t(1.5, (points, attributes)).astype(np.float32)


def scaled(random, points, attributes):
    """Rows whose sizes span several orders of magnitude, in float64."""
    return gaussian(random, points, attributes) * random.lognormal(0, 2, (points, 1))


def crowded(random, points, attributes):
    """A quarter of the rows are nearly one point."""
    x = gaussian(random, points, attributes)
    x[::4] = x[0] + 1e-3 * x[::4]
    return x


def binary(random, points, attributes):
    return (random.random((points, attributes), np.float32) < 0.1).astype(np.uint8)


def counts(random, points, attributes):
    """Sparse, with depths and abundances that vary widely."""
    rates = np.outer(random.lognormal(0, 0.7, points), random.lognormal(-4, 1.5, attributes))
    return scipy.sparse.csr_array(random.poisson(rates).astype(np.float32))


def texts(length):
    """Make TF-IDF rows of about `length` words by Zipf's law. A fifth are edits of others."""

    def tfidf(random, points, attributes):
        words = (50_000 ** random.random((points, 2 * length))).astype(np.int64)
        words[np.arange(2 * length) > random.integers(2, 2 * length, (points, 1))] = 0
        copies = words[random.integers(points, size=len(words[::5]))]
        words[::5] = np.where(random.random(copies.shape) < 0.9, copies, words[::5])
        rows, places = np.nonzero(words)
        weights = np.log1p(words[rows, places])
        columns = words[rows, places] * 7919 % attributes
        x = scipy.sparse.csr_array((weights, (rows, columns)), (points, attributes))
        return (x / np.sqrt((x * x).sum(axis=1))[:, None].clip(1e-9)).tocsr()

    tfidf.__name__ = f"tfidf of {length} words"
    return tfidf


def sentences(random, points, words):
    """Strings of so many words by Zipf's law. A fifth are copies with 5% of them changed."""
    vocabulary = np.array(
        ["".join(each) for each in random.choice([*ascii_lowercase], (50_000, 6))]
    )
    x = (50_000 ** random.random((points, words))).astype(np.int64) - 1
    copies = x[random.integers(points, size=len(x[::5]))]
    x[::5] = np.where(random.random(copies.shape) < 0.95, copies, x[::5])
    return [" ".join(vocabulary[each]) for each in x]


def duplicates(random, points, attributes):
    """A third of the rows are copies, and a third are near copies."""
    x = gaussian(random, points // 3, attributes)[random.integers(points // 3, size=points)]
    x[::3] += 0.02 * gaussian(random, *x[::3].shape)
    return x


def planted(random, points, attributes):
    x = gaussian(random, points, attributes)
    x[:500] = x[-500:] + 0.3 * gaussian(random, 500, attributes)
    return x


def walks(random, points, attributes):
    return np.cumsum(gaussian(random, points, attributes), axis=1)


def genotypes(random, points, attributes):
    """Blocks of 20 variants in linkage."""
    frequencies = random.uniform(0.05, 0.5, (points // 20, 1))
    x = np.repeat(random.binomial(2, frequencies, (points // 20, attributes)), 20, axis=0)
    changed = random.random(x.shape) < random.uniform(0.01, 0.3, (len(x), 1))
    return np.where(changed, random.integers(3, size=x.shape), x).astype(np.uint8)


def with_missing(make, share, offsets=0):
    """Rows of `make` with column offsets of this size, and then a `share` of the values missing."""

    def incomplete(random, points, attributes):
        x = make(random, points, attributes) + offsets * gaussian(random, attributes)
        x[uniform(random, *x.shape) < share] = np.nan
        return x

    incomplete.__name__ = f"{make.__name__}{' with offsets' * bool(offsets)}, {share:.0%} missing,"
    return incomplete


def fingerprints(random, points, attributes):
    """Packed. Families of 20 share most of some 40 bits, of which a few are far commoner."""
    places = (attributes * random.random((points // 20, 40)) ** 3).astype(int).repeat(20, axis=0)
    changed = random.random(places.shape) < random.uniform(0, 0.4, (len(places), 1))
    places[changed] = random.integers(attributes, size=changed.sum())
    x = np.zeros((len(places), attributes), bool)
    np.put_along_axis(x, places, True, axis=1)
    return np.packbits(random.permutation(x), axis=1)


def hashes(random, points, attributes):
    """Packed. One in a hundred is a copy with a twentieth of its bits flipped."""
    x, copies = random.integers(256, size=(points, attributes // 8), dtype=np.uint8), points // 100
    x[:copies] = x[-copies:] ^ np.packbits(random.random((copies, attributes)) < 0.05, axis=1)
    return x


JACCARD, HAMMING = ({"metric": metric, "packed": True} for metric in ("jaccard", "hamming"))
DOT = {"metric": "dot"}
COSINE, PEARSON = {"metric": "cosine"}, {"metric": "pearson"}
CASES = [
    (gaussian, 200, 20, {"top": 10}),
    (gaussian, 3_000, 100, {"top": 100}),
    (uniform, 1_000_000, 3, {"top": 1}),
    (uniform, 500_000, 3, {"top": 500_000}),
    (uniform, 300_000, 3, {"neighbors": 5}),
    (gaussian, 200_000, 8, {"top": 1000}),
    (gaussian, 50_000, 8, {"neighbors": 10}),
    (gaussian, 100_000, 24, {"top": 100}),
    (gaussian, 30_000, 128, {"top": 500_000}),
    (gaussian, 20_000, 128, {"neighbors": 10} | COSINE),
    (gaussian, 10_000, 2_000, {"top": 100} | PEARSON),
    (gaussian, 2_000, 20_000, {"top": 100}),
    (planted, 5_000, 20_000, {"top": 100} | PEARSON),
    (planted, 400_000, 32, {"top": 100}),
    (planted, 200_000, 96, {"top": 1}),
    (planted, 200_000, 96, {"threshold": 0.93} | COSINE),
    (clustered, 100_000, 64, {"top": 100}),
    (clustered, 60_000, 300, {"top": 50_000} | COSINE),
    (clustered, 50_000, 64, {"neighbors": 10}),
    (embeddings, 50_000, 384, {"top": 1000} | COSINE),
    (embeddings, 30_000, 384, {"neighbors": 10} | COSINE),
    (embeddings, 60_000, 128, {"top": 500_000} | COSINE),
    (embeddings, 200_000, 128, {"neighbors": 5, "queries": 10}),
    (embeddings, 200_000, 128, {"neighbors": 5, "queries": 1000}),
    (heavy_tailed, 200_000, 4, {"neighbors": 5}),
    (heavy_tailed, 50_000, 100, {"top": 100}),
    (heavy_tailed, 50_000, 100, {"top": 10_000} | PEARSON),
    (scaled, 100_000, 64, {"top": 100}),
    (crowded, 100_000, 64, {"top": 100}),
    (crowded, 30_000, 64, {"neighbors": 5}),
    (binary, 50_000, 166, {"top": 100} | COSINE),
    (counts, 5_000, 20_000, {"top": 100} | PEARSON),
    (counts, 20_000, 2_000, {"top": 1000} | COSINE),
    (counts, 20_000, 2_000, {"top": 1000}),
    (duplicates, 200_000, 100, {"top": 10}),
    (duplicates, 200_000, 100, {"top": 150_000}),
    (walks, 200_000, 256, {"top": 100} | PEARSON),
    (walks, 200_000, 256, {"top": 100_000}),
    (walks, 30_000, 1_000, {"top": 100, "metric": "spearman"}),
    (genotypes, 40_000, 100, {"top": 500_000}),
    (genotypes, 100_000, 500, {"threshold": 0.9, "absolute": True} | PEARSON),
    (with_missing(gaussian, 0.05), 300, 30, {"top": 10} | PEARSON),
    (with_missing(gaussian, 0.01), 2_000, 2_000, {"top": 100} | PEARSON),
    (with_missing(gaussian, 0.01, offsets=100), 4_000, 200, {"top": 100} | PEARSON),
    (with_missing(gaussian, 0.25), 4_000, 200, {"top": 100} | PEARSON),
    (with_missing(clustered, 0.02), 10_000, 32, {"neighbors": 5}),
    (with_missing(walks, 0.01), 4_000, 300, {"top": 100, "metric": "spearman"}),
    (with_missing(genotypes, 0.01), 10_000, 500, {"threshold": 0.9, "absolute": True} | PEARSON),
    (texts(10), 500, 2**20, {"top": 10} | COSINE),
    (texts(10), 4_000, 2**24, {"neighbors": 5} | COSINE),
    (texts(10), 10_000, 50_000, {"threshold": 0.8} | COSINE),
    (texts(10), 300_000, 50_000, {"top": 100_000} | COSINE),
    (texts(150), 20_000, 50_000, {"threshold": 0.5} | COSINE),
    (texts(150), 10_000, 50_000, {"neighbors": 10} | COSINE),
    (sentences, 500, 3, {"text": True, "threshold": 0.8} | COSINE),
    (sentences, 30_000, 3, {"text": True, "threshold": 0.8} | COSINE),
    (sentences, 500, 100, {"text": True, "threshold": 0.8}),
    (sentences, 30_000, 100, {"text": True, "threshold": 0.8}),
    (fingerprints, 2_000, 1024, {"top": 100} | JACCARD),
    (fingerprints, 100_000, 1024, {"threshold": 0.7} | JACCARD),
    (fingerprints, 30_000, 1024, {"neighbors": 10} | JACCARD),
    (hashes, 2_000, 64, {"threshold": 4} | HAMMING),
    (hashes, 1_000_000, 64, {"top": 1000} | HAMMING),
    (hashes, 200_000, 256, {"threshold": 31} | HAMMING),
    (hashes, 30_000, 256, {"neighbors": 10} | HAMMING),
    (embeddings, 2_000, 96, {"top": 100} | DOT),
    (embeddings, 40_000, 96, {"top": 1000} | DOT),
    (scaled, 30_000, 96, {"neighbors": 10} | DOT),
]


def by_tree(x, top=None, neighbors=None):
    tree = cKDTree(x)
    distances, others = tree.query(x, 1 + (neighbors or 1 + 2 * top // len(x)), workers=-1)
    if neighbors:
        return others
    radius = np.partition(distances[:, 1:], 2 * top - 1, axis=None)[2 * top - 1]
    pairs = tree.query_pairs(radius * (1 + 1e-9), output_type="ndarray")
    return pairs[np.argsort(np.linalg.norm(x[pairs[:, 0]] - x[pairs[:, 1]], axis=1))[:top]]


def by_products(x, against, neighbors):
    halves = np.einsum("ij,ij->i", against, against) / 2
    parts = (halves - x[k : k + 128] @ against.T for k in range(0, len(x), 128))
    return [np.argpartition(part, neighbors, axis=1)[:, :neighbors] for part in parts]


def by_masks(x, metric):
    """Score all pairs on their shared attributes by masked products, and keep each row's best."""
    present, values = (x == x).astype(np.float32), np.nan_to_num(x).astype(np.float32)
    squares, best = values**2, []
    for k in range(0, len(x), 256):
        mask, own, own_squares = (each[k : k + 256] for each in (present, values, squares))
        count, xy = mask @ present[k:].T, own @ values[k:].T
        xx, yy = own_squares @ present[k:].T, mask @ squares[k:].T
        if metric == "euclidean":
            best.append(np.argmin((xx + yy - 2 * xy) / count, axis=1))
            continue
        sx, sy = own @ present[k:].T, mask @ values[k:].T
        spreads = (count * xx - sx**2) * (count * yy - sy**2)
        best.append(np.argmax((count * xy - sx * sy) / np.sqrt(spreads), axis=1))
    return best


def time_peer(
    x, metric="euclidean", top=None, neighbors=None, threshold=None, absolute=False, against=None
):
    """The name and seconds of the fitting exact search. It skips the negative correlations."""
    if against is not None:
        return "NumPy", timed(partial(by_products, x, against, neighbors), 2)[0]
    if scipy.sparse.issparse(x) and x.shape[1] >= 50_000:
        from benchmarks import sparse

        seconds, share, _ = sparse.time_peer(x, threshold, neighbors or (top and 1))
        return "sparse_dot_topn" + ", scaled" * bool(share < 1), seconds
    if metric == "spearman":
        x, metric = rankdata(x, axis=1, nan_policy="omit"), "pearson"
    if isinstance(x, np.ndarray) and np.isnan(x).any():
        return "masked products", timed(partial(by_masks, x, metric), 2)[0]
    if x.shape[1] <= 8:
        return "cKDTree", timed(partial(by_tree, x, top, neighbors))[0]
    rows = min(x.shape[0], max(4096, int((2 * BASELINE_WORK / (x.shape[1] + 20)) ** 0.5)))
    scale, part = (x.shape[0] / rows) ** 2, x[:rows]
    part = part.toarray() if scipy.sparse.issparse(part) else part
    if neighbors:
        work = partial(baseline.nearest, part, metric, neighbors)
    elif top:
        work = partial(baseline.closest, part, metric, max(1, round(top / scale)))
    else:
        work = partial(baseline.closest, part, metric, radius=np.sqrt(2 - 2 * threshold))
    return "baseline" + ", scaled" * (scale > 1), scale * timed(work, 2 if scale == 1 else 1)[0]


def time_peer_on_bits(x, metric, packed, threshold=None, **question):
    """The baseline's Euclidean search multiplies rows as one by Hamming or Jaccard would."""
    return time_peer(np.unpackbits(x, axis=1), **question or {"top": 1000})


def time_peer_on_texts(x, text, threshold, metric="jaccard"):
    """rensa's MinHash, or scikit-learn's TF-IDF and then sparse_dot_topn."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    from benchmarks import sparse
    from benchmarks.texts import by_rensa, peer_pairs

    if metric == "jaccard":
        return "rensa, halved", timed(partial(peer_pairs, by_rensa, x), 2)[0] / 2
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(3, 3))
    splitting, rows = timed(partial(vectorizer.fit_transform, x), 2)
    seconds, share, _ = sparse.time_peer(rows, threshold, None)
    return "sparse_dot_topn" + ", scaled" * bool(share < 1), splitting + seconds


def time_method(x, method, limit, options):
    """Seconds, or infinity as soon as they pass `limit`."""
    deadline = time.perf_counter() + limit

    def watch(*progress):
        if time.perf_counter() > deadline:
            raise TimeoutError

    # A stopped search leaves tasks running, which must end before anything else is timed.
    with ThreadPoolExecutor(baseline.THREADS) as pool, dask.config.set(pool=pool):
        try:
            return timed(partial(find_pairs, x, method=method, progress=watch, **options))[0]
        except (TimeoutError, InputError):  # Not every method can search by every metric.
            pass
    while (client := active_client()) and any(client.run(busy).values()):
        time.sleep(0.05)
    return np.inf


def busy(dask_worker):
    return dask_worker.state.executing_count


def compare(name, x, options):
    question = ", ".join(f"{key}={value}" for key, value in options.items())
    if "queries" in options:  # The first rows look for their neighbours among the others.
        x, against = np.split(x, [options["queries"]])
        options = {"neighbors": options["neighbors"], "against": against}
    auto, pairs = timed(partial(find_pairs, x, **options), 2)
    forced, best = min((time_method(x, each, auto, options), each) for each in METHODS)
    if forced < auto / 1.2:  # Time both again, lest the machine has changed its pace.
        auto = min(auto, timed(partial(find_pairs, x, **options))[0])
        forced = min(forced, time_method(x, best, auto, options))
    special = {"packed": time_peer_on_bits, "text": time_peer_on_texts}
    peer, seconds = next((special[key] for key in special if key in options), time_peer)(
        x, **options
    )
    rivals = {"forced": forced, "peer": seconds}
    row(
        name,
        question,
        f"{figure(auto)} ({pairs.report.method})",
        f"{figure(forced)} ({best})" if forced < np.inf else "none quicker",
        f"{figure(seconds)} ({peer})",
        f"{figure(seconds / auto)}×",
        ", ".join(rival for rival, took in rivals.items() if auto > 1.3 * took + 0.05),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cluster", action="store_true", help="on two worker processes")
    arguments = parser.parse_args()
    with local_client(2) if arguments.cluster else nullcontext():
        for dtype in ("f4", "f8", "u1"):  # Load the kernels.
            for method in METHODS:
                x = (100 * uniform(np.random.default_rng(0), 600, 50)).astype(dtype)
                find_pairs(np.vstack([x, x[:1]]), method=method, neighbors=2)
        find_pairs(texts(10)(np.random.default_rng(0), 600, 50_000), neighbors=2)
        header("Input", "Question", "`auto`, s", "Best forced, s", "Peer, s", "Ahead", "Misses")
        for make, points, attributes, options in CASES:
            name = f"{make.__name__.replace('_', '-')} {points:,} × {attributes:,}"
            if any(word in name for word in arguments.words):
                x = make(np.random.default_rng(arguments.seed), points, attributes)
                compare(name, x, options)


if __name__ == "__main__":
    main()
