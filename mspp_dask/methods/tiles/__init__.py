"""The loop over all pairs of points, for the methods that filter every pair and score the rest.

Points are held in *blocks*, each as large as a task can take. A block is cut into *tiles* of 512
points, and a tile into *leaves* of 64, which lie side by side in vector registers. The pairs of
tiles form a grid, and one step of a search covers a diagonal *band* of it.

A method supplies a `CandidateFilter` (`filters.py`) and advances a `Sweep` (`sweep.py`).
`schedule.py` builds the Dask graph of a band, and `task.py` is what runs on a worker.
"""
