"""Parameters that are assigned, edited in place or given to `from_params`."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from cases import CASES, Gumbel, Task, estimates
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats
from scipy.special import logsumexp
from sklearn import mixture

import latentia as lt

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2)) @ RNG.normal(size=(2, 5)) + RNG.normal(size=(300, 5))
X[np.arange(300) % 30 < 10] += 5


def assign(model, values):
    for name, value in values.items():
        if name in getattr(model, "params_", {}):
            model.params_[name] = value
        else:
            setattr(model, f"{name}_", value)


@pytest.mark.parametrize(
    "features", [(), ("covariates", "missing", "noise", "zeros", "fixed", "prior")]
)
@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_assigned_values_give_scipys_density(name, features, tmp_path):
    task = Task(name, features, n=200)
    model, other = task.fit(n_init=1, max_iter=2), Task(name, features, 200, 1).fit(n_init=1)
    values = {n: v for n, v in estimates(other).items() if n != "weights" or not features}
    assign(model, values)
    expected = logsumexp(task.log_joint(values), axis=1)
    np.testing.assert_allclose(model.score_samples(*task.data, **task.sides), expected, 1e-7, 1e-6)
    model.save(tmp_path / "model")
    loaded = lt.load(tmp_path / "model", [Gumbel()])
    assert loaded.score(*task.data, **task.sides) == model.score(*task.data, **task.sides)
    assert loaded.summary() == model.summary()


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.response])
def test_a_model_from_known_values_needs_no_data(name):
    task, case = Task(name, n=200), CASES[name]
    levels = {c: sorted(task.rows[c].unique()) for c in task.rows.select_dtypes(exclude="number")}
    truth = {"weights": np.array([0.3, 0.7])} | case.truth
    model = lt.Mixture.from_params(
        weights=truth["weights"],
        params=case.truth,
        families=case.families,
        levels=levels,
        columns=list(task.rows),
    )
    expected = logsumexp(task.log_joint(truth), axis=1)
    np.testing.assert_allclose(model.score_samples(task.rows), expected, 1e-7, 1e-7)
    rows, groups = model.set_params(random_state=0).sample(2000)
    assert model.n_components == 2
    assert groups.mean() == pytest.approx(0.7, abs=0.04)
    assert np.isfinite(model.score(rows))
    assert "set by hand" in model.summary()
    pyplot.close(model.plot())


@pytest.mark.parametrize("by_assignment", [False, True])
def test_the_loaded_die_decodes_with_no_data(by_assignment):
    known = {
        "startprob_": [0.5, 0.5],
        "transmat_": [[0.95, 0.05], [0.1, 0.9]],
        "params_": {"face.probabilities": [[1 / 6] * 6, [0.1] * 5 + [0.5]]},
        "levels_": {"face": [1, 2, 3, 4, 5, 6]},
    }
    model = lt.HiddenMarkovModel() if by_assignment else lt.HiddenMarkovModel.from_params(**known)
    for name, value in known.items() if by_assignment else ():
        setattr(model, name, value)
    faces = [1, 2, 4, 3, 5, 2, 1, 3, 4, 2] + [6] * 10 + [1, 3, 2, 5, 4, 1, 2, 3, 5, 4]
    assert model.predict({"face": faces}).tolist() == [0] * 10 + [1] * 10 + [0] * 10
    assert model.score({"face": [6, 6]}) * 2 == pytest.approx(
        np.log(np.array([1 / 12, 1 / 4]) @ known["transmat_"] @ [1 / 6, 1 / 2])
    )
    np.testing.assert_allclose(model.weights_, [2 / 3, 1 / 3])


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("spread", ["covariances_", "precisions_", "precisions_cholesky_"])
@pytest.mark.parametrize("is_fitted", [False, True])
def test_scikit_learns_attributes_carry_over(kind, spread, is_fitted):
    peer = mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    model = lt.GaussianMixture(2, covariance_type=kind, n_init=1)
    model = model.fit(X[::2]) if is_fitted else model
    for name in "weights_", "means_", spread:
        setattr(model, name, getattr(peer, name))
    np.testing.assert_allclose(model.score_samples(X), peer.score_samples(X))
    for name in "covariances_", "precisions_", "precisions_cholesky_":
        np.testing.assert_allclose(getattr(model, name), getattr(peer, name))


@pytest.mark.parametrize("code", ["VEV", "EVE", "VVE", "EVI", "EEE"])
def test_covariances_must_have_their_structure(code):
    model, other = (
        lt.GaussianMixture(2, covariance_type=code, n_init=1).fit(x) for x in (X, X[::3])
    )
    assign(
        model, {name: getattr(other, f"{name}_") for name in ("weights", "means", "covariances")}
    )
    assert model.score(X) == pytest.approx(other.score(X), rel=1e-5)
    model.covariances_ = lt.GaussianMixture(2, n_init=1).fit(X).covariances_
    with pytest.raises(lt.InputError, match="covariances cannot take that value"):
        model.score(X)


@given(
    st.lists(st.tuples(st.integers(0, 1), st.floats(-5, 5)), min_size=1, max_size=4), st.booleans()
)
def test_every_edit_in_place_takes_effect(edits, is_copied):
    model = lt.GaussianMixture(2, n_init=1).fit(X[:, 0])
    model = pickle.loads(pickle.dumps(model)) if is_copied else model
    means, sd = model.means_, np.sqrt(model.covariances_.ravel())
    for component, value in edits:
        means[component] = value
        expected = stats.norm(means.ravel(), sd).pdf(X[:, :1]) @ model.weights_
        np.testing.assert_allclose(model.score_samples(X[:, 0]), np.log(expected))


def test_an_assignment_drops_what_it_outdates():
    model = lt.GaussianMixture(2, n_init=1).fit(X)
    model.summary()
    model.weights_ = [0.5, 0.5]
    assert "SE" not in model.summary()
    assert np.isnan(model.log_likelihood_)
    assert "error" not in model.table().columns
    for ask in (
        model.standard_errors,
        lambda: model.report("page.html"),
        lambda: model.partial_fit(X),
    ):
        with pytest.raises(lt.InputError, match="set by hand"):
            ask()
    assert model.fit(X).converged_


@pytest.mark.parametrize(
    ("kind", "rotation"),
    [(lt.FactorAnalysis, None), (lt.FactorAnalysis, "promax"), (lt.PPCA, "varimax")],
)
def test_loadings_are_used_as_they_are_given(kind, rotation, tmp_path):
    model = kind(2, rotation).fit(X)
    before, score, communalities = model.transform(X), model.score(X), model.communalities_
    model.components_ = -model.components_
    np.testing.assert_allclose(model.transform(X), -before, atol=1e-9)
    assert model.score(X) == pytest.approx(score)
    np.testing.assert_allclose(model.communalities_, communalities)
    model.save(tmp_path / "model")
    np.testing.assert_allclose(lt.load(tmp_path / "model").components_, model.components_)
    known = kind.from_params(mean=X[0], components=X[1:4], noise_variance=model.noise_variance_)
    covariance = X[1:4].T @ X[1:4] + model.noise_variance_ * np.eye(5)
    np.testing.assert_allclose(
        known.score_samples(X), stats.multivariate_normal(X[0], covariance).logpdf(X)
    )


def test_a_regression_from_known_values():
    model = lt.RegressionMixture.from_params(
        weights=[0.25, 0.75],
        intercept=[1, 2],
        coef=[[1, 0], [0, -1]],
        scale=[1, 2],
        columns=["a", "b"],
    )
    np.testing.assert_allclose(model.predict_each({"b": [10.0], "a": [3.0]}), [[4, -8]])
    expected = stats.norm([4, -8], [1, 2]).pdf(0) @ [0.25, 0.75]
    assert model.score({"a": [3.0], "b": [10.0]}, [0.0]) == pytest.approx(np.log(expected))


def test_a_chains_covariate_effects_can_be_assigned():
    model = lt.HiddenMarkovModel(2, n_init=1).fit(X[:, 0], covariates=RNG.normal(size=300))
    model.transition_coef_ = np.zeros((2, 2, 1))
    model.transition_intercept_ = np.log([[1, 1 / 9], [1 / 4, 1]])
    plain = lt.HiddenMarkovModel.from_params(
        startprob=model.startprob_, transmat=[[0.9, 0.1], [0.2, 0.8]], params=model.params_
    )
    assert model.score(X[:, 0], covariates=X[:, 1]) == pytest.approx(plain.score(X[:, 0]))


def test_parts_that_are_assigned_are_saved(tmp_path):
    parts = np.array([[1.0, 0, 1], [0, 2, 0]])
    model = lt.NMF(1).fit(np.abs(X[:, :3]))
    model.components_ = parts
    model.save(tmp_path / "model")
    for own in lt.load(tmp_path / "model"), lt.NMF.from_params(components=parts):
        np.testing.assert_allclose(own.transform([[3, 4, 3]]), [[3, 2]])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("transmat", [[0.5, 0.6], [0.5, 0.5]], "transmat must be at least 0, and add up to 1"),
        ("transmat", np.eye(3), r"transmat must have the shape \(2, 2\)"),
        ("startprob", "even", "startprob must be an array of numbers"),
        ("weights", [0.5, 0.5], "weights cannot take that value. It follows from"),
        ("gaussian.means", [[0], [np.nan]], "gaussian.means must be finite"),
        ("gaussian.covariances", [1, -1], "gaussian.covariances must be positive definite"),
    ],
)
def test_a_wrong_value_is_named_and_can_be_put_right(name, value, message):
    model = lt.HiddenMarkovModel(2, n_init=1).fit(X[:, 0])
    score, before = (
        model.score(X[:, 0]),
        deepcopy(model.params_.get(name, vars(model).get(f"{name}_"))),
    )
    assign(model, {name: value})
    with pytest.raises(lt.InputError, match=message):
        model.predict(X[:, 0])
    assign(model, {name: before})
    assert model.score(X[:, 0]) == score
    assert model.result_.converged


def test_what_is_lacking_or_unknown_is_named():
    with pytest.raises(lt.InputError, match="no value for 'transmat'"):
        lt.HiddenMarkovModel.from_params(startprob=[1], params={"0.probabilities": [[0.5, 0.5]]})
    with pytest.raises(lt.InputError, match="no parameter or setting 'mean'"):
        lt.GaussianMixture.from_params(mean=[0])
    with pytest.raises(lt.InputError, match=r"no parameter 'n\.mean'"):
        lt.Mixture.from_params(
            weights=[1], params={"n.rate": [2], "n.mean": [2]}, families="poisson"
        )
