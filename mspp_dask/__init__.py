"""The most similar pairs among millions of points, with guaranteed recall, on Dask."""

from mspp_dask.lazy import loader

__version__ = "0.1.0"

_HOMES = {
    "DropCorrelated": "apps.estimators",
    "InputError": "errors",
    "Matrix": "data.matrix",
    "PairKMeans": "apps.estimators",
    "Pairs": "engine.result",
    "Report": "engine.result",
    "SearchSettings": "settings",
    "SequenceIndex": "sequences.index",
    "find_clusters": "apps.cluster",
    "find_differential": "apps.differential",
    "find_duplicates": "apps.dedup",
    "find_motifs": "apps.motifs",
    "find_network": "apps.network",
    "find_outliers": "apps.outliers",
    "find_pairs": "engine.api",
    "ingest": "data.ingest",
    "open_matrix": "data.inputs",
    "prune_features": "apps.prune",
    "similarity": "sequences.scores",
    "stream_pairs": "engine.api",
    "write_store": "data.stores",
}
__all__ = list(_HOMES)
__getattr__ = loader(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
