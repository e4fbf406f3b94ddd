"""Exact search among the windows of a series, along the diagonals of their table of pairs.

The product of two windows follows from that of the two before them, as in STOMP (Zhu et al. 2016),
so a pair costs the same at any width. This suits series such as noise, whose windows no principal
components tell apart.

Bound: no pair is missed. A pair is rejected only beyond a bound on the running product's rounding.
"""
