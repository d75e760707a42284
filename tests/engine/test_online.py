"""Incremental EM reaches the maximum."""

import numpy as np
import pytest
from sklearn.base import clone
from support import groups, start_for
from tables import CASES, START, JointPair, Pair, survey

import latentia as lt


@pytest.mark.parametrize("case", CASES)
def test_incremental_em_reaches_the_maximum(case):
    estimator, columns, sides = CASES[case]
    best = clone(estimator).fit(frame := survey()[columns], **sides)
    online = clone(estimator).set_params(algorithm="online").fit(frame, **sides)
    assert online.converged_
    assert online.log_likelihood_ == pytest.approx(best.log_likelihood_, abs=0.01)
    assert np.diff(online.result_.history).min() > -1e-6


@pytest.mark.usefixtures("in_miniature")
@pytest.mark.parametrize("scanned", [False, True])
def test_it_takes_fewer_passes_than_plain_em(scanned):
    x = groups([12_000, 8000], [[0, 0], [2, 1]])[0]
    plain, online = (
        lt.GaussianMixture(2, algorithm=name, **start_for(x, 2)).fit(lt.scan(x) if scanned else x)
        for name in ("em", "online")
    )
    assert online.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=2e-3)
    assert online.result_.n_passes < 0.8 * plain.result_.n_passes


def test_a_users_model_must_have_statistics_that_add():
    x = survey()["a"].to_numpy()
    online, plain = (lt.fit(Pair(), x, START, name) for name in ("online", "em"))
    assert online.log_likelihood == pytest.approx(plain.log_likelihood, abs=2e-3)
    assert online.n_iter < plain.n_iter / 5
    with pytest.raises(lt.InputError, match="rowwise"):
        lt.fit(JointPair(), x, START, "online")
