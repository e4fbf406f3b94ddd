"""What a search is asked to do. Python, the command line and job files all validate here."""

import inspect
import math
import os
import re
from dataclasses import Field, dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from mspp_dask.errors import InputError, unknown
from mspp_dask.registry import METHOD_NAMES, METRICS

DEFAULT_TOP = 100
SHINGLES = "(words|chars):[1-9][0-9]?"
LEAST_MEMORY = 16 * 10**6

FACTOR = re.compile(r"^factor\((.*)\)$")  # A covariate that is categorical, whatever it holds.
_TABLE = re.compile(
    r"://|\.(csv|tsv|txt|tab|dat|xls[xm]?|ods|parquet|pq|cov|covar|eigenvec|phe|pheno|psam)"
    r"(\.gz|\.bz2|\.xz)?$",
    re.IGNORECASE,
)

_ACCEPTED = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool, "true or false"),
}


# The groups in which options are listed, in their order.
USUAL, PAIRS, POINTS, READING, METHOD, RUNNING = GROUPS = (
    "Options",
    "Which pairs count",
    "Preparing the points",
    "Reading the input",
    "The method of the search",
    "Running the job",
)

_LABEL, _APART = "str or array of shape (n_points,)", "number, str or timedelta"

Kind = TypeVar("Kind", bound="Options")


def option(default: Any, kind: type, help: str, **more: Any) -> Any:
    """Declare a field of an `Options` class. See `argument` for `kind` and the rest."""
    return field(default=default, metadata=argument(kind, help, **more) | {"required": False})


def argument(
    kind: type,
    help: str,
    *,
    choices: tuple[str, ...] = (),
    least: float = -math.inf,
    most: float = math.inf,
    writes: str | None = None,
    accepts: str | None = None,
    group: str | None = None,
    key: str | None = None,
    or_table: bool = False,
) -> dict[str, Any]:
    """Return the metadata of a field that has no default, with all that checks and documents it.

    Parameters
    ----------
    kind : type
        What a command line's text is read as. `Path` names a file, and `object` is for Python only.
    help : str
        One or two sentences, for `--help`, the docstring and the manual.
    choices, least, most
        The values that are allowed.
    writes : {"table", "file"}, optional
        What is written to this path. Any other path is an input.
    accepts : str, optional
        The type for the docstring, where the annotation says too little.
    group : str, optional
        One of `GROUPS`; by default the `heading` of the class that first declares the option.
    key : str, optional
        Its name on the command line, if that differs.
    or_table : bool, optional
        Whether text that ends as the name of a table does is the path of an input.
    """
    checks = {"kind": kind, "choices": choices, "least": least, "most": most, "required": True}
    checks["or_table"] = or_table
    return checks | {"help": help, "writes": writes, "accepts": accepts, "group": group, "key": key}


def is_table_path(value: Any) -> bool:
    """Whether a value that may name labels names a table."""
    return isinstance(value, os.PathLike) or (isinstance(value, str) and bool(_TABLE.search(value)))


def covariate_terms(given: Any) -> tuple[str, ...]:
    """The terms in the option `covariates`, such as `factor(batch)`, or none if it gives values."""
    if isinstance(given, str) and not is_table_path(given):
        given = dict.fromkeys(given.split(","))
    elif not isinstance(given, list | tuple) or not all(isinstance(x, str) for x in given):
        return ()
    return tuple(map(str.strip, given)) if len(set(given)) == len(given) else ()


def covariate_labels(given: Any) -> tuple[str, ...]:
    return tuple(FACTOR.sub(r"\1", term) for term in covariate_terms(given))


def is_path(about: Field[Any], value: Any) -> bool:
    """Whether this value of an option names a file."""
    return about.metadata["kind"] is Path or (about.metadata["or_table"] and is_table_path(value))


