"""Counts and sampling weights, and the n of BIC."""

import json

import numpy as np
import polars as pl
import pytest
from command import run
from scipy import stats
from sklearn.base import clone
from support import groups

import latentia as lt

X = groups([150, 250], [0, 5])[0].ravel()
W = np.random.default_rng(1).lognormal(3, 0.8, len(X))
WHOLE = np.ceil(W)


def by_design(x, w):
    """The error of a weighted mean, where each line of x is one independent unit."""
    residuals = (x - np.average(x.mean(axis=1), weights=w)).mean(axis=1)
    return np.linalg.norm(w * residuals) / w.sum()


@pytest.mark.parametrize(("w", "kind"), [(W, None), (WHOLE, "sampling")])
def test_sampling_weights_give_design_based_errors(w, kind, tmp_path):
    frame = pl.DataFrame({"x": X, "w": w})
    model = lt.GaussianMixture().fit(frame, sample_weight="w", weight_type=kind)
    right, size = by_design(X[:, None], w), w.sum() ** 2 / (w @ w)
    assert model.standard_errors()["means"].item() == pytest.approx(right, rel=1e-4)
    resampled = model.standard_errors("bootstrap", n_resamples=300)
    assert resampled["means"].item() == pytest.approx(right, rel=0.12)
    scores = stats.norm(model.means_.item(), model.covariances_.item() ** 0.5).logpdf(X)
    bic = 2 * np.log(size) - 2 * size * np.average(scores, weights=w)
    assert model.bic(frame, sample_weight="w") == pytest.approx(bic)
    for words in f"BIC {bic:.2f}", "taken as sampling weights", "design-based":
        assert words in model.summary()
    model.save(tmp_path / "model")
    loaded = lt.load(tmp_path / "model")
    assert loaded.summary() == model.summary()
    assert loaded.uncertainty(level=0.9, data=frame).errors["means"] == pytest.approx(right, 1e-4)


@pytest.mark.parametrize(("w", "kind"), [(WHOLE, None), (W, "counts")])
def test_counts_are_rows(w, kind):
    model = lt.GaussianMixture().fit(X, sample_weight=w, weight_type=kind)
    right = np.sqrt(np.cov(X, aweights=w, ddof=0) / w.sum())
    assert model.standard_errors()["means"].item() == pytest.approx(right, rel=1e-4)
    assert "taken as counts" in model.summary()


def test_their_scale_changes_nothing():
    def answers(w):
        model, sides = lt.GaussianMixture(2, prior="default", random_state=0), {"sample_weight": w}
        chosen = [
            lt.select(model, X, n_components=[1, 2], criterion=name, **sides).table[name]
            for name in ("bic", "held_out")
        ]
        test = lt.bootstrap_test(lt.GaussianMixture(random_state=0), X, n_resamples=3, **sides)
        stream = clone(model).partial_fit(X[::2], sample_weight=w[::2])
        stream.partial_fit(X[1::2], sample_weight=w[1::2])
        found = model.fit(X, **sides).uncertainty()
        return np.r_[
            *chosen, test.statistic, test.resampled, stream.weights_, stream.log_likelihood_,
            model.aic(X, **sides), found.errors["weights"], found.lower["weights"],
        ]  # fmt: skip

    np.testing.assert_allclose(answers(W * 1e-200), answers(W * 1e3), rtol=1e-3)


def test_a_stream_keeps_its_batches_in_proportion():
    model = lt.GaussianMixture().partial_fit(X[:150], sample_weight=W[:150])
    model.partial_fit(X[150:], sample_weight=W[150:] / 1e4)
    assert model.means_.item() == pytest.approx(np.average(X[:150], weights=W[:150]), abs=0.05)
    with pytest.raises(lt.InputError, match="cannot mix counts and sampling weights"):
        lt.GaussianMixture().partial_fit(X, sample_weight=WHOLE).partial_fit(X, sample_weight=W)


def test_a_chain_is_sampled_by_sequences():
    model = lt.HiddenMarkovModel(1).fit(X, lengths=[10] * 40, sample_weight=W[:40].repeat(10))
    right = by_design(X.reshape(40, 10), W[:40])
    for method, slack in ("auto", 1e-4), ("bootstrap", 0.2):
        errors = model.standard_errors(method, n_resamples=100)
        assert errors["gaussian.means"].item() == pytest.approx(right, rel=slack)
    few = lt.HiddenMarkovModel(1).fit(X, lengths=[100] * 4, sample_weight=W[:4].repeat(100))
    assert "model-based" in few.summary()


@pytest.mark.usefixtures("in_miniature")
@pytest.mark.parametrize("kind", [None, "counts", "sampling"])
def test_a_scan_settles_its_weights_as_a_whole(kind, tmp_path):
    x, w = np.tile(X, 30), np.tile(WHOLE, 30)
    x[::7], w[-2] = np.nan, 1.5
    (frame := pl.DataFrame({"x": x, "w": w})).write_parquet(path := tmp_path / "rows.parquet")
    sides = {"sample_weight": "w", "weight_type": kind}
    whole, scanned = (lt.GaussianMixture().fit(own, **sides) for own in (frame, lt.scan(path)))
    bic = whole.bic(frame, **sides)
    assert scanned.bic(lt.scan(path), **sides) == pytest.approx(bic)
    assert f"BIC {bic:.2f}" in scanned.summary()
    assert scanned.standard_errors()["means"] == pytest.approx(whole.standard_errors()["means"])


def test_the_command_takes_the_weight_type(tmp_path):
    pl.DataFrame({"x": X, "w": WHOLE}).write_csv(path := tmp_path / "rows.csv")
    options = "--weights", "w", "--weight-type", "sampling", "--output", tmp_path / "out.csv"
    answer = json.loads(run("fit", path, "-k", 1, "--json", *options).stdout)
    assert (answer["weight_type"], answer["intervals"]["method"]) == ("sampling", "sandwich")
    assert answer["standard_errors"]["means"][0] == pytest.approx([by_design(X[:, None], WHOLE)])


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        ({"sample_weight": W, "weight_type": "survey"}, "'counts' or 'sampling', not 'survey'"),
        ({"weight_type": "sampling"}, "no weights were given"),
        ({"sample_weight": W / 1e6, "weight_type": "counts"}, "less than one row"),
    ],
)
def test_a_weight_type_that_cannot_be_is_refused(sides, message):
    with pytest.raises(lt.InputError, match=message):
        lt.GaussianMixture().fit(X, **sides)


@pytest.mark.parametrize(
    ("family", "weights"),
    [("gaussian", None), ("gaussian", WHOLE), ("gaussian", W), (lt.Binomial(trials="n"), None)],
    ids=["plain", "counts", "sampling", "trials"],
)
def test_rows_with_no_seen_cell_do_not_count_towards_bic(family, weights):
    rows = {"x": np.abs(X).round()} | ({} if family == "gaussian" else {"n": np.full(len(X), 9)})
    rows["x"][300:] = np.nan
    model, seen = lt.Mixture(1, {"x": family}), {name: own[:300] for name, own in rows.items()}
    sides = {"sample_weight": None if weights is None else weights[:300]}
    right = model.fit(seen, **sides).bic(seen, **sides)
    assert model.fit(rows, sample_weight=weights).bic(rows, sample_weight=weights) == pytest.approx(
        right
    )
    chosen = lt.select(model, rows, n_components=[1], sample_weight=weights)
    assert chosen.table["bic"][0] == pytest.approx(right)
