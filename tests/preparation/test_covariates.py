"""Covariates in pairs, networks and differential correlation, against least squares."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mspp_dask import InputError, find_differential, find_network, find_pairs

RANDOM = np.random.default_rng(0)
NAMES = [f"s{k}" for k in range(48)]
AGE, BATCH = RANDOM.integers(20, 80, 48) + 0.5, RANDOM.permutation(48) % 3 + 1
SHEET = pd.DataFrame({"age": AGE, "batch": np.array(list("-xyz"))[BATCH]}, NAMES)
DESIGN = np.column_stack([np.ones(48), AGE, BATCH == 2, BATCH == 3])
GENES = RANDOM.normal(size=(25, 48)) + RANDOM.normal(size=(25, 4)) @ (DESIGN / [1, 10, 1, 1]).T
FRAME = pd.DataFrame(GENES, columns=NAMES)


def residuals(rows, design=DESIGN):
    rows = rows.copy()
    for row in rows:
        own = ~np.isnan(row)
        row[own] -= design[own] @ np.linalg.lstsq(design[own], row[own])[0]
    return rows


def check(found, rows, count=20):
    r = pd.DataFrame(rows.T).corr().to_numpy()
    assert found.score == pytest.approx(r[found.i, found.j], abs=1e-12)
    assert found.score == pytest.approx(np.sort(r[np.triu_indices(len(r), 1)])[::-1][:count])


def saved(frame, path, **options):
    (frame.to_parquet if path.suffix == ".parquet" else frame.to_csv)(path, **options)
    return str(path)


SHUFFLED = SHEET.sample(frac=1, random_state=0)
WAYS = {
    "frame": lambda folder: (FRAME, SHUFFLED),
    "frame with a column of names": lambda folder: (FRAME, SHUFFLED.reset_index()),
    "mapping": lambda folder: (FRAME, {"age": SHUFFLED.age, "batch": list(SHEET.batch)}),
    "array": lambda folder: (GENES, DESIGN),
    "csv": lambda folder: (FRAME, saved(SHUFFLED, folder / "c.csv", sep=";", decimal=",")),
    "parquet": lambda folder: (FRAME, saved(SHUFFLED, folder / "c.parquet")),
    "samples as columns": lambda folder: (FRAME, saved(SHUFFLED.T, folder / "c.tsv", sep="\t")),
    "in order": lambda folder: (GENES, saved(SHEET, folder / "c.csv", index=False)),
    "columns of the input": lambda folder: (
        saved(FRAME.T.add_prefix("g").assign(age=AGE, batch=BATCH), folder / "x.csv"),
        "age,factor(batch)",
    ),
    "categories that are numbers": lambda folder: (
        anndata.AnnData(GENES.T, SHEET.assign(batch=pd.Categorical(BATCH))),
        ["age", "batch"],
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_edges_are_partial_correlations_however_the_covariates_come(way, tmp_path):
    data, covariates = WAYS[way](tmp_path)
    found = find_network(data, covariates=covariates, top=20)

    check(found, residuals(GENES))
    t = found.score * np.sqrt((48 - 2 - 3) / (1 - found.score**2))
    assert found.p_value == pytest.approx(2 * stats.t.sf(t, 48 - 2 - 3), rel=1e-9)


def test_missing_values_and_samples_without_covariates():
    genes = np.where(np.random.default_rng(1).random(GENES.shape) < 0.03, np.nan, GENES)
    genes[3, BATCH == 2] = np.nan
    sheet = SHEET.iloc[1:].assign(age=[np.nan, *AGE[2:]])
    frame = pd.DataFrame(genes, columns=NAMES)
    found = find_pairs(frame, covariates=sheet, metric="pearson", top=20)

    check(found, residuals(genes[:, 2:], DESIGN[2:]))
    assert "Left out 2 of the 48 samples" in found.report.summary()


def test_logarithms_come_first_and_an_explained_gene_is_constant():
    genes = np.expm1(np.vstack([GENES / 9, AGE / 100]))
    found = find_pairs(genes, covariates=DESIGN, metric="pearson", log1p=True, top=20)

    check(found, residuals(GENES))
    assert found.report.left_out == {"constant": [25]}


def test_differential_fits_each_group_and_finds_covariates_beside_the_groups(tmp_path):
    ill = np.arange(48) < 22
    sheet = saved(SHEET.assign(state=np.where(ill, "ill", "well")), tmp_path / "samples.csv")
    found = find_differential(FRAME, sheet, group_by="state", covariates="age,batch", top=10)

    r_1, r_2 = (np.corrcoef(residuals(GENES[:, own], DESIGN[own])) for own in (ill, ~ill))
    assert found.score == pytest.approx((r_1 - r_2)[found.i, found.j])
    assert np.abs(found.score) == pytest.approx(np.sort(np.abs(r_1 - r_2), None)[:-21:-2])
    z = (np.arctanh(found.r_1) - np.arctanh(found.r_2)) / np.sqrt(1 / (22 - 6) + 1 / (26 - 6))
    assert found.p_value == pytest.approx(2 * stats.norm.sf(np.abs(z)))


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (SHEET.rename(index=str.upper), "none is in both"),
        (SHEET.assign(title=[f"t{k}" for k in range(48)]), "48 categories"),
        (SHEET.assign(age=["old", *AGE[1:]]), "'old' among its numbers"),
        (np.eye(48)[:, :46], "Give fewer covariates"),
        (AGE[1:], "47 covariates for 48 samples"),
        ("age", "have no labels"),
    ],
)
def test_covariates_that_cannot_be_used_are_refused(covariates, message):
    with pytest.raises(InputError, match=message):
        find_network(FRAME, covariates=covariates)
