"""Co-expression networks: edges with their significance, hubs and modules."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import betainc

from mspp_dask.apps.base import AppSettings, Call, application, plan_search
from mspp_dask.apps.genes import (
    Values,
    choose_normalize,
    genes_as_points,
    min_samples_option,
    shared_samples,
)
from mspp_dask.apps.point_labels import CarrySettings, carried_labels
from mspp_dask.apps.points import Edges, check_rows, collect, open_points, pairs_of, search_among
from mspp_dask.apps.result import Columns, Table, counted, names_of
from mspp_dask.apps.significance import q_values, sparse_p_values
from mspp_dask.errors import InputError
from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.files import Where
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.writers import write_table
from mspp_dask.registry import metrics_that
from mspp_dask.settings import PointSettings, option
from mspp_dask.spaces.dense.space import DenseSpace

# Above this many edges, modules are found from only the strongest edges of each gene.
MOST_MODULE_EDGES, STRONGEST = 50_000, 10
SHOWN = 5
SIGNIFICANT, FEW_SAMPLES = 0.05, 3
DEFAULT_EDGES = 1000
# The metrics for which Student's t gives a p-value.
TESTABLE = metrics_that("correlation", "ranks")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(AppSettings, CarrySettings, PointSettings):
    top: int | None = option(None, int, "Keep this many best edges; 1,000 by default.", least=1)
    threshold: float | None = option(None, float, "Keep every edge at least this correlated.")
    metric: str = option("pearson", str, "The correlation.", choices=TESTABLE)
    min_samples: int | None = min_samples_option()
    nodes: Where | None = option(
        None, Path, "Also write each gene's degree and module here.", writes="table", accepts="path"
    )

    def implied(self) -> dict[str, Any]:
        return {"top": DEFAULT_EDGES} if self.top is None and self.threshold is None else {}


@dataclass(frozen=True, repr=False)
class Network(Table):
    """The edges, best first, and in `nodes` the genes that have any, hubs first."""

    nodes: Table = field(repr=False)

    def to_networkx(self) -> Any:
        """A graph whose nodes are positions, since names may repeat."""
        import networkx as nx

        graph = nx.Graph()
        edges = {key: column for key, column in self.table.items() if not key.startswith("name")}
        graph.add_nodes_from((node.pop("i"), node) for node in _records(self.nodes.table))
        edges["weight"] = np.abs(self.score)
        graph.add_edges_from((edge.pop("i"), edge.pop("j"), edge) for edge in _records(edges))
        return graph

    def write_graphml(self, path: Where) -> None:
        import networkx as nx

        graph = self.to_networkx()
        for position, node in graph.nodes.items():
            node["name"] = NOT_XML.sub("\ufffd", node.get("name") or str(position))
        with atomic_file(path) as file:
            nx.write_graphml(graph, file, named_key_ids=True)


def _records(columns: Columns) -> list[dict[str, Any]]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


@application(
    NetworkSettings,
    plan=lambda call: plan_search(call, genes_as_points(call)),
    formats={".graphml": Network.write_graphml},
)
def find_network(call: Call[NetworkSettings]) -> Network:
    """Link the genes whose correlations are the `top` best, or reach `threshold`.

    Returns
    -------
    Network
        The edges, with `i`, `j`, `score`, `samples`, `p_value` and `q_value`. Its `nodes` have `i`,
        `degree`, `strength` and `module`.

    Examples
    --------
    >>> genes = np.random.default_rng(0).normal(size=(20, 30))
    >>> genes[7] = 2 * genes[3]
    >>> find_network(genes, top=1).nodes.i.tolist()
    [3, 7]
    """
    network = _network(call)
    call.write(call.settings.nodes, partial(write_table, [network.nodes.table]))
    return network


def _network(call: Call[NetworkSettings]) -> Network:
    matrix, settings, executor = genes_as_points(call), call.settings, call.executor
    points, report = open_points(call, matrix, DenseSpace, normalize="none", maf=0)
    if points.count and matrix.shape[1] < 3:
        raise InputError(
            f"The genes of {matrix.source} have {counted(matrix.shape[1], 'sample')}, and "
            "testing a correlation takes 3. Check which axis holds the genes (--points)."
        )
    values = Values.of(points)
    matrix, normalize = choose_normalize(matrix, values, settings.normalize)
    if normalize == "counts" or settings.maf:
        points, report = open_points(call, matrix, DenseSpace, normalize=normalize)
    if points.space.attributes < matrix.shape[1]:  # Rare variants were among the attributes.
        values = Values.of(points)
    genes, seen = check_rows(points, report).usable, values.seen
    report.notes += [note for note in matrix.notes if note not in report.notes]
    least = values.least_samples(settings.min_samples, points.space.attributes)
    report.leave_out(f"seen in fewer than {least} samples", genes[seen[genes] < least])
    genes = genes[seen[genes] >= least]

    i, j, score = edges = collect(search_among(call, points, genes), report, genes)
    samples = shared_samples(values.present, i, j)
    p_values = np.maximum(_p_values(score, samples), sparse_p_values(points, seen, edges))
    tested = pairs_of(points).count_in([(genes,)])
    table = {"i": i, "j": j, "score": score, **names_of(matrix, name_i=i, name_j=j)}
    for label, (of_i, of_j) in carried_labels(settings, *[points.inputs[0]] * 2).items():
        table |= {f"{label}_i": of_i[i], f"{label}_j": of_j[j]}
    table |= {"samples": samples, "p_value": p_values, "q_value": q_values(p_values, tested)}
    with executor.stage("modules"):
        nodes = Table(_nodes(matrix, edges), report)

    report.nouns, report.result = ("genes", "samples"), f"Found {counted(len(i), 'edge')}"
    if len(i):
        sizes = np.bincount(nodes.module)
        hubs = zip(nodes.table.get("name", nodes.i)[:SHOWN], nodes.degree, strict=False)
        report.findings += [
            f"They link {len(nodes):,} genes in {counted(len(sizes), 'module')}, the largest of "
            f"{sizes[0]:,}. Of {tested:,} pairs tested, the highest q-value among them is "
            f"{table['q_value'].max():.2g}.",
            f"Hubs: {', '.join(f'{name} ({degree:,})' for name, degree in hubs)}.",
        ]
    if by_chance := np.count_nonzero(table["q_value"] > SIGNIFICANT):
        few = np.any(np.minimum(seen[i], seen[j]) < min(FEW_SAMPLES, points.space.attributes // 2))
        report.findings.append(
            f"Chance may explain {counted(by_chance, 'edge')}, with a q-value above {SIGNIFICANT}."
            + " Some rest on very few samples; --min-samples leaves such genes out." * bool(few)
        )
    return Network(table, report, nodes)


def _p_values(r: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Two-sided p-values from Student's t. With only two samples, the p-value is 1."""
    return np.where(samples > 2, betainc(samples / 2 - 1, 0.5, (1 - r) * (1 + r)), 1.0)


