"""The plan, the guarantee and the Dask graphs."""
