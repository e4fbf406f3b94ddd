"""Exact search among the pairs in which a dense row has missing values.

The sums over the attributes that two rows share are matrix products of their values, their squares
and their masks, as in scikit-learn's `nan_euclidean_distances`. In float32 they bound the score.

Bound: no pair is missed. A pair is rejected only beyond a bound on the rounding of those sums.
"""
