"""A list of sequences in place of `lengths`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import latentia as lt

LENGTHS = [100, 150, 22]
X = lt.datasets.faithful().to_numpy()
RUNS = np.split(X, np.cumsum(LENGTHS)[:-1])


@pytest.mark.parametrize(
    ("runs", "rows"),
    [
        (RUNS, X),
        ([run[:, 0].tolist() for run in RUNS], X[:, 0]),
        ([np.where(run[:, 0] > 3, "long", "short") for run in RUNS], X[:, 0] > 3),
        ([pd.DataFrame(run, columns=["a", "b"]) for run in RUNS], X),
    ],
)
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_it_is_the_same_as_lengths(runs, rows):
    model = lt.HiddenMarkovModel(2).fit(runs)
    expected = lt.HiddenMarkovModel(2).fit(rows, lengths=LENGTHS)
    assert_allclose(model.log_likelihood_, expected.log_likelihood_)
    assert_allclose(model.score_samples(runs).sum(), expected.log_likelihood_)
    assert len(model.forecast(runs).probabilities) == len(LENGTHS)


@pytest.mark.parametrize(
    ("rows", "lengths", "message"),
    [
        (X, [100, 0, 172], r"lengths\[1\] is 0"),
        (X, [100, 100], "add up to 200"),
        ([X, X[:0]], None, r"X\[1\] has no steps"),
        ([X, X[:, :1]], None, "first sequence"),
        (RUNS, LENGTHS, "needs no lengths"),
    ],
)
def test_a_mistake_is_named(rows, lengths, message):
    with pytest.raises(lt.InputError, match=message):
        lt.HiddenMarkovModel(2).fit(rows, lengths=lengths)
