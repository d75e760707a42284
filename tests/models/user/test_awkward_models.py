"""Correct models, written in the ways that people really write them."""

import math

import numpy as np
import pytest
from examples import guide

import latentia as lt

STEPS = np.arange(100.0)
Y = 0.05 * STEPS + np.random.default_rng(0).normal(size=100)


class Line(lt.JointModel):
    latent = lt.Discrete(1)

    def initialize(self, data, rng):
        return {"a": data[1].mean(), "b": 0.0}

    def log_joint(self, params, data, z):
        return -((data[1] - params["a"] - params["b"] * data[0]) ** 2) / 2


class Censored(lt.Model):
    """Exponential lifetimes, nine in ten of them censored. The maximum is at 10."""

    def initialize(self, data, rng):
        return {"mean": np.array([rng.choice([0.0, 2.0, 3.0])])}

    def e_step(self, params, data):
        mean = params["mean"][0]
        return {"total": 100 + 90 * mean}, -10 * math.log(mean) - 100 / mean

    def m_step(self, statistics, params):
        params["mean"][0] = statistics["total"] / 100
        return params


@pytest.mark.parametrize("algorithm", ["auto", "em"])
@pytest.mark.parametrize("origin", [0, 2010, 2_460_000])
def test_a_covariate_far_from_zero(origin, algorithm):
    fit = lt.fit(Line(), (origin + STEPS, Y), algorithm=algorithm)
    assert fit.params["b"] == pytest.approx(np.polyfit(STEPS, Y, 1)[0], abs=1e-4)
    found = fit.uncertainty()
    assert found.errors["b"] == pytest.approx(0.1 / STEPS.std(), rel=1e-2)
    assert found.notes() == []


def test_a_covariate_that_is_constant_is_not_identified():
    fit = lt.fit(Line(), (np.full(100, 3.0), Y))
    assert fit.params["a"] + 3 * fit.params["b"] == pytest.approx(Y.mean(), abs=1e-3)
    assert fit.uncertainty().flags == {"a": "not identified", "b": "not identified"}


def test_an_update_in_place_and_a_start_that_raises():
    fit = lt.fit(Censored(), None, keep_path=True)
    assert fit.params["mean"] == pytest.approx(10, abs=0.02)
    assert [Censored().e_step(params, None)[1] for params in fit.path] == fit.history.tolist()


def test_an_m_step_with_a_cap_of_its_own():
    class Capped(Censored):
        def m_step(self, statistics, params):
            return {"mean": [min(statistics["total"] / 100, 5.0)]}

    class WithQ(Capped):
        def q(self, params, statistics):
            return -100 * np.log(params["mean"][0]) - statistics["total"] / params["mean"][0]

    for model in Capped(), WithQ():
        assert lt.fit(model, None, {"mean": [2.0]}).params["mean"] == 5


def test_an_empty_category_does_not_freeze_the_other_parameters():
    class Partial(lt.Model):
        constraints = {"shares": lt.simplex, "rate": lt.positive}

        def e_step(self, params, z):
            height = np.log(params["shares"][z]).sum() + 8 * np.log(params["rate"])
            return {"counts": np.bincount(z, minlength=3)}, height - 2 * params["rate"]

        def m_step(self, statistics, params):
            return {"shares": statistics["counts"] / 3}

        def q(self, params, statistics):
            height = statistics["counts"] @ np.log(params["shares"]) + 8 * np.log(params["rate"])
            return height - 2 * params["rate"]

    fit = lt.fit(Partial(), np.array([0, 0, 1]), {"shares": [1 / 3] * 3, "rate": 1.0})
    assert fit.params["rate"] == pytest.approx(4, abs=1e-3)


class Mean(lt.Model):
    def __init__(self, summarise, rowwise):
        self.summarise, self.rowwise = summarise, rowwise

    def e_step(self, params, data):
        return {"s": self.summarise(data)}, -((data["x"] - params["m"]) ** 2).sum() / 2

    def m_step(self, statistics, params):
        s = statistics["s"]
        return {"m": s["x"].mean() if isinstance(s, dict) else s[0] / s[1]}


def test_statistics_that_are_lists_rows_or_the_data_itself():
    data, start = {"x": np.linspace(0, 1, 40_000)}, {"m": 0.0}
    as_list = Mean(lambda d: [d["x"].sum(), len(d["x"])], rowwise=True)
    assert lt.fit(as_list, data, start).params["m"] == pytest.approx(0.5)
    with pytest.raises(lt.ModelError, match="does not add over rows"):
        lt.fit(Mean(lambda d: d["x"], rowwise=True), data, start)
    assert lt.check_model(Mean(lambda d: d, rowwise=False), data, start) is None


def test_a_wrong_m_step_is_refused_with_a_continuous_z_too():
    class Wrong(guide().PoissonLognormal):
        def m_step(self, statistics, params):
            return {"mu": 9.0, "sigma": 1.0}

    with pytest.raises(lt.ModelError, match="lowered"):
        lt.fit(Wrong(), guide().counts[:200])
