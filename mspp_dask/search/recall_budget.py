"""The account of the probability that a true pair is missed. The recall guarantee is kept here.

A search may miss a given pair with a probability of at most 1 - `recall`. Whatever can lose a pair
must first get a share of that from the budget, and no share is ever given back. By the union bound
the guarantee then holds, whichever plans the search goes through.

A method may instead *measure* the recall of the whole answer on a sample. The budget is then the
probability that its lower bound is wrong, and each look at the sample takes a share.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Share:
    """One line of the ledger."""

    purpose: str  # The way in which a pair can be lost.
    allowed: float  # The probability that was set aside for it.
    reached: float = 0.0  # The bound on it in the end, or 0 if the answer does not rest on it.


@dataclass(frozen=True)
class MeanRecall:
    """The share of all true pairs that were found."""

    measured: float  # In a random sample.
    at_least: float  # A lower confidence bound for the whole answer.
    sample: int  # The number of points that were drawn.


class RecallBudget:
    """A method prices itself with `offer`, calls `spend` before it searches, and `settle` after.

    Nothing checks that it does: a method that never calls these counts as missing nothing.
    """

    def __init__(self, recall: float) -> None:
        self.total = 1 - recall
        self.shares: dict[str, Share] = {}
        self.reserve = 0.0  # The part of the total that may not be spent yet.
        self.guaranteed = True  # A method that has no bound sets this to False.
        self.measurement: MeanRecall | None = None

    def offer(self, *purposes: str, share: float = 1.0) -> float:
        """Return what `spend` would, without spending it."""
        if purposes[0] in self.shares:
            return self.shares[purposes[0]].allowed
        left = self.total * (1 - self.reserve) - sum(each.allowed for each in self.shares.values())
        return left * share / len(purposes) if left > 1e-9 * self.total else 0.0

    def spend(self, *purposes: str, share: float = 1.0) -> float:
        """Divide this `share` of what is left equally among `purposes`, and return what each gets.

        Purposes that have their share already keep it, so each step of a method can ask again.
        """
        allowed = self.offer(*purposes, share=share)
        for purpose in purposes:
            self.shares.setdefault(purpose, Share(purpose, allowed))
        return allowed

    def settle(self, purpose: str, reached: float) -> None:
        """Record the bound that a finished method reached."""
        self.shares[purpose] = replace(self.shares[purpose], reached=float(reached))

    def measure(self, measurement: MeanRecall) -> None:
        """Record that the answer rests on a measurement, and has no guarantee for each pair."""
        self.measurement, self.guaranteed = measurement, False

    def supersede(self) -> None:
        """Record that all pairs are searched again, so the answer rests on no earlier share."""
        for purpose in self.shares:
            self.settle(purpose, 0)

    @property
    def recall(self) -> float | None:
        """The least probability with which each true pair was found, or None if there is none."""
        return self._confidence if self.guaranteed else None

    @property
    def mean_recall(self) -> dict[str, Any] | None:
        """The measurement, if there is one, with the probability that its bound holds."""
        if self.measurement is None:
            return None
        return asdict(self.measurement) | {"confidence": self._confidence}

    @property
    def _confidence(self) -> float:
        return 1.0 - min(sum(share.reached for share in self.shares.values()), 1)

    @property
    def ledger(self) -> list[dict[str, Any]]:
        return [asdict(share) for share in self.shares.values()]
