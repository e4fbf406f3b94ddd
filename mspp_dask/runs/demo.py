"""`mspp demo`."""

from tempfile import TemporaryDirectory

from mspp_dask.data.files import absolute, locate
from mspp_dask.data.stores import write_store
from mspp_dask.engine.search import Search
from mspp_dask.errors import InputError
from mspp_dask.runs.context import Answer, Run
from mspp_dask.runs.options import Demo
from mspp_dask.runs.planted import Planted
from mspp_dask.settings import SearchSettings


def run_demo(run: Run) -> Answer:
    demo = run[Demo]
    store = demo.store or f"{run.cleanup.enter_context(TemporaryDirectory())}/points.zarr"
    system, inner = locate(absolute(store))
    if system.exists(inner):
        raise InputError(f"{store} exists, and may hold real data. Remove it, or give a new path.")
    planted = Planted(demo.size, demo.attributes, demo.planted, demo.seed)
    run.screen.say(
        f"Hiding {demo.planted:,} close pairs among the {demo.size * (demo.size - 1) // 2:,} "
        f"pairs of {demo.size:,} random points, in {demo.store or 'a temporary Zarr store'}."
    )
    write_store(store, planted.blocks())
    matrix = run.open(store)
    runner = run.runner()
    run.screen.say(f"Mining it on {runner.workers} worker process{'es' * (runner.workers > 1)}.")
    search = Search(matrix, SearchSettings(top=demo.planted, seed=demo.seed), runner)
    pairs = search.collect()
    hits = planted.found(pairs.i, pairs.j)
    pairs.report.notes.append(f"Found {hits.sum():,} of the {demo.planted:,} planted pairs.")
    table = pairs.columns() | {"planted": hits}
    return Answer([table], pairs.report, random_scores=search.random_scores, sides=(matrix, matrix))
