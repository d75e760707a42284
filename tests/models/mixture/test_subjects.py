"""Subjects and random effects, against densities that are built row by row with SciPy."""

import json
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from command import run
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from scipy.sparse import csr_array
from sklearn.base import clone

import latentia as lt

GROWTH = {"random": ["intercept", "age"], "common": ["dose"]}
X = ["age", "dose", "id"]


@cache
def visits(n=150, seed=0, spread=1.0):
    """Unequal and unsorted, with text for ids, and some subjects of one row or no response."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.arange(n).repeat(rng.integers(1, 8, n)))
    risk, size = rng.normal(size=n), len(who)
    z = (rng.random(n) < special.expit(risk - 0.3)).astype(int)[who]
    effects = spread * (rng.normal(size=(n, 2)) @ [[1.2, 0.1], [0, 0.3]])[who]
    age, dose = rng.uniform(0, 6, size), rng.normal(size=size)
    mean = 5 * z + (1.5 * z - 0.5) * age + dose + effects[:, 0] + effects[:, 1] * age
    rows = {
        "id": [f"p{i}" for i in who],
        "age": age,
        "dose": dose,
        "score": np.where(rng.random(size) < 0.1, np.nan, rng.normal(mean, 0.7 + 0.3 * z)),
        "risk": risk[who],
        "log_time": (log_time := rng.normal(0, 0.5, size)),
        "n": rng.poisson(rng.gamma(4, np.exp(2 * z + 0.3 * dose + log_time) / 4)),
        "answer": np.where(rng.random(size) < 0.2 + 0.6 * z, "yes", "no"),
        "w": rng.integers(1, 4, n)[who],
        "known": np.where(rng.random(size) < 0.1, z, -1),
    }
    return pd.DataFrame(rows)


def growth(k=2, rows=None, options=GROWTH, **sides):
    rows = visits() if rows is None else rows
    return lt.RegressionMixture(k, **options).fit(rows[X], rows.score, subjects="id", **sides)


def joint_terms(p, rows):
    """For each subject: its seen rows, and log p(y, component), from a rows × rows matrix."""
    cells, codes = rows[["score", "age", "dose"]].to_numpy(), pd.factorize(rows.id)[0]
    for code in range(codes.max() + 1):
        own = cells[(codes == code) & ~np.isnan(cells[:, 0])]
        z = np.c_[np.ones(len(own)), own[:, 1]]
        shared = z @ p["random_covariance"] @ z.T if "random_covariance" in p else 0
        means = p["intercept"][:, None] + p["coef"] @ own[:, 1:].T
        covariances = [shared + scale**2 * np.eye(len(own)) for scale in p["scale"]]
        gaps = own[:, 0] - means
        solved = [np.linalg.solve(c, gap) for c, gap in zip(covariances, gaps, strict=True)]
        logs = np.vecdot(gaps, solved) + np.linalg.slogdet(2 * np.pi * np.array(covariances))[1]
        yield z, np.log(p["weights"]) - logs / 2, np.array(solved), covariances


def log_likelihood(p, rows):
    return sum(special.logsumexp(logs) for _, logs, *_ in joint_terms(p, rows))


def estimates(model):
    return model.result_.target.publish(model.result_.params)


@pytest.mark.parametrize(
    ("options", "n_parameters"),
    [(GROWTH, 11), (GROWTH | {"equal_scale": True}, 10), ({"common": "dose"}, 8), ({}, 9)],
)
def test_the_fit_is_a_maximum_of_the_exact_likelihood(options, n_parameters):
    rows, model = visits(), growth(options=options)
    best, rng = estimates(model), np.random.default_rng(0)
    assert model.log_likelihood_ == pytest.approx(log_likelihood(best, rows), abs=1e-7)
    assert model.n_parameters_ == n_parameters
    assert np.ptp(model.coef_[:, 1]) < 1e-12 or "common" not in options
    for name in best.keys() - {"weights"}:
        shift = rng.normal(0, 0.005, best[name].shape[-1])  # alike for all components
        shift = np.add.outer(shift, shift) / 10 if name == "random_covariance" else shift
        shift = shift[0] if name == "scale" else shift
        for moved in best[name] + shift, best[name] - shift:
            assert log_likelihood(best | {name: moved}, rows) < model.log_likelihood_
    n_seen = rows.dropna().id.nunique()
    expected = n_parameters * np.log(n_seen) - 2 * model.log_likelihood_
    assert model.bic(rows[X], rows.score) == pytest.approx(expected)


def test_errors_agree_with_a_numerical_hessian():
    rows = visits(60)
    model, lower = growth(rows=rows, options=GROWTH | {"equal_scale": True}), np.tril_indices(2)

    def packed(p):
        own = p["intercept"], p["coef"][:, 0], p["coef"][0, 1], p["scale"][0]
        return np.r_[p["weights"][0], *own, p["random_covariance"][lower]]

    def height(v):
        p = {"weights": np.array([v[0], 1 - v[0]]), "intercept": v[1:3], "scale": v[[6, 6]]}
        p |= {"coef": np.c_[v[3:5], v[[5, 5]]], "random_covariance": v[[[7, 8], [8, 9]]]}
        twin = lt.RegressionMixture.from_params(columns=X[:2], **p, random=GROWTH["random"])
        return twin.score_samples(rows[X[:2]], rows.score, subjects=rows.id).sum()

    top, errors = packed(estimates(model)), packed(model.standard_errors())
    assert height(top) == pytest.approx(log_likelihood(estimates(model), rows))
    steps, hessian = np.diag(errors / 30), np.zeros((10, 10))
    for i, j in zip(*np.tril_indices(10), strict=True):
        corners = [
            a * b * height(top + a * steps[i] + b * steps[j]) for a in (1, -1) for b in (1, -1)
        ]
        hessian[i, j] = hessian[j, i] = sum(corners) / (4 * steps[i, i] * steps[j, j])
    np.testing.assert_allclose(np.sqrt(np.linalg.inv(-hessian).diagonal()), errors, 0.01)


def test_effects_and_predictions_are_the_posterior_means():
    rows, model = visits(), growth()
    p, table = estimates(model), model.subject_table(rows[X], rows.score)
    chances = np.array([special.softmax(logs) for _, logs, *_ in joint_terms(p, rows)])
    each = np.array(
        [solved @ z @ p["random_covariance"] for z, _, solved, _ in joint_terms(p, rows)]
    )
    effects, who = np.einsum("nk,nka->na", chances, each), pd.factorize(rows.id)[0]
    assert table.subject.tolist() == rows.id.unique().tolist()
    np.testing.assert_allclose(table[["effect_intercept", "effect_age"]], effects, atol=1e-9)
    np.testing.assert_allclose(model.random_effects(rows[X], rows.score), effects[who], atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(rows[X], rows.score), chances[who], atol=1e-9)
    lines = p["intercept"] + rows[X[:2]].to_numpy() @ p["coef"].T
    known = np.vecdot(lines, chances[who]) + effects[who, 0] + effects[who, 1] * rows.age
    np.testing.assert_allclose(model.predict(rows[X], rows.score), known)
    np.testing.assert_allclose(model.impute(rows[X], rows.score), rows.score.fillna(known))
    np.testing.assert_allclose(model.predict(rows[X[:2]]), lines @ p["weights"])
    np.testing.assert_allclose(model.predict_each(rows[X]), lines)


def test_draws_have_the_moments_of_the_model():
    model, n = growth(1), 20_000
    rows = pd.DataFrame({"age": np.tile([0.0, 4.0], n), "dose": 0.0, "id": np.arange(n).repeat(2)})
    z = np.array([[1, 0], [1, 4]])
    covariance = z @ model.random_covariance_ @ z.T + model.scale_**2 * np.eye(2)
    np.testing.assert_allclose(np.cov(model.sample(rows)[0].reshape(n, 2).T), covariance, 0.06)
    y = np.tile([3.0, np.nan], n)
    means, variances = model.impute(rows, y, return_variance=True)
    drawn = model.impute(rows, y, draw=True, random_state=0)[1::2]
    assert variances[1] == pytest.approx(
        covariance[1, 1] - covariance[0, 1] ** 2 / covariance[0, 0]
    )
    assert (drawn.mean(), drawn.var()) == pytest.approx((means[1], variances[1]), 0.05)


def test_the_gap_of_the_bound_is_the_divergence_of_class_and_effects():
    rows, now = visits(), growth()

    def posterior(model):
        values, axes = np.linalg.eigh(model.random_covariance_)
        for z, logs, solved, covariances in joint_terms(estimates(model), rows):
            loadings = z @ (axes * np.sqrt(values) @ axes.T)
            spreads = [np.eye(2) - loadings.T @ np.linalg.solve(c, loadings) for c in covariances]
            yield special.softmax(logs), solved @ loadings, np.array(spreads)

    then = lt.RegressionMixture(2, **GROWTH, max_iter=1, tol=0, n_init=1, algorithm="em")
    then.fit(rows[X], rows.score, subjects="id")
    then.random_covariance_ = 2 * now.random_covariance_  # so that any root gives one divergence
    expected = 0
    for (r, a, one), (s, b, other) in zip(posterior(then), posterior(now), strict=True):
        spread = one + (a - b)[:, :, None] * (a - b)[:, None]
        traces = np.trace(np.linalg.solve(other, spread), axis1=1, axis2=2)
        ratio = np.log(np.linalg.det(other) / np.linalg.det(one))
        expected += special.rel_entr(r, s).sum() + r @ (traces - 2 + ratio) / 2
    data = {"X": rows[X], "y": rows.score}
    assert lt.decompose(now, then, data).kl == pytest.approx(expected, 1e-6)
    assert lt.decompose(now, now, data).kl == pytest.approx(0, abs=1e-9)


def test_a_variance_of_zero_and_a_singular_covariance_are_reached():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(30, 4))
    y -= 0.8 * y.mean(axis=1, keepdims=True)  # subjects differ by less than chance
    model = lt.RegressionMixture(random="intercept").fit(
        None, y.ravel(), subjects=np.arange(120) // 4
    )
    assert model.random_covariance_.item() == 0
    assert model.log_likelihood_ == pytest.approx(stats.norm(y.mean(), y.std()).logpdf(y).sum())
    assert "variance is 0" in model.summary()
    age = np.tile([-1.5, -0.5, 0.5, 1.5], 30)
    y = y - np.outer(y @ age[:4], age[:4]) / 6 + np.outer(rng.normal(size=30), 2 + age[:4])
    model = lt.RegressionMixture(random=["intercept", 0]).fit(
        age, y.ravel(), subjects=np.arange(120) // 4
    )
    assert np.linalg.det(model.random_covariance_) == pytest.approx(0, abs=1e-12)
    assert "singular, of rank 1" in model.summary()


@pytest.mark.parametrize("ratio", [100, 10_000])
def test_a_small_variance_beside_a_huge_one_is_not_lost(ratio):
    """With the same visits for all, the maximum has a closed form in each subject's own line."""
    rng, z = np.random.default_rng(0), np.c_[np.ones(7), np.linspace(-1, 1, 7)]
    y = rng.normal(size=(100, 2)) * [ratio, 1] @ z.T + rng.normal(size=(100, 7))
    lines, squares = np.linalg.lstsq(z, y.T)[:2]
    expected = np.cov(lines, ddof=0) - squares.sum() / 500 * np.linalg.inv(z.T @ z)
    model = lt.RegressionMixture(random=["intercept", 0])
    model.fit(np.tile(z[:, 1], 100), y.ravel(), subjects=np.arange(700) // 7)
    np.testing.assert_allclose(model.random_covariance_.diagonal(), expected.diagonal(), 0.005)


def test_sparse_rows_and_known_polynomials():
    counts = np.random.default_rng(0).poisson(
        np.resize([[3, 1, 0.2]] * 2 + [[0.2, 1, 3]] * 2, (80, 3))
    )
    sparse, dense = (
        lt.Mixture(2, "multinomial").fit(x, subjects=np.arange(80) // 2)
        for x in (csr_array(counts), counts)
    )
    assert sparse.log_likelihood_ == pytest.approx(dense.log_likelihood_)
    known = {"weights": [1], "intercept": [1], "coef": [[1, 2]], "scale": [1]}
    assert lt.RegressionMixture.from_params(**known, degree={0: 2}).predict([3.0]) == pytest.approx(
        22
    )


@given(st.integers(-6, 6), st.integers(-3, 3), st.integers(0, 99))
def test_units_and_the_order_of_rows_do_not_matter(power, of_age, seed):
    rows = visits(40).sample(frac=1, random_state=seed)
    moved = rows.assign(score=(rows.score + 1e4) * 10.0**power, age=(rows.age + 50) * 10.0**of_age)
    change = rows.score.count() * power * np.log(10)
    assert growth(1, moved).log_likelihood_ + change == pytest.approx(plain_fit(), abs=1e-3)


@cache
def plain_fit():
    return growth(1, visits(40)).log_likelihood_


@pytest.mark.parametrize("equal_scale", [False, True])
def test_counts_with_an_offset(equal_scale):
    rows = visits()
    model = lt.RegressionMixture(2, "negative_binomial", common="dose", equal_scale=equal_scale)
    model.fit(rows[["dose", "log_time", "id"]], rows.n, offset="log_time", subjects="id")

    def height(intercept, slope, size):
        mean = np.exp(intercept + (slope * rows.dose + rows.log_time).to_numpy()[:, None])
        logs = pd.DataFrame(stats.nbinom(size, size / (size + mean)).logpmf(rows[["n"]]))
        return special.logsumexp(logs.groupby(rows.id).sum() + np.log(model.weights_), 1).sum()

    best = model.intercept_, model.coef_[0, 0], model.size_
    assert height(*best) == pytest.approx(model.log_likelihood_)
    for i, factor in np.ndindex(3, 2):
        moved = [own * (0.99, 1.01)[factor] if i == j else own for j, own in enumerate(best)]
        assert height(*moved) < model.log_likelihood_
    assert model.standard_errors()["size"].min() > 0
    with pytest.raises(lt.InputError, match="fitted with an offset"):
        model.predict(rows[["dose"]])


def test_a_polynomial_and_a_column_that_is_a_covariate_too():
    rows = visits().dropna()
    curve = lt.RegressionMixture(degree={"age": 3}).fit(rows[["age"]], rows.score)
    assert curve.terms_ == ["age", "age^2", "age^3"]
    expected = np.polyfit(rows.age, rows.score, 3)[::-1]
    np.testing.assert_allclose(np.r_[curve.intercept_, curve.coef_[0]], expected, 1e-6)
    both = lt.RegressionMixture(2).fit(rows[["age", "risk"]], rows.score, covariates="risk")
    assert (both.terms_, both.share_coef_.shape) == (["age", "risk"], (2, 1))


FAMILIES = {"score": "student_t", "n": "poisson", "answer": "categorical"}


def test_any_family_with_missing_cells_labels_and_covariates():
    rows, model = visits(), lt.Mixture(2, FAMILIES)
    sides = {"subjects": rows.id, "labels": rows.known, "covariates": rows[["risk"]]}
    p = model.fit(rows[list(FAMILIES)], **sides).params_
    scale = np.sqrt(p["student_t.scales"].ravel())
    logs = np.nan_to_num(
        stats.t(p["student_t.df"], p["student_t.locations"].ravel(), scale).logpdf(rows[["score"]])
    )
    logs += stats.poisson(p["n.rate"]).logpmf(rows[["n"]])
    logs += np.log(p["answer.probabilities"].T[(rows.answer == "yes").astype(int)])
    logs[(rows[["known"]].to_numpy() >= 0) & (rows[["known"]].to_numpy() != [0, 1])] = -1e9
    odds = model.share_intercept_ + np.outer(rows.groupby("id").risk.first(), model.share_coef_)
    joint = pd.DataFrame(logs).groupby(rows.id).sum() + special.log_softmax(odds, axis=1)
    assert model.log_likelihood_ == pytest.approx(special.logsumexp(joint, axis=1).sum())
    assert model.score_samples(rows[list(FAMILIES)], **sides).sum() == pytest.approx(
        model.log_likelihood_
    )


MODELS = {
    "growth": (lt.RegressionMixture(2, **GROWTH), ["age", "dose", "score"], {"y": "score"}),
    "families": (lt.Mixture(2, FAMILIES), list(FAMILIES), {}),
    "gaussian": (lt.GaussianMixture(2, prior="default"), ["score", "dose"], {}),
    "zeros": (lt.RegressionMixture(2, "poisson", zero_inflated=True), ["dose", "n"], {"y": "n"}),
}


@pytest.mark.filterwarnings("ignore:The saved model reveals")
@pytest.mark.parametrize("name", MODELS)
def test_a_count_is_a_repeated_subject_and_the_fit_is_saved(name, tmp_path):
    (model, columns, sides), rows = MODELS[name], visits()
    copies = pd.concat(
        rows[rows.w > i].assign(id=lambda own, i=i: own.id + "+" * i) for i in range(3)
    )
    repeated = clone(model).fit(copies[[*columns, "id"]], subjects="id", **sides)
    model = clone(model).fit(rows[[*columns, "id"]], subjects="id", sample_weight=rows.w, **sides)
    assert model.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=0.02)
    for method in "information", "sandwich":
        found, expected = (own.standard_errors(method)["weights"] for own in (model, repeated))
        np.testing.assert_allclose(found, expected, 0.02)
    model.save(tmp_path / "m")
    found, expected = (own.predict_proba(rows, **sides) for own in (lt.load(tmp_path / "m"), model))
    np.testing.assert_array_equal(found, expected)
    assert lt.load(tmp_path / "m").summary() == model.summary()


@pytest.mark.usefixtures("in_few_chunks")
@pytest.mark.parametrize("name", ["growth", "families"])
def test_scans_and_dask_give_what_memory_gives(name, tmp_path):
    model, columns, sides = MODELS[name]
    rows = visits(2500).sort_values("id")[[*columns, "id"]].reset_index(drop=True)
    whole = clone(model).fit(rows, subjects="id", **sides)
    rows.to_parquet(path := tmp_path / "t.parquet", row_group_size=700)
    for chunks in lt.scan(path), dd.from_pandas(rows, npartitions=5):
        found = clone(model).fit(chunks, subjects="id", **sides)
        assert found.result_.data.is_sample
        assert found.log_likelihood_ == pytest.approx(whole.log_likelihood_, abs=0.01)
        assert found.bic(chunks, **sides) == pytest.approx(whole.bic(rows, **sides), abs=0.03)
        chances = np.asarray(found.predict_proba(chunks, **sides))
        np.testing.assert_allclose(chances, found.predict_proba(rows, **sides), atol=1e-9)
    visits(2500).to_parquet(path)
    with pytest.raises(lt.InputError, match="In a scan they must be adjacent"):
        clone(model).fit(lt.scan(path, list(rows)), subjects="id", **sides)


@pytest.mark.parametrize("criterion", ["bic", "icl", "held_out"])
def test_select_finds_the_two_classes(criterion):
    rows, model = visits(), lt.RegressionMixture(**GROWTH)
    found = lt.select(model, rows[X], rows.score, range(1, 4), criterion=criterion, subjects="id")
    assert found.best_.n_components == 2


def test_the_bootstrap_draws_whole_subjects():
    model = growth(1)
    found = model.standard_errors("bootstrap", n_resamples=60)["intercept"]
    assert found == pytest.approx(model.standard_errors()["intercept"], 0.3)


@pytest.mark.parametrize(
    ("options", "sides", "message"),
    [
        (
            {},
            {"covariates": "age"},
            "The covariate 'age' must be .* For subject 'p\\d+', it differs",
        ),
        ({}, {"sample_weight": visits().n}, "A weight must be the same"),
        ({}, {"labels": visits().n % 2}, "A label must be the same"),
        ({"random": "sex"}, {}, "random names 'sex', which is not among the terms 'intercept'"),
        ({"random": "age", "family": "poisson"}, {}, "lt.JointModel"),
        ({"degree": {"id": 2}}, {}, "degree names 'id'"),
    ],
)
def test_what_is_wrong_is_named(options, sides, message):
    with pytest.raises(lt.InputError, match=message):
        growth(options=options, **sides)


def test_the_command(tmp_path):
    rows, path, saved = visits(), tmp_path / "visits.csv", tmp_path / "m"
    rows.assign(clinic=np.where(rows.id == "p3", "Rare", "Usual")).to_csv(path, index=False)
    options = (
        "--response score --columns age,clinic --subjects ID --degree Age=2 --random intercept,AGE"
    )
    outputs = "--report", tmp_path / "r.html", "-o", tmp_path / "out.csv", "--json"
    found = json.loads(
        run("fit", path, *options.split(), "-k", 2, "--common", "clinic", *outputs).stdout
    )
    assert (found["n_subjects"], found["random_terms"]) == (150, ["intercept", "age"])
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "The 150 subjects fall into 2 components" in page
    assert "withholds" in page
    assert (pl.read_csv(tmp_path / "out.csv").group_by("id").n_unique()["group"] == 1).all()
    run("fit", path, *options.replace(",clinic", "").split(), "-k", 2, "--save", saved)
    copy = pl.read_csv(run("predict", saved, path).stdout_bytes)
    np.testing.assert_allclose(copy["prediction"], lt.load(saved).predict(rows, "score"), 1e-6)
    for job in ["impute", saved], ["sample", saved, "--given"]:
        copy = pl.read_csv(run(*job, path).stdout_bytes)
        assert not copy["score_2" if "--given" in job else "score"].has_nulls()
