"""The options of the applications. Nothing heavy is imported here."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from mspp_dask.errors import InputError
from mspp_dask.settings import EngineSettings, Options, PointSettings, SearchSettings, option

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
GRAPH_SUFFIX = ".graphml"
DEFAULT_EDGES = 1000
DEFAULT_MAF = 0.05


def same(name: str) -> Any:
    """A field like the search's own option `name`."""
    original = SearchSettings.__dataclass_fields__[name]
    return field(default=original.default, metadata=original.metadata)


def _min_samples() -> Any:
    return option(
        None,
        int,
        "Leave out genes seen in fewer samples; by default 10, or half if that is less.",
        least=0,
    )


@dataclass(frozen=True, kw_only=True)
class AppSettings(Options):
    """Options that imply a search, which is checked along with them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.search()

    def implied(self) -> dict[str, Any]:
        """Settings of the search that are not simply the options of the same name."""
        return {}

    def search(self) -> SearchSettings:
        shared = {each.name for each in fields(self)} & {f.name for f in fields(SearchSettings)}
        return SearchSettings(**{name: getattr(self, name) for name in shared} | self.implied())


@dataclass(frozen=True, kw_only=True)
class MotifSettings(AppSettings, EngineSettings):
    window: int = option(None, int, "Values in a window. Required.", least=2)
    top: int = option(3, int, "Motifs to find.", least=1)
    raw: bool = option(False, bool, "Compare windows as they are, without z-normalising them.")

    def implied(self) -> dict[str, Any]:
        if self.window is None:
            raise InputError("Motifs need a window. Give its length in values, as --window 100.")
        # The choice is right if every motif is found, so they share the chance of a miss.
        recall = 1 - (1 - self.recall) / self.top
        metric = "euclidean" if self.raw else "pearson"
        return {"metric": metric, "missing": "skip", "recall": recall}


@dataclass(frozen=True, kw_only=True)
class MotifFiles(Options):
    plot: str | None = option(None, Path, "Draw the motifs to this .png, .svg or .pdf file.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plot is not None and not str(self.plot).lower().endswith(PLOT_SUFFIXES):
            raise InputError(f"plot {self.plot} names no format. End it in .png, .svg or .pdf.")


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(AppSettings, PointSettings):
    top: int | None = option(None, int, "Keep this many best edges; 1,000 by default.", least=1)
    threshold: float | None = option(None, float, "Keep every edge at least this correlated.")
    metric: str = option("pearson", str, "The correlation.", choices=("pearson", "spearman"))
    min_samples: int | None = _min_samples()

    def implied(self) -> dict[str, Any]:
        return {"top": DEFAULT_EDGES} if self.top is None and self.threshold is None else {}


@dataclass(frozen=True, kw_only=True)
class NetworkFiles(Options):
    nodes: str | None = option(None, Path, "Also write each gene's degree and module here.")


@dataclass(frozen=True, kw_only=True)
class PruneSettings(AppSettings):
    threshold: float | None = option(
        None, float, "No two kept features reach this absolute correlation; 0.9 by default."
    )
    r2: float | None = option(None, float, "The threshold squared, as for LD.", least=0, most=1)
    metric: str = option(
        "pearson", str, "The correlation.", choices=("pearson", "spearman", "cosine")
    )
    missing: str = option(
        "pairwise",
        str,
        "Correlate on the samples that both features have, or stop.",
        choices=("pairwise", "error"),
    )
    min_overlap: int | None = same("min_overlap")
    maf: float = same("maf")
    log1p: bool = same("log1p")
    memory: str | int | None = same("memory")

    def implied(self) -> dict[str, Any]:
        if self.threshold is not None and self.r2 is not None:
            raise InputError("threshold and r2 say the same thing. Give one of them.")
        threshold = self.threshold if self.r2 is None else math.sqrt(self.r2)
        return {"threshold": 0.9 if threshold is None else threshold, "absolute": True, "recall": 1}


@dataclass(frozen=True, kw_only=True)
class PriorityFile(Options):
    priorities: str | None = option(
        None, Path, "A table of names and numbers. Those with higher numbers are kept first."
    )


@dataclass(frozen=True, kw_only=True)
class DedupSettings(AppSettings, EngineSettings):
    threshold: float | None = option(
        None, float, "How close duplicates are; by default a distance of 0, or a score of 0.99."
    )
    chains: bool = option(
        True, bool, "Join rows through others. Without, each is close to the row that is kept."
    )
    metric: str = same("metric")
    absolute: bool = same("absolute")
    missing: str = same("missing")
    min_overlap: int | None = same("min_overlap")
    log1p: bool = same("log1p")

    def implied(self) -> dict[str, Any]:
        usual = 0.0 if self.metric == "euclidean" else 0.99
        return {"threshold": usual if self.threshold is None else self.threshold}


@dataclass(frozen=True, kw_only=True)
class ClusterSettings(AppSettings, EngineSettings):
    clusters: int = option(8, int, "Clusters to form.", least=1)
    published: bool = option(
        False, bool, "Follow the paper: the closest pairs of all points, and no refinement."
    )
    sample: int | None = option(
        None, int, "Points among which pairs are sought; by default from clusters.", least=2
    )
    passes: int = option(10, int, "Most passes over all points to refine centroids.", least=0)
    metric: str = same("metric")
    missing: str = same("missing")
    log1p: bool = same("log1p")


@dataclass(frozen=True, kw_only=True)
class ClusterFiles(Options):
    centroids: str | None = option(None, Path, "Also write the centroids to this table.")


@dataclass(frozen=True, kw_only=True)
class OutlierSettings(AppSettings, PointSettings):
    top: int = option(10, int, "Outliers to find.", least=1)
    neighbors: int = option(5, int, "Judge a point by its k-th nearest; this is k.", least=1)

    def implied(self) -> dict[str, Any]:
        return {"top": None}


@dataclass(frozen=True, kw_only=True)
class DifferentialSettings(AppSettings, EngineSettings):
    top: int | None = same("top")
    threshold: float | None = option(
        None, float, "Return every pair whose correlations differ by this much.", least=0, most=2
    )
    group_by: str | None = option(
        None, str, "The label that gives each sample's group: in the input, or a column of groups."
    )
    compare: str | tuple[Any, ...] | None = option(
        None, str, "The two groups, in order, as A,B. Other samples are left out."
    )
    maf: float | None = option(
        None,
        float,
        f"Least minor allele frequency in each group; {DEFAULT_MAF} for genotypes.",
        least=0,
        most=0.5,
    )
    min_samples: int | None = _min_samples()
    missing: str = same("missing")
    log1p: bool = same("log1p")

    def implied(self) -> dict[str, Any]:
        """The cosine of the joined rows is half the difference."""
        half = None if self.threshold is None else self.threshold / 2
        return {"metric": "cosine", "absolute": True, "threshold": half, "maf": 0, "log1p": False}


@dataclass(frozen=True, kw_only=True)
class GroupFile(Options):
    groups: str | None = option(
        None, Path, "A table of sample names and their groups, or of groups in the input's order."
    )
