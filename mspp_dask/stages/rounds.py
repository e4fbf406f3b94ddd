"""One task of hashing: some rounds on some codes, into a queue of the closest pairs."""

from dataclasses import dataclass

import numpy as np

from mspp_dask.kernels.rounds import deal_codes, group_keys, queue_round, round_keys
from mspp_dask.kernels.scope import Scope
from mspp_dask.stages.encoders import aligned
from mspp_dask.stages.measure import read_only, salts

Coded = tuple[np.ndarray, np.ndarray]  # Ascending ids, and their codes.
START = (-1, -1)
NO_QUEUE = np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class Rounds:
    """What the tasks of one wave share.

    A queue is an array of rows `(Hamming distance, key)`: the first `size` after `after`.
    """

    masks: np.ndarray  # Of every round so far, those of this wave last.
    cuts: np.ndarray  # One, or one per point.
    mirrored: bool
    scope: Scope
    size: int
    after: tuple[int, int] = START


def draw_mask(seed: tuple[int, ...], length: int, words: int, index: int, bits: int) -> np.ndarray:
    """The key of round `index`: `bits` of the `length` columns, without replacement."""
    random = np.random.default_rng((*seed, 1 + index))
    columns = np.zeros(32 * words, bool)
    columns[random.choice(length, min(bits, length), replace=False)] = True
    return np.packbits(columns, bitorder="little").view(np.uint32)


def join_codes(pieces: list[Coded]) -> Coded:
    ids, parts = zip(*pieces, strict=True)
    codes = aligned((sum(map(len, parts)), parts[0].shape[1]), np.uint32)
    return np.concatenate(ids), np.concatenate(parts, out=codes)


def _keys(codes: np.ndarray, rounds: Rounds, index: int, out: np.ndarray) -> np.ndarray:
    mask = read_only(rounds.masks[index])
    round_keys(read_only(codes), mask, salts(len(mask)).view(np.uint32), rounds.mirrored, out)
    return out


def split_by_key(coded: Coded, rounds: Rounds, index: int, parts: int) -> list[Coded]:
    """Cut codes into ranges of one round's key, so that no group spans two."""
    ids, codes = map(read_only, coded)
    entries = _keys(codes, rounds, index, np.empty(len(ids), np.int64))
    dealt, dealt_ids = np.empty_like(codes), np.empty_like(ids)
    cuts = deal_codes(entries, ids, codes, parts, dealt, dealt_ids)[:-1]
    return list(zip(np.split(dealt_ids, cuts), np.split(dealt, cuts), strict=True))


def run_rounds(pieces: list[Coded], rounds: Rounds, indices: range) -> np.ndarray:
    """The queue of the pairs that first meet in one of the rounds `indices`."""
    ids, codes = map(read_only, pieces[0] if len(pieces) == 1 else join_codes(pieces))
    masks, cuts = read_only(rounds.masks), read_only(rounds.cuts)
    entries, spare = np.empty((2, len(ids)), np.int64)
    heap, size = np.empty((rounds.size, 2), np.int64), 0
    for index in indices:
        group_keys(_keys(codes, rounds, index, entries), spare)
        size = queue_round(
            codes, ids, entries, masks[: index + 1], cuts, rounds.mirrored, rounds.scope,
            rounds.after, heap, size,
        )  # fmt: skip
    return heap[:size].copy()


def merge_queues(queues: list[np.ndarray], size: int) -> np.ndarray:
    """The first `size` entries of all, in order."""
    entries = np.concatenate(queues)
    order = np.argsort(entries[:, 1])
    distances = entries[order, 0]
    narrow = distances.astype(np.min_scalar_type(distances.max(initial=0)))  # Sorts by radix.
    return entries.take(order[np.argsort(narrow, kind="stable")[:size]], axis=0)
