import resource
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mspp_dask.errors import InputError
from mspp_dask.io.stores import write_store
from mspp_dask.io.writers import check_output, write_table

SUFFIXES = ["csv", "tsv", "csv.gz", "parquet", "zarr"]
NAMES = ["=1+1", "+a", "-a", "@a", "\t=a", 'a,"b"\n', "é", "NA"]


def read(path):
    if path.suffix == ".zarr":
        return {name: array[:] for name, array in zarr.open_group(path, mode="r").arrays()}
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    separator = "\t" if path.suffix == ".tsv" else ","
    return pd.read_csv(path, sep=separator, float_precision="round_trip", keep_default_na=False)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_batches_come_back_with_names_inert_only_in_text(suffix, tmp_path):
    table = {"i": np.arange(8), "score": np.arange(-4, 4) / 7, "name": np.array(NAMES, object)}
    table["kept"] = table["i"] % 3 == 0
    spans = [slice(0, 0), slice(0, 2), slice(2, 8)]
    path = tmp_path / f"pairs.{suffix}"

    rows = write_table(({key: table[key][span] for key in table} for span in spans), path)

    found = read(path)
    assert rows == 8
    assert_array_equal(found["i"], table["i"])
    assert_array_equal(found["score"], table["score"])
    assert_array_equal(found["kept"], table["kept"], strict=True)
    inert = ["'" + name for name in NAMES[:5]] + NAMES[5:]
    assert list(found["name"]) == (inert if "sv" in suffix else NAMES)


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_floats_round_trip_exactly(tmp_path_factory, scores):
    write_table([{"score": np.array(scores)}], path := tmp_path_factory.getbasetemp() / "a.csv")

    assert list(map(float, path.read_text().split()[1:])) == scores


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_empty_table_keeps_its_columns(suffix, tmp_path):
    write_table(
        [{"i": np.arange(0), "name": np.array([], object)}], path := tmp_path / f"a.{suffix}"
    )

    assert {name: len(read(path)[name]) for name in read(path)} == {"i": 0, "name": 0}


def test_no_path_is_standard_output(capfd):
    write_table([{"i": np.array([1]), "=x": np.array([0.5]), "name": np.array(["a"])}], None)

    assert capfd.readouterr().out == "i,'=x,name\n1,0.5,a\n"


@contextmanager
def little_space():
    """Writes past 10 kB fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_earlier_output(suffix, tmp_path):
    write_table([{"score": np.ones(3)}], path := tmp_path / f"a.{suffix}")
    large = {"score": np.random.default_rng(0).random(50_000)}

    def interrupted():
        yield large
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(interrupted(), path)
    with pytest.raises(InputError, match=r"Cannot write .*free space"), little_space():
        write_table([large], path)

    assert list(read(path)["score"]) == [1, 1, 1]
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_and_the_permissions_survive(tmp_path):
    (real := tmp_path / "real.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(real)

    write_table([{"i": np.arange(1)}], link)

    assert (real.read_text(), real.stat().st_mode & 0o777) == ("i\n0\n", 0o600)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.xlsx", "no output format"),
        ("absent/a.csv", "no folder"),
        ("folder.csv", "is a folder"),
        ("input.csv", "also an input"),
        ("matrix.zarr", "not a table"),
    ],
)
def test_a_bad_output_is_refused_beforehand(name, message, tmp_path):
    (tmp_path / "folder.csv").mkdir()
    write_store(tmp_path / "matrix.zarr", np.eye(2))

    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name, inputs=[tmp_path / "input.csv"])
