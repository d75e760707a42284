"""A fit that goes on learning, a batch of rows at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from latentia.core import tree
from latentia.core.errors import InputError
from latentia.core.reduce import open_workers
from latentia.core.tree import Tree
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.engine.online import Stream
from latentia.engine.problem import Problem
from latentia.engine.result import Result
from latentia.engine.settings import Settings
from latentia.engine.stopping import Reason
from latentia.fitting.density import IMPOSSIBLE, Density
from latentia.fitting.memory import Memory
from latentia.fitting.mixture import MixtureFit, average_shares, refuse_impossible
from latentia.fitting.schema import Schema
from latentia.fitting.subject import MixtureSubject, model_for
from latentia.inference.fit import Fit, Forgotten

STEP_ROWS, MOST_STEPS = 100, 64  # at least, and in a batch
UNLEARNT = "This batch is too far from what the model has learnt. Call fit to start anew."


def continued(
    fit: MixtureFit,
    batch: Inputs,
    settings: Settings,
    memory: Memory | None,
    search: Callable[[Inputs, Density], MixtureFit],
) -> tuple[MixtureFit, Memory | None]:
    """Its log-likelihood and its counts are the batch's. `search` fits rows, given a rival."""
    if (stream := fit.stream) is None:
        raise InputError("The model was saved without its statistics, so it cannot go on learning.")
    inputs, warnings = batch.counted(), fit.warnings
    schema, (params, average, recent, searched) = _admitting(
        fit.schema,
        inputs,
        [fit.density.params, stream.average, stream.recent, memory.searched if memory else {}],
    )
    table = schema.encode(inputs)
    if not schema.is_chain:  # so that every block is like the whole batch
        table = table.take(np.random.default_rng(stream.n_batches).permutation(table.n_rows))
    rows, stream = schema.rows(table), replace(stream, average=average, recent=recent)
    with open_workers(settings.n_jobs) as workers:
        if schema.prior:
            rows.standardiser = ColumnSummary.of(rows, workers).standardiser()
        problem = Problem(model := model_for(schema, rows), rows, workers)
        _check_shapes(stream, model.e_step(params, rows.like(table.take(slice(1))).batch(0))[0])
        if schema.fixed and not problem.evaluate(params).log_likelihood > IMPOSSIBLE:
            refuse_impossible(Density(schema, params), inputs)
        n_steps = min(max(rows.n_rows // STEP_ROWS, 1), MOST_STEPS)
        try:
            stream, params = stream.after(problem, params, n_steps)
        except ArithmeticError, np.linalg.LinAlgError:
            raise InputError(UNLEARNT) from None
        params |= average_shares(problem, params, stream.average)
        log_likelihood = float(problem.sums(params)[1])
        gain = log_likelihood - float(problem.sums(searched)[1]) if memory else 0.0
    if not (np.isfinite(tree.flatten(params)).all() and np.isfinite(log_likelihood)):
        raise InputError(UNLEARNT)
    density = Density(schema, params, settings.n_jobs)
    memory = memory and memory.adding(inputs, searched, gain * rows.n_rows / rows.total)
    if memory and memory.is_due(model.n_parameters):
        if found := memory.better(density, search):
            density, statistics, warnings = found
            stream = replace(stream, average=statistics, recent=statistics)
            log_likelihood = density.log_likelihood(inputs)
        memory = Memory(memory.reservoir, memory.reservoir.n_seen, density.params)
    log_prior = float(problem.with_prior(density.params, {})[1])
    history = np.array([fit.result.history[-1], log_likelihood + log_prior])
    result = Result(
        density.params, log_likelihood, Reason.STREAM, history, 2.0, fit.result.search, ()
    )
    subject = MixtureSubject(density.schema, settings.n_jobs)
    return MixtureFit(
        density, Fit(**vars(result), target=subject, data=Forgotten, log_prior=log_prior),
        batch.n_rows, rows.total, batch.n_missing, inputs.n_labelled, 0.0, warnings, stream,
    ), memory  # fmt: skip


def _check_shapes(stream: Stream, like: Tree) -> None:
    """The kernels trust the shapes that they are given, so a file must not choose them."""

    def shapes(own: Tree) -> dict[str, tuple[int, ...]]:
        # Factors have one information for all columns, or with missing cells one for each.
        return {n: np.shape(v)[:: 2 if n.endswith("information") else 1] for n, v in own.items()}

    if not shapes(stream.average) == shapes(stream.recent) == shapes(like):
        raise InputError("The saved statistics are damaged, so the model cannot go on learning.")


def _admitting(schema: Schema, inputs: Inputs, trees: list[Tree]) -> tuple[Schema, list[Tree]]:
    """With room in the parameters and the statistics for what the batch has for the first time."""
    parts = []
    for index, part in enumerate(schema.parts):
        prefix = schema.prefix(index)
        part, grown = part.extended_for(inputs, [tree.branch(own, prefix) for own in trees])
        trees = [own | tree.prefixed(new, prefix) for own, new in zip(trees, grown, strict=True)]
        if schema.noise:
            old, new = part.facts, part.with_ranges(part.values(inputs)).facts
            low, high = np.fmin(old["low"], new["low"]), np.fmax(old["high"], new["high"])
            part = part.with_facts(low=low, high=high)
        if part.levels != schema.parts[index].levels and schema.fixed.keys() & part.constraints():
            raise InputError(
                "The batch has a new category, for which the fixed values have no room."
            )
        parts.append(part)
    return replace(schema, parts=tuple(parts)), trees
