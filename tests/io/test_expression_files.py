"""The files of Cell Ranger, loom, GEO and MaxQuant, and formats that must be converted first."""

import gzip

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import mmwrite
from scipy.sparse import csc_array

import mspp_dask as mspp
from mspp_dask.errors import InputError

COUNTS = np.random.default_rng(0).poisson(1, (5, 7))  # Features by cells, as they are stored.
GENES, CELLS = ["Xkr4", "CD3", "Rp1", "Sox17", "Rp1"], [f"AAC{k}-1" for k in range(7)]
IDS = [f"ENS{k}" for k in range(5)]
TYPES = ["Antibody Capture" if name == "CD3" else "Gene Expression" for name in GENES]
EXPRESSED = [0, 2, 3, 4]


def write_h5(folder, old=False):
    counts = csc_array(COUNTS[EXPRESSED] if old else COUNTS)
    arrays = {name: getattr(counts, name) for name in ("data", "indices", "indptr", "shape")}
    texts = {"features/name": GENES, "features/id": IDS, "features/feature_type": TYPES}
    if old:
        texts = {"gene_names": np.take(GENES, EXPRESSED), "genes": np.take(IDS, EXPRESSED)}
    arrays |= {name: np.array(each, "S") for name, each in (texts | {"barcodes": CELLS}).items()}
    with h5py.File(folder / "a.h5", "w") as file:
        for name, values in arrays.items():
            file[f"{'mm10' if old else 'matrix'}/{name}"] = values
    return folder / "a.h5"


def write_old_h5(folder):
    return write_h5(folder, old=True)


def write_folder(folder, prefix=""):
    features = map("\t".join, zip(IDS, GENES, TYPES, strict=True))
    for name, lines in ("features", features), ("barcodes", CELLS):
        (folder / f"{prefix}{name}.tsv.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as file:
        mmwrite(file, csc_array(COUNTS))
    return folder


def write_folder_from_geo(folder):
    return write_folder(folder, "GSM1_")


def write_loom(folder):
    with h5py.File(folder / "a.loom", "w") as file:
        file["matrix"], file["layers/spliced"] = COUNTS[EXPRESSED], 2 * COUNTS[EXPRESSED]
        file["row_attrs/Gene"] = np.array(GENES, "S")[EXPRESSED]
        file["row_attrs/gene_ids"] = np.array(IDS, "S")[EXPRESSED]
        file["col_attrs/CellID"], file["col_attrs/umap"] = CELLS, np.zeros((7, 2))
    return folder / "a.loom"


@pytest.mark.parametrize(
    "write", [write_h5, write_old_h5, write_folder, write_folder_from_geo, write_loom]
)
def test_single_cells_are_read_as_anndata_has_them(write, tmp_path):
    matrix = mspp.open_matrix(write(tmp_path))

    assert_array_equal(matrix.blocks(3).compute(), COUNTS[EXPRESSED].T)
    assert_array_equal(matrix.transposed().blocks(3).compute(), COUNTS[EXPRESSED])
    assert (list(matrix.names), matrix.genes) == (CELLS, "attributes")
    assert list(matrix.attribute_names) == ["Xkr4", "Rp1", "Sox17", "Rp1"]
    assert list(matrix.attribute_labels["gene_ids"]) == ["ENS0", "ENS2", "ENS3", "ENS4"]


@pytest.mark.parametrize(
    ("write", "array", "expected"),
    [
        (write_h5, "Antibody Capture", COUNTS[[1]]),
        (write_folder, "Antibody Capture", COUNTS[[1]]),
        (write_loom, "spliced", 2 * COUNTS[EXPRESSED]),
    ],
)
def test_array_chooses_a_type_of_feature_or_a_layer(write, array, expected, tmp_path):
    assert_array_equal(mspp.open_matrix(write(tmp_path), array=array).values[:], expected.T)


def test_a_folder_with_other_barcodes_is_refused(tmp_path):
    (write_folder(tmp_path) / "barcodes.tsv.gz").write_bytes(gzip.compress(b"AAC0-1\n"))

    with pytest.raises(InputError, match="belong together"):
        mspp.open_matrix(tmp_path)


DATA_SET = """^DATABASE = Geo
^DATASET = GDS1
!dataset_title = A 5" probe, and more
^SUBSET = GDS1_1
!subset_description = iris
!subset_sample_id = GSM3,GSM1
!subset_type = tissue
^SUBSET = GDS1_2
!subset_description = retina
!subset_sample_id = GSM2
!subset_type = tissue
#ID_REF = Platform reference identifier
!dataset_table_begin
ID_REF|IDENTIFIER|GSM1|GSM2|GSM3|Gene ID
1_at|TP53|1.5|2.5|null|7157
2_at|MYC|4.5|5.5|6.5|4609
!dataset_table_end
"""
SERIES = """!Series_title|"Eyes"

!Sample_geo_accession|"GSM1"|"GSM2"|"GSM3"
!Sample_characteristics_ch1|"tissue: iris"|"age: 7"|"tissue: iris"
!Sample_characteristics_ch1|"age: 3"|"tissue: retina"|""
!series_matrix_table_begin
"ID_REF"|"GSM1"|"GSM2"|"GSM3"
"1_at"|1.5|2.5|
"2_at"|4.5|5.5|6.5
!series_matrix_table_end
"""


@pytest.mark.parametrize(("text", "name"), [(DATA_SET, "a.soft.gz"), (SERIES, "a.txt.gz")])
def test_annotations_of_samples_in_geo_become_labels(text, name, text_file):
    matrix = mspp.open_matrix(text_file(gzip.compress(text.replace("|", "\t").encode()), name))

    assert_array_equal(matrix.values, [[1.5, 2.5, np.nan], [4.5, 5.5, 6.5]])
    assert (list(matrix.names), matrix.genes) == (["1_at", "2_at"], "points")
    assert list(matrix.attribute_labels["tissue"]) == ["iris", "retina", "iris"]


PROTEIN_GROUPS = """Protein IDs|Gene names|Score|Intensity|LFQ intensity A|LFQ intensity B|Reverse|\
Potential contaminant|id
P1;P2|Lpin;CG1|3.5|9|0|5000000|||0
REV__P3||1.5|9|1|2|+||1
P4;P5||2.5|9|2000000|3000000|||2
P6|Krt1|2.5|9|3|4||+|3
"""


def test_protein_groups_give_lfq_intensities_without_decoys_and_contaminants(text_file):
    matrix = mspp.open_matrix(text_file(PROTEIN_GROUPS.replace("|", "\t"), "proteinGroups.txt"))

    assert_array_equal(matrix.values, [[np.nan, 5e6], [2e6, 3e6]])
    assert (list(matrix.names), list(matrix.attribute_names)) == (["Lpin", "P4"], ["A", "B"])
    assert "Left out 1 decoy and 1 contaminant." in " ".join(matrix.notes)


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("a.rds", "", "write10xCounts"),
        ("a.h5Seurat", "", "h5ad"),
        ("a.bgen", "", "--make-pgen"),
        ("a.ped", "", "--make-bed"),
        ("a_family.soft", "^DATABASE = Geo\n^SERIES = GSE1\n", "series matrix"),
        ("a.txt", SERIES.split('"1_at"')[0].replace("|", "\t"), "supplementary files"),
    ],
)
def test_a_refusal_names_what_works(name, text, advice, text_file):
    with pytest.raises(InputError, match=advice):
        mspp.open_matrix(text_file(text, name))
