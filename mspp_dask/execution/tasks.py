"""Builds Dask tasks without letting Dask search their arguments for further tasks."""

from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any
from uuid import uuid4

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """Like `delayed(function)(*arguments)`, which would take dataclasses apart to look for tasks.

    Here only an argument itself, or an item of a list, can be a task.
    """
    needs: list[Any] = []

    def link(argument: Any) -> Any:
        if isinstance(argument, Delayed):
            needs.append(argument)
            return TaskRef(argument.key)
        return List(*map(link, argument)) if type(argument) is list else DataNode(None, argument)

    key = f"{getattr(function, 'func', function).__name__}-{uuid4().hex}"
    layer: dict[Any, Task] = {key: Task(key, function, *map(link, arguments))}
    return Delayed(key, HighLevelGraph.from_collections(key, layer, needs))


def shared(value: Any) -> Delayed:
    """A value that many tasks use, stated once in the graph."""
    key = f"shared-{uuid4().hex}"
    return Delayed(key, {key: DataNode(key, value)})


def regroup(splits: Sequence[Delayed], parts: int) -> list[list[Delayed]]:
    """Given tasks that each return `parts` pieces, the tasks of each part's pieces."""
    return [[task(getitem, split, part) for split in splits] for part in range(parts)]
