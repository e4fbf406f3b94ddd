"""PLINK's .bed, .bim and .fam."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mspp_dask as mspp
from mspp_dask.errors import InputError

# Two bits a call, low bits first: 00 is two of the first allele, 10 one, 11 none, 01 missing.
BY_VARIANT = [0x01, 0b00_11_10_00, 0b00, 0b10_00_11_01, 0b11]
BY_SAMPLE = [0x00, 0b01_00, 0b11_10, 0b00_11, 0b10_00, 0b11_00]
GENOTYPES = [[2, 1, 0, 2, 2], [np.nan, 0, 2, 1, 0]]


def fileset(folder, body=BY_VARIANT, phenotypes="1 1 1 1 1"):
    (folder / "a.bed").write_bytes(bytes([0x6C, 0x1B, *body]))
    (folder / "a.bim").write_text("1\trs1\t0\t10\tA\tG\n2\trs2\t0\t20\tC\tT\n")
    lines = (f"f{k // 2} s{k % 2} 0 0 0 {value}\n" for k, value in enumerate(phenotypes.split()))
    (folder / "a.fam").write_text("".join(lines))
    return folder / "a.bed"


@pytest.mark.parametrize("body", [BY_VARIANT, BY_SAMPLE])
def test_values_count_the_first_allele(body, tmp_path):
    matrix = mspp.open_matrix(fileset(tmp_path, body))

    assert_array_equal(matrix.blocks(1).compute(), GENOTYPES)
    assert_array_equal(matrix.transposed().blocks(2).compute().T, GENOTYPES)
    assert matrix.genotypes
    assert (list(matrix.names), list(matrix.labels["position"])) == (["rs1", "rs2"], [10, 20])
    assert list(matrix.attribute_labels["family"]) == ["f0", "f0", "f1", "f1", "f2"]
    assert list(matrix.attribute_labels["individual"]) == ["s0", "s1", "s0", "s1", "s0"]


def test_files_that_do_not_belong_together_are_refused(tmp_path):
    path = fileset(tmp_path)
    (tmp_path / "a.bim").write_text("1\trs1\t0\t10\tA\tG\n")

    with pytest.raises(InputError, match="belong together"):
        mspp.open_matrix(path)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("1 2 -9 0 NA", ["1", "2", "", "", ""]),
        ("1.5 2 -9 0 -9.0", ["1.5", "2", "", "0", ""]),
    ],
)
def test_missing_phenotypes_follow_plink(given, expected, tmp_path):
    matrix = mspp.open_matrix(fileset(tmp_path, phenotypes=given))

    assert list(matrix.attribute_labels["phenotype"]) == expected


def test_missing_phenotypes_in_a_store_of_release_0_2_0():
    matrix = mspp.open_matrix(Path(__file__).parents[1] / "fixtures" / "0.2.0" / "genotypes.zarr")

    assert_array_equal(matrix.values[:], GENOTYPES)
    assert list(matrix.labels["position"]) == [10, 20]
    assert list(matrix.attribute_labels["phenotype"]) == ["1", "2", "", "", "1"]
