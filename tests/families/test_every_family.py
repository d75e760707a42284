"""One suite for every family, with each feature alone and with all of them together."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from cases import CASES, FEATURES, SHARE_INTERCEPT, SHARE_SLOPE, Gumbel, Task, estimates
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy.special import log_softmax, softmax

import latentia as lt

COMBINATIONS = [(), *((feature,) for feature in FEATURES), tuple(FEATURES)]
EVERY = [
    pytest.param(name, features, id=f"{name}-{'+'.join(features) if len(features) < 3 else 'all'}")
    for name in CASES
    for features in COMBINATIONS
    if len(features) != 1 or Task(name, features, n=10).has
]
every_combination = pytest.mark.parametrize(("name", "features"), EVERY)
every_family = pytest.mark.parametrize("name", CASES)


@cache
def fitted(name, features):
    task = Task(name, features)
    return task, task.fit()


def without_weights(task):
    return {side: values for side, values in task.sides.items() if side != "sample_weight"}


@every_combination
def test_the_density_and_the_posterior_are_scipys(name, features):
    task, model = fitted(name, features)
    assert model.converged_
    assert model.log_likelihood_ == pytest.approx(task.log_likelihood(estimates(model)), abs=1e-7)
    expected, counted = softmax(task.log_joint(estimates(model)), axis=1), task.weights > 0
    found = model.predict_proba(*task.data, **without_weights(task))
    np.testing.assert_allclose(found[counted], expected[counted], atol=1e-9)


@every_combination
def test_every_algorithm_climbs_to_the_same_maximum(name, features):
    task, model = fitted(name, features)
    for algorithm in "em", "gradient":
        other = task.fit(algorithm=algorithm)
        assert np.diff(other.result_.history).min(initial=0) > -1e-9
        assert other.result_.history[-1] == pytest.approx(model.result_.history[-1], abs=0.01)


@settings(max_examples=150)
@given(
    st.sampled_from(list(CASES)),
    st.sets(st.sampled_from(FEATURES)),
    st.sampled_from(["em", "auto"]),
    st.integers(0, 10**6),
)
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_the_objective_never_falls(name, features, algorithm, seed):
    task = Task(name, features, n=120, seed=seed)
    model = task.fit(algorithm=algorithm, n_init=1, tol=0, max_iter=25, random_state=seed)
    history = model.result_.history
    assert np.diff(history).min() > -1e-7
    expected = task.log_likelihood(estimates(model)) + model.result_.log_prior
    assert history[-1] == pytest.approx(expected, abs=1e-5)


@every_family
@pytest.mark.parametrize("features", [(), ("missing", "labels", "covariates", "zeros")], ids=len)
def test_the_truth_is_within_the_error_bars(name, features):
    task = Task(name, features, n=6000, seed=1)
    model = task.fit()
    found, errors, truth = estimates(model), model.standard_errors(), dict(task.case.truth)
    for key, values in truth.items():
        assert (np.abs(found[key] - values) < 4 * errors[key]).all(), key
        assert np.median(errors[key]) < 0.15 * np.abs(values).max(), key
    if features:
        for key, value in ("share_intercept", SHARE_INTERCEPT), ("share_coef", SHARE_SLOPE):
            assert abs(found[key][1] - value) < 4 * errors[key][1] < 0.3


@every_family
@pytest.mark.parametrize("others", [(), ("covariates",), tuple(FEATURES)], ids=len)
def test_whole_weights_are_repeated_rows(name, others):
    task = Task(name, {"weights", *others})
    copies = task.repeated()
    weighted, repeated = (each.fit(tol=1e-9) for each in (task, copies))
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=1e-4)
    assert weighted.bic(*task.data, **task.sides) == pytest.approx(
        repeated.bic(*copies.data, **copies.sides), abs=1e-3
    )
    for method in "information", "sandwich":
        errors = weighted.standard_errors(method), repeated.standard_errors(method)
        for key, values in estimates(weighted).items():
            np.testing.assert_allclose(values, estimates(repeated)[key], rtol=1e-3, atol=1e-4)
            if key in errors[0]:
                np.testing.assert_allclose(errors[0][key], errors[1][key], rtol=5e-3, atol=1e-6)


@every_combination
def test_a_saved_model_is_the_same(name, features, tmp_path):
    task, model = fitted(name, features)
    model.save(tmp_path / "model")
    loaded, sides = lt.load(tmp_path / "model", [Gumbel()]), without_weights(task)
    for method in "predict_proba", "score_samples":
        before, after = (getattr(m, method)(*task.data, **sides) for m in (model, loaded))
        assert before.tobytes() == after.tobytes()
    assert loaded.summary() == model.summary()
    pd.testing.assert_frame_equal(loaded.table(), model.table())
    assert loaded.fit(*task.data, **task.sides).log_likelihood_ == model.log_likelihood_


@every_combination
def test_the_bound_is_its_definition(name, features):
    task, model = fitted(name, features)
    early = task.fit(algorithm="em", n_init=1, tol=0, max_iter=1, random_state=3)
    counted = task.weights > 0
    joint, before = (task.log_joint(estimates(m))[counted] for m in (model, early))
    log_q = log_softmax(before, axis=1)
    with np.errstate(invalid="ignore"):
        terms = np.where(np.exp(log_q) > 0, np.exp(log_q) * (joint - log_q), 0)
    data = dict(zip("Xy", task.data, strict=False)) | task.sides
    found = lt.decompose(model, early, data)
    assert found.elbo == pytest.approx(terms.sum(axis=1) @ task.weights[counted], rel=1e-7)
    assert found.kl > 0


@every_family
@pytest.mark.parametrize("features", [("missing", "weights", "labels")], ids=len)
def test_errors_are_those_of_a_numerical_hessian(name, features):
    task = Task(name, features, n=100 if name == "multinomial" else 300)
    model = task.fit(tol=1e-9)
    errors, found = model.standard_errors(), estimates(model)
    directions = list(free_directions(found, errors))
    assert len(directions) == model.n_parameters_
    task.case = remembering(task.case)
    top = task.log_likelihood(found)

    def curvature(*steps):
        ends = dict(found), dict(found)
        for key, step in steps:
            ends[0][key], ends[1][key] = ends[0][key] + step, ends[1][key] - step
        return sum(map(task.log_likelihood, ends)) - 2 * top

    alone = [curvature(own) for own in directions]
    hessian = np.diag(alone)
    for i, j in zip(*np.triu_indices(len(directions), 1), strict=True):
        together = curvature(directions[i], directions[j])
        hessian[i, j] = hessian[j, i] = (together - alone[i] - alone[j]) / 2
    variances = np.linalg.inv(-hessian).diagonal()
    for (key, step), variance in zip(directions, variances, strict=True):
        assert step.max() * variance**0.5 == pytest.approx(
            errors[key].flat[step.argmax()], rel=5e-3
        )


def remembering(case):
    """For one set of rows. Most steps leave a component as it was, and SciPy is slow."""
    known = {}

    def log_density(params, k, rows):
        if (key := (k, *(params[name][k].tobytes() for name in case.truth))) not in known:
            known[key] = case.log_density(params, k, rows)
        return known[key]

    return case._replace(log_density=log_density)


def free_directions(found, errors):
    """A small step in each free parameter, which keeps simplexes and symmetry."""
    for key, error in errors.items():
        is_simplex = key == "weights" or key.endswith("probabilities")
        for index in np.ndindex(error.shape):
            if (is_simplex and index[-1] == 0) or (error.ndim == 3 and index[1] < index[2]):
                continue
            step = np.zeros(error.shape)
            step[index] = error[index] / 100
            if is_simplex:
                step[(*index[:-1], 0)] = -step[index]
            yield key, np.maximum(step, step.swapaxes(1, 2)) if error.ndim == 3 else step


@every_family
def test_samples_give_back_the_model(name):
    task = Task(name)
    model = task.fit(random_state=1)
    if task.case.response:
        x = pd.concat([task.data[0]] * 20)
        y = model.sample(x)[0]
        if name == "binomial regression":  # one trial for each row says too little
            assert y.mean() == pytest.approx(model.predict(x).mean(), abs=0.02)
            return
        again = task.estimator().fit(x, y)
    else:
        drawn = model.sample(8000)[0]
        again = task.estimator().fit(drawn)
    for key, error in again.standard_errors().items():
        assert (np.abs(estimates(again)[key] - estimates(model)[key]) < 4.5 * error).all(), key


@every_family
@pytest.mark.parametrize("features", [("missing",), tuple(FEATURES)], ids=len)
def test_imputed_means_and_variances_are_those_of_the_draws(name, features):
    task, model = fitted(name, features)
    rows = np.flatnonzero(task.rows[task.modelled[0]].isna() & (task.weights > 0))[:3].repeat(8000)
    data = [table.iloc[rows].reset_index(drop=True) for table in task.data]
    sides = {side: values[rows] for side, values in without_weights(task).items()}
    if name == "binomial regression":
        data[1] = data[1]["y"]
    model.random_state = 0
    try:
        filled, variances = model.impute(*data, return_variance=True, **sides)
        draws = model.impute(*data, draw=True, **sides)
    finally:
        model.random_state = None
    first = (lambda table: table) if task.case.response else (lambda table: table["a"].to_numpy())
    means, draws = (first(table).reshape(3, -1) for table in (filled, draws))
    variances = variances.reshape(3, 8000, -1)[:, 0, 0]
    if name == "categorical":
        np.testing.assert_allclose((draws != means).mean(axis=1), variances, atol=0.025)
    elif name == "von_mises":
        resultants = np.exp(1j * draws).mean(axis=1)
        np.testing.assert_allclose(resultants, np.exp(1j * means[:, 0] - variances / 2), atol=0.035)
    else:
        assert (np.abs(draws.mean(axis=1) - means[:, 0]) < 4 * np.sqrt(variances / 8000)).all()
        np.testing.assert_allclose(draws.var(axis=1), variances, rtol=0.25)


@every_family
def test_plots_label_their_axes_with_and_without_the_rows(name, tmp_path):
    model = fitted(name, tuple(FEATURES))[1]
    model.save(tmp_path / "model")
    for each in model, lt.load(tmp_path / "model", [Gumbel()]):
        figure = each.plot()
        figure.canvas.draw()
        assert all(axes.get_xlabel() and axes.has_data() for axes in figure.axes if axes.axison)
        pyplot.close(figure)
