"""mclust's covariance structures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.datasets import load_iris
from support import log_joint, random_mixture

import latentia as lt

IRIS = load_iris().data
# The best of several hundred starts of mclust 6.0.0 for three components, and its parameter count.
BEST = {
    "EEE": (-256.354, 24),
    "EEI": (-361.426, 18),
    "EEV": (-214.485, 36),
    "EII": (-401.802, 15),
    "EVE": (-233.333, 30),
    "EVI": (-338.789, 24),
    "EVV": (-205.536, 42),
    "VEE": (-237.560, 26),
    "VEI": (-339.469, 20),
    "VEV": (-186.073, 38),
    "VII": (-384.314, 17),
    "VVE": (-214.053, 32),
    "VVI": (-306.860, 26),
    "VVV": (-180.185, 44),
}


def keeps(code, covariances):
    lengths = np.linalg.eigvalsh(covariances)
    if code[2] != "V":  # common axes diagonalise any blend of the matrices
        blend = np.tensordot(np.sqrt(np.arange(len(lengths)) + 2), covariances, 1)
        axes = np.eye(len(blend)) if code[2] == "I" else np.linalg.eigh(blend)[1]
        lengths = (turned := axes.T @ covariances @ axes).diagonal(0, 1, 2)
        assert np.allclose(turned, lengths[..., None] * np.eye(len(blend)), atol=1e-7)
    volumes = np.exp(np.log(lengths).mean(axis=1, keepdims=True))
    shapes = lengths / volumes
    expected = {"I": 1, "E": shapes[0], "V": shapes}[code[1]]
    return np.allclose(shapes, expected) and (code[0] == "V" or np.allclose(volumes, volumes[0]))


@pytest.mark.parametrize("code", BEST)
def test_iris_reaches_the_best_known_maximum(code):
    model = lt.GaussianMixture(3, covariance_type=code).fit(IRIS)
    joint = log_joint(IRIS, model.weights_, model.means_, model.covariances_)
    assert (logsumexp(joint, axis=1).sum(), model.n_parameters_) == pytest.approx(
        BEST[code], abs=3e-3
    )
    assert keeps(code, model.covariances_)


@given(
    st.sampled_from(list(BEST)),
    st.sampled_from(["gaussian", "student_t"]),
    st.sampled_from(["auto", "em", "gradient"]),
    st.sampled_from([None, "default"]),
    st.integers(0, 10**6),
)
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_the_structure_holds_and_nothing_falls_with_missing_cells(
    code, family, algorithm, prior, seed
):
    x, rng = random_mixture(300, 3, 3, 5, seed), np.random.default_rng(seed)
    x[rng.random(x.shape) < 0.1] = np.nan
    settings = {"covariance_type": code, "algorithm": algorithm, "prior": prior, "n_init": 1}
    model = lt.Mixture(3, family, max_iter=40, **settings).fit(x, sample_weight=rng.random(300) * 3)
    assert np.diff(model.result_.history).min() > -1e-9
    assert keeps(code, list(model.params_.values())[1])


@pytest.mark.parametrize("code", BEST)
def test_errors_agree_with_the_bootstrap_and_survive_saving(code, tmp_path):
    x = random_mixture(1500, 2, 2, 9, seed=5) * [1, 2]
    model = lt.GaussianMixture(2, covariance_type=code).fit(x)
    sandwich, bootstrap = (
        model.standard_errors("sandwich"),
        model.standard_errors("bootstrap", n_resamples=150),
    )
    for name, errors in sandwich.items():
        np.testing.assert_allclose(errors, bootstrap[name], rtol=0.25, atol=1e-9)
    model.save(tmp_path / "model")
    assert (
        lt.load(tmp_path / "model").score_samples(x).tobytes() == model.score_samples(x).tobytes()
    )


@pytest.mark.parametrize("code", ["E", "V"])
def test_one_column_against_a_general_optimiser(code):
    x = lt.datasets.faithful()["waiting"].to_numpy()[:, None]

    def loss(v):
        variances = np.exp(v[3:] * np.ones(2))
        joint = log_joint(x, np.exp(-np.logaddexp(0, [v[0], -v[0]])), v[1:3], variances)
        return -logsumexp(joint, axis=1).sum()

    best = minimize(loss, [0, 50, 80, 3, 3][: 4 + (code == "V")])
    model = lt.GaussianMixture(2, covariance_type=code).fit(x)
    assert (model.log_likelihood_, model.n_parameters_) == pytest.approx((-best.fun, len(best.x)))
    with pytest.raises(lt.InputError, match="is for one column"):
        model.fit(IRIS)
