"""The variational steps and their bound, against scikit-learn and against exact evidence."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp
from sklearn import mixture

import latentia as lt

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
TYPES = "full", "tied", "diag", "spherical"
PRIORS = "dirichlet_process", "dirichlet_distribution"
POSTERIOR = "weight_concentration", "mean_precision", "degrees_of_freedom", "means", "covariances"
PLAIN = {"algorithm": "em", "tol": 0}


def groups(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 2, (3, d))[rng.integers(3, size=n)] + rng.normal(size=(n, d)) + 5


def peers(x, k, **settings):
    seeded = {"init_params": "k-means++", "random_state": 0}
    return mixture.BayesianGaussianMixture(n_components=k, **seeded, **settings).fit(x)


def fitted_names(peer):
    """Its bound lacks the constants."""
    return [name for name in vars(peer) if name.endswith("_") and "bound" not in name]


def log_evidence(model, x, labels):
    """log p(x | labels), as a product of each row's Student-t density given those before it."""
    kind, d, total = model.covariance_type, x.shape[1], 0.0
    means = [model.mean_prior_] * model.n_components
    masses = [model.mean_precision_prior_] * model.n_components
    spreads = [(model.degrees_of_freedom_prior_, model.covariance_prior_)] * model.n_components
    for row, k in zip(x, labels, strict=True):
        freedom, scale = spreads[own := 0 if kind == "tied" else k]
        gap, widening = row - means[k], 1 + 1 / masses[k]
        if kind == "diag":
            total += stats.t.logpdf(gap, freedom, scale=np.sqrt(widening * scale / freedom)).sum()
            more = gap**2
        elif kind == "spherical":
            shape = np.eye(d) * widening * scale / freedom
            total += stats.multivariate_t.logpdf(gap, shape=shape, df=d * freedom)
            more = np.mean(gap**2)
        else:
            df = freedom - d + 1
            total += stats.multivariate_t.logpdf(gap, shape=widening * scale / df, df=df)
            more = np.outer(gap, gap)
        spreads[own] = freedom + 1, scale + more / widening
        masses[k] += 1
        means[k] = means[k] + gap / masses[k]
    return total


def log_chance(model, labels):
    """log p(labels), with the weights integrated out."""
    k, size = model.n_components, model.weight_concentration_prior_
    counts = np.bincount(labels, minlength=k)
    if model.weight_concentration_prior_type == "dirichlet_process":
        return (betaln(1 + counts, size + len(labels) - counts.cumsum()) - betaln(1, size)).sum()
    each = (gammaln(size + counts) - gammaln(size)).sum()
    return each + gammaln(k * size) - gammaln(k * size + len(labels))


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("start", ["posterior", "mixture"])
def test_plain_iterations_are_scikit_learns(prior, start):
    x = groups(400, 3)
    shared = {"weight_concentration_prior_type": prior, "reg_covar": 0, "tol": 0}
    peer = peers(x, 5, max_iter=1, warm_start=True, **shared)
    if start == "posterior":
        known = {name: getattr(peer, f"{name}_") for name in POSTERIOR}
        ours = lt.BayesianGaussianMixture.from_params(warm_start=True, **known, **shared)
    else:
        given = {"means_init": peer.means_, "precisions_init": peer.precisions_}
        shares = (peer.mean_precision_ - 1) / len(x)
        ours = lt.BayesianGaussianMixture(5, weights_init=shares, **given, **shared)
    ours.set_params(algorithm="em", max_iter=30).fit(x)
    peer.set_params(max_iter=30).fit(x)
    for name in fitted_names(peer):
        np.testing.assert_allclose(getattr(ours, name), getattr(peer, name), 1e-8, err_msg=name)
    for method in "predict", "predict_proba", "score_samples", "score":
        np.testing.assert_allclose(getattr(ours, method)(x), getattr(peer, method)(x), 1e-8, 1e-12)


