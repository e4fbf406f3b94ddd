"""Search that compares the binary codes of all pairs by popcount, and scores the close ones.

The codes are those of `methods/hashing`. Filtering by their Hamming distance follows Charikar
(2002), and suits pairs that stand out too little for hashing rounds.

Bound: a pair within the radius is missed only if its codes differ in more bits than the cut. That
is a binomial tail (`hashing/guarantee.py`), and has a share of the recall budget.
"""
