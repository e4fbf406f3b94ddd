"""Pruning, clustering and the neighbour graph as scikit-learn estimators."""

import os
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mspp_dask.apps.centroids import Assignment
from mspp_dask.apps.cluster import ClusterSettings, assign, find_clusters
from mspp_dask.apps.pairs import find_pairs
from mspp_dask.apps.prune import prune_features
from mspp_dask.errors import InputError, unknown
from mspp_dask.execution.executor import Executor
from mspp_dask.io.inputs import open_matrix
from mspp_dask.io.matching import match_attributes
from mspp_dask.io.matrix import Matrix, is_a
from mspp_dask.registry import METRICS, metrics_that
from mspp_dask.search.points import Points
from mspp_dask.settings import SearchSettings
from mspp_dask.spaces.dense.space import DenseSpace


def _open(estimator: Any, X: Any, reset: bool, **checks: Any) -> Matrix:
    """`X` as scikit-learn checks it, unless that would load a file or a lazy array."""
    if (
        isinstance(X, str | os.PathLike)
        or is_a(X, "dask.array", "Array")
        or is_a(X, "zarr", "Array")
    ):
        matrix = open_matrix(X)
        if reset:
            estimator.n_features_in_ = matrix.shape[1]
            vars(estimator).pop("feature_names_in_", None)
            if matrix.attribute_names is not None:
                estimator.feature_names_in_ = matrix.attribute_names
            return matrix
        names = getattr(estimator, "feature_names_in_", None)
        fitted = Matrix(np.empty((0, estimator.n_features_in_)), None, names, "the training data")
        matrix = match_attributes(fitted, matrix)[1]
        if matrix.shape[1] != estimator.n_features_in_:
            raise InputError(
                f"{matrix.source} has {matrix.shape[1]:,} features, and the estimator was fitted "
                f"on {estimator.n_features_in_:,}. Give it the same ones."
            )
        return matrix
    return open_matrix(validate_data(estimator, X, reset=reset, accept_sparse="csr", **checks))


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


