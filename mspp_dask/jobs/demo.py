"""`mspp demo`: plants close pairs among random points, and finds them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from mspp_dask.apps.base import Call, application
from mspp_dask.apps.result import Table
from mspp_dask.errors import InputError
from mspp_dask.io.drafts import scratch_folder
from mspp_dask.io.files import absolute, locate
from mspp_dask.io.stores import write_store
from mspp_dask.jobs.call import JobCall
from mspp_dask.jobs.planted import Planted
from mspp_dask.search.search import Search
from mspp_dask.settings import Options, SearchSettings, option


@dataclass(frozen=True, kw_only=True)
class DemoSettings(Options):
    size: int = option(100_000, int, "Points to generate.", least=2, most=10**8)
    attributes: int = option(128, int, "Attributes per point.", least=32, most=10**5)
    planted: int = option(20, int, "Close pairs to plant, and to ask for.", least=1)
    seed: int = option(0, int, "Seed of all randomness.", least=0)
    store: str | None = option(
        None, Path, "Keep the generated Zarr store at this new path.", writes="file"
    )
    workers: int | None = option(2, int, "Local processes to start.", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if 2 * self.planted > self.size:
            raise InputError(
                f"{self.size} points cannot hold {self.planted} separate pairs. "
                "Raise size, or lower planted."
            )


@application(DemoSettings)
def run_demo(call: Call[DemoSettings]) -> Table:
    demo, resources = call.settings, cast(JobCall, call).resources  # The page reads the store too.
    store = demo.store or str(resources.enter_context(scratch_folder()) / "points.zarr")
    system, inner = locate(absolute(store))
    if system.exists(inner):
        raise InputError(f"{store} exists, and may hold real data. Remove it, or give a new path.")
    planted = Planted(demo.size, demo.attributes, demo.planted, demo.seed)
    call.say(
        f"Hiding {demo.planted:,} close pairs among the {demo.size * (demo.size - 1) // 2:,} "
        f"pairs of {demo.size:,} random points, in {demo.store or 'a temporary Zarr store'}."
    )
    write_store(store, planted.blocks())
    matrix = call.open(store)
    executor = call.executor
    call.say(f"Mining it on {executor.workers} worker process{'es' * (executor.workers > 1)}.")
    search = Search(matrix, SearchSettings(top=demo.planted, seed=demo.seed), executor)
    pairs = search.collect()
    hits = planted.found(pairs.i, pairs.j)
    pairs.report.notes.append(f"Found {hits.sum():,} of the {demo.planted:,} planted pairs.")
    call.random_scores, call.sides = search.random_scores, (matrix, matrix)
    return Table(pairs.columns() | {"planted": hits}, cast(Any, pairs.report))
