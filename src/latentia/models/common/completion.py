"""Cells that were not seen: their means and variances, or draws."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from latentia.core.reduce import ALONE, open_workers
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, padded
from latentia.data.inputs import Inputs
from latentia.data.rows import Rows
from latentia.data.table import Level, Table
from latentia.errors import InputError
from latentia.families.base.emission import Emission, blend
from latentia.models.common.emissions import Emissions
from latentia.models.structure import Completion

BATCH_CELLS = 1 << 20  # of every component's view of every column


class _Columns(NamedTuple):
    """One emission's columns of one batch."""

    emission: Emission
    params: Tree
    values: Table
    batch: Batch
    span: slice


class Completer:
    """Fills a copy of the modelled table. `rows` are `inputs`, encoded with all their columns."""

    def __init__(
        self, emissions: Emissions, params: Tree, inputs: Inputs, rows: Rows, n_jobs: int | None
    ) -> None:
        self._emissions = emissions
        self._params = params
        self._inputs = inputs
        self._n_jobs = n_jobs
        length = max(
            BATCH_CELLS // (emissions.size * emissions.n_mix * max(rows.table.n_columns, 1)), 256
        )
        self._rows = Rows(rows.table, lambda n: padded(min(n, length)), rows.roles, reused=False)
        self._found = _unfilled(emissions, inputs)

    def with_means(self, posterior: Array) -> Completion:
        """`posterior` is (components, rows)."""

        def means(own: _Columns, _: Any) -> tuple[Array, Array]:
            shares = _padded(posterior[:, own.span], own.batch)
            return expected(self._emissions, own.emission, own.params, own.batch, shares)

        return self._filled(means, None)

    def with_draws(self, components: Array, rng: np.random.Generator) -> Completion:
        def draws(own: _Columns, rng: np.random.Generator) -> tuple[Array, None]:
            return self._drawn(own, components, rng), None

        return self._filled(draws, rng)

    def redrawn(self, components: Array, rng: np.random.Generator) -> Table:
        """Every modelled cell anew, whether it was seen or not."""
        cells = self._found.table.blocks[0].T

        def fill(own: _Columns, rng: np.random.Generator) -> None:
            if own.emission.is_joint:
                nothing = np.full(own.batch.values.shape, np.nan)
                own = own._replace(
                    batch=replace(own.batch, values=nothing, complete=False, memo={})
                )
            columns = list(own.emission.columns[: own.values.n_columns])
            cells[columns, own.span] = self._drawn(own, components, rng)[:, : own.batch.n_rows]

        self._for_each(fill, rng)
        return self._found.table

    def _filled(
        self, guess: Callable[[_Columns, Any], tuple[Array, Array | None]], rng: Any
    ) -> Completion:
        found, cells = self._found, self._found.table.blocks[0].T

        def fill(own: _Columns, rng: Any) -> None:
            if not (unknown := own.emission.unknown(own.values.take(own.span), own.batch)).any():
                return
            place, n_rows = (list(own.emission.columns[: len(unknown)]), own.span), own.batch.n_rows
            values, variances = guess(own, rng)
            cells[place] = np.where(unknown, values[:, :n_rows], cells[place])
            found.changed[place] = unknown
            if variances is not None:
                found.variances[place] = np.where(unknown, variances[:, :n_rows], 0)

        self._for_each(fill, rng)
        return found

    def _for_each(self, job: Callable[[_Columns, Any], None], rng: Any) -> None:
        """Each batch has random numbers of its own, so that the threads change nothing."""
        rows, branches = self._rows, self._emissions.branches(self._params)
        each = [(emission, own, emission.values(self._inputs)) for emission, own in branches]
        streams = (
            rng.spawn(rows.n_batches) if rng and rows.n_batches > 1 else [rng] * rows.n_batches
        )

        def of_batch(index: int) -> None:
            batch = rows.batch(index)
            for own, run in zip(each, self._emissions.runs, strict=True):
                job(_Columns(*own, batch.columns(run), rows.span(index)), streams[index])

        with open_workers(self._n_jobs) if rows.n_batches > 1 else nullcontext(ALONE) as workers:
            workers.map(of_batch, rows.n_batches)

    def _drawn(self, own: _Columns, components: Array, rng: np.random.Generator) -> Array:
        emissions, (emission, params, _, batch, span) = self._emissions, own
        size, components = emissions.size_of(emission), _padded(components[span], batch)
        drawn = emission.draw(params, batch, np.minimum(components, size - 1), rng)
        drawn[:, components >= size] = 0.0
        if (zeros := emissions.extra_zeros(emission, params)) is not None:
            drawn[rng.random(drawn.shape) < zeros[components].T] = 0.0
        if emissions.noise:
            low, high = emission.uniform_ends(batch)
            uniform = low + rng.random(drawn.shape) * (high - low + emission.is_discrete)
            is_noise = components == emissions.size - 1
            drawn[:, is_noise] = (np.floor(uniform) if emission.is_discrete else uniform)[
                :, is_noise
            ]
        return drawn


def expected(
    emissions: Emissions, emission: Emission, params: Tree, batch: Batch, posterior: Array
) -> tuple[Array, Array]:
    """Each cell's mean and variance over all components, those of zeros and noise included."""
    if (zeros := emissions.extra_zeros(emission, params)) is not None:
        (means, variances), kept = emission.moments(params, batch), 1 - zeros[..., None]
        return blend(kept * means, kept * (variances + (1 - kept) * means**2), posterior)
    own, rest = np.split(posterior, [emissions.size_of(emission)])
    mass = own.sum(axis=0, keepdims=True)
    if not len(rest):
        return emission.fill(params, batch, own)
    mean, variance = emission.fill(params, batch, (own + 1e-300) / (mass + len(own) * 1e-300))
    if not emission.averages:
        return mean, variance
    moments = [(mean, variance), *[(0 * mean, 0 * mean)] * (len(rest) - emissions.noise)]
    if emissions.noise:
        low, high = emission.uniform_ends(batch)
        spread = ((high - low + emission.is_discrete) ** 2 - emission.is_discrete) / 12
        moments.append(((low + high) / 2 + 0 * mean, spread + 0 * mean))
    means, variances = map(np.array, zip(*moments, strict=True))
    return blend(means, variances, np.concatenate([mass, rest]))


def _unfilled(emissions: Emissions, inputs: Inputs) -> Completion:
    """The modelled table, with categories coded as the model codes them."""
    if inputs.table.sparse is not None:
        raise InputError("A sparse matrix has no missing cells.")
    cells, levels = inputs.table.read(), dict[int, tuple[Level, ...]]()
    for emission in emissions:
        is_coded = any(emission.levels) or inputs.table.levels or emission.is_interval
        if is_coded and (values := emission.values(inputs)).sparse is None:
            cells[list(emission.columns[: values.n_columns])] = values.read()
        levels |= {j: own for j, own in zip(emission.columns, emission.levels, strict=False) if own}
    table = replace(inputs.table, blocks=(cells.T,), levels=levels)
    return Completion(table, np.zeros(cells.shape, bool), np.zeros(cells.shape))


def _padded(values: Array, batch: Batch) -> Array:
    extra = values[..., :1].repeat(batch.values.shape[1] - batch.n_rows, axis=-1)
    return np.concatenate([values, extra], axis=-1)
