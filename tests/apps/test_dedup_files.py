"""Deduplication from files to files: `kept`, `against`, priorities in a column, and the page."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist

from mspp_dask import InputError, find_duplicates

FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "009", "010"],
        "note": ['=SUM(A1), "é"', "two\nlines", "2020-01-01", "-5"],
        "stars": [1, 2, 3, -4],
        "x": [0.5, 0.5, 7.25, 9.5],
        "y": [-1.5, -1.5, 3.5, 0.25],
    }
)
KEPT = FRAME.drop(index=0).reset_index(drop=True)
SAVERS = {
    ".parquet": lambda frame, path: frame.to_parquet(path, index=False),
    ".csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    ".xlsx": lambda frame, path: frame.assign(note=frame.note.str.lstrip("=")).to_excel(
        path, index=False
    ),
}
LOADERS = {
    ".parquet": pd.read_parquet,
    ".csv": lambda path: pd.read_csv(path, dtype={"id": str}),
    ".jsonl.gz": lambda path: pd.DataFrame(
        map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    ),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()


@pytest.mark.parametrize("source", [*SAVERS, "frame"])
def test_kept_rows_have_all_their_columns(source):
    data = FRAME if source == "frame" else "data"
    if source != "frame":
        SAVERS[source](FRAME[:3], f"data/a{source}")
        SAVERS[source](FRAME[3:].iloc[:, ::-1], f"data/b{source}")
    for suffix, load in LOADERS.items():
        find_duplicates(
            data, priorities="stars", skip_columns="note", kept=(path := Path(f"kept{suffix}"))
        )
        pd.testing.assert_frame_equal(load(path), KEPT, check_like=True)


def test_kept_rows_keep_types_and_spreadsheets_run_nothing():
    table = pa.table(
        {
            "text": ["=1+1", "b", "c"],
            "vector": pa.array([[1, 2], [1, 2], [3, None]], pa.list_(pa.float32())),
            "meta": [{"tags": ["a"]}, None, {"tags": []}],
            "raw": [b"\xff", b"", None],
            "day": pa.array([0, 1, 2], pa.date32()),
        }
    )
    Path("data/year=2020").mkdir()
    pq.write_table(table, "data/year=2020/a.parquet")
    for name in "k.parquet", "k.csv", "k.jsonl":
        find_duplicates("data", kept=name)
    written = pq.read_table("k.parquet")
    assert written.drop_columns("year").equals(table.take([0, 2]))
    first = pd.read_csv("k.csv", dtype=str).iloc[0].tolist()
    assert first == ["'=1+1", "[1.0, 2.0]", '{"tags": ["a"]}', "/w==", "1970-01-01", "2020"]
    assert json.loads(Path("k.jsonl").read_text().splitlines()[0])["text"] == "=1+1"


def test_kept_rows_of_an_array_and_of_a_table_with_a_total():
    np.savez("a.npz", x=[[1, 2, 3], [1, 2, 4], [5, 6, 7]], names=["a", "b", "c"])
    find_duplicates("a.npz", columns="0,1", kept="k.parquet")
    assert pq.read_table("k.parquet").to_pydict() == {
        "name": ["a", "c"],
        "vector": [[1, 2, 3], [5, 6, 7]],
    }
    Path("a.csv").write_text("A title\ngene,a,b\nx,1,2\n\n# a comment\ny,1,2\nz,NA,3\nTotal,2,7\n")
    find_duplicates("a.csv", kept="k.csv")
    assert Path("k.csv").read_text() == "gene,a,b\nx,1,2\nz,,3\n"


@pytest.mark.parametrize(
    ("data", "kept"),
    [
        ("data/a.csv", "data/a.csv"),
        ("data", "data/k.csv"),
        ("data/*.csv", "data/k.csv"),
        (["data/a.csv"], "link.csv"),
    ],
)
def test_kept_rows_never_replace_or_join_the_input(data, kept):
    FRAME.to_csv("data/a.csv")
    Path("link.csv").symlink_to("data/a.csv")
    for inputs in {"data": data}, {"data": FRAME, "against": data}:
        with pytest.raises(InputError, match="also an input"):
            find_duplicates(**inputs, kept=kept)


def test_against_drops_just_the_rows_near_the_second_set():
    random = np.random.default_rng(0)
    test = random.normal(size=(50, 6))
    train = np.vstack([random.normal(size=(200, 6)), test[:9] + 0.01, test[:2]])
    train[1] = train[0]
    distances = cdist(train, test)
    for threshold in None, 1.2:
        found = find_duplicates(train, against=test, threshold=threshold)
        keep = distances.min(axis=1) > (threshold or 0)
        assert found.keep.tolist() == keep.tolist()
        assert found.j.tolist() == np.where(keep, -1, distances.argmin(axis=1)).tolist()
        np.testing.assert_allclose(found.score[~keep], distances.min(axis=1)[~keep])
    with pytest.raises(InputError, match="no meaning"):
        find_duplicates(train, against=test, chains=True)


def test_against_needs_enough_shared_values():
    gaps = [1, 2, 3, 4, 5, 6, np.nan, np.nan, np.nan, np.nan]
    train, near = [np.arange(1.0, 11), [*gaps[:6], 50, 50, 50, 50]], np.arange(1.0, 11) + 0.01
    assert find_duplicates(train, against=[gaps, near], threshold=0.5).j.tolist() == [1, -1]


def test_priorities_in_a_column_are_no_values():
    frame = FRAME.assign(stars=[2**60, 2**60 + 1, 0, 0])
    assert find_duplicates(frame, priorities="stars").kept_i.tolist() == [1, 1, 2, 3]
    for column, message in ("note", "cannot give priorities"), ("starz", "Unknown label"):
        with pytest.raises(InputError, match=message):
            find_duplicates(FRAME, priorities=column)


@pytest.mark.parametrize("source", [".parquet", ".csv", ".jsonl", ".txt"])
def test_kept_texts(source):
    texts = ["a b c d e f", "g h i j k l", "a b c d e f", "m n o p q r"]
    frame, lines = FRAME[["id", "stars"]].assign(body=texts), source == ".txt"
    for name, rows in ("a", frame[:2]), ("b", frame[2:]):
        if lines:
            Path(f"data/{name}.txt").write_text("\n".join(rows.body))
        else:
            SAVERS[source](rows, f"data/{name}{source}")
    found = find_duplicates("data", text=lines or "body", threshold=0.8, kept="k.parquet")
    assert found.kept_file.tolist() == [name + source for name in "aaab"]
    wanted = frame.drop(index=2).reset_index(drop=True)
    wanted = pd.DataFrame({"text": wanted.body}) if lines else wanted
    pd.testing.assert_frame_equal(pd.read_parquet("k.parquet"), wanted)
