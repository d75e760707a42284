"""Cells that were not seen: their means and variances, or draws. A sample has none that were."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.core.errors import InputError
from latentia.core.reduce import ALONE, open_workers
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, padded
from latentia.data.inputs import Inputs
from latentia.data.rows import Rows
from latentia.data.table import Level, Table
from latentia.families.base.emission import Emission, blend
from latentia.fitting.density import Density
from latentia.fitting.schema import Schema
from latentia.models.mixture import Mixture
from latentia.models.posterior import pick
from latentia.models.shares import Gate

BATCH_CELLS = 1 << 20  # of every component's view of every column


class Completion(NamedTuple):
    table: Table
    changed: Array
    """(columns, rows)"""
    variances: Array


class _Piece(NamedTuple):
    """One part's columns of one batch."""

    part: Emission
    params: Tree
    values: Table
    batch: Batch
    span: slice


def impute(
    density: Density,
    inputs: Inputs,
    rng: np.random.Generator | None = None,
    chances: Array | None = None,
) -> Completion:
    """Means, or with `rng` draws. `chances` of the components take the posterior's place."""
    if rng is None:
        chances = density.probabilities(inputs) if chances is None else chances
        posterior = np.broadcast_to(chances, (inputs.table.n_rows, density.size)).T
    else:
        components = density.drawn(inputs, rng)
    found = _unfilled(density.schema, inputs)

    def fill(piece: _Piece, rng: np.random.Generator | None) -> None:
        part, params, values, batch, span = piece
        if not (unknown := part.unknown(values.take(span), batch)).any():
            return
        place, cells = (list(part.columns[: len(unknown)]), span), found.table.blocks[0].T
        if rng is None:
            own = _padded(posterior[:, span], batch)
            filled, variances = _expected(density.schema, part, params, batch, own)
            found.variances[place] = np.where(unknown, variances[:, : batch.n_rows], 0)
        else:
            filled = _drawn(
                density.schema, part, params, batch, _padded(components[span], batch), rng
            )
        cells[place] = np.where(unknown, filled[:, : batch.n_rows], cells[place])
        found.changed[place] = unknown

    _for_each_piece(density.with_all_columns(), inputs, rng, fill)
    return found


def sample(
    density: Density,
    n_rows: int,
    covariates: Table | None,
    rng: np.random.Generator,
    sequences: Array | None = None,
) -> tuple[Table, Array]:
    """New rows and their components. With constant shares, they are in order of component."""
    schema, shares, components = density.schema, density.params["weights"], None
    if covariates is None and not schema.is_chain:
        density = density.alone()
        components = np.arange(len(shares)).repeat(rng.multinomial(n_rows, shares / shares.sum()))
    inputs = Inputs(blank(schema, n_rows, rng), covariates=covariates, sequences=sequences)
    return redraw(density, inputs, rng, components)


def predicted(density: Density, inputs: Inputs) -> Array:
    """A regression's mean response for each row's predictors, whatever its own response."""
    unseen = Table((np.full((inputs.table.n_rows, 1), np.nan),), inputs.table.keys[:1])  # type: ignore[arg-type]
    schema = density.schema

    def means(model: Mixture, params: Tree, batch: Batch) -> Array:
        posterior, own = model.posterior(params, batch)[0], batch.columns(schema.runs[0])
        return _expected(schema, schema.parts[0], params, own, posterior)[0][0, : batch.n_rows]

    out = np.empty(unseen.n_rows)
    return density.map(lambda model: partial(means, model), replace(inputs, table=unseen), out)


def predicted_by_each(density: Density, inputs: Inputs) -> Array:
    certain = np.eye(density.schema.n_components, density.size)
    return np.column_stack([impute(density, inputs, chances=c).table.column(0) for c in certain])


def forecast(density: Density, inputs: Inputs, n_steps: int) -> tuple[Array, Completion]:
    """A chain's states and columns, for `n_steps` after the end of each sequence."""
    ahead = [density.filtered(inputs)[np.roll(inputs.marks() > 0, -1)]]
    for _ in range(n_steps):
        ahead.append(ahead[-1] @ density.params["transmat"])
    chances = np.stack(ahead[1:], axis=1).reshape(-1, density.size)
    dense = tuple(replace(p, options={**p.options, "sparse": False}) for p in density.schema.parts)
    density = replace(density, schema=replace(density.schema, parts=dense))
    unseen = Inputs(blank(density.schema, len(chances), np.random.default_rng(0)))
    return chances, impute(density.alone(), unseen, chances=chances)


def blank(schema: Schema, n_rows: int, rng: np.random.Generator) -> Table:
    if not schema.parts[0].width:
        from scipy.sparse import csr_array  # noqa: PLC0415 - slow to load

        return Table((np.empty((n_rows, 0)),), sparse=csr_array((n_rows, len(schema.keys))))
    cells = np.empty((len(schema.keys), n_rows))
    for part in schema.parts:
        cells[list(part.columns)] = part.blank(n_rows, rng)
    return Table((cells.T,), schema.keys, library=schema.library)


