"""Contextual similarity of sequences (Karić and Vejzović): scores, exact search and best pairs."""

from importlib import import_module
from typing import Any

# Public names load on first use, so that `mspp --help` need not import Numba.
_HOMES = {
    "Match": "index",
    "SequenceIndex": "index",
    "Span": "scores",
    "matched_spans": "scores",
    "read_sequences": "readers",
    "similarity": "scores",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
