""".fvecs, .ivecs and .bvecs: each vector is its length as an int32, followed by its numbers."""

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.files import locate, read_range, suffixes
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import Source

DTYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}


def read_vecs(path: str, options: ReadSettings) -> Matrix:
    (system, inner), (suffix, compression) = locate(path), suffixes(path)
    if compression:
        raise InputError(f"{path} is compressed, so it cannot be read by rows. Decompress it.")
    width = int.from_bytes(read_range(path, 0, 4), "little", signed=True)
    dtype = np.dtype(DTYPES[suffix])
    rows, rest = divmod(system.size(inner), 4 + max(0, width) * dtype.itemsize)
    if width <= 0 or rest:
        raise InputError(
            f"{path} is not a whole number of vectors of the first one's length, {width:,}. "
            "Check that it is whole, and that its vectors have one length."
        )
    return Matrix(_Vectors(path, (rows, width), dtype))


class _Vectors(Source):
    def __init__(self, path: str, shape: tuple[int, int], dtype: np.dtype) -> None:
        self.path, self.shape, self.dtype, self.chunksize = path, shape, dtype, (1, shape[1])

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        record = np.dtype([("length", "<i4"), ("values", self.dtype, (self.shape[1],))])
        content = read_range(self.path, rows.start * record.itemsize, rows.stop * record.itemsize)
        vectors = np.frombuffer(content, record)
        if (odd := np.flatnonzero(vectors["length"] != self.shape[1])).size:
            raise InputError(
                f"In {self.path}, row {rows.start + odd[0]} has a vector of "
                f"{vectors['length'][odd[0]]} numbers, where others have {self.shape[1]}. "
                "Give vectors of one length."
            )
        return vectors["values"][:, columns].copy()
