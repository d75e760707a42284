"""The structure of a hidden Markov model."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np

from latentia.core.constraints import Constraint, simplex
from latentia.core.known import KnownValues
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.data.sequences import FIRST
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.families.base.design import Design
from latentia.models.description import Description
from latentia.models.discrete.posterior import shares_of
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.hmm.chain import Initial, Transition
from latentia.models.hmm.covariates import CovariateTransition
from latentia.models.hmm.description import ChainDescription
from latentia.models.hmm.forecast import mixed_over, states_ahead
from latentia.models.hmm.model import ChainModel
from latentia.models.mixture.structure import MixtureStructure
from latentia.models.structure import Ahead, Fitted, Future


class ChainStructure(DiscreteStructure[ChainModel]):
    name, command_name = "HiddenMarkovModel", "hmm"
    noun = label_heading = "state"
    unit = "sequence"
    options = {
        "n_components": 1,
        "families": "auto",
        "covariance_type": "full",
        "fixed": None,
        "prior": None,
    }
    accepts = frozenset(
        {"sample_weight", "labels", "sequences", "time", "covariates", "checkpoint"}
    )

    @classmethod
    def _covariate_design(cls, inputs: Inputs) -> Design | None:
        """No move leads into a sequence's first row, so its covariates may be anything."""
        if inputs.covariates is None:
            return None
        if not (later := np.flatnonzero(inputs.marks() != FIRST)).size:
            raise InputError(
                "Every sequence has one step, so there is no move for covariates to drive."
            )
        return super()._covariate_design(inputs.take(later))

    def _encoded_covariates(self, design: Design, table: Table, inputs: Inputs) -> Array:
        x = np.zeros((len(design.terms), table.n_rows))
        if (later := np.flatnonzero(inputs.marks() == 0)).size:
            x[:, later] = design.encode(table.take(later))
        return x

    def build(self) -> ChainModel:
        k, fixed = self.n_components, self.emissions.fixed
        transition = (
            CovariateTransition(k, design=design)
            if (design := self.covariates)
            else Transition(k, fixed.get("transmat"))
        )
        return ChainModel(
            initial=Initial(k, fixed.get("startprob")),
            transition=transition,
            family=self.emissions.family,
            n_components=k,
            has_fixed=bool(fixed),
        )

    @property
    def constraints(self) -> dict[str, Constraint]:
        return {"startprob": simplex, "transmat": simplex} | super().constraints

    def publish_hidden(self, params: Tree) -> Tree:
        return {"startprob": params["startprob"], **self.model.transition.publish(params)}

    def count_components(self, known: KnownValues) -> int:
        return known.size("startprob")

    def unpublish_hidden(self, known: KnownValues) -> Tree:
        """If the chain has changed, the "weights" become the states' shares in the long run."""
        transition, k = self.model.transition, self.n_components
        params = {"startprob": known.get("startprob", (k,), simplex), **transition.unpublish(known)}
        published = self.publish_hidden(params)
        if self.params and not known.any_changed(published):
            return params | {"weights": self.shares}
        # Averaged with staying, so that a chain that cycles also settles.
        lazy_chain = (published["transmat"] + np.eye(k)) / 2
        return params | {
            "weights": shares_of(params["startprob"] @ np.linalg.matrix_power(lazy_chain, 2**20))
        }

    def is_fixable(self, name: str) -> bool:
        return not (self.covariates and name.startswith(("transmat", "transition_")))

    def _hidden_warnings(self, inputs: Inputs, statistics: Tree) -> Iterator[str]:
        if inputs.marks().all():
            yield (
                "Every sequence has one step, so transitions cannot be estimated. The fit is a "
                "mixture's."
            )
            return
        others, names = ~np.eye(self.n_components, dtype=bool), self.component_names
        names = list(map(repr, names)) if self.classes else names  # so that a report finds them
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
            yield (
                f"The covariates foretell the moves out of {named}, so their coefficients have no "
                "finite best value. Use prior={'weight_concentration': 2}."
            )

    def marginal(self) -> MixtureStructure:
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        named = {side: names for side, names in self.named.items() if side != "covariates"}
        return replace(MixtureStructure(**own), covariates=None, named=named)

    def sample(self, n_rows: int, rng: np.random.Generator, **sides: Any) -> tuple[Table, Array]:
        """Without the covariates, they are taken at their averages."""
        if self.covariates and not sides.get("covariates"):
            params = self.params | self.publish_hidden(self.params)
            return replace(self, covariates=None, params=params).sample(n_rows, rng, **sides)
        return super().sample(n_rows, rng, **sides)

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
