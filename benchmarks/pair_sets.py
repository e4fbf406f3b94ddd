"""Searches among few of the pairs: within groups, for a few queries, and linkage by position.

    MSPP_DATA=FOLDER python -m benchmarks.pair_sets [groups | queries | linkage | pruning]

The last two need `plink1.9` and `plink2`. They simulate 250 MB of genotypes into MSPP_DATA, once.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import mspp_dask as mspp
from benchmarks.common import data_path, figure, header, row, run_parts, timed

FOUNDERS, SEGMENT = 64, 16  # Haplotypes are mosaics of founders, which change between segments.


def compare(work, peer, recall, ours, theirs):
    row(work, peer, figure(theirs), figure(ours), f"{theirs / ours:.1f}", f"{recall:.4f}")


def recall_of(found, true):
    """The share of the `true` pairs (i, j) that were found."""
    keys = [np.asarray(i, np.int64).ravel() << 32 | np.ravel(j) for i, j in (true, found)]
    return np.isin(*keys).mean()


def by_group(x, labels):
    """Yield each group's rows, and their squared distances in float32."""
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        own = x[rows]
        squares = own @ own.T
        norms = squares.diagonal().copy()
        squares *= -2
        squares += norms
        squares += norms[:, None]
        np.fill_diagonal(squares, np.inf)
        yield rows, squares


def numpy_top(x, labels, top):
    """Keep only what beats the worst of the best so far, which spares most of the sorting."""
    best, bound = np.empty((0, 3)), np.inf
    for rows, squares in by_group(x, labels):
        if squares.min() < bound:
            a, b = np.nonzero(squares < bound)
            best = np.r_[best, np.column_stack([rows[a], rows[b], squares[a, b]])[a < b]]
            if len(best) > 2 * top:
                best = best[np.argpartition(best[:, 2], top)[:top]]
                bound = best[:, 2].max()
    return best[np.argsort(best[:, 2])[:top], :2].astype(np.int64).T


def numpy_neighbors(x, labels, neighbors):
    found = np.empty((len(x), neighbors), np.int64)
    for rows, squares in by_group(x, labels):
        nearest = np.argpartition(squares, neighbors)[:, :neighbors]
        order = np.argsort(np.take_along_axis(squares, nearest, 1))
        found[rows] = rows[np.take_along_axis(nearest, order, 1)]
    return np.repeat(np.arange(len(x)), neighbors), found


