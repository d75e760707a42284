"""What is said of a fit's components: their estimates, and what sets each apart."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import Grid
from latentia.core.tree import Array, Tree
from latentia.inference.uncertainty import Uncertainty
from latentia.models.common import naming
from latentia.models.common.description import FamilyDescription
from latentia.models.common.tables import emission_tables, error_headings
from latentia.models.description import MOST_DESCRIBED, lowest_rows
from latentia.models.disclosure import Withheld
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.discrete.traits import (
    Trait,
    about_averages,
    about_columns,
    about_spread,
    traits_of,
)

SURE = 0.8
MOST_PROFILED = 40


class DiscreteDescription(FamilyDescription[DiscreteStructure[Any]]):
    _row_noun, _verb = "row", "fall into"

    @property
    def _names(self) -> list[str]:
        return self._withheld.names(self._structure.component_names)

    @property
    def _shown(self) -> list[int]:
        return [k for k in self._structure.in_use if k not in self._withheld.components]

    def disclosive(self) -> Withheld:
        """A removed component tells of no row."""
        found, used = super().disclosive(), self._structure.in_use
        return replace(
            found, components={k: own for k, own in found.components.items() if k in used}
        )

    def _with_removed(self, withheld: Withheld) -> Withheld:
        """A removed component is left out of tables and pictures, as a withheld one is."""
        removed = set(range(self._emissions.size)).difference(self._structure.in_use)
        return replace(withheld, components={**withheld.components, **dict.fromkeys(removed, "")})

    @abstractmethod
    def _hidden_tables(self, cells: Tree, errors: Uncertainty | None) -> Iterator[Grid]: ...

    def tables(self, errors: Uncertainty | None) -> Iterator[Grid]:
        yield from self._hidden_tables(cells := self._cells(errors), errors)
        (noun, names, withheld), more = self._inner, error_headings(errors)
        withheld = self._with_removed(withheld)
        names = [names[k] for k in withheld.shown(len(names))]
        for own in self._emission_rows(cells, pairs=False):
            if lines := withheld.lines(own):
                yield from emission_tables(lines, names, more, noun)

    @cached_property
    def _chances(self) -> Array:
        assert self._counted is not None
        return self._structure.probabilities(self._counted)

    @cached_property
    def _weights(self) -> Array:
        """0 in a withheld component, or subtraction from an overall average would reveal it."""
        assert self._counted is not None
        table, weights = self._counted.table, np.zeros(self._counted.table.n_rows)
        weights[self._shown_rows] = 1 if table.weights is None else table.weights[self._shown_rows]
        return weights

    @property
    def _once(self) -> Array:
        """The same, but a subject counts in its first row alone."""
        assert self._counted is not None
        return np.asarray(self._weights * self._counted.once_each(self._weights > 0))

    @cached_property
    def _lines(self) -> list[ParameterRow]:
        """Those that describe whole components."""
        cells, emissions = self._cells(None), self._emissions
        plain = (own for own in emissions if not (emissions.nested or emissions.zero_names(own)))
        return [line for own in plain for line in own.parameter_rows(cells, pairs=False)]

    @cached_property
    def _traits(self) -> list[Trait]:
        if not self._counted:
            return []
        pairs = (
            pair for own in self._emissions for pair in zip(own.keys, own.levels, strict=False)
        )
        return traits_of(
            self._counted, dict(pairs), self._chances, self._weights, self._lines, self._withheld
        )

    @property
    def _shown_shares(self) -> Array:
        shares = self._structure.shares
        return np.asarray(shares * np.isin(range(len(shares)), self._shown))

    def _has_rows(self, k: int) -> bool:
        return bool(self._structure.shares[k] * self._fit.n_units >= 0.5)

    def headline(self, ending: str = "") -> str:
        k, noun = len(self._structure.in_use) - len(self._emissions.extras), self._structure.noun
        rows = text.count(
            self._fit.n_units, "subject" if self._structure.subjects else self._row_noun
        )
        if len(self._structure.in_use) == 1:
            return f"The {rows} are described as one {noun}."
        words = {"zeros": f" and a {noun} of zeros", "noise": " and some outliers"}
        others = enumerate(self._emissions.extras, k)
        extras = "".join(words[name] for index, name in others if self._has_rows(index))
        return f"The {rows} {self._verb} {text.count(k, noun)}{extras}{ending}."

    def points(self) -> Iterator[str]:
        if len(self._structure.in_use) == 1:
            return
        yield from (" ".join(self._about_component(k)) for k in self._shown[:MOST_DESCRIBED])
        if self._counted:
            nouns = text.plural(self._structure.noun)
            yield from about_columns(self._traits, self._shown_shares, nouns)
            unsure = np.average(self._chances.max(axis=1) < SURE, weights=self._once)
            overlap = "overlap somewhat" if unsure < 0.2 else "overlap a good deal"
            yield (
                f"The {nouns} {'are well apart' if unsure < 0.05 else overlap}: "
                f"{int(100 * (1 - unsure))}% of the {self._units} belong to one with a "
                f"probability of at least {SURE:.0%}."
            )

    def _about_component(self, k: int) -> Iterator[str]:
        shares, noun = self._structure.shares, self._structure.noun
        share = f"{shares[k]:.{0 if 0.01 < shares[k] < 0.99 else 2}%}"
        name = naming.called(noun.capitalize(), self._names[k])
        yield f"{name} has {share} of the {self._units}."
        if self._has_rows(k):
            yield from self._particulars(k)
            yield from about_averages(self._traits, k)
            yield from about_spread(self._lines, self._shown_shares, k, noun)

    def _particulars(self, k: int) -> Iterator[str]:
        """What only this kind of model can say of a component."""
        yield from ()

    def profiles(self) -> Grid | None:
        if len(self._structure.in_use) == 1 or not self._traits:
            return None
        order = np.argsort(
            [-np.nanstd(own.values[self._shown]) / own.spread for own in self._traits],
            kind="stable",
        )
        shown = [self._traits[i] for i in sorted(order[:MOST_PROFILED])]
        top = [
            "average",
            *(naming.called(self._structure.noun, self._names[k]) for k in self._shown),
            "all",
        ]
        top[-1] += " these" * bool(self._withheld.components)
        lines = ([t.name, *map(t.shown, [*t.values[self._shown], t.overall])] for t in shown)
        return [top, *lines]

    def uncertain(self) -> Grid | None:
        if not self._counted or len(self._shown) == 1:
            return None
        rows = lowest_rows(best := np.where(self._once > 0, self._chances.max(axis=1), 1))
        names, lines = [self._names[k] for k in self._shown], []
        for chances in self._chances[rows := rows[best[rows] < SURE]][:, self._shown]:
            lines.append([f"{names[k]}: {chances[k]:.0%}" for k in np.argsort(-chances)[:2]])
        headings = [f"likeliest {self._structure.noun}", "next"]
        return self._rows_table(rows, headings, lines) if lines else None
