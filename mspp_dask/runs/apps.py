"""`mspp motifs`, `network`, `prune`, `dedup`, `cluster`, `outliers` and `differential`."""

from pathlib import Path
from typing import Any

import numpy as np

from mspp_dask.apps import options
from mspp_dask.apps.cluster import cluster
from mspp_dask.apps.dedup import dedup
from mspp_dask.apps.differential import differential, split_samples
from mspp_dask.apps.genes import genes_as_points
from mspp_dask.apps.motifs import Series, free_pairs, search_motifs
from mspp_dask.apps.network import build_network
from mspp_dask.apps.outliers import outliers
from mspp_dask.apps.plots import plot_motifs
from mspp_dask.apps.prune import features_as_points, prune
from mspp_dask.apps.result import Table, counted
from mspp_dask.data.files import atomic_file, is_stream, need, suffixes
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.writers import check_output, write_table
from mspp_dask.engine.runner import Runner
from mspp_dask.runs.context import Answer, Run
from mspp_dask.runs.options import Against
from mspp_dask.runs.pairs import preview


def _runner(run: Run) -> Runner:
    return run.runner(run[options.AppSettings].search().budget)


def _source(run: Run, name: str) -> str | None:
    return run.job.sources.get(name)


def _series(run: Run) -> list[Series]:
    paths = filter(None, [run.path(), run[Against].against])
    return [Series(path, run[ReadSettings], run[options.MotifSettings].window) for path in paths]


def _genes(run: Run) -> Matrix:
    return genes_as_points(run.matrix(), run[ReadSettings])


def _features(run: Run) -> Matrix:
    return features_as_points(run.matrix(), run[ReadSettings])


def plan_motifs(run: Run) -> dict[str, Any]:
    search = free_pairs(_series(run), run[options.MotifSettings].search(), _runner(run))
    return {"windows": search.count} | search.preview()


def plan_network(run: Run) -> dict[str, Any]:
    return preview(run, _genes(run), run[options.AppSettings].search())


def plan_prune(run: Run) -> dict[str, Any]:
    return preview(run, _features(run), run[options.AppSettings].search())


def plan_dedup(run: Run) -> dict[str, Any]:
    return preview(run, run.matrix(), run[options.AppSettings].search())


def plan_points(run: Run) -> dict[str, Any]:
    """For a command whose searches depend on what the first of them find."""
    return dict(zip(("points", "attributes"), run.matrix().shape, strict=True))


def plan_differential(run: Run) -> dict[str, Any]:
    settings, groups = run[options.DifferentialSettings], _source(run, "groups")
    matrix, columns = split_samples(run.matrix(), groups, settings, run[ReadSettings])
    sizes = {f"samples in {name}": len(own) for name, own in columns.items()}
    return {"points": matrix.shape[0]} | sizes


def run_motifs(run: Run) -> Answer:
    settings, plot = run[options.MotifSettings], run[options.MotifFiles].plot
    if plot is not None:
        need("matplotlib", "plot")
    motifs = search_motifs(sides := _series(run), settings, _runner(run))
    if plot is not None:
        plot_motifs(sides, motifs, settings.raw, plot)
    return Answer([motifs.columns()], motifs.report)


def run_network(run: Run) -> Answer:
    check_output(nodes := run[options.NetworkFiles].nodes)
    network = build_network(_genes(run), run[options.NetworkSettings], _runner(run))
    if nodes is not None:
        write_table([network.nodes.table], nodes)
    if run.output and run.output.lower().endswith(options.GRAPH_SUFFIX):
        network.write_graphml(run.output)
        return Answer(None, network.report)
    return Answer([network.table], network.report)


def run_prune(run: Run) -> Answer:
    matrix = _features(run)
    found = prune(matrix, run[options.PruneSettings], _runner(run), _source(run, "priorities"))
    files = _write_variants(run, found) if matrix.genotypes and matrix.names is not None else ()
    return Answer([found.table], found.report, files)


def _write_variants(run: Run, found: Table) -> tuple[str, ...]:
    """The lists that PLINK's --extract and --exclude take, named after the output or the input."""
    path = run.output if run.output and not is_stream(run.output) else Path(run.path()).name
    path = path.rstrip("/")
    stem = path[: path.lower().rindex(suffixes(path)[0])]
    lists = {
        f"{stem}.prune.in": found.name[found.keep],
        f"{stem}.prune.out": found.name[~found.keep],
    }
    for target, names in lists.items():
        with atomic_file(target) as file:
            file.write("".join(f"{name}\n" for name in names).encode())
    found.report.findings.append(f"Wrote {' and '.join(lists)}.")
    if both := set.intersection(*map(set, lists.values())):
        found.report.findings.append(
            f"Variants share IDs, so both lists hold {counted(len(both), 'ID')}, such as "
            f"{min(both)}. PLINK cannot tell those apart: make the IDs unique, or use column i."
        )
    return tuple(lists)


def run_dedup(run: Run) -> Answer:
    settings = run[options.DedupSettings]
    found = dedup(run.matrix(), settings, _runner(run), _source(run, "priorities"))
    return Answer([found.table], found.report)


def run_cluster(run: Run) -> Answer:
    check_output(path := run[options.ClusterFiles].centroids)
    matrix = run.matrix()
    found = cluster(matrix, run[options.ClusterSettings], _runner(run))
    if path is not None:
        # A row for each attribute, as their names may repeat or look like formulas.
        table = {"attribute": np.arange(matrix.shape[1])}
        if matrix.attribute_names is not None:
            table["attribute"] = matrix.attribute_names
        table |= {f"cluster_{k}": centroid for k, centroid in enumerate(found.centroids)}
        write_table([table], path)
    return Answer([found.table], found.report)


def run_outliers(run: Run) -> Answer:
    found = outliers(run.matrix(), run[options.OutlierSettings], _runner(run))
    return Answer([found.table], found.report)


def run_differential(run: Run) -> Answer:
    settings, groups = run[options.DifferentialSettings], _source(run, "groups")
    found = differential(run.matrix(), groups, settings, run[ReadSettings], _runner(run))
    return Answer([found.table], found.report)
