"""The graphs of scans and exact searches: panels of points, searched in waves of tiles."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from math import ceil
from operator import getitem

import numpy as np
from dask.delayed import Delayed

from mspp_dask.engine.answers import Answer
from mspp_dask.engine.graph import shared, task
from mspp_dask.engine.points import Encoded, Points
from mspp_dask.kernels.scope import Scope
from mspp_dask.kernels.tiles import TILE
from mspp_dask.stages.keepers import merge_best
from mspp_dask.stages.panels import Sieve, build_panel
from mspp_dask.stages.tiles import Band, Wave, search_tiles

MOST_PANEL_POINTS = 2**20
FEW_PARTNERS = 200
TASK_COST = 2e9  # Nanoseconds, as planned.
SEND = 4  # The same, for a byte to reach another worker.

Join = tuple[np.ndarray, ...]  # The ids of one set, to pair among themselves, or of two.


def _sides(ids: np.ndarray, scope: Scope) -> list[np.ndarray]:
    return np.split(ids, np.searchsorted(ids, [scope.right_start]))


def within(ids: np.ndarray, scope: Scope) -> list[Join]:
    """Joins that cover the pairs in scope among `ids`."""
    early, late = _sides(ids, scope)
    return [(early, late)] if scope.offset else [(early, late), (late,)]


def between(ids: np.ndarray, others: np.ndarray, scope: Scope) -> list[Join]:
    """Joins that cover the pairs in scope with one point from each of two disjoint sets."""
    (early, late), (other_early, other_late) = _sides(ids, scope), _sides(others, scope)
    return [(early, other_late), (other_early, late) if scope.offset else (late, others)]


def count_pairs(joins: list[Join]) -> float:
    return sum(len(j[0]) * (len(j[1]) if len(j) > 1 else (len(j[0]) - 1) / 2) for j in joins)


def panel_bytes(points: Points, words: int, neighbors: int | None) -> int:
    """What a point takes in a panel and in the tasks on it."""
    return points.held_bytes + 4 * words + 48 + 40 * (neighbors or 0)


def panel_points(points: Points, words: int, neighbors: int | None) -> int:
    """The most that a panel may have."""
    fitting = points.runner.task_memory // (6 * panel_bytes(points, words, neighbors))
    return max(1, min(MOST_PANEL_POINTS, fitting) // TILE) * TILE


def fits(points: Points, size: int) -> bool:
    """Whether the workers can keep `size` bytes beside their tasks."""
    return size <= points.runner.memory * points.runner.workers / 3


@dataclass(eq=False)
class _Panel:
    ids: np.ndarray
    first_tile: int
    built: Delayed

    @property
    def tiles(self) -> int:
        return ceil(len(self.ids) / TILE)


class Tiles:
    """Panels of up to `most` points. If they do not all fit, each wave builds them as it goes."""

    def __init__(
        self,
        points: Points,
        encoded: Encoded,
        sieve: Sieve,
        joins: list[Join],
        answer: Answer,
        most: int,
    ) -> None:
        self.points, self.sieve, self.answer = points, sieve, answer
        runner = points.runner
        size = panel_bytes(points, sieve.encoder.words, answer.neighbors)
        # With few partners each, points cost more to sort than to compare.
        sort = count_pairs(joins) > FEW_PARTNERS * sum(len(ids) for join in joins for ids in join)
        # One panel sorts best, but several are laid out at once.
        least = 1 if sort and sieve.encoder.words < 4096 else 4
        sets: dict[tuple[int, int, int], list[_Panel]] = {}

        def panels(ids: np.ndarray) -> list[_Panel]:
            name = len(ids), ids[0], ids[-1]
            if name not in sets:
                count = max(ceil(len(ids) / most), least)
                step = ceil(len(ids) / count / TILE) * TILE
                sets[name] = [cut(ids[k : k + step], k // TILE) for k in range(0, len(ids), step)]
            return sets[name]

        def cut(ids: np.ndarray, first: int) -> _Panel:
            built = task(
                build_panel, encoded.codes(ids), points.hold(ids), sieve.encoder, first, sort
            )
            return _Panel(ids, first, built)

        self.joins = [list(map(panels, join)) for join in joins if count_pairs([join])]
        every = [panel for panels in sets.values() for panel in panels]
        total = size * sum(len(panel.ids) for panel in every)
        self.resident, self.sending = fits(points, total), SEND * total
        if self.resident and every:
            for panel, built in zip(every, runner.persist([p.built for p in every]), strict=True):
                panel.built = built

    def search(self, start: float, stop: float, cost: float) -> None:
        """Add the pairs of a band of tiles to the answer. From 0 to 1 is all of them.

        `cost` is that of the band, and decides only into how many tasks it is cut.
        """
        runner, answer = self.points.runner, self.answer
        work = list(self._work(start, stop))
        wanted = max(runner.slots, runner.slots * int(cost / TASK_COST / runner.slots))
        each = ceil(wanted / max(len(work), 1)) if self.resident else 1
        worst = {p: shared(answer.worst(p.ids)) for _, panels in work for p in panels}
        waiting = deque(
            (wave, [p.built for p in panels], [worst[p] for p in panels], slice(k, None, parts), 0)
            for wave, panels in work
            if (parts := min(max(p.tiles for p in panels), each))
            for k in range(parts)
        )
        # Results come here a batch at a time, unless they can be merged on the way.
        batch = len(waiting) if answer.top and self.resident else runner.slots * (1 + self.resident)
        sharing = runner.workers > 1 and len(waiting) > len(work) and cost > self.sending
        while waiting:
            jobs = [waiting.popleft() for _ in range(min(batch, len(waiting)))]
            tasks = [task(search_tiles, *job) for job in jobs]
            if sharing:  # Dask would keep all tasks of a panel on the worker that has it.
                tasks = runner.spread(tasks)
            if answer.top and len(tasks) > 2 * runner.slots:
                merge = partial(merge_best, measure=answer.measure, size=answer.top)
                answer.add(runner.reduce([task(getitem, one, 0) for one in tasks], merge))
                continue
            for job, (found, unit) in zip(jobs, runner.compute(tasks), strict=True):
                answer.add(found)
                if unit is not None:
                    waiting.appendleft((*job[:-1], unit))

    def _work(self, start: float, stop: float) -> Iterator[tuple[Delayed, list[_Panel]]]:
        answer, runner = self.answer, self.points.runner
        most = runner.memory // (400 * runner.slots)
        for sets in self.joins:
            tiles = sum(panel.tiles for panel in sets[-1])
            band = Band(ceil(start * tiles), ceil(stop * tiles), tiles)
            kept = answer.top, answer.neighbors, most
            wave = shared(Wave(answer.measure, answer.scope, self.sieve, band, *kept))
            alone = [(panel,) for panel in sets[0]]
            for panels in product(*sets) if len(sets) > 1 else [*alone, *combinations(sets[0], 2)]:
                left, right = panels[0], panels[-1]
                lags = np.arange(1 - left.tiles if len(panels) > 1 else 0, right.tiles)
                if band.holds(lags + right.first_tile - left.first_tile).any():
                    yield wave, list(panels)
