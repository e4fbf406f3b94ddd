import dask.array as da
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

from mspp_dask import InputError, find_pairs

RANDOM = np.random.default_rng(0)
NAMES = ["age", "height", "weight", "pulse"]
NEW, OLD = (pd.DataFrame(RANDOM.normal(size=(rows, 4)), columns=NAMES) for rows in (30, 50))


def by_position(first, second):
    return list(find_pairs(np.asarray(first), against=np.asarray(second), top=5))


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_named_attributes_are_matched_in_any_order(form, tmp_path):
    against = OLD[["height", "pulse", "weight", "age"]]
    if form != "frame":
        getattr(against, f"to_{form}")(against := tmp_path / f"old.{form}", index=False)
    found = find_pairs(NEW, against=against, top=5)
    np.testing.assert_allclose(list(found), by_position(NEW, OLD))


def test_reordered_attributes_reach_a_cluster(client):
    found = find_pairs(NEW, against=OLD[NAMES[::-1]], top=5, client=client)
    assert list(found) == by_position(NEW, OLD)


def test_a_partial_overlap_is_refused_unless_asked_for():
    against = OLD.rename(columns={"weight": "weight_kg"}).iloc[:, ::-1]
    with pytest.raises(
        InputError, match=r"first has 'weight'.*second has 'weight_kg'.*shared-only"
    ):
        find_pairs(NEW, against=against)
    found, shared = find_pairs(NEW, against=against, shared_only=True, top=5), NAMES[:2] + NAMES[3:]
    assert list(found) == by_position(NEW[shared], OLD[shared])
    assert "Used the 3 attributes" in found.report.summary()


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [("abcd", "wxyz", "none is in both"), ("aabc", "abac", "'a' occurs more than once")],
)
def test_names_that_cannot_be_matched_are_not_replaced_by_order(first, second, message):
    with pytest.raises(InputError, match=message):
        find_pairs(NEW.set_axis(list(first), axis=1), against=OLD.set_axis(list(second), axis=1))


def test_equal_repeated_names_and_default_labels_go_by_position(tmp_path):
    wanted = by_position(NEW, OLD)
    first, second = (frame.set_axis(list("aabc"), axis=1) for frame in (NEW, OLD))
    assert list(find_pairs(first, against=second, top=5)) == wanted
    OLD.set_axis(list("0123"), axis=1).to_parquet(tmp_path / "old.parquet")
    for against in tmp_path / "old.parquet", pd.DataFrame(OLD.values), da.from_array(OLD.values):
        assert list(find_pairs(NEW, against=against, top=5)) == wanted
    with pytest.raises(InputError, match="numbered out of order"):
        find_pairs(pd.DataFrame(NEW.values), against=pd.DataFrame(OLD.values)[[2, 0, 1, 3]])


def test_shared_only_needs_two_named_sets():
    for against in None, OLD.values:
        with pytest.raises(InputError, match="drop shared_only"):
            find_pairs(NEW, against=against, shared_only=True)


def test_plink_samples_are_matched_by_family_and_individual(tmp_path):
    values, order = RANDOM.binomial(2, 0.4, (20, 9)).astype(float), np.arange(20).reshape(10, 2)
    families, people = np.repeat(list("abcdefghij"), 2), np.tile(["1", "2"], 10)
    for name, rows in ("first", order.ravel()), ("second", order[::-1].ravel()):
        to_bed(tmp_path / f"{name}.bed", values[rows], {"fid": families[rows], "iid": people[rows]})
    found = find_pairs(tmp_path / "first.bed", against=tmp_path / "second.bed", top=9)
    assert list(found) == [(k, k, 0) for k in range(9)]
