"""Valid input gives a finite model, and any other a refusal that names the cause.

The `faults_of_` functions judge the input with NumPy alone. For each fault they yield a pattern
for the message that names it.
"""

import io
import json
import re
import zipfile
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from support import TYPES
from tables import CASES, survey

import latentia as lt

pytestmark = pytest.mark.filterwarnings("ignore::latentia.FitWarning")
COLUMNS = {
    "groups": lambda rng, n: rng.normal(size=n) + 4 * rng.integers(2, size=n),
    "positive": lambda rng, n: rng.gamma(0.5, size=n),
    "heavy": lambda rng, n: rng.standard_cauchy(n),
    "counts": lambda rng, n: rng.poisson(2, n),
    "flags": lambda rng, n: rng.random(n) < 0.2,
    "shares": lambda rng, n: rng.beta(0.5, 2, n),
    "constant": lambda rng, n: np.full(n, 3),
    "ramp": lambda rng, n: np.arange(n),
}
SUITED = {
    "poisson": "counts", "negative_binomial": "counts", "binomial": "counts", "beta": "shares",
    "multinomial": "counts", "bernoulli": "flags", "gamma": "positive", "exponential": "positive",
    "lognormal": "positive", "von_mises": "shares", "categorical": "counts", "student_t": "heavy",
    "auto": "flags", "factors": "groups",
}  # fmt: skip
CONTINUOUS = ["groups", "positive", "heavy"]
COVARIANCE_TYPES = [
    *TYPES, "EII", "VII", "EEI", "VEI", "EVI", "VVI",
    "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV", "E", "V",
]  # fmt: skip


@st.composite
def tables(draw, kinds=tuple(COLUMNS), scaled=True):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n = draw(st.sampled_from([2, 3, 7, 40, 300, 1500]))
    names = draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=5))
    x = np.column_stack([COLUMNS[name](rng, n) for name in names]).astype(float)
    if dtype := draw(st.sampled_from([None, None, None, np.float32, np.int16])):
        x = x.clip(-3e4, 3e4).astype(dtype)
    elif scaled:
        x = (x + draw(st.sampled_from([0, 0, 1e8]))) * 10.0 ** rng.choice(
            [-60, -3, 0, 9, 60], x.shape[1]
        )
    if x.dtype.kind == "f":
        x[rng.random(x.shape) < draw(st.sampled_from([0, 0, 0.1, 0.6]))] = np.nan
        x[: draw(st.sampled_from([0, 0, 1]))] = np.nan
    return np.asfortranarray(x) if draw(st.booleans()) else x


def options(**own):
    shared = {
        "n_components": st.integers(1, 4),
        "algorithm": st.sampled_from(["auto", "auto", "em", "gradient", "online"]),
        "n_init": st.sampled_from([None, 1, 3]),
        "max_iter": st.just(40),
    }
    return st.fixed_dictionaries(shared | own)


STRUCTURES, PRIORS = (
    st.sampled_from(COVARIANCE_TYPES),
    st.sampled_from([None, None, "default"]),
)
RARELY = st.sampled_from([False, False, False, True])


def counted(x, weighed):
    """The rows that have any weight."""
    return x[np.arange(len(x)) % 3 > 0 if weighed else slice(None)].astype(float)


def spans(x):
    """NaN for a column with no value."""
    return np.fmax.reduce(x) - np.fmin.reduce(x)


def naming(is_faulty):
    """Any of these columns."""
    return rf"columns? ({'|'.join(map(str, np.flatnonzero(is_faulty)))})\b"


class Arguable(str):
    """A fault on the edge, where a fit and a refusal that names it are both right."""


def collinearity(x, pattern):
    """A fault if a column follows from the others and a constant. Rounding blurs the edge."""
    moved = x - x[0]
    moved = (moved - moved.mean(axis=0)) / moved.std(axis=0)
    if np.linalg.matrix_rank(moved, rtol=1e-12) < x.shape[1]:
        yield pattern
    elif np.linalg.matrix_rank(moved, rtol=1e-6) < x.shape[1]:
        yield Arguable(pattern)


def faults_of_table(x, k):
    if len(x) < 2:
        yield "at least 2 rows"
    if len(x) < k:
        yield f"{k} components need at least as many rows, not {len(x)}"
    if (empty := np.isnan(x).all(axis=0)).any():
        yield f"Every value is missing( or 0)? in {naming(empty)}"


def faults_of_gaussians(x, covariance_type="full", noise=False):
    if len(covariance_type) == 1 and x.shape[1] > 1:
        yield f"'{covariance_type}' is for one column"
    if noise and (spans(x) != 0).any() and covariance_type not in ("spherical", "EII", "VII"):
        cause = "noise component needs columns that are neither constant nor collinear"
        whole = x[:, ~np.isnan(x).any(axis=0)]
        is_correlated = covariance_type != "diag" and not covariance_type.endswith("I")
        if (spans(x) == 0).any():
            yield cause
        elif is_correlated and len(x) > x.shape[1] and whole.size:
            # Beside missing cells, too few whole rows may be left to show it.
            yield from collinearity(whole, cause if whole.shape == x.shape else Arguable(cause))


