"""Whole fits: their maxima, their conventions and their errors."""

import numpy as np
import pytest
from joint_gaussian import Joint, with_gaps
from numpy.testing import assert_allclose

import latentia as lt
from latentia import StateSpaceModel

nan = np.nan
ECONOMY = lt.datasets.economy()
INFLATION = np.where(np.isin(np.arange(202), [10, 11, 50]), nan, ECONOMY["inflation"])
CHANGES = np.c_[ECONOMY["growth"][1:], np.diff(ECONOMY["unemployment", "interest"], axis=0)]
TREND = {"transition": [[1, 1], [0, 1]], "loadings": [[1, 0]], "transition_covariance": [nan, nan]}


def factors(n_steps=150, n_columns=6, persistence=(0.9, 0.3)):
    rng = np.random.default_rng(0)
    truth = StateSpaceModel.from_params(
        transition=np.diag(persistence),
        transition_covariance=np.eye(2),
        loadings=rng.normal(size=(n_columns, 2)),
        noise=rng.uniform(0.5, 1, n_columns),
        random_state=1,
    )
    return with_gaps(truth.sample(n_steps)[0], 0.05, rng)


# From statsmodels 0.15, climbed to 1e-8 with cov_type="approx": the log-likelihood, and each
# parameter's estimates and errors. Its diffuse likelihood has one more constant.
PEERS = {
    "UnobservedComponents": (
        {"dynamics": "random_walk"},
        -450.203079 + np.log(2 * np.pi) / 2,
        {"noise": (3.435355, 0.468231), "transition_covariance": (0.742278, 0.245567)},
    ),
    "SARIMAX with an intercept": (
        {"order": 2, "noise": "none", "drift": True},
        -454.736424,
        {
            "drift": (0.987495, 0.277012),
            "transition": ([0.441095, 0.308225], [0.066798, 0.066717]),
            "transition_covariance": (5.613467, 0.56281),
        },
    ),
    "SARIMAX with measurement error": (
        {},
        -448.558518,
        {
            "mean": (3.761078, 0.964841),
            "transition": (0.932445, 0.031551),
            "transition_covariance": (0.934593, 0.323402),
            "noise": (3.25863, 0.473527),
        },
    ),
}


@pytest.mark.parametrize("peer", PEERS)
def test_estimates_and_errors_are_those_of_statsmodels(peer):
    settings, log_likelihood, expected = PEERS[peer]
    model = StateSpaceModel(**settings).fit(INFLATION)
    assert model.log_likelihood_ == pytest.approx(log_likelihood, abs=1e-5)
    assert model.n_parameters_ == sum(np.size(own) for own, _ in expected.values())
    errors = model.standard_errors()
    for name, (estimates, its_errors) in expected.items():
        assert_allclose(getattr(model, f"{name}_").ravel(), estimates, rtol=1e-3)
        assert_allclose(errors[name].ravel(), its_errors, rtol=2e-3)


def test_a_dynamic_factor_reaches_a_variance_of_exactly_zero():
    model = StateSpaceModel().fit(CHANGES)
    assert model.log_likelihood_ == pytest.approx(-724.566950, abs=1e-5)  # from DynamicFactor
    assert model.noise_[1] == 0
    found = model.uncertainty()
    assert found.flags == {"noise[1]": "on a boundary"}
    assert_allclose(found.errors["mean"], [0.412103, 0.053234, 0.077302], rtol=1e-2)
    # The state is then seen, and has an autoregression's error.
    assert_allclose(found.errors["transition"], np.sqrt((1 - 0.667785**2) / 201), rtol=1e-2)


@pytest.mark.parametrize("algorithm", ["em", "gradient"])
@pytest.mark.parametrize("peer", PEERS)
def test_other_algorithms_reach_the_same_maximum(peer, algorithm):
    settings, log_likelihood, _ = PEERS[peer]
    model = StateSpaceModel(**settings, algorithm=algorithm, n_init=1).fit(INFLATION)
    assert model.log_likelihood_ == pytest.approx(log_likelihood, abs=2e-3)


def test_a_level_that_never_moves_is_the_mean():
    x = np.tile([1.0, -1, 2, -2], 10) + 5
    model = StateSpaceModel(dynamics="random_walk").fit(x)
    assert model.transition_covariance_.item() == 0
    assert model.noise_.item() == pytest.approx(x.var(ddof=1), rel=1e-3)
    assert_allclose(model.transform(x), 5)
    assert np.isnan(model.standard_errors()["transition_covariance"]).all()


ISOTROPIC = {"initial": (0, 6), "fixed": {"mean": 0, "transition_covariance": 1}}


