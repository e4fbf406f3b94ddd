"""Genotypes with 1% of the calls missing: whole commands beside PLINK, which must be on the PATH.

python -m benchmarks.missing [linkage | differential]
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed, to_bed

from benchmarks import baseline
from benchmarks.breadth import genotypes
from benchmarks.common import data_path, figure, header, row, run_parts, timed

MSPP = [sys.executable, "-m", "mspp_dask.cli"]
PLINK = f"plink1.9 --bfile in --allow-no-sex --threads {baseline.THREADS}".split()


def write_bed(folder, calls):
    """Remove 1% of the calls, and save the rest. IDs are rows, and every other sample is a case."""
    calls = np.where(np.random.default_rng(0).random(calls.shape) < 0.01, np.nan, calls)
    variants, samples = map(np.arange, calls.shape)
    properties = {"sid": variants.astype(str), "pheno": (1 + samples % 2).astype(str)}
    properties |= {"chromosome": ["20"] * len(variants), "bp_position": variants + 1}
    to_bed(Path(folder, "in.bed"), calls.T, properties=properties)
    return calls


def race(folder, ours, theirs):
    """The seconds of both commands, and our pairs."""
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    plink = timed(partial(run, PLINK + theirs.split()))[0]
    seconds = timed(partial(run, [*MSPP, *ours.split(), "in.bed", "-o", "ours.csv"]), 2)[0]
    pairs = pd.read_csv(Path(folder, "ours.csv"))
    return (figure(seconds), f"`{theirs}`", figure(plink), f"{figure(plink / seconds)}×"), pairs


def linkage():
    if (bed := data_path("g1k_chr20.bed")) is None:
        return
    with tempfile.TemporaryDirectory() as folder:
        write_bed(folder, open_bed(bed).read().T)
        ours = f"pairs --metric pearson --absolute --threshold {0.8**0.5}"
        cells, pairs = race(folder, ours, "--r2 inter-chr --ld-window-r2 0.8")
        true = pd.read_csv(Path(folder, "plink.ld"), sep=r"\s+", usecols=["SNP_A", "SNP_B"])
    recall = len(pairs.merge(true, left_on=["i", "j"], right_on=["SNP_A", "SNP_B"])) / len(true)
    row(f"`g1k_chr20`, r² ≥ 0.8: {len(pairs):,} pairs", *cells, f"{recall:.4f}")


def correlations(left, right):
    """Of each pair of rows, on the samples that both have. NaN if either is constant there."""
    (x, m), (y, n) = ((np.nan_to_num(side), (side == side) * 1.0) for side in (left, right))
    count, sx, sy = m @ n.T, x @ n.T, m @ y.T
    with np.errstate(invalid="ignore"):
        spreads = (count * (x**2 @ n.T) - sx**2) * (count * (m @ y.T**2) - sy**2)
        return (count * (x @ y.T) - sx * sy) / np.sqrt(spreads)


def differential():
    """The two rank pairs by other statistics, so recall is checked against NumPy, on some rows."""
    inputs = {"simulated, 12,000 × 1,000": genotypes(np.random.default_rng(1), 12_000, 1000)}
    if bed := data_path("g1k_chr20.bed"):
        inputs["`g1k_chr20`, 12,000 × 503"] = open_bed(bed).read().T[:12_000]
    for name, calls in inputs.items():
        with tempfile.TemporaryDirectory() as folder:
            calls = write_bed(folder, calls).astype(float)
            ours = "differential --group-by phenotype --maf 0"
            cells, pairs = race(folder, ours, "--fast-epistasis")
        rows = np.union1d(pairs.i, np.arange(0, len(calls), 40))
        first, second = (correlations(calls[rows, k::2], calls[:, k::2]) for k in (0, 1))
        a, b = np.nonzero(np.abs(first - second) > pairs.score.abs().min() + 1e-9)
        true = set(map(frozenset, zip(rows[a], b, strict=True)))
        found = true & set(map(frozenset, zip(pairs.i, pairs.j, strict=True)))
        row(f"`differential`, top 100, {name}", *cells, f"{len(found) / len(true):.4f}")


if __name__ == "__main__":
    header("Work", "Seconds", "plink1.9", "Its seconds", "Ratio", "Recall")
    run_parts([linkage, differential])