@dataclass(frozen=True, kw_only=True)
class Options:
    """Frozen settings whose fields come from `option` and are checked on construction."""

    heading: ClassVar[str] = USUAL  # Holds for the options of one class, not for its subclasses'.

    @classmethod
    def build(cls, *arguments: Any, **keywords: Any) -> Self:
        """Construct the settings, with a suggestion for a keyword that is not known."""
        for name in keywords:
            if name not in cls.__dataclass_fields__ or name == "heading":
                raise unknown("option", name, [each.name for each in cls.ordered_fields()])
        return cls(*arguments, **keywords)

    @classmethod
    def group_of(cls, name: str) -> str:
        """Return the group under which the option `name` is listed."""
        owner = next(each for each in cls.__mro__ if name in inspect.get_annotations(each))
        group = cls.__dataclass_fields__[name].metadata["group"]
        return group or vars(owner).get("heading", USUAL)

    @classmethod
    @cache
    def ordered_fields(cls) -> list[Field[Any]]:
        """Return the positional fields, then the others by group, with the class's own first."""
        names = [name for each in cls.__mro__ for name in inspect.get_annotations(each)]
        keywords = sorted(
            (each for each in fields(cls) if each.kw_only),
            key=lambda each: (GROUPS.index(cls.group_of(each.name)), names.index(each.name)),
        )
        return [each for each in fields(cls) if not each.kw_only] + keywords

    def part(self, kind: type[Kind], **changes: Any) -> Kind:
        """Return settings of another class, with the values of the options that both have."""
        shared = (each.name for each in fields(kind) if each.name in self.__dataclass_fields__)
        return kind(**{name: getattr(self, name) for name in shared} | changes)

    def changed(self, **keywords: Any) -> Self:
        """Return a copy with other values for some options."""
        return self.build(**vars(self) | keywords) if keywords else self

    def as_dict(self) -> dict[str, Any]:
        """Return the plain values: all but the inputs, the outputs and Python's objects."""
        plain = (each for each in fields(self) if each.metadata["kind"] not in (Path, object))
        return {each.name: _plain(getattr(self, each.name)) for each in plain}

    def __post_init__(self) -> None:
        for each in fields(self):
            name, value, about = each.name, getattr(self, each.name), each.metadata
            if value is None and each.default is None:
                continue
            if about["choices"] and value not in about["choices"]:
                raise unknown(name, value, about["choices"])
            kind, least, most = about["kind"], about["least"], about["most"]
            if kind not in _ACCEPTED:
                continue
            accepted, wording = _ACCEPTED[kind]
            if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
                raise InputError(f"{name}={value!r} is not {wording}. Give {wording}.")
            if not (math.isfinite(value) and least <= value <= most):  # type: ignore
                span = f"from {least:,} to {most:,}" if most < math.inf else f"of at least {least}"
                wanted = f"a value {span}" if least > -math.inf else "a finite value"
                raise InputError(f"{name}={value} is out of range. Give {wanted}.")
            object.__setattr__(self, name, kind(value))