def groups(points=1_000_000, width=64):
    random = np.random.default_rng(0)
    x = random.standard_normal((points, width), np.float32)
    labels = random.integers(points // 100, size=points)
    header("Work", "Peer", "Its seconds", "Ours", "Ratio", "Recall")
    for peer, question in (numpy_top, {"top": 1000}), (numpy_neighbors, {"neighbors": 5}):
        theirs, true = timed(partial(peer, x, labels, **question), 2)
        ours, pairs = timed(partial(mspp.find_pairs, x, within=labels, **question), 3)
        work = f"{points:,} × {width} in groups of 100, {question}"
        compare(work, "NumPy loop", recall_of((pairs.i, pairs.j), true), ours, theirs)


def numpy_queries(asked, x, neighbors):
    cosines = asked @ x.T / np.sqrt(np.einsum("ij,ij->i", x, x))
    nearest = np.argpartition(-cosines, neighbors)[:, :neighbors]
    return np.repeat(np.arange(len(asked)), neighbors), nearest


def queries():
    if (path := data_path("embeddings.npy")) is None:
        return
    everything = np.load(path, "r")
    x = np.array(everything[:200_000], np.float32)
    header("Work", "Peer", "Its seconds", "Ours", "Ratio", "Recall")
    for count in 1, 10:
        asked = np.array(everything[300_000::997][:count], np.float32)
        theirs, true = timed(partial(numpy_queries, asked, x, 10), 7)
        search = partial(mspp.find_pairs, asked, against=x, metric="cosine", neighbors=10)
        ours, pairs = timed(search, 7)
        work = f"{count} against 200,000 embeddings, 10 neighbours"
        compare(work, "NumPy", recall_of((pairs.i, pairs.j), true), ours, theirs)


def simulated_genotypes(variants=500_000, people=2000):
    """Return the stem of PLINK files with a variant every 6 kb, and 1% of the calls missing."""
    stem = Path(os.environ.get("MSPP_DATA", "."), f"linked_{variants}x{people}")
    if stem.with_suffix(".fam").exists():
        return stem
    random, codes = np.random.default_rng(0), np.array([3, 2, 0, 1], np.uint8)
    copied, shifts = random.integers(FOUNDERS, size=2 * people), np.arange(SEGMENT)[:, None] * 2
    with stem.with_suffix(".bed").open("wb") as file:
        file.write(bytes([0x6C, 0x1B, 1]))
        for _ in range(variants // SEGMENT):
            moved = random.integers(2 * people, size=people)
            copied[moved] = random.integers(FOUNDERS, size=people)
            # An allele marks a branch of the founders' tree, and a few founders elsewhere.
            depths = random.choice(5, (SEGMENT, 1), p=[0.35, 0.25, 0.2, 0.1, 0.1]) + 1
            alleles = (np.arange(FOUNDERS) << depths) // FOUNDERS == random.integers(2**depths)
            alleles ^= random.random(alleles.shape) < 0.02
            words = (alleles << shifts).sum(axis=0).astype(np.uint32)[copied].reshape(2, -1).sum(0)
            calls = (words >> shifts.astype(np.uint64)).astype(np.uint8) & 3
            calls.flat[random.integers(calls.size, size=calls.size // 100)] = 3
            fours = codes.take(calls).view(np.uint32)
            file.write((fours | fours >> 6 | fours >> 12 | fours >> 18).astype(np.uint8).data)
    chromosomes = np.arange(variants) * 22 // variants
    places = np.cumsum(random.geometric(1 / 6000, variants))
    places -= places[np.searchsorted(chromosomes, chromosomes)] - 1
    lines = (
        f"{c + 1}\trs{k}\t0\t{p}\tA\tC\n"
        for k, (c, p) in enumerate(zip(chromosomes, places, strict=True))
    )
    stem.with_suffix(".bim").write_text("".join(lines))
    stem.with_suffix(".fam").write_text("".join(f"f{k} p{k} 0 0 0 -9\n" for k in range(people)))
    return stem


def command(line, folder):
    """The least seconds of two runs of a whole command."""
    words = line.replace("mspp ", f"{sys.executable} -m mspp_dask.cli ", 1).split()
    return timed(partial(subprocess.run, words, cwd=folder, check=True, capture_output=True), 2)[0]


LINKED = "--r2 --ld-window 999999 --ld-window-kb 1000 --ld-window-r2"


def linkage():
    stem, threads = simulated_genotypes().absolute(), os.cpu_count()
    header("Work", "Peer", "Its seconds", "Ours", "Ratio", "Recall")
    with tempfile.TemporaryDirectory() as folder:
        theirs = command(f"plink1.9 --bfile {stem} {LINKED} 0.5 --threads {threads}", folder)
        ours = command(f"mspp pairs {stem}.bed --r2 0.5 --max-apart 1000000 -o ld.tsv", folder)
        found = pd.read_csv(Path(folder, "ld.tsv"), sep="\t")
        true = pd.read_csv(Path(folder, "plink.ld"), sep=r"\s+")
    rows = [true[name].str[2:].astype(int) for name in ("SNP_A", "SNP_B")]
    work = f"r² ≥ 0.5 within 1 Mb: {len(found):,} pairs, and PLINK {len(true):,}"
    compare(work, "plink1.9 --r2", recall_of((found.i, found.j), rows), ours, theirs)


def pruning():
    stem, threads = simulated_genotypes().absolute(), os.cpu_count()
    header("Work", "Peer", "Its seconds", "Ours", "Ratio", "Kept pairs that PLINK finds linked")
    with tempfile.TemporaryDirectory() as folder:
        peer = f"plink2 --bfile {stem} --indep-pairwise 1000kb 0.2 --threads {threads}"
        theirs = command(peer, folder)
        ours = command(f"mspp prune {stem}.bed --r2 0.2 --max-apart 1000000 -o ours.tsv", folder)
        check = f"plink1.9 --bfile {stem} --extract ours.prune.in {LINKED} 0.2"
        subprocess.run(check.split(), cwd=folder, check=True, capture_output=True)
        linked, kept, their_kept = (
            Path(folder, name).read_text().count("\n")
            for name in ("plink.ld", "ours.prune.in", "plink2.prune.in")
        )
    work = f"pruning at 0.2 within 1 Mb: kept {kept:,}, and PLINK {their_kept:,}"
    row(work, "plink2", figure(theirs), figure(ours), f"{theirs / ours:.1f}", linked - 1)


if __name__ == "__main__":
    run_parts([groups, queries, linkage, pruning])
