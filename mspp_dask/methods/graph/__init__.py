"""A graph of nearest neighbours whose mean recall is measured, for dense rows.

Each point is compared with the members of its nearest k-means cells, and then with its neighbours'
neighbours, as in NN-descent (Dong, Charikar and Li 2011). All of that uses quantised points, and
only the final lists are scored exactly. After each pass a random sample is checked against its true
neighbours, which the graph never learns.

Bound: none for a single pair. The share of all true neighbours that is found reaches `mean_recall`,
with a confidence of `recall`.
"""
