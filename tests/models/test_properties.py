"""What holds for every newer model, whatever its units, its rows' order and its start."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from option_cases import CASES, N_UNITS, ROWS, Compiled, OnDevice, Own, plain, table

import latentia as lt

# Each fit on JAX is compiled, and its own tests compare it with NumPy's.
QUICK = {
    name: case
    for name, case in CASES.items()
    if not (isinstance(case, OnDevice) or case.kind is Compiled)
}
ESTIMATORS = {name: case for name, case in QUICK.items() if not isinstance(case, Own)}
WITHOUT_UNITS = {"visits", "catch", "first", "second"}

few = settings(max_examples=4)
seeds = st.integers(1, 2**32 - 1)
powers = st.sampled_from([-7, 6, -2, 3])


def height(case, model):
    return case.result(model).history[-1]


@pytest.mark.parametrize("case", ESTIMATORS.values(), ids=list(ESTIMATORS))
@few
@given(powers, powers, st.sampled_from([1000, -40, 0]))
def test_units_change_each_score_only_by_the_jacobian(case, power, of_sides, origin):
    measured = [name for name in case.modelled if name not in WITHOUT_UNITS]
    moved = {name: (ROWS[name] + origin) * 10.0**of_sides for name in ("x", "age")}
    moved |= {name: (ROWS[name] + origin) * 10.0**power for name in measured}
    rows = ROWS.assign(**moved, share=ROWS.share * 10.0**of_sides * np.pi)
    is_modelled = ROWS.step >= case.settings.get("lags", 0)
    jacobian = is_modelled * len(measured) * power * np.log(10)
    found = case.scores(case.fit_rows(rows), case.given(rows))
    assert_allclose(found + jacobian, case.scores(plain(case), case.given(ROWS)), atol=5e-3)


@pytest.mark.parametrize("case", QUICK.values(), ids=list(QUICK))
@few
@given(seeds)
def test_the_order_of_rows_subjects_and_sequences_does_not_matter(case, seed):
    rng = np.random.default_rng(seed)
    rows = ROWS.assign(id=rng.permutation(N_UNITS)[ROWS.id])
    keeps_steps = "sequences" in case.sides and "time" not in case.sides
    rows = (
        rows.sort_values(["id", "step"]) if keeps_steps else rows.sample(frac=1, random_state=rng)
    )
    model = case.fit_rows(rows)
    assert height(case, model) == pytest.approx(height(case, plain(case)), abs=1e-3)
    expected = case.scores(plain(case), case.given(ROWS))[rows.index]
    assert_allclose(case.scores(model, case.given(rows)), expected, atol=5e-3)


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
@pytest.mark.parametrize("case", QUICK.values(), ids=list(QUICK))
@few
@given(seeds, st.sampled_from([3, 2]), st.sampled_from([0.1, 0]), st.booleans())
def test_plain_em_never_falls_and_probabilities_add_up_to_one(case, seed, k, gaps, has_prior):
    rows, rng = table(seed), np.random.default_rng(seed)
    for name in case.modelled:
        rows[name] = rows[name].mask(rng.random(len(rows)) < gaps)
    chosen = {"algorithm": "em", "n_init": 1, "tol": 0, "max_iter": 6, "random_state": seed}
    if not isinstance(case, Own):
        chosen["n_components"] = k
        chosen |= {"prior": "default"} if has_prior and "prior" in case.new().get_params() else {}
    model = case.fit_rows(rows, chosen)
    history = case.result(model).history
    assert len(history) > 1
    assert (np.diff(history) > -1e-9 * abs(history[-1])).all()
    if case.kind is lt.StateSpaceModel:  # whose state is continuous
        return
    found = [case.probabilities(model, case.given(rows))]
    if "sequences" in case.sides:
        found += [
            model.filter(case.given(rows), case.sides.get("y")),
            model.startprob_,
            model.transmat_,
        ]
    found += [getattr(model, name) for name in ("weights_", "mix_weights_") if hasattr(model, name)]
    for probabilities in found:
        assert probabilities.min() >= 0
        assert_allclose(probabilities.sum(axis=-1), 1)
