"""Non-negative matrix factorisation."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import optimize, sparse, special, stats
from sklearn import decomposition
from sklearn.datasets import load_digits

import latentia as lt

PLAIN = {"algorithm": "em", "tol": 0, "init": "custom"}
BETAS = [2, 1, 0, 0.5, 1.5, 3]


def counts(n=80, d=30, k=3, seed=0, level=3.0):
    """Poisson counts, and a start for them."""
    rng = np.random.default_rng(seed)
    x = rng.poisson(level * rng.gamma(0.7, size=(n, k)) @ rng.gamma(0.7, size=(k, d))) * 1.0
    return x, {"W": rng.random((n, k)) + 0.1, "H": rng.random((k, d)) + 0.1}


def loss(x, fitted, beta):
    if beta == 1:
        return np.nansum(special.kl_div(x, fitted))
    if beta == 0:
        return np.nansum(x / fitted - np.log(x / fitted) - 1)
    fitted = fitted + 1e-100
    terms = x**beta + (beta - 1) * fitted**beta - beta * x * fitted ** (beta - 1)
    return np.nansum(terms) / (beta * (beta - 1))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("beta", "l1_ratio", "convert"),
    [(b, 1, np.array) for b in BETAS]
    + [(2, 0.3, np.array), (2, 0.3, sparse.csr_array), (1, 1, sparse.csr_matrix)],
)
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_multiplicative_updates_follow_scikit_learn_step_by_step(beta, l1_ratio, convert, alpha):
    x, start = counts()
    x = convert(x + (beta == 0))
    for n_iter in 1, 2, 3, 10, 30:
        settings = {"beta_loss": beta, "alpha_W": alpha, "l1_ratio": l1_ratio, "max_iter": n_iter}
        theirs = decomposition.NMF(3, solver="mu", init="custom", tol=0, **settings)
        ours = lt.NMF(3, **PLAIN, **settings)
        expected = theirs.fit_transform(x, **{name: v.copy() for name, v in start.items()})
        np.testing.assert_allclose(ours.fit_transform(x, **start), expected, rtol=1e-6, atol=1e-6)
        np.testing.assert_allclose(ours.components_, theirs.components_, rtol=1e-6, atol=1e-6)
        assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_)


def test_the_kl_update_is_em_for_hidden_poisson_counts():
    x, start = counts()

    def shares(w, h):
        return w[:, :, None] * h / (w @ h)[:, None]

    w = (x[:, None] * shares(*start.values())).sum(axis=2) / start["H"].sum(axis=1)
    h = (x[:, None] * shares(w, start["H"])).sum(axis=0) / w.sum(axis=0)[:, None]
    before, after = (lt.NMF(3, beta_loss=1, max_iter=m, **PLAIN).fit(x, **start) for m in (0, 1))
    np.testing.assert_allclose(after.components_, h)
    assert after.log_likelihood_ == pytest.approx(stats.poisson(w @ h).logpmf(x).sum())
    kl = (x[:, None] * special.rel_entr(shares(*start.values()), shares(w, h))).sum()
    assert lt.decompose(after, before, x).kl == pytest.approx(kl)


problems = st.tuples(
    st.sampled_from(BETAS),
    st.sampled_from([0, 0.3]),
    st.sampled_from([0, 0.05]),
    st.booleans(),
    st.integers(0, 10**6),
)


def posed(beta, missing, alpha, is_sparse, seed):
    x, start = counts(seed=seed)
    x = np.where(np.random.default_rng(seed).random(x.shape) < missing, np.nan, x + (beta == 0))
    given = sparse.csr_array(x) if is_sparse and beta in (1, 2) else x
    return x, given, start, {"beta_loss": beta, "alpha_W": alpha, "l1_ratio": 0.5}


@given(problems, st.sampled_from(["auto", "em"]))
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_the_loss_never_rises_and_belongs_to_the_factors(problem, algorithm):
    x, given, _, settings = posed(*problem)
    model = lt.NMF(4, algorithm=algorithm, tol=0, max_iter=40, n_init=1, **settings)
    w, h = model.fit_transform(given), model.components_
    expected = loss(x, w @ h + 1e-100, problem[0])
    assert model.reconstruction_err_**2 / 2 == pytest.approx(expected)
    penalty = sum(n * problem[2] * (f.sum() / 2 + (f**2).sum() / 4) for n, f in ((30, w), (80, h)))
    assert model.loss_history_[-1] == pytest.approx(expected + penalty)
    assert np.diff(model.loss_history_).max() < 1e-8


@given(problems)
def test_the_upper_bound_touches_holds_and_is_least_at_the_update(problem):
    x, given, start, settings = posed(*problem)
    model = lt.NMF(3, max_iter=1, **PLAIN, **settings)
    w = model.fit_transform(given, **start)
    bound, rng = model.upper_bound(given, w, start["H"]), np.random.default_rng(0)
    np.testing.assert_allclose(bound.minimiser, model.components_)
    penalty = 80 * problem[2] * (start["H"] / 2 + start["H"] ** 2 / 4).sum()
    assert bound(start["H"]) == pytest.approx(loss(x, w @ start["H"], problem[0]) + penalty)
    for spread in 0.01, 1:
        near, far = (h * rng.lognormal(0, spread, h.shape) for h in (bound.minimiser, start["H"]))
        assert bound(far) > bound.loss(far)
        assert bound(near) > bound(bound.minimiser)


@pytest.mark.parametrize("beta", [2, 1, 0])
@pytest.mark.parametrize("unit", [1e-30, 1e15])
def test_units_change_nothing(beta, unit):
    x = counts()[0] + (beta == 0)
    plain, scaled = (lt.NMF(3, beta_loss=beta).fit(v) for v in (x, x * unit))
    np.testing.assert_allclose(scaled.components_, plain.components_, atol=1e-6)
    np.testing.assert_allclose(scaled.transform(x * unit) / unit, plain.transform(x), atol=1e-2)


@pytest.mark.parametrize("beta", [2, 1])
def test_the_default_is_as_low_as_scikit_learn_gets_and_converged_is_honest(beta):
    x = load_digits().data[:500]
    model = lt.NMF(8, beta_loss=beta)
    w = model.fit_transform(x)
    theirs = decomposition.NMF(
        8, beta_loss=beta, solver="cd" if beta == 2 else "mu", max_iter=2000, random_state=0
    )
    assert model.reconstruction_err_ < theirs.fit(x).reconstruction_err_ * (1 + 1e-4)
    later = lt.NMF(8, beta_loss=beta, max_iter=1000, **PLAIN).fit(x, W=w, H=model.components_)
    assert later.loss_history_[-1] > model.loss_history_[-1] * (1 - 1e-4)


def test_transform_is_least_squares_on_the_seen_cells():
    x = counts()[0]
    model = lt.NMF(3).fit(x)
    x[np.random.default_rng(0).random(x.shape) < 0.3] = np.nan
    expected = [optimize.nnls(model.components_.T[row == row], row[row == row])[0] for row in x]
    np.testing.assert_allclose(model.transform(x), expected, atol=1e-6)


@pytest.mark.parametrize("beta", [2, 1, 0])
def test_missing_cells_are_recovered(beta):
    rng = np.random.default_rng(0)
    truth = rng.gamma(2, size=(200, 3)) @ rng.gamma(2, size=(3, 60))
    frame = pd.DataFrame(np.where(rng.random(truth.shape) < 0.6, np.nan, truth)).add_prefix("c")
    filled = lt.NMF(3, beta_loss=beta).fit(frame).impute(frame)
    assert np.abs(filled / truth - 1).mean(axis=None) < 1e-3


@pytest.mark.parametrize("beta", [2, 1])
def test_sparse_stays_sparse_and_threads_change_nothing(beta):
    x = sparse.random_array(
        (40_000, 5_000), density=1e-3, random_state=np.random.default_rng(0), format="csr"
    )
    settings = {"beta_loss": beta, "tol": 0, "max_iter": 5}
    tracemalloc.start()
    try:
        one, many = (lt.NMF(5, n_jobs=n, **settings).fit(x) for n in (1, 3))
        assert tracemalloc.get_traced_memory()[1] < 40_000 * 5_000 * 8 / 20
    finally:
        tracemalloc.stop()
    assert one.components_.tobytes() == many.components_.tobytes()


@pytest.mark.parametrize(("beta", "convert"), [(2, np.array), (1, np.array), (1, sparse.csr_array)])
def test_the_rank_is_chosen_on_held_out_cells(beta, convert):
    found = lt.select(
        lt.NMF(beta_loss=beta), convert(counts(200, 60, 4)[0]), n_components=range(2, 8)
    )
    assert found.best_.n_components_ == 4
    assert "held-out loss" in repr(found)


def test_saving_keeps_the_parts_and_no_rows(tmp_path):
    frame = pd.DataFrame(counts(5000)[0]).add_prefix("$c")
    model = lt.NMF(3, beta_loss="kullback-leibler").fit(frame)
    model.save(tmp_path / "model")
    loaded = lt.load(tmp_path / "model")
    assert loaded.transform(frame.iloc[:, ::-1]).tobytes() == model.transform(frame).tobytes()
    assert loaded.summary() == model.summary()
    assert max((tmp_path / "model").stat().st_size, len(pickle.dumps(model))) < 20_000
    for figure in loaded.plot(), loaded.plot((5, 6)), loaded.upper_bound(frame).plot():
        figure.canvas.draw()
        pyplot.close(figure)


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        ([[1, 2], [3, -4]], {}, "column 1, row 1 is -4"),
        (sparse.csr_array([[1, 0], [0, -4]]), {}, "column 1, row 1 is -4"),
        ([[1, 2], [0, 4]], {"beta_loss": "itakura-saito"}, "column 0, row 1 is 0"),
        (sparse.eye(3), {"beta_loss": 0.5}, "Sparse data takes"),
        (np.zeros((3, 3)), {}, "nothing to factorise"),
        (np.ones((3, 3)), {"init": "custom"}, "W and H"),
        (np.ones((3, 3)), {"n_components": 10**9}, "past the limit"),
    ],
)
def test_bad_input_is_named(x, settings, message):
    with pytest.raises(lt.InputError, match=message):
        lt.NMF(**settings).fit(x)


@pytest.mark.parametrize("beta", [2, 1])
@pytest.mark.parametrize("seed", range(3))
def test_few_noisy_cells_give_no_wild_guesses(beta, seed):
    rng = np.random.default_rng(seed)
    x = rng.poisson(rng.gamma(1, 1, (100, 3)) @ rng.gamma(1, 1, (3, 20)))
    holed = np.where(rng.random(x.shape) < 0.6, np.nan, x)
    error = np.mean((lt.NMF(3, beta_loss=beta).fit(holed).impute(holed) - x) ** 2)
    assert error < np.mean(((np.nanmean(holed, axis=0) - x) * np.isnan(holed)) ** 2)
