"""Exact search among rows of bits, which compares one row with a whole tile at a time.

A tile is stored transposed: the *slice* of an attribute has a bit for each of its 512 points. A row
adds up the slices of its own set bits with carry-save adders, and so counts for all those points at
once how many of its bits they lack. It takes its rarest bits first, and stops as soon as every
point lacks too many. Rows are sorted by their number of set bits, which also bounds the score
(Swamidass and Baldi 2007).

Bound: no pair is missed. If x and y are within Hamming distance d, then y lacks at most
(d + |x| - |y|) / 2 of the bits of x. A Jaccard index of at least T means that
d <= (|x| + |y|) (1 - T) / (1 + T).
"""
