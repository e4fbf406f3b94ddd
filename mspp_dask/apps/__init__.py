"""The table of applications. Each is one module here, which loads only when it is used."""

from typing import NamedTuple


class App(NamedTuple):
    name: str  # Of its command, and of its module, whose `APP` is an `Application`.
    function: str  # That of the module which `mspp_dask` offers.
    help: str


APPS = [
    App(
        "motifs",
        "find_motifs",
        "Find the closest pairs of windows in a time series, or between two.",
    ),
    App(
        "network",
        "find_network",
        "Build a co-expression network, as a table of edges or, with -o X.graphml, as GraphML.",
    ),
    App(
        "prune",
        "prune_features",
        "Keep features (columns, or PLINK's variants) of which no two are correlated.",
    ),
    App("dedup", "find_duplicates", "Group near-duplicate rows, and say which of them to keep."),
    App("cluster", "find_clusters", "Cluster the points by k-means, starting from close pairs."),
    App(
        "outliers",
        "find_outliers",
        "Find the points that are farthest from their k-th nearest neighbor.",
    ),
    App(
        "differential",
        "find_differential",
        "Find the pairs whose correlation differs most between two groups of samples.",
    ),
]
