"""safetensors, whose rows workers read for themselves. bfloat16 is widened to float32."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.files import local_path, need
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.objects import check_numbers, choose_array
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import Source

DTYPES = {"BOOL": "?", "BF16": "f4", "F16": "f2", "F32": "f4", "F64": "f8", "C64": "c8"} | {
    f"{kind}{8 * size}": f"{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}
# What quantisers call the tensors that turn stored integers back into values.
_SCALES = re.compile(r"(?i)scale|absmax|zero_?point|qzeros|quant_|SCB$")


def read_safetensors(path: str, options: ReadSettings) -> Matrix:
    with _open(path, token := uuid4().hex) as file:
        tensors = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        shapes = {name: tuple(each.get_shape()) for name, each in tensors.items()}
        name = choose_array(shapes, path, options)
        stored = tensors[name].get_dtype()
    scales = [other for other in shapes if other != name and _SCALES.search(other)]
    if stored not in DTYPES or (scales and np.dtype(DTYPES[stored]).kind != "f"):
        raise InputError(
            f"In {path}, {name!r} is quantised as {stored}, so its stored numbers are not its "
            "values. Dequantise it with the library that wrote it, and save it as floats."
        )
    notes = (f"Read the tensor {name!r}.",) * (len(shapes) > 1)
    values = _TensorRows(path, token, name, shapes[name], np.dtype(DTYPES[stored]))
    return Matrix(values, notes=notes, flat=len(shapes[name]) == 1)


class _TensorRows(Source):
    def __init__(self, path: str, token: str, name: str, shape: Any, dtype: np.dtype) -> None:
        self.path, self.name, self.shape, self.dtype = path, name, shape, dtype
        self.token = token
        check_numbers(self, path)
        self.shape = shape[0], (*shape, 1)[1]

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        with _open(self.path, self.token) as file:
            block = file.get_slice(self.name)[int(rows.start) : int(rows.stop)]
        return block.reshape(-1, self.shape[1])[:, columns].astype(self.dtype)


@contextmanager
def _open(path: str, token: str) -> Iterator[Any]:
    need("ml_dtypes", "safetensors")  # Importing it teaches NumPy bfloat16.
    with need("safetensors", "safetensors").safe_open(local_path(path, token), "numpy") as file:
        yield file
