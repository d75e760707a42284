"""The tables of a chain and of a factor model."""

from collections.abc import Iterator

import numpy as np

from latentia.core import text
from latentia.core.text import Grid
from latentia.core.tree import Array, Tree
from latentia.families.factors.family import total_variances
from latentia.fitting.density import Density
from latentia.fitting.mixture import MixtureFit

MOST_COLUMNS = 60


def chain_tables(fit: MixtureFit, cells: Tree) -> Iterator[Grid]:
    params, names = fit.density.params, fit.schema.component_names
    stays = 1 / np.maximum(1 - params["transmat"].diagonal(), 1e-300)
    yield [["state", "steps", "share, %", "at first step", "mean stay"]] + [
        [
            name,
            f"{share * fit.total_weight:,.0f}",
            f"{100 * share:.1f}",
            text.with_error(start),
            f"{stay:,.1f}" if stay < 1e9 else "-",
        ]
        for name, share, start, stay in zip(
            names, params["weights"], cells["startprob"], stays, strict=True
        )
    ]
    yield [["from", *(f"to {name}" for name in names)]] + [
        [name, *map(text.with_error, line)]
        for name, line in zip(names, cells["transmat"], strict=True)
    ]


def standard_units(density: Density) -> Array:
    """What a factor model's loadings are divided by to show them."""
    variances = total_variances(density.params)[0]
    return np.asarray(
        np.sqrt(variances.mean() + 0 * variances if density.schema.kind == "PPCA" else variances)
    )


def loading_label(density: Density) -> str:
    return (
        "loading, in pooled deviations"
        if density.schema.kind == "PPCA"
        else "loading, standardised"
    )


def best_explained(density: Density, most: int) -> Array:
    """Some columns, in their order."""
    loadings = density.params["loadings"][0] / standard_units(density)[:, None]
    return np.sort(np.argsort(-np.vecdot(loadings, loadings), kind="stable")[:most])


def factor_tables(fit: MixtureFit, cells: Tree) -> Iterator[Grid]:
    headings, shown = fit.schema.parts[0].headings, best_explained(fit.density, MOST_COLUMNS)
    loadings = cells["components"] / standard_units(fit.density)[:, None]
    factors = [f"factor {f}" for f in range(len(loadings))]
    grid = [[loading_label(fit.density), *factors, "communality"]]
    grid += [
        [headings[j], *map(text.with_error, [*loadings[:, j], cells["communalities"][j]])]
        for j in shown
    ]
    if len(shown) < len(headings):
        grid.append([f"and {len(headings) - len(shown):,} more", *[""] * (len(factors) + 1)])
    correlations = cells.get("factor_correlations", np.eye(len(factors))[..., None])
    shares = (correlations[..., 0] * (loadings[..., 0] @ loadings[..., 0].T)).sum(axis=1) / len(
        headings
    )
    yield [*grid, ["variance explained", *(f"{share:.1%}" for share in (*shares, shares.sum()))]]
    if "factor_correlations" in cells:
        lines = zip(factors, correlations, strict=True)
        yield [["correlation", *factors]] + [
            [name, *map(text.with_error, line)] for name, line in lines
        ]
