"""The public functions take the same options as the commands, and explain each."""

import inspect
import re
from dataclasses import fields

import pytest

from mspp_dask.sequences import SequenceIndex, matched_spans, read_sequences, similarity
from mspp_dask.sequences.options import FileSettings, PairSettings, SymbolSettings

OPTIONS = {
    similarity: SymbolSettings,
    matched_spans: SymbolSettings,
    SequenceIndex: SymbolSettings,
    SequenceIndex.pairs: PairSettings,
    read_sequences: FileSettings,
}
METHODS = [SequenceIndex.search, SequenceIndex.search_many, SequenceIndex.load, SequenceIndex.save]


@pytest.mark.parametrize("function", OPTIONS)
def test_the_keywords_are_the_options_with_their_defaults(function):
    parameters = inspect.signature(function).parameters
    for option in fields(OPTIONS[function]):
        assert parameters[option.name].default == option.default


@pytest.mark.parametrize("function", [*OPTIONS, *METHODS])
def test_every_parameter_is_explained(function):
    headings = re.findall(r"^([\w, ]+) : ", inspect.getdoc(function), re.MULTILINE)
    explained = {name for heading in headings for name in heading.split(", ")}
    assert set(inspect.signature(function).parameters) - {"self"} <= explained
