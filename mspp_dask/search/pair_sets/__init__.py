"""Pair sets: which pairs of points count.

`sides.py` has the three that say where `i` and `j` come from. Any number of restrictions can narrow
one of them: `restrictions.py` has the general ones, and `options.py` those that users ask for.
A new rule on pairs is a subclass of `KeyRange`, and not of `PairSet`.
"""
