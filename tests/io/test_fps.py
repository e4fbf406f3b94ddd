"""chemfp's FPS files, and packed bits in other files."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mspp_dask import InputError, find_pairs, open_matrix

HEADER = "#FPS1\n#num_bits=12\n#type=Toy/1\n"


@pytest.mark.parametrize("name", ["a.fps", "a.fps.gz"])
def test_bits_are_numbered_from_the_lowest_of_each_byte(tmp_path, name):
    text = (HEADER + "0108\tfirst one\textra\n\nC000\tsecond\n").replace("\n", "\r\n").encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)

    matrix = open_matrix(tmp_path / name)

    assert matrix.shape == (2, 12)
    assert list(matrix.names) == ["first one", "second"]
    assert np.argwhere(matrix.values[:]).tolist() == [[0, 0], [0, 11], [1, 6], [1, 7]]


@pytest.mark.parametrize(
    ("text", "shape"), [("0108\ta\n", (1, 16)), ("#FPS1\n01\ta\n", (1, 8)), (HEADER, (0, 12))]
)
def test_the_header_and_the_records_are_optional(tmp_path, text, shape):
    (tmp_path / "a.fps").write_text(text)

    assert open_matrix(tmp_path / "a.fps").shape == shape


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "0108\ta\n010800\tb\n", r"line 5 \(b\).*3 bytes"),
        ("0108\ta\n01\tb\n", r"line 2 \(b\).*16 bits take 2"),
        (HEADER + "0118\ta\n", r"\(a\).*beyond"),
        (HEADER + "01x8\ta\n", r"\(a\).*hexadecimal"),
        (HEADER + "0108\ta\n0108", "line 5.*no identifier"),
        ("#FPS1\n#num_bits=many\n", "num_bits=many"),
        ("#FPC1\n1,2\ta\n", "FPC1"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(tmp_path, text, message):
    (tmp_path / "a.fps").write_text(text)

    with pytest.raises(InputError, match=message):
        open_matrix(tmp_path / "a.fps")


def test_chebi(real_data):
    path = real_data("as_saved/chebi_rdmaccs.fps")
    lines = [line.split("\t") for line in path.read_text().splitlines() if line[0] != "#"]
    keys = [int(digits, 16) for digits, _ in lines[:300]]

    found = find_pairs(path, metric="tanimoto", threshold=0.7)

    wanted = {
        (i, j)
        for j, y in enumerate(keys)
        for i, x in enumerate(keys[:j])
        if x and y and 10 * (x & y).bit_count() >= 7 * (x | y).bit_count()
    }
    assert {pair[:2] for pair in found if pair[1] < len(keys)} == wanted


@pytest.mark.parametrize("name", ["a.npy", "a.parquet", "lists.parquet"])
def test_hashes_of_64_bits_keep_every_bit(tmp_path, name):
    hashes = np.array([2**64 - 1, 2**64 - 2, 2**63 + 1], np.uint64)
    frame = pd.DataFrame({"file": ["a", "b", "c"], "hash": hashes})
    np.save(tmp_path / "a.npy", hashes)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.assign(hash=list(hashes[:, None].view("u1"))).to_parquet(tmp_path / "lists.parquet")

    for data in tmp_path / name, frame:
        found = find_pairs(data, metric="hamming", packed=True)

        assert [pair[:3] for pair in found] == [(0, 1, 1), (0, 2, 62), (1, 2, 63)]


@pytest.mark.parametrize("cells", [[[1, 2], [3]], [[1, 2], None], [[1, 2], [3, None]], [1, None]])
def test_packed_rows_of_unequal_length_are_refused(cells):
    of = pa.list_(pa.uint8()) if cells[0] != 1 else pa.uint64()

    with pytest.raises(InputError, match="row 1 has missing bits"):
        find_pairs(pa.table({"bits": pa.array(cells, of)}), metric="hamming", packed=True)
