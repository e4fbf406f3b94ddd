"""Public names that load on first use, so that `mspp --help` need not import Numba or Dask."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def loader(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. `homes` gives the module in it that holds each name."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return load
