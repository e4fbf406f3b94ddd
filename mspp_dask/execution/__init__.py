"""Runs Dask graphs, on threads or on a cluster. Nothing here knows about points or pairs."""
