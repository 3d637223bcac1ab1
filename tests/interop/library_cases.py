"""Calls of scikit-learn and SciPy, on the data sets that scikit-learn ships.

A case takes the data, as NumPy's arrays or as ours, and gives arrays and numbers.
"""

import warnings
from contextlib import nullcontext
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import sklearn
from scipy import cluster, fft, integrate, linalg, ndimage, optimize, signal, spatial, special, stats
from sklearn import (
    datasets,
    decomposition,
    discriminant_analysis,
    kernel_approximation,
    linear_model,
    metrics,
    mixture,
    model_selection,
    naive_bayes,
    neighbors,
    preprocessing,
)
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline

import clcore.array as xp


@cache
def host_data():
    iris, species = datasets.load_iris(return_X_y=True)
    wine, cultivar = datasets.load_wine(return_X_y=True)
    patients, progress = datasets.load_diabetes(return_X_y=True)
    tumours, benign = datasets.load_breast_cancer(return_X_y=True)
    # Weak models, whose mistakes give the metrics something to measure.
    classifier = naive_bayes.GaussianNB().fit(iris[:, :2], species)
    return {
        "iris": iris,
        "species": species,
        "guess": classifier.predict(iris[:, :2]),
        "chances": classifier.predict_proba(iris[:, :2]),
        "wine": wine,
        "cultivar": cultivar,
        "patients": patients,
        "progress": progress,
        "forecast": linear_model.Ridge().fit(patients, progress).predict(patients),
        "benign": benign,
        "score": -tumours[:, 0],
        "gram": iris @ iris.T,
        "row": wine[:, 0].copy(),
        "other_row": wine[:, 1].copy(),
        "digit": datasets.load_digits().images[0],
    }


def fitted(estimator, x, y, *uses):
    """Fit, and give the attributes and the results of the methods that `uses` names."""

    def case(data):
        arguments = [getattr(data, name) for name in (x, y) if name]
        model = clone(estimator).fit(*arguments)
        return [
            getattr(model, use) if use.endswith("_") else getattr(model, use)(arguments[0]) for use in uses
        ]

    return case


def called(function, *names, **options):
    return lambda data: function(*[getattr(data, name) for name in names], **options)


def table(module, names, *inputs):
    prefix = module.__name__.split(".")[-1]
    return {f"{prefix}.{name}": called(getattr(module, name), *inputs) for name in names.split()}


def pca(solver):
    estimator = decomposition.PCA(2, svd_solver=solver, power_iteration_normalizer="QR", random_state=0)
    return fitted(estimator, "iris", None, "components_", "explained_variance_", "transform")


