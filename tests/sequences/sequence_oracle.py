"""Equation (4), literally, and searches that try everything."""

from fractions import Fraction
from functools import cache
from math import comb


def contains(text, part):
    if isinstance(text, str | bytes):
        return part in text
    return any(text[k : k + len(part)] == part for k in range(len(text)))


def literal(query, *texts):
    """Every substring of the query that occurs in one of the texts adds its length."""
    n = len(query)
    parts = (query[i:j] for i in range(n) for j in range(i + 1, n + 1))
    total = sum(len(part) for part in parts if any(contains(text, part) for text in texts))
    return Fraction(total, comb(n + 2, 3) or 1)


@cache
def quick(query, text):
    """The same for long strings: a substring can only occur if its prefixes and suffixes do."""
    total = length = 0
    for i in range(len(query)):
        length = max(length - 1, 0)
        while i + length < len(query) and query[i : i + length + 1] in text:
            length += 1
        total += length * (length + 1) // 2
    return Fraction(total, comb(len(query) + 2, 3) or 1)


def scan(query, items, top=1, threshold=None, score=quick):
    scores = [(k, score(query, item)) for k, item in enumerate(items) if item is not None]
    scores.sort(key=lambda match: -match[1])
    return [(k, float(value)) for k, value in scores if float(value) >= (threshold or 0)][:top]


def all_pairs(items, top=None, threshold=None, score=quick):
    pairs = [
        (i, j, value)
        for i, query in enumerate(items)
        if query is not None
        for j, value in scan(query, items, None, threshold, score)
        if i != j
    ]
    return sorted(pairs, key=lambda pair: (-pair[2], pair[0], pair[1]))[:top]


def halve(query, items):
    """The paper's dichotomic search. The items are distinct, and none holds a line break."""
    start, stop = 0, len(items)
    while stop - start > 1:
        middle = (start + stop) // 2
        left, right = "\n".join(items[start:middle]), "\n".join(items[middle:stop])
        start, stop = (
            (start, middle) if quick(query, left) >= quick(query, right) else (middle, stop)
        )
    return [(start, float(quick(query, items[start])))]


def other_strand(dna):
    return "".join({"A": "T", "C": "G", "G": "C", "T": "A"}[base] for base in reversed(dna))


def noise(random, length, letters="abcd"):
    return "".join(random.choices(letters, k=length))


def mutate(random, text, edits, letters="abcd"):
    symbols = list(text)
    for _ in range(edits):
        place = random.randrange(len(symbols) + 1)
        symbols[place : place + random.randrange(2)] = noise(random, random.randrange(2), letters)
    return "".join(symbols)
