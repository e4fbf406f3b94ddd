"""Deduplicating Parquet files: `python -m benchmarks.records [--size GB] [--folder DIR]`.

The input is generated into the folder, and is used again if it is there. It is read from the page
cache. Each contender is a process of its own.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import header, row
from benchmarks.ingest import in_process, made, mspp

FILES, WIDTH, ROW_BYTES = 16, 384, 1700
COPIED = 0.01  # The share of each file that repeats rows of the first, and as much nearly does.
COPY = """
import pyarrow.dataset as ds, pyarrow.parquet as pq
data = ds.dataset({source!r})
with pq.ParquetWriter({target!r}, data.schema, {options}) as writer:
    for path in data.files:
        writer.write_table(pq.read_table(path))
"""
QUESTIONS = {
    "equal rows": ([], ["equal"]),
    "cosine 0.95": (["--metric", "cosine", "--threshold", "0.95"], ["equal", "near"]),
}


def write_shards(folder, size):
    folder.mkdir()
    random, rows = np.random.default_rng(0), int(size / ROW_BYTES / FILES)
    copies = int(COPIED * rows)
    originals = random.standard_normal((2 * copies, WIDTH), "f4")
    for number in range(FILES):
        vectors, kind = random.standard_normal((rows, WIDTH), "f4"), np.full(rows, "original")
        places = random.choice(rows, 2 * copies, replace=False)
        noise = 0.1 * vectors[places] * (np.arange(2 * copies) >= copies)[:, None]
        vectors[places] = originals + noise * (number > 0)
        if number:
            kind[places] = np.repeat(["equal", "near"], copies)
        columns = {
            "id": np.arange(rows) + number * rows,
            "text": [random.bytes(75).hex() for _ in range(rows)],
            "kind": kind,
            "embedding": pa.ListArray.from_arrays(np.arange(rows + 1) * WIDTH, vectors.ravel()),
        }
        pq.write_table(pa.table(columns), folder / f"part-{number:02}.parquet", 10_000)


def kept(folder, size):
    source = made(folder / f"shards-{size:g}", partial(write_shards, size=size * 1e9))
    kinds, target = pq.read_table(source, columns=["kind"])["kind"], folder / "kept.parquet"
    header(f"{len(kinds):,} rows", "Time", "Peak memory", "Planted duplicates dropped")
    for title, options in ("pyarrow", ""), ("pyarrow, no dictionaries", "use_dictionary=False"):
        seconds, memory = in_process(
            COPY.format(source=str(source), target=str(target), options=options)
        )
        row(title, f"{seconds:.1f} s", f"{memory / 1e6:.0f} MB", "")
        target.unlink()
    for title, (question, planted) in QUESTIONS.items():
        options = "--memory", "500MB", "--kept", target, "-o", "{}/table.parquet"
        seconds, memory = mspp(folder, "dedup", source, *question, *options)
        before, after = (
            np.isin(each, planted).sum()
            for each in (kinds, pq.read_table(target, columns=["kind"])["kind"])
        )
        row(
            f"`mspp dedup`, {title}",
            f"{seconds:.1f} s",
            f"{memory / 1e6:.0f} MB",
            f"{before - after:,} of {before:,}",
        )
        target.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=2)
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        kept(given.folder or Path(scratch), given.size)


if __name__ == "__main__":
    main()
