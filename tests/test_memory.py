"""A search keeps to its memory budget, or is refused with a budget that it does keep to."""

import json
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import mspp_dask

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs the limits of Linux")

# Prints the budget that the refusal named, and the memory that the call then took.
MEASURED = """
import json, re, resource, sys, threading, time
import dask, numpy as np, psutil, mspp_dask
from dask.utils import parse_bytes

resource.setrlimit(resource.RLIMIT_DATA, (6 * 10**9,) * 2)
dask.config.set(num_workers=2)
name, (points, attributes), options = json.loads(sys.argv[1])
function, random = getattr(mspp_dask, name), np.random.default_rng(0)

def make(*shape):
    if attributes > points:
        return random.integers(3, size=shape, dtype=np.uint8)
    return random.standard_normal(shape, np.float32)

for method in ("exact", "hash"):  # Loads the kernels.
    function(make(300, min(attributes, 50)), **options | {"method": method, "recall": 0.9})
x = make(points, attributes)
try:
    function(x, memory="100MB", **options)
    sys.exit("It was not refused.")
except mspp_dask.InputError as error:
    budget = re.search(r"Raise memory to (\\S+),", str(error))[1]

sizes = [psutil.Process().memory_info().rss]
def watch():
    while not time.sleep(0.01):
        sizes.append(psutil.Process().memory_info().rss)
threading.Thread(target=watch, daemon=True).start()
function(x, memory=budget, **options)
print(parse_bytes(budget), max(sizes) - sizes[0])
"""


def python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    assert done.returncode == 0, done.stderr
    return [int(word) for word in done.stdout.split()]


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


@on_linux
@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("find_pairs", (40, 150_000), {}),
        ("find_pairs", (1_200_000, 2), {}),
        slow("find_pairs", (40, 2_000_000), {}),
        slow("find_pairs", (5_000_000, 2), {}),
        slow("find_pairs", (1_500_000, 2), {"recall": 1}),
        slow("find_pairs", (1_000_000, 2), {"neighbors": 1}),
        slow("find_pairs", (40, 200_000), {"method": "hash"}),
        slow("find_pairs", (1500, 70_000), {}),
        slow("find_duplicates", (1_000_000, 2), {"threshold": 1e-4}),
        slow("find_outliers", (700_000, 2), {}),
        slow("find_outliers", (40, 200_000), {}),
        slow("find_clusters", (1_000_000, 2), {}),
        slow("find_clusters", (40, 200_000), {}),
    ],
    ids=str,
)
def test_the_budget_that_a_refusal_names_is_kept(name, shape, options):
    budget, used = python(MEASURED, json.dumps([name, shape, options]))
    assert used <= budget <= 6 * used


@pytest.mark.parametrize("shape", [(40, 2_000_000), (5_000_000, 2)], ids=str)
@pytest.mark.parametrize("name", ["find_pairs", "find_outliers", "find_clusters"])
def test_a_refusal_comes_before_the_memory_is_taken(name, shape):
    function, x = getattr(mspp_dask, name), np.zeros(shape, np.uint8)
    tracemalloc.start()
    try:
        with pytest.raises(mspp_dask.InputError, match=r"the budget is 100MB\. Raise memory to"):
            function(x, memory="100MB")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_a_refused_answer_names_a_budget_that_holds_it():
    x = np.random.default_rng(0).random((1000, 2))
    with pytest.raises(mspp_dask.InputError, match="about 200,000 pairs") as refusal:
        mspp_dask.find_pairs(x, neighbors=200, memory="16MB")
    budget = re.search(r"Raise memory to (\S+),", str(refusal.value))[1]
    assert len(mspp_dask.find_pairs(x, neighbors=200, memory=budget)) == 200_000


@on_linux
def test_the_default_budget_is_half_of_what_ulimit_allows():
    code = """
import re, resource, numpy as np, mspp_dask
for kind, limit in [("AS", 3000), ("DATA", 2000), ("RSS", 1000)]:
    resource.setrlimit(getattr(resource, "RLIMIT_" + kind), (limit * 10**6,) * 2)
    try:
        mspp_dask.find_pairs(np.zeros((100_000, 2)), neighbors=99_999)
    except mspp_dask.InputError as error:
        print(re.search(r"the budget is ([\\d,]+)MB", str(error))[1].replace(",", ""))
"""
    assert python(code) == [1500, 1000, 500]


@pytest.mark.parametrize(
    ("group", "files"),
    [
        ("0::/", {"memory.max": "300000000"}),
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.high": "300000000"}),
        ("3:cpu:/a\n2:memory:/docker/7", {"memory/memory.limit_in_bytes": "300000000"}),
    ],
)
def test_the_limit_of_a_control_group_is_read(tmp_path, group, files):
    from mspp_dask.execution.memory_limit import memory_limit

    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory_limit(tmp_path) == 300_000_000


def test_differential_is_refused_for_all_its_samples_at_once():
    """The budget that would do for one group of samples is not enough for both."""
    x, groups = np.zeros((30, 300_000), np.float32), np.arange(300_000) % 2
    with pytest.raises(mspp_dask.InputError, match="of 300,000 attributes"):
        mspp_dask.find_differential(x, groups, points="rows", memory="100MB")
