"""The tables and the reports of the applications on time series."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.apps.result import Outcome
from mspp_dask.apps.series.series import Series
from mspp_dask.errors import InputError
from mspp_dask.search.result import Pairs

PLACES = "", ", in the second series"


@dataclass
class SeriesOutcome(Outcome):
    rows: int = 0  # Of the input. The points are its windows.


def begin_report(call: Call[Any], sides: list[Series]) -> SeriesOutcome:
    """Start a report. It knows a window that is left out by its row in the profile."""
    first, last = sides[0], sides[-1]
    shape, notes = (len(first.ids), first.windows.width), list(first.recording.notes)
    report = SeriesOutcome(first.source, *shape, call.settings.as_dict(), notes=notes)
    report.nouns, report.rows = ("windows", "values"), first.recording.table.shape[0]
    report.seconds = call.executor.seconds
    if first.label is not None:
        notes.append(f"The label {first.label!r} tells apart {len(first.starts):,} series.")
    if len(sides) > 1:
        notes += [f"Paired them with {len(last.ids):,} from {last.source}.", *last.recording.notes]
    for side, place in zip(sides, PLACES, strict=False):
        gapped = side.gapped if side.label is None else side.gapped[side.ids]
        report.leave_out(f"windows that touch a gap{place}", np.flatnonzero(gapped))
    return report


@dataclass(frozen=True, repr=False)
class WindowPairs(Pairs):
    """Pairs of offsets and their distances. Any times and labels are further columns."""

    more: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls, sides: list[Series], i: np.ndarray, j: np.ndarray, score: np.ndarray, report: Outcome
    ) -> Self:
        """Describe the pairs with these ids, each counted within its own input."""
        more = dict(sorted((sides[0].locate(i, "i") | sides[-1].locate(j, "j")).items()))
        report.pairs = len(i)
        sizes = tuple(len(side.ids) for side in sides)
        return cls(more.pop("i"), more.pop("j"), score, report, sizes=sizes, more=more)

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in vars(self).get("more", ()):
            raise AttributeError(f"{type(self).__name__} has no column {name!r}")
        return self.more[name]

    def columns(self) -> dict[str, np.ndarray]:
        return super().columns() | self.more

    def to_sparse(self) -> Any:
        """Return the distances as a sparse matrix, with `i` as the row and `j` as the column."""
        from scipy.sparse import csr_matrix

        if set(self.more) - {"time_i", "time_j"}:
            raise InputError("Offsets in several series are no rows of a matrix. Use to_frame.")
        found = self[self.j >= 0]
        return csr_matrix((found.score, (found.i, found.j)), shape=(self.sizes[0], self.sizes[-1]))

    def _take(self, rows: Any) -> Self:
        more = {name: column[rows] for name, column in self.more.items()}
        return replace(super()._take(rows), more=more)
