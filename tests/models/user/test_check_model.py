"""Each common mistake is traced to its step."""

import numpy as np
import pytest
from examples import guide
from scipy.stats import norm
from support import groups

import latentia as lt

X = groups([150, 100], [0, 3], [1.0, 1.5])[0].ravel()


class Right(lt.Model):
    constraints = {"share": lt.simplex, "variance": lt.positive}

    def initialize(self, x, rng):
        return {"share": np.array([0.5, 0.5]), "mean": np.array([-1.0, 2]), "variance": np.ones(2)}

    def e_step(self, params, x):
        joint = params["share"] * norm.pdf(x[:, None], params["mean"], params["variance"] ** 0.5)
        r = joint / joint.sum(axis=1, keepdims=True)
        return {"n": r.sum(axis=0), "sum": x @ r, "squares": x**2 @ r}, np.log(joint.sum(1)).sum()

    def m_step(self, s, params):
        mean = s["sum"] / s["n"]
        return {
            "share": s["n"] / s["n"].sum(),
            "mean": mean,
            "variance": s["squares"] / s["n"] - mean**2,
        }

    def q(self, params, s):
        scatter = s["squares"] - 2 * params["mean"] * s["sum"] + s["n"] * params["mean"] ** 2
        per_row = np.log(params["share"]) - np.log(params["variance"]) / 2
        return (s["n"] * per_row - scatter / (2 * params["variance"])).sum()


def spoil(step, change, has_q=True):
    def spoiled(self, *arguments):
        return change(getattr(Right, step)(self, *arguments), *arguments)

    return type("Wrong", (Right,), {step: spoiled} | ({} if has_q else {"q": lt.Model.q}))()


MISTAKES = {
    "shares that are counts": (
        spoil("m_step", lambda p, s, _: p | {"share": s["n"]}),
        "m_step.*'share'.*simplex",
    ),
    "a negative start": (
        spoil("initialize", lambda p, *_: p | {"variance": -np.ones(2)}),
        "initialize.*positive",
    ),
    "a shifted mean": (
        spoil("m_step", lambda p, *_: p | {"mean": p["mean"] + 4}),
        "m_step does not raise Q",
    ),
    "the same, with no q": (
        spoil("m_step", lambda p, *_: p | {"mean": p["mean"] + 4}, False),
        "m_step lowers",
    ),
    "a deviation for a variance": (
        spoil("m_step", lambda p, *_: p | {"variance": p["variance"] ** 0.5}, False),
        "m_step",
    ),
    "a slightly wrong divisor": (
        spoil("m_step", lambda p, *_: p | {"variance": p["variance"] * 0.97}, False),
        "m_step",
    ),
    "an E-step that changes its input": (
        spoil("e_step", lambda r, p, x: p["mean"].fill(0) or r),
        "e_step changes",
    ),
    "a misspelt name": (
        spoil("m_step", lambda p, *_: p | {"means": p["mean"]}),
        "m_step gives 'means'",
    ),
    "means for sums": (
        spoil("e_step", lambda r, _, x: ({n: v / len(x) for n, v in r[0].items()}, r[1]), False),
        "e_step's statistic 'n' does not add",
    ),
    "a mean log-likelihood": (
        spoil("e_step", lambda r, _, x: (r[0], r[1] / len(x))),
        "e_step's log-likelihood does not add",
    ),
    "results swapped": (spoil("e_step", lambda r, *_: r[::-1]), "e_step must return"),
    "a term left out of q": (
        spoil("q", lambda v, p, s: v - s["n"] @ np.log(p["share"])),
        "q and e_step disagree about 'share'",
    ),
    "a term left out of ℓ": (
        spoil("e_step", lambda r, p, x: (r[0], r[1] + len(x) * np.log(p["variance"][0]))),
        "q and e_step disagree about 'variance'",
    ),
}


@pytest.mark.parametrize(("model", "message"), MISTAKES.values(), ids=MISTAKES)
def test_mistakes(model, message):
    with pytest.raises(lt.ModelError, match=message):
        lt.check_model(model, X)


def test_right_models_pass():
    page = guide()
    for model, data in [
        (Right(), X),
        (spoil("m_step", lambda p, *_: {"mean": p["mean"]}), X),
        (spoil("m_step", lambda p, *_: p, has_q=False), X),
        (page.BloodGroups(), page.people),
        (page.Lifetimes(), page.study),
        (page.Heights(), page.heights),
        (page.PoissonLognormal(), page.counts),
    ]:
        assert lt.check_model(model, data) is None


@pytest.mark.parametrize(
    "settings", [{}, {"algorithm": "em"}, {"algorithm": "em", "tol": 0, "max_iter": 5}]
)
@pytest.mark.parametrize("name", ["a shifted mean", "the same, with no q"])
def test_a_fit_refuses_a_step_that_lowers_the_likelihood(name, settings):
    with pytest.raises(lt.ModelError, match="m_step lowered the log-likelihood"):
        lt.fit(MISTAKES[name][0], X, **settings)


def test_a_gradient_fit_refuses_a_wrong_q():
    with pytest.raises(lt.ModelError, match="gradient"):
        lt.fit(spoil("q", lambda value, *_: -value), X, algorithm="gradient")


def test_what_is_missing_is_named():
    with pytest.raises(lt.ModelError, match="needs an e_step"):
        lt.fit(lt.Model(), X)
    with pytest.raises(lt.InputError, match="instance"):
        lt.fit(Right, X)
    with pytest.raises(lt.ModelError, match="leaves out 'share'"):
        lt.fit(spoil("m_step", lambda p, *_: {"mean": p["mean"]}, has_q=False), X)
    with pytest.raises(lt.ModelError, match="not finite after iteration 1"):
        lt.fit(spoil("m_step", lambda p, *_: p | {"mean": p["mean"] * np.nan}), X)
