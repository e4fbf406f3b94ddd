from math import comb
from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sequence_oracle import all_pairs, halve, literal, mutate, noise, other_strand, quick, scan

from mspp_dask import InputError
from mspp_dask.sequences import SequenceIndex, read_sequences

texts = st.text("ab$+\0星", max_size=8)
QUESTIONS = [(1, None), (7, None), (3, 0.05), (None, 0.2), (None, 1)]


@given(st.lists(texts | st.none(), max_size=12), texts, st.sampled_from([*QUESTIONS, (99, 0)]))
def test_small_pools_follow_the_equation(items, query, question):
    expected = scan(query, items, *question, score=literal)
    assert SequenceIndex(items).search(query, *question) == expected
    tokens = [None if item is None else list(item) for item in items]
    assert SequenceIndex(tokens).search(list(query), *question) == expected


def make_pool(kind, random):
    """Collections that are large enough for the bounds to be used."""
    letters = "abcdefghijkl"
    families = [noise(random, 25, letters) for _ in range(40)]
    items = {
        "random": lambda: noise(random, random.randrange(40), letters),
        "two letters": lambda: noise(random, 30, "ab"),
        "families": lambda: mutate(random, random.choice(families), random.randrange(3)),
        "runs": lambda: mutate(random, "a" * random.randrange(40), 3),
        "common prefix": lambda: families[0] + noise(random, 5, letters),
        "uneven": lambda: noise(random, 20_000 if random.random() < 0.002 else 15),
    }
    return [items[kind]() if random.random() > 0.01 else None for _ in range(3000)]


@pytest.mark.parametrize(
    "kind", ["random", "two letters", "families", "runs", "common prefix", "uneven"]
)
def test_large_pools_equal_a_scan(kind):
    random = Random(kind)
    items = make_pool(kind, random)
    index = SequenceIndex(items)
    sources = random.sample([item for item in items if item], 300)
    queries = [
        mutate(random, item[: random.randrange(60)], k % 6) for k, item in enumerate(sources)
    ]
    for query in [*queries[:4], "", "a", "zz"]:
        assert index.search(query, 20, method="scan") == scan(query, items, 20)
    for query in [*queries, "", "a", "zz"]:
        question = random.choice(QUESTIONS)
        assert index.search(query, *question) == index.search(query, *question, method="scan")


@pytest.mark.parametrize("size", [63, 64, 65, 254, 255, 256, 257, 2000])
def test_queries_on_either_side_of_each_switch(size):
    random = Random(size)
    query = noise(random, size)
    kin = [mutate(random, query, edits) for edits in (9, 3, 1, 1, 2)]
    kin += [query[1:], query[:-1], noise(random, 30_000) + query[2:] + noise(random, 30_000)]
    items = [np.random.default_rng(k).bytes(100).hex() for k in range(max(size * 3, 1500))]
    items[100:100] = kin
    expected = [(100 + k, score) for k, score in scan(query, kin, None)]
    index = SequenceIndex(items)
    for top in (1, 4, 8):
        assert index.search(query, top) == expected[:top]


def test_long_queries_with_many_symbols():
    random = Random(0)
    letters = "".join(map(chr, range(0x4E00, 0x5600)))
    query = noise(random, 3000, letters)
    items = [mutate(random, query[k : k + 150], 4, letters) for k in range(0, 3000, 20)]
    index = SequenceIndex(items)
    assert index.search(query, 5) == scan(query, items, 5)
    assert index.search(query[50:70], 5) == scan(query[50:70], items, 5)


@pytest.mark.parametrize("short_items", [0, 50])
def test_long_queries_are_scored_pair_by_pair_or_by_automaton(short_items, monkeypatch):
    monkeypatch.setattr("mspp_dask.sequences.collection.LONG_QUERY", 20)
    random = Random(0)
    genome = noise(random, 60)
    items = [None, genome, genome, *(mutate(random, genome, 5) for _ in range(3))]
    items += [noise(random, 4) for _ in range(short_items)]
    index, queries = SequenceIndex(items), ["ab", mutate(random, genome, 3) + "z", "cd"]
    assert index.search(queries[1], 4) == scan(queries[1], items, 4)
    expected = [(i, *match) for i in range(3) for match in scan(queries[i], items, 4, 0.1)]
    assert list(index.search_many(queries, 4, 0.1)) == expected
    assert list(index.pairs(3000)) == all_pairs(items, 3000)


@pytest.mark.slow
@pytest.mark.parametrize("short_items", [0, 50])
def test_a_query_whose_totals_pass_64_bits(short_items):
    size = 4_000_000
    index = SequenceIndex(["a" * (size - 1), "a" * size, *map(str, range(short_items))])
    full = comb(size + 2, 3)
    assert index.search("a" * size, 2) == [(1, 1), (0, (full - size) / full)]


def test_a_threshold_is_inclusive_to_the_last_bit():
    index = SequenceIndex(["sitting"])
    assert index.search("kitten", threshold=11 / 56) == [(0, 11 / 56)]
    assert index.search("kitten", threshold=np.nextafter(11 / 56, 1)) == []
    assert len(index.search_many(["kitten"], threshold=np.nextafter(11 / 56, 1))) == 0


