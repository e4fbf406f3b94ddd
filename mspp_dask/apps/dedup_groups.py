"""Chooses the row to keep of each group of duplicates, or the rows that a second set rules out."""

from dataclasses import replace
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call, Earlier
from mspp_dask.apps.genes import shared_samples
from mspp_dask.apps.graphs import Components, PairFilter, ThresholdGraph, choose_leaders
from mspp_dask.apps.points import check_rows, pairs_of
from mspp_dask.apps.result import Outcome
from mspp_dask.search.points import Points
from mspp_dask.search.rerank import scores_of
from mspp_dask.search.search import Search

LEAST_SHARED = 0.8  # Of the values of each of two near duplicates, the share that both must have.
NO_ROW = -1
KEPT, DROPPED, NEW = range(3)  # What the last run made of a row.

Choice = tuple[np.ndarray, np.ndarray]  # For each row, another row and the score of the two.


def choose_kept(
    call: Call[Any], points: Points, report: Outcome, priority: np.ndarray, earlier: Earlier | None
) -> Choice:
    """Return the row that is kept for each row. What an `earlier` run decided stands."""
    rows, everyone = check_rows(points, report), np.arange(points.count)
    leaders, scores = everyone.copy(), np.full(points.count, points.space.perfect)
    standing = np.full(points.count, NEW, np.int8)
    if earlier is not None:
        places, table = earlier.places, earlier.table
        leaders[places], scores[places] = places[table["kept_i"]], table["score"]
        standing[places] = np.where(table["keep"], KEPT, DROPPED)
    counts, accept = np.zeros(points.count), None
    if len(rows.incomplete):
        counts, accept = _overlap_rule([points], call.settings)
    ranked = np.lexsort((-counts, priority, standing))

    # Equal rows are known from their hashes, and only the best of each kind is searched.
    kinds, equal, pair_set = everyone.copy(), rows.duplicates, pairs_of(points)
    paired = np.repeat(pair_set.pairs_duplicates(equal.firsts), equal.sizes)
    kinds[equal.members[paired]] = np.repeat(equal.firsts, equal.sizes)[paired]
    best = _first_of_each(kinds, ranked)
    searched = ranked[(best[ranked] == ranked) & np.isin(ranked, rows.usable)]
    if not points.settings.threshold and points.settings.is_distance and not pair_set.joins_keys:
        searched = searched[:0]

    graph, new = ThresholdGraph(call, points, report, accept), searched[standing[searched] == NEW]
    if call.settings.chains:
        components = Components(graph)
        components.labels = leaders.copy()
        components.link(np.sort(new))
        if 0 < len(new) < len(searched):
            components.link(np.sort(new), np.setdiff1d(searched, new))
        leaders[new] = _first_of_each(components.labels, ranked)[new]
        joined = np.sort(new[leaders[new] != new])
        scores[joined] = scores_of(points, joined, leaders[joined])
    else:
        found = choose_leaders(graph, new, searched[standing[searched] == KEPT])
        leaders[new], scores[new] = (column[new] for column in found)
    best = np.where(standing == NEW, best, everyone)
    return leaders[best], scores[best]


def _first_of_each(labels: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """For each row, the first row in `ranked` that has its label."""
    known, firsts = np.unique(labels[ranked], return_index=True)
    return ranked[firsts][np.searchsorted(known, labels)]


def find_leaks(call: Call[Any], points: Points, report: Outcome, earlier: Earlier | None) -> Choice:
    """Return for each row of the first set its nearest duplicate in the second, or `NO_ROW`."""
    first, second = points.inputs
    count, space = first.shape[0], points.space
    matches, scores = np.full(count, NO_ROW), np.full(count, np.nan)
    wanted = np.ones(count, bool)
    if earlier is not None:
        matches[earlier.places], scores[earlier.places] = earlier.table["j"], earlier.table["score"]
        wanted[earlier.places] = False

    def search(wanted: np.ndarray, name: str, **question: int) -> Search:
        settings, excluded = replace(points.settings, **question), np.flatnonzero(~wanted)  # type: ignore
        checkpoint = call.checkpoint(name)
        return Search(
            first, settings, call.executor, second, excluded=excluded, checkpoint=checkpoint
        )

    nearest = search(wanted, "nearest", neighbors=1)
    pairs = nearest.collect()
    report.absorb(pairs.report)
    report.left_out |= pairs.report.left_out
    matches[pairs.i], scores[pairs.i] = pairs.j, pairs.score
    if not len(pairs) or not len(nearest.problem.rows.incomplete):
        return matches, scores

    # A row may share too few values with its nearest, and enough with one that is further off.
    sides = [Points([each], points.settings, call.executor, space=space) for each in points.inputs]
    if (accept := _overlap_rule(sides, call.settings)[1]) is None:
        return matches, scores
    if len(doubtful := pairs.i[~accept(pairs.i, pairs.j + count)]):
        matches[doubtful], scores[doubtful] = NO_ROW, np.nan
        every = search(np.isin(np.arange(count), doubtful), "every")
        for batch in every.batches():  # Best first.
            batch = batch[accept(batch.i, batch.j + count) & (matches[batch.i] == NO_ROW)]
            rows, best = np.unique(batch.i, return_index=True)
            matches[rows], scores[rows] = batch.j[best], batch.score[best]
        report.absorb(every.report)
    return matches, scores


def _overlap_rule(sets: list[Points], settings: Any) -> tuple[np.ndarray, PairFilter | None]:
    """Count each row's values, and say which pairs share enough of them to be duplicates.

    A score ignores the values that only one of two rows has, and those would be lost.
    """
    # Only the attributes that some row lacks are listed, as sparse rows may have very many.
    lacked = _union([points.reduce("encode", _lacked_attributes, _union) for points in sets])
    present = np.concatenate([points.per_row("encode", _present, lacked)[0] for points in sets])
    others = sets[0].space.attributes - len(lacked)
    counts = others + np.bitwise_count(present).sum(axis=1, dtype=np.int64)
    share = 1 if settings.threshold is None else LEAST_SHARED

    def accept(i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return others + shared_samples(present, i, j) >= share * np.maximum(counts[i], counts[j])

    return counts, None if settings.min_overlap and settings.threshold is not None else accept


def _union(parts: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.hstack(parts))


def _lacked_attributes(block: Any) -> np.ndarray:
    return np.unique((block != block).nonzero()[1])


def _present(block: Any, attributes: np.ndarray) -> tuple[np.ndarray]:
    values = block[:, attributes]
    values = values if isinstance(values, np.ndarray) else values.toarray()
    return (np.packbits(values == values, axis=1),)
