"""What is said of any fit whose rows come from families."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.reduce import plus
from latentia.core.text import Grid
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.families.base.emission import Emission
from latentia.inference.uncertainty import Uncertainty
from latentia.models.common import census, naming
from latentia.models.common.notes import about_empty_rows, about_objective, about_rows
from latentia.models.common.structure import FamilyStructure
from latentia.models.common.tables import dated_rows_table, p_value
from latentia.models.description import Description, lowest_rows
from latentia.models.disclosure import Withheld
from latentia.models.structure import Fitted


class _Owners(NamedTuple):
    """Components that have parameters."""

    noun: str
    names: list[str]
    withheld: Withheld


class FamilyDescription[S: FamilyStructure[Any]](Description):
    def __init__(self, fit: Fitted[S], inputs: Inputs | None) -> None:
        self._fit, self._structure, self._inputs = fit, fit.structure, inputs
        self._emissions, self._withheld = fit.structure.emissions, fit.withheld

    def disclosive(self) -> Withheld:
        return census.disclosive(self._fit, self._names)

    @cached_property
    def _counted(self) -> Inputs | None:
        return self._inputs and self._inputs.counted()

    @cached_property
    def _shown_rows(self) -> Array:
        """The places among the counted rows of those that are in no withheld component."""
        assert self._counted is not None
        if not (small := list(self._withheld.components)):
            return np.arange(self._counted.table.n_rows)
        likeliest = self._structure.probabilities(self._counted).argmax(axis=1)
        return np.flatnonzero(~np.isin(likeliest, small))

    @property
    def _names(self) -> list[str]:
        """Of the components."""
        return ["0"]

    @property
    def _units(self) -> str:
        return "subjects" if self._structure.subjects else "rows"

    @property
    def _size(self) -> str:
        extras = "".join(f" and {name}" for name in self._emissions.extras)
        extras += f" of {self._emissions.n_mix} components" * (self._emissions.n_mix > 1)
        return text.count(self._structure.n_components, self._structure.noun) + extras

    @property
    def _estimates(self) -> Tree:
        return self._structure.publish(self._structure.params)

    def _rows_in(self, share: float) -> str:
        fit = self._fit
        total = fit.n_units if self._structure.weighting.is_sampling else fit.total_weight
        return "-" if fit.is_by_hand else f"{share * total:,.0f}"

    def _cells(self, errors: Uncertainty | None) -> Tree:
        """Each estimate, and any error and interval, along one more axis."""
        if errors:
            return {name: errors.cells(name) for name in errors.estimates}
        return {name: values[..., None] for name, values in self._estimates.items()}

    def notes(self, errors: Uncertainty | None) -> Iterator[str]:
        fit, result, emissions = self._fit, self._fit.result, self._emissions
        yield about_objective(fit)
        yield from self._about_families()
        yield from about_rows(fit, errors, self._units, self._about_sample_size())
        if fit.n_labelled:
            yield f"Known labels: {text.count(fit.n_labelled, 'row')}."
        if fit.stream and fit.stream.n_batches > 1:
            rows = "effective rows" if self._structure.weighting.is_sampling else "rows"
            yield (
                f"Learnt from {fit.stream.total_weight:,.0f} {rows} in {fit.stream.n_batches:,} "
                "batches. The counts and the log-likelihood here are those of the last."
            )
        if emissions.fixed:
            yield f"Fixed, with an SE of 0: values of {', '.join(emissions.fixed)}."
        if emissions.prior:
            yield (
                "The estimates maximise the log-likelihood plus the log prior, "
                f"{result.log_prior:.4f}."
            )
        yield from result.account()
        if errors:
            words = dict[str, str]()
            for (noun, names, withheld), lines_of in self._parameter_rows():
                owners = [naming.called(noun, name) for name in names]
                words |= naming.in_words(errors, lines_of, owners, withheld)
            yield from errors.account(words)
            yield from naming.near_boundary(errors, words)
        elif self._structure.objective == "likelihood":
            yield "Standard errors were not computed: ask for them."

    def _about_sample_size(self) -> Iterator[str]:
        if self._structure.unit == "sequence":
            return self._structure.about_sample_size(self._fit.sample_size)
        return about_empty_rows(self._fit, self._units)

    def _about_families(self) -> Iterator[str]:
        """Only where the user could choose them."""
        if "families" in self._structure.options:
            yield f"Families: {'; '.join(map(_in_words, self._emissions))}."

    def _hidden_rows(self, cells: Tree) -> Iterator[ParameterRow]:
        """The parameters of the hidden variable's own distribution."""
        yield from ()

    def _emission_rows(self, cells: Tree, pairs: bool = True) -> Iterator[list[ParameterRow]]:
        """The lines of each table of the families' components."""
        emissions = self._emissions
        if nested := emissions.nested:
            weights = cells[nested.name].reshape(emissions.n_inner, -1)
            yield [ParameterRow("", "share of its state", weights)]
        for emission in emissions:
            yield list(emission.parameter_rows(cells, pairs))
            zeros = zip(emission.headings, emissions.zero_names(emission), strict=False)
            yield [ParameterRow(column, "zero probability", cells[name]) for column, name in zeros]

    @property
    def _inner(self) -> _Owners:
        """The components that the families have, which may be within a chain's states."""
        withheld, names = self._withheld, self._names
        if (nested := self._emissions.nested) is None:
            return _Owners(self._structure.noun, names, withheld)
        names, m = nested.names(names), nested.n_mix
        small = {j: name for j, name in enumerate(names) if j // m in withheld.components}
        return _Owners("component", names, replace(withheld, components=small))

    def _parameter_rows(self) -> list[tuple[_Owners, Callable[[Tree], list[ParameterRow]]]]:
        """For each set of components, what gives their lines from the estimates' cells."""

        def of_families(cells: Tree) -> list[ParameterRow]:
            return list(chain.from_iterable(self._emission_rows(cells)))

        if not self._emissions.nested:
            return [(self._inner, lambda cells: [*self._hidden_rows(cells), *of_families(cells)])]
        states = _Owners(self._structure.noun, self._names, self._withheld)
        return [(states, lambda cells: list(self._hidden_rows(cells))), (self._inner, of_families)]

    def columns(self, errors: Uncertainty | None) -> dict[str, Any]:
        cells, listed, names = self._cells(errors), [], []
        for owners, lines_of in self._parameter_rows():
            for (k, name), line in product(enumerate(owners.names), lines_of(cells)):
                if k < len(line.cells) and not self._is_reference(k, line):
                    listed.append((k, line))
                    names.append(name)
        numbers = np.array([line.cells[k] for k, line in listed]).T
        columns = {
            "component": names,
            "column": [line.column for _, line in listed],
            "parameter": [line.parameter for _, line in listed],
            "detail": [line.detail or "" for _, line in listed],
            **dict(zip(("estimate", "error", "lower", "upper"), numbers, strict=False)),
        }
        if errors and any(line.is_coefficient for _, line in listed):
            columns["p_value"] = [
                p_value(line.cells[k]) if line.is_coefficient else math.nan for k, line in listed
            ]
        return columns

    def _is_reference(self, component: int, line: ParameterRow) -> bool:
        """Whether it is 0 by definition."""
        return False

    def record(self) -> dict[str, Any]:
        fit, structure = self._fit, self._structure
        design = self._emissions.first.design
        return {
            "total_weight": fit.total_weight,
            **({"n_subjects": fit.n_units} if structure.subjects else {}),
            "weight_type": fit.weight_type,
            "components": self._names,
            **({"terms": design.names} if design else {}),
            **(
                {"bic": np.array(fit.bic), "aic": np.array(fit.aic)}
                if structure.objective == "likelihood"
                else {}
            ),
            "weights": structure.shares,
            **self._estimates,
            **self._columns_record(),
        }

    def _columns_record(self) -> dict[str, Any]:
        assert self._inputs is not None
        each, structure = self._emissions, self._structure
        sums, weights = self._inputs.fold(partial(_group_sums, structure), plus, structure.n_jobs)
        with np.errstate(all="ignore"):
            means = sums / weights
        pairs = (pair for own in each for pair in zip(own.keys, own.levels, strict=False))
        return {
            "families": {
                key: own.options.get("response", own.family) for own in each for key in own.keys
            },
            "levels": {key: levels for key, levels in pairs if levels},
            "means": means,
        }

    def outlying(self) -> Grid | None:
        if not (inputs := self._counted):
            return None
        scores = self._structure.score_rows(inputs)
        is_scored = self._structure.informative(inputs)
        shown = self._shown_rows[is_scored[self._shown_rows]]
        rows, typical = shown[lowest_rows(scores[shown])], np.median(scores[is_scored])
        lines = [[f"{typical - score:,.1f}"] for score in scores[rows]]
        return self._rows_table(rows, ["surprise"], lines)

    def _rows_table(self, rows: Array, headings: list[str], lines: list[list[str]]) -> Grid:
        """A subject goes by its first row, since its id may well be a name."""
        assert self._counted is not None
        grid = dated_rows_table(self._counted, rows, headings, lines)
        grid[0][0] = "subject's first " * bool(self._structure.subjects) + grid[0][0]
        return grid


def _in_words(emission: Emission) -> str:
    kind = emission.options.get("covariance_type") if len(emission.keys) > 1 else None
    columns = text.listing("column", [repr(key) for key in emission.keys])
    return f"{emission.family}{f' ({kind})' * bool(kind)} for {columns}"


def _group_sums(structure: FamilyStructure[Any], inputs: Inputs) -> Array:
    """Each component's sums of the seen numbers, and their weights."""
    cells, weights = inputs.table.read(), inputs.table.weights
    cells[list(inputs.table.levels)] = np.nan
    members = structure.probabilities(inputs).T * (1 if weights is None else weights)
    return np.stack(
        [members @ np.where(np.isfinite(cells), cells, 0).T, members @ np.isfinite(cells.T)]
    )
