import gzip
import subprocess
import sys
import tracemalloc

import pytest

from mspp_dask import InputError
from mspp_dask.sequences import read_sequences

FASTA = ">one a>b\nACGT\nac\n>empty\n>two\nGG\n"
FASTQ = "@one a>b\nACGTac\n+\n@+IIII\n@empty\n\n+\n\n@two\nGG\n+two\n@@\n"
SAVED = {
    "clean": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "no last newline": lambda text: text[:-1].encode(),
}


def write(folder, name, content):
    path = folder / name
    path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return path


@pytest.mark.parametrize("saved", [*SAVED.values(), lambda text: f"\n{text}\n\n".encode()])
@pytest.mark.parametrize("name", ["x.fa", "x.FASTA.gz", "x.fq", "x.fastq.gz"])
def test_records_are_the_same_however_they_were_saved(tmp_path, name, saved):
    path = write(tmp_path, name, saved(FASTQ if "q" in name else FASTA))
    assert read_sequences(path) == (["ACGTac", "", "GG"], ["one", "empty", "two"])


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_lines_keep_their_positions_and_every_symbol(tmp_path, saved):
    path = write(tmp_path, "x.txt", saved(' a,"b" \n\n星\0$\u2028\f+\nNA\n'))
    assert read_sequences(path).items == [' a,"b" ', None, "星\0$\u2028\f+", "NA"]
    assert read_sequences(path, format="text").items == [' a,"b" \n\n星\0$\u2028\f+\nNA']


def test_an_encoding_can_be_given(tmp_path):
    path = write(tmp_path, "x.txt", "café\n".encode("cp1252"))
    assert read_sequences(path, encoding="cp1252").items == ["café"]


def test_a_column_of_a_table(tmp_path):
    path = write(tmp_path, "x.csv", b'id,code\na,007\nb,\nc,"1,5"\n')
    assert read_sequences(path, column="code", name_column="id") == (
        ["007", None, "1,5"],
        ["a", "b", "c"],
    )


def test_a_folder_gives_one_item_a_file(tmp_path):
    for name, content in [("b", b"\xff\r\n"), ("a.gz", b"\0"), (".DS_Store", b"junk")]:
        write(tmp_path, name, content)
    assert read_sequences(tmp_path, format="binary") == ([b"\0", b"\xff\r\n"], ["a.gz", "b"])
    assert read_sequences(tmp_path / "b", format="binary") == ([b"\xff\r\n"], ["b"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.txt", "café".encode("cp1252"), "not UTF-8.*encoding"),
        ("x.txt", "cafe".encode("utf-16"), "not UTF-8.*encoding"),
        ("x.txt", FASTA.encode(), "--format fasta"),
        ("x.txt", FASTQ.encode(), "--format fastq"),
        ("x.txt", b"", "no sequences"),
        ("x.txt", b"\n \n", "no sequences"),
        ("x.fa", b"", "no sequences"),
        ("x.fa", b"ACGT\n", "line 1"),
        ("x.fa", b">a\nACGT>b\nAC\n", "line 2"),
        ("x.fq", FASTQ[:-2].encode(), "line 9.*cut short"),
        ("x.csv", b"a,b\nx,y\n", "--column"),
        ("x.seqindex", b"mspp-seq", "is an index"),
        ("x.fa.bz2", b"not compressed", "Cannot read"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_sequences(write(tmp_path, name, content))


def test_a_compressed_file_that_is_cut_short_is_refused(tmp_path):
    path = write(tmp_path, "x.fa.gz", FASTA.encode())
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="whole"):
        read_sequences(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.pep", ">a\nMKV*\n", "--format fasta"),
        ("x.aln", "; aligned\n>a\n\nAC--GT\n", "--format fasta"),
        ("x.gb", "LOCUS       AB1     4 bp    DNA\nORIGIN\n        1 acgt\n//\n", "GenBank"),
        ("x.dat", "ID   A_HUMAN   Reviewed;   4 AA.\nSQ   SEQUENCE\n     MKVL\n//\n", "UniProt"),
        ("x.sam", "@HD\tVN:1.6\nr\t4\t*\t0\t0\t*\t*\t0\t0\tACGT\tIIII\n", "SAM"),
        ("x.fa", ">a\n  1 acgt acgt\n  9 ac\n", "number.*line 2"),
    ],
)
def test_annotation_is_never_taken_for_sequence(tmp_path, name, content, cause):
    path = write(tmp_path, name, content.encode())
    with pytest.raises(InputError, match=cause):
        read_sequences(path)
    assert read_sequences(path, format="text").items == [content[:-1]]


def test_a_folder_of_fasta_is_not_read_as_text(tmp_path):
    write(tmp_path, "genome.fa", FASTA.encode())
    with pytest.raises(InputError, match=r"genome\.fa starts like FASTA"):
        read_sequences(tmp_path)


def test_long_lines_are_read_whole(tmp_path):
    lines = ["a" * (2**20 - 1), "b" * 3_000_000, "c"]
    assert read_sequences(write(tmp_path, "x.txt", "\n".join(lines).encode())).items == lines


def huge_line(folder, name):
    """A small file that holds a line of 400 MB."""
    path = folder / name
    path.write_bytes(gzip.compress(b">a\n" * ("fa" in name)) + gzip.compress(b"A" * 10**6) * 400)
    return path


def test_a_huge_line_is_refused_before_it_is_held(tmp_path):
    path = huge_line(tmp_path, "x.txt.gz")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit of 32,000,000 characters"):
            read_sequences(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="needs the limits of Linux")
def test_a_file_beyond_the_memory_limit_is_refused_in_every_format(tmp_path):
    code = """
import resource, sys, pytest
from mspp_dask import InputError
from mspp_dask.sequences import read_sequences
resource.setrlimit(resource.RLIMIT_RSS, (400 * 10**6,) * 2)
for form in ("fasta", "fastq", "text", "binary"):
    with pytest.raises(InputError, match="more than 50,000,000 characters"):
        read_sequences(sys.argv[1], format=form)
"""
    command = [sys.executable, "-c", code, huge_line(tmp_path, "x.fa.gz")]
    subprocess.run(command, check=True, timeout=60)
