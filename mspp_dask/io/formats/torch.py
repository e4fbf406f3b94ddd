"""PyTorch's tensors, on any device."""

from typing import Any

from mspp_dask.errors import InputError
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.objects import from_array
from mspp_dask.io.options import ReadSettings

SOURCE = "a tensor"


def from_tensor(tensor: Any, options: ReadSettings) -> Matrix:
    """Read a tensor's values. One in ordinary memory, of a type that NumPy has, is not copied."""
    import torch

    if tensor.is_nested or tensor.is_meta:
        raise InputError(
            f"Cannot use {SOURCE} that is nested or has no data. Give one with a point in each row."
        )
    if isinstance(tensor, torch.masked.MaskedTensor):
        tensor = tensor.get_data().double().masked_fill(~tensor.get_mask(), torch.nan)
    tensor = tensor.detach().cpu()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64):
        tensor = tensor.float()  # It holds bfloat16 and the 8-bit floats exactly.
    if tensor.layout == torch.strided:
        return from_array(tensor.numpy(force=True), SOURCE)
    entries = tensor.to_sparse_coo().coalesce()
    if entries.dense_dim() or entries.ndim != 2:
        return from_tensor(entries.to_dense(), options)
    from scipy.sparse import coo_array

    values = entries.values().float() if entries.dtype == torch.float16 else entries.values()
    places = tuple(entries.indices().numpy())
    return from_array(coo_array((values.numpy(), places), tuple(entries.shape)), SOURCE)
