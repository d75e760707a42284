"""The structure of a hidden Markov model."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np

from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.models.common.structure import IMPOSSIBLE
from latentia.models.description import Description
from latentia.models.hmm.description import ChainDescription
from latentia.models.hmm.forecast import mixed_over, states_ahead
from latentia.models.hmm.plan import PlannedChain
from latentia.models.mixture.structure import MixtureStructure
from latentia.models.structure import Ahead, Fitted, Future, weighted_total

UNBOUNDED = (
    "so their coefficients have no finite best value. Use prior={'weight_concentration': 2}."
)


class ChainStructure(PlannedChain):
    name, command_name = "HiddenMarkovModel", "hmm"
    noun = label_heading = "state"
    unit = "sequence"
    options = {
        "n_components": 1,
        "families": "auto",
        "covariance_type": "full",
        "initial": "estimated",
        "n_mix": 1,
        "zero_inflated": False,
        "fixed": None,
        "prior": None,
    }
    accepts = frozenset({
        "sample_weight", "labels", "sequences", "time", "covariates", "start_covariates",
        "checkpoint",
    })  # fmt: skip

    def _hidden_warnings(self, inputs: Inputs, statistics: Tree) -> Iterator[str]:
        if self.model.initial.unbounded(statistics):
            yield f"The start covariates foretell the first state, {UNBOUNDED}"
        if inputs.marks().all():
            yield (
                "Every sequence has one step, so transitions cannot be estimated. The fit is a "
                "mixture's."
            )
            return
        others, names = ~np.eye(self.n_components, dtype=bool), self.names_in_warnings
        may_leave = (others & (self.emissions.fixed.get("transmat", np.nan) != 0)).any(axis=1)
        is_visited = statistics["count"] >= 0.5
        never_left = (
            is_visited
            & may_leave
            & (statistics["transition_counts"].sum(axis=1, where=others) < 0.5)
        )
        for states, what in (~is_visited, "visits"), (never_left, "leaves"):
            if states.any():
                named = listing("state", [names[k] for k in np.flatnonzero(states)])
                yield f"The data never {what} {named}, so it does not tell what comes after."
        if left := self.model.transition.unbounded(statistics):
            named = listing("state", [names[k] for k in left])
            yield f"The covariates foretell the moves out of {named}, {UNBOUNDED}"

    def marginal(self) -> MixtureStructure:
        own = {field.name: getattr(self, field.name) for field in fields(MixtureStructure)}
        named = {side: names for side, names in self.named.items() if "covariates" not in side}
        return replace(MixtureStructure(**own), covariates=None, named=named, is_panel=False)

    def sample(self, n_rows: int, rng: np.random.Generator, **sides: Any) -> tuple[Table, Array]:
        """Covariates that are not given are taken at their averages."""
        if sides.get("start_covariates") and not self.start_covariates:
            raise InputError("The model was fitted without start_covariates, so it needs none.")
        lacking = [side for side in ("covariates", "start_covariates") if not sides.get(side)]
        if not self.designs.keys() & lacking:
            return super().sample(n_rows, rng, **sides)
        averaged: dict[str, Any] = dict.fromkeys(lacking)
        params = self.params | self.publish_hidden(self.params)
        return replace(self, params=params, **averaged).sample(n_rows, rng, **sides)

    def decoded(self, inputs: Inputs, by_path: bool) -> tuple[float, Array]:
        """The best path and its log-probability, or the best states and their summed chances."""
        if by_path:
            out = np.empty((inputs.table.n_rows, 2))
            states, terms = self.map(lambda model: model.path_terms, inputs, out).T
        else:
            chances = self.probabilities(inputs)
            states, terms = chances.argmax(axis=1), chances.max(axis=1) * ~inputs.is_skipped
        score = weighted_total(terms, self.lagged(inputs))
        return score if score > IMPOSSIBLE else -np.inf, states.astype(np.int64)

    def filtered(self, inputs: Inputs) -> Array:
        """The states' probabilities, given the steps so far."""
        out = np.empty((inputs.table.n_rows, self.n_components))
        return self.map(lambda model: model.filtered, inputs, out)

    def forecast(self, inputs: Inputs, future: Future) -> Ahead:
        chances = states_ahead(*self.last_and_moves(inputs, future))
        return mixed_over(self.marginal(), chances.reshape(-1, self.n_components))

    def last_and_moves(self, inputs: Inputs, future: Future) -> tuple[Array, Iterable[Array]]:
        """The states' probabilities at each sequence's end, and each later step's matrices."""
        self.check_covariates(future.covariates)
        last = self.filtered(inputs)[np.roll(inputs.marks() > 0, -1)]
        transition = self.model.transition
        return last, transition.ahead(self.params, len(last), future.n_steps, future.covariates)

    def drawn_from_prior(self, inputs: Inputs, rng: np.random.Generator) -> Array:
        """With nothing seen, the posterior is the chain itself."""
        return self.drawn(replace(inputs, table=self.blank(inputs.table.n_rows, rng)), rng)

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        return ChainDescription(fit, inputs)
