"""The applications on time series beside STUMPY.

    MSPP_DATA=FOLDER STUMPY_PYTHON=PYTHON python -m benchmarks.series [PART ...]

STUMPY runs in its own interpreter, and is left out without one. Its time is quadratic in the
windows, so it is timed on the start of the series and scaled. Our answer for that start is compared
with its answer.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import mspp_dask as mspp
from benchmarks.common import figure, header, load, row, run_parts, timed

# Each defines `work`, which returns distances.
CACHED = "import stumpy; stumpy.cache._enable()\n"
STUMP = CACHED + "work = lambda x: stumpy.stump(x, window).P_"
MSTUMP = CACHED + "work = lambda x: stumpy.mstump(np.ascontiguousarray(x.T), window)[0][-1]"
MATCH = CACHED + (
    "stumpy.config.STUMPY_EXCL_ZONE_DENOM = window / (window - 1.5)\n"
    "work = lambda x: stumpy.match(x[:window], x, max_distance=np.inf, max_matches=10)[:, 0]"
)
PEER = """
import time, warnings, numpy as np
warnings.simplefilter("ignore")
series, window = np.load("series.npy"), {window}
{code}
work(series[: 5 * window])
start = time.perf_counter()
found = np.array(work(series), float)
np.savez("found.npz", seconds=time.perf_counter() - start, found=found)
"""
PART = 40_000


def peer(code, series, window):
    """The seconds that STUMPY takes and the distances that it finds, or None without it."""
    if "STUMPY_PYTHON" not in os.environ:
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "series.npy"), series.astype(np.float64))
        program = PEER.format(window=window, code=code)
        subprocess.run([os.environ["STUMPY_PYTHON"], "-c", program], check=True, cwd=folder)
        with np.load(Path(folder, "found.npz")) as found:
            return float(found["seconds"]), found["found"]


def windows_ratio(series, part, window, exclusion):
    return ((len(series) - window - exclusion) / (part - window - exclusion)) ** 2


def agreement(ours, theirs):
    theirs = np.where(np.isfinite(theirs), theirs, np.nan)
    return f"{np.isclose(ours, theirs, atol=1e-3, equal_nan=True).mean():.2%}"


def warm(series, window, **options):
    for function in mspp.matrix_profile, mspp.find_discords, mspp.find_motifs:
        function(series[: 20 * window], window=window, **options)


def profile_and_discords(name, series, window):
    warm(series, window)
    seconds, profile = timed(partial(mspp.matrix_profile, series, window=window))
    discords, found = timed(partial(mspp.find_discords, series, window=window))
    print(f"\nThe profile took {seconds:.2f} s by {profile.report.plan}.")
    print(f"The discords took {discords:.2f} s: {list(found)}, {found.report.plan}.")
    header(name, "mspp", "STUMPY, scaled", "Ratio", "Same distances")
    if theirs := peer(STUMP, series[:PART], window):
        scaled = theirs[0] * windows_ratio(series, PART, window, window / 4)
        same = agreement(mspp.matrix_profile(series[:PART], window=window).score, theirs[1])
        for work, ours in ("profile", seconds), ("3 discords", discords):
            row(work, f"{figure(ours)} s", f"{figure(scaled)} s", f"{figure(scaled / ours)}×", same)


def noise():
    profile_and_discords("noise", np.random.default_rng(0).normal(size=200_000), 500)


def ecg():
    if (series := load("ecg")) is not None:
        profile_and_discords("ecg", series[:1_000_000], 1000)


def power():
    if (series := load("power_gap")) is not None:
        profile_and_discords("power_gap", series[:1_000_000], 1000)


def channels():
    random, window, part = np.random.default_rng(0), 500, 8000
    sets = {"noise": random.normal(size=(200_000, 3))}
    sets["random walks"] = sets["noise"].cumsum(axis=0)
    if (series := load("ecg")) is not None:
        sets["three stretches of ecg"] = series[np.isfinite(series)][:600_000].reshape(3, -1).T
    header("Top motif of 3 channels", "mspp", "mstump, scaled", "Ratio")
    theirs = peer(MSTUMP, sets["noise"][:part], window)
    for name, series in sets.items():
        warm(series, window, columns=":")
        seconds, _ = timed(partial(mspp.find_motifs, series, window=window, top=1, columns=":"))
        scaled = theirs[0] * windows_ratio(series, part, window, 0) if theirs else np.nan
        row(name, f"{figure(seconds)} s", f"{figure(scaled)} s", f"{figure(scaled / seconds)}×")


def matches():
    series = np.random.default_rng(0).normal(size=10_000_000).cumsum()
    header("Ten matches", "mspp", "stumpy.match", "Ratio", "Same distances")
    for window in 50, 500:
        seconds, found = timed(partial(mspp.find_matches, series, series[:window], top=10), 2)
        theirs, wanted = peer(MATCH, series, window) or (np.nan, found.score)
        times = f"{figure(seconds)} s", f"{figure(theirs)} s", f"{figure(theirs / seconds)}×"
        row(f"window {window}", *times, agreement(found.score, wanted))


def ten_motifs():
    if (series := load("power_gap")) is not None:
        warm(series, 1000)
        seconds, found = timed(partial(mspp.find_motifs, series, window=1000, top=10))
        print(f"{seconds:.1f} s in {found.report.searches} searches: {list(found)}")


if __name__ == "__main__":
    run_parts([noise, ecg, power, channels, matches, ten_motifs])
