"""Log-densities against 250-digit arithmetic, from the least to the greatest values allowed."""

import mpmath as mp
import numpy as np
import pytest
from scipy.sparse import csr_array

import latentia as lt

COUNTS = [1e-3, 3.0, 700.0, 9e5, 1e7, 1e11, 1e15]
SHAPES = [1e-8, 0.3, 40.0, 9e5, 1e8, 1e10]
Z = np.array([-30, -3, -0.4, 0, 1, 6, 100])


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(250):
        yield


def known(family, params, columns=None):
    return lt.Mixture.from_params(columns=columns, families=family, weights=[1.0], params=params)


def scores(family, x, **params):
    model = known(family, {f"x.{name}": [value] for name, value in params.items()}, ["x"])
    return model.score_samples({"x": x})


def assert_exact(found, exact, *columns):
    """To what the last bit of a parameter is worth, 30 deviations from a mean of 1e15."""
    rows = zip(*np.broadcast_arrays(*columns), strict=True)
    expected = [float(exact(*(mp.mpf(float(cell)) for cell in row))) for row in rows]
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=3e-8)


def counts_near(mean, variance, most=np.inf):
    return np.r_[0, 1, np.clip(np.round(mean + Z * np.sqrt(variance)), 0, most)]


def poisson(x, rate):
    return x * mp.log(rate) - rate - mp.loggamma(x + 1)


def multinomial(counts, chances):
    terms = (
        x * mp.log(p / sum(chances)) - mp.loggamma(x + 1)
        for x, p in zip(counts, chances, strict=True)
    )
    return mp.loggamma(sum(counts) + 1) + sum(terms)


def binomial(x, n, p):
    return multinomial([x, n - x], [p, 1 - p])


@pytest.mark.parametrize("rate", [1e-30, *COUNTS, 1e90])
def test_poisson(rate):
    x = counts_near(rate, rate)
    assert_exact(scores("poisson", x, rate=rate), poisson, x, rate)


@pytest.mark.parametrize("mean", [1e-12, *COUNTS])
def test_negative_binomial(mean):
    def exact(x, r):
        choose = mp.loggamma(x + r) - mp.loggamma(r) - mp.loggamma(x + 1)
        return choose + r * mp.log(r / (r + mean)) + x * mp.log(mean / (r + mean))

    for size in [*SHAPES, 1e6 * (1 + mean)]:
        x = counts_near(mean, mean + mean**2 / size)
        assert_exact(scores("negative_binomial", x, mean=mean, size=size), exact, x, size)


@pytest.mark.parametrize("n", [int(n) for n in COUNTS[1:]])
def test_binomial(n):
    for p in 1e-15, 1e-6, 0.3, 1 - 1e-9:
        x = np.r_[counts_near(n * p, n * p * (1 - p), n), n]
        assert_exact(scores(lt.Binomial(n), x, probability=p), binomial, x, n, p)


@pytest.mark.parametrize("n", [int(n) for n in COUNTS[1:]])
@pytest.mark.parametrize("form", ["dense", "sparse", "gaps"])
def test_multinomial(n, form):
    p = np.array([1e-12, 0.2, 0.3, 0.5 - 1e-12])
    x = np.random.default_rng(0).multinomial([n, n, n, 5, 0], p).astype(float)
    model = known("multinomial", {"multinomial.probabilities": [p]})
    kept = slice(3 if form == "gaps" else 4)
    x[:, kept.stop :] = np.nan
    if form == "sparse":
        model = lt.Mixture(1, fixed={"multinomial.probabilities": [p]}).fit(csr_array(x))
    found = model.score_samples(csr_array(x) if form == "sparse" else x)
    assert_exact(found, lambda *row: multinomial(row, list(map(mp.mpf, p[kept]))), *x.T[kept])


