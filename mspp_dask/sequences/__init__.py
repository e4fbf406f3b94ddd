"""Contextual similarity of sequences (Karić and Vejzović): scores, exact search and best pairs."""

from mspp_dask.lazy import loader

_HOMES = {
    "Match": "index",
    "SequenceIndex": "index",
    "Span": "scores",
    "matched_spans": "scores",
    "read_sequences": "readers",
    "similarity": "scores",
}
__all__ = list(_HOMES)
__getattr__ = loader(__name__, _HOMES)
