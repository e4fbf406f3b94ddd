"""Exact search among sparse rows, by an inverted index that is read rarest attribute first.

Every metric is turned into a least product that two rows need (`bounds.py`). If the first attribute
that they share is f, their product is at most the product of their lengths from f on. So only the
start of a row, its *prefix*, needs to be looked up, and only the start of each attribute's list of
postings, which is sorted by that length (Bayardo, Ma and Srikant 2007; Anastasiu and Karypis 2014).
A mask of each posting's attributes then rejects most of what is left (`masks.py`).

Bound: no pair is missed.
"""
