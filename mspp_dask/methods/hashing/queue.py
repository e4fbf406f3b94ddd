"""Stage 3: the Dask graph of some rounds, whose heaps are merged in a tree into one queue."""

from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle
from math import ceil

import numpy as np

from mspp_dask.execution.tasks import regroup, shared, task
from mspp_dask.methods.hashing.rounds import (
    START,
    Rounds,
    join_codes,
    run_rounds,
    split_by_key,
)
from mspp_dask.search.problem import Part, Problem
from mspp_dask.search.rerank import rerank
from mspp_dask.spaces.encoders import BinaryCode

TASK_POINT_ROUNDS = 2**26  # The points times rounds of a task, which take about two seconds.
NO_QUEUE = np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class History:
    """The rounds that have run on one code, and that count towards the guarantee."""

    key_sizes: tuple[int, ...] = ()
    cut: int = 2**30  # The largest Hamming distance of which all those rounds kept every pair.
    discarded: int = 0  # The rounds before those, which do not count.

    def with_rounds(self, count: int, bits: int, cut: int = 2**30) -> "History":
        return replace(self, key_sizes=self.key_sizes + (bits,) * count, cut=min(self.cut, cut))

    def restarted(self) -> "History":
        """Discard the recall credit of the rounds so far, so that the cut can rise.

        They dropped the pairs beyond their cut, and later rounds skip every pair that they grouped.
        """
        return History(discarded=self.discarded + len(self.key_sizes))


def round_bytes(words: int) -> int:
    """Return the memory that a point takes in a task of rounds."""
    return 8 * words + 32


def merge_queues(queues: list[np.ndarray], size: int) -> np.ndarray:
    """Return the first `size` entries of all the queues, in order."""
    entries = np.concatenate(queues)
    order = np.argsort(entries[:, 1])
    distances = entries[order, 0]
    narrow = distances.astype(np.min_scalar_type(distances.max(initial=0)))  # It sorts by radix.
    return entries.take(order[np.argsort(narrow, kind="stable")[:size]], axis=0)


class Codes:
    """The codes of a part's points, kept on the workers for rounds to run on.

    While they fit one task, a task takes whole rounds. Beyond that each round is partitioned by its
    key, and never by row, so that points from different blocks still meet.
    """

    def __init__(self, problem: Problem, part: Part, code: BinaryCode) -> None:
        self.problem, self.part, executor = problem, part, problem.executor
        problem.points.check_budget(code, rounds=True)
        # Beyond this a pair is nearer to the complement of a code, and would be met twice.
        self.most_cut = code.length // 2 - 1 if part.space.absolute else code.length
        self._mask = cache(code.key_mask)
        size = part.points * round_bytes(code.words)
        self.partitions = problem.settings.partitions or ceil(2 * size / executor.task_memory)
        # Each round under way makes a copy of the codes, but a few at once hide their transfer.
        room = executor.workers * executor.memory // (2 * size)
        self.at_once = ceil(executor.slots / self.partitions) * min(max(room, 1), 4)
        pieces = problem.points.encode(code).codes(part.ids)
        if self.partitions == 1:  # One copy each: Dask would keep all tasks beside a shared input.
            joined = [executor.spread(pieces)] * executor.workers
        else:  # Few and large, as every piece and partition make a task in every round.
            count = executor.slots * ceil(2 * size / executor.task_memory / executor.slots)
            step = ceil(len(pieces) / count)
            joined = [pieces[start : start + step] for start in range(0, len(pieces), step)]
        self.pieces = executor.spread([task(join_codes, each) for each in joined])

    @classmethod
    def of(cls, problem: Problem, part: Part, code: BinaryCode) -> "Codes":
        """Return the codes of the last step if they are these, and otherwise make them."""
        with problem.executor.stage("rounds"):
            return problem.keep("codes", code, partial(cls, problem, part, code))

    def queue(
        self,
        history: History,
        count: int,
        cuts: np.ndarray,
        size: int,
        after: tuple[int, int] = START,
    ) -> np.ndarray:
        """Run the last `count` rounds of `history`, and return their queue in order."""
        sizes = enumerate(history.key_sizes, history.discarded)
        masks = np.array([self._mask(index, bits) for index, bits in sizes])
        cuts = np.minimum(cuts, self.most_cut).astype(np.int32)
        size = max(1, min(size, int(self.part.pairs) + 1))
        rounds = Rounds(masks, cuts, self.part.space.absolute, self.problem.pair_test, size, after)
        run = self._whole_rounds if self.partitions == 1 else self._partitioned_rounds
        with self.problem.executor.stage("rounds"):
            return run(rounds, range(len(masks) - count, len(masks)))

    def rerank(self, queue: np.ndarray) -> None:
        """Stage 4: score the queued pairs, and give them to the accumulator."""
        self.problem.accumulator.add(rerank(self.problem.points, queue[:, 1]))

    def complete_up_to(self, queue: np.ndarray, size: int) -> int:
        """Return the largest Hamming distance of which a queue of this `size` lost no pair."""
        return int(queue[-1, 0]) - 1 if len(queue) >= size else self.most_cut

    def run_fixed(self, count: int, bits: int, size: int) -> History:
        """Do as the paper does: run `count` rounds into one queue, and rerank that once."""
        history = History().with_rounds(count, bits)
        queue = self.queue(history, count, np.array([self.most_cut]), size)
        self.rerank(queue)
        return replace(history, cut=self.complete_up_to(queue, size))

    def _whole_rounds(self, rounds: Rounds, indices: range) -> np.ndarray:
        executor, job = self.problem.executor, shared(rounds)
        work = len(indices) * self.part.points / TASK_POINT_ROUNDS
        count = executor.slots * ceil(work / executor.slots)
        shares = [indices[k::count] for k in range(min(count, len(indices)))]
        tasks = [
            task(run_rounds, [copy], job, share) for share, copy in zip(shares, cycle(self.pieces))
        ]
        merge = partial(merge_queues, size=rounds.size)
        return merge([executor.reduce(tasks, merge)])

    def _partitioned_rounds(self, rounds: Rounds, indices: range) -> np.ndarray:
        queue, job, count = NO_QUEUE, shared(rounds), self.partitions
        merge = partial(merge_queues, size=rounds.size)
        for start in range(0, len(indices), self.at_once):
            tasks = []
            for index in indices[start : start + self.at_once]:
                splits = [task(split_by_key, piece, job, index, count) for piece in self.pieces]
                own = range(index, index + 1)
                tasks += [task(run_rounds, pieces, job, own) for pieces in regroup(splits, count)]
            queue = merge([queue, self.problem.executor.reduce(tasks, merge)])
        return queue
