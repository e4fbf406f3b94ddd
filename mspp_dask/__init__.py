"""The most similar pairs among millions of points, with guaranteed recall, on Dask.

`__init__.pyi` lists the public names. Each is imported when it is first used.
"""

from mspp_dask.lazy import attach

__version__ = "0.3.0"
__getattr__, __dir__ = attach(__name__, __file__)
