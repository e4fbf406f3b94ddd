"""What the first pass learns of the rows: which can take part, and which are equal."""

from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed

from mspp_dask.engine.graph import regroup, task
from mspp_dask.engine.points import Encoded, Points
from mspp_dask.errors import InputError
from mspp_dask.kernels.rows import COMPLETE, COSINE, EMPTY, FLAT, INCOMPLETE, INFINITE
from mspp_dask.stages.encoders import PLAIN_PRINT, PRINT, STATE
from mspp_dask.stages.measure import (
    FEW_NONZERO,
    NOT_GENOTYPES,
    RARE,
    REPEATED,
    SKIPPED,
    UNWANTED,
    Measure,
)
from mspp_dask.stages.twins import Twins, equal_rows, split_prints


@dataclass(frozen=True)
class Survey:
    states: np.ndarray
    twins: Twins
    complete: np.ndarray  # The ids to search: no follower in a class of equals is among them.
    incomplete: np.ndarray
    left_out: dict[str, list[int]]


def _states(blocks: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([block[:, STATE] for block in blocks]).astype(np.uint8)


def _equals(points: Points, encoded: Encoded, columns: slice) -> list[Delayed]:
    parts = 1 + 100 * points.count // points.runner.task_memory
    splits = [
        task(split_prints, group, start, columns, parts)
        for group, start in zip(encoded.groups, encoded.edges, strict=False)
    ]
    return [task(equal_rows, pieces) for pieces in regroup(splits, parts)]


def _faults(measure: Measure) -> dict[int, str]:
    settings = measure.settings
    no_logarithm = " or a value of -1 or less, which log1p cannot take" * settings.log1p
    faults = {
        INFINITE: f"holds infinity (or a size beyond 1e300){no_logarithm}. "
        "Remove the point, or make the value missing (NaN).",
        NOT_GENOTYPES: "has a value outside 0 to 2, so it is no genotype. Drop the option maf.",
    }
    if settings.missing == "error":
        faults[INCOMPLETE] = faults[EMPTY] = (
            "has missing values. Fill them in, or set missing to pairwise or skip."
        )
    return faults


def _reasons(measure: Measure) -> dict[int, str]:
    settings = measure.settings
    return {
        FLAT: "all zero" if measure.kind == COSINE else "constant",
        EMPTY: f"fewer than {measure.min_overlap} values"
        if measure.min_overlap > 1
        else "no values",
        SKIPPED: "missing values",
        FEW_NONZERO: f"fewer than {settings.min_nonzero} non-zero values",
        RARE: f"minor allele frequency below {settings.maf}",
        REPEATED: "equal to an earlier point",
    }


def take_survey(
    points: Points, encoded: Encoded, split: int, skip: np.ndarray | None = None
) -> Survey:
    """Raise on a row that is at fault. No class of equals spans the id `split`."""
    measure, settings = points.measure, points.measure.settings
    tasks = [[task(_states, group) for group in encoded.groups], _equals(points, encoded, PRINT)]
    if settings.distinct:
        tasks.append(_equals(points, encoded, PLAIN_PRINT))
    results = iter(points.runner.compute([each for kind in tasks for each in kind]))
    states, alike, *equal = (np.concatenate([next(results) for _ in kind]) for kind in tasks)

    sets = list(zip(points.matrices, np.split(states, points.starts[1:-1]), strict=True))
    for matrix, own in sets:
        for state, fault in _faults(measure).items():
            if len(rows := np.flatnonzero(own == state)):
                name = "" if matrix.names is None else f" ({matrix.names[rows[0]]})"
                raise InputError(f"The point in row {rows[0]}{name} of {matrix.source} {fault}")

    if skip is not None:
        states[skip] = UNWANTED
    if settings.missing == "skip":
        states[states == INCOMPLETE] = SKIPPED
    for ids, firsts in (table.T for table in equal):
        states[Twins.from_labels(ids, 2 * firsts + (ids >= points.starts[1])).followers] = REPEATED
    ids, firsts = alike[states[alike[:, 0]] <= INCOMPLETE].T
    twins = Twins.from_labels(ids, 2 * firsts + (ids >= split))
    leading = states.copy()
    leading[twins.followers] = REPEATED
    left_out = {
        reason + place: rows.tolist()
        for (_, own), place in zip(sets, ("", ", in the second set"), strict=False)
        for state, reason in _reasons(measure).items()
        if len(rows := np.flatnonzero(own == state))
    }
    complete, incomplete = (
        np.flatnonzero(leading == state).astype(np.int32) for state in (COMPLETE, INCOMPLETE)
    )
    return Survey(states, twins, complete, incomplete, left_out)
