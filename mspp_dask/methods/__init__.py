"""The search algorithms, each in a folder with its cost model, its Dask graph and its kernels.

A folder's `method.py` has its subclass of `search.method.Method`, and `registry.METHODS` has its
row. `tiles` is not a method, but the loop over all pairs that several of them share.
"""