def test_missing_items_keep_positions_and_labels_are_not_positions():
    items = [None, float("nan"), pd.NA, "hen", "fox"]
    for given_as in (items, pd.Series(items, index=[4, 3, 2, 1, 0], dtype="string"), iter(items)):
        best, second = SequenceIndex(given_as).search("fox", top=5)
        assert (best.position, best.score, second) == (4, 1, (3, 0))


def test_options_apply_to_items_and_queries():
    assert SequenceIndex(["x", "A Fox"], ignore_case=True).search("fOX") == [(1, 1)]
    assert SequenceIndex(["foxes", "a fox"], words=True).search("fox") == [(1, 1)]
    assert SequenceIndex(["cafe", "cafe\u0301"]).search("caf\u00e9") == [(1, 1)]
    assert SequenceIndex([b"\xff", bytes(range(256))]).search(b"\0\1") == [(1, 1)]


def test_both_strands():
    random = Random(1)
    items = [noise(random, 40, "ACGT") for _ in range(500)]
    index = SequenceIndex(items, both_strands=True)
    for item in items[:8]:
        query = mutate(random, other_strand(item)[:20] + item[:10], 2, "ACGT")
        expected = scan(query, [f"{item} {other_strand(item)}" for item in items], 3)
        assert index.search(query, 3) == expected


@pytest.mark.parametrize("count", [1, 2, 7, 2000])
def test_halving_is_the_papers_search(count):
    random = Random(count)
    items = [noise(random, 33, "abcdefgh") for _ in range(count)]
    index = SequenceIndex(items)
    queries = [noise(random, 33, "abcdefgh") for _ in range(10)]
    found = [index.search(query, method="halving") for query in queries]
    assert found == [halve(query, items) for query in queries]
    if count > 1000:
        assert found != [index.search(query) for query in queries]


@pytest.mark.parametrize(
    ("name", "queries"),
    [("wordnet_glosses.txt", 30), pytest.param("proteins.fasta.gz", 100, marks=pytest.mark.slow)],
)
def test_real_pools_equal_a_scan(real_data, name, queries):
    items = read_sequences(real_data(name)).items[::4]
    index = SequenceIndex(items[queries:])
    for query in items[:queries]:
        best = index.search(query, 3)
        assert best == index.search(query, 3, method="scan")
        assert best[0].score == float(quick(query, items[queries + best[0].position]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: SequenceIndex("names.txt"), "read_sequences"),
        (lambda: SequenceIndex(pd.DataFrame({"a": ["x"]})), "one column"),
        (lambda: SequenceIndex({"a", "b"}), "set is not a list"),
        (lambda: SequenceIndex(["a", b"b"]), "mix bytes and text"),
        (lambda: SequenceIndex(["a", 7]), "position 1"),
        (lambda: SequenceIndex(["a"], names=["x", "y"]), "2 names"),
        (lambda: SequenceIndex(["a"]).search(b"a"), "bytes with text"),
        (lambda: SequenceIndex(["a"]).search("a", top=0), "top=0"),
        (lambda: SequenceIndex(["a"]).search("a", threshold=80), "from 0 to 1"),
        (lambda: SequenceIndex(["a"]).search("a", method="halve"), "'halving'"),
        (lambda: SequenceIndex(["a"]).search("a", top=2, method="halving"), "one item"),
    ],
)
def test_bad_input_names_the_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize(
    ("items", "query"),
    [
        (["Ab", None, "星ab", "Ab", ""], "aB"),
        ([b"ab", b"\0b"], b"\0"),
        ([[1, "a"], ["1", "a", 2]], ["1", "a"]),
        ([], "a"),
    ],
)
def test_a_saved_index_answers_the_same(tmp_path, items, query):
    index = SequenceIndex(items, names=range(len(items)), ignore_case=True)
    index.save(tmp_path / "saved")
    loaded = SequenceIndex.load(tmp_path / "saved")
    assert loaded.search(query, 9) == index.search(query, 9)
    assert list(loaded.names) == [str(k) for k in range(len(items))]
    loaded.save(tmp_path / "saved")
    assert list(SequenceIndex.load(tmp_path / "saved").pairs()) == list(index.pairs())


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda data: data[:-40], "damaged"),
        (lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:], "damaged"),
        (lambda data: data[:8] + b"\2" + data[9:], "format 2"),
        (lambda data: b"a line\n", "not a saved index"),
        (lambda data: b"", "empty"),
    ],
)
def test_a_damaged_index_is_refused(tmp_path, harm, cause):
    path = tmp_path / "saved"
    SequenceIndex(["hen", "fox"]).save(path)
    path.write_bytes(harm(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        SequenceIndex.load(path)


def test_a_failed_save_keeps_the_old_index(tmp_path):
    SequenceIndex(["fox"]).save(tmp_path / "saved")
    with pytest.raises(InputError, match="str or int"):
        SequenceIndex([[(1, 2)]]).save(tmp_path / "saved")
    assert SequenceIndex.load(tmp_path / "saved").search("fox") == [(0, 1)]