@pytest.mark.parametrize(
    ("settings", "n_parameters"),
    [
        ({}, 6 + 11 + 6 + 4),
        ({"drift": True}, 6 + 11 + 6 + 4),
        ({"noise": "spherical", "order": 2}, 6 + 11 + 1 + 8),
        ({"dynamics": "random_walk", "drift": True}, 4 + 11 + 6 + 2),
        ({"dynamics": "random_walk", **ISOTROPIC}, 11 + 6),
    ],
)
def test_the_published_estimates_are_canonical_and_give_the_likelihood(settings, n_parameters):
    x = factors(60, persistence=(0.95, 0.8))
    model, other = (StateSpaceModel(2, **settings, random_state=seed).fit(x) for seed in (0, 1))
    assert model.n_parameters_ == n_parameters
    assert np.array_equal(model.transition_covariance_, np.eye(2))
    assert model.loadings_[0, 1] == 0 < model.loadings_.diagonal().min()
    assert_allclose(model.loadings_, other.loadings_, atol=2e-3)
    assert all(np.isfinite(own).all() for own in model.standard_errors().values())
    initial = (np.zeros(2), 6 * np.eye(2)) if "initial" in settings else None
    is_diffuse = "dynamics" in settings and not initial
    joint = Joint(model._parameters(), 60, initial, range(2 * is_diffuse))
    assert model.log_likelihood_ == pytest.approx(joint.log_likelihood(x))
    assert_allclose(model.transform(x), joint.given(x)[0], atol=1e-6)


def test_only_what_is_identified_is_counted():
    """With a full covariance, a trend and its noise have four variances for three moments."""
    fixed = TREND | {"transition_covariance": np.full((2, 2), nan)}
    with pytest.warns(lt.FitWarning, match="Only 3 of the 4 free parameters are identified"):
        assert StateSpaceModel(2, "random_walk", fixed=fixed).fit(INFLATION).n_parameters_ == 3


def test_many_columns_are_counted_from_a_few():
    loadings = np.where(np.arange(30)[:, None] // 15 == np.arange(2), nan, 0)
    model = StateSpaceModel(2, fixed={"loadings": loadings}, n_init=1).fit(factors(80, 30))
    assert model.n_parameters_ == 3 * 30 + 4
    assert not model.loadings_[loadings == 0].any()


def test_fixed_values_are_kept_and_the_rest_are_at_a_maximum():
    fixed = {
        "transition": [[0.5, nan], [0, nan]],
        "transition_covariance": [[2, nan], [nan, 3]],
        "loadings": np.r_[[[nan, 0], [0, nan]], np.full((4, 2), nan)],
        "mean": [0.1, *[nan] * 5],
        "noise": [*[nan] * 5, 0.7],
    }
    model = StateSpaceModel(2, fixed=fixed).fit(x := factors())
    errors, top = model.standard_errors(), model.log_likelihood_
    for name, values in fixed.items():
        is_fixed, estimates = ~np.isnan(values), getattr(model, f"{name}_")
        assert np.array_equal(estimates[is_fixed], np.array(values)[is_fixed])
        assert np.array_equal(errors[name] == 0, is_fixed)
        for side in -0.1, 0.1:
            setattr(model, f"{name}_", estimates + side * errors[name])
            assert model.score_samples(x).sum() < top
        setattr(model, f"{name}_", estimates)


def test_a_fixed_covariance_passes_a_scale_on():
    fixed = {"transition_covariance": [[nan, 3], [3, 1]], "transition": [[nan, 0], [0, nan]]}
    model = StateSpaceModel(2, fixed=fixed, n_init=1).fit(factors())
    assert model.transition_covariance_[0, 0] > 9


def test_a_correlation_that_reaches_its_limit_is_on_a_boundary():
    rng = np.random.default_rng(0)
    x = 2 * rng.normal(size=(100, 1)).cumsum(axis=0) + np.tile([[1, -1], [-1, 1]], (50, 1))
    fixed = {"transition_covariance": [[4, nan], [nan, 4]], "loadings": np.eye(2)}
    model = StateSpaceModel(2, "random_walk", fixed=fixed).fit(x)
    assert model.transition_covariance_[0, 1] == pytest.approx(4, abs=1e-3)
    assert model.uncertainty().flags["transition_covariance[0, 1]"] == "on a boundary"


def test_a_fixed_unit_root_is_diffuse_beside_a_stationary_state():
    fixed = TREND | {"transition": [[1, 0], [0, nan]], "loadings": [[1, 1]]}
    model = StateSpaceModel(2, noise="none", fixed=fixed).fit(x := INFLATION[:80])
    assert model.n_parameters_ == 3
    expected = Joint(model._parameters(), 80, diffuse=[0]).log_likelihood(x)
    assert model.log_likelihood_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "x"),
    [
        ({}, CHANGES),
        ({"dynamics": "random_walk", "drift": True}, INFLATION[:, None]),
        ({"n_components": 2, "fixed": TREND}, INFLATION[:, None]),
    ],
)
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1.0, 1e9)])
def test_units_and_offsets_change_nothing(settings, x, scale, offset):
    scales = scale ** (1 - np.arange(x.shape[1]))
    plain, moved = (StateSpaceModel(**settings).fit(own) for own in (x, x * scales + offset))
    counts = np.count_nonzero(~np.isnan(x), axis=0) - bool(settings) * plain.n_components
    expected = plain.log_likelihood_ - counts @ np.log(scales)
    assert moved.log_likelihood_ == pytest.approx(expected, abs=1e-4)
    assert_allclose(moved.noise_, plain.noise_ * scales**2, rtol=1e-4)
    errors = [own.standard_errors()["noise"] for own in (plain, moved)]
    assert_allclose(errors[1], errors[0] * scales**2, rtol=1e-3)


