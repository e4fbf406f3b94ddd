"""The tables of metrics, pair restrictions and methods. A new one is a file and a row here.

Classes are named as "module:Class" within the package and are imported when first used, so that
`mspp --help` loads neither Numba nor Dask. `settings.py` reads the names of metrics and methods
when it is imported, so one that is added after that is refused as unknown.
"""

from functools import cache
from math import inf
from pkgutil import resolve_name
from typing import Any, NamedTuple


@cache
def load(name: str) -> Any:
    """Import what a row names."""
    return resolve_name(f"mspp_dask.{name}")


class Metric(NamedTuple):
    """A row of `METRICS`.

    `worst` and `best` alone say whether a lower score is closer. `compares` chooses the kernel in
    the built-in spaces, and admits the metric to the applications that ask `metrics_that`.
    """

    # "distance", "angle", "correlation", "ranks", "biweights", "product", "overlap" or "bits".
    compares: str
    spaces: tuple[str, ...]  # Subclasses of `Space`. The first that takes the input is used.
    transform: str = ""  # A function in `spaces/transforms.py` that the rows go through first.
    worst: float = -1.0  # The two ends of the range of scores.
    best: float = 1.0  # Where this is finite, it is the score of two equal rows.
    without: tuple[str, ...] = ()  # The options that have no meaning for it.

    @property
    def is_distance(self) -> bool:
        return self.best < self.worst

    @property
    def is_signed(self) -> bool:
        return self.worst < 0


_SPARSE = "spaces.sparse.space:SparseSpace"
_DENSE = ("spaces.windows.space:WindowSpace", "spaces.dense.space:DenseSpace")
_TEXT = "spaces.sparse.text:TextSpace"
_VECTORS = (_TEXT, _SPARSE, *_DENSE)
_BITS = (_TEXT, "spaces.binary.space:BinarySpace", _SPARSE)
_PRODUCTS = (_SPARSE, "spaces.products.space:ProductSpace")
_FOR_NUMBERS = ("min_overlap", "maf", "log1p", "normalize", "covariates")
_JACCARD = Metric("overlap", _BITS, worst=0.0, without=_FOR_NUMBERS)
METRICS = {
    "euclidean": Metric("distance", _VECTORS, worst=inf, best=0.0),
    "pearson": Metric("correlation", ("spaces.genotypes.space:GenotypeSpace", *_VECTORS)),
    "cosine": Metric("angle", _VECTORS),
    "spearman": Metric("ranks", _DENSE, "ranks"),
    "bicor": Metric("biweights", ("spaces.dense.bicor:BicorSpace",), "biweights"),
    "dot": Metric("product", _PRODUCTS, worst=-inf, best=inf, without=("min_overlap",)),
    "jaccard": _JACCARD,
    "tanimoto": _JACCARD,
    "hamming": Metric("bits", _BITS, worst=inf, best=0.0, without=_FOR_NUMBERS),
}


def metrics_that(*compare: str) -> tuple[str, ...]:
    """Return the names of the metrics that compare one of these things."""
    return tuple(name for name, metric in METRICS.items() if metric.compares in compare)


# Subclasses of `Restriction`. Each looks in the settings to see whether it is asked for.
# Pairs are counted through them in this order, so a general range of keys comes last.
RESTRICTIONS = [
    f"search.pair_sets.options:{name}" for name in ("Only", "Across", "Within", "Apart")
]


class MethodRow(NamedTuple):
    """A row of `METHODS`. The class's own `estimate` tells which searches it applies to."""

    name: str  # As the option `method` and the report give it. Several rows may share one.
    plan: str  # A subclass of `Method`.
    exact: bool = False  # Whether it never misses a pair.
    automatic: bool = True  # Whether method "auto" may choose it.


# The planner asks for estimates in this order, and the earlier of two equal ones wins.
METHODS = [
    MethodRow("exact", "methods.direct.method:Direct", exact=True),
    MethodRow("exact", "methods.exact.method:ExactTiles", exact=True),
    MethodRow("exact", "methods.diagonals.method:Diagonals", exact=True),
    MethodRow("exact", "methods.masked.method:MaskedTiles", exact=True),
    MethodRow("exact", "methods.products.method:ProductTiles", exact=True),
    MethodRow("exact", "methods.bit_slices.method:BitSlices", exact=True),
    MethodRow("exact", "methods.pigeonhole.method:Pigeonhole", exact=True),
    MethodRow("exact", "methods.prefix.method:PrefixIndex", exact=True),
    MethodRow("exact", "methods.residuals.method:ResidualProducts", exact=True),
    MethodRow("exact", "methods.exact.seeded:SeededTiles", exact=True),
    MethodRow("graph", "methods.graph.method:NeighborGraph"),
    MethodRow("scan", "methods.scan.method:Scan"),
    MethodRow("hash", "methods.hashing.method:Hashing"),
    MethodRow("paper", "methods.paper.method:Paper", automatic=False),
    MethodRow("exact", "methods.brute_force.method:BruteForce", exact=True),
]
METHOD_NAMES = ("auto", *dict.fromkeys(row.name for row in METHODS))
