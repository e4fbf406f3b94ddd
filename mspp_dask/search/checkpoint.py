"""Saves a search after each step, so that it can go on with the same plan after an interruption.

A checkpoint is a set of named arrays, one of which holds JSON. It has no pickles.
"""

import json
from dataclasses import fields, is_dataclass
from typing import Any, Protocol

import numpy as np

from mspp_dask.registry import load
from mspp_dask.search.planner import State
from mspp_dask.search.problem import Problem
from mspp_dask.search.scored_pairs import ScoredPairs

Arrays = dict[str, np.ndarray]


class CheckpointStore(Protocol):
    """Holds the arrays that a search with the same input, settings and version saved last."""

    def load(self) -> Arrays | None: ...

    def save(self, arrays: Arrays) -> None: ...


class Checkpoints:
    """Without a `store`, nothing is loaded or saved."""

    def __init__(self, store: CheckpointStore | None) -> None:
        self.store = store
        self._saved: tuple[Any, ...] | None = None

    def load(self) -> State | None:
        if self.store is None or (arrays := self.store.load()) is None:
            return None
        self._saved = _unpack(json.loads(arrays["search"].tobytes()), arrays)
        return self._saved[0]

    def restore(self, problem: Problem) -> None:
        """Put back the pairs and the ledger that belong to the state which `load` returned."""
        if self._saved is not None:
            (state, pairs, shares, *claims), self._saved = self._saved, None
            problem.budget.guaranteed, problem.budget.measurement = claims
            problem.accumulator.restore(ScoredPairs(*pairs))
            problem.budget.shares = {share.purpose: share for share in shares}
            problem.accumulator.provisional = state.provisional
            problem.notes.append(f"Resumed after {state.steps} saved steps.")

    def save(self, state: State, problem: Problem) -> None:
        if self.store is not None and (pairs := problem.accumulator.snapshot()) is not None:
            budget, arrays = problem.budget, Arrays()
            ledger = tuple(budget.shares.values()), budget.guaranteed, budget.measurement
            tree = _pack((state, pairs, *ledger), arrays)
            self.store.save(arrays | {"search": np.frombuffer(json.dumps(tree).encode(), np.uint8)})


def _pack(value: Any, arrays: Arrays) -> Any:
    """Return `value` as JSON can hold it, and move its arrays to `arrays`."""
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if is_dataclass(value):
        kind = f"{type(value).__module__.partition('.')[2]}:{type(value).__name__}"
        packed = {each.name: _pack(getattr(value, each.name), arrays) for each in fields(value)}
        return {"class": kind, "fields": packed}
    if isinstance(value, tuple):
        return [_pack(each, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(tree: Any, arrays: Arrays) -> Any:
    if isinstance(tree, list):
        return tuple(_unpack(each, arrays) for each in tree)
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        return arrays[tree["array"]]
    kind: Any = load(tree["class"])
    if not (is_dataclass(kind) and kind.__module__.startswith("mspp_dask.")):
        raise ValueError(f"A checkpoint cannot hold a {tree['class']}.")
    return kind(**{name: _unpack(each, arrays) for name, each in tree["fields"].items()})  # type: ignore[operator]
