"""Public names that load on first use, so that `mspp --help` need not import Numba or Dask."""

import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any


def attach(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the `__getattr__` and `__dir__` of a package whose stub file imports its names.

    Editors and type checkers read the same stub, so they see exactly the names that exist.
    """

    @cache
    def modules() -> dict[str, str]:
        stub = Path(file).with_suffix(".pyi").read_text("utf-8")
        found = re.findall(r"^from (\S+) import (\w+) as \2$", stub, re.MULTILINE)
        return {name: module for module, name in found}

    def load(name: str) -> Any:
        if name == "__all__":
            return sorted(modules())
        if name not in modules():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(modules()[name]), name)
        setattr(sys.modules[package], name, value)
        return value

    return load, lambda: sorted(modules())
