"""Zarr stores on a web server, which lists no folders."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import zarr
from numpy.testing import assert_array_equal

import mspp_dask as mspp
from mspp_dask.errors import InputError


class Files(SimpleHTTPRequestHandler):
    def list_directory(self, path):
        self.send_error(404)

    def log_message(self, *given):
        pass


@pytest.fixture
def site(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_our_store_with_its_names(values, site, tmp_path):
    mspp.write_store(tmp_path / "a.zarr", values, names=range(100))

    matrix = mspp.open_matrix(f"{site}/a.zarr")

    assert_array_equal(matrix.values[:], values)
    assert matrix.names[99] == "99"
    (tmp_path / "a.zarr" / "values" / "c.0.0").unlink()
    with pytest.raises(InputError, match=r"c\.0\.0 is lost"):
        matrix.values[:]
    (tmp_path / "a.zarr" / "names" / "c.0").unlink()
    with pytest.raises(InputError, match="damaged"):
        mspp.open_matrix(f"{site}/a.zarr")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_a_group_with_absent_chunks(version, values, site, tmp_path):
    values[20:40] = 0
    group = zarr.open_group(tmp_path / "a.zarr", zarr_format=version)
    group.create_array("counts", data=values, chunks=(10, 12))

    assert_array_equal(mspp.open_matrix(f"{site}/a.zarr", array="counts").values[:], values)
    with pytest.raises(InputError, match="--array"):
        mspp.open_matrix(f"{site}/a.zarr")
    zarr.consolidate_metadata(tmp_path / "a.zarr")
    assert_array_equal(mspp.open_matrix(f"{site}/a.zarr").values[:], values)
