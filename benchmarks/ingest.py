"""Getting data in and out: `python -m benchmarks.ingest [PART ...] [--only WORD] [--folder DIR]`.

The parts are ingest, readers, stores, write and command. Inputs are generated into the folder,
about 12 GB in all, and are used again if they are there. Files are read from the page cache.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import zarr

from benchmarks.common import data_path, header, row, timed
from mspp_dask import open_matrix, write_store
from mspp_dask.io.writers import write_table

MOST_RATIO = 1.5
MOST_MEMORY = 1e9
SHAPE = (1_000_000, 256)

# Each kind of table: its columns, and how they are drawn. The first column holds names.
TABLES = {
    "embeddings": (256, lambda rng, shape: rng.standard_normal(shape, "f4")),
    "counts": (500, lambda rng, shape: rng.negative_binomial(2, 0.01, shape)),
    "measurements": (10, lambda rng, shape: rng.normal(50, 20, shape).round(4)),
    "expression": (5000, lambda rng, shape: rng.lognormal(2, 1, shape).round(4)),
}
LAYOUTS = {
    "written by `mspp ingest`": None,
    "zstd, 4,096 rows a chunk": {"chunks": (4096, 256)},
    "zstd, Zarr's own choice of chunks": {},
    "sharded, 64 rows a chunk": {"chunks": (64, 256), "shards": (8192, 256)},
    "zstd, one column a chunk": {"chunks": (SHAPE[0], 1)},
}


def made(path, make):
    if not path.exists():
        make(draft := path.with_name(f"draft-{path.name}"))
        draft.rename(path)
    return path


def write_csv(path, width, draw, size=1e9):
    rng, height = np.random.default_rng(0), min(2**21, int(size) // 80) // width
    with path.open("wb") as file:
        for start in range(0, 2**31, height):
            columns = {"name": [f"row{k}" for k in range(start, start + height)]}
            columns |= {f"c{k}": each for k, each in enumerate(draw(rng, (width, height)))}
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)
            if file.tell() >= size:
                break


def in_process(code):
    """The seconds that a fresh Python takes to run `code`, and its peak memory."""
    peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    command = [sys.executable, "-c", f"{peak}\n{code}"]
    seconds, done = timed(lambda: subprocess.run(command, capture_output=True, check=True))
    return seconds, 1024 * int(done.stdout.split(b"VmHWM:")[1].split()[0])


def mspp(folder, *arguments):
    """Run a command that writes into a new folder, which is removed once the clock has stopped."""
    with tempfile.TemporaryDirectory(dir=folder) as empty:
        argv = ["mspp", *(str(each).replace("{}", empty) for each in arguments)]
        return in_process(f"import sys; sys.argv = {argv}; from mspp_dask.cli import main; main()")


def ingest(folder, wanted):
    header("1 GB of CSV", "`pyarrow.csv.read_csv`", "`mspp ingest`", "Ratio", "Peak memory", "Met")
    for title in filter(wanted, TABLES):
        width, draw = TABLES[title]
        path = made(folder / f"{title}.csv", partial(write_csv, width=width, draw=draw))
        with path.open("rb") as file:  # Into the page cache, for both.
            while file.read(2**22):
                pass
        reading = f"import pyarrow.csv; pyarrow.csv.read_csv({str(path)!r})"
        runs = [  # In turns, so that a slow spell of the machine falls on both.
            (in_process(reading), mspp(folder, "ingest", path, "{}/a.zarr"))
            for _ in range(1 if width > 1000 else 3)
        ]
        (peer, _), (ours, memory) = map(min, zip(*runs, strict=True))
        met = "yes" if ours <= MOST_RATIO * peer and memory < MOST_MEMORY else "no"
        figures = f"{peer:.2f} s", f"{ours:.2f} s", f"{ours / peer:.2f}", f"{memory / 1e6:.0f} MB"
        row(f"{title}, {width:,} columns", *figures, met)


def one_pass(read, count, height):
    starts = range(0, count, height)
    dask.compute([dask.delayed(lambda k: len(read(slice(k, k + height))))(k) for k in starts])


def read_all(path):
    matrix = open_matrix(path)
    one_pass(matrix.values.__getitem__, matrix.shape[0], matrix.height())


def to_parquet(table, path):
    pd.read_csv(table).to_parquet(path)


def readers(folder, wanted):
    header("Input", "Library", "Its time", "Ours")
    for shape, width in {"tall": 20, "wide": 20_000}.items():
        write = partial(write_csv, width=width, draw=TABLES["measurements"][1], size=4e7)
        plain = made(folder / f"{shape}.csv", write)
        text = plain.read_text().replace(",", ";").replace(".", ",")
        european = made(folder / f"{shape}-commas.csv", partial(Path.write_text, data=text))
        parquet = made(folder / f"{shape}.parquet", partial(to_parquet, plain))
        peers = {
            "CSV": (plain, pd.read_csv),
            "CSV with decimal commas": (european, partial(pd.read_csv, sep=";", decimal=",")),
            "Parquet": (parquet, pd.read_parquet),
        }
        for title in filter(wanted, peers):
            path, peer = peers[title]
            seconds = timed(partial(peer, path), 2)[0], timed(partial(read_all, path), 2)[0]
            size = f"{path.stat().st_size / 1e6:.0f} MB, {width:,} columns"
            row(f"{title}, {size}", "pandas", *(f"{each:.2f} s" for each in seconds))
    if wanted("PLINK") and (path := data_path("g1k_chr20.bed")):
        from bed_reader import open_bed

        seconds = timed(lambda: open_bed(path).read(), 2)[0], timed(lambda: read_all(path), 2)[0]
        row("PLINK, `g1k_chr20`", "bed-reader", *(f"{each:.2f} s" for each in seconds))


def write_zarr(path, layout):
    values = np.random.default_rng(0).standard_normal(SHAPE, "f4")
    if layout is None:
        write_store(path, values)
    else:
        zarr.create_array(path, data=values, **layout)


def stores(folder, wanted):
    header("1,000,000 × 256 float32", "Zarr, a pass", "Ours, first pass", "Later passes")
    for k, (title, layout) in enumerate(LAYOUTS.items()):
        if not wanted(title):
            continue
        path = made(folder / f"{k}.zarr", partial(write_zarr, layout=layout))
        matrix = open_matrix(path)
        array = zarr.open_array(path / "values" if layout is None else path, mode="r")
        height = matrix.height()
        if array.chunks[0] == SHAPE[0]:  # Every block costs the same: a pass over the store.
            peer = timed(partial(array.__getitem__, slice(0, height)))[0] * -(-SHAPE[0] // height)
            title += " (Zarr's time scaled from one block)"
        else:
            peer = timed(partial(one_pass, array.__getitem__, SHAPE[0], height))[0]
        ours = partial(one_pass, matrix.values.__getitem__, SHAPE[0], height)
        row(title, *(f"{each:.2f} s" for each in (peer, timed(ours)[0], timed(ours)[0])))


def write(folder, wanted):
    rng, rows = np.random.default_rng(0), 12_497_500
    table = dict(zip("ij", np.triu_indices(5000, 1), strict=True)) | {"score": rng.random(rows)}
    names = np.array([f"gene{k}" for k in range(5000)], object)
    named = table | {"name_i": names[table["i"]], "name_j": names[table["j"]]}
    header("12,497,500 pairs to", "Without names", "With names")
    for suffix in filter(wanted, ("csv", "parquet", "zarr")):
        path = folder / f"pairs.{suffix}"
        seconds = [timed(partial(write_table, [each], path))[0] for each in (table, named)]
        row(suffix, *(f"{each:.2f} s" for each in seconds))


def command(folder, wanted):
    write = partial(write_csv, width=10, draw=TABLES["measurements"][1], size=1e5)
    path = made(folder / "small.csv", write)
    seconds, _ = min(mspp(folder, "pairs", path, "-o", "{}/pairs.csv") for _ in range(3))
    header("Whole command", "Time")
    row("`mspp pairs` on 100 kB of CSV", f"{seconds:.2f} s")


def main():
    parts = {each.__name__: each for each in (ingest, readers, stores, write, command)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--only", default="", help="run the rows whose title has this word")
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts:
            parts[part](given.folder or Path(scratch), lambda title: given.only in title)


if __name__ == "__main__":
    main()