def faults_of_family(x, family, noise, zero_inflated):
    has_hurdle = zero_inflated and family in ("gamma", "exponential", "lognormal", "beta")
    if zero_inflated and family in ("von_mises", "categorical", "student_t", "auto", "factors"):
        yield "zero component needs a family of counts or of positive numbers"
    if zero_inflated and family == "multinomial":
        yield "zero component"  # given its total, a row of zeros is certain in every component
    outside = {"gamma": x <= 0, "lognormal": x <= 0, "beta": (x <= 0) | (x >= 1)}.get(family)
    if has_hurdle:
        outside = (x == 0) & (x > 0).any(axis=1, keepdims=True)
        x = np.where(x == 0, np.nan, x)
        yield from faults_of_table(x, 1)
    if outside is not None and outside.any():
        yield rf"in {naming(outside.any(axis=0))}, row \d+ is outside the {family} family"
    constant = spans(x) == 0
    match family:
        case "multinomial" if x.shape[1] < 2:
            yield "two or more columns"
        case "multinomial" if noise:
            yield "noise component has no range"
        case "gamma" | "exponential" | "beta" | "von_mises" if constant.any() > constant.all():
            yield f"same value in {naming(constant)}"
        case "student_t":
            yield from faults_of_gaussians(x, noise=noise)
        case "lognormal" if not (x <= 0).any():
            yield from faults_of_gaussians(np.log(x), noise=noise)


def faults_of_regression(x, y):
    if (spans(x) == 0).any():
        yield f"same value in the predictors? '{naming(spans(x) == 0)}"
    else:
        yield from collinearity(x, r"predictor 'column \d' follows from")
    if np.ptp(y) == 0:
        yield "response is the same in every row"


def faults_of_factors(x, k, shares_noise):
    if k > x.shape[1]:
        yield f"{k} factors need at least as many columns, not {x.shape[1]}"
    if (
        shares_noise
        and (varying := spans(x) > 0).any()
        and np.ptp(np.log10(np.nanstd(x[:, varying], axis=0))) > 10
    ):
        yield r"spreads of columns \d and \d differ"


def faults_of_nmf(x, beta_loss):
    if not (x > 0).any():
        yield "Every value is 0 or missing"
    if beta_loss == 0 and (x == 0).any():
        yield rf"{naming((x == 0).any(axis=0))}, row \d+ is 0, where this loss is infinite"


def check(model, faults, x, *more, weighed=False):
    weights = np.arange(len(x)) % 3 if weighed else None
    sides = {"sample_weight": weights} if weighed else {}
    try:
        model.fit(x, *more, **sides)
    except lt.InputError as error:
        if any(re.search(fault, str(error)) for fault in faults):
            return
        raise
    assert not [fault for fault in faults if not isinstance(fault, Arguable)]
    assert np.isfinite(model.log_likelihood_)
    assert all(np.isfinite(leaf).all() for leaf in model.result_.params.values())
    assert model.summary()
    if hasattr(model, "predict_proba"):
        assert model.weights_.sum() == pytest.approx(1)
        rows = slice(None) if weights is None else weights > 0
        chances = model.predict_proba(x[rows], *(y[rows] for y in more))
        np.testing.assert_allclose(chances.sum(axis=1), 1)
    else:
        assert np.isfinite(model.transform(x)).all()
    if not (weighed or isinstance(model, lt.NMF)):
        total = model.score_samples(x, *more).sum()
        assert total == pytest.approx(model.log_likelihood_, rel=1e-3, abs=1e-3 * x.size)
        assert np.isfinite(model.partial_fit(x, *more).log_likelihood_)


@given(tables(), options(covariance_type=STRUCTURES, prior=PRIORS, noise=RARELY), RARELY)
@example(
    np.array([[0, 2.974682092666626], [0, 2.622499465942383], [0, 3.381150484085083]]),
    {"n_components": 3, "covariance_type": "VVE", "n_init": 3, "prior": "default"},
    False,
)
def test_gaussian_mixtures(x, chosen, weighed):
    model, rows = lt.GaussianMixture(**chosen), counted(x, weighed)
    faults = [
        *faults_of_table(rows, model.n_components),
        *faults_of_gaussians(rows, model.covariance_type, model.noise),
    ]
    check(model, faults, x, weighed=weighed)


