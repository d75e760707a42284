"""Models that are written in JAX, against the same in NumPy and against closed forms."""

import pickle
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from examples import ROOT, guide, run_page
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.scipy.stats import multivariate_normal, norm
from numpy.testing import assert_allclose
from scipy import stats

import latentia as lt
from latentia.models.user import compiled, scoring
from latentia.models.user.information import symmetric_matrix

RNG = np.random.default_rng(0)
HEIGHTS = lt.datasets.heights()["height_cm"].to_numpy()


def gallery():
    return run_page(ROOT / "docs" / "gallery.md")[0]


class Heights(guide().Heights):
    backend, n_traces = "jax", 0

    def log_joint(self, params, heights, z):
        type(self).n_traces += 1
        mean = [params["mean"][0], params["mean"][1]][z]  # which needs z to be a plain int
        return jnp.log(params["share"][z]) + norm.logpdf(heights, mean, params["sd"][z])


START = {"share": [0.5, 0.5], "mean": [160.0, 180.0], "sd": [6.0, 6.0]}


def test_the_two_roads_agree_and_the_precision_stays_as_it_was():
    plain = lt.fit(guide().Heights(), HEIGHTS.astype(np.float32).astype(float), START, tol=1e-6)
    fit = lt.fit(Heights(), jnp.asarray(HEIGHTS), START, keep_path=True)
    assert jnp.ones(1).dtype == np.float32
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-5)
    for method in "information", "sandwich":
        for name, expected in plain.standard_errors(method).items():
            assert_allclose(fit.standard_errors(method)[name], expected, rtol=5e-3)
    splits = [lt.decompose(own, fit.path[0], own.data) for own in (fit, plain)]
    assert splits[0].kl == pytest.approx(splits[1].kl, rel=0.01)
    spread = fit.standard_errors("bootstrap", n_resamples=10)["mean"]
    assert (np.abs(np.log(spread / fit.standard_errors()["mean"])) < 1).all()
    copy = pickle.loads(pickle.dumps(fit))
    assert_allclose(copy.posterior(HEIGHTS).weights, plain.posterior().weights, atol=1e-3)


def test_tiles_samples_and_finer_rules_compile_nothing_anew(monkeypatch):
    monkeypatch.setattr(compiled, "CPU_CELLS", 1)
    monkeypatch.setattr(scoring, "LEAST_SAMPLE", 1)
    traces = []

    class Watched(gallery().TwoParameter):
        def log_joint(self, params, right, z):
            traces.append(len(right))
            return super().log_joint(params, right, z)

    right = (
        RNG.random((901, 12))
        < jax.nn.sigmoid(3 * RNG.normal(size=(901, 1)) + np.zeros(12)) * 0.8 + 0.1
    )
    right = np.column_stack([right, RNG.random((901, 1)) < 0.5]).astype(float)
    fit = lt.fit(Watched(), right)
    assert fit.n_iter > 0
    assert len(traces) == 5  # two to try the rows alone; the terms, their slopes and the scores
    assert max(traces) <= 256
    z, weights = np.polynomial.hermite_e.hermegauss(60)

    def total(free):
        odds = free[13:] + z[:, None, None] * free[:13]
        logs = jax.nn.log_sigmoid((2 * right - 1) * odds).sum(axis=2)
        return jax.nn.logsumexp(logs, 0, b=weights[:, None] / weights.sum()).sum()

    with jax.enable_x64(True):
        free = np.r_[fit.params["slope"], fit.params["ease"]]
        assert float(total(free)) == pytest.approx(fit.log_likelihood, abs=2e-3)
        covariance = np.linalg.inv(-jax.jit(jax.hessian(total))(free))
    assert_allclose(fit.standard_errors()["slope"], covariance.diagonal()[:13] ** 0.5, rtol=2e-3)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 14), st.integers(0, 3), st.booleans(), st.integers(0, 99))
