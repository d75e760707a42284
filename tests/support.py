"""Generated data, and a Gaussian mixture written without any of the product's code."""

import warnings

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import latentia as lt

TYPES = ["full", "tied", "diag", "spherical"]


def groups(sizes, means, deviations=1.0, seed=0):
    """Shuffled round groups, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = np.reshape(means, (len(sizes), -1))[labels]
    spreads = np.broadcast_to(deviations, len(sizes))[labels, None]
    return centres + spreads * rng.normal(size=centres.shape), labels


def three_groups(seed=0):
    return groups([250, 180, 120], [[0, 0], [7, 0.5], [2, 6.5]], [1.0, 1.3, 0.7], seed)


def random_mixture(n, d, k, separation, seed):
    """Correlated groups whose means are typically `separation` deviations apart."""
    rng = np.random.default_rng(seed)
    means = rng.normal(0, separation / np.sqrt(2 * d), (k, d))
    shapes = np.eye(d) + rng.normal(0, 0.25 / np.sqrt(d), (k, d, d))
    labels = rng.integers(k, size=n)
    return means[labels] + np.einsum("nij,nj->ni", shapes[labels], rng.normal(size=(n, d)))


def start_for(x, k, kind="full"):
    """Keyword arguments that both scikit-learn and latentia take."""
    d = x.shape[1]
    precision = 1 / x.var(axis=0)
    precisions = {
        "full": np.tile(np.diag(precision), (k, 1, 1)),
        "tied": np.diag(precision),
        "diag": np.tile(precision, (k, 1)),
        "spherical": np.full(k, precision.mean()),
    }
    return {
        "covariance_type": kind,
        "weights_init": np.full(k, 1 / k),
        "means_init": x.mean(axis=0) + (x[:k] - x.mean(axis=0)) / np.sqrt(d + 1),
        "precisions_init": precisions[kind],
    }


def start_from(model):
    return {
        "covariance_type": model.covariance_type,
        "weights_init": model.weights_,
        "means_init": model.means_,
        "precisions_init": model.precisions_,
    }


def matrices(model):
    (k, d), covariances = model.means_.shape, model.covariances_
    if model.covariance_type in ("full", "tied"):
        return np.broadcast_to(covariances, (k, d, d))
    return covariances.reshape(k, -1, 1) * np.eye(d)


def log_joint(x, weights, means, covariances):
    parts = zip(weights, means, covariances, strict=True)
    return np.column_stack([np.log(w) + multivariate_normal(m, c).logpdf(x) for w, m, c in parts])


def log_likelihood(model, x):
    return logsumexp(log_joint(x, model.weights_, model.means_, matrices(model)), axis=1).sum()


def maximum_near(x, labels):
    """The log-likelihood that textbook EM reaches from the true groups."""
    r, history = np.eye(labels.max() + 1)[labels], [-np.inf]
    while len(history) < 3 or history[-1] - history[-2] > 1e-6:
        means = [np.average(x, axis=0, weights=w) for w in r.T]
        covariances = [np.cov(x.T, aweights=w, bias=True) for w in r.T]
        joint = log_joint(x, r.mean(axis=0), means, covariances)
        scores = logsumexp(joint, axis=1, keepdims=True)
        r = np.exp(joint - scores)
        history.append(scores.sum())
    return history[-1]


def fit_and_listen(x, k, **settings):
    """The fitted model, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lt.FitWarning)
        model = lt.GaussianMixture(k, **settings).fit(x)
    return model, " ".join(str(warning.message) for warning in caught)


def mostly_zeros():
    rng = np.random.default_rng(0)
    spent = rng.normal(3, 3, 600) * (rng.random(600) < 0.4)
    return {"age": rng.normal(size=600), "spent": spent}
