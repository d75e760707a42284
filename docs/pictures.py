"""Draw the manual's pictures: `python docs/pictures.py` for all, or name some, as in `em nmf`."""

import io
import runpy
import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from PIL import Image
from scipy.special import expit
from sklearn.datasets import load_digits, load_wine

import latentia as lt
from latentia.core.plotting import COLOURS

DOCS = Path(__file__).resolve().parent
data = lt.datasets


def examples(page):
    """The names that a page's examples define."""
    return runpy.run_path(str(DOCS.parent / "tests" / "examples.py"))["run_page"](DOCS / page)[0]


def canvas(**labels):
    figure, axes = pyplot.subplots(figsize=(7.5, 4), layout="constrained", subplot_kw=labels)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def em():
    """Only one mean is free, so that each bound is a curve and each M-step reaches its top."""
    heights = data.heights()["height_cm"].to_numpy()
    known = {"weights": [0.5, 0.5], "covariances": [[[36.0]], [[36.0]]]}
    fixed = known | {"means": [[163], [np.nan]]}

    def at(mean):
        return lt.GaussianMixture.from_params(means=[[163], [mean]], **known)

    def after(n_steps):
        plain = {"algorithm": "em", "n_init": 1, "tol": 0, "max_iter": n_steps}
        model = lt.GaussianMixture(2, fixed=fixed, means_init=[[163], [164]], **plain)
        return model.fit(heights).means_[1, 0]

    figure, axes = canvas(xlabel="θ, the second component's mean (cm)", ylabel="log-likelihood")
    grid, path = np.linspace(162, 184, 89), [164, *map(after, (1, 2, 3))]
    models = list(map(at, grid))
    axes.plot(grid, [m.score_samples(heights).sum() for m in models], "k", lw=2, label="ℓ(θ)")
    for i, colour in enumerate(COLOURS[:3]):
        old, new = path[i : i + 2]
        bound = [lt.decompose(model, at(old), heights).elbo for model in models]
        start, end = (lt.decompose(at(mean), at(old), heights) for mean in (old, new))
        axes.plot(grid, bound, color=colour, label=f"bound {i + 1}")
        axes.plot(old, start.elbo, "o", color=colour, zorder=3)
        axes.plot([new, new], [end.elbo, end.log_likelihood], ":^", color=colour, markevery=[0])
    axes.set(xlim=(162, 184), xticks=range(164, 184, 4), ylim=(-4200, -3320))
    figure.legend(frameon=False, loc="outside right center")
    return figure


def own_model():
    page = examples("your-own-model.md")
    figure, axes = canvas(xlabel="iteration", ylabel="distance from the maximum log-likelihood")
    top = lt.fit(page.Lifetimes(), page.study, tol=1e-9).log_likelihood
    for algorithm, colour in zip(("em", "auto"), COLOURS, strict=False):
        fit = lt.fit(page.Lifetimes(), page.study, algorithm=algorithm)
        axes.semilogy(top - fit.history, ".-", color=colour, label=f'algorithm="{algorithm}"')
    axes.locator_params("x", integer=True)
    axes.legend(frameon=False)
    return figure


def gallery():
    params, ability = examples("gallery.md").items.params, np.linspace(-6, 3, 91)
    figure, axes = canvas(xlabel="ability z", ylabel="probability of a correct answer", ylim=(0, 1))
    for i, (ease, slope) in enumerate(zip(params["ease"], params["slope"], strict=True)):
        axes.plot(ability, expit(ease + slope * ability), color=COLOURS[i], label=f"item {i + 1}")
    axes.legend(frameon=False, loc="lower right")
    return figure


def families():
    birds = data.penguins().select("island", "flipper_length_mm", "body_mass_g")
    return lt.Mixture(2, families={"body_mass_g": "gamma"}).fit(birds).plot()


def regressions():
    birds = data.penguins().drop_nulls()
    return lt.RegressionMixture(2).fit(birds["bill_length_mm"], birds["bill_depth_mm"]).plot()


def subjects():
    rows = data.life_expectancy()
    model = lt.RegressionMixture(3, degree={"year": 2}, random=["intercept", "year"])
    return model.fit(rows["year", "country"], rows["life_expectancy"], subjects="country").plot()


def hidden_markov():
    geyser = data.faithful()
    return lt.HiddenMarkovModel(2).fit(geyser).plot(geyser[:60])


def switching():
    rows = data.economy()
    return lt.SwitchingRegression(2, lags=1).fit(None, rows["growth"], time=rows["quarter"]).plot()


def state_space():
    inflation = data.economy().select("quarter", "inflation")
    return lt.StateSpaceModel(dynamics="random_walk").fit(inflation).plot()


def fan():
    growth = data.economy().select("quarter", "growth")
    return lt.HiddenMarkovModel(2).fit(growth).forecast(growth, n_steps=12).plot()


def factors():
    wine = load_wine()
    wines = dict(zip(wine.feature_names, wine.data.T, strict=True))
    return lt.FactorAnalysis(3, rotation="varimax").fit(wines).plot()


PICTURES = {
    "heights": lambda: lt.GaussianMixture(2).fit(data.heights()["height_cm"]).plot(),
    "gaussian-mixtures": lambda: lt.GaussianMixture(2).fit(data.faithful()).plot(),
    "variational": lambda: lt.BayesianGaussianMixture(5).fit(data.faithful()).plot(),
    "families": families,
    "voters": lambda: lt.Mixture(3, "categorical").fit(data.voters().drop("age", "vote")).plot(),
    "regressions": regressions,
    "subjects": subjects,
    "hidden-markov-models": hidden_markov,
    "switching": switching,
    "state-space": state_space,
    "fan": fan,
    "factors": factors,
    "nmf": lambda: lt.NMF(10).fit(load_digits().data).plot(image_shape=(8, 8)),
    "your-own-model": own_model,
    "gallery": gallery,
    "em": em,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PICTURES:
        figure, png = PICTURES[name](), io.BytesIO()
        figure.savefig(png, dpi=100)
        pyplot.close(figure)
        image = Image.open(png).convert("RGB")
        if png.tell() > 65_000:
            image = image.quantize(256, Image.Quantize.MAXCOVERAGE)
        image.save(DOCS / f"{name}.png", optimize=True)
