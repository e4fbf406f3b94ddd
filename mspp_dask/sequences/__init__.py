"""Contextual similarity of sequences (Karić and Vejzović): scores, exact search and best pairs."""

from mspp_dask.lazy import attach

__getattr__, __dir__ = attach(__name__, __file__)
