"""Lets a search resume: it notes what each wave told the search, and replays those notes."""

import json
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from mspp_dask.engine.answers import Answer
from mspp_dask.stages.keepers import Found
from mspp_dask.stages.rounds import NO_QUEUE


class Checkpoint(Protocol):
    """Holds the last arrays saved by a search with the same input and settings."""

    def load(self) -> dict[str, np.ndarray] | None: ...

    def save(self, arrays: dict[str, np.ndarray]) -> None: ...


class Journal:
    """A search must steer by what `wave` returns alone, since the answer may be further on."""

    def __init__(self, answer: Answer, checkpoint: Checkpoint | None) -> None:
        self.answer, self.checkpoint = answer, checkpoint
        self.notes: list[Any] = []
        self.position = self.replayed = 0
        self.queue = NO_QUEUE  # What waves have queued, and left for a later one to score.
        if checkpoint is not None and (saved := checkpoint.load()) is not None:
            self.notes = json.loads(saved["notes"].tobytes())
            answer.restore(Found(saved["keys"], saved["scores"]))
            self.queue = saved["queue"]

    def settle(self, value: Any) -> Any:
        """`value`, or what it was at this point of the search that is being resumed."""
        if self.position == len(self.notes):
            self.notes.append(value)
        self.position += 1
        return self.notes[self.position - 1]

    def wave(self, work: Callable[[], Any]) -> Any:
        """Do `work`, unless it was done before, and return its note, which JSON must hold."""
        if self.position < len(self.notes):
            self.replayed += 1
            return self.settle(None)
        note = self.settle(work())
        if self.checkpoint is not None and (found := self.answer.so_far()) is not None:
            notes = np.frombuffer(json.dumps(self.notes).encode(), np.uint8)
            self.checkpoint.save({"notes": notes, "queue": self.queue, **found._asdict()})
        return note
