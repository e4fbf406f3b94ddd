import subprocess
import sys
from fractions import Fraction
from math import comb
from os import environ
from random import Random
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sequence_oracle import literal, mutate, noise, other_strand, quick

from mspp_dask import InputError
from mspp_dask.sequences import matched_spans, read_sequences, scores, similarity, suffixes

texts = st.text("ab$+\0星😀", max_size=14)
dna = st.text("ACGT", max_size=14)


@pytest.mark.parametrize(
    ("query", "text", "score"),
    [
        ("ABC", "AXBC", "1/2"),
        ("AXBC", "ABC", "1/4"),
        ("AAAAXA", "AAAAAA", "3/8"),
        ("AAAAAA", "AAAAXA", "5/7"),
        ("ABC", "AB BC", "7/10"),  # The paper's second optimisation would give 5/10.
        ("", "anything", "0"),
        ("anything", "", "0"),
        ("fox", "the fox ran", "1"),
        ("the fox ran", "fox", "5/143"),
        ("kitten", "sitting", "11/56"),
        ("星球大战", "星球大戰", "1/2"),
        ("a😀b", "a😁b", "1/5"),
        ("a\0b", "a\0c", "2/5"),
    ],
)
def test_worked_values(query, text, score):
    assert similarity(query, text) == float(Fraction(score))


@given(texts, texts)
def test_text_bytes_and_tokens_follow_the_equation(query, text):
    assert quick(query, text) == literal(query, text)
    assert similarity(query, text) == float(literal(query, text))
    assert similarity(list(query), tuple(text)) == float(literal(query, text))
    query, text = query.encode(), text.encode()
    assert similarity(query, bytearray(text)) == float(literal(query, text))


@pytest.mark.parametrize("letters", ["a", "ab", "".join(map(chr, range(0x4E00, 0x5000)))])
@pytest.mark.parametrize(
    "sizes", [(1414, 1414), (1415, 1415), (5, 32_766), (5, 32_767), (0, 40_000)]
)
def test_either_side_of_the_switch_to_a_suffix_array(letters, sizes):
    random = Random(0)
    text = noise(random, sizes[1], letters)
    query = (mutate(random, text, 5, letters + "x") + text)[: sizes[0]]
    assert similarity(query, text) == float(quick(query, text))
    assert similarity(text, query) == float(quick(text, query))
    for span in matched_spans(query, text):
        assert text[span.text_start :][: span.length] == span.match


@pytest.mark.parametrize("letters", ["a", "AC", "ACGT", "".join(map(chr, range(0x4E00, 0x5000)))])
def test_kmers_and_the_suffix_array_both_follow_the_equation(letters, monkeypatch):
    monkeypatch.setattr(scores, "DIRECT_COMPARISONS", -1)
    random = Random(0)
    for _ in range(60):
        repeat = noise(random, random.randrange(50), letters)
        query, text = (
            "".join(mutate(random, repeat, 2, letters) for _ in range(random.randrange(12)))
            for _ in range(2)
        )
        with monkeypatch.context() as second_time:
            for _ in range(2):
                assert similarity(query, text) == float(quick(query, text))
                for span in matched_spans(query, text):
                    assert text[span.text_start :][: span.length] == span.match
                second_time.setattr(suffixes, "_kmer_matches", lambda *_: None)


