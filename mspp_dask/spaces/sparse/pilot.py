"""What a sample tells about sparse rows: how often they share attributes, and how early."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mspp_dask.spaces.pilot import Pilot

LEVELS = 32


@dataclass(frozen=True)
class SparsePilot(Pilot):
    """An entry's *level* is the length of its unit row from there on, rarest attribute first."""

    meetings: np.ndarray  # For each two of `LEVELS`, the attributes that a random pair shares.

    def shared(self, least: float) -> float:
        """Return how many attributes a pair shares at levels whose product is at `least` this."""
        levels = (np.arange(LEVELS) + 1) / LEVELS
        return float(self.meetings[np.outer(levels, levels) >= least].sum())


def count_meetings(left: Any, right: Any, weighted: bool) -> np.ndarray:
    """Return the `meetings` of two CSR samples. Unless `weighted`, all values count as 1."""
    from scipy.sparse import coo_array, vstack

    both = vstack([left, right], "csr")
    rows = np.repeat(np.arange(both.shape[0]), np.diff(both.indptr))
    _, attributes, counts = np.unique(both.indices, return_inverse=True, return_counts=True)
    order = np.argsort(rows << 32 | counts.max(initial=0) - counts[attributes])  # Commonest first.
    sizes = np.clip(np.nan_to_num(np.abs(both.data[order]), nan=1), 1e-50, 1e50) ** weighted
    tails = np.cumsum(sizes**2 / np.bincount(rows, sizes**2)[rows])
    tails -= np.r_[0, tails][both.indptr[rows]]
    levels = np.minimum(np.sqrt(np.abs(tails)) * LEVELS, LEVELS - 1).astype(int)
    tables = [
        coo_array(
            (np.ones(own.sum()), (attributes[order][own], levels[own])), (len(counts), LEVELS)
        )
        for own in (rows < left.shape[0], rows >= left.shape[0])
    ]
    return (tables[0].T @ tables[1]).toarray() / (left.shape[0] * right.shape[0])
