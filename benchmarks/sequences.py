"""Sequence search and scores beside rapidfuzz and suffix25, on one thread.

    MSPP_DATA=FOLDER python -m benchmarks.sequences [--suffix25 PYTHON] [PART ...]

suffix25 needs Python 3.12, so it runs in an interpreter of its own, and is left out without one.
"""

import argparse
import json
import os
import subprocess
import tracemalloc
from functools import cache, partial
from itertools import product
from string import ascii_lowercase

import dask
import numpy as np
from rapidfuzz import fuzz, process

from benchmarks.common import data_path, header, row, timed
from mspp_dask.sequences import SequenceIndex, read_sequences, similarity

SUFFIX25 = """
import json, sys, time, suffix25
pool, queries = json.load(sys.stdin)
if isinstance(pool, str):
    work = lambda query: suffix25.score(query, pool)
else:
    corpus = suffix25.Corpus(pool)
    work = lambda query: corpus.search(query, k=1, alpha=1.0)
start = time.perf_counter()
results = [work(query) for query in queries]
print(json.dumps([(time.perf_counter() - start) / len(queries), results]))
"""
CDIST_ROWS = 500

random = np.random.default_rng(0)


def strings(count, length=33, letters=ascii_lowercase):
    codes = random.choice(np.frombuffer(letters.encode(), np.uint8), (count, length))
    return codes.view(f"S{length}").ravel().astype(str).tolist()


def with_typos(text, typos, letters=ascii_lowercase):
    symbols = list(text)
    for place in random.choice(len(text), typos, replace=False):
        symbols[place] = letters[random.integers(len(letters))]
    return "".join(symbols)


def some(items, count):
    return [items[k] for k in random.choice(len(items), count, replace=False)]


@cache
def real(name):
    path = data_path(name)
    return path and read_sequences(path).items


def per_query(search, queries, repeats=1):
    """Mean seconds per query, and the results."""
    seconds, results = timed(lambda: [search(query) for query in queries], repeats)
    return seconds / len(queries), results


def suffix25(python, pool, queries):
    """Mean seconds per query, and the results. Building its corpus is not counted."""
    given = json.dumps([pool, queries]).encode()
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    return json.loads(
        subprocess.check_output([python, "-c", SUFFIX25], input=given, env=one_thread)
    )


