"""Contextual similarity of sequences: the score of a pair, exact search, and the best pairs.

The score is equation (4) of Karić and Vejzović, "Quasilinear-Time Search and Comparison for
Sequential Data". `scores` computes it for one pair. `index` is the public face of a `collection`,
which `batches` searches on Dask and `storage` saves. `readers` and `records` read files.
"""

from mspp_dask.lazy import attach

__getattr__, __dir__ = attach(__name__, __file__)
