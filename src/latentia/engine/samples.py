"""The samples on which a search works, from the smallest that can rank starts up to all rows."""

import math
from functools import partial
from typing import cast

from latentia.core.policy import Policy
from latentia.core.protocols import Data, SampleableData, SearchableModel
from latentia.core.tree import Tree
from latentia.engine.problem import Problem


def first_sample(problem: Problem[SearchableModel]) -> SampleableData:
    """A small table is its own first sample, in an order that does not depend on the user's."""
    size, in_memory = problem.model.sample_size, cast(SampleableData, problem.data).in_memory
    return in_memory.sample(in_memory.n_rows if in_memory.n_rows <= 3 * size else size)


def larger_samples(
    problem: Problem[SearchableModel], first: Data, params: Tree, policy: Policy
) -> tuple[list[Data], list[Data]]:
    """The samples on which candidates are only screened, and those to climb on, up to all rows.

    The rows that `params` fit worst are in each, so that no rare group is missed.
    """
    model, data = problem.model, cast(SampleableData, problem.data)
    if first.n_rows == data.n_rows:
        return [], [data]
    worst = data.worst_rows(partial(model.score_rows, params), first.n_rows // 4, problem.workers)
    in_memory = data.in_memory
    needed = policy.rows_per_parameter * model.n_parameters
    enough = max(first.n_rows, needed, policy.free_cost / model.row_cost)
    enough = enough if 2 * enough <= in_memory.n_rows else in_memory.n_rows

    def between(low: float, high: float) -> list[Data]:
        """In equal ratios, from `low` rows to just short of `high`."""
        count = math.ceil(math.log(high / low, policy.growth))
        return [
            in_memory.sample(round(low * (high / low) ** (i / count)), worst) for i in range(count)
        ]

    ladder = [*between(enough, in_memory.n_rows), in_memory, *[data] * (not data.is_in_memory)]
    return between(first.n_rows, enough), ladder
