"""The states' stationary shares, as they would be if the covariates kept to given values."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import expit, softmax

from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.data.outputs import decoded
from latentia.data.table import Key, Table
from latentia.errors import InputError
from latentia.families.base.design import Design
from latentia.inference.intervals import critical_value
from latentia.inference.uncertainty import Uncertainty, derived_errors
from latentia.kernels import stationary
from latentia.models.hmm.plan import PlannedChain
from latentia.models.hmm.stationary import check_irreducible

N_POINTS = 50
WIDTH = 2  # standard deviations on each side of the average, if the rows are gone


class LongRun(NamedTuple):
    values: Table | None
    """Of the covariates."""
    cells: Array
    """(values, states, 4): the share, its error, and the ends of its interval."""

    @classmethod
    def of(cls, chain: PlannedChain, values: Table | None, errors: Uncertainty | None) -> LongRun:
        """The intervals are Wald's for the logits, so they stay between 0 and 1."""
        chain.check_covariates(values)
        design, estimates = chain.covariates, chain.publish(chain.params)
        terms = _terms(design, values) if design else None
        check_irreducible(estimates["transmat"] > 0)

        def log_odds(own: Tree) -> Array:
            matrices = own["transmat"][None]
            if terms is not None:
                slopes = np.moveaxis(own["transition_coef"] @ terms, -1, 0)
                matrices = softmax(own["transition_intercept"] + slopes, axis=-1)
            shares = stationary.shares(matrices)
            others = shares @ (1 - np.eye(chain.n_components)) + 1e-300
            return np.asarray(np.log(shares / others) + 0 * matrices.sum())  # NaN stays NaN

        shares = expit(centre := log_odds(estimates))
        spread = derived_errors(errors, log_odds) if errors else np.nan * centre
        reach = critical_value(errors.level) * spread if errors else spread
        cells = shares, shares * (1 - shares) * spread, expit(centre - reach), expit(centre + reach)
        return cls(values, np.stack(cells, axis=-1))

    def columns(self, names: list[str]) -> dict[str, Any]:
        """Of a frame, with a line for each row of the values and each state."""
        headings, values = ("share", "error", "lower", "upper"), self.values
        own: dict[str, Any] = dict(zip(headings, self.cells.reshape(-1, 4).T, strict=True))
        own = {"state": names * len(self.cells)} | own
        given = (
            {values.label(j): decoded(values, j) for j in range(values.n_columns)} if values else {}
        )
        return {
            "covariate_" * (name in own) + name: column.repeat(len(names))
            for name, column in given.items()
        } | own


def _terms(design: Design, values: Table | None) -> Array:
    """(terms, rows), in the user's units. A covariate that is left out is at its average."""
    if values is None:
        return design.facts["centre"][:, None]
    if values.names is None:
        return design.expanded(values)
    terms = design.facts["centre"][:, None].repeat(values.n_rows, axis=1)
    for given, key in enumerate(values.keys):
        j = _place(design, key)
        alone = replace(design, keys=(key,), levels=design.levels[j : j + 1])
        terms[design.terms_of(j)] = alone.expanded(values.select([given]))
    return terms


def _place(design: Design, key: Key) -> int:
    if key not in design.keys:
        known = listing("covariate", list(map(repr, design.keys)), most=30)
        raise InputError(f"The transitions follow the {known}, and not {key!r}.")
    return design.keys.index(key)


def across(chain: PlannedChain, key: Key, inputs: Inputs | None) -> Table:
    """One covariate's levels, or even steps over its range in the fitted `inputs`."""
    if (design := chain.covariates) is None:
        raise InputError("The transitions were fitted without covariates.")
    j = _place(design, key)
    if levels := design.levels[j]:
        return Table((np.arange(len(levels), dtype=float)[:, None],), (key,), levels={0: levels})
    term = design.terms_of(j).start
    if inputs and inputs.covariates:
        read = inputs.covariates.take(np.flatnonzero(chain.reads("covariates", inputs)))
        ends = np.quantile(design.expanded(read)[term], [0, 1])
    else:
        ends = design.facts["centre"][term] + WIDTH * design.deviations[term] * np.array([-1, 1])
    return Table((np.linspace(ends[0], ends[1], N_POINTS)[:, None],), (key,))
