"""Standard errors against closed forms and a brute-force Hessian."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from examples import guide
from scipy.optimize import brentq
from scipy.special import logsumexp
from support import TYPES, fit_and_listen, groups, log_joint, three_groups

import latentia as lt


def test_old_faithfuls_waiting_times():
    errors = lt.GaussianMixture(2).fit(lt.datasets.faithful()["waiting"]).standard_errors()
    np.testing.assert_allclose(errors["weights"], [0.031165] * 2, rtol=1e-3)
    np.testing.assert_allclose(errors["means"], [[0.69967], [0.50459]], rtol=1e-3)
    np.testing.assert_allclose(errors["covariances"], [[[6.30948]], [[4.70547]]], rtol=1e-3)


@pytest.mark.parametrize("kind", TYPES)
def test_information_and_sandwich_match_brute_force(kind):
    x = groups([300, 200], [[0, 0], [3, 1]], [1.0, 1.4])[0] @ [[1, 0.4], [0, 1]]
    model = lt.GaussianMixture(2, covariance_type=kind).fit(x)
    square = kind in ("full", "tied")

    def cells(covariances):
        return covariances[..., [0, 0, 1], [0, 1, 1]] if square else covariances

    def scores(v):
        c = v[5:].reshape(cells(model.covariances_).shape)
        c = c[..., [[0, 1], [1, 2]]] if square else c.reshape(2, -1, 1) * np.eye(2)
        joint = log_joint(x, [v[0], 1 - v[0]], v[1:5].reshape(2, 2), np.broadcast_to(c, (2, 2, 2)))
        return logsumexp(joint, axis=1)

    def vector(weights, means, covariances):
        return np.concatenate([weights[:1], means, cells(covariances)], axis=None)

    top = vector(model.weights_, model.means_, model.covariances_)
    steps = 1e-4 * np.eye(len(top))

    def gradients(v):
        return np.array([scores(v + step) - scores(v - step) for step in steps]) / 2e-4

    bread = np.linalg.inv(
        [(gradients(top - s) - gradients(top + s)).sum(axis=1) / 2e-4 for s in steps]
    )
    sandwich = bread @ gradients(top) @ gradients(top).T @ bread
    for method, expected in ("information", bread), ("sandwich", sandwich):
        errors = model.standard_errors(method)
        assert errors["covariances"].shape == model.covariances_.shape
        np.testing.assert_allclose(vector(**errors), expected.diagonal() ** 0.5, rtol=2e-3)
    found = model.uncertainty()
    pair = found.names.index("weights[0]"), found.names.index("means[0, 0]")
    assert found.covariance[pair] == pytest.approx(bread[0, 1], rel=5e-3)


def test_the_sandwich_and_the_bootstrap_see_heavy_tails():
    x = np.random.default_rng(0).laplace(size=3000)
    model, squares = lt.GaussianMixture().fit(x), (x - x.mean()) ** 2
    for method, expected, slack in [
        ("information", x.var() * np.sqrt(2 / 3000), 1e-3),
        ("sandwich", squares.std() / np.sqrt(3000), 1e-3),
        ("bootstrap", squares.std() / np.sqrt(3000), 0.1),
    ]:
        assert model.standard_errors(method)["covariances"].item() == pytest.approx(
            expected, rel=slack
        )


def test_the_bootstrap_climbs_all_the_way_on_overlapping_groups():
    model = lt.GaussianMixture(2, covariance_type="tied").fit(
        groups([3000] * 2, [163, 176], 6.5)[0]
    )
    expected = model.standard_errors()["weights"]
    assert model.standard_errors("bootstrap", n_resamples=200)["weights"] == pytest.approx(
        expected, rel=0.2
    )


def test_swapped_labels_are_aligned():
    x, _ = three_groups()
    fit = lt.GaussianMixture(3).fit(x).result_
    model, rows = fit.target.bind(x)
    swapped = {name: leaf[[1, 2, 0]] for name, leaf in fit.params.items()}
    np.testing.assert_array_equal(
        model.align(swapped, fit.params, rows)["means"], fit.params["means"]
    )


def test_the_three_methods_agree_on_a_users_model():
    fit = lt.fit(
        guide().Lifetimes(), {name: column[:600] for name, column in guide().study.items()}
    )
    for method in "sandwich", "bootstrap":
        errors = fit.standard_errors(method, n_resamples=150)
        assert errors == pytest.approx(fit.standard_errors(), rel=0.17)
    with pytest.raises(lt.InputError, match="rowwise"):
        lt.fit(guide().Linkage(), guide().animals).standard_errors("bootstrap")


def test_intervals_stay_in_range():
    found = lt.GaussianMixture(2).fit(groups([400, 7], [0, 30])[0]).uncertainty(level=0.9999)
    assert found.estimates["weights"][1] < 3.8 * found.errors["weights"][1]
    assert found.lower["weights"].min() > 0
    assert found.upper["weights"].max() < 1
    assert found.lower["covariances"].min() > 0


CHI_SQUARED = 3.8415


def overlapping():
    return groups([500, 500], [163, 176], [6.5, 7.0])[0]


def test_overlapping_groups_get_the_intervals_of_the_profile_likelihood():
    model = lt.GaussianMixture(2).fit(x := overlapping())
    errors = model.standard_errors()
    assert "Intervals are from the profile likelihood." in model.summary()
    found, usual = model.uncertainty("profile"), model.uncertainty()
    np.testing.assert_equal(found.errors, errors)
    for name in errors:
        assert (usual.lower[name] < found.lower[name]).all()
        assert (usual.upper[name] > found.upper[name]).all()
        for ends in found.lower, found.upper:
            held = np.full(ends[name].shape, np.nan)
            held[0] = ends[name][0]
            rival = lt.GaussianMixture(2, fixed={name: held}, means_init=model.means_).fit(x)
            loss = model.log_likelihood_ - rival.log_likelihood_
            assert 2 * loss == pytest.approx(CHI_SQUARED, abs=0.1)


def test_the_profile_of_a_covariance_has_a_closed_form():
    x = np.random.default_rng(0).normal(size=(12, 2)) @ [[1, 0.8], [0, 1]]
    found, own = lt.GaussianMixture().fit(x).uncertainty("profile"), np.cov(x.T, bias=True)
    scale, r = np.sqrt(own[0, 0] * own[1, 1]), np.corrcoef(x.T)[0, 1]
    # The variances keep their ratio, so only the correlation is left to maximise over.
    rho = np.linspace(-0.999, 0.999, 20_000)
    for ends in found.lower, found.upper:
        sizes = ends["covariances"][0, 0, 1] / scale / rho
        c, p = sizes[sizes > 0], rho[sizes > 0]
        twice = np.log(c**2 * (1 - p**2) / (1 - r**2)) + 2 * (1 - r * p) / (c * (1 - p**2)) - 2
        assert 12 * twice.min() == pytest.approx(CHI_SQUARED, abs=0.1)
        distance = (ends["means"][0] - x.mean(axis=0)) ** 2 / own.diagonal()
        assert 12 * np.log1p(distance) == pytest.approx(CHI_SQUARED, abs=0.1)


def test_a_users_model_is_profiled_too():
    fit = lt.fit(guide().Linkage(), counts := np.array([14, 1, 2, 5]))
    found, best = fit.uncertainty("profile"), fit.params["theta"]

    def height(t):
        return counts @ np.log([2 + t, 1 - t, 1 - t, t])

    ends = [brentq(lambda t: 2 * (height(best) - height(t)) - CHI_SQUARED, best, limit)
            for limit in (1e-9, 1 - 1e-9)]  # fmt: skip
    assert [found.lower["theta"], found.upper["theta"]] == pytest.approx(ends, abs=2e-3)


def test_walds_intervals_stay_where_they_are_right_and_are_marked_where_not(monkeypatch):
    apart = lt.GaussianMixture(2).fit(groups([500, 500], [0, 6])[0])
    assert apart.uncertainty().account() == ["Intervals are from the SEs (Wald's)."]
    monkeypatch.setattr("latentia.inference.rivals.BUDGET", 0)
    model = lt.GaussianMixture(2).fit(overlapping())
    assert not model.uncertainty().profiled
    assert "doubtful" in model.summary()
    assert len(model.uncertainty("profile").profiled) == 6


def test_a_maximum_of_nearly_the_same_height_is_taken_in_or_remarked_on(monkeypatch):
    half = groups([100, 50], [6, 0])[0]
    found = lt.GaussianMixture(2).fit(x := np.r_[half, -half[:-1]]).uncertainty()
    assert "also take in those about another maximum" in " ".join(found.remarks)
    for name, sign in ("weights", 1), ("means", -1), ("covariances", 1):
        mirrored = sign * found.estimates[name][::-1]
        assert ((found.lower[name] < mirrored) & (mirrored < found.upper[name])).all()
    monkeypatch.setattr("latentia.inference.rivals.BUDGET", 0)
    remarks = lt.GaussianMixture(2).fit(x).uncertainty().remarks
    assert "Another maximum fits nearly as well" in " ".join(remarks)


@pytest.mark.parametrize("table", [9, 20, 69, 128], ids=["flat", "open", "spike", "small group"])
def test_awkward_samples_of_heights_get_intervals_that_hold_the_truth(table):
    rng = np.random.default_rng(101).spawn(table + 1)[-1]
    z = (rng.random(1000) > 0.5).astype(int)
    model, _ = fit_and_listen(rng.normal(np.take([163, 176], z), np.take([6.5, 7], z)), 2)
    found = model.uncertainty()
    for name, truth in ("weights", 0.5), ("means", [163, 176]), ("covariances", [6.5**2, 49]):
        assert ((found.lower[name].ravel() < truth) & (truth < found.upper[name].ravel())).all()
    assert ("No end found" in model.summary()) == ("inf to " in model.summary()) == (table == 20)


def test_standard_errors_do_not_wait_for_intervals(monkeypatch):
    monkeypatch.delattr("latentia.inference.fit.checked")
    (model := lt.GaussianMixture(2).fit(overlapping())).standard_errors()
    assert "were not checked" in pickle.loads(pickle.dumps(model)).summary()


@pytest.mark.usefixtures("in_miniature")
def test_errors_outlast_the_file_that_was_scanned(tmp_path):
    np.save(path := tmp_path / "rows.npy", groups([3000, 3000], [0, 6])[0])
    (model := lt.GaussianMixture(2).fit(lt.scan(path))).standard_errors()
    path.unlink()
    assert "were not checked" in model.summary()


def test_a_fit_that_stopped_early_is_not_said_to_be_on_a_boundary():
    model = lt.GaussianMixture(2, algorithm="em", means_init=[[150], [160]], tol=0, max_iter=1)
    flags = set(model.fit(overlapping()).uncertainty().flags.values())
    assert "not at a maximum" in flags
    assert "on a boundary" not in flags


def test_a_boundary_has_no_interval():
    fit = lt.fit(guide().Linkage(), np.array([30, 18, 20, 0]))
    found = fit.uncertainty()
    assert list(found.flags) == ["theta"]
    assert np.isnan([found.errors["theta"], found.upper["theta"]]).all()
    assert "theta: on a boundary. That is normal" in fit.summary()
    floored, _ = fit_and_listen(groups([300, 300], [0, 9], [0.1, 2])[0].round(), 2)
    assert floored.uncertainty().flags == {"covariances[0, 0, 0]": "on a boundary"}


def test_what_the_data_cannot_tell_has_no_interval():
    class OneToss(lt.JointModel):
        latent, constraints = lt.Discrete(2), {"share": lt.simplex, "bias": lt.unit_interval}

        def log_joint(self, params, heads, z):
            return np.log(
                params["share"][z] * np.where(heads, params["bias"][z], 1 - params["bias"][z])
            )

    start = {"share": [0.4, 0.6], "bias": [0.3, 0.8]}
    found = lt.fit(OneToss(), np.arange(100) < 55, start).uncertainty()
    assert list(found.flags.values()) == ["not identified"] * 4
    one_group, _ = fit_and_listen(groups([150], [0], seed=3)[0], 2, covariance_type="tied")
    assert "weights[0]" in one_group.uncertainty().flags


def test_dropped_columns_leave_the_others_errors_alone():
    x, _ = three_groups()
    errors = fit_and_listen(np.c_[x, x.sum(axis=1), np.ones(len(x))], 3)[0].standard_errors()
    expected = lt.GaussianMixture(3).fit(x).standard_errors()
    np.testing.assert_allclose(errors["means"][:, :2], expected["means"], rtol=1e-4)


def test_a_pickle_holds_no_data_and_changed_data_is_noticed():
    x = groups([5000, 5000], [0, 5])[0]
    model = lt.GaussianMixture(2).fit(x)
    stored = pickle.dumps(model)
    assert len(stored) < x.nbytes / 5
    with pytest.raises(lt.InputError, match="data="):
        pickle.loads(stored).standard_errors()
    assert pickle.loads(stored).standard_errors(data=x)["means"].max() < 0.02
    x *= 2
    with pytest.raises(lt.InputError, match="changed"):
        model.standard_errors()


def test_intervals_outlast_threads_and_a_second_look_at_the_rows(tmp_path):
    heights = lt.datasets.heights()["height_cm"]
    model = lt.GaussianMixture(2).fit(heights)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: model.uncertainty().lower["weights"], range(4)))
    model.save(tmp_path / "model")
    (loaded := lt.load(tmp_path / "model")).standard_errors(data=heights)
    np.testing.assert_array_equal(found, [loaded.uncertainty().lower["weights"]] * 4)


def test_a_design_is_not_forgotten_with_the_data():
    rng, clusters = np.random.default_rng(0), np.arange(600) // 30
    x = rng.normal(size=20)[clusters] + 0.1 * rng.normal(size=600)
    model = lt.GaussianMixture(1).fit(x, clusters=clusters)
    bare = pickle.loads(pickle.dumps(model))
    with pytest.raises(lt.InputError, match="20 clusters"):
        bare.uncertainty(data=x)
    found = bare.uncertainty(data={"X": x, "clusters": clusters})
    assert found.errors["means"] == pytest.approx(model.standard_errors()["means"])


def test_sandwich_intervals_take_in_a_rival_maximum():
    half = groups([100, 50], [6, 0])[0].ravel()
    found = lt.GaussianMixture(2).fit(np.r_[half, -half[:-1]]).uncertainty("sandwich")
    assert any("also take in" in remark for remark in found.remarks)


def test_a_higher_maximum_is_called_so():
    x = groups([100] * 3, [0, 8, 24])[0]
    start = {"means_init": [[0], [16]], "precisions_init": [[[1]], [[1 / 64]]]}
    found = lt.GaussianMixture(2, **start).fit(x).uncertainty("profile")
    assert any("nats higher" in remark for remark in found.remarks)
