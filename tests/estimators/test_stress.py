"""Whatever the table and the options, a fit is a valid finite model or an `InputError`."""

import io
import json
import zipfile
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from tables import CASES, survey

import latentia as lt
from latentia.families.structures import COVARIANCE_TYPES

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
    st.sampled_from(list(COVARIANCE_TYPES)),
    st.sampled_from([None, None, "default"]),
)
RARELY = st.sampled_from([False, False, False, True])


def check(model, x, *more, weighed=False):
    weights = np.arange(len(x)) % 3 if weighed else None
    try:
        model.fit(x, *more, **{"sample_weight": weights} if weighed else {})
    except lt.InputError:
        return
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
        with suppress(lt.InputError):
            assert np.isfinite(model.partial_fit(x, *more).log_likelihood_)


@given(tables(), options(covariance_type=STRUCTURES, prior=PRIORS, noise=RARELY), RARELY)
@example(
    np.array([[0, 2.974682092666626], [0, 2.622499465942383], [0, 3.381150484085083]]),
    {"n_components": 3, "covariance_type": "VVE", "n_init": 3, "prior": "default"},
    False,
)
def test_gaussian_mixtures(x, chosen, weighed):
    check(lt.GaussianMixture(**chosen), x, weighed=weighed)


@given(
    st.data(),
    st.sampled_from(list(SUITED)),
    options(prior=PRIORS, noise=RARELY, zero_inflated=RARELY),
    RARELY,
)
def test_families(data, family, chosen, weighed):
    x = data.draw(tables([SUITED[family]], scaled=SUITED[family] in CONTINUOUS))
    check(lt.Mixture(families=family, **chosen), x, weighed=weighed)


@given(tables(), options(covariance_type=STRUCTURES, prior=PRIORS))
def test_chains(x, chosen):
    check(lt.HiddenMarkovModel(**chosen), x)


@given(
    tables(),
    st.sampled_from(["gaussian", "poisson", "binomial"]),
    options(prior=PRIORS, noise=RARELY),
    RARELY,
)
def test_regressions(x, family, chosen, weighed):
    kind = {"gaussian": "groups", "poisson": "counts", "binomial": "flags"}[family]
    y = COLUMNS[kind](np.random.default_rng(0), len(x)).astype(float)
    check(lt.RegressionMixture(family=family, **chosen), np.nan_to_num(x), y, weighed=weighed)


@given(
    tables(),
    st.sampled_from([lt.FactorAnalysis, lt.PPCA]),
    options(rotation=st.sampled_from([None, "varimax", "promax"])),
    RARELY,
)
def test_factors(x, kind, chosen, weighed):
    check(kind(**chosen), x, weighed=weighed)


@given(
    tables(),
    options(
        beta_loss=st.sampled_from([2, 1, 0]),
        alpha_W=st.sampled_from([0, 0, 0.1]),
        algorithm=st.sampled_from(["auto", "em"]),
    ),
)
def test_nmf(x, chosen):
    check(lt.NMF(**chosen), np.abs(x))


@cache
def archive_of(case, folder):
    estimator, columns, sides = CASES[case]
    model = clone(estimator).fit(rows := survey()[columns].gather_every(20), **sides)
    model.save(path := folder / f"{case}.latentia")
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
        model = lt.load(path)
        assert model.summary()
        assert model.score_samples(rows, **sides).shape == (rows.height,)
        model.partial_fit(rows, **sides)
