"""What a fit has found, in plain words, and the tables that a reader asks for next."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import Grid
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.table import Table, heading
from latentia.fitting.choice import Choice
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.nmf import NMFFit
from latentia.report.latent_tables import standard_units
from latentia.report.nmf_summary import largest
from latentia.report.traits import Trait, about_averages, about_spread, estimates_of, traits_of

SURE = 0.8
N_LISTED, MOST_PROFILED, MOST_DESCRIBED = 8, 40, 12


class Story:
    """Of a model of parts. Without the rows, it tells only what the parameters do."""

    def __init__(self, fit: MixtureFit, inputs: Inputs | None) -> None:
        self._fit, self._inputs, self._schema = fit, inputs and inputs.counted(), fit.schema
        self._noun = fit.schema.noun

    @cached_property
    def _chances(self) -> Array:
        assert self._inputs is not None
        return self._fit.density.probabilities(self._inputs)

    @cached_property
    def _weights(self) -> Array:
        assert self._inputs is not None
        weights = self._inputs.table.weights
        return np.ones(self._inputs.table.n_rows) if weights is None else weights

    @cached_property
    def _estimates(self) -> list[ParameterRow]:
        return estimates_of(self._fit)

    @cached_property
    def _traits(self) -> list[Trait]:
        if not self._inputs:
            return []
        return traits_of(self._inputs, self._chances, self._weights, self._estimates)

    def _has_rows(self, k: int) -> bool:
        return bool(self._fit.density.params["weights"][k] * self._fit.n_rows >= 0.5)

    def headline(self) -> str:
        schema, rows = (
            self._schema,
            text.count(self._fit.n_rows, "step" if self._schema.is_chain else "row"),
        )
        if schema.is_factor_model:
            share = np.mean(
                (
                    (self._fit.density.params["loadings"][0].T / standard_units(self._fit.density))
                    ** 2
                ).sum(0)
            )
            return (
                f"{text.count(schema.order, 'factor')} can explain {share:.0%} of the variation "
                f"in {text.count(len(schema.keys), 'column')}."
            )
        if self._fit.density.size == 1:
            return f"The {rows} are described as one {self._noun}."
        others = [" and a component of zeros"] * schema.zero_inflated + [
            " and some outliers"
        ] * schema.noise
        extras = "".join(words for k, words in enumerate(others, schema.order) if self._has_rows(k))
        verb = "move between" if schema.is_chain else "fall into"
        ending = f", each with its own relation to {heading(schema.keys[0])}" * schema.is_regression
        return f"The {rows} {verb} {text.count(schema.order, self._noun)}{extras}{ending}."

    def points(self) -> Iterator[str]:
        if self._schema.is_factor_model:
            yield from self._about_factors()
            return
        for k in range(
            min(self._fit.density.size, MOST_DESCRIBED) if self._fit.density.size > 1 else 0
        ):
            yield " ".join(self._about_component(k))
        if self._inputs and self._fit.density.size > 1:
            unsure = np.average(self._chances.max(axis=1) < SURE, weights=self._weights)
            verdict = (
                "are well apart"
                if unsure < 0.05
                else "overlap somewhat"
                if unsure < 0.2
                else "overlap a good deal"
            )
            yield (
                f"The {self._noun}s {verdict}: {int(100 * (1 - unsure))}% of the rows belong to "
                f"one with a probability of at least {SURE:.0%}."
            )

    def _about_component(self, k: int) -> Iterator[str]:
        schema, params = self._schema, self._fit.density.params
        name, share = schema.component_names[k], params["weights"][k]
        yield (
            f"{self._noun.capitalize()} {name} has {share:.{0 if 0.01 < share < 0.99 else 2}%} of "
            "the rows."
        )
        if not self._has_rows(k):
            return
        if schema.is_chain and (leaving := 1 - params["transmat"][k, k]) > 1e-9:
            yield f"A stay lasts {1 / leaving:,.1f} steps on average."
        if schema.is_regression and k < schema.n_components:
            yield self._about_slope(k)
        yield from about_averages(self._traits, k)
        yield from about_spread(self._estimates, params["weights"], k, self._noun)

    def _about_slope(self, k: int) -> str:
        part: Any = self._schema.parts[0]
        slopes = self._fit.density.publish()["coef"][k]
        j = int(
            np.abs(
                slopes * np.linalg.norm(np.linalg.inv(part.design.facts["whitener"]), axis=1)
            ).argmax()
        )
        column, level = part.design.terms[j]
        change = f"One more of {column}" if level is None else f"{column} = {level}"
        if part.response == "gaussian":
            return f"{change} goes with {slopes[j]:+.3g} in {part.headings[0]}."
        what = "odds" if part.response == "binomial" else "mean"
        return (
            f"{change} multiplies the {what} of {part.headings[0]} by "
            f"{np.exp(min(slopes[j], 700)):.3g}."
        )

    def _about_factors(self) -> Iterator[str]:
        density, headings = self._fit.density, self._schema.parts[0].headings
        factors = density.publish()["components"] / standard_units(density)
        if (shares := (factors**2).sum(axis=0) / len(headings)).max() > 0.9:
            yield (
                f"Nearly all the variation is in {headings[shares.argmax()]}, as PPCA depends on "
                "the columns' units. Factor analysis does not."
            )
        for f, loadings in enumerate(factors[:MOST_DESCRIBED]):
            top = [
                j
                for j in largest(np.abs(loadings), 5)
                if abs(loadings[j]) > 0.5 * np.abs(loadings).max()
            ]
            named = [f"{headings[j]} ({loadings[j]:+.2f})" for j in top]
            yield f"Factor {f} goes with {text.series(named or ['no column'])}."

    def profiles(self) -> Grid | None:
        if self._fit.density.size == 1 or not self._traits:
            return None
        order = np.argsort(
            [-np.nanstd(trait.values) / trait.spread for trait in self._traits], kind="stable"
        )
        shown = [self._traits[i] for i in sorted(order[:MOST_PROFILED])]
        top = ["average", *(f"{self._noun} {name}" for name in self._schema.component_names), "all"]
        return [top, *([t.name, *map(t.shown, [*t.values, t.overall])] for t in shown)]

    def uncertain(self) -> Grid | None:
        if not self._inputs or self._fit.density.size == 1:
            return None
        rows = _lowest(best := self._chances.max(axis=1))
        names, lines = self._schema.component_names, []
        for chances in self._chances[rows := rows[best[rows] < SURE]]:
            lines.append([f"{names[k]}: {chances[k]:.0%}" for k in np.argsort(-chances)[:2]])
        headings = [f"likeliest {self._noun}", "next"]
        return _rows_table(self._inputs.table, rows, headings, lines) if lines else None

    def outlying(self) -> Grid | None:
        if not self._inputs:
            return None
        scores = self._fit.density.score_rows(self._inputs)
        rows, typical = _lowest(scores), np.median(scores)
        lines = [[f"{typical - score:,.1f}"] for score in scores[rows]]
        return _rows_table(self._inputs.table, rows, ["surprise"], lines)


def _lowest(values: Array) -> Array:
    rows = np.argpartition(values, min(N_LISTED, len(values)) - 1)[:N_LISTED]
    return np.asarray(rows[np.lexsort([rows, values[rows]])])


def _rows_table(table: Table, rows: Array, headings: list[str], lines: Grid) -> Grid:
    """Rows go by number alone, as the page is for people who may have no right to their cells."""
    numbered = ([table.number(row), *line] for row, line in zip(rows, lines, strict=True))
    return [[table.row_noun, *headings], *numbered]


class PartsStory:
    """The same for a factorisation."""

    def __init__(self, fit: NMFFit) -> None:
        self._fit = fit

    def headline(self) -> str:
        fit = self._fit
        return (
            f"Each of the {text.count(fit.n_rows, 'row')} is described as a blend of "
            f"{text.count(len(fit.parts), 'part')}."
        )

    def points(self) -> Iterator[str]:
        for k, (part, share) in enumerate(
            zip(self._fit.parts[:MOST_DESCRIBED], self._fit.shares, strict=False)
        ):
            named = [heading(self._fit.keys[j]) for j in largest(part, 5)]
            yield (
                f"Part {k} makes up {share:.0%} of the total, and is largest in "
                f"{text.series(named or ['no column'])}."
            )

    def profiles(self) -> None:
        return None

    def uncertain(self) -> None:
        return None

    def outlying(self) -> Grid | None:
        result = self._fit.result
        if not result.has_data or result.data.sparse is not None:
            return None
        errors = np.nansum(
            (result.data.read() - self._fit.parts.T @ result.params["rows"]) ** 2, axis=0
        )
        rows, typical = _lowest(-errors), errors.mean() or 1
        lines = [[f"{(error / typical) ** 0.5:,.1f}"] for error in errors[rows]]
        return _rows_table(result.data, rows, ["error, over the typical"], lines)


def about_choice(choice: Choice[Any]) -> str:
    ranking = choice.ranking
    sizes, best = sorted({cell[0] for cell in ranking}), ranking[0][0]
    said = f"The model was chosen by {choice.label} among {text.count(len(ranking), 'candidate')}."
    if len(sizes) == 1:
        return said
    size, structure = next(cell for cell in ranking if cell[0] != best)
    gap = choice.behind(rival := choice.candidates[size, structure])
    said = f"The number {best} was chosen by {choice.label}, from {sizes[0]} to {sizes[-1]}."
    if choice.criterion == "held_out" or np.isnan(gap):
        return f"{said} The next best was {size}."
    strength = (
        "is about as good" if gap < 2 else "is a little worse" if gap < 10 else "is clearly worse"
    )
    how = " in a rough fit" * (not rival.searched)
    how += ", after a charge for collapsing" * (rival.degeneracy_penalty > 0)
    return f"{said} The next best, {size}, {strength} ({gap:,.1f} behind{how})."
