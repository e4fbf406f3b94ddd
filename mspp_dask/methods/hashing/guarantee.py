"""Return the probability that hashing misses a pair.

Two points differ in each of the `length` bits of their codes independently, with a probability p
that rises with their distance, so their Hamming distance h is binomial. They are missed if h is
above the *cut*, or if no round groups them. A round with a key of c bits does so with probability
C(length - h, c) / C(length, c). Rounds share one code, so misses multiply only for a given h.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import special

MOST_ROUNDS = 100_000


@lru_cache(maxsize=64)
def _most_flips(length: int, miss: float) -> np.ndarray:
    cuts = np.arange(length)
    return special.betaincinv(cuts + 1, length - cuts, miss)


def least_cut(p: np.ndarray | float, length: int, miss: float) -> np.ndarray:
    """Return the lowest cut that h exceeds with a probability of at most `miss`."""
    return np.searchsorted(_most_flips(length, miss), p)


def above_cut(p: np.ndarray | float, length: int, cut: int) -> np.ndarray:
    """Return the probability that h exceeds `cut`."""
    return special.bdtrc(min(cut, length), length, p)


def distance_law(p: float, length: int) -> np.ndarray:
    """Return the probability of each h from 0 to `length`."""
    h = np.arange(length + 1)
    ways = special.gammaln(length + 1) - special.gammaln(h + 1) - special.gammaln(length - h + 1)
    return np.exp(ways + special.xlogy(h, p) + special.xlog1py(length - h, -p))


@lru_cache(maxsize=256)
def log_apart(length: int, bits: int) -> np.ndarray:
    """Return for each h the log of the probability that one round does not group a pair."""
    agreeing = length - np.arange(length + 1)[:, None] - np.arange(bits)
    grouped = np.prod(np.maximum(agreeing, 0) / (length - np.arange(bits)), axis=1)
    return np.log1p(-np.minimum(grouped, 1 - 1e-16))


def never_grouped(p: float, length: int, keys: Sequence[int]) -> float:
    """Return the probability that no round groups a pair, given the bits of each round's key."""
    return float(distance_law(p, length) @ np.exp(_log_missed(length, keys)))


def rounds_needed(p: float, length: int, bits: int, miss: float, keys: Sequence[int]) -> int:
    """Return how many rounds after those with `keys` bring `never_grouped` within `miss`.

    The answer is capped at MOST_ROUNDS.
    """
    weights = distance_law(p, length) * np.exp(_log_missed(length, keys))
    apart, rounds = log_apart(length, bits), 0
    while rounds < MOST_ROUNDS:
        terms = weights * np.exp(apart * rounds)
        if (missed := terms.sum()) <= miss:
            return rounds
        # The logarithm of the sum is convex, so Newton's method never overshoots.
        step = np.log(missed / miss) * missed / max(-(terms @ apart), 1e-300)
        rounds += int(min(np.ceil(step), MOST_ROUNDS))
    return MOST_ROUNDS


def _log_missed(length: int, keys: Sequence[int]) -> np.ndarray:
    logs = (keys.count(bits) * log_apart(length, bits) for bits in set(keys))
    return sum(logs, np.zeros(length + 1))