@pytest.mark.parametrize("size", COUNTS[1:])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_regressions(family, size):
    """The intercept's last bit is worth more than that of a mean, so the bound is wider."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 1))
    if family == "poisson":
        y = rng.poisson(size * np.exp(x[:, 0] / 4))
    else:
        y = rng.binomial(int(size), 1 / (1 + np.exp(-x[:, 0])))
    given = y if family == "poisson" else np.c_[y, int(size) - y]
    model = lt.RegressionMixture(1, family).fit(x, given)
    lines = [mp.mpf(model.intercept_.item()) + mp.mpf(model.coef_.item()) * own for own in x[:, 0]]
    expected = [
        poisson(count, mp.exp(line))
        if family == "poisson"
        else binomial(count, int(size), 1 / (1 + mp.exp(-line)))
        for count, line in zip(y.tolist(), lines, strict=True)
    ]
    np.testing.assert_allclose(model.score_samples(x, given), np.array(expected, float), atol=1e-6)
    assert model.result_.is_current


@pytest.mark.parametrize("shape", SHAPES)
def test_gamma(shape):
    def exact(x, mean, a):
        return a * mp.log(a * x / mean) - a * x / mean - mp.log(x) - mp.loggamma(a)

    for mean in 1e-90, 15.0, 1e90:
        x = mean * np.maximum(1 + Z / np.sqrt(shape), 1e-100)
        assert_exact(scores("gamma", x, mean=mean, shape=shape), exact, x, mean, shape)


@pytest.mark.parametrize("alpha", SHAPES)
def test_beta(alpha):
    def exact(x, a, b):
        return (a - 1) * mp.log(x) + (b - 1) * mp.log(1 - x) - mp.log(mp.beta(a, b))

    for beta in SHAPES:
        p, q = alpha / (alpha + beta), beta / (alpha + beta)
        x = np.clip(p + Z * np.sqrt(p * q / (alpha + beta + 1)), 1e-200, 1 - 1e-16)
        assert_exact(scores("beta", x, alpha=alpha, beta=beta), exact, x, alpha, beta)


@pytest.mark.parametrize("kappa", SHAPES)
def test_von_mises(kappa):
    def exact(x, k):
        return k * mp.cos(x - 2) - mp.log(2 * mp.pi * mp.besseli(0, k))

    x = (2 + Z / np.sqrt(kappa)) % (2 * np.pi)
    assert_exact(scores("von_mises", x, direction=2.0, concentration=kappa), exact, x, kappa)


@pytest.mark.parametrize("rate", [1e-90, 1.0, 1e90])
def test_exponential(rate):
    x = np.abs(Z) / rate
    assert_exact(scores("exponential", x, rate=rate), lambda x, r: mp.log(r) - r * x, x, rate)


@pytest.mark.parametrize("skewness", [-0.995, 1e-12, 0.5])
def test_skew_normal(skewness):
    def exact(x, mean, sd):
        offset = mp.sign(skewness) * mp.cbrt(abs(skewness) / (2 - mp.pi / 2))
        scale = sd * mp.sqrt(1 + offset**2)
        delta = offset * sd / scale / mp.sqrt(2 / mp.pi)
        z = (x - mean + sd * offset) / scale
        return mp.log(2 / scale * mp.npdf(z) * mp.ncdf(z * delta / mp.sqrt(1 - delta**2)))

    for mean, sd in (0, 1e-90), (1.7e9, 1), (0, 1e90):
        x = mean + Z * sd
        found = scores("skew_normal", x, mean=mean, sd=sd, skewness=skewness)
        assert_exact(found, exact, x, mean, sd)


def located(family, names, mean, variance, **more):
    name = getattr(family, "name", family)
    params = {f"{name}.{n}": v for n, v in zip(names, ([[mean]], [[[variance]]]), strict=True)}
    params |= {f"{name}.{n}": [value] for n, value in more.items()}
    return known(family, params)


@pytest.mark.parametrize(("mean", "sd"), [(0, 1e-90), (1.7e9, 1), (0, 1e90)])
def test_gaussian_and_student(mean, sd):
    def student(x, df):
        peak = mp.loggamma((df + 1) / 2) - mp.loggamma(df / 2) - mp.log(mp.pi * df) / 2 - mp.log(sd)
        return peak - (df + 1) / 2 * mp.log(1 + ((x - mean) / sd) ** 2 / df)

    x = mean + Z * sd
    model = located("gaussian", ("means", "covariances"), mean, sd**2)
    assert_exact(model.score_samples(x[:, None]), lambda x: mp.log(mp.npdf(x, mean, sd)), x)
    for df in 1e-3, 0.1, 5, 99, 101, 1e6:
        model = located("student_t", ("locations", "scales"), mean, sd**2, df=df)
        assert_exact(model.score_samples(x[:, None]), student, x, df)


@pytest.mark.parametrize(("mean", "sd"), [(-200, 1), (3, 1e-5), (200, 0.1)])
def test_lognormal(mean, sd):
    x = np.exp(mean + Z[:-1] * sd)
    found = located("lognormal", ("log_means", "log_covariances"), mean, sd**2).score_samples(
        x[:, None]
    )
    assert_exact(found, lambda x: mp.log(mp.npdf(mp.log(x), mean, sd) / x), x)


@pytest.mark.parametrize("width", [1e-9, 0.9e-5, 1.1e-5, 1e-2, 1.0, 1e3])
def test_censored(width):
    def exact(x):
        low, high = (-abs(x) + side * mp.mpf(width) / 2 for side in (-1, 1))
        return mp.log(mp.ncdf(high) - mp.ncdf(low))

    width = 2.0 ** np.round(np.log2(width))  # so that the ends are exact
    x = np.round(np.r_[Z, 1e3, 1e5])
    model = located(lt.Censored(width=width), ("means", "covariances"), 0.0, 1.0)
    assert_exact(model.score_samples(x[:, None]), exact, x)


@pytest.mark.parametrize("size", [1e10, 1e15])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "binomial", "multinomial"])
def test_huge_counts_fit_and_are_not_taken_for_changed_data(family, size):
    """Two groups that are ten deviations apart, which the plain formulas cannot see."""
    rng, z = np.random.default_rng(0), np.repeat([0, 1], 100)
    n, p = int(4 * size), 0.25 * (1 + 10 * z / np.sqrt(size))
    x = rng.binomial(n, p)[:, None]
    x = np.c_[x, n - x] if family == "multinomial" else x
    model = lt.Mixture(2, lt.Binomial(n) if family == "binomial" else family, random_state=0).fit(x)
    assert model.result_.is_current
    assert model.predict(x).tolist() in (z.tolist(), (1 - z).tolist())
    assert model.log_likelihood_ == pytest.approx(model.score_samples(x).sum(), abs=1e-6)
    assert model.log_likelihood_ / 200 == pytest.approx(
        -np.log(8 * np.pi * np.e * size) / 2, abs=0.3
    )


def test_a_huge_column_beside_a_small_one_with_gaps():
    rates = {"a.rate": [1e13], "b.rate": [4.0]}
    x = {"a": [1e13 + 5e6, np.nan, 1e13], "b": [3, 5, np.nan]}
    a, b = ([poisson(mp.mpf(v), mp.mpf(rates[f"{n}.rate"][0])) for v in x[n]] for n in "ab")
    expected = np.nansum(np.array([a, b], float), axis=0)
    np.testing.assert_allclose(known("poisson", rates, ["a", "b"]).score_samples(x), expected, 1e-9)
