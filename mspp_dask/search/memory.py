"""The least memory budget that a search of a given shape needs.

Blocks, tiles and queues are cut to fit the budget. This module counts what cannot be cut, because
it grows with the number of points or with the width of a few rows. The sizes are peaks of resident
memory, measured and rounded up; tests/test_memory.py holds searches to them.
"""

from dataclasses import dataclass
from math import ceil, floor, log10

from mspp_dask.errors import InputError

PAIR_BYTES = 100  # Per pair of an answer, at the peak of its sort.
# A smaller need is never refused, as the interpreter and its libraries take more than that.
ALWAYS_ALLOWED = 128 * 10**6
SHORTEST_CODE = 256  # In bits.

_SAMPLE_VALUES, _LEAST_SAMPLE_ROWS, _SAMPLE_VALUE_BYTES = 2**22, 64, 28
_PILOT_BYTES = 128  # Per attribute, however small the sample.
_STATISTICS_BYTES = 110  # Per point: its state and hash, and the search for equal points.
_ID_BYTES = 50  # Per point, for the rest of the search.
_ROUND_COPIES = 5  # Of a point's code and id, while the rounds run.
_LEAF_ROWS, _TILE_ROWS = 64, 512
_PROJECTING_BYTES = 640  # Per attribute, beside the weights: the rows being projected.
_CODE_COPIES = 3  # Of a tile's codes, while they are laid out.


@dataclass(frozen=True)
class Workload:
    """The shape of a search, and what it must hold beside its blocks."""

    points: int
    attributes: int
    row_bytes: int  # Of a row as it is scored.
    threads: int  # Of a worker.
    spills: bool  # Whether what is kept for each point can move to disk, as on a Dask cluster.
    pairs: int = 0  # In the answer, if that is known from the question.
    may_hash: bool = True  # Whether the plan may use random projections.
    copies: int = 1  # How many times each point counts.
    extra_bytes: int = 0  # What the caller holds meanwhile.


def least_budget(work: Workload, words: int = 0, projections: int = 0, rounds: bool = False) -> int:
    """Return the bytes that `work` needs on a worker, however finely it is cut.

    Each point is encoded in `words` of 32 bits, by so many random `projections` or by none, and
    `rounds` says whether hashing rounds run on those codes.
    """
    points = work.points * work.copies
    sample = min(
        points * work.attributes, max(_SAMPLE_VALUES, _LEAST_SAMPLE_ROWS * work.attributes)
    )
    held_points = 0 if work.spills else points
    tile_rows = min(ceil(points / _LEAF_ROWS) * _LEAF_ROWS, 2 * work.threads * _TILE_ROWS)
    search = (
        held_points * (_ID_BYTES + rounds * _ROUND_COPIES * 4 * (words + 1))
        + tile_rows * (work.row_bytes + _CODE_COPIES * 4 * words) * bool(words)
        + work.attributes * (4 * projections + _PROJECTING_BYTES * bool(projections))
        + work.pairs * PAIR_BYTES
    )
    stages = (
        sample * _SAMPLE_VALUE_BYTES + _PILOT_BYTES * work.attributes,
        held_points * _STATISTICS_BYTES,
        search,
    )
    return work.extra_bytes + max(stages)


def check_budget(
    work: Workload, budget: int, words: int = 0, projections: int = 0, rounds: bool = False
) -> None:
    """Refuse `work` if it needs more than `budget`. The arguments are those of `least_budget`.

    The plan may not be known yet, so the budget in the message also covers the usual plans.
    """
    needs = [least_budget(work, words, projections, rounds)]
    if needs[0] <= max(budget, ALWAYS_ALLOWED) and work.pairs * PAIR_BYTES <= budget:
        return
    needs.append(least_budget(work, work.attributes + 3))
    if work.may_hash:
        needs.append(least_budget(work, SHORTEST_CODE // 32, SHORTEST_CODE, True))
    enough = _rounded_up(max(needs))
    answer = f", with an answer of about {work.pairs:,} pairs," * (
        work.pairs * PAIR_BYTES > budget / 4
    )
    cure = "ask for fewer pairs" if answer else "search less at once"
    raise InputError(
        f"A search of {work.points:,} points of {work.attributes:,} attributes{answer} needs a "
        f"memory budget of {enough}, but the budget is {budget / 1e6:,.0f}MB. "
        f"Raise memory to {enough}, or {cure}."
    )


def too_large(pairs: float, memory: int, cure: str) -> InputError:
    return InputError(
        f"The answer would have about {pairs:,.0f} pairs and need {pairs * PAIR_BYTES / 1e9:,.2f} "
        f"GB, but the memory budget is {memory / 1e9:,.2f} GB. {cure}, or raise memory."
    )


def _rounded_up(size: int) -> str:
    """Write `size` to two significant digits, as the option `memory` takes it."""
    step = 10 ** max(floor(log10(size)) - 1, 6)
    size = ceil(size / step) * step
    return f"{size / 1e9:g}GB" if size >= 10**9 else f"{size // 10**6}MB"
