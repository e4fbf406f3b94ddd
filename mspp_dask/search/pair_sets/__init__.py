"""Pair sets: which pairs of points count.

`sides.py` has the three that say where `i` and `j` come from. Any number of the restrictions in
`restrictions.py` can narrow one of them.
"""
