"""What a search returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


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

    @property
    def opening(self) -> str:
        return f"Read {self.points:,} points of {self.attributes:,} attributes from {self.source}."

    @property
    def outcome(self) -> str:
        return f"Found {self.pairs:,} pair{'s' * (self.pairs != 1)}"

    def summary(self) -> str:
        """A few lines for a person."""
        if self.recall is None:
            recall = "no recall guarantee"
        elif self.recall == 1:
            recall = "recall 1"
        else:
            recall = f"recall at least {np.floor(self.recall * 1e6) / 1e6:g}"
        lines = [self.opening]
        lines += [f"Left out {len(rows):,}: {why}." for why, rows in self.left_out.items()]
        lines += self.notes
        seconds = sum(self.seconds.values())
        lines.append(f"{self.outcome} by method {self.method}, {recall}, in {seconds:.2f} s.")
        return "\n".join(lines)


@dataclass(frozen=True)
class Pairs:
    """Pairs of zero-based positions and their scores, best first."""

    i: np.ndarray
    j: np.ndarray
    score: np.ndarray
    report: Report = field(repr=False)
    names_i: np.ndarray | None = field(default=None, repr=False)  # Of all points, by position.
    names_j: np.ndarray | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.i)

    def __iter__(self) -> Iterator[tuple[int, int, float]]:
        return zip(self.i.tolist(), self.j.tolist(), self.score.tolist(), strict=True)

    def columns(self) -> dict[str, np.ndarray]:
        """The table: `i`, `j`, `score`, and `name_i`, `name_j` where points have names."""
        table = {"i": self.i, "j": self.j, "score": self.score}
        if self.names_i is not None:
            table["name_i"] = self.names_i[self.i]
        if self.names_j is not None:
            table["name_j"] = self.names_j[self.j]
        return table

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.columns())
