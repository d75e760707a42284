"""The pictures that explain EM."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentia.core.plotting import COLOURS
from latentia.data.inputs import Inputs
from latentia.explain.lesson import Lesson
from latentia.models.mixture.panels import draw_curves

NAMES = {"em": "plain EM", "auto": "accelerated EM", "gradient": "gradient ascent (BFGS)"}
ORDINALS = ("first", "second", "third")


def _canvas(height: float = 3.8, n_rows: int = 1, n_columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((6.4, height), layout="constrained")
    figure.subplots(n_rows, n_columns, sharex=True, sharey=True)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.ticklabel_format(useOffset=False)
    return figure, figure.axes


def iterations(lesson: Lesson) -> Figure:
    run, (figure, panels) = lesson.runs["em"], _canvas(5.4, 3, 2)
    wanted = np.unique(np.r_[0, np.geomspace(1, run.n_iter, 5).round()].astype(int))
    for axes, step in zip(panels, wanted, strict=False):
        draw_curves(
            axes, replace(lesson.best.structure, params=run.path[step]), Inputs(lesson.table)
        )
        axes.set(xlabel="", ylabel="")
        name = f"iteration {step:,}" if step else "the start"
        axes.set_title(f"{name}: ℓ = {run.history[step]:,.2f}", fontsize=10)
        axes.set_yticks([])
    for axes in panels[len(wanted) :]:
        axes.set_visible(False)
    figure.supxlabel(lesson.table.label(0), parse_math=False, fontsize=10)
    return figure


def bounds(lesson: Lesson) -> Figure:
    cut, (figure, (axes,)) = lesson.slice, _canvas()
    axes.plot(cut.means, cut.log_likelihoods, color="black", linewidth=2, label="log-likelihood ℓ")
    places = [visit.params["means"][-1, 0] for visit in cut.visits]
    for i, curve in enumerate(cut.bounds):
        peak = np.interp(places[i + 1], cut.means, curve)
        next_height = cut.visits[i + 1].log_likelihood
        axes.plot(cut.means, curve, color=COLOURS[i], label=f"{ORDINALS[i]} bound")
        axes.plot(places[i], cut.visits[i].log_likelihood, "o", color=COLOURS[i], zorder=3)
        axes.plot([places[i + 1]] * 2, [peak, next_height], ":^", color=COLOURS[i], markevery=[0])
    low, high = cut.log_likelihoods.min(), cut.log_likelihoods.max()
    axes.set(ylim=(low, high + 0.06 * (high - low)), ylabel="nats")
    axes.set_xlabel(f"the last group's mean of {lesson.table.label(0)}", parse_math=False)
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure


def staircase(lesson: Lesson) -> Figure:
    figure, (axes,) = _canvas()
    stairs = lesson.stairs[2:] if len(lesson.stairs) > 4 else lesson.stairs
    skipped = len(lesson.stairs) - len(stairs)
    elbos, tops = np.array([(stair.elbo, stair.log_likelihood) for stair in stairs]).T
    base, places = elbos[0] - 0.15 * (tops[-1] - elbos[0]) - 1e-6, np.arange(len(stairs))
    axes.bar(places, elbos - base, bottom=base, color=COLOURS[5], label="ELBO")
    axes.bar(places, tops - elbos, bottom=elbos, color=COLOURS[1], label="KL")
    axes.step(places, tops, "k", where="mid", label="log-likelihood ℓ")
    axes.set_xticks(places, [f"{'EM'[i % 2]}{(i + skipped) // 2 + 1}" for i in places])
    axes.set(
        xlabel="after each half-step",
        ylabel="nats",
        ylim=(base, tops[-1] + 0.05 * (tops[-1] - base)),
    )
    axes.legend(frameon=False, loc="upper left")
    return figure


def paths(lesson: Lesson) -> Figure:
    figure, (axes,) = _canvas()
    for colour, (name, run) in zip(COLOURS, lesson.runs.items(), strict=False):
        shares, means = np.array([(p["weights"][0], p["means"][0, 0]) for p in run.path]).T
        label = f"{NAMES[name]}: {run.n_passes:,.0f} passes"
        axes.plot(shares, means, ".-", color=colour, linewidth=1, markersize=4, label=label)
    start, top = lesson.runs["em"].path[0], lesson.best.result.params
    for params, marker, name in (start, "ks", "start"), (top, "k*", "best maximum"):
        axes.plot(params["weights"][0], params["means"][0, 0], marker, markersize=9, label=name)
    axes.set_xlabel("the first group's share")
    axes.set_ylabel(f"its mean of {lesson.table.label(0)}", parse_math=False)
    axes.legend(frameon=False)
    return figure


def shortfalls(lesson: Lesson) -> Figure:
    figure, (axes,) = _canvas(3.2)
    top = max(fit.log_likelihood for fit in (*lesson.runs.values(), lesson.best.result))
    for colour, (name, run) in zip(COLOURS, lesson.runs.items(), strict=False):
        axes.semilogy(np.maximum(top - run.history, 1e-4), color=colour, label=NAMES[name])
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set(xlabel="iteration", ylabel="nats below the maximum", xlim=(0, None))
    axes.legend(frameon=False, loc="lower left")
    return figure


def naive_step(lesson: Lesson) -> Figure:
    step, (figure, (axes,)) = lesson.naive, _canvas(3.2)
    shares, variances = np.array([step.before, step.after, step.by_em, (0, 0), (1, 0)]).T
    pad_x, pad_y = 0.1 * np.ptp(shares), 0.2 * np.ptp(variances)
    axes.set_facecolor("0.88")
    axes.fill_between([0, 1], 0, variances.max() + pad_y, color="white", ec="0.4", label="valid")
    for end, colour, name in (step.by_em, COLOURS[0], "EM"), (step.after, COLOURS[1], "naive step"):
        axes.annotate(
            "", end, step.before, arrowprops={"arrowstyle": "->", "color": colour, "lw": 2}
        )
        axes.plot(*end, "o", color=colour, label=name)
    axes.plot(*step.before, "ks", label="start")
    axes.set_xlim(shares.min() - pad_x, shares.max() + pad_x)
    axes.set_ylim(variances.min() - pad_y, variances.max() + pad_y)
    axes.set(xlabel=f"the share of group {step.component}", ylabel="its variance")
    figure.legend(frameon=False, loc="outside upper center", ncols=4)
    return figure
