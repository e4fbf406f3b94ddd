"""What every benchmark shares: real data, a stopwatch and a table."""

import os
import sys
import time
from pathlib import Path

import numpy as np


def data_path(name):
    """The file `name` in the folder MSPP_DATA, or None, with a note, if it is not there."""
    path = Path(os.environ.get("MSPP_DATA", "."), name)
    if path.exists():
        return path
    print(f"Skipped: no {name} in MSPP_DATA.", file=sys.stderr)
    return None


def load(name):
    """The matrix `x` of `name`.npz in MSPP_DATA, or None."""
    path = data_path(f"{name}.npz")
    return path and np.load(path)["x"]


def timed(work, repeats=1):
    """Return the least seconds that `work()` took in `repeats` calls, and its last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def row(*cells):
    """Print one row of a Markdown table, at once."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def figure(value):
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def run_parts(parts):
    """Run the functions named on the command line, or all."""
    names = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"No part {', '.join(unknown)}. Choose from: {', '.join(names)}.")
    for name in sys.argv[1:] or names:
        names[name]()
