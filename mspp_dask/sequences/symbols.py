"""Normalises text, bytes and tokens, and turns them into arrays of symbol ids."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any
from unicodedata import normalize

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.sequences.kernels.arrays import SEPARATOR
from mspp_dask.sequences.options import SymbolSettings

SequenceLike = str | bytes | bytearray | memoryview | Iterable[Hashable]
Prepared = str | bytes | tuple[Hashable, ...]

KINDS: dict[type, str] = {str: "text", bytes: "bytes", tuple: "tokens"}
MOST_SYMBOLS = 2**31 - 2

# The IUPAC codes for bases, and the signs for a gap.
_BASES, _PAIRED = "ACGTURYKMBVDHSWN-.", "TGCAAYRMKVBHDSWN-."
_COMPLEMENT = str.maketrans(_BASES + _BASES.lower(), _PAIRED + _PAIRED.lower())
_NO_BASE = re.compile(f"[^{re.escape(_BASES + _BASES.lower())}]")
_TO_RNA = str.maketrans("Tt", "Uu")


def is_missing(item: Any) -> bool:
    """Whether `item` is None, NaN or pandas' NA."""
    if isinstance(item, float | np.floating):
        return bool(np.isnan(item))
    return item is None or type(item).__name__ == "NAType"


def prepare(item: Any, settings: SymbolSettings) -> Prepared:
    """Return `item` in the form that is compared: a plain str, bytes, or a tuple of tokens."""
    prepared: str | bytes
    if isinstance(item, str):
        prepared = _normal(item, settings.ignore_case)
    elif isinstance(item, bytes | bytearray | memoryview):
        prepared = bytes(item).lower() if settings.ignore_case else bytes(item)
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
        return tuple(prepared.split())
    if settings.tidy_spaces:
        return (
            " ".join(prepared.split()) if isinstance(prepared, str) else b" ".join(prepared.split())
        )
    return prepared


def _normal(text: str, ignore_case: bool) -> str:
    if ignore_case:
        text = normalize("NFD", text).casefold()
    return str(normalize("NFC", text))


def check_kind(prepared: Prepared, kind: str) -> None:
    if KINDS[type(prepared)] != kind:
        raise InputError(
            f"Cannot compare {KINDS[type(prepared)]} with {kind}. "
            "Encode, decode or split one so that both are of one kind."
        )


def reverse_complement(strand: Prepared) -> Prepared:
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


def code_points(prepared: str | bytes) -> np.ndarray:
    if isinstance(prepared, bytes):
        return np.frombuffer(prepared, np.uint8)
    if prepared.isascii():
        return np.frombuffer(prepared.encode(), np.uint8)
    return np.frombuffer(prepared.encode("utf-32-le", "surrogatepass"), np.uint32)


@dataclass(frozen=True)
class Alphabet:
    """Numbers the known symbols from 1. All others share the next id, which matches nothing."""

    kind: str
    symbols: list[Any]  # Code points in order, or tokens.

    @property
    def size(self) -> int:
        """The number of ids, counting the separator and the id of unknown symbols."""
        return len(self.symbols) + 2

    @cached_property
    def _ids(self) -> Any:
        if self.kind == "tokens":
            return {token: number for number, token in enumerate(self.symbols, 1)}
        ids = np.full(max(self.symbols, default=0) + 2, self.size - 1, np.uint32)
        ids[self.symbols] = np.arange(1, self.size - 1)
        return ids

    def encode(self, prepared: Prepared) -> np.ndarray:
        """Return the ids of the symbols of a query, as uint32."""
        check_kind(prepared, self.kind)
        if isinstance(prepared, tuple):
            ids, unknown = self._ids, self.size - 1
            return np.array([ids.get(token, unknown) for token in prepared], np.uint32)
        return self._ids.take(code_points(prepared), mode="clip")


def join(pieces: Sequence[Any]) -> tuple[Alphabet, np.ndarray, np.ndarray]:
    """Concatenate prepared sequences of one kind, with a separator after each.

    Returns their alphabet, their ids, and the offset of each sequence followed by the total length.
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
        ids: np.ndarray = alphabet.encode(tokens).astype(_id_type(alphabet))
    else:
        codes = code_points((b"" if kind == "bytes" else "").join(pieces))
        present = np.zeros(int(codes.max(initial=0)) + 1, bool)
        present[codes] = True
        alphabet = Alphabet(kind, np.flatnonzero(present).tolist())
        ids = alphabet._ids.astype(_id_type(alphabet))[codes]
    return alphabet, np.insert(ids, starts[1:] - np.arange(1, len(starts)), SEPARATOR), starts


def _id_type(alphabet: Alphabet) -> type:
    return np.uint8 if alphabet.size <= 256 else np.uint32
