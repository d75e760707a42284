"""The skew-normal family, against SciPy's, which has the direct parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import differentiate, optimize, stats
from scipy.special import expit, logsumexp

import latentia as lt

NAMES = ("x.mean", "x.sd", "x.skewness")


def skewnorm(mean, sd, skewness):
    """SciPy's distribution with these moments, found by a search on its own formulas."""
    shape = optimize.brentq(lambda a: stats.skewnorm.stats(a, moments="s") - skewness, -500, 500)
    scale = sd / stats.skewnorm.std(shape)
    return stats.skewnorm(shape, mean - scale * stats.skewnorm.mean(shape), scale)


def draw(shape, n, loc=0.0, scale=1.0, seed=0):
    return stats.skewnorm.rvs(shape, loc, scale, size=n, random_state=seed)


def fit(x, k=1, **options):
    return lt.Mixture(k, "skew_normal", **options).fit({"x": x})


def by_component(params):
    return np.column_stack([params[name] for name in NAMES])


def two_groups():
    return np.r_[draw(5, 1200), draw(-3, 800, 8, 2, seed=1)]


@pytest.mark.parametrize("skewness", [-0.99, -0.3, 0, 1e-4, 0.8])
def test_the_density_is_scipys_far_into_both_tails(skewness):
    model = fit(draw(2, 50), fixed={"x.mean": [1], "x.sd": [2], "x.skewness": [skewness]})
    x = np.array([-1000, -40, -3, 0, 1, 2.5, 40, 1000])
    assert_allclose(model.score_samples({"x": x}), skewnorm(1, 2, skewness).logpdf(x), rtol=1e-5)


@pytest.mark.parametrize("shape", [-6, 0, 1, 4])
def test_the_maximum_is_that_of_scipys_optimiser(shape):
    x = draw(shape, 1000, 3, 2)
    rivals = [stats.skewnorm(*stats.skewnorm.fit(x, start)) for start in (-3, 3)]
    best = max(rivals, key=lambda rival: rival.logpdf(x).sum())
    mean, variance, skewness = best.stats("mvs")
    model = fit(x)
    assert model.score_samples({"x": x}).sum() == pytest.approx(best.logpdf(x).sum(), abs=1e-3)
    assert_allclose(by_component(model.params_), [[mean, variance**0.5, skewness]], atol=2e-3)


def test_standard_errors_are_those_of_a_numerical_hessian():
    model = fit(x := draw(3, 800))

    def log_likelihood(points):
        return np.apply_along_axis(lambda own: skewnorm(*own).logpdf(x).sum(), 0, points)

    hessian = differentiate.hessian(
        log_likelihood, by_component(model.params_)[0], order=2, maxiter=1, initial_step=1e-3
    ).ddf
    expected = np.sqrt(np.linalg.inv(-hessian).diagonal())
    assert_allclose(by_component(model.standard_errors())[0], expected, rtol=5e-3)


def test_a_symmetric_sample_has_the_normals_errors():
    half = stats.norm.ppf(np.arange(0.5, 1000) / 2000)
    model = fit(np.r_[half, -half])
    assert_allclose(by_component(model.params_), [[0, 1, 0]], atol=1e-3)
    errors = by_component(model.standard_errors())[0] * 2000**0.5
    assert_allclose(errors[:2], [1, 0.5**0.5], rtol=1e-3)
    # The likelihood has a term in |skewness|^(4/3), which adds to the curvature at exactly 0.
    assert errors[2] == pytest.approx(6**0.5, rel=0.3)


def test_two_components_are_a_maximum_of_scipys_likelihood():
    model = fit(x := two_groups(), 2)

    def loss(free):
        logs = [stats.skewnorm.logpdf(x, *own) for own in free[1:].reshape(2, 3)]
        return -logsumexp(logs, axis=0, b=expit([[free[0]], [-free[0]]])).sum()

    best = optimize.minimize(loss, [0.4, 5, 0, 1, -3, 8, 2], method="BFGS")
    assert model.score_samples({"x": x}).sum() == pytest.approx(-best.fun, abs=1e-3)
    assert model.weights_[0] == pytest.approx(expit(best.x[0]), abs=1e-3)
    skewness = stats.skewnorm.stats(best.x[[1, 4]], moments="s")
    assert_allclose(model.params_["x.skewness"], skewness, atol=3e-3)


@pytest.mark.parametrize(("unit", "origin"), [(1e-30, 0), (1e30, 0), (1, 1e8)])
def test_the_units_do_not_matter(unit, origin):
    plain, changed = fit(x := two_groups(), 2), fit(x * unit + origin, 2)
    units = np.array([unit, unit, 1])
    restored = (by_component(changed.params_) - [origin, 0, 0]) / units
    assert_allclose(restored, by_component(plain.params_), rtol=1e-4)
    errors = [by_component(model.standard_errors()) for model in (plain, changed)]
    assert_allclose(errors[1] / units, errors[0], rtol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_an_infinite_shape_stops_on_a_boundary_and_leaves_the_other_errors(seed):
    model = fit(np.random.default_rng(seed).exponential(size=30))
    assert model.converged_
    assert model.params_["x.skewness"] == pytest.approx(0.995)
    assert model.result_.uncertainty().flags == {"x.skewness[0]": "on a boundary"}


def test_a_component_on_equal_values_is_as_narrow_as_their_rounding():
    x = np.r_[np.ones(40), draw(2, 60, 50).round(1)]
    with pytest.warns(lt.FitWarning, match="Component 0 rests on"):
        model = fit(x, 2)
    assert model.params_["x.sd"][0] == pytest.approx(0.1 / 12**0.5)


def test_an_impossible_skewness_cannot_be_fixed():
    with pytest.raises(lt.InputError, match=r"skewness must be a number from -0\.9953 to 0\.9953"):
        fit(draw(2, 50), fixed={"x.skewness": [1]})


def test_draws_and_imputed_values_follow_the_fit():
    model = fit(draw(-4, 500, 3, 2))
    fitted = skewnorm(*by_component(model.params_)[0])
    assert stats.kstest(model.sample(20_000)[0]["x"], fitted.cdf).pvalue > 0.01
    assert model.impute({"x": [np.nan]})["x"] == pytest.approx([fitted.mean()])
