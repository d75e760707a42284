"""Tables as people hold them: text, missing cells, labels, fixed values and priors."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import Task
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from support import groups

import latentia as lt
from latentia.data import first_pass
from latentia.data.chunks import made
from latentia.data.frames import as_table
from latentia.data.inputs import Inputs, gather
from latentia.data.levels import levels_of
from latentia.data.stacking import stacked
from latentia.io.files.spool import Spool

ROWS = Task("mixed", ["missing"]).rows
UNPENALISED = {"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": np.inf}
MODEL = lt.Mixture(2, {"visits": "poisson"}).fit(ROWS)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"smokes": "category"}),
        lambda frame: frame.set_index(frame.index[::-1]),
    ],
)
def test_every_kind_of_frame_gives_the_same_fit_and_comes_back_filled(convert):
    table = convert(ROWS)
    model = lt.Mixture(2, {"visits": "poisson"}).fit(table)
    assert model.log_likelihood_ == MODEL.log_likelihood_
    assert model.levels_ == {"smokes": ["no", "yes"]}
    filled = model.impute(table)
    assert type(filled) is type(model.table()) is type(table)
    filled = (
        filled.reset_index(drop=True) if isinstance(filled, pd.DataFrame) else filled.to_pandas()
    )
    assert filled.notna().all(axis=None)
    assert ((filled.astype(object) == ROWS) | ROWS.isna()).all(axis=None)


def test_auto_takes_text_booleans_and_two_values_as_categories():
    frame = ROWS.assign(rich=ROWS["a"] > 3, dose=np.resize([5, 20], len(ROWS)))
    model = lt.Mixture(1).fit(frame)
    assert [c for c, family in model.families_.items() if family == "gaussian"] == [
        "a",
        "b",
        "visits",
    ]
    assert "categorical for columns 'smokes', 'rich' and 'dose'" in " ".join(
        model.summary().split()
    )


@pytest.mark.parametrize(
    ("family", "value"),
    [
        ("poisson", 2.5),
        ("negative_binomial", -1),
        ("gamma", 0),
        ("lognormal", -3),
        ("exponential", -0.5),
        ("von_mises", 270),
        (lt.Binomial(5), 6),
        ("multinomial", -2),
    ],
)
def test_a_value_outside_the_support_is_named(family, value):
    good = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (50, 2)), columns=["a", "b"]) * 1.0
    bad = good.copy()
    bad.loc[7, "b"] = value
    for job in lt.Mixture(1, family).fit, lt.Mixture(1, family).fit(good).predict:
        with pytest.raises(lt.InputError, match=f"{value} in column 'b', row 7 is outside"):
            job(bad)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (
            lambda: MODEL.predict(ROWS.assign(smokes="pipe")),
            "'pipe' in column 'smokes', row 0 was not seen",
        ),
        (lambda: lt.Mixture(1, "beta").fit([0.5, 1]), "1 in column 0, row 1 is outside"),
        (lambda: lt.Mixture(1, "bernoulli").fit([0, 2]), "2 in column 0, row 1 is outside"),
        (lambda: lt.Mixture(1, {"age": "gamma"}).fit(ROWS), "names the column 'age'"),
        (lambda: lt.Mixture(1, "normal").fit(ROWS), "must be one of"),
        (
            lambda: lt.Mixture(1).fit({"a": [*map(str, range(30)), "?"]}),
            r"'\?' in column 'a', row 30",
        ),
        (
            lambda: lt.Mixture(2).fit(ROWS, sample_weight=-np.ones(400)),
            "-1 in column 'sample_weight', row 0",
        ),
        (lambda: lt.Mixture(2).fit(ROWS, labels=np.arange(400) % 3), "more than the 2 components"),
        (
            lambda: lt.Mixture(2).fit(ROWS, covariates="a"),
            "covariate in column 'a', row .* is missing",
        ),
        (lambda: lt.Mixture(2, fixed={"mean": 0}).fit(ROWS), "'gaussian.means'"),
        (lambda: lt.Mixture(2, fixed={"weights": [0.9, 0.9]}).fit(ROWS), "add up to 1"),
        (lambda: lt.Mixture(2, prior={"strength": 1}).fit(ROWS), "key of prior"),
        (
            lambda: lt.RegressionMixture().fit({"a": [1, 2, 4], "b": [2, 4, 8]}, [1, 0, 3]),
            "'b' follows from",
        ),
    ],
)
def test_bad_input_is_named(job, message):
    with pytest.raises(lt.InputError, match=message):
        job()


@given(st.integers(2, 20), st.sampled_from([0.05, 0.5]), st.integers(0, 10**6))
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_missing_cells_are_the_textbook_conditionals(d, share, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, d)) @ (np.eye(d) + rng.normal(0, 0.2, (d, d)))
    model = lt.GaussianMixture(2, n_init=1, max_iter=2).fit(x)
    x = np.where(rng.random((5, d)) < share, np.nan, x[:5])
    filled, variances = model.impute(x, return_variance=True)
    for i, row in enumerate(x):
        seen, parts = ~np.isnan(row), []
        for weight, mean, matrix in zip(
            model.weights_, model.means_, model.covariances_, strict=True
        ):
            own = matrix[np.ix_(seen, seen)]
            slopes = matrix[:, seen] @ np.linalg.inv(own)
            density = stats.multivariate_normal(mean[seen], own).pdf(row[seen]) if seen.any() else 1
            given_seen = mean + slopes @ (row - mean)[seen], np.diag(matrix - slopes @ matrix[seen])
            parts.append((weight * density, *given_seen))
        joint, means, spreads = map(np.array, zip(*parts, strict=True))
        assert model.score_samples(x)[i] == pytest.approx(np.log(joint.sum()), abs=1e-8)
        np.testing.assert_allclose(filled[i], mean := joint @ means / joint.sum(), atol=1e-8)
        expected = joint @ (spreads + (means - mean) ** 2) / joint.sum()
        np.testing.assert_allclose(variances[i], expected, atol=1e-8)


def test_a_conditional_distribution_agrees_with_itself():
    given = MODEL.conditional({"b": [2.5], "visits": [4]})
    chances = given.probabilities("smokes").iloc[0]
    grid = np.linspace(-8, 12, 2001)
    both = [
        np.exp(given.log_density({"a": grid, "smokes": [v] * len(grid)})) for v in chances.index
    ]
    np.testing.assert_allclose(np.trapezoid(both, grid), chances)
    assert np.trapezoid(sum(both) * grid, grid) == pytest.approx(given.mean["a"][0])
    assert chances.sum() == pytest.approx(1)
    assert given.sample(20_000)["a"].var() == pytest.approx(given.variance[0, 0], rel=0.1)


def test_labels_by_name_and_for_every_row_give_each_groups_own_fit():
    frame = lt.datasets.heights().to_pandas()
    model = lt.GaussianMixture(2).fit(frame, labels="sex")
    np.testing.assert_allclose(model.means_[:, 0], frame.groupby("sex")["height_cm"].mean())
    assert model.predict([150, 190]).tolist() == model.classes_.tolist() == ["female", "male"]


def test_fixed_values_stay_and_cost_no_parameter():
    x, _ = groups([300, 200], [0, 4])
    fixed = {"means": [[4], [np.nan]], "weights": [0.4, 0.6]}
    model = lt.GaussianMixture(2, fixed=fixed).fit(x)
    assert (model.means_[0, 0], model.weights_.tolist(), model.n_parameters_) == (4, [0.4, 0.6], 3)
    assert model.means_[1, 0] == pytest.approx(0, abs=0.2)
    assert model.standard_errors()["means"][0, 0] == 0


def test_one_component_under_a_prior_is_the_posterior_mode():
    x, mean, scale = groups([30], [[1, 2]])[0], np.array([3.0, 0]), np.array([[2, 0.5], [0.5, 1]])
    prior = {"mean": mean, "mean_precision": 5, "degrees_of_freedom": 7, "covariance": scale}
    model, gap = lt.GaussianMixture(prior=prior, tol=1e-12).fit(x), x.mean(axis=0) - mean
    np.testing.assert_allclose(model.means_[0], (x.sum(axis=0) + 5 * mean) / 35)
    scatter = scale + 29 * np.cov(x.T) + 5 * 30 / 35 * np.outer(gap, gap)
    np.testing.assert_allclose(model.covariances_[0], scatter / (7 + 30 + 2 + 2))


def test_fractional_weights_of_any_size_give_the_same_estimates():
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(ROWS))
    fits = [
        lt.Mixture(2, tol=1e-9).fit(ROWS, sample_weight=weights * unit) for unit in (1e-6, 1, 1e3)
    ]
    for fit, unit in zip(fits, (1e-6, 1, 1e3), strict=True):
        assert fit.log_likelihood_ / unit == pytest.approx(fits[1].log_likelihood_)
        np.testing.assert_allclose(fit.weights_, fits[1].weights_, rtol=1e-5)


def test_sparse_counts_are_dense_ones():
    counts = Task("multinomial").rows.to_numpy()
    dense, thin = (lt.Mixture(2, "multinomial").fit(x) for x in (counts, sparse.csr_matrix(counts)))
    assert thin.log_likelihood_ == pytest.approx(dense.log_likelihood_)
    np.testing.assert_array_equal(thin.predict(counts), dense.predict(sparse.coo_array(counts)))
    assert sparse.issparse(thin.sample(5)[0])


@pytest.mark.parametrize("missing", [0, 0.2])
def test_many_rows_of_many_items_score_as_each_row_alone(missing):
    rng = np.random.default_rng(0)
    x = rng.integers([2, 2, 3, 1, 2, 7, 200, 2, 2, 2, 4], size=(9000, 11)).astype(float)
    x[rng.random(x.shape) < missing] = np.nan
    model = lt.Mixture(1, "categorical").fit(x)
    tables = (np.unique(column[~np.isnan(column)], return_counts=True)[1] for column in x.T)
    assert model.log_likelihood_ == pytest.approx(sum(n @ np.log(n / n.sum()) for n in tables))
    np.testing.assert_allclose(model.score_samples(x)[:50], model.score_samples(x[:50]))


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        ("gaussian", LinearRegression()),
        ("poisson", PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10)),
        ("binomial", LogisticRegression(**UNPENALISED, solver="newton-cholesky", tol=1e-10)),
    ],
)
def test_one_regression_is_scikit_learns(family, peer):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3)) * [1, 100, 0.01] + [0, 1000, 0]
    y = rng.poisson(np.exp(0.5 * x[:, 0])).clip(0, 1 if family == "binomial" else 99)
    model, peer = lt.RegressionMixture(1, family, tol=1e-10).fit(x, y), peer.fit(x, y)
    np.testing.assert_allclose(model.coef_[0], peer.coef_.ravel(), rtol=1e-5)
    expected = peer.predict_proba(x)[:, 1] if family == "binomial" else peer.predict(x)
    np.testing.assert_allclose(model.predict(x), expected, rtol=1e-5, atol=1e-7)


def test_penguins_fall_into_species_and_sexes_and_certainties_get_no_error():
    birds = lt.datasets.penguins()
    model = lt.Mixture(6, covariance_type="tied").fit(birds.drop("species"))
    groups = birds.with_columns(group=model.predict(birds.drop("species"))).drop_nulls()
    assert groups.group_by("group", "species", "sex").len()["len"].top_k(6).sum() > 0.97 * len(
        groups
    )
    certain = model.params_["island.probabilities"] > 1 - 1e-9
    assert certain.sum() >= 2
    assert np.isnan(model.standard_errors()["island.probabilities"][certain]).all()


def test_a_model_with_more_parameters_than_cells_says_so():
    with pytest.warns(lt.FitWarning, match="not identified"):
        lt.Mixture(2).fit(Task("bernoulli").rows[["a", "b"]])


def test_declared_categories_keep_their_kind_and_their_order():
    regions = pd.Categorical(np.resize([1, 2, 3], len(ROWS)), [3, 1, 2])
    bands = pd.cut(ROWS["a"], [-9, 2, 9])
    model = lt.Mixture(2).fit(frame := ROWS.assign(region=regions, band=bands))
    assert model.levels_["region"] == [3, 1, 2]
    filled = model.impute(frame.assign(id=frame.index))
    assert (filled["band"].dtype, filled["band"].isna().sum(), filled.shape[1]) == (
        bands.dtype,
        0,
        7,
    )
    assert lt.RegressionMixture().fit({"r": regions}, ROWS["a"]).terms_ == ["r=1", "r=2"]


def test_columns_with_numbers_for_names_are_matched_by_them():
    frame = ROWS[["a", "b"]].set_axis([2020, 2021], axis=1)
    model = lt.Mixture(2, {2021: "student_t"}).fit(frame)
    assert model.score(frame[[2021, 2020]]) == model.score(frame)
    assert model.impute(frame[[2021, 2020]]).equals(model.impute(frame)[[2021, 2020]])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_new_row_with_empty_columns_is_filled(make):
    filled = MODEL.impute(make({"a": [5.0], "b": [None], "visits": [6], "smokes": [None]}))
    assert np.asarray(filled["smokes"])[0] == "yes"
    assert np.asarray(filled["b"])[0] == pytest.approx(3.7, abs=0.3)


def test_stray_arguments_are_refused():
    with pytest.raises(lt.InputError, match="no keyword 'weights'"):
        MODEL.bic(ROWS, weights="visits")
    with pytest.raises(lt.InputError, match="by keyword"):
        lt.select(lt.Mixture(), ROWS, range(1, 4))


def test_labels_can_name_the_noise_and_mix_names_with_minus_one():
    x = np.r_[groups([100, 100], [0, 6])[0].ravel(), 30]
    labels = ["low" if v < -1 else "high" if 7 < v < 9 else -1 for v in x[:-1]] + ["noise"]
    model = lt.GaussianMixture(2, noise=True).fit(x, labels=labels)
    assert model.predict([6, 0, 25]).tolist() == model.classes_.tolist() == ["high", "low", "noise"]


LONG = 2**60
HOLDERS = {
    "list": list,
    "list with NaN": lambda cells: [np.nan if c is None else c for c in cells],
    "objects": lambda cells: np.array(cells, object),
    "masked": lambda cells: np.ma.masked_equal([c or 0 for c in cells], 0),
    "pandas": lambda cells: pd.Series(cells, dtype="Int64"),
    "pandas on Arrow": lambda cells: pd.Series(cells, dtype="int64[pyarrow]"),
    "Polars": pl.Series,
    "Int128": lambda cells: pl.Series(cells, dtype=pl.Int128),
    "Decimal": lambda cells: pl.Series(cells, dtype=pl.Decimal(38, 0)),
    "Arrow": lambda cells: pa.chunked_array([cells]),
    "dictionary": lambda cells: pa.chunked_array([cells]).dictionary_encode(),
}


@pytest.mark.parametrize("gap", [[], [None]])
@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_long_integers_stay_apart(hold, gap, tmp_path):
    ids = [LONG + 1, LONG + 2, LONG + 2, LONG + 3]
    column = hold(cells := ids * 10 + gap)
    lt.Mixture(1, "categorical").fit(column).save(tmp_path / "ids")
    model = lt.load(tmp_path / "ids")
    assert model.levels_ == {0: sorted(set(ids))}
    np.testing.assert_allclose(model.params_["0.probabilities"], [[0.25, 0.5, 0.25]])
    assert set(model.sample(200)[0].ravel().tolist()) == set(ids)
    x = np.resize([0, 9, 9, 18], len(cells)) + np.random.default_rng(0).normal(size=len(cells))
    lt.GaussianMixture(3).fit(x, labels=column).save(tmp_path / "classes")
    assert lt.load(tmp_path / "classes").predict([0, 9, 9, 18]).tolist() == ids
    runs = gather(x[:4], sequences=hold(ids)).sequences
    assert runs.tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize("first", [LONG, -LONG, 2**63])
@pytest.mark.parametrize("family", ["gaussian", "categorical"])
@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "dict", "rows"])
def test_impute_keeps_long_integers_as_they_were_seen(library, family, first):
    seen = [first + 10**9 * (i % 5) + 1 for i in range(39)]
    x = np.random.default_rng(0).normal(size=40).tolist()
    frame = pl.DataFrame(
        {"t": [*seen, None], "x": x}, {"t": pl.UInt64 if first > 0 else pl.Int64, "x": float}
    )
    table = {
        "pandas": frame.to_pandas(use_pyarrow_extension_array=True),
        "polars": frame,
        "arrow": frame.to_arrow(),
        "dict": frame.to_dict(as_series=False),
        "rows": frame.rows(),
    }[library]
    filled = lt.Mixture(1, {0: family}).fit(table).impute(table)
    *kept, new = np.asarray(filled[:, 0] if library == "rows" else filled["t"]).tolist()
    assert kept == seen
    assert min(seen) <= new <= max(seen)


def test_a_sample_of_chunks_has_every_long_integer():
    ids = [[LONG + 1, LONG + 2, LONG + 3], [None, 7, 7], [LONG + 1, None, LONG + 4]]
    chunks = [as_table(own).take(slice(None)) for own in ids]
    witnesses = first_pass._covering_rows(Inputs(stacked(chunks)), has_codes=True)
    assert levels_of(witnesses.table, 0) == (7, LONG + 1, LONG + 2, LONG + 3, LONG + 4)


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(("levels", "new"), [(["a", "b"], "rare"), ([5, 20], 7)])
def test_a_new_category_counts_as_missing_and_is_not_filled(levels, new, convert, noise):
    x, z = groups([100, 100], [0, 6])
    model = lt.Mixture(2, noise=noise).fit({"x": x.ravel(), "c": [levels[k] for k in z]})
    rows, blanked = (
        convert(pd.DataFrame({"x": [0.0, 3, 6, 6], "c": [levels[0], cell, None, levels[1]]}))
        for cell in (new, None)
    )
    with pytest.warns(lt.FitWarning, match=f"{new!r} in column 'c', row 1 was not seen"):
        scores, filled = model.score_samples(rows), model.impute(rows)
    np.testing.assert_array_equal(scores, model.score_samples(blanked))
    assert np.asarray(filled["c"]).tolist() == [levels[0], new, levels[1], levels[1]]


def test_new_categories_are_weighed_against_the_whole_column(monkeypatch):
    monkeypatch.setattr("latentia.fitting.density.FEW_CELLS", 0)
    monkeypatch.setattr("latentia.fitting.density.BLOCK_CELLS", 400)
    with pytest.warns(lt.FitWarning, match="'pipe'"):
        MODEL.predict(ROWS.assign(smokes=["no"] * 300 + ["pipe"] * 100))
    with pytest.raises(lt.InputError, match="Most of the column"):
        MODEL.predict(ROWS.assign(smokes=["pipe"] * 300 + ["no"] * 100))


@pytest.mark.parametrize("side", ["X", "y", "labels", "covariates"])
def test_a_new_category_that_has_no_model_is_refused(side):
    rng = np.random.default_rng(0)
    given = {name: rng.choice(["a", "b"], 200).tolist() for name in ("X", "y", side)}
    model = lt.RegressionMixture(1 + (side in ("labels", "covariates")), "binomial", n_init=1)
    with warnings.catch_warnings(action="ignore"):
        model.fit(**given)
    given[side][3] = "c"
    with pytest.raises(lt.InputError, match=r"'c' in column .*, row 3 was not seen"):
        model.score(**given)


@pytest.mark.parametrize(("n_rows", "n_names"), [(400, 400), (400, 41), (12, 12)])
def test_identifiers_are_refused_unless_their_family_is_named(n_rows, n_names):
    frame = {
        "a": groups([n_rows], [0])[0].ravel(),
        "id": [f"p{i % n_names}" for i in range(n_rows)],
    }
    with pytest.raises(lt.InputError, match=r"column 'id'.*Leave out.*name the family"):
        lt.select(lt.Mixture(), frame, n_components=[1, 2])
    with pytest.warns(lt.FitWarning, match="every few rows"):
        assert len(lt.Mixture(1, {"id": "categorical"}).fit(frame).levels_["id"]) == n_names


@pytest.mark.parametrize("estimator", [lt.GaussianMixture(2), lt.PPCA(1)], ids=repr)
def test_weights_that_are_shares_give_estimates_and_no_criterion_or_error(estimator, tmp_path):
    x = lt.datasets.faithful()
    shares = {"sample_weight": np.full(len(x), 1 / len(x))}
    model = clone(estimator).fit(x, **shares)
    assert model.score(x) == pytest.approx(clone(estimator).fit(x).score(x), rel=1e-9)
    for job in (
        lambda: lt.select(estimator, x, **shares),
        lambda: model.bic(x, **shares),
        lambda: model.aic(x, **shares),
        model.standard_errors,
    ):
        with pytest.raises(lt.InputError, match=r"add up to 1\. Scale the weights"):
            job()
    model.save(tmp_path / "model")
    assert "For errors, BIC and AIC, scale" in lt.load(tmp_path / "model").summary()


@pytest.mark.parametrize("n_levels", [1, 3, 40])
@pytest.mark.parametrize("k", [1, 2])
def test_categories_are_drawn_with_their_components_probabilities(k, n_levels):
    rng = np.random.default_rng(0)
    z = rng.integers(k, size=2000)
    x = np.abs((n_levels * rng.random(2000) ** 2).astype(int) - z * (n_levels - 1))
    with warnings.catch_warnings(action="ignore"):
        model = lt.Mixture(k, "categorical", random_state=0).fit(x, labels=z)
    rows, components = model.sample(40_000)
    for own, expected in enumerate(model.params_["0.probabilities"]):
        counts = np.bincount(rows[components == own, 0], minlength=n_levels)
        np.testing.assert_allclose(counts / counts.sum(), expected, atol=0.01)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("columns", [["b", "a"], list(ROWS)])
def test_short_and_long_frames_are_read_alike(convert, columns, monkeypatch):
    short = as_table(convert(ROWS[columns]), mixed=True)
    monkeypatch.setattr("latentia.data.frames.FEW_ROWS", 0)
    long = as_table(convert(ROWS[columns]), mixed=True)
    assert (short.names, short.levels, short.library) == (long.names, long.levels, long.library)
    np.testing.assert_array_equal(short.read(), long.read())


def test_a_scan_gives_back_long_integers_with_their_gaps(tmp_path):
    frame = pl.DataFrame({"id": [LONG + 1, None, LONG + 2], "x": [0.5, 1, 2]})
    frame.write_parquet(path := tmp_path / "ids.parquet")
    assert next(iter(lt.scan(path, columns=["id", "x"]))).equals(frame)


def test_a_regression_keeps_its_long_responses():
    x = np.arange(30.0)
    y = [LONG + 10**9 * (i + i % 3) + 1 for i in range(29)] + [None]
    assert lt.RegressionMixture().fit(x, y).impute(x, y).tolist()[:-1] == y[:-1]


def test_long_integers_with_gaps_come_back_from_a_spool(tmp_path):
    spool, table = Spool(tmp_path), as_table([LONG + 1, None, -LONG - 1]).take(slice(None))
    assert levels_of(made(spool.keep(table)), 0) == (-LONG - 1, LONG + 1)


def test_covariates_may_come_with_other_columns():
    x, z = groups([100, 100], [0, 6])
    frame = pd.DataFrame({"x": x.ravel(), "c": np.random.default_rng(0).normal(z)})
    model = lt.GaussianMixture(2, random_state=0).fit(frame, covariates="c")
    whole, alone = (model.sample(covariates=own)[1] for own in (frame, frame[["c"]]))
    np.testing.assert_array_equal(whole, alone)
