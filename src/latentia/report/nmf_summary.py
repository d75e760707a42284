"""A factorisation as plain text."""

import math

import numpy as np

from latentia.core import text
from latentia.core.tree import Array
from latentia.fitting.nmf import NMFFit
from latentia.fitting.nmf_recipe import LOSSES

N_LARGEST = 6


def title(fit: NMFFit) -> str:
    names = {beta: name.title() for name, beta in LOSSES.items()} | {2.0: "squared"}
    loss = names.get(fit.recipe.beta, f"β = {fit.recipe.beta:g}")
    return f"NMF: {text.count(len(fit.parts), 'part')}, {loss} loss"


def largest(part: Array, count: int) -> list[int]:
    return [j for j in np.argsort(-part, kind="stable")[:count].tolist() if part[j] > 0]


def summarise_nmf(fit: NMFFit) -> text.Summary:
    grid, result = [["part", "share, %", "largest columns"]], fit.result
    for k, (part, share) in enumerate(zip(fit.parts, fit.shares, strict=True)):
        names = (str(fit.keys[j])[:20] for j in largest(part, N_LARGEST))
        grid.append([str(k), f"{100 * share:.1f}", ", ".join(names)])
    likelihood = f", log-likelihood {result.log_likelihood:.4f}" * math.isfinite(
        result.log_likelihood
    )
    notes = [f"Loss {fit.loss:.6g}{likelihood}, {text.count(fit.n_parameters, 'parameter')}."]
    notes += [f"Left out of the loss: {text.count(fit.n_missing, 'missing cell')}."] * bool(
        fit.n_missing
    )
    notes.append(
        f"{'Converged' if result.converged else 'Not converged'} after "
        f"{text.count(result.n_iter, 'iteration')}."
    )
    if result.search.n_starts > 1:
        notes[-1] += f" {result.search.in_words('minimum')}"
    notes += [f"Warning: {warning}" for warning in (*fit.warnings, *result.about_convergence())]
    return text.page(f"{title(fit)}, {text.count(fit.n_rows, 'row')}", [grid], notes)