@given(
    st.data(),
    st.sampled_from(list(SUITED)),
    options(prior=PRIORS, noise=RARELY, zero_inflated=RARELY),
    RARELY,
)
def test_families(data, family, chosen, weighed):
    x = data.draw(tables([SUITED[family]], scaled=SUITED[family] in CONTINUOUS))
    model, rows = lt.Mixture(families=family, **chosen), counted(x, weighed)
    faults = [
        *faults_of_table(rows, model.n_components),
        *faults_of_family(rows, family, model.noise, model.zero_inflated),
    ]
    check(model, faults, x, weighed=weighed)


@given(tables(), options(covariance_type=STRUCTURES, prior=PRIORS))
def test_chains(x, chosen):
    model, rows = lt.HiddenMarkovModel(**chosen), x.astype(float)
    # A chain takes a column of two values or fewer as categories.
    numbers = rows[:, [len(np.unique(own[~np.isnan(own)])) > 2 for own in rows.T]]
    faults = [*faults_of_table(rows, model.n_components)]
    if numbers.size:
        faults += faults_of_gaussians(numbers, model.covariance_type)
    check(model, faults, x)


@given(
    tables(),
    st.sampled_from(["gaussian", "poisson", "binomial"]),
    options(prior=PRIORS, noise=RARELY),
    RARELY,
)
def test_regressions(x, family, chosen, weighed):
    kind = {"gaussian": "groups", "poisson": "counts", "binomial": "flags"}[family]
    y = COLUMNS[kind](np.random.default_rng(0), len(x)).astype(float)
    model, x = lt.RegressionMixture(family=family, **chosen), np.nan_to_num(x)
    rows = counted(x, weighed)
    faults = [
        *faults_of_table(rows, model.n_components),
        *faults_of_regression(rows, counted(y, weighed)),
    ]
    check(model, faults, x, y, weighed=weighed)


@given(
    tables(),
    st.sampled_from([lt.FactorAnalysis, lt.PPCA]),
    options(rotation=st.sampled_from([None, "varimax", "promax"])),
    RARELY,
)
def test_factors(x, kind, chosen, weighed):
    rows, k = counted(x, weighed), chosen["n_components"]
    faults = [*faults_of_table(rows, k), *faults_of_factors(rows, k, kind is lt.PPCA)]
    check(kind(**chosen), faults, x, weighed=weighed)


@given(
    tables(),
    options(
        beta_loss=st.sampled_from([2, 1, 0]),
        alpha_W=st.sampled_from([0, 0, 0.1]),
        algorithm=st.sampled_from(["auto", "em"]),
    ),
)
def test_nmf(x, chosen):
    x = np.abs(x)
    check(lt.NMF(**chosen), list(faults_of_nmf(x, chosen["beta_loss"])), x)


def use(model, rows, sides):
    assert model.summary()
    assert model.score_samples(rows, **sides).shape == (rows.height,)
    model.partial_fit(rows, **sides)


@cache
def archive_of(case, folder):
    estimator, columns, sides = CASES[case]
    model = clone(estimator).fit(rows := survey()[columns].gather_every(20), **sides)
    model.save(path := folder / f"{case}.latentia")
    # Unaltered, it must do all that an altered one may refuse.
    use(lt.load(path), rows, sides)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}, rows, sides


def places(value, path=()):
    yield path
    pairs = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, own in pairs:
        yield from places(own, (*path, key))


def altered(members, data):
    """With sound checksums, so that it is the loader that must notice."""
    if data.draw(st.booleans()):
        array = np.load(
            io.BytesIO(members[name := data.draw(st.sampled_from(sorted(members)[:-1]))])
        )
        changes = [
            array.ravel()[:1],
            array[None],
            array * -1,
            array * 0,
            array * np.nan,
            array > 0,
            array * 1e6,
        ]
        np.save(stream := io.BytesIO(), changes[data.draw(st.integers(0, 6))])
        return members | {name: stream.getvalue()}
    document = holder = json.loads(members["model.json"])
    *path, last = data.draw(st.sampled_from(list(places(document))[1:]))
    for key in path:
        holder = holder[key]
    holder[last] = data.draw(
        st.sampled_from([None, -1, 0, 7, 10**12, 0.5, "x", [], {}, True, {"$array": "0.npy"}])
    )
    return members | {"model.json": json.dumps(document).encode()}


@settings(max_examples=300)
@given(
    st.sampled_from(["missing", "mixed", "regression", "factors", "chain", "covariates"]), st.data()
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_altered_model_is_refused_or_usable(tmp_path_factory, case, data):
    members, rows, sides = archive_of(case, folder := tmp_path_factory.getbasetemp())
    with zipfile.ZipFile(path := folder / "altered", "w") as archive:
        for name, content in altered(members, data).items():
            archive.writestr(name, content)
    with suppress(lt.InputError):
        use(lt.load(path), rows, sides)