def _plain(value: Any) -> Any:
    """Return a value as a report shows it. Arrays are too large for one."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list) and all(isinstance(x, str | int | float) for x in value):
        return value
    return "an array" if hasattr(value, "__len__") else str(value)


@dataclass(frozen=True, kw_only=True)
class EngineSettings(Options):
    """How to search: the options that every command on the engine shares."""

    heading = METHOD

    recall: float = option(
        0.999,
        float,
        "Least probability of returning each true pair; 1 is exact.",
        least=0.01,
        most=1,
        group=USUAL,
    )
    method: str = option(
        "auto",
        str,
        "The algorithm. auto takes the one that it expects to be quickest.",
        choices=METHOD_NAMES,
    )
    seed: int = option(0, int, "Seed of all randomness.", least=0)
    memory: str | int | None = option(None, str, "Budget per worker, such as 2GB.", group=RUNNING)
    levels: int | None = option(
        None, int, "Clusters per attribute, for method paper (its k).", least=2, most=256
    )
    bits: int | None = option(
        None, int, "Bits in a round's key (the paper's c).", least=1, most=128
    )
    rounds: int | None = option(None, int, "Hashing rounds (the paper's t).", least=1, most=100_000)
    queue_size: int | None = option(
        None, int, "Candidates in the first queue (the paper's r).", least=1, most=10**9
    )
    partitions: int | None = option(
        None, int, "Key ranges per round; by default as many as memory needs.", least=1, most=4096
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.levels is not None and self.method != "paper":
            raise InputError("levels belongs to the paper's encoder. Add method='paper'.")
        if (self.bits or self.rounds) and self.method in ("scan", "exact"):
            raise InputError(
                f"method={self.method!r} has no rounds, so bits and rounds do not apply. "
                "Drop them, or use method='hash'."
            )
        if self.recall == 1 and (self.method not in ("auto", "exact") or self.bits or self.rounds):
            raise InputError(
                "recall=1 needs an exact search, which hashing cannot give. "
                "Leave method, bits and rounds unset, or lower recall."
            )
        if self.budget is not None and self.budget < LEAST_MEMORY:
            raise InputError(f"memory={self.memory!r} is too little. Give at least 16MB.")

    @property
    def chosen_method(self) -> str:
        """`method`, or the one that the other options leave "auto" no choice about."""
        if self.method == "auto" and (self.bits or self.rounds):
            return "hash"
        return "exact" if self.method == "auto" and self.recall == 1 else self.method

    @property
    def fixed_rounds(self) -> bool:
        """Whether the number of hashing rounds is given, and does not follow from `recall`."""
        return self.method == "paper" or self.rounds is not None

    @property
    def budget(self) -> int | None:
        """`memory` in bytes."""
        if self.memory is None:
            return None
        from dask.utils import parse_bytes

        try:
            return parse_bytes(self.memory)
        except (ValueError, AttributeError, OverflowError):
            raise InputError(f"memory={self.memory!r} is not a size. Write it like 2GB.") from None


def usual_metric(settings: Options) -> str:
    """Return the metric that applies when none is given."""
    text = getattr(settings, "text", None)
    return "euclidean" if text is None or text is False else "jaccard"


@dataclass(frozen=True, kw_only=True)
class PointSettings(EngineSettings):
    """Adds what makes two points close, and which points take part."""

    heading = POINTS

    metric: str = option(
        None,
        str,
        "What makes two points close; by default euclidean, or jaccard for text.",
        choices=tuple(METRICS),
        group=USUAL,
    )
    absolute: bool = option(
        False, bool, "Rank correlations by size; scores keep their sign.", group=USUAL
    )
    missing: str = option(
        "pairwise",
        str,
        "Score on the attributes that both points have, skip incomplete points, or stop.",
        choices=("pairwise", "skip", "error"),
    )
    min_overlap: int | None = option(
        None, int, "Attributes that a pair must have in common; by default half.", least=1
    )
    distinct: bool = option(False, bool, "Let the first of equal points stand for them all.")
    min_nonzero: int = option(0, int, "Leave out points with fewer non-zero values.", least=0)
    maf: float = option(
        0.0, float, "Leave out genotypes with a lower minor allele frequency.", least=0, most=0.5
    )
    log1p: bool = option(False, bool, "Take log(1 + x) of every value first.")
    shingles: str | None = option(
        None,
        str,
        "What texts are cut into; by default words:5 for jaccard, and chars:3 for cosine.",
    )
    normalize: str | None = option(
        None,
        str,
        "Whether to remove sequencing depth. Only network and differential do so unasked, "
        "from raw counts.",
        choices=("counts", "none"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "metric", self.metric or usual_metric(self))
        if self.shingles is not None and not re.fullmatch(SHINGLES, str(self.shingles)):
            raise InputError(
                f"shingles={self.shingles!r} is unknown. Write it like words:5 or chars:3, "
                "with a number from 1 to 99."
            )
        metric = METRICS[self.metric]
        if self.absolute and not metric.is_signed:
            scores = "distances" if metric.is_distance else f"{self.metric} scores"
            raise InputError(
                f"absolute applies to correlations, and {scores} have no sign. "
                "Choose metric pearson, spearman or cosine."
            )
        for name in metric.without:
            if _plain(getattr(self, name, None)) not in (None, 0, "none"):
                raise InputError(f"{name} has no meaning for metric {self.metric}. Drop it.")

    @property
    def is_distance(self) -> bool:
        return METRICS[self.metric].is_distance


@dataclass(frozen=True, kw_only=True)
class PairChoice(Options):
    """Which pairs count. A label is a column that is not a value, or in Python an array."""

    heading = PAIRS

    within: Any = option(None, str, "Only pairs that are equal in this label.", accepts=_LABEL)
    across: Any = option(None, str, "Only pairs that differ in this label.", accepts=_LABEL)
    position: Any = option(
        None, str, "The label of numbers or times that points are apart in.", accepts=_LABEL
    )
    min_apart: Any = option(
        None, str, "Only pairs at least so far apart, as 500, 20kb or 12h.", accepts=_APART
    )
    max_apart: Any = option(
        None,
        str,
        "Only pairs at most so far apart. Variants need no position, and those on different "
        "chromosomes are infinitely far apart.",
        accepts=_APART,
    )
    only: Any = option(
        None,
        str,
        "Only pairs that include one of these points: names, as a,b, or rows from 0 if they have "
        "none. With neighbors, only their neighbours.",
        accepts="names, positions or a mask",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.position is not None and self.min_apart is None and self.max_apart is None:
            raise InputError("position alone changes nothing. Add min_apart or max_apart.")
        if isinstance(self.within, str) and isinstance(self.across, str):  # noqa: SIM102
            if self.within == self.across:
                raise InputError(f"No pair is both within and across {self.within!r}. Drop one.")

    @property
    def label_names(self) -> tuple[str, ...]:
        """The columns that are named as labels, and so are never values."""
        given = self.within, self.across, self.position
        return tuple(label for label in given if isinstance(label, str))


@dataclass(frozen=True, kw_only=True)
class SearchSettings(PairChoice, PointSettings):
    """Adds the question: `top`, `threshold` or `neighbors`, or the last two together."""

    top: int | None = option(None, int, "Return this many best pairs; 100 by default.", least=1)
    threshold: float | None = option(None, float, "Return every pair at least this close.")
    neighbors: int | None = option(
        None, int, "Return this many nearest of each point, within any threshold.", least=1
    )
    mean_recall: float | None = option(
        None,
        float,
        "With neighbors, the share of all true neighbours to find, checked on a sample. It is far "
        "quicker on large inputs, but replaces the guarantee for each pair.",
        least=0.1,
        most=1,
    )
    shared_only: bool = option(
        False, bool, "With against, use just the attributes whose names both sets have."
    )
    covariates: Any | tuple[str, ...] = option(
        None,
        str,
        "Regress these out of every point: labels of the samples, as age,factor(batch), or a table "
        "with a row for each sample.",
        accepts="str, list of str, path, DataFrame, mapping or array",
        group=POINTS,
        or_table=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        asked = [
            name for name in ("top", "threshold", "neighbors") if getattr(self, name) is not None
        ]
        if len(asked) > 1 and self.top is not None:
            raise InputError(f"{' and '.join(asked)} are different questions. Give one of them.")
        if not asked:
            object.__setattr__(self, "top", DEFAULT_TOP)
        if self.mean_recall is not None:
            self._check_mean_recall()
        elif self.method == "graph":
            raise InputError("method='graph' has no guarantee for each pair. Set mean_recall.")
        if self.method == "paper" and self.absolute:
            raise InputError(
                "method='paper' cannot find negative correlations. Drop absolute, or the method."
            )
        if self.method == "paper" and self.top is None:
            raise InputError(
                "method='paper' finds only the best pairs. Use top, or another method."
            )
        if self.fixed_rounds and self.top and self.queue_size and self.queue_size < self.top:
            raise InputError(
                f"queue_size={self.queue_size} is below top={self.top}, but fixed rounds draw "
                "their answer from one queue. Raise queue_size, or lower top."
            )
        if self.threshold is None:
            return
        if self.is_distance and self.threshold < 0:
            raise InputError(f"threshold={self.threshold} is not a distance. Give 0 or more.")
        least, most = 0 if self.absolute else METRICS[self.metric].worst, METRICS[self.metric].best
        if not self.is_distance and not least <= self.threshold <= most:
            span = f"{least:g} to {most:g}" if most < math.inf else f"{least:g} or more"
            raise InputError(
                f"threshold={self.threshold} is not a {self.metric} score. Give {span}."
            )

    def _check_mean_recall(self) -> None:
        if self.neighbors is None:
            raise InputError("mean_recall is a share of the true neighbours. Set neighbors too.")
        if self.chosen_method not in ("auto", "graph", "exact"):
            raise InputError("Hashing has no mean_recall. Leave method, bits and rounds unset.")
        if self.mean_recall == 1 and self.method == "graph":
            raise InputError("A sample cannot show mean_recall=1. Lower it, or leave method unset.")

    @property
    def allowed_methods(self) -> tuple[str, ...]:
        """The names of the methods that the planner chooses from."""
        if self.mean_recall is None or self.chosen_method != "auto":
            return (self.chosen_method,)
        return ("exact", "graph") if self.mean_recall < 1 else ("exact",)
