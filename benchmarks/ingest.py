"""Getting data in and out: `python -m benchmarks.ingest [PART ...] [--folder DIR]`.

The parts are ingest, stores, write and fingerprint. Inputs are generated into the folder, about
8 GB in all, and are used again if they are there. Files are read from the page cache.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import dask
import numpy as np
import pyarrow as pa
import pyarrow.csv
import zarr

from benchmarks.common import header, row, timed
from mspp_dask.data.fingerprints import compare, fingerprint
from mspp_dask.data.inputs import open_matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.stores import write_store
from mspp_dask.data.writers import write_table

MOST_RATIO = 1.5
MOST_MEMORY = 1e9
SHAPE = (1_000_000, 256)

# Each kind of table: its columns, and how they are drawn. All but the last have names.
TABLES = {
    "embeddings, 256 columns of float32": (256, lambda rng, n: rng.standard_normal(n, "f4")),
    "counts, 500 columns": (500, lambda rng, n: rng.negative_binomial(2, 0.01, n)),
    "measurements, 10 columns": (10, lambda rng, n: rng.normal(50, 20, n).round(4)),
    "unnamed, 100 columns of float64": (100, lambda rng, n: rng.standard_normal(n)),
}
LAYOUTS = {
    "zstd, 4,096 rows a chunk": {"chunks": (4096, 256)},
    "zstd, Zarr's own choice of chunks": {},
    "version 2, zstd": {"chunks": (4096, 256), "zarr_format": 2},
    "sharded, 64 rows a chunk": {"chunks": (64, 256), "shards": (8192, 256)},
    "one column a chunk": {"chunks": (SHAPE[0], 1)},
    "transposed, each chunk spanning all points": {"chunks": (1, SHAPE[0])},
}


def made(path, make):
    if not path.exists():
        make(draft := path.with_name(f"draft-{path.name}"))
        draft.rename(path)
    return path


def write_csv(path, width, draw, named):
    rng, height = np.random.default_rng(0), 2**21 // width
    with path.open("wb") as file:
        for start in range(0, 2**31, height):
            columns = {"name": [f"row{k}" for k in range(start, start + height)]} if named else {}
            columns |= {f"c{k}": draw(rng, height) for k in range(width)}
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)
            if file.tell() >= 1e9:
                break


def in_process(code):
    """The least seconds that a fresh Python takes to run `code`, and its peak memory."""
    peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    command = [sys.executable, "-c", f"{peak}\n{code}"]
    seconds, done = timed(lambda: subprocess.run(command, capture_output=True, check=True), 2)
    return seconds, 1024 * int(done.stdout.split(b"VmHWM:")[1].split()[0])


def ingest(folder):
    header("1 GB of CSV", "`pyarrow.csv.read_csv`", "`mspp ingest`", "Ratio", "Peak memory", "Met")
    for k, (title, (width, draw)) in enumerate(TABLES.items()):
        named = not title.startswith("unnamed")
        path = made(folder / f"{k}.csv", lambda to: write_csv(to, width, draw, named))  # noqa: B023
        peer, _ = in_process(f"import pyarrow.csv; pyarrow.csv.read_csv({str(path)!r})")
        arguments = ["mspp", "ingest", str(path), str(folder / "ingested.zarr")]
        code = f"import sys; sys.argv = {arguments}; from mspp_dask.cli import main; main()"
        ours, memory = in_process(code)
        met = "yes" if ours <= MOST_RATIO * peer and memory < MOST_MEMORY else "no"
        row(
            title,
            f"{peer:.2f} s",
            f"{ours:.2f} s",
            f"{ours / peer:.2f}",
            f"{memory / 1e6:.0f} MB",
            met,
        )


def gaussian():
    return np.random.default_rng(0).standard_normal(SHAPE, "f4")


def one_pass(read, height):
    starts = range(0, SHAPE[0], height)
    dask.compute([dask.delayed(lambda k: len(read(slice(k, k + height))))(k) for k in starts])


def stores(folder):
    header("1,000,000 × 256 float32", "Zarr, a pass", "First pass", "Later passes", "Speed-up")
    for k, (title, layout) in enumerate({"`mspp ingest`": None, **LAYOUTS}.items()):
        across = title.startswith("transposed")

        def make(to, layout=layout, across=across):
            if layout is None:
                return write_store(to, gaussian())
            zarr.create_array(to, data=gaussian().T if across else gaussian(), **layout)

        path = made(folder / f"{k}.zarr", make)
        matrix = open_matrix(path, ReadSettings(points="columns" if across else "rows"))
        array = zarr.open_array(path / "values" if layout is None else path, mode="r")
        height = matrix.height()

        def read(rows, array=array, across=across):
            return array[:, rows] if across else array[rows]

        if array.chunks[across] == SHAPE[0]:  # Every block costs the same: a pass over the store.
            peer = timed(lambda: read(slice(0, height)))[0] * -(-SHAPE[0] // height)
            title += " (Zarr's time scaled from one block)"
        else:
            peer = timed(lambda: one_pass(read, height))[0]  # noqa: B023
        first, later = (
            timed(lambda: one_pass(matrix.values.__getitem__, height))[0] for _ in range(2)
        )
        row(title, f"{peer:.2f} s", f"{first:.2f} s", f"{later:.2f} s", f"{peer / first:.1f}×")


def write(folder):
    rng, rows = np.random.default_rng(0), 12_497_500
    table = dict(zip("ij", np.triu_indices(5000, 1), strict=True)) | {"score": rng.random(rows)}
    names = np.array([f"gene{k}" for k in range(5000)], object)
    named = table | {"name_i": names[table["i"]], "name_j": names[table["j"]]}
    header("12,497,500 pairs to", "Without names", "With names")
    for suffix in ("csv", "parquet", "zarr"):
        path = folder / f"pairs.{suffix}"
        seconds = [timed(lambda: write_table([each], path))[0] for each in (table, named)]  # noqa: B023
        row(suffix, *(f"{each:.2f} s" for each in seconds))


def fingerprints(folder):
    path = folder / "growing.zarr"
    shutil.rmtree(path, ignore_errors=True)
    array = zarr.create_array(path, data=gaussian(), chunks=(4096, 256), compressors=None)
    taking, old = timed(lambda: json.loads(json.dumps(fingerprint(path, by_rows=True))), 2)
    array.append(np.ones((10_000, 256), "f4"))
    comparing, change = timed(lambda: compare(old, fingerprint(path, by_rows=True)), 2)
    header("A 1 GB store", "Fingerprint", "Another, and the comparison", "Verdict")
    row("1% appended", f"{taking:.3f} s", f"{comparing:.3f} s", change.why)


def main():
    parts = {"ingest": ingest, "stores": stores, "write": write, "fingerprint": fingerprints}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts:
            parts[part](given.folder or Path(scratch))


if __name__ == "__main__":
    main()
