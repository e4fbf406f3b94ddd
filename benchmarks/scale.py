"""Stores larger than memory, on worker processes: python -m benchmarks.scale FOLDER [ROW ...]

The stores, 21 GB in all, are generated in FOLDER once and then reused. Needs Linux, whose kernel
keeps each process's peak memory.
"""

import argparse
import json
import logging
import os
import re
import shutil
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import ceil, log, sqrt
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
import zarr
from distributed import Client, LocalCluster

from benchmarks.common import header, row, timed
from mspp_dask import find_pairs
from mspp_dask.cli.screens import Quiet
from mspp_dask.io.inputs import open_matrix
from mspp_dask.jobs.clusters import LOOPBACK
from mspp_dask.jobs.commands import COMMANDS
from mspp_dask.jobs.execute import execute
from mspp_dask.jobs.job import Job
from mspp_dask.jobs.planted import Planted
from mspp_dask.methods.hashing import guarantee

TOP = 1000
CHUNK_VALUES = 2**21


class Store:
    """A zstd store of planted pairs. Chance brings no other pair anywhere near as close."""

    def __init__(self, folder, points, attributes, pairs=2000):
        self.path = Path(folder, f"planted-{points}x{attributes}-{pairs}.zarr")
        self.name = f"{points:,} × {attributes:,}"
        self.planted = Planted(points, attributes, pairs)
        self._truth = self.path.with_suffix(".npy")  # Written last, so the store is whole.
        if not self._truth.exists():
            self._generate()

    def _generate(self):
        print(f"Generating {self.path}", file=sys.stderr)
        planted, start = self.planted, 0
        chunks = (CHUNK_VALUES // planted.shape[1], planted.shape[1])
        array = zarr.create_array(
            self.path, shape=planted.shape, chunks=chunks, dtype="float32", overwrite=True
        )
        ranked = len(planted.i) <= 2 * TOP  # Where all are asked for, their order is of no use.
        differences = np.zeros((len(planted.i), planted.shape[1] * ranked))
        for block in planted.blocks():
            array[start : start + len(block)] = block
            for sign, rows in ((1, planted.i), (-1, planted.j)) if ranked else ():
                here = (start <= rows) & (rows < start + len(block))
                differences[here] += sign * block[rows[here] - start]
            start += len(block)
        np.save(self._truth, np.argsort(np.linalg.norm(differences, axis=1)))

    def recall(self, i, j, top):
        best, points = np.load(self._truth)[:top], np.int64(self.planted.shape[0])
        return np.isin(points * self.planted.i[best] + self.planted.j[best], points * i + j).mean()


@dataclass
class Measured:
    work: str
    seconds: float
    recall: float
    peaks: tuple  # Gigabytes: of the fullest worker, if there are any, and of this process.
    report: dict
    table: list
    killed: int = 0
    scratch: int = 0
    tasks: int = 0
    own_seconds: float = 0  # Of CPU in this process, which is the client and the scheduler.

    def show(self, result="", target=""):
        memory = "; ".join(f"{each:.2f}" for each in self.peaks)
        row(self.work, f"{self.seconds:.2f}", f"{self.recall:.4f}", memory, result, target)
        stages = {name: round(seconds, 2) for name, seconds in self.report["seconds"].items()}
        print(f"  {self.report['method']} {self.report['plan']} {stages}", file=sys.stderr)


def reset_peak():
    Path("/proc/self/clear_refs").write_text("5")


def peak():
    """The most gigabytes that this process has held since `reset_peak`."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


@contextmanager
def largest_size(folder):
    """Gives a list whose one item follows the most bytes seen in `folder`."""
    most, done = [0], threading.Event()

    def watch():
        while not done.wait(0.25):
            with suppress(FileNotFoundError):
                most[0] = max(most[0], sum(file.stat().st_size for file in folder.rglob("*")))

    threading.Thread(target=watch).start()
    try:
        yield most
    finally:
        done.set()


@contextmanager
def workers(folder, count, limit):
    """Single-thread workers that have loaded the kernels."""
    with (
        TemporaryDirectory(dir=folder) as scratch,
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=limit,
            local_directory=scratch,
            silence_logs=logging.ERROR,
            **LOOPBACK,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.scratch = Path(scratch)
        for partitions in (1, 4):
            warm = Store(folder, 100_000, 128).path
            find_pairs(warm, top=TOP, method="hash", partitions=partitions, client=client)
        yield client


def search(client, store, top=TOP, note="", **options):
    before = set(client.run(os.getpid).values())
    client.run(reset_peak)
    reset_peak()
    tasks, cpu = client.cluster.scheduler.n_tasks, time.process_time()
    with largest_size(client.scratch) as scratch:
        seconds, pairs = timed(lambda: find_pairs(store.path, top=top, client=client, **options))
    return Measured(
        f"{store.name}, top {top:,}{note}",
        seconds,
        store.recall(pairs.i, pairs.j, top),
        (max(client.run(peak).values()), peak()),
        vars(pairs.report),
        list(pairs),
        killed=len(before - set(client.run(os.getpid).values())),
        scratch=scratch[0],
        tasks=client.cluster.scheduler.n_tasks - tasks,
        own_seconds=time.process_time() - cpu,
    )


def read_seconds(client, store):
    """One pass by this package's reader, which is quicker than Zarr's, with nothing computed."""
    matrix = open_matrix(store.path)
    corners = matrix.blocks(matrix.height()).map_blocks(corner, chunks=(1, 1), dtype="float32")
    return timed(lambda: client.compute(corners).result(), repeats=2)[0]


def corner(block):
    return block[:1, :1].copy()


def paper(folder):
    store = Store(folder, 1_000_000, 2000)
    with workers(folder, 2, "1GB") as client:
        twice = 2 * read_seconds(client, store)
        run = search(client, store, note=", two workers of 1 GB")
    result = f"{run.killed} killed; {run.seconds / twice:.2f}× two reads ({twice:.1f} s)"
    run.show(result, "none killed; at most 2×")
    with workers(folder, 1, "1GB") as client:
        alone = search(client, store, note=", one worker of 1 GB")
    alone.show(f"two are {alone.seconds / run.seconds:.2f}× faster", "1.7×")


def paper_top(folder):
    store = Store(folder, 1_000_000, 2000, 500_000)
    with workers(folder, 2, "1GB") as client:
        run = search(client, store, 500_000, ", two workers of 1 GB")
    run.show(f"{run.killed} killed; {run.scratch / 1e9:.1f} GB of scratch disk", "finishes")


def ten_million(folder):
    small, large = Store(folder, 1_000_000, 128), Store(folder, 10_000_000, 128)
    with workers(folder, 2, "4GB") as client:
        runs = [search(client, small, note=", two workers of 4 GB") for _ in range(2)]
        (one := min(runs, key=lambda run: run.seconds)).show()
        ten = search(client, large, note=", two workers of 4 GB")
        ten.show(f"{ten.seconds / one.seconds:.1f}× the million", "at most 30×")
        cut = search(client, large, note=", four key partitions", partitions=4)
    table = "the same table" if cut.table == ten.table else "ANOTHER TABLE"
    cut.show(f"{table}; {cut.seconds / ten.seconds:.2f}×", "the same table; at most 2×")
    return billion(one, ten, cut)


def billion(one, ten, cut, points=10**9, count=100, budget=2e9):
    """Rows of an estimate for `count` such workers, from the runs of one and ten million points."""
    plan, stages, growth = cut.report["plan"], cut.report["seconds"], points / 10**7
    # Longer keys keep the groups as small, and need more rounds to meet the farthest true pair.
    near, far = (
        float(guarantee.parity_flips(np.array(distance / plan["cell_width"])))
        for distance in (cut.table[-1][2], sqrt(2 * cut.report["attributes"]))
    )
    bits = plan["bits"] + round(log(growth) / -log(1 - far))
    then, now = (
        guarantee.rounds_needed(near, plan["code_bits"], each, 2.5e-4, [])
        for each in (plan["bits"], bits)
    )
    rounds = round(plan["rounds"] * now / then)
    # As the engine cuts the codes: into pieces by row, and each piece into partitions by key.
    parts = ceil(points * 2 * (plan["code_bits"] // 4 + 32) / budget)
    pieces = count * ceil(parts / count)
    tasks = pieces * (parts + 1) + parts
    per_task = (cut.own_seconds - ten.own_seconds) / (cut.tasks - ten.tasks)
    encode, each_round = (
        2 * seconds / 10**7 for seconds in (stages["encode"], stages["rounds"] / plan["rounds"])
    )
    per_point = (ten.peaks[1] - one.peaks[1]) * 1e9 / (10**7 - 10**6)
    return [
        ("read and encode", f"{encode * 1e9:,.0f} ns a point", f"{encode * points / count:,.0f} s"),
        ("rounds", f"{plan['rounds']} of {plan['bits']} bits", f"{rounds} of {bits} bits"),
        (
            "work in rounds",
            f"{each_round * 1e9:,.0f} ns a point and round",
            f"{each_round * points * rounds / count / 60:,.0f} min",
        ),
        ("rerank", f"{stages['rerank']:.1f} s", "no more: it reads only its pairs' blocks"),
        (
            "scheduler",
            f"{per_task * 1e3:.1f} ms a task",
            f"{tasks:,} tasks a round, {per_task * tasks * rounds / 3600:,.1f} h",
        ),
        ("client memory", f"{per_point:.0f} bytes a point", f"{per_point * points / 1e9:,.0f} GB"),
    ]


def appended(folder):
    """Whole commands on threads, so the time to recognise the append counts."""
    store, earlier = Store(folder, 1_010_000, 256), 1_000_000
    with TemporaryDirectory(dir=folder) as scratch:
        path, output = shutil.copytree(store.path, f"{scratch}/a.zarr"), f"{scratch}/a.parquet"

        def command(note, state):
            given = {"input": path, "top": TOP, "output": output}
            given |= {"state": f"{scratch}/{state}"} if state else {}
            reset_peak()
            seconds, _ = timed(lambda: execute(Job.build(COMMANDS["pairs"], given), Quiet()))
            table = pq.read_table(output).to_pandas()
            recall = store.recall(table["i"], table["j"], TOP)
            report = json.loads(Path(f"{output}.report.json").read_text())
            return Measured(f"{store.name}, {note}", seconds, recall, (peak(),), report, [])

        array = zarr.open_array(path, mode="r+")
        new = array[earlier:]
        array.resize((earlier, array.shape[1]))
        command("", "night-0")
        array.append(new)
        for k in (1, 2):
            shutil.copytree(f"{scratch}/night-0", f"{scratch}/night-{k}")
        grown = [command("of which 10,000 are appended", f"night-{k}") for k in range(3)]
        fresh = [command("afresh, without state", None) for _ in range(2)]
    grown, fresh = (min(runs, key=lambda run: run.seconds) for runs in (grown, fresh))
    fresh.show()
    grown.show(f"{fresh.seconds / grown.seconds:.2f}× faster", "3×")


ROWS = {work.__name__: work for work in (paper, paper_top, ten_million, appended)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    given = parser.parse_args()
    chosen = [ROWS[name] for name in given.rows or ROWS]
    given.folder.mkdir(parents=True, exist_ok=True)
    header("Work", "Seconds", "Recall", "Peak GB: worker; client", "Result", "Target")
    for estimate in filter(None, [work(given.folder.absolute()) for work in chosen]):
        header("Part", "Measured", "Estimate for 10⁹ × 128 on 100 workers")
        for cells in estimate:
            row(*cells)
