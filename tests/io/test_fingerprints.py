import json
import os

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from mspp_dask.io import chunks, fingerprints
from mspp_dask.io.fingerprints import compare, fingerprint, with_checksums, with_rows
from mspp_dask.io.options import ReadSettings


@pytest.fixture(scope="module", autouse=True)
def as_if_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fingerprints, "ALWAYS_HASHED", 0)
        patch.setattr(fingerprints, "SMALL_BYTES", 0)
        yield


def stored(path, options=None):
    return json.loads(json.dumps(with_rows(with_checksums(fingerprint(path, options)))))


def since(old, options=None):
    change = compare(old, stored(old["path"], options))
    return change.kind, change.rows


@given(
    layout=st.sampled_from([{"chunks": (8, 3)}, {"chunks": (2, 2), "shards": (8, 4)}]),
    rows=st.sampled_from([5, 16, 21]),
    added=st.sampled_from([0, 1, 11]),
    edited=st.none() | st.integers(0, 20),
    value=st.sampled_from([0, 2]),
    transposed=st.booleans(),
)
def test_a_store_is_judged_rightly(
    tmp_path_factory, layout, rows, added, edited, value, transposed
):
    path, way = tmp_path_factory.mktemp("store"), -1 if transposed else 1
    options = ReadSettings(points="columns" if transposed else None)
    layout = {key: shape[::way] for key, shape in layout.items()}
    array = zarr.create_array(path, data=np.ones((rows, 4)[::way]), **layout)
    old = stored(path, options)

    if added:
        array.append(np.ones((added, 4)[::way]), axis=transposed)
    if edited is not None:
        array[(edited % rows, 3)[::way]] = value

    expected = ("appended" if added else "unchanged", rows) if edited is None else ("changed", 0)
    assert since(old, options) == expected


def test_only_the_last_chunk_of_a_store_is_read(values, tmp_path, monkeypatch):
    array = zarr.create_array(tmp_path, data=values, chunks=(16, 12))
    read, decode = set(), chunks.Chunks._decode
    monkeypatch.setattr(
        chunks.Chunks, "_decode", lambda *given: (read.add(given[-1]), decode(*given))
    )
    old = stored(tmp_path)
    array.append(values[:1])

    assert since(old) == ("appended", 100)
    assert read == {"c/6/0"}


@pytest.mark.parametrize("fault", ["lost", "same size and time", "fill value", "shrunk"])
def test_quiet_changes_to_a_store_are_seen(fault, values, tmp_path):
    values[:10] = 0
    array = zarr.create_array(tmp_path, data=values, chunks=(10, 12), compressors=None)
    old, chunk, metadata = stored(tmp_path), tmp_path / "c/3/0", tmp_path / "zarr.json"
    before = chunk.stat()

    if fault == "lost":
        chunk.unlink()
    elif fault == "fill value":
        metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"fill_value": 1}))
    elif fault == "shrunk":
        array.resize((95, 12))
    else:
        chunk.write_bytes(bytes(before.st_size))
        os.utime(chunk, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert since(old) == ("changed", 0)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x,1,2\ny,3,4", ("unchanged", 2)),
        ("x,1,2\ny,3,4\nz,5,6\n", ("appended", 2)),
        ("x,1,2\ny,3,45\nz,5,6\n", ("changed", 0)),
        ("x,1,2\nw,3,4\nz,5,6\n", ("changed", 0)),
        ("z,5,6\nx,1,2\ny,3,4\n", ("changed", 0)),
    ],
)
def test_text_is_judged_by_its_rows(content, expected, text_file):
    old = stored(text_file("name,a,b\nx,1,2\ny,3,4"))
    text_file(f"name,a,b\n{content}")

    assert since(old) == expected


@pytest.mark.parametrize("name", ["part-10", "part-9"])
def test_a_new_parquet_part_is_appended_wherever_it_sorts(name, values, tmp_path):
    pd.DataFrame(values, columns=list("abcdefghijkl")).to_parquet(tmp_path / "part-2.parquet")
    old = stored(tmp_path)
    pd.DataFrame(-values, columns=list("abcdefghijkl")).to_parquet(tmp_path / f"{name}.parquet")

    assert since(old)[0] == "appended"


def test_any_file_has_a_fingerprint_and_plink_counts_all_three(text_file, monkeypatch):
    monkeypatch.setattr(fingerprints, "SMALL_BYTES", 100)
    paths = [text_file("words", f"a.{suffix}") for suffix in ("bed", "bim", "fam")]
    old = fingerprint(paths[0])

    paths[0].write_text("words")
    assert compare(old, fingerprint(paths[0])).kind == "unchanged"
    assert compare(old, fingerprint(paths[0], ReadSettings(points="columns"))).kind == "changed"
    paths[1].write_text("wordz")
    assert compare(old, fingerprint(paths[0])).kind == "changed"
