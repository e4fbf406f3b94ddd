import app_oracles as oracle
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from mspp_dask import DropCorrelated, InputError, PairKMeans

ROWS = oracle.families(0, 200, 4, kinds=3, noise=0.3)


@pytest.mark.parametrize("estimator", [DropCorrelated(), PairKMeans(3)], ids=repr)
def test_scikit_learn_accepts_it(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_a_pipeline_keeps_feature_names():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=["a", "b", "c"])
    frame["twice_a"] = -2 * frame["a"]
    steps = DropCorrelated(priorities={"a": 1}), StandardScaler(), PairKMeans(2, random_state=0)
    pipeline = make_pipeline(*steps).set_output(transform="pandas").fit(frame)
    assert list(pipeline[:1].transform(frame)) == ["a", "b", "c"]
    assert pipeline[0].kept_for_.tolist() == [0, 1, 2, 0]
    assert pipeline[0].correlations_[3] == -1
    assert pipeline[-1].feature_names_in_.tolist() == ["a", "b", "c"]
    assert list(pipeline.transform(frame)) == ["pairkmeans0", "pairkmeans1"]


def test_k_means_agrees_with_itself_and_reads_lazily(tmp_path):
    model = PairKMeans(3, random_state=1).fit(ROWS)
    np.testing.assert_allclose(model.transform(ROWS), cdist(ROWS, model.cluster_centers_))
    assert model.score(ROWS) == pytest.approx(-model.inertia_)
    np.save(tmp_path / "rows.npy", ROWS)
    for lazy in tmp_path / "rows.npy", da.from_array(ROWS, 37):
        assert model.predict(lazy).tolist() == model.labels_.tolist()
        assert PairKMeans(3, random_state=1).fit_predict(lazy).tolist() == model.labels_.tolist()


def test_the_features_of_a_file_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(ROWS, columns=list("abcd"))
    model = PairKMeans(3).fit(frame)
    frame[list("badc")].to_parquet(tmp_path / "rows.parquet")
    assert model.predict(tmp_path / "rows.parquet").tolist() == model.labels_.tolist()
    frame.rename(columns={"a": "z"}).to_parquet(tmp_path / "other.parquet")
    with pytest.raises(InputError, match="only the second has 'z'"):
        model.predict(tmp_path / "other.parquet")
