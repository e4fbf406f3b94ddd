"""Every command, through each interface and at ten times its size.

python -m benchmarks.commands {interfaces,growth} [--seed N] [--workers N] [WORD ...]

A row runs if its name holds one of the words.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from select import select
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
import yaml
from distributed import Client, LocalCluster

import mspp_dask as mspp
from benchmarks.common import figure, header, row, timed
from mspp_dask.io.writers import write_table
from mspp_dask.jobs.clusters import LOOPBACK
from mspp_dask.sequences import read_sequences

COMMAND_LOOP = """
import sys
from mspp_dask.cli.parser import mspp
for line in sys.stdin:
    mspp(line.split(), standalone_mode=False)
    print(flush=True)
"""

# Each of these writes an input of some size, and returns the options that name its files.


def embeddings(size, random, width=64):
    """Rows around 20 centres, with a falling spectrum. One in 50 nearly repeats another."""
    rows = random.standard_normal((size, width), np.float32)
    rows += 2 * random.standard_normal((20, width), np.float32)[random.integers(20, size=size)]
    rows /= np.arange(1, width + 1, dtype=np.float32) ** 0.5
    copies, originals = random.choice(size, (2, size // 50), replace=False)
    rows[copies] = rows[originals] + random.normal(0, 0.02, (len(copies), width))
    np.save("points.npy", rows)
    return {"input": "points.npy"}


def genes(size, random, samples=100):
    """Modules of about ten genes, each of which follows one programme more or less closely."""
    rows = random.normal(size=(size // 10, samples))[random.integers(size // 10, size=size)]
    np.save("genes.npy", rows + random.uniform(0.2, 2, (size, 1)) * random.normal(size=rows.shape))
    return {"input": "genes.npy", "points": "rows"}


def grouped_genes(size, random):
    Path("groups.csv").write_text("group\n" + "case\ncontrol\n" * 50)
    return genes(size, random) | {"groups": "groups.csv"}


def table(size, random):
    columns = {f"a{k}": random.normal(size=size).round(4) for k in range(64)}
    write_table([{"name": np.char.add("row", np.arange(size).astype(str))} | columns], "table.csv")
    return {"input": "table.csv"}


def walk(size, random):
    np.save("walk.npy", random.normal(size=size).cumsum())
    return {"input": "walk.npy"}


def titles(size, random):
    """Lines of six words of a Zipfian vocabulary. One in 50 is another with a typo."""
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(["".join(random.choice(letters, k)) for k in random.integers(3, 10, 20_000)])
    odds = 1 / np.arange(10, len(words) + 10)
    lines = list(map(" ".join, random.choice(words, (size, 6), p=odds / odds.sum()).tolist()))
    for copy, original in random.choice(size, (size // 50, 2), replace=False):
        at = random.integers(1, 20)
        lines[copy] = f"{lines[original][:at]}#{lines[original][at + 1 :]}"
    Path("titles.txt").write_text("\n".join(lines))
    return {"input": "titles.txt"}


def queried_titles(size, random):
    """One line in eleven is taken out, to be a query."""
    lines = Path(titles(size + size // 10, random)["input"]).read_text().split("\n")
    Path("titles.txt").write_text("\n".join(lines[:size]))
    Path("queries.txt").write_text("\n".join(lines[size:]))
    return {"input": "titles.txt", "queries": "queries.txt"}


def genomes(size, random):
    bases = np.frombuffer(b"ACGT", np.uint8)
    text = random.choice(bases, size)
    query = np.where(random.random(size) < 0.01, random.choice(bases, size), text)
    Path("text.txt").write_bytes(text.tobytes())
    Path("query.txt").write_bytes(query.tobytes())
    return {"query": "query.txt", "text": "text.txt"}


# These do in Python what a command does, where that takes more than one public function.


def ingest(input, client):
    mspp.ingest(input, "out.zarr")


def score(query, text, client):
    found = mspp.similarity(Path(query).read_text(), Path(text).read_text())
    cells = {"i": 0, "j": 0, "score": found, "name_i": query, "name_j": text}
    return {name: np.array([value]) for name, value in cells.items()}


def index(path):
    items, names = read_sequences(path)
    return mspp.SequenceIndex(items, names=names)


def search(input, queries, **options):
    items, names = read_sequences(queries)
    return index(input).search_many(items, names=names, **options)


def sequence_pairs(input, **options):
    return index(input).pairs(**options)


def save_index(input, client):
    index(input).save("out.seqindex")


class Case(NamedTuple):
    command: str
    options: dict
    python: Callable
    make: Callable
    size: int  # The usual one.
    unit: str
    needs: str  # What ten times the size must cost.
    output: str = "out.csv"

    @property
    def name(self):
        return f"`{' '.join([self.command, *flags(self.options)])}`"


LINEAR, HASHED, ALL_PAIRS = "10×", "over 10×", "up to 100×"
ROWS, GENES, LINES, QUERIED = "× 64", "× 100", "lines", "lines, a tenth as many queries"
CASES = [
    Case("pairs", {"top": 1000}, mspp.find_pairs, embeddings, 200_000, ROWS, HASHED),
    Case("pairs", {"threshold": 0.3}, mspp.find_pairs, embeddings, 200_000, ROWS, HASHED),
    Case("pairs", {"neighbors": 5}, mspp.find_pairs, embeddings, 15_000, ROWS, ALL_PAIRS),
    Case("ingest", {}, ingest, table, 100_000, "× 64, CSV", LINEAR, "out.zarr"),
    Case("motifs", {"window": 200}, mspp.find_motifs, walk, 50_000, "values", HASHED),
    Case("network", {"threshold": 0.8}, mspp.find_network, genes, 15_000, GENES, HASHED),
    Case("prune", {"threshold": 0.8}, mspp.prune_features, genes, 10_000, GENES, ALL_PAIRS),
    Case(
        "dedup",
        {"threshold": 0.3, "metric": "euclidean"},
        mspp.find_duplicates,
        embeddings,
        200_000,
        ROWS,
        HASHED,
    ),
    Case("cluster", {"clusters": 20}, mspp.find_clusters, embeddings, 200_000, ROWS, LINEAR),
    Case("outliers", {}, mspp.find_outliers, embeddings, 30_000, ROWS, ALL_PAIRS),
    Case("differential", {}, mspp.find_differential, grouped_genes, 7_000, GENES, ALL_PAIRS),
    Case("seq score", {}, score, genomes, 2_000_000, "bases", LINEAR),
    Case("seq search", {}, search, queried_titles, 10_000, QUERIED, ALL_PAIRS),
    Case("seq pairs", {"threshold": 0.3}, sequence_pairs, titles, 20_000, LINES, HASHED),
    Case("seq index", {}, save_index, titles, 50_000, LINES, LINEAR, "out.seqindex"),
]


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name}", str(value))]


def command_line(case, files):
    options = files | case.options
    placed = [options.pop(name) for name in ("input", "query", "text") if name in options]
    output = ["-o", case.output] if case.output == "out.csv" else [case.output]
    return [*case.command.split(), *placed, *output, *flags(options)]


def run(words):
    """The seconds of a whole process."""
    line = [sys.executable, "-m", "mspp_dask.cli", *words, "--quiet"]
    return timed(partial(subprocess.run, line, check=True))[0]


def run_in(process, words):
    """Seconds, and the most megabytes that `process` and its children held together."""
    start, peak, watched = time.perf_counter(), 0, psutil.Process(process.pid)
    print(*words, "--quiet", file=process.stdin, flush=True)
    while not select([process.stdout], [], [], 0.01)[0]:
        with suppress(psutil.Error):
            family = watched.children(recursive=True) if "--workers" in words else []
            peak = max(peak, sum(each.memory_info().rss for each in (watched, *family)))
    if not process.stdout.readline():
        sys.exit(f"mspp {' '.join(words)} failed.")
    return time.perf_counter() - start, peak / 1e6


def take(path):
    """What an output holds, as a table. It is then moved aside, so that each run must write one."""
    if path.endswith(".zarr"):
        matrix = mspp.open_matrix(path)
        found = pd.DataFrame(matrix.values[:]).assign(name=matrix.names)
    elif path.endswith(".seqindex"):
        found = pd.DataFrame({"byte": np.fromfile(path, np.uint8)})
    else:
        found = pd.read_csv(path, float_precision="round_trip")
    Path(path).rename(f"taken-{time.time_ns()}")
    return found


def in_python(case, files, client):
    """The better of two calls, and the table."""
    options = files | case.options
    data = [options.pop("input")] if "input" in options else []
    seconds, found = timed(partial(case.python, *data, client=client, **options), 2)
    if found is not None:
        write_table([found if isinstance(found, dict) else found.columns()], case.output)
    return seconds, take(case.output)


def each_in_a_folder(cases):
    for case in cases:
        with TemporaryDirectory() as folder, chdir(folder):
            yield case


def interfaces(cases, seed, workers):
    ways = "Python", "on a cluster", "Command", "Job file", "with state", "unchanged", "`--workers`"
    header("Command", "Input", *ways, "Same table")
    with (
        LocalCluster(n_workers=workers or 2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        for case in each_in_a_folder(cases):
            files = case.make(case.size, np.random.default_rng(seed))
            called = [in_python(case, files, where) for where in (None, client)]
            seconds, tables = map(list, zip(*called, strict=True))
            job = {"command": case.command, "output": case.output} | files | case.options
            Path("job.yaml").write_text(yaml.safe_dump(job))
            line, kept = command_line(case, files), ["run", "job.yaml", "--state", "state"]
            for words in (line, kept[:2], kept, [*line, "--workers", str(workers or 2)]):
                if words is kept and case.command == "seq score":  # It keeps no state of files.
                    seconds += [None, None]
                    continue
                seconds += [run(words) for _ in range(1 + (words is kept))]
                tables.append(take(case.output))
            same = "yes" if all(map(tables[0].equals, tables)) else "**no**"
            cells = ("" if each is None else f"{each:.2f}" for each in seconds)
            row(case.name, f"{case.size:,} {case.unit}", *cells, same)


def growth(cases, seed, workers):
    """Commands run in a process that has run them before, or start-up would hide their growth."""
    spans = "Seconds", "Tenfold", "Ratio", "Peak MB", "Tenfold", "Ratio"
    header("Command", "Usual input", *spans, "Method", "Its job needs")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    for case in each_in_a_folder(cases):
        measured, methods = [], []
        with subprocess.Popen([sys.executable, "-c", COMMAND_LOOP], **pipes) as process:
            for size, repeats in ((case.size, 3), (10 * case.size, 1)):
                line = command_line(case, case.make(size, np.random.default_rng(seed)))
                line += flags({"workers": workers} if workers else {})
                measured.append(min(run_in(process, line) for _ in range(repeats)))
                report = json.loads(Path(f"{case.output}.report.json").read_text())
                methods.append(report.get("method", ""))
        cells = []
        for usual, tenfold in zip(*measured, strict=True):
            cells += [figure(usual), figure(tenfold), f"{tenfold / usual:.1f}×"]
        chosen = ", then ".join(dict.fromkeys(methods))
        row(case.name, f"{case.size:,} {case.unit}", *cells, chosen, case.needs)


if __name__ == "__main__":
    parts = {"interfaces": interfaces, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, help="by default 2 for interfaces, none for growth")
    given = parser.parse_intermixed_args()
    chosen = [case for case in CASES if any(word in case.name for word in given.words or [""])]
    parts[given.part](chosen, given.seed, given.workers)
