"""What a search returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.messages import hide_secrets, printable
from mspp_dask.registry import METRICS

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_matrix

SHOWN_ROWS = 5
WIDEST_CELL = 30


@dataclass
class Report:
    """How an answer was found. `dataclasses.asdict` of it is ready for JSON."""

    source: str
    points: int
    attributes: int
    settings: dict[str, Any]
    method: str = "exact"
    recall: float | None = 1.0  # The bound reached; None where there is no guarantee.
    pairs: int = 0
    plan: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, list[int]] = field(default_factory=dict)  # Rows, by reason.
    notes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)  # By stage.
    # Each way of missing a pair, with the probability that it was `allowed` and that it `reached`.
    recall_ledger: list[dict[str, Any]] = field(default_factory=list)
    # The recall `measured` on a `sample`, and the bound `at_least` that holds with a `confidence`.
    mean_recall: dict[str, Any] | None = None

    @property
    def opening(self) -> str:
        return self._opening("points", "attributes")

    def _opening(self, points: str, attributes: str) -> str:
        if self.points and not self.attributes:
            return f"Read {self.points:,} texts from {self.source}."
        return (
            f"Read {self.points:,} {points} of {self.attributes:,} {attributes} from {self.source}."
        )

    @property
    def outcome(self) -> str:
        return f"Found {self.pairs:,} pair{'s' * (self.pairs != 1)}"

    def summary(self) -> str:
        """A few lines for a person."""
        if mean := self.mean_recall:
            recall = (
                f"mean recall {mean['measured']:.4f} in a sample of {mean['sample']:,} (at least "
                f"{_floor(mean['at_least'], 4)}, with confidence {_floor(mean['confidence'], 6)})"
            )
        elif self.recall is None:
            recall = "no recall guarantee"
        elif self.recall == 1:
            recall = "recall 1"
        else:
            recall = f"recall at least {_floor(self.recall, 6)}"
        lines = [self.opening]
        lines += [f"Left out {len(rows):,}: {why}." for why, rows in self.left_out.items()]
        lines += self.notes
        seconds = sum(self.seconds.values())
        lines.append(f"{self.outcome} by method {self.method}, {recall}, in {seconds:.2f} s.")
        return hide_secrets("\n".join(map(printable, lines)))


class Result:
    """A table with a report. It shows the report's summary and its first rows.

    Indexing by a slice, by positions or by a mask gives a result with just those rows.
    """

    report: Report

    def columns(self) -> dict[str, np.ndarray]:
        """Return the table as arrays, by the names of its columns."""
        raise NotImplementedError

    def _take(self, rows: Any) -> Self:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(next(iter(self.columns().values())))

    def __getitem__(self, rows: slice | Sequence[int] | np.ndarray) -> Self:
        if not isinstance(rows, slice) and np.ndim(rows) != 1:
            raise TypeError(f"Choose rows by a slice, positions or a mask, and not by {rows!r}.")
        return self._take(rows)

    def to_frame(self) -> pd.DataFrame:
        """Return the table as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def _head(self) -> tuple[str, list[list[str]]]:
        """A title, and the heading and first cells of each column."""
        title = f"{type(self).__name__} with {len(self):,} row{'s' * (len(self) != 1)}"
        return title, [
            [_shorten(format_cell(cell)) for cell in (name, *column.tolist())]
            + ["..."] * (len(self) > SHOWN_ROWS)
            for name, column in self[:SHOWN_ROWS].columns().items()
        ]

    def __repr__(self) -> str:
        title, columns = self._head()
        padded = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in columns]
        return "\n".join([title, *map("  ".join, zip(*padded, strict=True)), self.report.summary()])

    def _repr_html_(self) -> str:
        title, columns = self._head()
        rows = "".join(
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in zip(
                chain(["th"], repeat("td")), zip(*columns, strict=True), strict=False
            )
        )
        summary = escape(self.report.summary()).replace("\n", "<br>")
        # These classes stop notebooks from reading names as LaTeX.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{title}</b>'
            f"<table>{rows}</table><p>{summary}</p></div>"
        )


def format_cell(value: Any) -> str:
    """Scores to six figures, and names with control characters spelt out."""
    return f"{value:#.6g}" if isinstance(value, float) else printable(str(value))


