"""NumPy on one block of points. Nothing here knows about Dask."""
