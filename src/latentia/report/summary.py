"""A mixture, and a choice among mixtures, as plain text."""

from collections.abc import Iterator, Sequence
from itertools import compress, groupby
from typing import Any

import numpy as np

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import Grid
from latentia.core.tree import Array
from latentia.fitting.choice import Candidate, Choice
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.schema import Schema
from latentia.inference.coordinates import MOST_PARAMETERS
from latentia.inference.uncertainty import Uncertainty
from latentia.report.latent_tables import chain_tables, factor_tables
from latentia.report.tables import COEFFICIENTS, cells_of, p_value

QUICK_COST = 1e9  # see `SearchableModel.row_cost`
MOST_PROBABILITIES, MOST_CANDIDATES = 60, 10
MARKS = {
    "degenerate": (
        "a {noun} has collapsed onto tied values or a few rows, which flatters the {label}. The "
        "charge corrects for that, and counts towards how far it is behind."
    ),
    "redundant": "two of its {noun}s are identical, so it comes last.",
    "rough": "it had only a quick search. Fitted by itself, it may reach a higher log-likelihood.",
}


def affordable_errors(fit: MixtureFit) -> Uncertainty | None:
    """The standard errors, unless two passes for each parameter would keep the user waiting."""
    result, model = fit.result, fit.schema.model()
    if not fit.has_counts:
        return None
    if ("information", 0.95) in result.assessed:
        return result.uncertainty()
    n_rows = (
        2 * len(fit.schema.keys) if fit.schema.is_factor_model and not fit.n_missing else fit.n_rows
    )
    each_pass = n_rows * model.row_cost + 500_000 + 5 * model.step_cost
    is_quick = (
        0 < 2 * fit.n_parameters * each_pass < QUICK_COST and fit.n_parameters <= MOST_PARAMETERS
    )
    return result.uncertainty() if result.converged and is_quick and result.is_current else None


def summarise(fit: MixtureFit, errors: Uncertainty | None) -> text.Summary:
    result = fit.result
    criteria = f"BIC {fit.bic:.2f}, AIC {fit.aic:.2f}, " * fit.has_counts
    lacking = (
        "Standard errors were not computed: ask for them."
        if fit.has_counts
        else "For errors, BIC and AIC, scale the weights to add up to the size of the sample."
    )
    notes = [
        f"Log-likelihood {result.log_likelihood:.4f}, {criteria}"
        f"{text.count(fit.n_parameters, 'parameter')}.",
        *_about_model(fit),
        *result.account(),
        *(errors.account() if errors else [lacking]),
        *(f"Warning: {warning}" for warning in (*fit.warnings, *result.about_convergence())),
    ]
    return text.page(
        f"{title(fit.schema)}, {text.count(fit.n_rows, 'row')}", _tables(fit, errors), notes
    )


def title(schema: Schema) -> str:
    size = (
        text.count(schema.order, schema.noun)
        + " and zeros" * schema.zero_inflated
        + " and noise" * schema.noise
    )
    options = schema.parts[0].options
    if schema.is_regression:
        return f"Mixture of {options['response']} regressions: {size}"
    if schema.is_chain:
        return f"Hidden Markov model: {size}"
    if schema.is_factor_model:
        name = "Probabilistic PCA" if schema.kind == "PPCA" else "Factor analysis"
        return f"{name}: {size}" + f", {options['rotation']} rotation" * bool(options["rotation"])
    if schema.kind == "GaussianMixture":
        return f"Gaussian mixture: {size}, {options['covariance_type']} covariance"
    return f"Mixture: {size}"


def _about_model(fit: MixtureFit) -> Iterator[str]:
    schema = fit.schema
    if schema.kind == "Mixture" or schema.is_chain:
        described = [
            part.family
            + (
                f" ({kind})"
                if (kind := part.options.get("covariance_type")) and len(part.keys) > 1
                else ""
            )
            + f" for {text.listing('column', [repr(key) for key in part.keys])}"
            for part in schema.parts
        ]
        yield f"Families: {'; '.join(described)}."
    if schema.is_regression and (outcomes := schema.parts[0].levels[0]):
        yield f"A success is {outcomes[1]!r}."
    if fit.total_weight != fit.n_rows:
        yield f"The rows' weights add up to {fit.total_weight:,.10g}."
    if fit.n_missing:
        yield f"Integrated out: {text.count(fit.n_missing, 'missing cell')}."
    if fit.n_labelled:
        yield f"Known labels: {text.count(fit.n_labelled, 'row')}."
    if fit.stream and fit.stream.n_batches > 1:
        yield (
            f"Learnt from {fit.stream.total_weight:,.0f} rows in {fit.stream.n_batches:,} batches. "
            "The counts and the log-likelihood here are those of the last."
        )
    if schema.fixed:
        yield f"Fixed, with an error of 0: values of {', '.join(schema.fixed)}."
    if schema.prior:
        yield (
            "The estimates maximise the log-likelihood plus the log prior, "
            f"{fit.result.log_prior:.4f}."
        )