def _floor(bound: float, digits: int) -> str:
    return f"{np.floor(bound * 10**digits) / 10**digits:g}"


def _shorten(text: str) -> str:
    return text if len(text) <= WIDEST_CELL else f"{text[: WIDEST_CELL - 3]}..."


@dataclass(frozen=True, repr=False)
class Pairs(Result):
    """Pairs of zero-based positions and their scores, best first."""

    i: np.ndarray
    j: np.ndarray
    score: np.ndarray
    report: Report = field(repr=False)
    names_i: np.ndarray | None = field(default=None, repr=False)  # Of all points, by position.
    names_j: np.ndarray | None = field(default=None, repr=False)
    # For each label that the table carries, its values for all points i and for all points j.
    carried: Mapping[str, tuple[Any, Any]] = field(default_factory=dict, repr=False)
    squared: bool = False  # Whether the table has `r2`.
    # The number of points in the one set, or in each of the two, that `i` and `j` count through.
    sizes: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.i)

    def __iter__(self) -> Iterator[tuple[int, int, float]]:
        return zip(self.i.tolist(), self.j.tolist(), self.score.tolist(), strict=True)

    def columns(self) -> dict[str, np.ndarray]:
        """The table: `i`, `j`, `score`, `name_i` and `name_j` if there are names, and labels."""
        table = {"i": self.i, "j": self.j, "score": self.score}
        if self.squared:
            table["r2"] = self.score**2
        if self.names_i is not None:
            table["name_i"] = self.names_i[self.i]
        if self.names_j is not None:
            table["name_j"] = self.names_j[self.j]
        for label, sides in self.carried.items():
            for side, column in zip("ij", sides, strict=True):
                if column is not None:
                    table[f"{label}_{side}"] = column[table[side]]
        return table

    def to_sparse(self) -> csr_matrix:
        """Return the scores as a sparse matrix, with a row for every point of the input.

        Each row is stored best first, and a score of 0 is an explicit entry. The answer to `top` or
        `threshold` within one set gives a symmetric matrix.

        Examples
        --------
        >>> from mspp_dask import find_pairs
        >>> find_pairs([[0], [3], [10]], top=1).to_sparse().toarray().tolist()
        [[0.0, 3.0, 0.0], [3.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
        """
        from scipy.sparse import csr_matrix

        i, j, score = self.i, self.j, self.score
        sizes = self.sizes or (self.report.points,)
        if len(sizes) == 1 and not self.report.settings.get("neighbors"):
            i, j = np.column_stack([i, j]).ravel(), np.column_stack([j, i]).ravel()
            score = np.repeat(score, 2)
        order = np.argsort(i, kind="stable")
        starts = np.r_[0, np.cumsum(np.bincount(i, minlength=sizes[0]))]
        return csr_matrix((score[order], j[order], starts), shape=(sizes[0], sizes[-1]))

    def to_neighbors(self, include_self: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's partners and their scores, best first.

        Parameters
        ----------
        include_self : bool, default False
            Add a first column with the point itself, as UMAP's `precomputed_knn` expects.

        Returns
        -------
        indices, scores : arrays of shape (points, k)
            `k` is `neighbors`, or else the most partners that a point has. Shorter rows are padded
            with -1 and NaN.

        Examples
        --------
        >>> from mspp_dask import find_pairs
        >>> find_pairs([[0], [3], [10]], neighbors=1).to_neighbors()[0].tolist()
        [[1], [0], [1]]
        """
        graph, settings = self.to_sparse(), self.report.settings
        counts = np.diff(graph.indptr)
        filled = np.arange(settings.get("neighbors") or counts.max(initial=0)) < counts[:, None]
        indices, scores = np.full(filled.shape, -1), np.full(filled.shape, np.nan)
        indices[filled], scores[filled] = graph.indices, graph.data
        if not include_self:
            return indices, scores
        metric = METRICS.get(settings.get("metric", ""))
        if len(self.sizes) > 1 or metric is None or np.isinf(metric.best):
            raise InputError(
                "include_self needs one set of points, each of which is its own nearest. Drop it."
            )
        own = np.arange(len(indices)), np.full(len(indices), metric.best)
        return np.column_stack([own[0], indices]), np.column_stack([own[1], scores])

    def _take(self, rows: Any) -> Self:
        return replace(self, i=self.i[rows], j=self.j[rows], score=self.score[rows])
