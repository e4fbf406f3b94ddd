"""VCF, BCF, .pgen and VCF Zarr, which must all read as the .bed that PLINK makes of them."""

import gzip
import shutil
import subprocess

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import mspp_dask as mspp
from mspp_dask.errors import InputError

NAN = np.nan
SAMPLES = list("abcdef")
RECORDS = [
    ("1", 10, "rs1", "A", "G", "0/0 0/1 1|0 1|1 ./. 0|0", [0, 1, 1, 2, NAN, 0]),
    ("1", 20, ".", "C", "G,T", "0/1 0/2 1/2 2/2 0/0 2", [NAN, 1, NAN, 2, 0, 2]),
    ("2", 30, "half", "A", "T", "./1 0/. 1/1 0/0 . 0/1", [NAN, NAN, 2, 0, NAN, 1]),
    ("2", 40, "none", "A", ".", "0/0 0/0 0/0 0/0 ./. 0/0", [0, 0, 0, 0, NAN, 0]),
    ("X", 5_000_000, "x", "A", "C", "0 1 . 0/1 1/1 0/0", [0, 2, NAN, 1, 2, 0]),
    ("Y", 5_000_000, "y", "A", "C", "0 1 1 . . .", [0, 2, 2, NAN, NAN, NAN]),
]
needs_plink = pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink1.9 and plink2")


def write_vcf(folder, records=RECORDS, field="GT"):
    lines = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={name}>" for name in "12XY"),
        f'##FORMAT=<ID={field},Number=1,Type=String,Description="Call">',
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *SAMPLES]),
        *("\t".join([*map(str, row[:5]), *"...", field, *row[5].split()]) for row in records),
    ]
    (folder / "a.vcf").write_text("\n".join(lines) + "\n")
    return folder / "a.vcf"


def write_gzip(folder):
    (folder / "a.vcf.gz").write_bytes(gzip.compress(write_vcf(folder).read_bytes()))
    return folder / "a.vcf.gz"


def write_bcf(folder):
    import cyvcf2

    source = cyvcf2.VCF(write_vcf(folder))
    writer = cyvcf2.Writer(folder / "a.bcf", source, "wb")
    for record in source:
        writer.write_record(record)
    writer.close()
    return folder / "a.bcf"


def write_zarr(folder):
    def call(text):
        alleles = [-1 if x == "." else int(x) for x in text.replace("|", "/").split("/")]
        return [*alleles, -2][:2]

    group = zarr.create_group(folder / "a.vcz", zarr_format=2)
    calls = np.array([list(map(call, row[5].split())) for row in RECORDS], np.int8)
    group.create_array("call_genotype", data=calls, chunks=(4, 4, 2))
    arrays = {
        "variant_allele": [[row[3], *row[4].split(","), ""][:3] for row in RECORDS],
        "variant_contig": ["12XY".index(row[0]) for row in RECORDS],
        "variant_position": [row[1] for row in RECORDS],
        "variant_id": [row[2] for row in RECORDS],
        "contig_id": list("12XY"),
        "sample_id": SAMPLES,
    }
    for name, values in arrays.items():
        group.create_array(name, data=np.array(values))
    return folder / "a.vcz"


def plink(program, folder, options, suffix):
    command = f"{program} --vcf {write_vcf(folder).name} --vcf-half-call m --out a {options}"
    subprocess.run(
        [*command.split(), "--memory", "700"], cwd=folder, check=True, capture_output=True
    )
    return folder / f"a{suffix}"


def write_bed(folder):
    return plink("plink1.9", folder, "--keep-allele-order --output-chr MT --make-bed", ".bed")


def write_pgen(folder):
    return plink("plink2", folder, "--make-pgen", ".pgen")


def write_compressed_pgen(folder):
    return plink("plink2", folder, "--make-pgen vzs", ".psam")


BY_PLINK = [
    pytest.param(write, marks=needs_plink)
    for write in (write_bed, write_pgen, write_compressed_pgen)
]


@pytest.mark.parametrize("write", [write_vcf, write_gzip, write_bcf, write_zarr, *BY_PLINK])
def test_calls_are_counted_as_plink_counts_them(write, tmp_path):
    matrix, expected = mspp.open_matrix(write(tmp_path)), [row[6] for row in RECORDS]

    assert_array_equal(matrix.blocks(4).compute(), expected)
    assert_array_equal(matrix.transposed().blocks(4).compute().T, expected)
    assert matrix.genotypes
    assert list(matrix.names) == ["rs1", "1:20", "half", "none", "x", "y"]
    assert list(matrix.attribute_names) == SAMPLES
    assert list(matrix.labels["chromosome"]) == list("1122XY")
    assert list(matrix.labels["position"]) == [row[1] for row in RECORDS]
    assert list(matrix.labels["allele"][:3]) == list("GTT")
    assert list(matrix.labels["other_allele"][:3]) == list("ACA")


def test_a_vcf_of_many_pieces_is_ingested_with_its_labels(tmp_path):
    records = [("1", k + 1, ".", *RECORDS[0][3:]) for k in range(2**14 + 1)]
    mspp.ingest(write_vcf(tmp_path, records), tmp_path / "a.zarr")
    matrix = mspp.open_matrix(tmp_path / "a.zarr")

    assert_array_equal(matrix.values[2**14 - 1 :], [RECORDS[0][6]] * 2)
    assert (matrix.names[-1], matrix.labels["position"][-1]) == ("1:16385", 16385)


@pytest.mark.parametrize(
    ("calls", "field", "message"),
    [
        ("0/0/1 " * 6, "GT", "more than two alleles"),
        ("0.5 " * 6, "DS", "dosage=DS"),
        ("0/0 0/1", "GT", "Check that it is whole"),
    ],
)
def test_a_vcf_that_cannot_be_counted_is_refused(calls, field, message, tmp_path):
    with pytest.raises(InputError, match=message):
        mspp.open_matrix(write_vcf(tmp_path, [(*RECORDS[0][:5], calls)], field))


def test_a_file_that_was_cut_between_blocks_is_refused(tmp_path):
    path = write_bcf(tmp_path)
    path.write_bytes(path.read_bytes()[:-28])

    with pytest.raises(InputError, match="end mark"):
        mspp.open_matrix(path)


@needs_plink
def test_a_pgen_with_another_psam_is_refused(tmp_path):
    path = write_pgen(tmp_path)
    path.with_suffix(".psam").write_text("#IID\na\nb\n")

    with pytest.raises(InputError, match="belong together"):
        mspp.open_matrix(path)
