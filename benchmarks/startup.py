"""How long whole commands take, with and without compiling: python -m benchmarks.startup"""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.common import header, row, timed
from mspp_dask.jobs.planted import Planted


def command(line, folder, cache, repeats=1):
    words = [sys.executable, "-m", "mspp_dask.cli", *line.split()]
    options = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": cache}, "check": True}
    seconds, _ = timed(lambda: subprocess.run(words, capture_output=True, **options), repeats)
    return f"{seconds:.2f}"


if __name__ == "__main__":
    header("Command", "First run, s", "Later, s")
    with TemporaryDirectory() as folder:
        pd.DataFrame(Planted(1000, 40, 5).array()).add_prefix("a").to_csv(f"{folder}/small.csv")
        for line, repeats in (("--help", 5), ("pairs small.csv", 3), ("demo", 1)):
            with TemporaryDirectory() as cache:
                first = command(line, folder, cache)
                row(f"`mspp {line}`", first, command(line, folder, cache, repeats))
