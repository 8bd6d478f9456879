"""The baselines' classifiers. Each has six candidate settings, as many as SRKDA has by default."""

import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from experiments.studies.zeng.protocol import Fit, Learner, Predictor, one_by_one
from halftone_jax.models import class_matrices

EPOCHS = 100


def on_class_scores(fit: Fit) -> Fit:
    """Makes a fit take the scores M . G, with G learnt from its own training samples."""

    def fit_scores(
        features: np.ndarray, labels: np.ndarray, *, step: Sequence[float] = (0.02,), **choices: Any
    ) -> Iterator[Predictor]:
        for one_step in step:
            matrices = class_matrices.fit(_with_one(features), labels, step=one_step).matrices
            for predict in fit(_scores(matrices, features), labels, **choices):
                yield functools.partial(_predict_by_scores, predict, matrices)

    return fit_scores


def _predict_by_scores(predict: Predictor, matrices: Any, rows: np.ndarray) -> np.ndarray:
    return predict(_scores(matrices, rows))


def _scores(matrices: Any, rows: np.ndarray) -> np.ndarray:
    return np.asarray(class_matrices.scores(matrices, _with_one(rows)), float)


def _with_one(rows: np.ndarray) -> np.ndarray:
    """A whole pair matrix sums to 1, which gives G a constant term. Other features need one."""
    return np.pad(rows, ((0, 0), (0, 1)), constant_values=1)


def _trained(estimator: Any, features: np.ndarray, labels: np.ndarray) -> Predictor:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The epochs are a budget.
        return make_pipeline(StandardScaler(), *estimator).fit(features, labels).predict


def _fit_network(features: np.ndarray, labels: np.ndarray, hidden: int, decay: float) -> Predictor:
    network = MLPClassifier(
        (hidden,), alpha=decay, learning_rate_init=3e-3, max_iter=EPOCHS, tol=1e-3, random_state=0
    )
    return _trained([network], features, labels)


def _fit_rbf_network(
    features: np.ndarray, labels: np.ndarray, centres: int, gamma: float
) -> Predictor:
    """Gaussian units on k-means centres, and a linear output layer."""
    width = gamma / features.shape[1]
    layers = [
        KMeans(min(centres, len(features)), init="random", n_init=1, max_iter=20, random_state=0),
        FunctionTransformer(lambda distances: np.exp(-width * distances.astype(float) ** 2)),
        RidgeClassifier(1e-6),
    ]
    return _trained(layers, features, labels)


def _fit_svm(features: np.ndarray, labels: np.ndarray, cost: float, gamma: float) -> Predictor:
    return _trained([SVC(C=cost, gamma=gamma / features.shape[1])], features, labels)


def _fit_gaussians(features: np.ndarray, labels: np.ndarray, shrinkage: float) -> Predictor:
    """The scores nearly sum to 1, so their covariance needs some shrinkage.

    scikit-learn's quadratic discriminant is the same, but refuses fewer photos than classes.
    """
    scale, classes = StandardScaler().fit(features).transform, np.unique(labels)

    def gaussian(rows: np.ndarray) -> Any:
        covariance = (1 - shrinkage) * np.cov(rows.T, bias=True) + shrinkage * np.eye(len(rows.T))
        return stats.multivariate_normal(rows.mean(0), covariance)

    gaussians = [gaussian(scale(features[labels == label])) for label in classes]

    def predict(rows: np.ndarray) -> np.ndarray:
        scaled = scale(rows)
        return classes[np.argmax([one.logpdf(scaled) for one in gaussians], 0)]

    return predict


def _fit_naive_bayes(features: np.ndarray, labels: np.ndarray, smoothing: float) -> Predictor:
    return _trained([GaussianNB(var_smoothing=smoothing)], features, labels)


BACK_PROPAGATION = Learner(
    one_by_one(_fit_network), {"hidden": (32, 128), "decay": (1e-4, 1e-2, 1e-1)}
)
RBF_NETWORK = Learner(
    one_by_one(_fit_rbf_network), {"centres": (256, 512), "gamma": (0.03, 0.1, 0.3)}
)
SVM = Learner(one_by_one(_fit_svm), {"cost": (10, 100), "gamma": (0.03, 0.1, 0.3)})
MAXIMUM_LIKELIHOOD = Learner(
    on_class_scores(one_by_one(_fit_gaussians)),
    {"step": (0.02, 0.1), "shrinkage": (1e-3, 1e-2, 1e-1)},
)
LMS_BAYES = Learner(
    on_class_scores(one_by_one(_fit_naive_bayes)),
    {"step": (0.005, 0.02, 0.1), "smoothing": (1e-9, 1e-1)},
)
