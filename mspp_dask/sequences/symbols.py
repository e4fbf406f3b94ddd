"""Turns text, bytes and tokens into arrays of integers."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any
from unicodedata import normalize

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.sequences.kernels.common import SEPARATOR
from mspp_dask.sequences.options import SymbolSettings

Spelt = str | bytes | tuple[Hashable, ...]

KINDS: dict[type, str] = {str: "text", bytes: "bytes", tuple: "tokens"}
MOST_SYMBOLS = 2**31 - 2

# The IUPAC codes for bases, and the signs for a gap.
_BASES, _PAIRED = "ACGTURYKMBVDHSWN-.", "TGCAAYRMKVBHDSWN-."
_COMPLEMENT = str.maketrans(_BASES + _BASES.lower(), _PAIRED + _PAIRED.lower())
_NO_BASE = re.compile(f"[^{re.escape(_BASES + _BASES.lower())}]")
_TO_RNA = str.maketrans("Tt", "Uu")


def is_missing(item: Any) -> bool:
    """None, NaN and pandas' NA."""
    if isinstance(item, float | np.floating):
        return bool(np.isnan(item))
    return item is None or type(item).__name__ == "NAType"


def spell(item: Any, settings: SymbolSettings) -> Spelt:
    """Return `item` in the form that is compared: a plain str, bytes, or a tuple of tokens."""
    spelt: str | bytes
    if isinstance(item, str):
        spelt = _normal(item, settings.ignore_case)
    elif isinstance(item, bytes | bytearray | memoryview):
        spelt = bytes(item).lower() if settings.ignore_case else bytes(item)
    elif isinstance(item, Iterable) and not isinstance(item, Set | Mapping):
        tokens = tuple(
            _normal(token, settings.ignore_case) if isinstance(token, str) else token
            for token in (item.tolist() if isinstance(item, np.ndarray) else item)
        )
        try:
            hash(tokens)
        except TypeError as error:
            raise InputError(f"Tokens must be hashable ({error}). Give a flat list.") from None
        return tokens
    else:
        raise InputError(f"{item!r:.60} is not a sequence. Give a str, bytes or a list of tokens.")
    if settings.words:
        return tuple(spelt.split())
    if settings.tidy_spaces:
        return " ".join(spelt.split()) if isinstance(spelt, str) else b" ".join(spelt.split())
    return spelt


def _normal(text: str, ignore_case: bool) -> str:
    if ignore_case:
        text = normalize("NFD", text).casefold()
    return str(normalize("NFC", text))


def check_kind(spelt: Spelt, kind: str) -> None:
    if KINDS[type(spelt)] != kind:
        raise InputError(
            f"Cannot compare {KINDS[type(spelt)]} with {kind}. "
            "Encode, decode or split one so that both are of one kind."
        )


def reverse_complement(strand: Spelt) -> Spelt:
    if isinstance(strand, tuple):
        raise InputError("both_strands needs DNA as a str or bytes, not as tokens.")
    if isinstance(strand, bytes):
        return str(reverse_complement(strand.decode("latin-1"))).encode("latin-1")
    if other := _NO_BASE.search(strand):
        raise InputError(
            f"both_strands is for DNA and RNA, but {other[0]!r} in {strand[:30]!r} is no base. "
            "Drop both_strands."
        )
    complement = strand.translate(_COMPLEMENT)[::-1]
    return complement.translate(_TO_RNA) if "U" in strand or "u" in strand else complement


def code_points(spelt: str | bytes) -> np.ndarray:
    if isinstance(spelt, bytes):
        return np.frombuffer(spelt, np.uint8)
    if spelt.isascii():
        return np.frombuffer(spelt.encode(), np.uint8)
    return np.frombuffer(spelt.encode("utf-32-le", "surrogatepass"), np.uint32)


@dataclass(frozen=True)
class Alphabet:
    """Ranks the known symbols from 1. All others share the next rank, which matches nothing."""

    kind: str
    symbols: list[Any]  # Code points in order, or tokens.

    @property
    def size(self) -> int:
        """The number of ranks, with the separator and the unknown."""
        return len(self.symbols) + 2

    @cached_property
    def _ranks(self) -> Any:
        if self.kind == "tokens":
            return {token: rank for rank, token in enumerate(self.symbols, 1)}
        ranks = np.full(max(self.symbols, default=0) + 2, self.size - 1, np.uint32)
        ranks[self.symbols] = np.arange(1, self.size - 1)
        return ranks

    def encode(self, spelt: Spelt) -> np.ndarray:
        """The ranks of a query, as uint32."""
        check_kind(spelt, self.kind)
        if isinstance(spelt, tuple):
            ranks, unknown = self._ranks, self.size - 1
            return np.array([ranks.get(token, unknown) for token in spelt], np.uint32)
        return self._ranks.take(code_points(spelt), mode="clip")


def join(pieces: Sequence[Any]) -> tuple[Alphabet, np.ndarray, np.ndarray]:
    """Return the alphabet of spelt pieces of one kind, their ranks, and where each piece starts.

    Every piece is followed by a separator. The last start is the length of the ranks.
    """
    starts = np.zeros(len(pieces) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, pieces), np.int64, len(pieces)) + 1, out=starts[1:])
    if starts[-1] > MOST_SYMBOLS:
        raise InputError(
            f"These sequences have {starts[-1]:,} symbols, and the limit is {MOST_SYMBOLS:,}. "
            "Split them into parts."
        )
    kind = KINDS[type(pieces[0])] if pieces else "text"
    if kind == "tokens":
        tokens = tuple(chain.from_iterable(pieces))
        alphabet = Alphabet(kind, list(dict.fromkeys(tokens)))
        ranks: np.ndarray = alphabet.encode(tokens).astype(_rank_type(alphabet))
    else:
        codes = code_points((b"" if kind == "bytes" else "").join(pieces))
        present = np.zeros(int(codes.max(initial=0)) + 1, bool)
        present[codes] = True
        alphabet = Alphabet(kind, np.flatnonzero(present).tolist())
        ranks = alphabet._ranks.astype(_rank_type(alphabet))[codes]
    return alphabet, np.insert(ranks, starts[1:] - np.arange(1, len(starts)), SEPARATOR), starts


def _rank_type(alphabet: Alphabet) -> type:
    return np.uint8 if alphabet.size <= 256 else np.uint32
