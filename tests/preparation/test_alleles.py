"""Genotypes in two sets that count opposite alleles, and on chromosome X."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

from mspp_dask import InputError, find_network, find_pairs

CALLS = np.random.default_rng(0).binomial(2, np.linspace(0.15, 0.85, 12), (60, 12)).astype(float)
SWAPPED = np.arange(12) % 3 == 0


def fileset(path, calls=CALLS, swapped=False, other="G", **more):
    properties = {
        "allele_1": np.where(swapped, other, ["A"] * 12),
        "allele_2": np.where(swapped, ["A"] * 12, other),
        "bp_position": 5_000_000 + np.arange(12),
    }
    to_bed(path, np.where(swapped, 2 - calls, calls), properties | more)
    return path


@pytest.mark.parametrize("points", ["rows", "columns"])
def test_a_second_set_counts_the_alleles_of_the_first(points, tmp_path):
    first, second = fileset(tmp_path / "a.bed"), fileset(tmp_path / "b.bed", swapped=SWAPPED)
    found = find_pairs(first, against=second, points=points, threshold=0)

    assert found.i.tolist() == found.j.tolist() == list(range(12 if points == "rows" else 60))


def test_other_alleles_are_refused(tmp_path):
    first, second = fileset(tmp_path / "a.bed"), fileset(tmp_path / "b.bed", other="C")

    with pytest.raises(InputError, match=r"A/G in .* but A/C"):
        find_pairs(first, against=second, points="columns")


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs plink1.9")
@pytest.mark.parametrize("options", [{}, {"max_apart": 100}])
def test_linkage_on_x_is_that_of_plink(options, tmp_path):
    sexes, calls = np.resize([1, 2, 2, 1, 0], 60), CALLS.copy()
    calls[3:][(sexes[3:, None] == 1) & (calls[3:] == 1)] = 0
    path = fileset(tmp_path / "a.bed", calls, sex=sexes, chromosome=["X"] * 12)
    command = "plink1.9 --bfile a --r2 square --memory 700 --out a"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    found = find_pairs(path, r2=0, **options)

    assert len(found) == 66
    expected = np.loadtxt(tmp_path / "a.ld")[found.i, found.j]
    assert found.score**2 == pytest.approx(expected, abs=1e-6)


def test_expression_against_genotypes_with_covariates_in_plinks_form(tmp_path):
    random, names = np.random.default_rng(1), [f"iid{k + 1}" for k in range(60)]
    ancestry = random.normal(size=60)
    genes = random.normal(size=(5, 60)) + 3 * ancestry
    genes[2] += 3 * CALLS[:, 7]
    rows = (f"0 {name} {value}\n" for name, value in zip(names, [-9, *ancestry[1:]], strict=True))
    (tmp_path / "pcs.eigenvec").write_text("".join(rows))

    found = find_network(
        pd.DataFrame(genes, columns=names).iloc[:, :0:-1],
        against=fileset(tmp_path / "a.bed"),
        shared_only=True,
        covariates=tmp_path / "pcs.eigenvec",
        maf=0.25,
        top=1,
    )

    assert (found.i[0], found.name_j[0], found.samples[0]) == (2, "sid8", 59)
    r = np.linalg.inv(np.corrcoef([genes[2, 1:], CALLS[1:, 7], ancestry[1:]]))
    assert found.score[0] == pytest.approx(-r[0, 1] / np.sqrt(r[0, 0] * r[1, 1]))
    common = np.count_nonzero(np.abs(CALLS[1:].mean(axis=0) - 1) <= 0.5)
    assert found.q_value[0] == pytest.approx(found.p_value[0] * 5 * common, rel=1e-9, abs=0)