def test_a_sparse_matrix_is_found_from_few_products(n_blocks, n_dense, is_misled, seed):
    rng, size, asked = np.random.default_rng(seed), 2 * n_blocks + n_dense, []
    pattern = (
        np.pad(np.kron(np.eye(n_blocks), np.ones((2, 2))), (0, n_dense), constant_values=1) > 0
    )
    matrix = rng.normal(size=(size, size)) * pattern
    matrix[0, 2 * n_blocks - 1] += is_misled
    matrix += matrix.T
    found = symmetric_matrix(lambda axes: asked.append(len(axes)) or axes @ matrix, pattern)
    assert_allclose(found, matrix, atol=1e-12)
    assert is_misled or n_blocks < 7 or asked == [3 + n_dense]


class Noisy(lt.JointModel):
    backend, constraints = "jax", {"spread": lt.positive_definite}

    def __init__(self, dim):
        self.latent = lt.Continuous(dim)

    def log_joint(self, params, x, z):
        prior = multivariate_normal.logpdf(z, jnp.zeros(x.shape[1]), params["spread"])
        return prior + norm.logpdf(x, z).sum(axis=1)


def test_a_covariance_in_two_dimensions_matches_the_closed_form():
    x = RNG.multivariate_normal([0, 0], [[5, 2], [2, 4]], 300)
    fit, total = lt.fit(Noisy(2), x, {"spread": np.eye(2)}), x.T @ x / 300
    assert_allclose(fit.params["spread"], total - np.eye(2), atol=2e-3)
    expected = np.sqrt((total**2 + np.outer(total.diagonal(), total.diagonal())) / 300)
    assert_allclose(fit.standard_errors()["spread"], expected, rtol=2e-3)


class Trend(lt.JointModel):
    """Two parallel lines. With `centres`, a row's term depends on the other rows."""

    backend, latent, constraints = "jax", lt.Discrete(2), {"sd": lt.positive}

    def __init__(self, centres):
        self.centres = centres

    def log_joint(self, params, rows, z):
        year = rows["year"] - (rows["year"].mean() if self.centres else 0)
        line = params["level"] + params["slope"] * year + z * params["gap"]
        return np.log(0.5) + norm.logpdf(rows["y"], line, params["sd"])


@pytest.mark.parametrize("centres", [False, True])
def test_calendar_years_in_a_frame_with_text(centres):
    rng = np.random.default_rng(1)
    year = rng.uniform(2000, 2010, 300)
    y = 0.5 * (year - 2000) + 6 * rng.integers(2, size=300) + rng.normal(size=300)
    rows = pd.DataFrame({"year": year, "y": y, "name": "text"})
    fit = lt.fit(Trend(centres), rows, {"level": 2.0, "slope": 0.0, "gap": 4.0, "sd": 2.0})
    peer = lt.RegressionMixture(2, common=["year"], equal_scale=True, fixed={"weights": [0.5] * 2})
    peer.fit(rows[["year"]], y)
    assert fit.log_likelihood == pytest.approx(peer.log_likelihood_, abs=1e-3)
    expected = peer.standard_errors()["coef"][0, 0]
    assert fit.standard_errors()["slope"] == pytest.approx(expected, rel=1e-3)


class Intercepts(lt.JointModel):
    backend, latent = "jax", lt.Continuous()
    constraints = {"between": lt.positive, "within": lt.positive}

    def initialize(self, rows, rng):
        return {"line": np.zeros(2), "between": 1.0, "within": 1.0}

    def log_latent(self, params, rows, z):
        return norm.logpdf(z, 0, params["between"])

    def log_joint(self, params, rows, z):
        mean = params["line"][0] + params["line"][1] * self.time(rows) + z
        return self.log_latent(params, rows, z) + norm.logpdf(rows["y"], mean, params["within"])

    def time(self, rows):
        return rows["time"]


