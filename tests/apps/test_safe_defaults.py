"""With its defaults, no application drops a row that should stay or matches the wrong names."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import mspp_dask as mspp
from mspp_dask import InputError

nan = np.nan


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_a_chain_drops_no_distant_row():
    angles = np.linspace(0, 1.4, 30)
    found = mspp.find_duplicates(
        np.c_[np.cos(angles), np.sin(angles)], metric="cosine", threshold=0.8
    )
    assert found.score.min() >= 0.8


def test_without_a_threshold_only_perfect_scores_count():
    rows = normal(50) + 0.01 * np.random.default_rng(1).normal(size=(6, 50))
    rows[4], rows[5] = 3.3 * rows[1] + 0.7, -rows[2]
    assert mspp.find_duplicates(rows, metric="pearson").kept_i.tolist() == [0, 1, 2, 3, 1, 5]
    assert mspp.find_duplicates(rows, metric="pearson", absolute=True).kept_i[5] == 2


def test_real_replicates_are_all_kept(real_data):
    path = real_data("as_saved/featurecounts_yeast.txt")
    assert mspp.find_duplicates(path, metric="pearson", points="columns").keep.all()


@pytest.mark.parametrize("chains", [False, True])
@pytest.mark.parametrize("options", [{}, {"threshold": 0.1}, {"metric": "pearson"}])
def test_rows_that_differ_are_kept_despite_missing_values(options, chains):
    rows = [[1, 2, nan, nan], [1, 2, 3, 4], [1, 2, 8, 9], [1, 2, nan, nan], [nan, 2, 3, nan]]
    assert mspp.find_duplicates(rows, chains=chains, **options).kept_i.tolist() == [0, 1, 2, 0, 4]


def test_a_threshold_on_unit_vectors_needs_a_metric():
    rows = normal(40, 8)
    rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float16)
    with pytest.raises(InputError, match="ambiguous"):
        mspp.find_duplicates(rows, threshold=0.95)
    assert mspp.find_duplicates(rows, threshold=0.1, metric="euclidean").keep.all()
    assert mspp.find_duplicates(rows).keep.all()


def test_a_feature_is_not_pruned_for_a_chance_agreement_in_few_samples():
    features = [[1, 2, 3, 9, nan, nan], [nan, 5, 6, 12, 0, 7]]
    assert mspp.prune_features(features, points="rows").keep.all()
    assert mspp.prune_features(features, points="rows", min_overlap=3).keep.sum() == 1


def test_a_marker_of_one_group_is_not_rarely_seen(real_data):
    found = mspp.find_network(real_data("as_saved/GSE20986_series_matrix.txt"), top=1)
    assert not any("seen" in why for why in found.report.left_out)


def test_intensities_on_a_floor_are_not_rarely_seen():
    genes = 8 + normal(30, 12)
    genes[:2] = 2.3
    genes[:2, :3] = [[9, 9.1, 9.2], [7, 7.2, 7.1]]
    found = mspp.find_network(genes, top=1)
    assert (found.i[0], found.j[0]) == (0, 1)
    assert 0 in mspp.find_differential(genes, np.arange(12) % 2, top=1000).i


LONG = pd.DataFrame(
    {"time": np.repeat(np.arange(100), 2), "sensor": ["a", "b"] * 100, "value": normal(200)}
)


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("dates", [False, True])
@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_a_long_table_of_several_series_is_refused(form, dates, stacked, tmp_path):
    table = LONG.sort_values("sensor", ignore_index=True) if stacked else LONG
    if dates:
        table = table.assign(time=pd.to_datetime(table.time, unit="h"))
    if form != "frame":
        getattr(table, f"to_{form}")(table := tmp_path / f"long.{form}", index=False)
    with pytest.raises(InputError, match=r"times .* repeat"):
        mspp.find_motifs(table, window=8, columns="value")
    assert len(mspp.find_motifs(table, window=8, columns="value", skip_columns="time")) == 3


def test_times_in_an_index_or_in_two_columns():
    times = pd.date_range("2020-01-01", periods=200, freq="h")
    table = pd.DataFrame({"Date": times.strftime("%d/%m/%Y"), "Time": times.strftime("%H:%M")})
    assert len(mspp.find_motifs(table.assign(value=normal(200)), window=8)) == 3
    assert len(mspp.find_motifs(pd.Series(normal(200), times), window=8)) == 3
    with pytest.raises(InputError, match=r"times .* repeat"):
        mspp.find_motifs(pd.Series(normal(200), times[:100].repeat(2)), window=8)


FAMILIES, PEOPLE = np.repeat([f"f{k}" for k in range(30)], 2), np.tile(["1", "2"], 30)
STATUS = np.random.default_rng(1).permutation(["1"] * 27 + ["2"] * 27 + ["-9", "0"] * 3)
ORDER = np.random.default_rng(2).permutation(60)


@pytest.fixture
def study(tmp_path):
    genotypes = np.random.default_rng(3).binomial(2, 0.4, (60, 20)).astype(float)
    to_bed(tmp_path / "study.bed", genotypes, {"fid": FAMILIES, "iid": PEOPLE})
    return tmp_path / "study.bed"


def write_rows(path, header, *columns):
    rows = [" ".join(row) for row in zip(*(column[ORDER] for column in columns), strict=True)]
    path.write_text("\n".join([header] * bool(header) + rows) + "\n")
    return path


@pytest.mark.parametrize("header", ["FID IID PHENO", "#FID IID PHENO", ""])
def test_phenotypes_are_matched_by_family_and_individual(study, header):
    groups = write_rows(study.with_name("pheno.txt"), header, FAMILIES, PEOPLE, STATUS)
    wanted = mspp.find_differential(study, STATUS, compare="1,2", top=5).score
    assert np.array_equal(mspp.find_differential(study, groups, top=5).score, wanted)
    by_pair = pd.Series(STATUS, [FAMILIES, PEOPLE]).iloc[ORDER]
    assert np.array_equal(
        mspp.find_differential(study, by_pair, compare="1,2", top=5).score, wanted
    )


def test_groups_whose_names_do_not_match_are_not_taken_in_order(study):
    path, status = study.with_name("pheno.txt"), np.where(STATUS == "1", "1", "2")
    for header, columns in [
        ("FID IID PHENO", (np.char.add("x", FAMILIES), PEOPLE, status)),
        ("FID IID PHENO", (np.char.add("x", FAMILIES), np.char.add("x", PEOPLE), status)),
        ("IID PHENO", (PEOPLE, status)),
    ]:
        with pytest.raises(InputError, match=r"family IDs|Use the same names"):
            mspp.find_differential(study, write_rows(path, header, *columns), group_by="PHENO")


def test_names_are_found_in_any_column_of_a_wide_table(tmp_path):
    samples, status = np.array([f"s{k}" for k in range(60)]), np.where(STATUS == "1", "x", "y")
    path = write_rows(
        tmp_path / "wide.txt", "a b c d status sample", *[PEOPLE] * 4, status, samples
    )
    frame = pd.DataFrame(normal(20, 60), columns=samples)
    found = mspp.find_differential(frame, path, group_by="status")
    assert np.array_equal(found.score, mspp.find_differential(frame, status).score)
    with pytest.raises(InputError, match="samples have no names"):
        mspp.find_differential(frame.values, path, group_by="status")


def test_a_series_of_priorities_is_matched_by_its_index():
    frame, priorities = pd.DataFrame([[1.5, 2]] * 3), pd.Series([0, 1, 9])
    assert mspp.find_duplicates(frame, priorities=priorities[::-1]).kept_i.tolist() == [2, 2, 2]
    shuffled = frame.assign(name=list("abc"))[::-1]
    assert mspp.find_duplicates(shuffled, priorities=priorities[::-1]).kept_i.tolist() == [0, 0, 0]
    with pytest.raises(InputError, match="have no names"):
        mspp.find_duplicates(frame.values, priorities=priorities.set_axis(list("cba")))
