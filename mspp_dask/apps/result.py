"""What the applications return."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mspp_dask.io.matrix import Matrix
from mspp_dask.messages import printable
from mspp_dask.search.result import Report, Result
from mspp_dask.settings import Options

if TYPE_CHECKING:
    from mspp_dask.execution.executor import Executor

Columns = dict[str, np.ndarray]


@dataclass
class Outcome(Report):
    """The report of all the searches behind an answer, and of what was made of them."""

    searches: int = 0
    nouns: tuple[str, str] = ("points", "attributes")
    result: str = ""  # What was made of the pairs, as the start of a sentence.
    findings: list[str] = field(default_factory=list)

    @classmethod
    def begin(cls, matrix: Matrix, settings: Options, executor: Executor) -> Outcome:
        notes = list(matrix.notes)
        return cls(
            matrix.source,
            *matrix.reported_shape,
            settings.as_dict(),
            notes=notes,
            seconds=executor.seconds,
        )

    def absorb(self, search: Report) -> None:
        """Count in a finished search. The recall is the least of any."""
        self.searches += 1
        self.pairs += search.pairs
        if search.recall is None or (self.recall is not None and search.recall <= self.recall):
            self.method, self.recall, self.plan = search.method, search.recall, search.plan

    def leave_out(self, why: str, rows: np.ndarray) -> None:
        if len(rows):
            self.left_out[why] = rows.tolist()

    @property
    def opening(self) -> str:
        return self._opening(*self.nouns)

    @property
    def outcome(self) -> str:
        return self.result or f"Found {counted(self.pairs, 'pair')}"

    def summary(self) -> str:
        return "\n".join([super().summary(), *map(printable, self.findings)])


@dataclass(frozen=True, repr=False)
class Table(Result):
    """Columns of equal length, which are also attributes: `table.score`."""

    table: Columns
    report: Outcome = field(repr=False)

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in vars(self).get("table", ()):
            raise AttributeError(f"{type(self).__name__} has no column {name!r}")
        return self.table[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.table]

    def columns(self) -> Columns:
        return self.table

    def _take(self, rows: Any) -> Self:
        return replace(self, table={name: column[rows] for name, column in self.table.items()})


def names_of(matrix: Matrix, **positions: np.ndarray) -> Columns:
    """The columns that identify the points at each column of positions, such as `name_i`.

    They are the names, if there are any, and `file_i` and `row_i` if there are several files.
    """
    known = ({} if matrix.names is None else {"name": matrix.names}) | matrix.origins
    return {
        title.replace("name", key): column[rows]
        for key, column in known.items()
        for title, rows in positions.items()
    }


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
