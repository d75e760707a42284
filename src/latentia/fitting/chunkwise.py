"""A fitted model, applied to rows that are in chunks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latentia.core.reduce import plus
from latentia.core.tree import Array
from latentia.data.chunks import Chunks
from latentia.data.inputs import Inputs
from latentia.fitting.completion import blank
from latentia.fitting.density import Density
from latentia.fitting.subject import read_chunks

type Job = Callable[[Density, Inputs], Array]
"""It gives something for each row."""


def each_row(job: Job, density: Density, X: Chunks, y: Any, sides: dict[str, Any]) -> Any:
    """See `Chunks.array`."""
    results = results_of(job, density, X, y, {**sides, "sample_weight": None})
    return results.array(job(density, _example(density)), density.n_jobs)


def results_of(job: Job, density: Density, X: Chunks, y: Any, sides: dict[str, Any]) -> Chunks:
    """With a chunk for each of X's."""
    results = _read(density, X, y, sides).map(partial(job, replace(density, n_jobs=1)))
    return results.recut(X.sizes, _joined) if density.schema.is_chain else results


def totals(density: Density, X: Chunks, y: Any, sides: dict[str, Any]) -> tuple[float, float]:
    """The log-likelihood, and the rows' weight."""
    alone, chunks = replace(density, n_jobs=1), _read(density, X, y, sides)
    log_likelihood, weight = chunks.fold(
        lambda some: np.array([alone.log_likelihood(some), some.table.total]),
        plus,
        density.n_jobs,
    )
    return float(log_likelihood), float(weight)


def _example(density: Density) -> Inputs:
    """One row, from which to learn the shape and the type of a result without reading any."""
    schema = density.schema
    design = getattr(schema.parts[0], "design", None)
    predictors, covariates = (own.example() if own else None for own in (design, schema.covariates))
    return Inputs(
        blank(schema, 1, np.random.default_rng(0)).select(
            [0] if design else range(len(schema.keys))
        ),
        predictors,
        covariates,
    )


def _read(density: Density, X: Chunks, y: Any, sides: dict[str, Any]) -> Chunks:
    return read_chunks(density.schema, X, y=y if density.schema.is_regression else None, **sides)


def _joined(spans: Sequence[slice], *arrays: Array) -> Array:
    return np.concatenate([array[span] for array, span in zip(arrays, spans, strict=True)])
