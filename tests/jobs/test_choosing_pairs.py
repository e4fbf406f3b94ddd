"""The options that choose pairs, from the command line: with state, in a dry run, beside PLINK."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

from mspp_dask import find_pairs

RANDOM = np.random.default_rng(0)
SALES = pd.DataFrame(RANDOM.normal(size=(300, 3)), columns=list("xyz")).assign(
    shop=RANDOM.integers(20, size=300), day=RANDOM.integers(50, size=300)
)


@pytest.mark.parametrize(
    "options",
    [
        "--within shop --neighbors 2 --carry day",
        "--across shop --position day --max-apart 3 --top 30",
    ],
)
def test_appended_rows_are_searched_under_the_same_choice(mspp, options):
    job = f"pairs sales.csv {options} -o pairs.csv"
    SALES[:200].to_csv("sales.csv", index=False)
    mspp(f"{job} --state state")
    SALES.to_csv("sales.csv", index=False)

    assert "Built on the answer for the first 200" in mspp(f"{job} --state state").output

    built_on = Path("pairs.csv").read_text()
    mspp(job)
    assert built_on == Path("pairs.csv").read_text()


def test_a_dry_run_judges_by_the_pairs_that_count(mspp):
    SALES.assign(x=SALES.x + 100 * SALES.shop).drop(columns="day").to_csv("sales.csv", index=False)
    count = len(find_pairs("sales.csv", within="shop", threshold=50))

    plan = mspp("pairs sales.csv --within shop --threshold 50 --dry-run").output

    assert count == sum(size * (size - 1) // 2 for size in SALES.shop.value_counts())
    assert f"pairs that count: {count:,}" in " ".join(plan.split())
    assert f"about {count:,}" in plan


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs plink1.9")
def test_plink_finds_the_same_linkage_and_none_after_pruning(mspp):
    random = np.random.default_rng(0)
    calls = np.repeat(random.integers(3, size=(60, 150)), 5, axis=0).astype(float)
    calls = np.where(random.random(calls.shape) < 0.2, random.integers(3, size=calls.shape), calls)
    calls[random.random(calls.shape) < 0.02] = np.nan
    places = {"chromosome": np.repeat(["1", "2"], 150), "bp_position": 1000 * np.arange(1, 301)}
    to_bed("x.bed", calls.T, properties=places)

    def linked(*more):
        line = "plink1.9 --bfile x --r2 --ld-window 999 --ld-window-kb 3 --ld-window-r2 0.3"
        subprocess.run([*line.split(), *more], check=True, capture_output=True)
        return pd.read_csv("plink.ld", sep=r"\s+")

    mspp("pairs x.bed --r2 0.3 --max-apart 3000 -o ld.csv")
    ours, theirs = pd.read_csv("ld.csv").sort_values(["i", "j"]), linked()
    columns = ["chromosome_i", "position_i", "position_j", "r2"]
    np.testing.assert_allclose(ours[columns], theirs[["CHR_A", "BP_A", "BP_B", "R2"]], rtol=1e-5)
    mspp("prune x.bed --r2 0.3 --max-apart 3000 -o x.csv")
    assert len(theirs) > 100 and linked("--extract", "x.prune.in").empty