def test_a_weight_repeats_a_sequence():
    weights = np.repeat([2, 1], [80, 122])
    weighted = StateSpaceModel().fit(INFLATION, lengths=[80, 122], sample_weight=weights)
    repeated = StateSpaceModel().fit(np.r_[INFLATION[:80], INFLATION], lengths=[80, 80, 122])
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_)
    for name, errors in weighted.standard_errors().items():
        assert_allclose(errors, repeated.standard_errors()[name], rtol=1e-2)


def test_many_short_sequences_have_errors_by_every_method():
    truth = StateSpaceModel.from_params(transition=0.6, transition_covariance=1, noise=0, mean=3)
    x = truth.set_params(random_state=0).sample(lengths=(lengths := [4] * 150))[0]
    model = StateSpaceModel(noise="none").fit(x, lengths=lengths)
    error = model.standard_errors()["transition"].item()
    assert abs(model.transition_.item() - 0.6) < 3 * error
    for method in "sandwich", "bootstrap":
        found = model.standard_errors(method, n_resamples=40)["transition"]
        assert_allclose(found, error, rtol=0.3)
    clustered = model.fit(x, lengths=lengths, clusters=np.arange(600) // 20).uncertainty()
    assert clustered.method == "sandwich"
    assert_allclose(clustered.errors["transition"], error, rtol=0.4)


def test_a_million_steps():
    truth = StateSpaceModel.from_params(
        **TREND | {"transition_covariance": np.diag([1, 1e-4])}, noise=4, random_state=0
    )
    x, states = truth.sample(1_000_000)
    model = StateSpaceModel(2, fixed=TREND).fit(x)
    assert_allclose([*model.transition_covariance_.diagonal(), *model.noise_], [1, 1e-4, 4], 0.05)
    means, variances = model.transform(x, return_variance=True)
    assert_allclose(((means - states) ** 2 / variances).mean(axis=0), 1, rtol=0.05)
    assert model.result_.n_passes < 15


def test_an_explosive_series_is_named_and_can_be_fitted():
    x = 1.05 ** np.arange(100) + np.random.default_rng(0).normal(size=100)
    with pytest.warns(lt.FitWarning, match="has a trend or is explosive"):
        assert abs(StateSpaceModel().fit(x).transition_.item()) < 1
    model = StateSpaceModel(dynamics="random_walk", fixed={"transition": nan}).fit(x)
    assert model.transition_.item() == pytest.approx(1.05, abs=0.002)


def test_a_column_that_repeats_another_is_named():
    with pytest.warns(lt.FitWarning, match="predicts column 'b' exactly"):
        StateSpaceModel(n_init=1).fit({"a": INFLATION, "b": 2 * INFLATION})


def test_states_without_shocks_are_published_with_a_warning():
    x = np.tile([[1.0, 2], [-1, -1], [2, -2], [-2, 1]], (10, 1))
    with pytest.warns(lt.FitWarning, match="can do without shocks"):
        model = StateSpaceModel(2, "random_walk").fit(x)
    assert not model.transition_covariance_.any()
    expected = Joint(model._parameters(), 40, diffuse=[0, 1]).log_likelihood(x)
    assert model.log_likelihood_ == pytest.approx(expected)


def test_select_finds_the_number_of_factors():
    assert lt.select(StateSpaceModel(), factors()).best_.n_components == 2


@pytest.mark.parametrize("criterion", ["bic", "held_out"])
def test_the_choice_among_random_walks_is_the_same_in_any_units(criterion):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 1)).cumsum(axis=0) * [1, 0.5, 2, 1] + rng.normal(size=(80, 4))
    gaps = []
    for units in 1, [1e3, 1e5, 1e-2, 10]:
        model = StateSpaceModel(dynamics="random_walk", n_init=1)
        table = lt.select(model, x * units, n_components=[1, 2], criterion=criterion).table
        assert list(table["n_components"]) == [1, 2]
        gaps.append(np.diff(np.add(table[criterion], table["charge"])))
    assert gaps[0] == pytest.approx(gaps[1], abs=0.1)