def _tables(fit: MixtureFit, errors: Uncertainty | None) -> Iterator[Grid]:
    schema, cells = fit.schema, cells_of(fit, errors)
    names, more = (
        schema.component_names,
        ["error", f"{errors.level * 100:g}% interval"] if errors else [],
    )
    if schema.is_factor_model:
        yield from factor_tables(fit, cells)
        return
    if schema.is_chain:
        yield from chain_tables(fit, cells)
    else:
        yield [["component", "rows", "share, %", *more]] + [
            [name, f"{share[0] * fit.total_weight:,.0f}", *text.estimate(100 * share, 10)]
            for name, share in zip(names, cells["weights"], strict=True)
        ]
    if schema.covariates:
        lines = [line._replace(cells=line.cells[1:]) for line in schema.share_lines(cells)]
        yield _coefficients(lines, names[1:], [f"log-odds on {names[0]}", *more])
    for part in schema.parts:
        lines = list(part.parameter_rows(cells, pairs=False))
        if lines[0].parameter == "probability":
            yield _probabilities(lines, names, schema.noun)
            continue
        if coefficients := [line for line in lines if line.parameter in COEFFICIENTS]:
            yield _coefficients(coefficients, names, ["coefficient", *more])
        columns = [
            list(own)
            for _, own in groupby(
                lines[len(coefficients) :], lambda line: (line.column, line.parameter == "df")
            )
        ]
        for _, alike in groupby(columns, lambda own: [line.parameter for line in own]):
            yield _side_by_side(list(alike), names, more, schema.noun)


def _scale(cells: Array) -> float:
    """What an estimate is printed to the third digit of."""
    return float(
        min(abs(cells[0]), 10 * cells[1])
        if len(cells) > 1 and cells[1] > 0 and cells[0]
        else abs(cells[0])
    )


def _side_by_side(
    columns: Sequence[Sequence[ParameterRow]], names: list[str], more: list[str], noun: str
) -> Grid:
    grid = [[noun, "column", *(cell for line in columns[0] for cell in (line.parameter, *more))]]
    for k in range(len(columns[0][0].cells)):
        for j, lines in enumerate(columns):
            spread = (
                lines[-1].cells[:, 0].min()
                if lines[-1].parameter.startswith(("sd", "scale"))
                else None
            )
            numbers = (
                text.estimate(line.cells[k], spread or _scale(line.cells[k])) for line in lines
            )
            grid.append(
                ["" if j else names[k], lines[0].column, *(c for cells in numbers for c in cells)]
            )
    return grid


def _coefficients(lines: Sequence[ParameterRow], names: list[str], headings: list[str]) -> Grid:
    has_errors = len(headings) > 1
    grid = [["component", "term", *headings, *["p"] * has_errors]]
    for k in range(len(lines[0].cells)):
        for j, line in enumerate(lines):
            cells, p = line.cells[k], p_value(line.cells[k])
            scale = 10 * cells[1] if has_errors and cells[1] > 0 else abs(cells[0])
            shown = ["-" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"] * has_errors
            grid.append(["" if j else names[k], line.label, *text.estimate(cells, scale), *shown])
    return grid


def _probabilities(lines: Sequence[ParameterRow], names: list[str], noun: str) -> Grid:
    """With the components across the page, as latent classes are usually read."""
    shown = most_different(lines, MOST_PROBABILITIES)
    digits = 3 if np.median([line.cells[:, 0].max() for line in shown]) > 0.05 else 5
    grid = [
        [
            "probability of",
            *(
                f"{noun} {name}" if name.isdigit() else name
                for name in names[: len(lines[0].cells)]
            ),
        ]
    ]
    grid += [[line.label, *(text.with_error(c, digits) for c in line.cells)] for line in shown]
    return grid + [[f"and {len(lines) - len(shown):,} more", *[""] * (len(grid[0]) - 1)]] * (
        len(shown) < len(lines)
    )


def most_different(lines: Sequence[ParameterRow], most: int) -> list[ParameterRow]:
    """Those that differ most between components, in their order."""
    roots = np.sqrt([line.cells[:, 0] for line in lines])
    order = np.argsort(-np.ptp(roots, axis=1) - 1e-3 * roots.mean(axis=1), kind="stable")
    return [lines[i] for i in sorted(order[:most])]


def summarise_choice(choice: Choice[Any]) -> text.Summary:
    ranking, label = choice.ranking, choice.label
    shown = {cell: choice.candidates[cell] for cell in ranking[:MOST_CANDIDATES]}
    best = shown[ranking[0]]
    scale = 1.0 if hasattr(choice.best, "bic") else abs(best.value) / 100
    has_structures = len({cell[1] for cell in ranking}) > 1
    has_charges = any(candidate.degeneracy_penalty for candidate in shown.values())
    top = [f"{choice.noun}s", *["covariance"] * has_structures, "log-likelihood", "parameters"]
    grid = [[*top, label, *["charge"] * has_charges, "behind", ""]]
    for (k, structure), candidate in shown.items():
        grid.append(
            [
                str(k),
                *[structure] * has_structures,
                f"{candidate.fit.result.log_likelihood:,.2f}",
                str(candidate.fit.n_parameters),
                text.number(candidate.value, scale),
                *[text.number(candidate.degeneracy_penalty, scale)] * has_charges,
                text.number(choice.behind(candidate), scale),
                ", ".join(_marks(candidate)),
            ]
        )
    used = {mark for candidate in shown.values() for mark in _marks(candidate)}
    notes = [
        f"{mark.capitalize()}: {meaning.format(noun=choice.noun, label=label)}"
        for mark, meaning in MARKS.items()
        if mark in used
    ]
    heading = f"{text.count(len(ranking), 'candidate')} by {label}, best first"
    return text.page(heading, [grid], notes + [f"Warning: {own}" for own in choice.warnings()])


def _marks(candidate: Candidate[Any]) -> list[str]:
    holds = (
        candidate.fit.degeneracy_penalty > 0,
        candidate.fit.has_duplicates,
        not candidate.searched,
    )
    return list(compress(MARKS, holds))
