"""The files and objects that hold embeddings and records."""

import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather

from mspp_dask import InputError, open_matrix

VECTORS = np.random.default_rng(0).normal(size=(30, 6)).astype(np.float32)
IDS = [f"{k:03}" for k in range(30)]
TABLE = pa.table({"id": IDS, "stars": np.arange(30) % 5, "embedding": list(VECTORS)})


def read(data, **options):
    matrix = open_matrix(data, **options)
    values = pickle.loads(pickle.dumps(matrix.values))
    np.testing.assert_array_equal(values[7:23], np.asarray(values[:])[7:23])
    return np.asarray(values[:]), None if matrix.names is None else list(matrix.names)


def check(data, values=VECTORS, names=IDS, **options):
    found, found_names = read(data, **options)
    np.testing.assert_array_equal(found, values)
    assert found_names == names


def write_stream(path, compression=None):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(str(path), TABLE.schema, options=options) as writer:
        writer.write_table(TABLE, 4)


def write_lines(path, rows=None, end="\n", start=""):
    lines = map(json.dumps, TABLE.to_pylist() if rows is None else rows)
    path.write_bytes((start + end.join(lines)).encode())


SAVERS = {
    "a.jsonl": write_lines,
    "windows.ndjson": lambda path: write_lines(path, end="\r\n\r\n", start="\ufeff"),
    "a.feather": lambda path: feather.write_feather(TABLE, path, chunksize=8),
    "a.arrow": write_stream,
    "zstd.arrow": lambda path: write_stream(path, "zstd"),
}


@pytest.mark.parametrize("name", SAVERS)
def test_tables_of_records(name, tmp_path):
    SAVERS[name](tmp_path / name)
    check(tmp_path / name)
    assert list(open_matrix(tmp_path / name).labels["stars"])[:2] == ["0", "1"]


def test_json_keeps_dates_and_long_numbers_as_written(tmp_path):
    rows = [{"id": 2**64 - k, "day": "2020-01-01", "v": [k, 0.5]} for k in (1, 2)]
    write_lines(path := tmp_path / "a.jsonl", [*rows, {"id": 3}])
    matrix = open_matrix(path)
    assert list(matrix.names) == [str(2**64 - 1), str(2**64 - 2), "3"]
    assert list(matrix.labels["day"]) == ["2020-01-01", "2020-01-01", ""]
    assert np.isnan(matrix.values[2]).all()
    write_lines(path, [{"id": 'a "NaN"', "v": [np.nan, 1]}, {"id": "NaN", "v": [2, 3]}])
    check(path, [[np.nan, 1], [2, 3]], ['a "NaN"', "NaN"])
    write_lines(path, VECTORS.tolist())
    check(path, names=None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"v": [1, 2]}\n\n{"v": [1,', "truncated"),
        ('{"v": [1, 2]}\n\n{"v": "x"}\n', "line 3"),
        ('[{"v": [1, 2]}, {"v": [3, 4]}]', "one whole object on each line"),
        ('{"v": [1, 2]}\n{"v": [1, 2, 3]}\n', "one length"),
        ("\n", "is empty"),
    ],
)
def test_faulty_json_is_refused(text_file, text, message):
    with pytest.raises(InputError, match=message):
        open_matrix(text_file(text, "a.jsonl"))


def test_hugging_face_datasets(tmp_path):
    datasets = pytest.importorskip("datasets")
    dataset, order = datasets.Dataset(TABLE), [5, 2, 29, 2]
    chosen = VECTORS[order], [IDS[k] for k in order]
    check(dataset.with_format("numpy"))
    check(dataset.select(order), *chosen)
    check(dataset.select(range(3, 9)), VECTORS[3:9], IDS[3:9])
    check(dataset.to_iterable_dataset())
    with pytest.raises(InputError, match="transform"):
        open_matrix(dataset.with_transform(lambda batch: batch))

    splits = datasets.DatasetDict(train=dataset, holdout=dataset.select(order))
    splits.save_to_disk(tmp_path / "both", num_shards={"train": 3, "holdout": 1})
    for data in splits, tmp_path / "both":
        with pytest.raises(InputError, match="several splits: train, holdout"):
            open_matrix(data)
        check(data, *chosen, array="holdout")
    write_stream((train := tmp_path / "both/train") / "cache-0123.arrow")  # As `map` leaves it.
    check(train)

    indices = pa.table({"indices": pa.array(order, pa.uint64())})
    with pa.ipc.new_stream(str(train / "indices.arrow"), indices.schema) as writer:
        writer.write_table(indices)
    state = json.loads((train / "state.json").read_text())
    state["_indices_data_files"] = [{"filename": "indices.arrow"}]
    (train / "state.json").write_text(json.dumps(state))
    check(train, *chosen)


