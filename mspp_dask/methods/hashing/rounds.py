"""Stage 2: the task that runs some rounds on some codes, into a heap of the closest pairs.

A round's key is a random choice of the code's bit columns. Codes that agree in all of those form a
group, and are compared in full. A pair that an earlier round grouped is recognised from that
round's mask and skipped, so it is queued only once.
"""

from dataclasses import dataclass

import numpy as np

from mspp_dask.methods.hashing.kernels import deal_codes, group_keys, queue_round, round_keys
from mspp_dask.search.pair_sets.kernels import PairTest
from mspp_dask.search.points import Coded
from mspp_dask.simd.arrays import aligned, read_only
from mspp_dask.spaces.base import salts

START = (-1, -1)  # It comes before every entry of a queue.


@dataclass(frozen=True)
class Rounds:
    """What the tasks of one step share.

    A queue has rows `(Hamming distance, pair's key)`, and keeps the first `size` beyond `after`.
    """

    masks: np.ndarray  # Those of every round so far, with this step's last.
    cuts: np.ndarray  # One for all points, or one for each.
    absolute: bool
    test: PairTest
    size: int
    after: tuple[int, int] = START


def join_codes(pieces: list[Coded]) -> Coded:
    ids, parts = zip(*pieces, strict=True)
    codes = aligned((sum(map(len, parts)), parts[0].shape[1]), np.uint32)
    return np.concatenate(ids), np.concatenate(parts, out=codes)


def _keys(codes: np.ndarray, rounds: Rounds, index: int, out: np.ndarray) -> np.ndarray:
    mask = read_only(rounds.masks[index])
    round_keys(read_only(codes), mask, salts(len(mask)).view(np.uint32), rounds.absolute, out)
    return out


def split_by_key(coded: Coded, rounds: Rounds, index: int, parts: int) -> list[Coded]:
    """Cut codes into ranges of one round's key, so that no group spans two."""
    ids, codes = map(read_only, coded)
    entries = _keys(codes, rounds, index, np.empty(len(ids), np.int64))
    dealt, dealt_ids = np.empty_like(codes), np.empty_like(ids)
    cuts = deal_codes(entries, ids, codes, parts, dealt, dealt_ids)[:-1]
    return list(zip(np.split(dealt_ids, cuts), np.split(dealt, cuts), strict=True))


def run_rounds(pieces: list[Coded], rounds: Rounds, indices: range) -> np.ndarray:
    """Return the unsorted queue of the pairs that first meet in one of the rounds `indices`."""
    ids, codes = map(read_only, pieces[0] if len(pieces) == 1 else join_codes(pieces))
    masks, cuts = read_only(rounds.masks), read_only(rounds.cuts)
    entries, spare = np.empty((2, len(ids)), np.int64)
    heap, size = np.empty((rounds.size, 2), np.int64), 0
    for index in indices:
        group_keys(_keys(codes, rounds, index, entries), spare)
        size = queue_round(
            codes, ids, entries, masks[: index + 1], cuts, rounds.absolute, rounds.test,
            rounds.after, heap, size,
        )  # fmt: skip
    return heap[:size].copy()
