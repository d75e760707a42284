"""A mixture's fit, as inference sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentia import tree
from latentia.constraints import Constraint
from latentia.data.frames import as_table, matching
from latentia.data.inputs import SIDES, Inputs, gather, without
from latentia.data.rows import Rows
from latentia.data.table import Table
from latentia.engine.reduce import Workers
from latentia.errors import InputError
from latentia.families.simplexes import Simplexes
from latentia.fitting.schema import MIXED_KINDS, Schema
from latentia.models.chain import COUNTED, Chain
from latentia.models.mixture import Mixture
from latentia.models.posterior import LEAST_SHARE
from latentia.models.shares import Gate
from latentia.parts.priors import dirichlet
from latentia.parts.survey import Survey
from latentia.protocols import Prior
from latentia.tree import Array, Tree

PRIOR_SAMPLE = 1000  # rows


@dataclass(frozen=True)
class MixtureSubject:
    schema: Schema
    n_jobs: int | None

    @property
    def constraints(self) -> dict[str, Constraint]:
        return self.schema.constraints

    def publish(self, params: Tree) -> Tree:
        return self.schema.publish(params)

    def bind(self, data: Any, own: Any = None, by_row: bool = True) -> tuple[Mixture, Rows]:
        schema = self.schema
        rows = schema.rows(schema.encode(self._inputs(data, own).counted()))
        if schema.is_factor_model and not by_row:
            rows = condensed(schema, Survey.of(rows, Workers()))
        if schema.prior:
            rows.standardiser = Survey.of(rows, Workers()).standardiser()
        model = model_for(schema, rows)
        if isinstance(model.shares, Gate):
            model = replace(model, shares=replace(model.shares, rows=rows))
        return model, rows

    def _inputs(self, data: Any, own: Any) -> Inputs:
        if isinstance(data, Inputs):
            return data
        if isinstance(data, Mapping) and "X" in data and data.keys() <= {"X", "y", *SIDES}:
            return read(self.schema, **data)
        if own is not None and _is_same(_features(self.schema, data), own.features):
            return own  # type: ignore[no-any-return]
        table = as_table(data, mixed=True)
        named = {
            side: names[0]
            for side, names in self.schema.named.items()
            if side != "covariates" and names[0] in table.keys
        }
        if self.schema.is_regression:
            raise InputError(
                "A regression needs its response too. Pass the data as {'X': X, 'y': y}."
            )
        return read(self.schema, table, **named)


def read(schema: Schema, X: Any, y: Any = None, **sides: Any) -> Inputs:
    """New rows for a fitted model. Covariates that were columns of X are looked for there."""
    takes_text = schema.kind in MIXED_KINDS or schema.named
    table = as_table(X, mixed=bool(takes_text) or any(v is not None for v in sides.values()))
    for side in {"covariates", "sequences"} & schema.named.keys():
        names, given = list(schema.named[side]), sides.get(side)
        is_by_name = given is None or (isinstance(given, str | list) and given in (names, names[0]))
        if is_by_name and set(names) <= set(table.keys) and sides.get("lengths") is None:
            sides[side] = table.select([table.keys.index(name) for name in names])
    inputs = gather(table, y if schema.is_regression else None, **sides)
    if spare := _spare(schema) & set(inputs.features.keys):
        rest = without(inputs.features, spare)
        inputs = (
            replace(inputs, predictors=rest) if inputs.predictors else replace(inputs, table=rest)
        )
    if schema.is_regression and y is None:
        blank = Table(
            (np.full((table.n_rows, 1), np.nan),), schema.keys[:1], weights=inputs.table.weights
        )
        inputs = replace(inputs, table=blank, predictors=inputs.table)
    return schema.matched(inputs)


def _spare(schema: Schema) -> set[str]:
    """The columns of X that stood beside the model."""
    return {name for names in schema.named.values() for name in names} - set(schema.features)


def _features(schema: Schema, data: Any) -> Table:
    table = as_table(data, mixed=True)
    return matching(
        without(table, spare) if (spare := _spare(schema)) else table, schema.features, "the fit"
    )


def _is_same(one: Table, other: Table) -> bool:
    if one.sparse is not None and other.sparse is not None:
        return bool(
            one.sparse.shape == other.sparse.shape and (one.sparse != other.sparse).nnz == 0
        )
    return one.levels == other.levels and np.array_equal(one.read(), other.read(), equal_nan=True)


def condensed(schema: Schema, survey: Survey) -> Rows:
    """As few rows as give one Gaussian the same likelihood."""
    if (table := survey.condensed()) is None:
        return survey.rows
    rows = schema.rows(table)
    rows.standardiser = survey.standardiser()
    return rows


def model_for(schema: Schema, rows: Rows, strength: float = 1.0) -> Mixture:
    """With its prior, if any, counted `strength` times."""
    model, options = schema.model(rows.table.n_columns), schema.prior
    if options is None:
        return model
    sample, extra = rows.sample(PRIOR_SAMPLE).block(), options.weight_concentration - 1
    priors: list[tuple[str, Prior]] = [
        (
            slot.prefix,
            part.prior(options, slot.family, sample.columns(slot.columns), schema.size_of(part)),
        )
        for part, slot in zip(schema.parts, schema.slots, strict=True)
    ]
    if extra and isinstance(model.shares, Gate):
        priors.append(("", model.shares.prior(sample, extra)))
    elif extra and isinstance(model.shares, Chain):
        for name, shape in ("startprob", model.size), ("transmat", (model.size,) * 2):
            each = np.full(shape, extra)
            priors.append(("", dirichlet(model.shares.simplex(name), each, name, COUNTED[name])))
    elif extra:
        simplex = Simplexes(np.array([model.size]), LEAST_SHARE, schema.fixed.get("weights"))
        priors.append(("", dirichlet(simplex, np.full(model.size, extra), "weights", "count")))

    def prior(params: Tree) -> tuple[Tree, Array]:
        statistics, total = Tree(), np.zeros(())
        for prefix, own in priors:
            pseudo_statistics, value = own(tree.branch(params, prefix))
            statistics |= {
                prefix + name: strength * leaf for name, leaf in pseudo_statistics.items()
            }
            total = total + strength * value
        return statistics, total

    return replace(model, prior=prior)
