"""Sparse TF-IDF rows, beside sparse_dot_topn on as many threads.

python -m benchmarks.sparse [PART ...]

The peer searches a random part of the rows against all of them, and its time is scaled to all rows.
For `top`, which it lacks, it is given our last score as its threshold. Recall is the share
of its pairs that we return too.
"""

from functools import partial

import numpy as np
import pyarrow.parquet as pq
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

from benchmarks.baseline import THREADS
from benchmarks.common import data_path, figure, header, row, run_parts, timed
from mspp_dask import find_pairs

PEER_PRODUCTS = 1e9  # The peer is given rows for about this many multiplications.
PEER_NEIGHBORS = 50  # It cannot return all pairs within a threshold, and keeps so many for a row.
ROUNDING = 1e-5  # Its scores are float32.


def place_names():
    if path := data_path("places.parquet"):
        names = pq.read_table(path, columns=["name"])["name"].unique().to_pylist()
        return TfidfVectorizer(analyzer="char", ngram_range=(3, 3)).fit_transform(names)
    return None


def gloss_words():
    path = data_path("wordnet_glosses.txt")
    return path and TfidfVectorizer().fit_transform(path.read_text().splitlines())


def article_words():
    path = data_path("reuters.parquet")
    return path and TfidfVectorizer().fit_transform(pq.read_table(path)["text"].to_pylist())


def time_peer(x, threshold=None, neighbors=None):
    """Return its scaled seconds, the share of rows that it searched, and the pairs of those."""
    x = csr_matrix(x, dtype=np.float32)
    columns = x.T.tocsr()
    share = min(1.0, PEER_PRODUCTS / np.square(np.diff(columns.indptr), dtype=float).sum())
    rows = np.flatnonzero(np.random.default_rng(0).random(x.shape[0]) < share)
    kept = 1 + (neighbors or PEER_NEIGHBORS)  # A row is its own nearest.
    work = partial(sp_matmul_topn, x[rows], columns, kept, threshold, n_threads=THREADS)
    seconds, found = timed(work)
    found = found.tocoo()
    i = rows[found.row]
    return (
        seconds * x.shape[0] / len(rows),
        share,
        (each[i != found.col] for each in (i, found.col, found.data)),
    )


def recall(pairs, i, j, scores, threshold=None, neighbors=None, top=None):
    """Pairs that tie with our last, or with the threshold, do not count."""
    if neighbors:
        least = np.where(
            np.bincount(pairs.i, minlength=i.max() + 1) < neighbors, threshold or 0, 1.0
        )
        np.minimum.at(least, pairs.i, pairs.score)
        least = least[i]
    else:
        i, j, least = np.minimum(i, j), np.maximum(i, j), threshold or pairs.score[-1]
    theirs = (i.astype(np.int64) << 32 | j)[scores > least + ROUNDING]
    return np.isin(theirs, pairs.i.astype(np.int64) << 32 | pairs.j).mean() if len(theirs) else 1


def compare(name, x, *questions):
    if x is None:
        return
    find_pairs(x[:1000], metric="cosine")
    header("Rows", "Question", "Pairs", "Ours, s", "Peer, s", "Its part", "Ratio", "Recall")
    for question in questions:
        search = partial(find_pairs, x, metric="cosine", **question)
        seconds, pairs = timed(search)
        seconds = min(seconds, timed(search, 2)[0]) if seconds < 1 else seconds
        least = pairs.score[-1] if "top" in question else question.get("threshold")
        peer, share, theirs = time_peer(x, least, question.get("neighbors"))
        row(
            f"{x.shape[0]:,} {name}",
            ", ".join(f"{key} {value:,}" for key, value in question.items()),
            f"{len(pairs):,}",
            figure(seconds),
            figure(peer),
            f"{share:.1%}",
            f"{figure(peer / seconds)}×",
            f"{recall(pairs, *theirs, **question):.4f}",
        )


def places():
    questions = {"threshold": 0.8}, {"neighbors": 5, "threshold": 0.5}, {"top": 1_000_000}
    compare("place names", place_names(), *questions)


def glosses():
    questions = {"threshold": 0.8}, {"threshold": 0.6}, {"top": 10_000}, {"neighbors": 5}
    compare("glosses", gloss_words(), *questions)


def articles():
    questions = {"threshold": 0.8}, {"threshold": 0.5}, {"top": 10_000}, {"neighbors": 5}
    compare("Reuters articles", article_words(), *questions)


if __name__ == "__main__":
    run_parts([places, glosses, articles])
