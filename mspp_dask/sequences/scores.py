"""The score of one query against one text, and the matches that explain it."""

from functools import lru_cache
from math import cbrt, comb
from typing import Any, NamedTuple

import numpy as np

from mspp_dask.sequences.kernels.common import LIMB
from mspp_dask.sequences.kernels.pair import SHORT_TEXT, match_directly, sum_triangles
from mspp_dask.sequences.options import SymbolSettings
from mspp_dask.sequences.suffixes import sorted_matches
from mspp_dask.sequences.symbols import (
    KINDS,
    Spelt,
    check_kind,
    code_points,
    join,
    reverse_complement,
    spell,
)

DIRECT_COMPARISONS = 2_000_000  # Beyond this many, sorting the suffixes is quicker.

_settings = lru_cache(typed=True)(SymbolSettings)


class Span(NamedTuple):
    """A match that lies within no longer one."""

    query_start: int
    text_start: int  # Of one occurrence, counted on the text as given.
    length: int
    share: float  # What it adds to the score, beyond the spans before it.
    match: Spelt
    strand: str  # "-" if it is the reverse complement that occurs in the text, else "+".


def score_of(total: int, size: int) -> float:
    """Equation (4), correctly rounded, for a query of `size` symbols."""
    return total / comb(size + 2, 3) if size else 0.0


def similarity(
    query: Any,
    text: Any,
    *,
    symmetric: bool = False,
    cube_root: bool = False,
    ignore_case: bool = False,
    tidy_spaces: bool = False,
    words: bool = False,
    both_strands: bool = False,
) -> float:
    """The share of the query's substrings that occur in `text`, each weighted by its length.

    Both are str, or bytes, or lists of hashable tokens. 1 means that `text` contains `query`.
    `symmetric` gives the mean of both directions, which is 1 only for equal sequences.

    >>> similarity("ABC", "AXBC")
    0.5
    """
    settings = _settings(
        ignore_case=ignore_case, tidy_spaces=tidy_spaces, words=words, both_strands=both_strands
    )
    query, text = spell(query, settings), spell(text, settings)
    score = _score(query, text, both_strands)
    if symmetric:
        score = (score + _score(text, query, both_strands)) / 2
    return cbrt(score) if cube_root else score


def matched_spans(query: Any, text: Any, **options: bool) -> list[Span]:
    """The longest matches of `query` in `text`, in query order. Their shares sum to the score.

    `options` are `ignore_case`, `tidy_spaces`, `words` and `both_strands`. Positions count the
    symbols that are compared, after normalisation.
    """
    settings = SymbolSettings(**options)
    query, text = spell(query, settings), spell(text, settings)
    lengths, places = _longest_matches(query, text, settings.both_strands)
    starts = np.flatnonzero(lengths >= np.maximum(np.append(1, lengths[:-1]), 1))
    spans, covered = [], 0
    for start, length, place in np.stack([starts, lengths[starts], places[starts]], 1).tolist():
        added = comb(length + 2, 3) - comb(max(covered - start, 0) + 2, 3)
        covered = start + length
        strand = "+" if place < len(text) else "-"
        if strand == "-":
            place = 2 * len(text) + 1 - place - length
        share = score_of(added, len(query))
        spans.append(Span(start, place, length, share, query[start:covered], strand))
    return spans


def _score(query: Spelt, text: Spelt, both_strands: bool) -> float:
    high, low = sum_triangles(_longest_matches(query, text, both_strands)[0])
    return score_of((high << LIMB) + low, len(query))


def _longest_matches(query: Spelt, text: Spelt, both_strands: bool) -> np.ndarray:
    """Rows of lengths and places. The other strand comes after the text and a separator."""
    check_kind(query, KINDS[type(text)])
    short = len(text) < SHORT_TEXT // 2 and len(query) * len(text) <= DIRECT_COMPARISONS
    if short and not (both_strands or isinstance(query, tuple) or isinstance(text, tuple)):
        return match_directly(code_points(query).astype("u4"), code_points(text).astype("u4"))
    alphabet, joined, _ = join([query, text, *([reverse_complement(text)] if both_strands else [])])
    size = len(query)
    if short:
        return match_directly(joined[:size].astype("u4"), joined[size + 1 :].astype("u4"))
    joined[size] = alphabet.size - 1
    return sorted_matches(joined, size)
