"""Exact search for points that have few partners each: small groups, windows, or a few queries.

Learning a bound, encoding the points and sorting them would then cost more than the pairs do. So
this method needs no pilot, and works from the rows themselves. Once points are in the order of
their keys, the partners of each are one run of points (`search/pair_sets/spans.py`). A *panel* of
16 neighbouring points, the *columns*, meets all the *rows* in their runs, which gives a lower and
an upper bound for each pair. Only the pairs that those bounds cannot rule out are scored.

Bound: no pair is missed. The bounds allow for their own rounding.
"""