CLASSIFY, REGRESS = ("iris", "species", "coef_", "predict"), ("patients", "progress", "coef_", "predict")
ESTIMATORS = {
    "Binarizer": fitted(preprocessing.Binarizer(threshold=3), "iris", None, "transform"),
    "GaussianNB": fitted(naive_bayes.GaussianNB(), "iris", "species", "var_", "predict", "predict_proba"),
    "KernelCenterer": fitted(preprocessing.KernelCenterer(), "gram", None, "transform"),
    "LabelEncoder": fitted(preprocessing.LabelEncoder(), "progress", None, "classes_", "transform"),
    "LogisticRegression": fitted(linear_model.LogisticRegression(C=0.01, tol=1e-8, max_iter=500), *CLASSIFY),
    "MinMaxScaler": fitted(preprocessing.MinMaxScaler(), "wine", None, "scale_", "transform"),
    "Normalizer": fitted(preprocessing.Normalizer(), "wine", None, "transform"),
    "PoissonRegressor": fitted(linear_model.PoissonRegressor(tol=1e-8), *REGRESS),
    "PolynomialFeatures": fitted(preprocessing.PolynomialFeatures(), "iris", None, "transform"),
    "StandardScaler": fitted(preprocessing.StandardScaler(), "iris", None, "mean_", "scale_", "transform"),
    "GaussianMixture(random)": fitted(
        mixture.GaussianMixture(2, init_params="random", random_state=0), "iris", None, "means_", "predict"
    ),
}
DECOMPOSING_ESTIMATORS = {
    "LinearDiscriminantAnalysis": fitted(discriminant_analysis.LinearDiscriminantAnalysis(), *CLASSIFY),
    "Nystroem": fitted(
        kernel_approximation.Nystroem(n_components=9, random_state=0), "iris", None, "transform"
    ),
    "PCA": pca("auto"),
    "PCA(full)": pca("full"),
    "PCA(covariance_eigh)": pca("covariance_eigh"),
    "PCA(randomized)": pca("randomized"),
    "Ridge": fitted(linear_model.Ridge(solver="svd"), *REGRESS),
    "Ridge(auto)": fitted(linear_model.Ridge(), *REGRESS),
    "RidgeClassifier": fitted(linear_model.RidgeClassifier(solver="svd"), *CLASSIFY),
    "RidgeCV": fitted(linear_model.RidgeCV(), *REGRESS, "alpha_"),
    "RidgeClassifierCV": fitted(linear_model.RidgeClassifierCV(), *CLASSIFY, "alpha_"),
}
ESTIMATORS_WITH_COPIES = {
    "cross_val_score": lambda data: model_selection.cross_val_score(
        make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge(solver="svd")),
        data.patients,
        data.progress,
        cv=2,
        error_score="raise",
    ),
}
# scikit-learn has no array-API path for these. They convert to NumPy, so dispatch must be off.
ESTIMATORS_WITHOUT_DISPATCH = {
    "KMeans": fitted(KMeans(3, random_state=0), "iris", None, "cluster_centers_", "predict"),
    "LinearRegression": fitted(linear_model.LinearRegression(), *REGRESS),
    "KNeighborsClassifier": fitted(neighbors.KNeighborsClassifier(), "iris", "species", "predict"),
    "Ridge(cholesky)": fitted(linear_model.Ridge(solver="cholesky"), *REGRESS),
    "GaussianMixture": fitted(mixture.GaussianMixture(2, random_state=0), "iris", None, "means_"),
}

averaged = partial(called, average="macro")
METRICS = {
    "train_test_split": called(model_selection.train_test_split, "iris", "species", random_state=0),
    **table(
        metrics,
        """accuracy_score balanced_accuracy_score cohen_kappa_score confusion_matrix hamming_loss
        multilabel_confusion_matrix zero_one_loss""",
        "species",
        "guess",
    ),
    **{
        f"metrics.{name}": averaged(getattr(metrics, name), "species", "guess")
        for name in ("f1_score", "jaccard_score", "precision_score", "recall_score")
    },
    "metrics.fbeta_score": averaged(metrics.fbeta_score, "species", "guess", beta=2),
    **table(metrics, "average_precision_score det_curve precision_recall_curve roc_curve", "benign", "score"),
    **table(metrics, "brier_score_loss d2_brier_score d2_log_loss_score log_loss", "species", "chances"),
    **table(
        metrics,
        """d2_absolute_error_score d2_pinball_score d2_tweedie_score explained_variance_score max_error
        mean_absolute_error mean_absolute_percentage_error mean_gamma_deviance mean_pinball_loss
        mean_poisson_deviance mean_squared_error mean_squared_log_error mean_tweedie_deviance
        median_absolute_error r2_score root_mean_squared_error root_mean_squared_log_error""",
        "progress",
        "forecast",
    ),
    **{
        name: lambda data, case=case: case(SimpleNamespace(x=data.iris[:9], y=data.iris[60:69]))
        for name, case in table(
            metrics.pairwise,
            """additive_chi2_kernel chi2_kernel cosine_distances cosine_similarity euclidean_distances
            laplacian_kernel linear_kernel manhattan_distances paired_cosine_distances
            paired_euclidean_distances paired_manhattan_distances pairwise_distances
            pairwise_distances_argmin pairwise_kernels polynomial_kernel rbf_kernel sigmoid_kernel""",
            "x",
            "y",
        ).items()
    },
}

