"""Exact search within a small Hamming distance, by rounds whose keys are chosen and not drawn.

The bits are dealt into m groups. Two rows that differ in at most d bits agree in at least m - d
whole groups, so there is a round for each choice of m - d groups, with their bits as its key
(Manku, Jain and Das Sarma 2007). The rounds and their queue are those of `methods/hashing`.

Bound: no pair is missed.
"""
