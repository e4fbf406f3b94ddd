"""Chooses whether the blocks of a sparse matrix are read as CSR arrays or as dense ones."""

from dataclasses import replace
from operator import methodcaller
from typing import Any

import numpy as np

from mspp_dask.io.matrix import Matrix
from mspp_dask.io.sources import BLOCK_VALUES, CsrBlocks, Sparse, cut
from mspp_dask.io.threads import in_threads

SORTED_VALUES = 2**18  # In a block that one thread sorts.


def sparse_rows(matrix: Matrix) -> Matrix:
    """Return a matrix whose blocks are CSR arrays, if it is sparse at all."""
    values: Any = matrix.values
    if matrix.has_sparse_blocks or not matrix.is_sparse:
        return matrix
    return replace(matrix, values=CsrBlocks(values))


def dense_rows(matrix: Matrix) -> Matrix:
    """Undo `sparse_rows`."""
    values: Any = matrix.values
    if not matrix.has_sparse_blocks:
        return matrix
    if isinstance(values, CsrBlocks):
        return replace(matrix, values=values.source)
    blocks = matrix.blocks(max(1, BLOCK_VALUES // max(1, matrix.shape[1])))
    meta = np.empty((0, 0), values.dtype)
    return matrix.with_values(blocks.map_blocks(methodcaller("toarray"), meta=meta))


def with_sorted_indices(matrix: Matrix) -> Matrix:
    """Replace a SciPy matrix in memory by a canonical copy, if its indices do not ascend."""
    from scipy.sparse import csr_array, vstack

    values = matrix.values
    if not isinstance(values, Sparse) or csr_array(values.matrix).has_canonical_format:
        return matrix
    spans = cut(slice(0, matrix.shape[0]), 1 + SORTED_VALUES // matrix.stored_width)
    blocks = map(CsrBlocks(values).__getitem__, spans)
    return replace(matrix, values=Sparse(vstack(list(in_threads(canonical, blocks)), "csr")))


def canonical(block: Any) -> Any:
    """Return a sparse or dense block as a CSR array with ascending indices and no stored zeros.

    The block itself is not changed, but the two may share memory.
    """
    from scipy.sparse import csr_array

    if isinstance(block, np.ndarray) and block.dtype == np.float16:  # SciPy lacks this type.
        block = block.astype(np.float32)
    values = csr_array(block)
    if not (values.has_canonical_format and values.data.all()):
        values = values.copy()
        values.sum_duplicates()
        values.eliminate_zeros()
    return values