def _nodes(matrix: Matrix, edges: Edges) -> Columns:
    i, j, score = edges
    ends, weights = np.column_stack([i, j]).ravel(), np.repeat(np.abs(score), 2)
    degree, strength = np.bincount(ends), np.bincount(ends, weights)
    genes = np.lexsort((-strength, -degree))[: np.count_nonzero(degree)]
    chosen = np.arange(len(i))
    if len(i) > MOST_MODULE_EDGES:  # Edges come best first, and a stable sort keeps them so.
        order = np.argsort(ends, kind="stable")
        ranks = np.arange(len(ends)) - np.repeat(np.cumsum(degree) - degree, degree)
        chosen = np.unique(order[ranks < STRONGEST] // 2)
    modules = _modules((i[chosen], j[chosen], score[chosen]), len(degree))
    columns = {"degree": degree, "strength": strength, "module": modules}
    return {"i": genes, **names_of(matrix, name=genes)} | {
        name: column[genes] for name, column in columns.items()
    }


def _modules(edges: Edges, count: int) -> np.ndarray:
    """Louvain communities, numbered from the largest."""
    from sknetwork.clustering import Louvain

    (i, j, score), modules = edges, np.zeros(count, np.int64)
    if len(i):
        genes, ends = np.unique(np.r_[i, j], return_inverse=True)
        weights = np.tile(np.abs(score) + 1e-12, 2)  # Modularity divides by their sum.
        graph = csr_matrix((weights, (ends, np.roll(ends, len(i)))), (len(genes),) * 2)
        found = Louvain(sort_clusters=False, return_probs=False, return_aggregate=False)
        _, firsts, labels, sizes = np.unique_all(found.fit_predict(graph))
        modules[genes] = np.argsort(np.lexsort((firsts, -sizes)))[labels]
    return modules
