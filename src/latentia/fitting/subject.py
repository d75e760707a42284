"""A mixture's fit, as inference sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from latentia.core import tree
from latentia.core.constraints import Constraint
from latentia.core.errors import InputError
from latentia.core.protocols import Prior
from latentia.core.reduce import Workers
from latentia.core.tree import Array, Tree
from latentia.data.chunked_inputs import chunked_inputs
from latentia.data.chunked_rows import AnyRows, ChunkedRows
from latentia.data.chunks import Chunks
from latentia.data.cluster import chunks_of
from latentia.data.column_summary import ColumnSummary
from latentia.data.first_pass import sampled_inputs
from latentia.data.frames import as_table, matching
from latentia.data.inputs import SIDES, Inputs, gather, is_naming, without
from latentia.data.rows import Rows
from latentia.data.table import Key, Table
from latentia.families.base.priors import dirichlet
from latentia.families.base.simplexes import Simplexes
from latentia.fitting.schema import MIXED_KINDS, Schema
from latentia.models.chain import COUNTED, Chain
from latentia.models.mixture import Mixture
from latentia.models.posterior import LEAST_SHARE
from latentia.models.shares import Gate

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

    def bind(self, data: Any, own: Any = None, by_row: bool = True) -> tuple[Mixture, AnyRows]:
        schema = self.schema
        rows = rows_of(schema, self._inputs(data, own), self.n_jobs)
        if schema.is_factor_model and not by_row:
            rows = condensed(schema, surveyed(schema, rows, Workers()))
        if schema.prior:
            rows.in_memory.standardiser = ColumnSummary.of(rows, Workers()).standardiser()
        model = model_for(schema, rows)
        if isinstance(model.shares, Gate):
            model = replace(model, shares=replace(model.shares, rows=rows))
        return model, rows

    def _inputs(self, data: Any, own: Any) -> Inputs:
        if isinstance(data, Inputs):
            return data
        if isinstance(data, Mapping) and "X" in data and data.keys() <= {"X", "y", *SIDES}:
            return self._read(**data)
        if chunks := chunks_of(data):
            by_name = {s: own if s == "y" else own[0] for s, own in self.schema.named.items()}
            return self._read(chunks, **by_name | {"covariates": None})
        if (
            own is not None
            and not own.is_sample
            and _is_same(_features(self.schema, data), own.features)
        ):
            return own  # type: ignore[no-any-return]
        table = as_table(data, mixed=True)
        named = {
            side: names if side == "y" else names[0]
            for side, names in self.schema.named.items()
            if side != "covariates" and names[0] in table.keys
        }
        if self.schema.is_regression and "y" not in named:
            raise InputError(
                "A regression needs its response too. Pass the data as {'X': X, 'y': y}."
            )
        return read(self.schema, table, **named)

    def _read(self, X: Any, **sides: Any) -> Inputs:
        return read_sample(self.schema, X, self.n_jobs, **sides)


def read_sample(schema: Schema, X: Any, n_jobs: int | None, **sides: Any) -> Inputs:
    """As `read`, but X may be in chunks."""
    if (chunks := chunks_of(X)) is None:
        return read(schema, X, **sides)
    return sampled_inputs(
        chunks, partial(read, schema), _with_sequences(schema, sides),
        is_chain=schema.is_chain, has_codes=False, n_jobs=n_jobs,
    )  # fmt: skip


def read_chunks(schema: Schema, X: Chunks, **sides: Any) -> Chunks:
    return chunked_inputs(X, partial(read, schema), _with_sequences(schema, sides), schema.is_chain)


def _with_sequences(schema: Schema, sides: dict[str, Any]) -> dict[str, Any]:
    is_given = any(sides.get(side) is not None for side in ("lengths", "sequences"))
    names = None if is_given else schema.named.get("sequences")
    return sides | {"sequences": names[0]} if names else sides


def read(schema: Schema, X: Any, y: Any = None, **sides: Any) -> Inputs:
    """New rows for a fitted model. Covariates that were columns of X are looked for there."""
    takes_text = schema.kind in MIXED_KINDS or schema.named
    mixed = bool(takes_text) or any(v is not None for v in sides.values())
    table = as_table(X, mixed=mixed, only=used_columns(schema, y=y, **sides))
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


def used_columns(schema: Schema, **sides: Any) -> set[Key]:
    """Those of X that the model or `sides` name. None, if the model goes by position."""
    if not isinstance(schema.features[0], str):
        return set()
    named = [own for side, own in sides.items() if is_naming(side, own)]
    lists = [[own] if isinstance(own, str) else own for own in named]
    return set(schema.features).union(*lists, *schema.named.values())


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


def rows_of(schema: Schema, inputs: Inputs, n_jobs: int | None, scale: float = 1.0) -> AnyRows:
    """Those that count, each `scale` times as much as its weight says."""

    def encoded(some: Inputs, reused: bool = False) -> Rows:
        return schema.rows(schema.encode(some.counted()).scaled(scale), reused=reused)

    in_memory = encoded(inputs, reused=True)
    if (whole := inputs.whole) is None:
        return in_memory
    in_memory.row_weight = 1.0 if whole.is_in_memory else in_memory.total / in_memory.n_rows
    chunks = whole.chunks.map(encoded).kept()
    return ChunkedRows(chunks, in_memory, whole.is_in_memory, whole.n_counted, n_jobs)


def surveyed(schema: Schema, rows: AnyRows, workers: Workers) -> ColumnSummary:
    pairs = zip(schema.parts, schema.runs, strict=False)
    return ColumnSummary.of(
        rows, workers, [run for p, run in pairs if p.needs_covariance(rows.n_rows)]
    )


def condensed(schema: Schema, summary: ColumnSummary) -> AnyRows:
    """As few rows as give one Gaussian the same likelihood."""
    if (table := summary.condensed()) is None:
        return summary.rows
    rows = schema.rows(table)
    rows.standardiser = summary.standardiser()
    return rows


def model_for(schema: Schema, rows: AnyRows, strength: float = 1.0) -> Mixture:
    """With its prior, if any, counted `strength` times."""
    model, options = schema.model(rows.table.n_columns), schema.prior
    if options is None:
        return model
    sample, extra = rows.in_memory.sample(PRIOR_SAMPLE).block(), options.weight_concentration - 1
    priors: list[tuple[str, Prior]] = [
        (
            bound.prefix,
            part.prior(options, bound.family, sample.columns(bound.columns), schema.size_of(part)),
        )
        for part, bound in zip(schema.parts, schema.bound_families, strict=True)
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
        statistics, total = dict[str, Array](), np.zeros(())
        for prefix, own in priors:
            pseudo_statistics, value = own(tree.branch(params, prefix))
            statistics |= {
                prefix + name: strength * leaf for name, leaf in pseudo_statistics.items()
            }
            total = total + strength * value
        return statistics, total

    return replace(model, prior=prior)
