"""Matrix Market files and SciPy's .npz are read as their headers say, or refused."""

import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mspp_dask as mspp
from mspp_dask.errors import InputError

BANNER = "%%MatrixMarket matrix "


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate real symmetric\n% note\n\n2 2 2\n1 1 1e1\n2 1 3\n", [[10, 3], [3, 0]]),
        ("coordinate integer skew-symmetric\r\n2 2 1\r\n2 1 3\r\n", [[0, -3], [3, 0]]),
        ("coordinate pattern general\n2 2 1\n1 2", [[0, 1], [0, 0]]),
        ("coordinate real general\n1 2 3\n1 1 1\n1 1 2\n1 2 NaN\n", [[3, np.nan]]),
        ("array real general\n2 2\n1\n2\n3\n4\n", [[1, 3], [2, 4]]),
        ("array real symmetric\n2 2\n1\n2\n3\n", [[1, 2], [2, 3]]),
        ("array real skew-symmetric\n2 2\n1\n", [[0, -1], [1, 0]]),
    ],
)
def test_matrix_market(text, expected, text_file):
    content = (BANNER + text).encode()

    for path in (text_file(content, "a.mtx"), text_file(gzip.compress(content), "a.mtx.gz")):
        assert_array_equal(mspp.open_matrix(path).values[:], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate integer general\n2 2 1\n1 1 1e+05\n", "'e' among its integer"),
        ("coordinate integer general\n2 2 1\n1 1 2.7\n", r"'\.' among its integer"),
        ("coordinate real general\n2 2 1\n1 1 2,7\n", "',' among its real"),
        ("coordinate real general\n2 2 1\n1 1 1.5D+02\n", "'D' among its real"),
        ("coordinate real general\n2 2 1\n1 1 2 7\n", "calls for 3 numbers, but 4"),
        ("coordinate pattern general\n2 2 1\n1 1 5\n", "calls for 2 numbers, but 3"),
        ("array real symmetric\n2 2\n1\n2\n", "calls for 3 numbers, but 2"),
        ("coordinate real symmetric\n2 2 2\n1 2 3\n2 1 3\n", "an entry twice"),
        ("coordinate pattern general\n2 2 2\n1 1\n1 1\n", "an entry twice"),
        ("coordinate real symmetric\n2 3 1\n2 1 3\n", "not square"),
        ("coordinate complex hermitian\n2 2 1\n2 1 3 1\n", "complex"),
    ],
)
def test_a_body_that_contradicts_its_header_is_refused(text, message, text_file):
    with pytest.raises(InputError, match=message):
        mspp.open_matrix(text_file(BANNER + text, "a.mtx"))


def test_indices_beyond_the_shape_are_refused(tmp_path):
    parts = {"data": [1.0], "indices": [7], "indptr": [0, 1, 1], "shape": [2, 2]}
    np.savez(tmp_path / "a.npz", format="csr", **parts)

    with pytest.raises(InputError, match=r"a\.npz"):
        mspp.open_matrix(tmp_path / "a.npz")


def test_the_indices_of_another_sparse_layout_are_not_the_matrix(tmp_path):
    np.savez(tmp_path / "a.npz", data=[1.0, 2], coords=[[0, 1], [1, 0]], shape=[2, 2], fill_value=0)

    with pytest.raises(InputError, match="save_npz"):
        mspp.open_matrix(tmp_path / "a.npz")


CAPPED = """
import resource, sys
import scipy.io, scipy.sparse
import mspp_dask as mspp
from mspp_dask.errors import InputError
open_matrix = mspp.open_matrix
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
for path in sys.argv[1:]:
    try:
        open_matrix(path)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_false_claims_are_refused_before_memory_is_taken(text_file, tmp_path):
    claims = {
        "coordinate real general\n3000000000 3 1\n1 1 1\n": "limit is 2,147,483,647",
        "coordinate real general\n2000000000 3 1\n1 1 1\n": "stores only 1 values",
        "coordinate real general\n3 2000000000 1\n1 1 1\n": "stores only 1 values",
        "coordinate real general\n9 9 3000000000\n1 1 1\n": "but 3 follow",
        "array real general\n100000 100000\n1\n": "but 1 follow",
    }
    paths = [text_file(BANNER + text, f"{k}.mtx") for k, text in enumerate(claims)]
    for rows in (3 * 10**9, 2 * 10**9):
        paths.append(tmp_path / f"{rows}.npz")
        np.savez(paths[-1], format="coo", shape=[rows, 3], data=[1.0], row=[0], col=[0])
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    )
    np.savez(path := tmp_path / "count.npz", format="coo", shape=[3, 3], row=[0], col=[0])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("data.npy", header.getvalue())

    command = [sys.executable, "-c", CAPPED, *paths, path]
    lines = subprocess.check_output(command, text=True, timeout=30).splitlines()

    expected = [*claims.values(), "limit is 2,147,483,647", "stores only", "cut short"]
    for line, message in zip(lines, expected, strict=True):
        assert message in line