SCIPY = {
    **table(
        stats,
        "circmean describe gmean hmean iqr kurtosis median_abs_deviation mode sem skew variation zscore",
        "iris",
    ),
    "stats.trim_mean": called(stats.trim_mean, "wine", proportiontocut=0.1),
    "stats.quantile": called(stats.quantile, "wine", p=0.3),
    **table(special, "erf expit gammaln log_softmax logsumexp ndtr softmax", "iris"),
    **table(special, "xlogy", "row", "other_row"),
    **table(fft, "fft fftn fftshift irfft rfft", "digit"),
    **table(signal, "fftconvolve", "row", "other_row"),
    **table(signal, "hilbert", "row"),
    "signal.resample": called(signal.resample, "row", num=64),
    **table(integrate, "cumulative_trapezoid trapezoid", "wine"),
    **table(cluster.vq, "whiten", "wine"),
    **table(optimize, "rosen", "row"),
    "Rotation": lambda data: spatial.transform.Rotation.from_quat(data.iris).apply(data.iris[:, :3]),
}
# SciPy or clcore does at least a part of each of these on the host.
SCIPY_WITH_COPIES = {
    "Rotation.mean": lambda data: spatial.transform.Rotation.from_quat(data.iris).mean().as_matrix(),
    "linalg.orthogonal_procrustes": lambda data: linalg.orthogonal_procrustes(
        data.iris[:50], data.iris[100:]
    ),
    "linalg.solve": lambda data: linalg.solve(data.iris.T @ data.iris, data.iris[0]),
    "linalg.svd": called(linalg.svd, "iris", compute_uv=False),
    **table(fft, "dct", "digit"),
    "signal.welch": called(signal.welch, "row", nperseg=32),
    "signal.lfilter": lambda data: signal.lfilter(data.row[:2], data.row[2:3], data.row),
    **table(ndimage, "sobel", "digit"),
    "ndimage.gaussian_filter": called(ndimage.gaussian_filter, "digit", sigma=1),
    **table(integrate, "simpson", "row"),
    **table(spatial.distance, "cdist", "iris", "iris"),
    **table(stats, "entropy jarque_bera normaltest rankdata", "row"),
    **table(stats, "pearsonr ttest_ind", "row", "other_row"),
    "stats.bootstrap": lambda data: (
        stats.bootstrap((data.row,), stats.gmean, n_resamples=50, method="basic", rng=0).standard_error
    ),
    "vq.kmeans2": lambda data: cluster.vq.kmeans2(data.iris, data.iris[::50], minit="matrix"),
}

GROUPS = {
    "on the device": ESTIMATORS | DECOMPOSING_ESTIMATORS | METRICS | SCIPY,
    "with copies": ESTIMATORS_WITH_COPIES | SCIPY_WITH_COPIES,
    "without dispatch": ESTIMATORS_WITHOUT_DISPATCH,
}


def leaves(value):
    return [leaf for each in value for leaf in leaves(each)] if isinstance(value, (list, tuple)) else [value]


def compare(name):
    """Run a case on NumPy's arrays and on ours. Gives the pairs of results."""
    [(group, case)] = [(group, cases[name]) for group, cases in GROUPS.items() if name in cases]
    theirs = SimpleNamespace(**{key: host.copy() for key, host in host_data().items()})
    ours = SimpleNamespace(**{key: xp.asarray(host) for key, host in host_data().items()})
    with sklearn.config_context(array_api_dispatch=group != "without dispatch"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using Array API dispatch")
        expected = leaves(case(theirs))
        with xp.forbid_host_copies() if group == "on the device" else nullcontext():
            found = leaves(case(ours))
    if group == "on the device":
        assert not any(isinstance(each, np.ndarray) for each in found), "a result is on the host"
    return [(np.asarray(each), np.asarray(other)) for each, other in zip(found, expected, strict=True)]


def names():
    return [name for cases in GROUPS.values() for name in cases]