def redraw(
    density: Density, inputs: Inputs, rng: np.random.Generator, components: Array | None = None
) -> tuple[Table, Array]:
    """Every modelled cell anew, for the rows' own predictors, covariates, trials and labels."""
    schema = density.schema
    components = _prior_components(density, inputs, rng) if components is None else components
    if not schema.parts[0].width:
        sparse = schema.parts[0].draw_sparse(density.params, components, rng)  # type: ignore[attr-defined]
        return Table((np.empty((len(components), 0)),), sparse=sparse), components
    table = _unfilled(schema, inputs).table

    def fill(piece: _Piece, rng: np.random.Generator) -> None:
        part, params, values, batch, span = piece
        if part.is_joint:
            nothing = np.full(batch.values.shape, np.nan)
            batch = replace(batch, values=nothing, complete=False, memo={})
        drawn = _drawn(schema, part, params, batch, _padded(components[span], batch), rng)
        table.blocks[0].T[list(part.columns[: values.n_columns]), span] = drawn[:, : batch.n_rows]

    _for_each_piece(density.with_all_columns(), inputs, rng, fill)
    return table, components


def _prior_components(density: Density, inputs: Inputs, rng: np.random.Generator) -> Array:
    schema, n_rows = density.schema, inputs.table.n_rows
    if schema.is_chain:  # with nothing seen, the posterior is the chain itself
        return density.drawn(replace(inputs, table=blank(schema, n_rows, rng)), rng)
    shares = np.broadcast_to(density.params["weights"][:, None], (density.size, n_rows))
    if schema.covariates and inputs.covariates:
        x = schema.covariates.encode(inputs.covariates)
        gate = Gate(schema.covariates.linear())
        shares = gate.log_shares(
            density.params, Batch(x[:0], x[:1], n_rows, roles={"covariates": x})
        )[1]
    components, labels = pick(shares, rng), schema.known_components(inputs)
    return (
        components
        if labels is None
        else np.where(np.isnan(labels), components, labels).astype(np.intp)
    )


def _unfilled(schema: Schema, inputs: Inputs) -> Completion:
    """The modelled table, with categories coded as the model codes them."""
    if inputs.table.sparse is not None:
        raise InputError("A sparse matrix has no missing cells.")
    cells, levels = inputs.table.read(), dict[int, tuple[Level, ...]]()
    for part in schema.parts:
        is_coded = any(part.levels) or inputs.table.levels or part.family == "censored"
        if is_coded and (values := part.values(inputs)).sparse is None:
            cells[list(part.columns[: values.n_columns])] = values.read()
        levels |= {j: own for j, own in zip(part.columns, part.levels, strict=False) if own}
    table = replace(inputs.table, blocks=(cells.T,), levels=levels)
    return Completion(table, np.zeros(cells.shape, bool), np.zeros(cells.shape))


def _for_each_piece(
    density: Density, inputs: Inputs, rng: Any, job: Callable[[_Piece, Any], None]
) -> None:
    """Each batch has random numbers of its own, so that the threads change nothing."""
    schema, table = density.schema, density.schema.encode(inputs)
    length = max(BATCH_CELLS // (density.size * max(table.n_columns, 1)), 256)
    rows = Rows(
        table,
        lambda n_rows: padded(min(n_rows, length)),
        schema.roles(table.n_columns),
        reused=False,
    )
    parts = [(part, own, part.values(inputs)) for part, own in schema.branches(density.params)]
    streams = rng.spawn(rows.n_batches) if rng and rows.n_batches > 1 else [rng] * rows.n_batches

    def of_batch(index: int) -> None:
        batch = rows.batch(index)
        for own, run in zip(parts, schema.runs, strict=False):
            job(_Piece(*own, batch.columns(run), rows.span(index)), streams[index])

    with open_workers(density.n_jobs) if rows.n_batches > 1 else nullcontext(ALONE) as workers:
        workers.map(of_batch, rows.n_batches)


def _padded(values: Array, batch: Batch) -> Array:
    extra = values[..., :1].repeat(batch.values.shape[1] - batch.n_rows, axis=-1)
    return np.concatenate([values, extra], axis=-1)


def _expected(
    schema: Schema, part: Emission, params: Tree, batch: Batch, posterior: Array
) -> tuple[Array, Array]:
    own, rest = np.split(posterior, [schema.size_of(part)])
    mass = own.sum(axis=0, keepdims=True)
    if not len(rest):
        return part.fill(params, batch, own)
    mean, variance = part.fill(params, batch, (own + 1e-300) / (mass + len(own) * 1e-300))
    if not part.averages:
        return mean, variance
    moments = [(mean, variance), *[(0 * mean, 0 * mean)] * (len(rest) - schema.noise)]
    if schema.noise:
        low, high = part.uniform_ends(batch)
        spread = ((high - low + part.is_discrete) ** 2 - part.is_discrete) / 12
        moments.append(((low + high) / 2 + 0 * mean, spread + 0 * mean))
    means, variances = map(np.array, zip(*moments, strict=True))
    return blend(means, variances, np.concatenate([mass, rest]))


def _drawn(
    schema: Schema,
    part: Emission,
    params: Tree,
    batch: Batch,
    components: Array,
    rng: np.random.Generator,
) -> Array:
    size = schema.size_of(part)
    drawn = part.draw(params, batch, np.minimum(components, size - 1), rng)
    drawn[:, components >= size] = 0.0
    if schema.noise:
        low, high = part.uniform_ends(batch)
        uniform = low + rng.random(drawn.shape) * (high - low + part.is_discrete)
        is_noise = components == schema.n_components + schema.zero_inflated
        drawn[:, is_noise] = (np.floor(uniform) if part.is_discrete else uniform)[:, is_noise]
    return drawn
