"""Indexes that release 0.2.0 wrote open whole, and answer as indexes built today do."""

from pathlib import Path

import pytest

from mspp_dask import SequenceIndex

FIXTURES = Path(__file__).parents[1] / "fixtures" / "0.2.0"
# By file: the items, the keywords, and a query with its best position.
SAVED = {
    "text": (
        ["A red hen", None, "the  fox ran", "Café rouge", "a red hen"],
        {
            "names": ["hen", "none", "fox", "café", "again"],
            "ignore_case": True,
            "tidy_spaces": True,
        },
        (" THE fox", 2),
    ),
    "dna": ([b"AACCGT", b"TTTTGA"], {"both_strands": True}, (b"CAAA", 1)),
    "tokens": ([list(range(260)), [7, "eight", 9]], {}, (["eight", 9], 1)),
}


@pytest.mark.parametrize("name", SAVED)
def test_an_index_of_the_first_format(name):
    items, keywords, (query, position) = SAVED[name]
    saved, built = (
        SequenceIndex.load(FIXTURES / f"{name}.seqindex"),
        SequenceIndex(items, **keywords),
    )

    assert (len(saved), saved.kind, saved.settings) == (len(items), built.kind, built.settings)
    assert (None if saved.names is None else list(saved.names)) == keywords.get("names")
    assert saved.search(query) == [(position, 1.0)]
    assert list(saved.pairs()) == list(built.pairs())
    assert list(saved.search_many(items, top=None)) == list(built.search_many(items, top=None))
