"""Networks of sparse counts and of microarrays, and reading a VCF, each beside its peer.

    python -m benchmarks.genomics [counts] [bicor] [vcf]

`bicor` needs R with WGCNA. Simulated files are kept in MSPP_SCRATCH, if that is set.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import mspp_dask as mspp
from benchmarks.common import figure, header, load, row, run_parts, timed

CELLS, GENES, TOP = 100_000, 20_000, 10_000
PEER_GENES, PEER_CELLS = 2_000, 5_000  # The peer is timed on the first genes, in blocks of cells.


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(os.environ.get("MSPP_SCRATCH", folder))


def simulate_counts(cells=CELLS, genes=GENES):
    """Poisson counts, about 5% stored, in cells of unequal depth. A tenth of the genes co-vary."""
    random = np.random.default_rng(0)
    depths, slots = random.lognormal(0, 0.6, cells), (np.arange(2**22) + 0.5) / 2**22
    weights = np.cumsum(depths * random.lognormal(0, [[0]] + [[0.7]] * 20, (21, cells)), axis=1)
    tables = [np.searchsorted(own / own[-1], slots).astype(np.int32) for own in weights]
    programs = random.integers(1, 21, genes) * (random.random(genes) < 0.1)
    indices, data = [], []
    for level, program in zip(random.lognormal(-4.4, 2, genes).clip(0, 30), programs, strict=True):
        drawn = random.integers(2**22, size=random.poisson(level * cells))
        counts = np.bincount(tables[program][drawn], minlength=cells)
        indices.append(np.flatnonzero(counts > 0).astype(np.int32))
        data.append(counts[indices[-1]].astype(np.float32))
    indptr = np.cumsum([0, *map(len, data)]).astype(np.int32)
    return csr_array((np.concatenate(data), np.concatenate(indices), indptr), (genes, cells))


def residual_products(counts, depths):
    """The peer. Returns the correlations, and the seconds of the residuals and of the products."""
    totals, counts = counts.sum(axis=1).astype(np.float32), counts.tocsc()
    products, sums, seconds = np.zeros((len(totals),) * 2, np.float32), 0, np.zeros(2)

    def residuals(cells):
        expected = np.outer(totals, depths[cells])
        variances = np.maximum(expected + expected**2 / 100, 0.04)
        return (counts[:, cells].toarray() - expected) / np.sqrt(variances)

    for start in range(0, len(depths), PEER_CELLS):
        first, block = timed(lambda: residuals(slice(start, start + PEER_CELLS)))  # noqa: B023
        second, product = timed(lambda: block @ block.T)  # noqa: B023 (NumPy does one triangle.)
        products, sums, seconds = products + product, sums + block.sum(1), seconds + [first, second]  # noqa: RUF005
    products -= np.outer(sums, sums) / len(depths)
    return products / np.sqrt(np.outer(*[products.diagonal()] * 2)), seconds


def counts():
    import anndata
    import pandas as pd

    with scratch() as folder:
        if not (path := folder / "cells.h5ad").exists():
            anndata.AnnData(simulate_counts().T.tocsr()).write_h5ad(path)
        mspp.find_network(simulate_counts(2000, 300))  # Compiles the kernels.
        command = ["network", path, "--top", str(TOP), "-o", folder / "edges.parquet"]
        program = "import atexit, mspp_dask.cli as cli; atexit.register(lambda: print(open('/proc/self/status').read())); cli.main()"  # noqa: E501
        ours, done = timed(
            lambda: subprocess.run(
                [sys.executable, "-c", program, *command],
                capture_output=True,
                text=True,
                check=True,
            )
        )
        peak = int(done.stdout.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
        edges, stored = pd.read_parquet(folder / "edges.parquet"), anndata.read_h5ad(path).X
    totals = np.asarray(stored.sum(axis=1, dtype=float)).ravel()
    part = csr_array(stored[:, :PEER_GENES].T)
    with np.errstate(invalid="ignore"):
        r, seconds = residual_products(part, (totals / totals.sum()).astype(np.float32))
    peer = seconds @ (GENES / PEER_GENES) ** np.array([1, 2])
    seen = np.diff(part.indptr) >= 10
    i, j = np.nonzero(np.triu(r > edges.score.min() + 1e-4, 1) & np.outer(seen, seen))
    found = set(zip(edges.i, edges.j, strict=True)).intersection(zip(i, j, strict=True))
    header("Counts", "Stored", "Ours, s", "Peak, GB", "NumPy, scaled, s", "Ratio", "Recall")
    share, figures = f"{stored.nnz / CELLS / GENES:.1%}", (ours, peak, peer, peer / ours)
    row(f"{CELLS:,} × {GENES:,}", share, *map(figure, figures), f"{len(found)} of {len(i)}")


WGCNA = """
suppressMessages(library(WGCNA))
x <- matrix(readBin("{0}/x", "double", {1} * {2}), {2})
cat(system.time(r <- suppressWarnings(bicor(x, nThreads = 2)))[["elapsed"]], extSoftVersion()[["BLAS"]])
best <- which(r > {3}, arr.ind = TRUE)
write.table(cbind(best - 1, r[best]), "{0}/best", row.names = FALSE, col.names = FALSE)
"""  # noqa: E501


def bicor():
    if (genes := load("mll")) is None:
        return
    ours, found = timed(lambda: mspp.find_network(genes, metric="bicor"), 4)
    with tempfile.TemporaryDirectory() as folder:
        np.ascontiguousarray(genes, np.float64).tofile(f"{folder}/x")
        program = WGCNA.format(folder, *genes.shape, found.score.min() - 1e-12)
        done = subprocess.run(["Rscript", "-"], input=program, capture_output=True, text=True)
        best = {(i, j): r for i, j, r in np.loadtxt(f"{folder}/best") if i < j}
    peer, blas = done.stdout.split()[-2:]
    errors = [abs(best[i, j] - r) for i, j, r in zip(found.i, found.j, found.score, strict=True)]
    header("bicor", "Ours, s", "WGCNA, s", "Its BLAS", "Ratio", "Recall", "Largest difference")
    ratio, recall = figure(float(peer) / ours), f"{len(errors)} of {len(best)}"
    row("MLL", figure(ours), peer, Path(blas).name, ratio, recall, f"{max(errors):.0e}")


def vcf(variants=20_000, samples=2_000):
    import cyvcf2

    def alone(path):
        return sum(len(record.gt_types) for record in cyvcf2.VCF(path, gts012=True))

    def ours(path):
        return sum(part.values.size for part in mspp.open_matrix(path).parts())

    random, calls = np.random.default_rng(0), np.array([b"0|0\t", b"0|1\t", b"1|1\t", b"./.\t"])
    header(f"{variants:,} × {samples:,}", "Ours, s", "cyvcf2, s", "Ratio")
    with scratch() as folder:
        if not (text := folder / "calls.vcf").exists():
            with text.open("wb") as file:
                names = "\t".join(f"s{k}" for k in range(samples))
                file.write(
                    b"##fileformat=VCFv4.2\n##contig=<ID=1>\n"
                    b'##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
                    b"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t%b\n" % names.encode()
                )
                for k in range(variants):
                    counts = random.binomial(2, random.beta(0.5, 2), samples)
                    line = calls[np.where(random.random(samples) < 0.01, 3, counts)].tobytes()
                    file.write(b"1\t%d\trs%d\tA\tG\t.\t.\t.\tGT\t%b\n" % (k + 1, k, line[:-1]))
        for name, mode in ("calls.vcf.gz", "wz1"), ("calls.bcf", "wb1"):
            if not (path := folder / name).exists():
                writer = cyvcf2.Writer(path, source := cyvcf2.VCF(text), mode)
                for record in source:
                    writer.write_record(record)
                writer.close()
            mine, peer = (timed(lambda: read(path), 3)[0] for read in (ours, alone))  # noqa: B023
            row(name, figure(mine), figure(peer), figure(mine / peer))


if __name__ == "__main__":
    run_parts([counts, bicor, vcf])
