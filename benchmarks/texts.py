"""Near duplicates among documents, from Parquet to groups, beside MinHash LSH.

python -m benchmarks.texts
"""

import re
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.common import data_path, figure, header, row, run_parts, timed
from mspp_dask import find_duplicates, find_pairs

DOCUMENTS, THRESHOLD, PERMUTATIONS = 500_000, 0.8, 128
PART = 25  # The peers are timed on the copies of one article in so many, and scaled.


def edited_copies(articles, count):
    """Copies of random articles. Half have up to 2% of their words replaced, and half up to 30%."""
    random = np.random.default_rng(0)
    words = [article.split() for article in articles]
    spare = sorted({word for article in words[:2000] for word in article})
    sources = random.integers(len(words), size=count)
    rates = random.random(count) * random.choice([0.02, 0.3], count)
    texts = []
    for source, edits in zip(sources, rates, strict=True):
        text = words[source].copy()
        for place, word in random.random((random.binomial(len(text), edits), 2)).tolist():
            text[int(place * len(text))] = spare[int(word * len(spare))]
        texts.append(" ".join(text))
    return sources, texts


def shingles(text):
    words = re.findall(r"\w+", text.casefold())
    return [" ".join(words[k : k + 5]) for k in range(max(1, len(words) - 4))]


def true_pairs(texts):
    rows = CountVectorizer(analyzer=shingles, binary=True).fit_transform(texts)
    shared, sizes = (rows @ rows.T).tocoo(), np.diff(rows.indptr)
    i, j = shared.coords
    close = (i < j) & (shared.data / (sizes[i] + sizes[j] - shared.data) >= THRESHOLD)
    return set(zip(i[close].tolist(), j[close].tolist(), strict=True))


def by_rensa(texts):
    from rensa import RMinHash, RMinHashLSH

    index, hashes = RMinHashLSH(THRESHOLD, PERMUTATIONS, 16), []
    for k, text in enumerate(texts):
        hashes.append(RMinHash(PERMUTATIONS, 42))
        hashes[k].update(shingles(text))
        index.insert(k, hashes[k])
    return index, hashes


def by_datasketch(texts):
    from datasketch import MinHash, MinHashLSH

    index = MinHashLSH(THRESHOLD, PERMUTATIONS)
    hashes = MinHash.bulk(([s.encode() for s in shingles(t)] for t in texts), num_perm=PERMUTATIONS)
    for k, each in enumerate(hashes):
        index.insert(k, each)
    return index, hashes


def peer_pairs(build, texts):
    """Return the candidates whose estimate reaches the threshold."""
    index, hashes = build(texts)
    return [
        (i, j)
        for i, each in enumerate(hashes)
        for j in index.query(each)
        if i < j and each.jaccard(hashes[j]) >= THRESHOLD
    ]


def peer_groups(build, path):
    texts = pq.read_table(path)["text"].to_pylist()
    pairs = peer_pairs(build, texts)
    ends = np.array(pairs).T
    connected_components(coo_array((np.ones(len(pairs)), ends), (len(texts),) * 2), False)
    return set(pairs)


def documents():
    if (source := data_path("reuters.parquet")) is None:
        return
    sources, texts = edited_copies(pq.read_table(source)["text"].to_pylist(), DOCUMENTS)
    some = [texts[k] for k in np.flatnonzero(sources % PART == 0)]
    truth = true_pairs(some)
    header("Program", "Seconds", "Times ours", "Recall", "Precision")
    with tempfile.TemporaryDirectory() as folder:
        whole, part = Path(folder, "whole.parquet"), Path(folder, "part.parquet")
        pq.write_table(pa.table({"text": texts}), whole, row_group_size=20_000)
        pq.write_table(pa.table({"text": some}), part)
        del texts

        def report(name, seconds, pairs):
            shares = (f"{len(pairs & truth) / len(each):.3f}" for each in (truth, pairs))
            row(name, figure(seconds), f"{figure(seconds / ours)}×", *shares)

        asked = {"text": "text", "threshold": THRESHOLD}
        find_duplicates(part, **asked)
        ours, _ = timed(lambda: find_duplicates(whole, **asked))
        report("mspp", ours, {pair[:2] for pair in find_pairs(part, **asked)})
        for name, build in (("rensa", by_rensa), ("datasketch", by_datasketch)):
            seconds, pairs = timed(lambda build=build: peer_groups(build, part))
            # They use one core. Halving their time credits them with a perfect use of two.
            report(f"{name}, scaled", seconds * DOCUMENTS / len(some) / 2, pairs)


if __name__ == "__main__":
    run_parts([documents])