def test_kmers_give_way_to_the_suffix_array_on_repeats(monkeypatch):
    sorts, sort = [], suffixes.divsufsort
    monkeypatch.setattr(suffixes, "divsufsort", lambda ranks: sorts.append(1) or sort(ranks))
    genome = noise(Random(0), 100_000, "ACGT")
    assert (similarity(genome[9:], genome), len(sorts)) == (1, 0)
    assert (similarity("N" * 50_000, "N" * 50_001), len(sorts)) == (1, 1)
    gapped = "N" * 600 + genome  # Too few repeats for a sample to show.
    assert (similarity(gapped, f"A{gapped}"), len(sorts)) == (1, 2)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_process_can_sort_suffixes_too():
    script = """
import multiprocessing, mspp_dask
pair = "ab" * 9000, "ba" * 9001
with mspp_dask.similarity(*pair) and multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(mspp_dask.similarity, pair).get(30) == 1
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=environ | {"OMP_NUM_THREADS": "2"}
    )


def test_totals_beyond_64_bits_are_exact():
    half = 2_500_000
    total = 2 * comb(half + 2, 3)
    query = "a" * half + "x" + "b" * half
    assert similarity(query, "b" * half + "a" * half) == total / comb(len(query) + 2, 3)
    assert similarity(query, query) == 1


@pytest.mark.slow
def test_a_genome_contains_itself(real_data):
    (genome,) = read_sequences(real_data("ecoli.fna.gz")).items
    assert len(genome) == 4_938_920
    assert similarity(genome, genome) == 1


def test_the_other_forms():
    assert similarity("ABC", "AXBC", cube_root=True) == pytest.approx(0.5 ** (1 / 3))
    assert similarity("ABC", "AXBC", symmetric=True) == 3 / 8
    assert similarity("AXBC", "ABC", symmetric=True) == 3 / 8


def test_only_normalisation_happens_unasked():
    assert similarity("cafe\u0301", "caf\u00e9") == 1
    assert similarity(["cafe\u0301"], ["caf\u00e9"]) == 1
    assert similarity("ab", "AB") == 0
    assert similarity("a ", "a") == 1 / 4
    assert similarity(" a\xa0 b\t", "a b", tidy_spaces=True) == 1
    assert similarity(b"a\r\nb ", b"a b", tidy_spaces=True) == 1
    assert similarity("STRASSE É", "straße e\u0301", ignore_case=True) == 1
    assert similarity(b"AB", b"ab", ignore_case=True) == 1
    assert similarity("red  fox\tran", "red hen fox ran", words=True) == 1 / 2
    assert similarity(np.array([1, 2, 3]), [1, 9, 2, 3]) == 1 / 2


@given(dna, dna)
def test_both_strands_are_two_texts(query, text):
    expected = literal(query, text, other_strand(text))
    assert similarity(query, text, both_strands=True) == float(expected)
    with patch.object(scores, "DIRECT_COMPARISONS", -1):
        assert similarity(query, text, both_strands=True) == float(expected)
    assert similarity(query.encode(), text.encode(), both_strands=True) == float(expected)
    rna = query.replace("T", "U"), text.replace("T", "U")
    assert "T" not in text or similarity(*rna, both_strands=True) == float(expected)
    for span in matched_spans(query, text, both_strands=True):
        there = text[span.text_start :][: span.length]
        assert span.match == (there if span.strand == "+" else other_strand(there))


@given(texts, texts)
def test_spans_are_the_maximal_matches_and_sum_to_the_score(query, text):
    n = len(query)
    matches = {(i, j) for i in range(n) for j in range(i + 1, n + 1) if query[i:j] in text}
    maximal = [(i, j) for i, j in sorted(matches) if not {(i - 1, j), (i, j + 1)} & matches]
    spans = matched_spans(query, text)
    assert [(span.query_start, span.query_start + span.length) for span in spans] == maximal
    assert all(text[span.text_start :].startswith(span.match) for span in spans)
    assert sum(span.share for span in spans) == pytest.approx(float(literal(query, text)))


@pytest.mark.parametrize(
    ("query", "text", "options", "cause"),
    [
        ("a", b"a", {}, "text with bytes"),
        (["a"], "a", {}, "tokens with text"),
        (None, "a", {}, "not a sequence"),
        ({1, 2}, [1], {}, "not a sequence"),
        ([[1]], [1], {}, "hashable"),
        ("MEEP", "MEEP", {"both_strands": True}, "'E'.*no base"),
        ("a", "a", {"both_strands": True, "words": True}, "one of them"),
    ],
)
def test_bad_input_names_the_cause(query, text, options, cause):
    with pytest.raises(InputError, match=cause):
        similarity(query, text, **options)