@pytest.mark.parametrize(("kind", "prior"), list(zip(TYPES, PRIORS * 2, strict=True)))
@pytest.mark.parametrize("d", [1, 3])
def test_it_has_scikit_learns_parameters_attributes_and_shapes(kind, prior, d):
    x, shared = groups(60, d), {"covariance_type": kind, "weight_concentration_prior_type": prior}
    peer = peers(x, 4, max_iter=2, **shared)
    ours = lt.BayesianGaussianMixture(**peer.get_params() | PLAIN).fit(x)
    assert np.shape(ours.lower_bounds_) == (2,)
    for name in fitted_names(peer):
        own, theirs = getattr(ours, name), getattr(peer, name)
        assert np.shape(own) == np.shape(theirs), name
        assert isinstance(own, tuple) == isinstance(theirs, tuple), name
        if name.endswith("prior_"):
            np.testing.assert_allclose(own, theirs, atol=2e-6, err_msg=name)


@pytest.mark.parametrize("kind", TYPES)
def test_with_one_component_the_bound_is_the_evidence(kind):
    x, scale = groups(25, 3), np.array([[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]])
    model = lt.BayesianGaussianMixture(
        covariance_type=kind,
        weight_concentration_prior_type="dirichlet_distribution",
        mean_prior=[1, 2, 3],
        mean_precision_prior=0.3,
        degrees_of_freedom_prior=4.5,
        covariance_prior={"diag": scale.diagonal(), "spherical": 2}.get(kind, scale),
    ).fit(x)
    assert model.elbo_ == pytest.approx(log_evidence(model, x, [0] * 25), abs=1e-9)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("prior", PRIORS)
def test_the_bound_is_below_the_evidence_of_all_labellings(kind, prior):
    x = groups(5, 2, seed=1)
    shared = {"covariance_type": kind, "weight_concentration_prior_type": prior}
    model = lt.BayesianGaussianMixture(2, n_init=1, **shared).fit(x)
    joint = [log_chance(model, z) + log_evidence(model, x, z) for z in product((0, 1), repeat=5)]
    # Certain labels are one choice of Q, whose bound is their own joint density.
    assert max(joint) - 1e-3 <= model.elbo_ < logsumexp(joint)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("prior", PRIORS)
def test_with_certain_labels_the_bound_is_their_joint_density(kind, prior):
    labels = np.repeat([0, 1], [14, 9])
    x = np.random.default_rng(0).normal(size=(23, 2)) + 60 * labels[:, None]
    model = lt.BayesianGaussianMixture(
        2,
        covariance_type=kind,
        weight_concentration_prior_type=prior,
        mean_precision_prior=1e-3,
        covariance_prior={"diag": [1, 1], "spherical": 1}.get(kind, np.eye(2)),
    ).fit(x)
    exact = log_chance(model, labels) + log_evidence(model, x, labels)
    assert model.elbo_ == pytest.approx(exact, abs=1e-8)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    kind=st.sampled_from(TYPES),
    prior=st.sampled_from(PRIORS),
    shape=st.tuples(st.integers(6, 80), st.integers(1, 9), st.integers(1, 6)),
    ridge=st.sampled_from([0, 0.3]),
    missing=st.sampled_from([0, 0.15]),
    concentration=st.sampled_from([None, 1e-5, 50]),
    seed=st.integers(0, 99),
)
def test_the_bound_never_falls(kind, prior, shape, ridge, missing, concentration, seed):
    (n, d, k), rng = shape, np.random.default_rng(seed)
    x = groups(n, d, seed)
    x[3:][rng.random((n - 3, d)) < missing] = np.nan
    model = lt.BayesianGaussianMixture(
        k,
        covariance_type=kind,
        weight_concentration_prior_type=prior,
        weight_concentration_prior=concentration,
        reg_covar=ridge,
        max_iter=15,
        random_state=seed,
        **PLAIN,
    ).fit(x, sample_weight=rng.integers(1, 4, n))
    assert model.n_iter_ == 15
    assert np.diff(model.result_.history).min() > -1e-9
    assert model.elbo_ == model.lower_bound_ == model.result_.history[-1]


@pytest.mark.parametrize("kind", TYPES)
def test_the_default_ends_where_plain_iterations_gain_no_more(kind):
    x = groups(500, 2, seed=2)
    model = lt.BayesianGaussianMixture(6, covariance_type=kind, n_init=1).fit(x)
    assert model.converged_
    elbo = model.elbo_
    model.set_params(warm_start=True, max_iter=100, **PLAIN).fit(x)
    assert model.result_.history[0] == pytest.approx(elbo, abs=1e-8)
    assert model.elbo_ - elbo < 1e-3
