"""Where maximum likelihood does not exist, the default still gives new rows a fair density."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits

import latentia as lt

RNG = np.random.default_rng(0)
WIDE = RNG.normal(size=(200, 40))
WORDS = csr_array(RNG.multinomial(30, RNG.dirichlet(np.full(500, 0.3)), 200))


def warned(model, x, match):
    with pytest.warns(lt.FitWarning, match=match) as said:
        model.fit(x)
    assert len(said) == 1
    return model


def test_fewer_rows_than_columns_give_the_posterior_mode_of_fraley_and_raftery():
    x, (n, d) = WIDE[:30], (30, 40)
    model = warned(lt.GaussianMixture(), x, "too few.*default prior")
    mode = (np.diag(x.var(axis=0, ddof=1)) + n * np.cov(x.T, ddof=0)) / (n + 2 * d + 4)
    assert_allclose(model.covariances_[0], mode, atol=1e-9)
    assert_allclose(model.score(WIDE), multivariate_normal(x.mean(0), mode).logpdf(WIDE).mean())
    assert "log prior" in str(model.summary())


@pytest.mark.parametrize("estimator", [lt.Mixture, lt.HiddenMarkovModel])
@pytest.mark.parametrize(("x", "family"), [(WIDE, "student_t"), (WORDS, "multinomial")])
def test_new_rows_score_far_better_than_under_maximum_likelihood(estimator, x, family):
    default = warned(estimator(2, family), x[:30], "default prior")
    exact = warned(estimator(2, family, prior="none"), x[:30], "too few")
    assert exact.result_.log_prior == 0
    assert default.score(x[30:]) > exact.score(x[30:]) / 2


def test_enough_rows_stay_maximum_likelihood():
    counts = np.c_[RNG.multinomial(5, [0.5, 0.3, 0.2], 50), np.zeros(50)]
    found = lt.Mixture(1, "multinomial").fit(counts).params_["multinomial.probabilities"]
    assert_allclose(found[0], counts.sum(axis=0) / counts.sum(), atol=1e-12)
    assert lt.GaussianMixture().fit(WIDE).result_.log_prior == 0


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
@pytest.mark.parametrize("model", [lt.GaussianMixture(), lt.FactorAnalysis(3)])
def test_ink_where_there_was_none_changes_no_score(model, tmp_path):
    x, digit = load_digits(return_X_y=True)
    x = x[digit == 0]
    inked = np.where(x.any(axis=0), x, 16)
    model.fit(x).save(tmp_path / "zeros.latentia")
    for own in model, lt.load(tmp_path / "zeros.latentia"):
        assert_allclose(own.score_samples(inked), model.score_samples(x))


@pytest.mark.parametrize(
    "model", [lt.GaussianMixture(2), lt.Mixture(2, "gamma"), lt.FactorAnalysis(), lt.PPCA()]
)
def test_a_wholly_constant_table_fits_with_one_warning(model):
    x = np.full((20, 4), 3.5)
    warned(model, x, "same value in columns 0, 1, 2 and 3")
    assert_allclose(model.impute([[np.nan, 3.5, 3.5, 3.5]]), 3.5)


PAIRS = np.r_[WIDE[:100, :2], WIDE[100:, :2] + 4]


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
@pytest.mark.parametrize("unit", [1e-3, 1e3])
@pytest.mark.parametrize(("extra", "rival"), [(PAIRS.sum(axis=1), "diag"), (np.ones(200), "VII")])
def test_select_compares_only_densities_of_the_same_columns(unit, extra, rival):
    x = unit * np.c_[PAIRS, extra]
    chosen = lt.select(
        lt.GaussianMixture(), x, n_components=[1, 2, 3], covariance_type=["full", rival]
    )
    assert (chosen.best_.n_components, chosen.best_.covariance_type) == (2, "full")
    assert "leaves out column 2" in str(chosen)


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "VEV"])
def test_a_column_stays_left_out_once_the_others_are_edited(kind):
    x = np.c_[np.ones(200), PAIRS]
    model, plain = (lt.GaussianMixture(2, covariance_type=kind).fit(own) for own in (x, PAIRS))
    model.means_[0, 1] += 0.5
    plain.means_[0, 0] += 0.5
    assert_allclose(model.score_samples(x + np.eye(3)[0]), plain.score_samples(PAIRS))
