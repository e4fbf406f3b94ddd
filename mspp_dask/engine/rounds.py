"""The graph of a wave of hashing rounds, whose heaps are merged into one queue."""

from functools import partial
from itertools import cycle
from math import ceil

import numpy as np

from mspp_dask.engine.graph import regroup, shared, task
from mspp_dask.engine.points import Encoded, Points
from mspp_dask.stages.rounds import (
    NO_QUEUE,
    Rounds,
    join_codes,
    merge_queues,
    run_rounds,
    split_by_key,
)

TASK_POINT_ROUNDS = 2**26  # About two seconds.


def round_bytes(words: int) -> int:
    """What a point takes in a task of rounds."""
    return 8 * words + 32


class Codes:
    """The codes of `ids`, on the workers.

    While they fit one task, a task takes whole rounds. Beyond that each round is cut by key, never
    by row, so that pairs from different blocks still meet.
    """

    def __init__(self, points: Points, encoded: Encoded, ids: np.ndarray) -> None:
        assert encoded.encoder is not None
        points.check_budget(encoded.encoder, rounds=True)
        runner, words = points.runner, encoded.encoder.words
        self.runner, self.count = runner, len(ids)
        size = len(ids) * round_bytes(words)
        self.parts = points.measure.settings.partitions or ceil(2 * size / runner.task_memory)
        # Each round under way makes a copy of the codes, but a few at once hide their transfer.
        room = runner.workers * runner.memory // (2 * size)
        self.at_once = ceil(runner.slots / self.parts) * min(max(room, 1), 4)
        pieces = encoded.codes(ids)
        if self.parts == 1:  # One copy each: Dask would keep the tasks by a large shared input.
            joins = [runner.spread(pieces)] * runner.workers
        else:  # Few and large, as every piece and part make a task in every round.
            count = runner.slots * ceil(2 * size / runner.task_memory / runner.slots)
            step = ceil(len(pieces) / count)
            joins = [pieces[start : start + step] for start in range(0, len(pieces), step)]
        self.pieces = runner.spread([task(join_codes, each) for each in joins])

    def queue(self, rounds: Rounds, first: int) -> np.ndarray:
        """The queue of the rounds from `first` on, in order."""
        slots, how = self.runner.slots, shared(rounds)
        indices = range(first, len(rounds.masks))
        merge = partial(merge_queues, size=rounds.size)
        if self.parts == 1:
            count = slots * ceil(len(indices) * self.count / TASK_POINT_ROUNDS / slots)
            shares = [indices[k::count] for k in range(min(count, len(indices)))]
            tasks = [
                task(run_rounds, [copy], how, share)
                for share, copy in zip(shares, cycle(self.pieces))
            ]
            return merge([self.runner.reduce(tasks, merge)])
        queue, step = NO_QUEUE, self.at_once
        for start in range(0, len(indices), step):
            tasks = []
            for index in indices[start : start + step]:
                splits = [task(split_by_key, each, how, index, self.parts) for each in self.pieces]
                own = range(index, index + 1)
                tasks += [task(run_rounds, part, how, own) for part in regroup(splits, self.parts)]
            queue = merge([queue, self.runner.reduce(tasks, merge)])
        return queue
