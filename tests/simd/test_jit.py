"""The cache of compiled kernels."""

import re
import tomllib
from pathlib import Path

import numba

from mspp_dask.simd.jit import source_digest


def test_a_change_to_any_included_source_changes_the_key(tmp_path):
    def digest(name, scalars):
        package = tmp_path / name
        (package / "simd").mkdir(parents=True)
        (package / "kernel.py").write_text("from mspp_dask.common import (\n    inner,\n)\n")
        (package / "common.py").write_text("from mspp_dask.simd import scalars\n")
        (package / "simd" / "scalars.py").write_text(scalars)
        (package / "unrelated.py").write_text(name)
        return source_digest(package / "kernel.py", package)

    assert digest("one", "LOW = 1") == digest("two", "LOW = 1") != digest("three", "LOW = 2")


def test_numba_has_an_upper_pin_as_its_private_attributes_are_used():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    (pin,) = (line for line in project["project"]["dependencies"] if line.startswith("numba"))
    assert numba.version_info.minor < int(re.search(r"<0\.(\d+)", pin)[1])
