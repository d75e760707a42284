"""A mixture with its parameters set: labels, probabilities and scores for any rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from latentia.core import tree
from latentia.core.errors import InputError
from latentia.core.reduce import ALONE, Workers, open_workers
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.inputs import Inputs
from latentia.data.levels import array_of
from latentia.fitting.schema import Schema

FEW_CELLS, BLOCK_CELLS = 1 << 15, 1 << 19  # of all components, and of a pair of blocks
IMPOSSIBLE = -1e99  # the kernels' stand-ins for log 0 are below this


def weighted_total(values: Array, inputs: Inputs) -> float:
    weights = inputs.table.weights
    return float(values.sum() if weights is None else values[weights > 0] @ weights[weights > 0])


@dataclass(frozen=True)
class Density:
    schema: Schema
    params: Tree
    n_jobs: int | None = None

    @property
    def size(self) -> int:
        return len(self.params["weights"])

    def publish(self) -> Tree:
        return self.schema.publish(self.params)

    def labels(self, inputs: Inputs) -> Array:
        return self.map(lambda model: model.labels, inputs, np.empty(inputs.table.n_rows, np.int64))

    def named(self, components: Array) -> Array:
        """By the classes, if the labels had names."""
        if not self.schema.classes:
            return components
        return np.asarray(array_of(self.schema.component_labels)[components])

    def named_labels(self, inputs: Inputs) -> Array:
        return self.named(self.labels(inputs))

    def probabilities(self, inputs: Inputs) -> Array:
        return self.map(
            lambda model: model.probabilities, inputs, np.empty((inputs.table.n_rows, self.size))
        )

    def filtered(self, inputs: Inputs) -> Array:
        """Of a chain's states, given the steps so far."""
        return self.map(
            lambda model: model.filtered, inputs, np.empty((inputs.table.n_rows, self.size))
        )

    def factor_scores(self, inputs: Inputs) -> Array:
        """A factor model's posterior means, rotated as its loadings are."""
        turn = self.schema.parts[0].turn(self.params, 0)  # type: ignore[attr-defined]
        back, out = np.linalg.inv(turn), np.empty((inputs.table.n_rows, self.schema.order))
        return self.map(lambda model: lambda *own: back @ model.scores(*own), inputs, out)

    def drawn(self, inputs: Inputs, rng: np.random.Generator) -> Array:
        """Each row's component, from the posterior."""
        out, alone = np.empty(inputs.table.n_rows, np.int64), replace(self, n_jobs=1)
        return alone.map(lambda model: partial(model.drawn, rng=rng), inputs, out)

    def alone(self) -> Density:
        """For a row with no covariates or neighbours, which has the average shares."""
        schema = replace(self.schema, covariates=None)
        return replace(self, schema=replace(schema, kind="Mixture") if schema.is_chain else schema)

    def score_rows(self, inputs: Inputs) -> Array:
        scores = self.map(lambda model: model.score_rows, inputs, np.empty(inputs.table.n_rows))
        return (
            scores
            if scores.min() > IMPOSSIBLE or not self.schema.fixed
            else np.where(scores > IMPOSSIBLE, scores, -np.inf)
        )

    def log_likelihood(self, inputs: Inputs) -> float:
        return weighted_total(self.score_rows(inputs), inputs)

    def with_all_columns(self) -> Density:
        """With no column set aside, since one that follows from others also tells of them."""
        parts, params = [], dict(self.params)
        for index, (part, own) in enumerate(self.schema.branches(self.params)):
            part, own = part.with_all_columns(own)
            parts.append(part)
            params |= tree.prefixed(own, self.schema.prefix(index))
        return replace(
            self, schema=replace(self.schema, parts=tuple(parts), fixed={}), params=params
        )

    def map(
        self, job: Callable[[Any], Callable[[Tree, Batch], Array]], inputs: Inputs, out: Array
    ) -> Array:
        """Fill `out` with what `job` of the model gives for each batch, as (…, rows)."""
        schema, n_rows = self.schema, inputs.table.n_rows
        hidden = [
            column
            for part, run in zip(schema.parts, schema.runs, strict=False)
            for column in part.sources(run)
        ]
        wide = self.with_all_columns() if hidden else self

        def fill(some: Inputs, own: Array, workers: Workers) -> None:
            table = schema.encode(some)
            rows, model = schema.rows(table, reused=False), schema.model(table.n_columns)

            def of_batch(index: int) -> None:
                batch = rows.batch(index)
                result = job(model)(self.params, batch)
                if (
                    hidden
                    and (lacking := np.isnan(batch.values[hidden, : batch.n_rows]).any(0)).any()
                ):
                    widely = job(wide.schema.model(table.n_columns))(wide.params, batch)
                    result = np.where(lacking, widely, result)
                own[rows.span(index)] = result.T

            workers.map(of_batch, rows.n_batches)

        n_cells = n_rows * sum(table.n_columns for table in inputs.tables)
        if n_cells * self.size < FEW_CELLS and inputs.table.sparse is None:
            fill(inputs, out, ALONE)
            return out
        # Checking and coding the cells is most of the work for many families, so it is shared too.
        count = 1 if schema.is_chain else 2 * min(n_cells // BLOCK_CELLS, n_rows // 2) or 1
        spans = [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]
        with open_workers(self.n_jobs) as workers:
            if count > 1:
                with suppress(InputError):  # new categories may be most of a span, and not of all
                    workers.map(lambda i: fill(inputs.take(spans[i]), out[spans[i]], ALONE), count)
                    return out
            fill(inputs, out, workers)
        return out