@pytest.mark.parametrize(("unit", "centres"), [(1e-6, False), (1e3, False), (1, True)])
def test_subjects_from_a_start_in_other_units_or_with_a_look_at_other_rows(unit, centres):
    rng, ids = np.random.default_rng(1), np.tile(np.arange(40), 5)
    time = rng.normal(size=200)
    y = unit * (1 + 2 * time + rng.normal(size=40)[ids] + rng.normal(0, 0.5, 200))
    model = Intercepts()
    if centres:
        model.time = lambda rows: rows["time"] - rows["time"].mean()
    fit = lt.fit(model, pd.DataFrame({"y": y, "time": time.astype(object)}), subjects=ids)
    mixed = lt.RegressionMixture(1, random=["intercept"]).fit({"time": time}, y, subjects=ids)
    assert fit.log_likelihood == pytest.approx(mixed.log_likelihood_, abs=2e-3)


def test_one_row_that_looks_at_the_others_is_noticed():
    class Filled(Heights):
        def log_joint(self, params, x, z):
            return super().log_joint(params, jnp.where(x < 0, x.max(), x), z)

    fit = lt.fit(Filled(), np.r_[HEIGHTS, -9], START)
    plain = lt.fit(guide().Heights(), np.r_[HEIGHTS, HEIGHTS.max()], START)
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood, abs=2e-3)


def test_textbook_em_an_m_step_of_ones_own_a_scan_and_a_checkpoint(tmp_path):
    class WithShares(Heights):
        def m_step(self, statistics, params):
            totals = sum(posterior.weights.sum(axis=1) for _, posterior in statistics["parts"])
            return {"share": totals / totals.sum()}

    steps = {"algorithm": "em", "max_iter": 2, "tol": 0}
    expected = lt.fit(guide().Heights(), HEIGHTS, START, **steps).history
    for model in Heights(), WithShares():
        assert_allclose(lt.fit(model, HEIGHTS, START, **steps).history, expected, atol=1e-4)
    fit = lt.fit(Heights(), lt.scan(HEIGHTS), START, checkpoint=tmp_path / "passes")
    assert fit.log_likelihood == pytest.approx(-3369.7906, abs=1e-3)


def test_a_q_in_jax_is_differentiated():
    class Lifetimes(guide().Lifetimes):
        backend = "jax"

        def q(self, params, s):
            scatter = s["squares"] - 2 * params["mean"] * s["sum"] + s["n"] * params["mean"] ** 2
            return -s["n"] * jnp.log(params["sd"]) - scatter / (2 * params["sd"] ** 2)

    study = guide().study
    lt.check_model(Lifetimes(), study)
    fit, plain = lt.fit(Lifetimes(), study), lt.fit(guide().Lifetimes(), study)
    censored = stats.CensoredData.right_censored(study["time"], study["alive"])
    assert_allclose(list(fit.params.values()), stats.norm.fit(censored), atol=1e-3)
    assert fit.standard_errors() == pytest.approx(plain.standard_errors(), rel=1e-3)


@pytest.mark.parametrize(
    ("log_joint", "message"),
    [
        (lambda _, p, x, z: np.log(p["sd"][z]) * x, r"Line \d+ of .*test_jax.*np.log.*jax.numpy"),
        (lambda _, p, x, z: stats.norm.logpdf(x, p["mean"][z]), "stats.norm.logpdf.*jax.scipy"),
        (lambda _, p, x, z: x if p["sd"][z] > 0 else -x, "in place of if"),
        (lambda _, p, x, z: x.sum(), "one value for each row"),
        (lambda _, p, x, z: jnp.sqrt(0 * p["sd"][z]) - x, "its gradient is not"),
    ],
)  # fmt: skip
def test_a_mistake_is_named(log_joint, message):
    model = type("Wrong", (Heights,), {"log_joint": log_joint})()
    with pytest.raises(lt.ModelError, match=message):
        lt.fit(model, HEIGHTS[:20], START)


def test_without_jax_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(lt.ModelError, match="extra 'jax'"):
        lt.fit(Heights(), HEIGHTS)
