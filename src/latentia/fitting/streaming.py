"""A fit that goes on learning, a batch of rows at a time."""

from dataclasses import replace

import numpy as np

from latentia.core import tree
from latentia.core.reduce import open_workers
from latentia.core.tree import Tree
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.engine.online import Stream
from latentia.engine.problem import Problem
from latentia.engine.result import Result
from latentia.engine.settings import Settings
from latentia.engine.stopping import Reason
from latentia.errors import InputError
from latentia.fitting.stream_sample import Learner, Refit, StreamSample
from latentia.inference.fit import Fit, Forgotten
from latentia.models.common.structure import IMPOSSIBLE
from latentia.models.structure import Fitted

STEP_ROWS, MOST_STEPS = 100, 64  # at least, and in a batch

UNLEARNT = "This batch is too far from what the model has learnt. Call fit to start anew."


def continued[S: Learner](
    fit: Fitted[S],
    batch: Inputs,
    settings: Settings,
    sample: StreamSample | None,
    refit: Refit,
) -> tuple[Fitted[S], StreamSample | None]:
    """The new fit's log-likelihood and counts are those of the batch."""
    if (stream := fit.stream) is None:
        raise InputError("The model was saved without its statistics, so it cannot go on learning.")
    if batch.table.weights is not None:
        weighting = fit.structure.weighting.continued(batch.table.weighting, batch.weight_sums)
        batch = batch.settled(weighting)
    inputs, warnings = batch.counted(), fit.warnings
    trees = [fit.structure.params, stream.average, stream.recent, sample.searched if sample else {}]
    emissions, (params, average, recent, searched) = fit.structure.emissions.extended_for(
        inputs, trees
    )
    structure = replace(fit.structure, emissions=emissions, params=params, n_jobs=settings.n_jobs)
    rows = structure.rows(inputs, reused=True)
    stream = replace(stream, average=average, recent=recent)
    if structure.unit == "row":  # so that every block is like the whole batch
        order = np.random.default_rng(stream.n_batches).permutation(rows.n_rows)
        rows = rows.like(rows.table.take(order))
    with open_workers(settings.n_jobs) as workers:
        if emissions.prior:
            rows.standardiser = ColumnSummary.of(rows, workers).standardiser()
        problem = Problem(model := structure.model_with_prior(rows), rows, workers)
        _check_shapes(
            stream, model.e_step(params, rows.like(rows.table.take(slice(1))).batch(0))[0]
        )
        if emissions.fixed and not problem.evaluate(params).log_likelihood > IMPOSSIBLE:
            structure.refuse_impossible(inputs)
        n_steps = min(max(rows.n_rows // STEP_ROWS, 1), MOST_STEPS)
        try:
            stream, params = stream.after(problem, params, n_steps)
        except ArithmeticError, np.linalg.LinAlgError:
            raise InputError(UNLEARNT) from None
        params = model.with_averages(params, stream.average, rows)
        log_likelihood = float(problem.sums(params)[1])
        gain = log_likelihood - float(problem.sums(searched)[1]) if sample else 0.0
    if not (np.isfinite(tree.flatten(params)).all() and np.isfinite(log_likelihood)):
        raise InputError(UNLEARNT)
    structure = replace(structure, params=params)
    sample = sample and sample.adding(inputs, searched, gain * rows.n_rows / rows.total)
    if sample and sample.is_due(model.n_parameters):
        if found := sample.better(structure, refit):
            structure, statistics, warnings = found
            stream = replace(stream, average=statistics, recent=statistics)
            log_likelihood = structure.log_likelihood(inputs)
        sample = StreamSample(sample.reservoir, sample.reservoir.n_seen, structure.params)
    structure = structure.tallied(inputs)
    log_prior = float(problem.with_prior(structure.params, {})[1])
    history = np.array([fit.result.history[-1], log_likelihood + log_prior])
    result = Result(
        structure.params, log_likelihood, Reason.STREAM, history, 2.0, fit.result.search, ()
    )
    return Fitted(
        structure,
        Fit(**vars(result), target=structure, data=Forgotten, log_prior=log_prior),
        n_rows=batch.n_rows,
        total_weight=rows.total,
        sample_size=structure.sample_size(inputs),
        n_missing=batch.n_missing,
        n_labelled=inputs.n_labelled,
        warnings=warnings,
        stream=stream,
        missing_codes=fit.missing_codes,
    ), sample


def _check_shapes(stream: Stream, like: Tree) -> None:
    """The kernels trust the shapes that they are given, so a file must not choose them."""

    def shapes(own: Tree) -> dict[str, tuple[int, ...]]:
        # Factors have one information for all columns, or with missing cells one for each.
        return {n: np.shape(v)[:: 2 if n.endswith("information") else 1] for n, v in own.items()}

    if not shapes(stream.average) == shapes(stream.recent) == shapes(like):
        raise InputError("The saved statistics are damaged, so the model cannot go on learning.")
