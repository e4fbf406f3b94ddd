"""The table of commands, from which the command line, job files and the reference all follow.

A command's module is imported only once it is chosen, so that `mspp --help` loads nothing heavy.
"""

from dataclasses import Field, dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from mspp_dask.jobs.imports import importing
from mspp_dask.jobs.options import JobOptions

if TYPE_CHECKING:
    from mspp_dask.apps.base import Application


@dataclass(frozen=True)
class Command:
    name: str  # Two words make a subcommand of one of `GROUPS`.
    function: str  # "module:name" of a function in this package that `application` decorates.
    help: str
    example: str  # What follows the name.
    appends: bool = False  # Whether it builds on its last answer, and so takes `new_only`.

    @cached_property
    def application(self) -> "Application":
        with importing():
            return resolve_name(f"mspp_dask.{self.function}").application

    @cached_property
    def fields(self) -> dict[str, Field[Any]]:
        """Every argument and option, by its name on the command line and in job files."""
        found: dict[str, Field[Any]] = {}
        for each in (*self.application.settings.ordered_fields(), *JobOptions.ordered_fields()):
            if each.metadata["kind"] is not object:  # Only Python can give those.
                found.setdefault(each.metadata["key"] or each.name, each)
        if not self.appends:
            del found["new_only"]
        return found


def takes_paths(each: Field[Any]) -> bool:
    """Whether an argument or option is a matrix that may be given as several files."""
    return "list of paths" in (each.metadata["accepts"] or "")


GROUPS = {"seq": "Score, search and pair sequences by contextual similarity."}

_TABLE = [
    Command(
        "demo",
        "jobs.demo:run_demo",
        "Find planted pairs in a generated store, on a local cluster.",
        "--size 200000 --html demo.html",
    ),
    Command(
        "pairs",
        "apps.pairs:stream_pairs",
        "Find the most similar pairs of points.",
        "expression.csv --metric pearson --top 100 -o pairs.csv",
        appends=True,
    ),
    Command(
        "ingest",
        "jobs.ingest:run_ingest",
        "Convert a matrix in any format into a well-chunked Zarr store.",
        "huge.csv points.zarr",
    ),
    Command(
        "motifs",
        "apps.series.motifs:find_motifs",
        "Find the closest pairs of windows in a time series, or between two.",
        "ecg.csv --window 200 --top 3 --plot motifs.png",
    ),
    Command(
        "profile",
        "apps.series.profile:matrix_profile",
        "Find the nearest neighbor of every window in a time series: its matrix profile.",
        "sensor.csv --window 2h -o profile.parquet --plot profile.png",
    ),
    Command(
        "discords",
        "apps.series.discords:find_discords",
        "Find the windows of a time series that are least like any other.",
        "ecg.csv --window 200 --top 3 --plot discords.png",
    ),
    Command(
        "matches",
        "apps.series.matches:find_matches",
        "Find the occurrences of a shape in a time series.",
        "ecg.csv --query beat.csv --threshold 3 -o matches.csv",
    ),
    Command(
        "network",
        "apps.network:find_network",
        "Build a co-expression network, as a table of edges or, with -o X.graphml, as GraphML.",
        "cells.h5ad --top 5000 -o edges.csv --nodes genes.csv",
    ),
    Command(
        "prune",
        "apps.prune:prune_features",
        "Keep features (columns, or PLINK's variants) of which no two are correlated.",
        "cohort.bed --r2 0.2 --maf 0.05 -o kept.csv",
    ),
    Command(
        "dedup",
        "apps.dedup:find_duplicates",
        "Group near-duplicate rows, and say which of them to keep.",
        "shards/ --metric cosine --threshold 0.95 --kept clean.parquet --html review.html",
        appends=True,
    ),
    Command(
        "cluster",
        "apps.cluster:find_clusters",
        "Cluster the points by k-means, starting from close pairs.",
        "points.zarr --clusters 20 -o clusters.csv --centroids centroids.csv",
    ),
    Command(
        "outliers",
        "apps.outliers:find_outliers",
        "Find the points that are farthest from their k-th nearest neighbor.",
        "points.csv --top 10 --neighbors 5",
    ),
    Command(
        "differential",
        "apps.differential:find_differential",
        "Find the pairs whose correlation differs most between two groups of samples.",
        "expression.csv --groups samples.csv --compare tumor,normal -o pairs.csv",
    ),
    Command(
        "seq score",
        "jobs.sequences:run_score",
        "Score how much of QUERY occurs in TEXT. Each is a file, or else the sequence itself.",
        "'red fox' 'the red foxes' --spans",
    ),
    Command(
        "seq search",
        "jobs.sequences:run_search",
        "Find the items of a collection, or of a saved index, in which each query scores best.",
        "genomes.fasta --queries reads.fastq --both-strands -o matches.csv",
    ),
    Command(
        "seq pairs",
        "jobs.sequences:run_pairs",
        "Find the most similar pairs in a collection or a saved index. i is the query.",
        "titles.csv --column title --ignore-case --top 100",
    ),
    Command(
        "seq index",
        "jobs.sequences:run_index",
        "Index a collection once, for later searches. OUTPUT ends in .seqindex.",
        "genomes.fasta genomes.seqindex",
    ),
]
COMMANDS = {command.name: command for command in _TABLE}
