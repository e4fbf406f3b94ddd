"""Exact search among dense rows, by a lower bound on the distance of every pair.

Rows are reduced to their leading principal components, as in the filter-and-refine method of
Faloutsos, Ranganathan and Manolopoulos (1994), and sorted into a k-d tree (Bentley 1975). Pairs of
leaves and tiles whose bounding boxes are too far apart are skipped whole.

Bound: no pair is missed. A pair is rejected only if its lower bound, less a bound on its rounding
error, exceeds the radius.
"""
