"""The most similar pairs among millions of points, with guaranteed recall, on Dask."""

from mspp_dask.apps import APPS
from mspp_dask.lazy import loader

__version__ = "0.3.0"

_HOMES = {
    "DropCorrelated": "apps.estimators",
    "InputChanged": "errors",
    "InputError": "errors",
    "Matrix": "data.matrix",
    "PairKMeans": "apps.estimators",
    "Pairs": "engine.result",
    "Report": "engine.result",
    "SearchSettings": "settings",
    "SequenceIndex": "sequences.index",
    "find_pairs": "engine.api",
    "ingest": "data.ingest",
    "open_matrix": "data.inputs",
    "similarity": "sequences.scores",
    "stream_pairs": "engine.api",
    "write_store": "data.stores",
} | {app.function: f"apps.{app.name}" for app in APPS}
__all__ = sorted(_HOMES)
__getattr__ = loader(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