def ms(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def against(theirs, ours):
    return f"{ms(theirs)} ({times(theirs, ours)})"


def times(theirs, ours):
    return f"{theirs / ours:,.{0 if theirs > 10 * ours else 1}f}×"


def compare(python, name, pool, workloads):
    """`workloads` are (name, queries, least ratio to rapidfuzz, least ratio to suffix25)."""
    index = SequenceIndex(pool)
    for label, queries, target, peer_target in workloads:
        index.search(pool[0])
        ours, found = per_query(index.search, queries)
        fewer = queries[: 20 if len(pool) > 500_000 else 100]
        scan, scanned = per_query(partial(index.search, method="scan"), fewer)
        assert found[: len(fewer)] == scanned
        extract = partial(process.extractOne, choices=pool, scorer=fuzz.ratio)
        theirs, _ = per_query(extract, fewer)
        peer = ""
        if python and peer_target:
            peer = against(suffix25(python, pool, queries[:10])[0], ours)
        targets = "; ".join(f"{each}×" for each in (target, peer_target) if each)
        row(f"{name}, {label}", ms(ours), ms(scan), against(theirs, ours), peer, targets)


def search_header():
    header("Pool, query", "Index, ms", "Our scan", "rapidfuzz", "suffix25", "Targets")


def paper_tests():
    """Makers of items and of queries. The paper does not give its own."""
    base = strings(1)[0]
    return {
        "high": (lambda count: [with_typos(base, 5) for _ in range(count)],) * 2,
        "random": (strings, strings),
        # The alphabets of items and queries have three letters in common.
        "low": (strings, partial(strings, letters="xyz0123456789ABCDEFGHIJKLM")),
    }


def paper_pool(python):
    search_header()
    for kind, (make_pool, make_queries) in paper_tests().items():
        pool = make_pool(32_768)
        workloads = [(f"{kind} similarity", make_queries(500), 6, 40 if kind == "high" else 200)]
        if kind == "random":
            workloads.append(("3 typos", [with_typos(item, 3) for item in some(pool, 500)], 6, 40))
        compare(python, "32,768 items of 33 symbols", pool, workloads)


def real_pools(python):
    search_header()
    if glosses := real("wordnet_glosses.txt"):
        shuffled = some(glosses, len(glosses))
        held_out, pool = shuffled[:500], shuffled[500:]
        typos = [with_typos(item, min(3, len(item))) for item in some(pool, 500)]
        workloads = [("held out", held_out, 6, 200), ("3 typos", typos, 6, None)]
        compare(python, f"{len(pool):,} glosses", pool, workloads)
    if (pool := real("proteins.fasta.gz")) and (queries := real("protein_queries.fasta.gz")):
        compare(python, "20,000 proteins", pool, [("other proteins", queries, 3, None)])


def other_pools(python):
    """Small pools and other kinds of item. These have no target."""
    search_header()
    pools = {}
    if glosses := real("wordnet_glosses.txt"):
        pools |= {
            f"{count:,} glosses": some(glosses, count + 100) for count in (30, 100, 300, 1000, 3000)
        }
        pools["40,000 words"] = some(vocabulary(glosses), 40_100)
    if genome := real("ecoli.fna.gz"):
        for count, length in [(30_000, 150), (100, 10_000)]:
            starts = random.integers(len(genome[0]) - length, size=count + 100)
            reads = [with_typos(genome[0][k : k + length], length // 75, "ACGT") for k in starts]
            pools[f"{count:,} reads of {length:,} bases"] = reads
    for name, items in pools.items():
        queries = items[: 10 if len(items[0]) > 5000 else 100]
        compare(python, name, items[100:], [("held out", queries, None, None)])


def vocabulary(glosses):
    return sorted({word for gloss in glosses for word in gloss.split() if word.isalpha()})


def million(python):
    search_header()
    pool = strings(1_000_000)
    typos = [with_typos(item, 3) for item in some(pool, 500)]
    compare(python, "1,000,000 random items", pool, [("3 typos", typos, 100, None)])


def building(python):
    header("Pool", "Symbols", "Build, s", "Index, MB", "Peak while building, MB")
    pools = {
        "32,768 random items": strings(32_768),
        "glosses": real("wordnet_glosses.txt"),
        "proteins": real("proteins.fasta.gz"),
        "1,000,000 random items": strings(1_000_000),
    }
    for name, pool in filter(lambda each: each[1], pools.items()):
        seconds, index = timed(partial(SequenceIndex, pool))
        tracemalloc.start()
        SequenceIndex(pool)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        sizes = f"{index.nbytes / 1e6:.0f}", f"{peak / 1e6:.0f}"
        row(name, f"{sum(map(len, pool)):,}", f"{seconds:.2f}", *sizes)


def repetitive(python):
    """Pools in which bounds tell items apart badly, at sizes where the index may not pay off."""
    header("Items", "Cases", "Index ÷ our scan: best", "Median", "Worst", "Target")
    base = strings(1, 3000)[0]
    kinds = {
        "all equal": lambda length: base[:length],
        "one item with a typo": lambda length: with_typos(base[:length], 1),
        "one letter with 2 typos": lambda length: with_typos("a" * length, 2),
        "cagcag… with 2 typos": lambda length: with_typos("cag" * (length // 3), 2, "acgt"),
        "equal but for the last 6": lambda length: base[: length - 6] + strings(1, 6)[0],
        "random, of 2 letters": lambda length: strings(1, length, "ab")[0],
        "random, of 4 letters": lambda length: strings(1, length, "acgt")[0],
    }
    shapes = product((128, 256, 512, 1024, 4096, 32_768), (12, 33, 100, 600, 3000))
    shapes = [(count, length) for count, length in shapes if count * length < 1.6e6]
    for name, make in kinds.items():
        ratios = []
        for count, length in shapes:
            index = SequenceIndex([make(length) for _ in range(count)])
            queries = [make(length) for _ in range(8 if count * length < 1e5 else 2)]
            for top in (1, 10):
                ways = [partial(index.search, top=top, method=each) for each in ("exact", "scan")]
                runs = [[per_query(way, queries) for way in ways] for _ in range(9)]
                (ours, found), (scan, scanned) = map(min, zip(*runs, strict=True))
                assert found == scanned
                ratios.append(ours / scan)
        figures = [f"{ratio:.3f}" for ratio in np.quantile(ratios, [0, 0.5, 1])]
        row(name, len(ratios), *figures, "at most 1.2")


def paper(python):
    """The paper's three tests, and a planted match: ms a query, and the best scores missed."""
    tests, methods = paper_tests(), ("exact", "halving")

    def cells(pool, queries):
        index = SequenceIndex(pool)
        truth = [index.search(query, method="scan") for query in queries]
        for method in methods:
            seconds, found = per_query(partial(index.search, method=method), queries, 2)
            missed = [a[0].score < b[0].score for a, b in zip(found, truth, strict=True)]
            yield f"{ms(seconds)} ({np.mean(missed):.0%})"

    header("Items", *(f"{kind}: {method}" for kind, method in product(tests, methods)))
    for count in (2**power for power in range(1, 16)):
        made = [(make_pool(count), make_queries(200)) for make_pool, make_queries in tests.values()]
        row(f"{count:,}", *(cell for each in made for cell in cells(*each)))
    header("Items", *(f"3 typos: {method}" for method in methods))
    pool = strings(32_768)
    row("32,768", *cells(pool, [with_typos(item, 3) for item in some(pool, 200)]))


def one_pair(python):
    header("Pair", "similarity, ms", "suffix25", "Target")
    genome = real("ecoli.fna.gz")
    if not genome:
        return
    first, second = genome[0][: 10**6], genome[0][10**6 : 2 * 10**6]
    cases = {
        "1 Mb of E. coli, and a copy with 1% substitutions": with_typos(first, 13_333, "ACGT"),
        "1 Mb of E. coli, and the next 1 Mb": second,
    }
    for name, text in cases.items():
        ours, score = timed(partial(similarity, first, text, cube_root=True), 3)
        peer = ""
        if python:
            seconds, (theirs,) = suffix25(python, text, [first])
            assert np.isclose(score, theirs, rtol=1e-6)
            peer = against(seconds, ours)
        row(name, ms(ours), peer, "20×")
    whole = genome[0]
    changed = with_typos(whole, len(whole) // 75, "ACGT")
    row(
        "the whole genome, likewise changed",
        ms(timed(partial(similarity, whole, changed))[0]),
        "",
        "",
    )


def best_pairs(python):
    """cdist is timed on some rows and scaled, then halved, as `ratio` is symmetric."""
    glosses = real("wordnet_glosses.txt")
    if not glosses:
        return
    header("Pairs of glosses", "Found", "Ours, s", "cdist", "cdist with a cutoff", "Target")
    cdist = partial(
        process.cdist, some(glosses, CDIST_ROWS), glosses, scorer=fuzz.ratio, dtype="u1"
    )
    plain, ratios = timed(cdist)
    others = np.sort(ratios, axis=None, kind="stable")[:-CDIST_ROWS]  # Each row meets itself.
    scale = len(glosses) / CDIST_ROWS
    for asked in ({"top": 100}, {"top": 100_000}, {"threshold": 0.5}):
        with dask.config.set(num_workers=1):
            ours, pairs = timed(lambda asked=asked: SequenceIndex(glosses).pairs(**asked))
        # In hindsight: the ratio that about as many pairs reach.
        cutoff = int(others[-1 - int(len(pairs) / scale)])
        theirs = [
            each * scale / 2 for each in (plain, timed(partial(cdist, score_cutoff=cutoff))[0])
        ]
        ((name, value),) = asked.items()
        figures = [f"{each:.0f} ({times(each, ours)})" for each in theirs]
        row(f"{name} {value:,}", f"{len(pairs):,}", f"{ours:.1f}", *figures, "8×")


def accuracy(python):
    """How often the best match is the item that the query was made from."""
    glosses = real("wordnet_glosses.txt")
    if not glosses:
        return
    header("Query", "Contextual similarity", "rapidfuzz `ratio`")
    long = some(sorted({gloss for gloss in glosses if len(gloss) >= 60}), 20_000)
    short = some([word for word in vocabulary(glosses) if 5 <= len(word) <= 9], 20_000)

    def reordered(text):
        blocks = np.array_split(np.array(list(text)), 4)
        return "".join("".join(block) for block in reversed(blocks))

    def peppered(text):
        return with_typos(text, len(text) // 3)

    def buried(text):
        return text[15:45].join(strings(2, 20))

    cases = {
        "a gloss with its quarters in reverse order": (long, reordered),
        "the middle half of a gloss": (long, lambda text: text[len(text) // 4 : -len(text) // 4]),
        "30 symbols of a gloss amid random letters": (long, buried),
        "a gloss with a third of its symbols replaced": (long, peppered),
        "a word of 5 to 9 letters with one typo": (short, partial(with_typos, typos=1)),
    }
    for name, (pool, change) in cases.items():
        index, queries = SequenceIndex(pool), list(enumerate(map(change, pool[:300])))
        ours = [index.search(query)[0].position == k for k, query in queries]
        theirs = [
            process.extractOne(query, pool, scorer=fuzz.ratio)[2] == k for k, query in queries
        ]
        row(name, f"{np.mean(ours):.0%}", f"{np.mean(theirs):.0%}")


SEARCHES = paper_pool, real_pools, million, other_pools
PARTS = {
    part.__name__: part
    for part in (*SEARCHES, building, repetitive, paper, one_pair, best_pairs, accuracy)
}


def main():
    global random
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--suffix25", metavar="PYTHON", help="an interpreter that has suffix25")
    arguments = parser.parse_args()
    SequenceIndex(["load", "the kernels"]).pairs()
    similarity("ab" * 2000, "ba" * 2000)
    similarity(*strings(2, 2000))
    for name in arguments.parts or PARTS:
        random = np.random.default_rng(0)
        PARTS[name](arguments.suffix25)


if __name__ == "__main__":
    main()