class DropCorrelated(SelectorMixin, BaseEstimator):
    """Keep features so that no two reach `threshold` in absolute correlation.

    The rule is that of `prune_features`. It runs on the active Dask client, if there is one.

    Parameters
    ----------
    threshold : float, default 0.9
        No two kept features reach this absolute correlation.
    metric : {'pearson', 'cosine', 'spearman'}, default 'pearson'
        The correlation.
    priorities : mapping or array of shape (n_features,), optional
        Features with higher numbers are kept first.

    Attributes
    ----------
    kept_for_ : array of shape (n_features,)
        The kept feature that stands for each one, which is itself if it is kept.
    correlations_ : array of shape (n_features,)
        The correlation of each feature with that one.
    report_ : Report
        How they were found.

    Examples
    --------
    >>> DropCorrelated(threshold=0.9).fit_transform([[1, 2, 5], [2, 4, 1], [3, 6, 4]]).tolist()
    [[2, 5], [4, 1], [6, 4]]
    """

    def __init__(
        self, threshold: float = 0.9, *, metric: str = "pearson", priorities: Any = None
    ) -> None:
        self.threshold = threshold
        self.metric = metric
        self.priorities = priorities

    def fit(self, X: Any, y: Any = None) -> "DropCorrelated":
        matrix = _open(self, X, reset=True, ensure_all_finite="allow-nan").transposed()
        matrix = matrix.with_values(matrix.values, names=getattr(self, "feature_names_in_", None))
        found = prune_features(
            matrix,
            points="rows",
            threshold=self.threshold,
            metric=self.metric,
            priorities=self.priorities,
        )
        self.kept_for_, self.correlations_, self.report_ = found.kept_i, found.score, found.report
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.kept_for_ == np.arange(self.n_features_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class PairKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """K-means that starts from the points of close pairs, and reads the rest block by block.

    The method is that of `find_clusters`. `fit`, `predict` and `score` also take a path, or a
    Dask or Zarr array, without loading it. It runs on the active Dask client, if there is one.

    Parameters
    ----------
    n_clusters : int, default 8
        The number of clusters.
    sample : int, optional
        The number of points among which pairs are sought; by default it follows from `n_clusters`.
    passes : int, default 10
        The most passes over all points to refine the centroids.
    published : bool, default False
        Follow the paper: take the closest pairs of all points, and do not refine.
    random_state : int or RandomState, optional
        The seed of all randomness.

    Examples
    --------
    >>> PairKMeans(2, random_state=0).fit([[0], [1], [10], [11], [12]]).labels_.tolist()
    [1, 1, 0, 0, 0]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        sample: int | None = None,
        passes: int = 10,
        published: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.sample = sample
        self.passes = passes
        self.published = published
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "PairKMeans":
        found = find_clusters(
            _open(self, X, reset=True),
            clusters=self.n_clusters,
            sample=self.sample,
            passes=self.passes,
            published=self.published,
            seed=_seed(self.random_state),
        )
        self.cluster_centers_, self.labels_ = found.centroids, found.cluster
        self.inertia_, self.n_iter_, self.report_ = found.inertia, found.passes, found.report
        self.seeds_, self._n_features_out = found.seeds, self.n_clusters
        return self

    def _assign(self, X: Any) -> Assignment:
        check_is_fitted(self)
        sets, settings = [_open(self, X, reset=False)], ClusterSettings(X).search()
        points = Points(sets, settings, Executor(), space=DenseSpace.of(sets, settings))
        return assign(points, self.cluster_centers_)

    def predict(self, X: Any) -> np.ndarray:
        return self._assign(X).labels

    def score(self, X: Any, y: Any = None) -> float:
        """The inertia of `X`, negated."""
        return -float(np.nansum(self._assign(X).squares))

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each point to each centroid."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        if not isinstance(X, np.ndarray):
            return euclidean_distances(X, self.cluster_centers_)
        middle = self.cluster_centers_.mean(axis=0)  # An offset would cost the products digits.
        return euclidean_distances(X - middle, self.cluster_centers_ - middle)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn points into their graph of nearest neighbours, as `KNeighborsTransformer` does.

    As there, each fitted point is its own first neighbour, and mode 'distance' gives one more than
    `n_neighbors` to make up for that. The methods also take a path, or a Dask or Zarr array. They
    run on the active Dask client, if there is one.

    Parameters
    ----------
    n_neighbors : int, default 5
        The number of neighbours of each point.
    mode : {'distance', 'connectivity'}, default 'distance'
        Whether the entries are distances or ones.
    metric : {'euclidean', 'cosine', 'correlation', 'spearman', 'jaccard'}, default 'euclidean'
        The distance. For all but 'euclidean' it is 1 less the score.
    mean_recall : float, optional
        The share of all true neighbours that `fit_transform` must find, checked on a sample. By
        default each is found with a probability of 0.999, which is far slower on large inputs.
    random_state : int or RandomState, default 0
        The seed of all randomness.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of fitted points.
    report_ : Report
        How `fit_transform` found the graph, with its recall.

    Examples
    --------
    >>> NeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [10]]).toarray().tolist()
    [[0.0, 3.0, 0.0], [3.0, 0.0, 0.0], [0.0, 7.0, 0.0]]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        mode: str = "distance",
        metric: str = "euclidean",
        mean_recall: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.mean_recall = mean_recall
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "NeighborsTransformer":
        if self.mode not in (modes := ("distance", "connectivity")):
            raise unknown("mode", self.mode, modes)
        metrics = metrics_that("distance", "angle", "correlation", "ranks", "overlap")
        metric = "pearson" if self.metric == "correlation" else self.metric
        if metric not in metrics:
            raise unknown("metric", metric, (*metrics, "correlation"))
        self._asked: dict[str, Any] = {"metric": metric, "mean_recall": self.mean_recall}
        SearchSettings(neighbors=self.n_neighbors, **self._asked)  # It refuses bad values.
        self._asked["seed"] = _seed(self.random_state)
        self._fitted = _open(self, X, reset=True)
        self.n_samples_fit_ = self._n_features_out = self._fitted.shape[0]
        return self

    def transform(self, X: Any) -> csr_matrix:
        """Return the graph from the points of `X` to their nearest fitted points."""
        check_is_fitted(self)
        matrix = _open(self, X, reset=False)
        pairs = find_pairs(matrix, against=self._fitted, neighbors=self._width(), **self._asked)
        return self._graph(*pairs.to_neighbors())

    def fit_transform(self, X: Any, y: Any = None) -> csr_matrix:
        """Return the graph among the points of `X`, which takes half the work or less."""
        width = self.fit(X)._width()
        pairs = find_pairs(self._fitted, neighbors=max(width - 1, 1), **self._asked)
        self.report_ = pairs.report
        indices, scores = pairs.to_neighbors(include_self=True)
        return self._graph(indices[:, :width], scores[:, :width])

    def _width(self) -> int:
        width = self.n_neighbors + (self.mode == "distance")
        if width > self.n_samples_fit_:
            raise InputError(
                f"n_neighbors={self.n_neighbors} needs {width:,} fitted points, but n_samples = "
                f"{self.n_samples_fit_:,}. Lower it."
            )
        return width

    def _graph(self, indices: np.ndarray, scores: np.ndarray) -> csr_matrix:
        if len(short := np.flatnonzero(indices[:, -1] < 0)):
            raise InputError(
                f"The point in row {short[0]} has too few neighbours, because {self.metric} has no "
                "value for points that are all zero or constant. Remove those, or use euclidean."
            )
        if self.mode == "connectivity":
            scores = np.ones(scores.shape)
        elif not METRICS[self._asked["metric"]].is_distance:
            scores = 1 - scores
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        shape = len(indices), self.n_samples_fit_
        return csr_matrix((scores.ravel(), indices.ravel(), starts), shape=shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
