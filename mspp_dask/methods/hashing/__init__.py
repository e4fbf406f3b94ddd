"""Search by hashing rounds, after Saha, Soliman and Rajasekaran's MSPP, with a recall guarantee.

It has four stages:

1. `encode.py` turns each point into a binary code, by locality-sensitive hashing.
2. `rounds.py` groups the codes by a random key of their bits, and compares those in each group.
3. `queue.py` merges the workers' heaps into one queue of the pairs with the closest codes.
4. `search/rerank.py` scores the queued pairs exactly.

`method.py` repeats the last three until the guarantee holds, and `probe.py` runs a few rounds to
learn the radius before a method is chosen.

Bound: a pair within the radius is missed only if its codes differ in more bits than the *cut*, or
if no round groups it. `guarantee.py` gives both probabilities, and each has a share of the recall
budget.
"""