def test_polars_frames():
    polars = pytest.importorskip("polars")
    frame = polars.from_arrow(TABLE)
    check(frame)
    check(frame.lazy().reverse(), VECTORS[::-1], IDS[::-1])
    assert open_matrix(frame.lazy().select("stars").head(0)).shape == (0, 1)


@pytest.mark.parametrize("on_cluster", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_dask_frame_is_never_joined_by_dask(on_cluster, request, monkeypatch):
    import dask.dataframe as dd

    frame = pd.DataFrame(VECTORS, pd.Index(IDS, name="id"), list("abcdef"))
    lazy = dd.from_pandas(frame, npartitions=4)
    monkeypatch.setattr(dd.DataFrame, "compute", None)
    if on_cluster:
        with request.getfixturevalue("client").as_current():
            return check(lazy)
    check(lazy[lazy.a > 0], VECTORS[VECTORS[:, 0] > 0], list(frame.index[frame.a > 0]))
    check(dd.from_pandas(pd.DataFrame(VECTORS), npartitions=3), names=None)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(VECTORS, requires_grad=True)
    check(tensor, names=None)
    check(tensor.bfloat16(), tensor.bfloat16().float().detach().numpy(), None)
    check(tensor.detach().to_sparse_csr(), names=None)
    quantised = torch.quantize_per_tensor(tensor.detach(), 0.25, 3, torch.qint8)
    check(quantised, np.round(VECTORS * 4) / 4, None)
    masked = torch.masked.masked_tensor(tensor.detach(), tensor > 0)
    check(masked, np.where(VECTORS > 0, VECTORS, np.nan), None)


def test_safetensors(tmp_path):
    save = pytest.importorskip("safetensors.numpy").save_file
    halves = VECTORS.astype(pytest.importorskip("ml_dtypes").bfloat16)
    save({"e": halves, "bias": VECTORS[0]}, path := tmp_path / "a.safetensors")
    check(path, halves.astype(np.float32), None)
    save({"e": VECTORS, "q": VECTORS.astype(np.int8), "q_scale": VECTORS[0]}, path)
    check(path, names=None, array="e")
    for array, message in (None, "several arrays"), ("q", "quantised"):
        with pytest.raises(InputError, match=message):
            open_matrix(path, array=array)


def test_hdf5(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("g/train", data=VECTORS, chunks=(8, 2), compression="gzip")
        file["g/names"] = IDS
        file["matlab"] = VECTORS.T
        file["matlab"].attrs["MATLAB_class"] = "single"
        file["packed"] = np.array([[1, -9], [3, 4]], np.int16)
        file["packed"].attrs.update(scale_factor=0.5, _FillValue=np.int16(-9))
        file.create_dataset("unwritten", (4, 2), "f4", chunks=(2, 2))
        file.create_dataset("enum", (2, 2), h5py.enum_dtype({"a": 0}))
        file.create_virtual_dataset("virtual", h5py.VirtualLayout((2, 2), "f4"))
        file["sparse/data"], file["sparse/indptr"] = [1.0], [0, 1]
        file["frame/block0_values"] = VECTORS
        file["frame"].attrs["pandas_type"] = "frame"
    check(path, array="/g/train")
    check(path, names=None, array="matlab")
    check(path, [[0.5, np.nan], [1.5, 2]], None, array="packed")
    assert "2 chunks were never written" in open_matrix(path, array="unwritten").notes[1]
    refused = {None: "several arrays", "enum": "enumeration", "virtual": "other files"}
    for array, message in (
        refused | {"sparse/data": "sparse", "frame/block0_values": "pandas"}
    ).items():
        with pytest.raises(InputError, match=message):
            open_matrix(path, array=array)


def test_fvecs(text_file):
    rows = np.column_stack([np.full(30, 6, np.int32), VECTORS.view(np.int32)])
    check(text_file(rows.tobytes(), "a.fvecs"), names=None)
    with pytest.raises(InputError, match="whole number of vectors"):
        open_matrix(text_file(rows.tobytes()[:-4], "a.fvecs"))
    rows[9, 0] = 13
    with pytest.raises(InputError, match="row 9 has a vector of 13"):
        read(text_file(rows.tobytes(), "a.fvecs"))


@pytest.mark.parametrize(
    ("name", "counts"), [("a.vec", "30 6\n"), ("a.txt", "30 6\n"), ("a.txt", "")]
)
def test_word_vectors(text_file, name, counts):
    words = [",", '"', "#", "NA", "1990", ". . .", "a\xa0b", "total", "x\x85", *IDS[9:]]
    lines = [
        f"{word} {' '.join(map(str, row))} \n"
        for word, row in zip(words, VECTORS.tolist(), strict=True)
    ]
    check(text_file(counts + "".join(lines), name), names=words)
    with pytest.raises(InputError, match="declares 30 words" if counts else "line 30 has 7"):
        open_matrix(text_file(counts + "".join(lines[:-1]) + f"x{' 0.5' * 7}" * (not counts), name))
