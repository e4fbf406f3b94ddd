"""The kernels as they are built for other processors."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import naive, samples, test_rounds, test_exact_filter
from mspp_dask import find_pairs
from mspp_dask.simd import vectors

assert vectors.CODE_SLOWNESS > vectors.FLOAT_SLOWNESS > 1
x = samples.structured(700, 30)
x[5, 5] = float("nan")
for method in samples.METHODS:
    for options in ({"metric": "euclidean"}, {"metric": "cosine", "absolute": True}):
        pairs = find_pairs(x[6:], method=method, recall=samples.SURE, top=900, **options)
        assert pairs.report.method == method
        naive.check(pairs, x[6:], top=900, **options)
naive.check(find_pairs(x[:80], neighbors=2), x[:80], neighbors=2)
test_rounds.test_rounds_queue_each_close_pair_that_they_group_once(16, False, "two")
for kind in ("spiky", "parallel"):
    test_exact_filter.test_close_pairs_pass_and_far_ones_do_not(True, 601, kind, True)
"""
BUILDS = {"generic": ""}
if platform.machine() == "x86_64":
    BUILDS["haswell"] = "+ssse3,+avx2,+fma,+bmi,+bmi2,+popcnt"


def test_builds_without_wide_vectors_match_the_oracle(tmp_path):
    folders = os.pathsep.join(
        map(str, [Path(__file__).parents[1] / "methods", *Path(__file__).parents[1:3]])
    )
    shared = {"PYTHONPATH": folders, "NUMBA_CACHE_DIR": str(tmp_path)}
    runs = {
        name: subprocess.Popen(
            [sys.executable, "-c", SCRIPT],
            env=os.environ | shared | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
            stderr=subprocess.PIPE,
            text=True,
        )
        for name, features in BUILDS.items()
    }
    errors = {name: run.communicate()[1] for name, run in runs.items()}
    for name, run in runs.items():
        if run.returncode:
            pytest.fail(f"The {name} build failed:\n{errors[name]}")
