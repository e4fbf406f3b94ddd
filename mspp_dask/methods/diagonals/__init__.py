"""Exact search among the windows of a series, along the diagonals of their table of pairs.

The covariance of two windows follows from that of the two before them, by the update that SCAMP
uses (Zimmerman et al. 2019), so a pair costs the same at any width. Some steps at a time are summed
in float32, and one test of their peak rejects them all. The sums go into float64 totals, beside a
bound on their error, and a total is summed afresh when that error would matter.

Bound: no pair is missed. A pair is rejected only if its distance, less that error, is too large.
"""
