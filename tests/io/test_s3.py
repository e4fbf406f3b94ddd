"""Input and output on an S3 mock that listens on loopback."""

import io

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal

from mspp_dask.errors import InputError
from mspp_dask.io import appending, fingerprints
from mspp_dask.io.fingerprints import compare, fingerprint, with_rows
from mspp_dask.io.ingest import ingest
from mspp_dask.io.inputs import open_matrix
from mspp_dask.io.writers import check_output, write_table


@pytest.fixture(scope="module")
def s3_settings():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setitem(fsspec.config.conf, "s3", settings)
        patch.setattr(appending, "CHUNK_VALUES", 400)
        fsspec.filesystem("s3").mkdir("bucket")
        yield settings
    server.stop()


@pytest.fixture
def s3(s3_settings):
    return fsspec.filesystem("s3", use_listings_cache=False)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.csv.gz", "a.parquet", "a.zarr", "a.h5ad"])
def test_inputs(name, s3, values, tmp_path):
    import anndata

    frame, path = pd.DataFrame(values).add_prefix("c"), tmp_path / name
    {
        "a.npy": lambda: np.save(path, values),
        "a.npz": lambda: np.savez(path, values),
        "a.csv.gz": lambda: frame.to_csv(path),
        "a.parquet": lambda: frame.to_parquet(path),
        "a.zarr": lambda: zarr.create_array(path, data=values, chunks=(60, 7)),
        "a.h5ad": lambda: anndata.AnnData(values).write_h5ad(path),
    }[name]()
    s3.put(str(path), f"bucket/{name}", recursive=True)

    assert_array_equal(open_matrix(f"s3://bucket/{name}").blocks(70).compute(), values)


def test_plink(s3, tmp_path):
    from bed_reader import to_bed

    to_bed(tmp_path / "a.bed", genotypes := np.float32([[0, 1, 2], [2, np.nan, 0]]))
    s3.put(f"{tmp_path}/", "bucket/plink/", recursive=True)

    assert_array_equal(open_matrix("s3://bucket/plink/a.bed").values[:], genotypes.T)


def test_workers_read_a_store_that_was_ingested_over_another(s3, s3_settings, values, client):
    def configure(settings):
        import fsspec

        fsspec.config.conf["s3"] = settings

    client.run(configure, s3_settings)
    ingest(pd.DataFrame(np.ones((200, 12))).assign(name="x"), "s3://bucket/own/a.zarr")
    ingest(values, "s3://bucket/own/a.zarr")

    matrix = open_matrix("s3://bucket/own/a.zarr")

    assert_array_equal(client.compute(matrix.blocks(50)).result(), values)
    assert len(s3.find("bucket/own")) == 6  # Four chunks, and the metadata of array and group.
    s3.rm("bucket/own/a.zarr/values/c.1.0")
    for read in (lambda: matrix.values[:], lambda: open_matrix("s3://bucket/own/a.zarr")):
        with pytest.raises(InputError, match="lost"):
            read()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "zarr"])
def test_an_output_is_replaced_only_by_a_whole_one(suffix, s3):
    def interrupted():
        yield {"i": np.arange(1000)}
        raise KeyboardInterrupt

    check_output(url := f"s3://bucket/{suffix}/pairs.{suffix}")
    write_table([{"i": np.arange(3)}], url)
    files = s3.find(f"bucket/{suffix}")
    with pytest.raises(KeyboardInterrupt):
        write_table(interrupted(), url)

    if suffix == "zarr":
        found = zarr.open_group(url, mode="r")["i"][:]
    else:
        found = getattr(pd, f"read_{suffix}")(io.BytesIO(s3.cat(url)))["i"]
    assert list(found) == [0, 1, 2]
    assert s3.find(f"bucket/{suffix}") == files


def test_a_wrong_bucket_or_key_is_named(s3):
    with pytest.raises(InputError, match="Cannot write s3://absent"):
        check_output("s3://absent/pairs.csv")
    with pytest.raises(InputError, match="There is no s3://bucket/absent"):
        open_matrix("s3://bucket/absent.zarr")


def test_etags_tell_appended_from_changed(s3, values, monkeypatch):
    monkeypatch.setattr(fingerprints, "ALWAYS_HASHED", 0)
    array = zarr.create_array(url := "s3://bucket/grows.zarr", data=values, chunks=(40, 12))
    old = with_rows(fingerprint(url))

    assert compare(old, fingerprint(url)).kind == "unchanged"
    array.append(values[:5])
    assert compare(old, fingerprint(url)).kind == "appended"
    array[0, 0] = 1
    assert compare(old, fingerprint(url)).kind == "changed"
