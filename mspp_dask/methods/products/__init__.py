"""Exact search for the largest inner products of dense rows.

Rows are sorted by their norm, and a pair is skipped if the product of its norms is too small, as
in LEMP (Teflioudi, Gemulla and Mykytiuk 2015). The others are multiplied as the reduced points of
`spaces/products/bound.py`.

Bound: no pair is missed. Both products are at least the score, even after rounding.
"""
