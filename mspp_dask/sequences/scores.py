"""The score of one query against one text, and the matches that explain it."""

from functools import lru_cache
from math import cbrt, comb
from typing import NamedTuple

import numpy as np

from mspp_dask.sequences.kernels.arrays import LOW_BITS
from mspp_dask.sequences.kernels.pair import SHORT_TEXT, match_directly, sum_triangles
from mspp_dask.sequences.options import SymbolSettings
from mspp_dask.sequences.suffixes import sorted_matches
from mspp_dask.sequences.symbols import (
    KINDS,
    Prepared,
    SequenceLike,
    check_kind,
    code_points,
    join,
    prepare,
    reverse_complement,
)

DIRECT_COMPARISONS = 2_000_000  # Beyond this many, sorting the suffixes is quicker.

_settings = lru_cache(typed=True)(SymbolSettings)


class Span(NamedTuple):
    """A match between a query and a text that is not part of a longer match."""

    query_start: int
    text_start: int  # Of one occurrence, counted on the text as given.
    length: int
    share: float  # What it adds to the score, beyond the spans before it.
    match: Prepared
    strand: str  # "-" if it is the reverse complement that occurs in the text, else "+".


def score_of(total: int, size: int) -> float:
    """Return the correctly rounded score of a query of `size` symbols that has this total."""
    return total / comb(size + 2, 3) if size else 0.0


def similarity(
    query: SequenceLike,
    text: SequenceLike,
    *,
    symmetric: bool = False,
    cube_root: bool = False,
    ignore_case: bool = False,
    tidy_spaces: bool = False,
    words: bool = False,
    both_strands: bool = False,
) -> float:
    """Score how much of `query` occurs in `text`, from 0 to 1.

    The score is the share of the query's substrings that occur in the text, each weighted by its
    length. It is 1 if the text contains the query, and 0 for an empty query.

    Parameters
    ----------
    query, text : str, bytes or list of hashable tokens
        Two sequences of the same kind.
    symmetric : bool
        Give the mean of both directions, which is 1 only for equal sequences.
    cube_root : bool
        Give the cube root, which spreads out low scores and keeps their order.
    ignore_case : bool
        Let upper and lower case match.
    tidy_spaces : bool
        Drop white space at the ends, and take any other run of it as one space.
    words : bool
        Take words, split at white space, as the symbols.
    both_strands : bool
        For DNA and RNA: also match the reverse complement.

    Returns
    -------
    float

    Examples
    --------
    >>> similarity("ABC", "AXBC")
    0.5
    """
    settings = _settings(
        ignore_case=ignore_case, tidy_spaces=tidy_spaces, words=words, both_strands=both_strands
    )
    query, text = prepare(query, settings), prepare(text, settings)
    score = _score(query, text, both_strands)
    if symmetric:
        score = (score + _score(text, query, both_strands)) / 2
    return cbrt(score) if cube_root else score


def matched_spans(
    query: SequenceLike,
    text: SequenceLike,
    *,
    ignore_case: bool = False,
    tidy_spaces: bool = False,
    words: bool = False,
    both_strands: bool = False,
) -> list[Span]:
    """List the matches of `query` in `text` that make up its `similarity`.

    Parameters
    ----------
    query, text : str, bytes or list of hashable tokens
        Two sequences of the same kind.
    ignore_case : bool
        Let upper and lower case match.
    tidy_spaces : bool
        Drop white space at the ends, and take any other run of it as one space.
    words : bool
        Take words, split at white space, as the symbols.
    both_strands : bool
        For DNA and RNA: also match the reverse complement.

    Returns
    -------
    list of Span
        In the order of the query. Their shares sum to the score. Positions count the symbols that
        are compared, after normalisation.

    Examples
    --------
    >>> [span.match for span in matched_spans("kitten", "sitting")]
    ['itt', 'n']
    """
    settings = _settings(
        ignore_case=ignore_case, tidy_spaces=tidy_spaces, words=words, both_strands=both_strands
    )
    query, text = prepare(query, settings), prepare(text, settings)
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


def _score(query: Prepared, text: Prepared, both_strands: bool) -> float:
    high, low = sum_triangles(_longest_matches(query, text, both_strands)[0])
    return score_of((high << LOW_BITS) + low, len(query))


def _longest_matches(query: Prepared, text: Prepared, both_strands: bool) -> np.ndarray:
    """Return the longest match of each query position, as rows of lengths and of text offsets.

    With `both_strands`, the reverse complement follows the text and a separator.
    """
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
