import numpy as np
import pytest
from bed_reader import to_bed

import mspp_dask as mspp

RANDOM = np.random.default_rng(0)
GENOTYPES = RANDOM.binomial(2, np.resize([0.4, 0.01, 0.01, 0.01], 400), (30, 400)).astype(float)
COMMON = GENOTYPES.mean(axis=0) / 2 >= 0.2


@pytest.mark.parametrize("name", ["pairs", "outliers", "network", "prune", "differential"])
def test_maf_leaves_out_variants_when_the_points_are_people(name, tmp_path):
    to_bed(tmp_path / "study.bed", GENOTYPES)
    function = mspp.prune_features if name == "prune" else getattr(mspp, f"find_{name}")
    groups, common = {}, {"min_samples": 0} if name == "network" else {}
    if name == "differential":
        groups = {"groups": np.arange(400) < 200}
        common = {"groups": groups["groups"][COMMON], "maf": 0}
    found = function(tmp_path / "study.bed", points="columns", maf=0.2, **groups)
    wanted = function(GENOTYPES[:, COMMON], points="rows", **common)
    assert found.i.tolist() == wanted.i.tolist() != []
    np.testing.assert_allclose(found.score, wanted.score)
    assert f"Left out {np.sum(~COMMON)} of the 400 variants" in found.report.summary()
