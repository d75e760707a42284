"""The bootstrap test of one more component."""

import numpy as np
import pytest
from cases import Task
from support import groups

import latentia as lt


def test_the_ratio_test_finds_a_second_group_and_keeps_its_level():
    two = groups([120, 80], [0, 3.5])[0]
    assert lt.bootstrap_test(lt.GaussianMixture(1), two, n_resamples=39).p_value == 1 / 40
    nulls = [
        (lt.GaussianMixture(1, random_state=s), groups([100], [0], seed=99 + s)[0])
        for s in range(24)
    ]
    p = [lt.bootstrap_test(model, x, n_resamples=19).p_value for model, x in nulls]
    assert 0.35 < np.mean(p) < 0.7


@pytest.mark.parametrize("name", ["mixed", "censored", "multinomial", "binomial regression"])
def test_the_ratio_test_draws_from_any_model(name):
    task = Task(name, ["missing", "weights"], n=150)
    found = lt.bootstrap_test(task.estimator(1), *task.data, n_resamples=9, **task.sides)
    assert found.statistic > 3 * found.resampled.max() > 0


def test_two_responses_are_both_drawn_under_the_null():
    y = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([0, 6, 0, 6], 50)[:, None]
    found = lt.bootstrap_test(lt.SwitchingRegression(1, n_init=1), None, y, n_resamples=3)
    assert found.resampled.max() < 40 < found.statistic
