"""Folders, globs and lists of files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

from mspp_dask import InputChanged, InputError, find_duplicates, find_pairs, open_matrix
from mspp_dask.io.shards import includes

VALUES = np.random.default_rng(0).normal(size=(40, 3)).round(3)
FRAME = pd.DataFrame(VALUES, columns=list("xyz")).assign(
    word=[f"w{k}" for k in range(40)], kind="k"
)
TABLES = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False),
    ".parquet": lambda frame, path: frame.to_parquet(path, index=False),
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    ".feather": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
}
ARRAYS = {
    ".npy": lambda frame, path: np.save(path, frame.select_dtypes(float)),
    ".npz": lambda frame, path: sparse.save_npz(path, sparse.csr_array(frame.select_dtypes(float))),
    ".zarr": lambda frame, path: zarr.save(path, frame.select_dtypes(float).to_numpy()),
}
SAVERS = TABLES | ARRAYS


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()


@pytest.mark.parametrize("suffix", SAVERS)
def test_a_folder_a_glob_and_a_list_give_the_whole(suffix):
    SAVERS[suffix](FRAME[:25], f"data/a{suffix}")
    SAVERS[suffix](FRAME[25:].iloc[:, :: -1 if suffix in TABLES else 1], f"data/b{suffix}")
    Path("data/_SUCCESS").touch()
    Path("data/notes.txt").write_text("Made on Monday.")
    for data in (
        "data",
        f"data/*{suffix}",
        f"**/?{suffix}",
        [f"data/a{suffix}", Path(f"data/b{suffix}")],
    ):
        matrix = open_matrix(data)
        np.testing.assert_array_equal(matrix.values[:], VALUES)
        np.testing.assert_array_equal(matrix.values[20:30], VALUES[20:30])
        assert matrix.shards.starts == (0, 25, 40)
        assert suffix in ARRAYS or list(matrix.names) == list(FRAME.word)
    reversed_list = open_matrix(
        [f"data/b{suffix}", f"data/a{suffix}"], columns="y" if suffix in TABLES else 1
    )
    np.testing.assert_array_equal(reversed_list.values[:][:15, 0], VALUES[25:, 1])


@pytest.mark.parametrize("suffix", SAVERS)
@pytest.mark.parametrize("other", [FRAME.drop(columns="z"), FRAME.assign(more=0.5)])
def test_a_shard_that_disagrees_is_named(suffix, other):
    SAVERS[suffix](FRAME, f"data/a{suffix}")
    SAVERS[suffix](other, f"data/b{suffix}")
    with pytest.raises(InputError, match=f"b{suffix} has"):
        open_matrix("data")


def test_tables_say_where_each_point_is():
    np.save("data/a.npy", VALUES[:25])
    np.save("data/b.npy", np.vstack([VALUES[25:], VALUES[3]]))
    pair = find_pairs("data", top=1).to_frame().iloc[0, 3:].to_dict()
    assert pair == {"file_i": "a.npy", "file_j": "b.npy", "row_i": 3, "row_j": 15}
    pair = find_pairs(VALUES[26:27], against="data/*", top=1).to_frame().iloc[0, 3:].to_dict()
    assert pair == {"file_j": "b.npy", "row_j": 1}
    last = find_duplicates("data").to_frame().iloc[-1, 5:].to_dict()
    assert last == {"file": "b.npy", "kept_file": "a.npy", "row": 15, "kept_row": 3}


def test_a_shard_with_longer_vectors_is_named():
    for name, width in ("a", 2), ("b", 3):
        pd.DataFrame({"v": list(np.ones((1200, width)))}).to_parquet(f"data/{name}.parquet")
    with pytest.raises(InputError, match=r"b\.parquet, row 0 has a vector of 3"):
        open_matrix("data").values[:]


@pytest.mark.parametrize(
    "names",
    [
        ("train-00000-of-00001.parquet", "test-00000-of-00001.parquet"),
        ("train/0.csv", "validation/0.csv"),
        ("x_train.npy", "x_test.npy"),
        ("split=train/0.parquet", "split=other/0.parquet"),
    ],
)
def test_a_folder_of_splits_is_refused_until_one_is_chosen(names):
    for name, rows in zip(names, (FRAME[:25], FRAME[25:]), strict=True):
        Path("data", name).parent.mkdir(exist_ok=True)
        SAVERS[Path(name).suffix](rows, f"data/{name}")
    with pytest.raises(InputError, match="several splits"):
        open_matrix("data")
    assert open_matrix("data", array="train").shape == (25, 3)
    assert open_matrix("data/**/*").shape == (40, 3)


def test_odd_lists_and_patterns():
    np.save("data/a[1].npy", VALUES)
    FRAME.to_csv("data/b.csv")
    assert open_matrix("data/a[1].npy").shards is None
    refused = {
        "several formats": "data",
        "no file that matches": "data/*.parquet",
        "There is no .*c.npy": ["data/a[1].npy", "data/c.npy"],
        "twice": ["data/b.csv", "data/*.csv"],
    }
    for message, data in refused.items():
        with pytest.raises(InputError, match=message):
            open_matrix(data)


@pytest.mark.parametrize("data", ["data/*.npy", ["data/a.npy", "data/[b-z].npy"]])
def test_changes_and_outputs_are_seen_through_a_pattern(data):
    np.save("data/a.npy", VALUES)
    np.save("data/b.npy", VALUES)
    snapshot = open_matrix(data).snapshot
    Path("data/out.csv").touch()
    snapshot.check()
    assert [includes(data, f"data/{x}") for x in ("a.npy", "c.npy", "out.csv")] == [
        True,
        True,
        False,
    ]
    for name in "a", "c":
        snapshot = open_matrix(data).snapshot
        np.save(f"data/{name}.npy", VALUES)
        with pytest.raises(InputChanged):
            snapshot.check()
