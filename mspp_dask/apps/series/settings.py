"""The arguments that the applications on time series share."""

from dataclasses import dataclass, field
from datetime import timedelta
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from mspp_dask.apps.base import CallSettings, same
from mspp_dask.errors import InputError
from mspp_dask.io.files import Where, check_plot
from mspp_dask.io.options import RecordingSettings
from mspp_dask.settings import PAIRS, argument, option

LABELS = "series_by", "within", "across"
_LENGTH, _LABEL = "int, str or timedelta", "str or array of shape (n_values,)"


def exclusion_option(default: str) -> Any:
    help = "Windows that start at most so far apart are not compared, or not both listed."
    return option(None, str, f"{help} By default {default}.", accepts=_LENGTH)


@dataclass(frozen=True, kw_only=True)
class SeriesSettings(CallSettings, RecordingSettings):
    series: Any = field(
        kw_only=False,
        metadata=argument(
            Path,
            "The time series: an array with one axis, or a table's only column of numbers, or the "
            "columns that are chosen as its channels.",
            accepts="path, URL, array or table of shape (n_values,) or (n_values, n_channels)",
            key="input",
        ),
    )
    window: Any = option(
        None,
        str,
        "The length of a window: a number of values, or a duration such as 2h.",
        accepts=_LENGTH,
    )
    exclusion: Any = exclusion_option("those that overlap")
    raw: bool = option(False, bool, "Compare windows as they are, without z-normalising them.")
    plot: Where | None = option(
        None,
        Path,
        "Draw the result to this .png, .svg or .pdf file.",
        writes="file",
        accepts="path",
    )
    within: Any = option(
        None, str, "Compare only series that are equal in this label.", accepts=_LABEL, group=PAIRS
    )
    across: Any = option(
        None, str, "Compare only series that differ in this label.", accepts=_LABEL, group=PAIRS
    )
    memory: str | int | None = same("memory")

    def __post_init__(self) -> None:
        for name, least in (("window", 2), ("exclusion", 0)):
            object.__setattr__(self, name, _length(name, getattr(self, name), least))
        super().__post_init__()
        if self.plot is not None:
            check_plot(str(self.plot))

    @property
    def labels_given(self) -> dict[str, str]:
        """For each of `LABELS` that is set, the name of its label. An array goes by its option."""
        given = {name: getattr(self, name) for name in LABELS if getattr(self, name) is not None}
        return {
            name: each if isinstance(each, str) else name.removesuffix("_by")
            for name, each in given.items()
        }

    @property
    def label_names(self) -> tuple[str, ...]:
        return tuple(each for name in LABELS if isinstance(each := getattr(self, name), str))

    def implied(self) -> dict[str, Any]:
        labels = {name: self.labels_given.get(name) for name in ("within", "across")}
        return labels | {"metric": "euclidean", "missing": "skip", "method": "exact"}


@dataclass(frozen=True, kw_only=True)
class JoinSettings(SeriesSettings):
    """Those of an application that compares windows with each other."""

    against: Any = option(
        None, Path, "A second series: j is an offset in this one.", accepts="path, URL or array"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window is None:
            raise InputError("Comparisons need a window. Give its length, as --window 100 or 2h.")


def _length(name: str, given: Any, least: int) -> int | str | None:
    """Return a number of values as an int, and a duration as text."""
    if isinstance(given, timedelta | np.timedelta64):
        import pandas as pd

        return str(pd.Timedelta(given))
    if isinstance(given, str):
        try:
            given = int(number) if (number := float(given)).is_integer() else number
        except ValueError:
            return given
    if given is not None and (not isinstance(given, Integral) or isinstance(given, bool)):
        raise InputError(f"{name}={given!r} is not a whole number. Give one, or a duration as 2h.")
    if given is not None and given < least:
        raise InputError(f"{name}={given} is out of range. Give a value of at least {least}.")
    return given if given is None else int(given)
