"""Co-expression networks: edges with their significance, hubs and modules."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from mspp_dask.apps.base import AppSettings, Call, application, same
from mspp_dask.apps.genes import min_samples_option, shared_samples
from mspp_dask.apps.network_genes import open_genes, open_sets
from mspp_dask.apps.network_plot import draw_network, plot_network
from mspp_dask.apps.point_labels import CarrySettings, carried_labels
from mspp_dask.apps.points import Edges, collect, search_among
from mspp_dask.apps.result import Columns, Table, counted, names_of
from mspp_dask.apps.significance import q_values, sparse_p_values, student_p_values
from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.files import Where, check_plot
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.writers import write_table
from mspp_dask.registry import metrics_that
from mspp_dask.search.pair_sets.sides import AllPairs, TwoSets
from mspp_dask.search.search import Search
from mspp_dask.settings import PointSettings, option

# Above this many edges, modules are found from only the strongest edges of each gene.
MOST_MODULE_EDGES, STRONGEST = 50_000, 10
SHOWN = 5
SIGNIFICANT, FEW_SAMPLES = 0.05, 3
DEFAULT_EDGES = 1000
# The metrics for which Student's t gives a p-value.
TESTABLE = metrics_that("correlation", "ranks", "biweights")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(AppSettings, CarrySettings, PointSettings):
    top: int | None = option(None, int, "Keep this many best edges; 1,000 by default.", least=1)
    threshold: float | None = option(None, float, "Keep every edge at least this correlated.")
    metric: str = option("pearson", str, "The correlation.", choices=TESTABLE)
    against: Any = option(
        None,
        Path,
        "A second set with the same samples, such as proteins or genotypes: each edge joins a gene "
        "i of the input to a j of this.",
        accepts="path, URL, array or table",
    )
    shared_only: bool = same("shared_only")
    covariates: Any | tuple[str, ...] = same("covariates")
    min_samples: int | None = min_samples_option()
    nodes: Where | None = option(
        None, Path, "Also write each gene's degree and module here.", writes="table", accepts="path"
    )

    plot: Where | None = option(
        None,
        Path,
        "Also draw the modules and their hubs in this .png, .svg or .pdf file.",
        writes="file",
        accepts="path",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plot is not None:
            check_plot(str(self.plot))

    def implied(self) -> dict[str, Any]:
        return {"top": DEFAULT_EDGES} if self.top is None and self.threshold is None else {}


@dataclass(frozen=True, repr=False)
class Network(Table):
    """The edges, best first, and in `nodes` the genes that have any, hubs first."""

    nodes: Table = field(repr=False)
    offset: int = 0  # With two sets, the number of points in the first.

    def to_networkx(self) -> Any:
        """A graph whose nodes are positions, since names may repeat.

        Those of a second set count on from the end of the first.
        """
        import networkx as nx

        graph = nx.Graph()
        edges = {key: column for key, column in self.table.items() if not key.startswith("name")}
        ids = self.nodes.i + self.offset * (self.nodes.table.get("set", 1) - 1)
        graph.add_nodes_from((n.pop("i"), n) for n in _records(self.nodes.table | {"i": ids}))
        edges |= {"j": self.j + self.offset, "weight": np.abs(self.score)}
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


def _plan(call: Call[NetworkSettings]) -> dict[str, Any]:
    (matrix, *against), settings = open_sets(call)
    settings = replace(settings, covariates=None, maf=0 if against else settings.maf)
    facts = Search(matrix, settings, call.executor, *against).preview()
    return {"points": matrix.shape[0], "attributes": matrix.shape[1]} | facts


@application(NetworkSettings, plan=_plan, formats={".graphml": Network.write_graphml})
def find_network(call: Call[NetworkSettings]) -> Network:
    """Link the genes whose correlations are the `top` best, or reach `threshold`.

    Returns
    -------
    Network
        The edges, with `i`, `j`, `score`, `samples`, `p_value` and `q_value`. Its `nodes` have `i`,
        `degree`, `strength` and `module`, and with `against` the `set`, 1 or 2, that `i` is in.

    Examples
    --------
    >>> genes = np.random.default_rng(0).normal(size=(20, 30))
    >>> genes[7] = 2 * genes[3]
    >>> find_network(genes, top=1).nodes.i.tolist()
    [3, 7]
    """
    network = _network(call)
    call.write(call.settings.nodes, partial(write_table, [network.nodes.table]))
    call.write(call.settings.plot, lambda path: plot_network(network.to_networkx(), path))
    call.picture = lambda: draw_network(network.to_networkx())
    return network


def _network(call: Call[NetworkSettings]) -> Network:
    genes, report = open_genes(call)
    points, usable, seen, lost = genes.points, genes.usable, genes.seen, genes.lost_degrees
    first, last, offset = points.inputs[0], points.inputs[-1], points.starts[-2]
    others = usable[1] if usable[1:] else None
    search = search_among(call, points, usable[0], others, genes.space)
    i, j, score = edges = collect(search, report, usable[0], others)

    samples = shared_samples(genes.present, i, j)
    p_values = np.maximum(
        student_p_values(score, samples - 2 - lost), sparse_p_values(points, seen, edges, lost)
    )
    pair_set = (TwoSets if usable[1:] else AllPairs)(points.count, offset, points.restrictions)
    tested = pair_set.count_in([tuple(usable)])
    table = {"i": i, "j": j - offset, "score": score}
    table |= names_of(first, name_i=i) | names_of(last, name_j=j - offset)
    for label, (of_i, of_j) in carried_labels(call.settings, first, last).items():
        table |= {f"{label}_i": of_i[i], f"{label}_j": of_j[j - offset]}
    table |= {"samples": samples, "p_value": p_values, "q_value": q_values(p_values, tested)}
    with call.executor.stage("modules"):
        nodes = Table(_nodes(points.inputs, edges), report)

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
    return Network(table, report, nodes, offset)


def _nodes(sets: list[Matrix], edges: Edges) -> Columns:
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
    return _identify(sets, genes) | {name: column[genes] for name, column in columns.items()}


def _identify(sets: list[Matrix], genes: np.ndarray) -> Columns:
    """The position and the name of each gene, and its set if there are two."""
    if len(sets) == 1:
        return {"i": genes, **names_of(sets[0], name=genes)}
    sides = (genes >= sets[0].shape[0]).astype(np.int64)
    rows, names = genes - sides * sets[0].shape[0], np.empty(len(genes), object)
    for side, matrix in enumerate(sets):
        own = rows[sides == side]
        names[sides == side] = own.astype(str) if matrix.names is None else matrix.names[own]
    named = {"name": names} if any(matrix.names is not None for matrix in sets) else {}
    return {"i": rows, **named, "set": sides + 1}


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
