"""The structure of a switching regression: the regression family under a chain."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from latentia.core.known import KnownValues
from latentia.core.text import count, listing
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.rows import Rows
from latentia.data.table import Key, Level, Table, heading
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.families.base.design import MOST_TERMS, Design
from latentia.models.description import Description
from latentia.models.hmm.chain import steps_in
from latentia.models.hmm.forecast import states_ahead
from latentia.models.hmm.model import ChainModel
from latentia.models.hmm.structure import ChainStructure
from latentia.models.regression.structure import RegressionStructure
from latentia.models.structure import Ahead, Coded, Completion, Fitted, Future, Spec
from latentia.models.switching.description import SwitchingDescription
from latentia.models.switching.lags import earlier, first_modelled, lag_names, with_lags
lazy from latentia.families.regression.emission import RegressionEmission
lazy from latentia.models.switching.paths import Autoregression, Outlook


class SwitchingStructure(RegressionStructure[ChainModel], ChainStructure):
    """Its emission's predictors end with the lags. Its methods take the rows without them."""

    name, command_name = "SwitchingRegression", "switching"
    options = {
        "n_components": 1,
        "family": "gaussian",
        "lags": 0,
        "common": (),
        "equal_scale": False,
        "initial": "estimated",
        "fixed": None,
        "prior": None,
    }
    accepts = ChainStructure.accepts | {"y", "offset"}

    @classmethod
    def _n_responses(cls, table: Table, spec: Spec) -> int:
        return table.n_columns if spec["family"] == "gaussian" else 1

    @classmethod
    def plan(cls, inputs: Inputs, spec: Spec) -> Self:
        (emission,), lags = cls._assign(inputs.table, spec), _checked_lags(spec)
        if lags:
            emission = emission.learn(replace(inputs, predictors=inputs.features.select([])))
            _check_room(inputs, emission.values(inputs), lags, lag_names(emission, lags))
            modelled = with_lags(inputs, emission, lags).counted()
        structure = super().plan(modelled if lags else inputs, spec)
        return structure._with_lags(lags, inputs.features.keys)

    @classmethod
    def outline(
        cls,
        spec: Spec,
        known: KnownValues,
        keys: Sequence[Key],
        levels: Mapping[Key, Sequence[Level]],
    ) -> Self:
        d, lags = known.size("intercept", 1), _checked_lags(spec)
        n_terms = np.size(known.values.get("coef", ())) // known.array("intercept").size
        keys, y = tuple(keys or range(n_terms - lags * d)), ("y",) if d == 1 else range(d)
        (emission,) = cls._assign(Table((np.empty((0, d)),), tuple(y)), spec)
        names = (*map(heading, keys), *lag_names(emission, lags)) if lags else keys
        return cls._outline(spec, known, y, Design.unscaled("predictor", names))._with_lags(
            lags, keys
        )

    def _with_lags(self, lags: int, features: Sequence[Key]) -> Self:
        emission = self.emissions.first.with_options(lags=lags, features=list(features))
        return replace(self, emissions=replace(self.emissions, each=(emission,)))

    @property
    def lags(self) -> int:
        return int(self.emissions.first.options["lags"])

    @property
    def features(self) -> Sequence[Key]:
        return tuple(self.emissions.first.options["features"])

    def why_unfixable(self, name: str) -> str | None:
        if self.n_responses > 1 and name in ("scale", "covariances"):
            return "the covariances of several responses are always estimated"
        return super().why_unfixable(name)

    # Rows

    def lagged(self, inputs: Inputs) -> Inputs:
        return with_lags(inputs, self.emissions.first, self.lags) if self.lags else inputs

    def rows(self, inputs: Inputs, *, reused: bool = False, scale: float = 1.0) -> Rows:
        return super().rows(self.lagged(inputs), reused=reused, scale=scale)

    def informative(self, inputs: Inputs) -> Array:
        return super().informative(self.lagged(inputs)) & (steps_in(inputs.marks()) >= self.lags)

    def map(self, job: Any, inputs: Inputs, out: Array) -> Array:
        """A row that only starts the lags has the state of the first that is modelled."""
        found = super().map(job, inputs, out)
        return found[first_modelled(inputs.marks(), self.lags)] if self.lags else found

    def score_rows(self, inputs: Inputs) -> Array:
        return np.where(steps_in(inputs.marks()) < self.lags, 0, super().score_rows(inputs))

    def _past(self, inputs: Inputs) -> Array:
        """(rows, lags × responses)"""
        return earlier(self.emissions.first.values(inputs).read(), inputs.marks(), self.lags).T

    # Predictions

    @cached_property
    def _autoregression(self) -> Autoregression:
        emission = cast(RegressionEmission, self.emissions.first)
        return Autoregression(emission, self.params, self.lags)

    def _levels(self, predictors: Table, offsets: Array | float) -> Array:
        """See `Autoregression.levels`."""
        keys = tuple(self.features)
        terms = replace(self.design, keys=keys, levels=self.design.levels[: len(keys)])
        levels = self._autoregression.levels(terms.expanded(predictors))
        return np.asarray(levels + np.reshape(offsets, (-1, 1, 1)))

    def _levels_of(self, inputs: Inputs) -> Array:
        inputs = inputs.take(first_modelled(inputs.marks(), self.lags))
        return self._levels(inputs.features, inputs.offsets() if inputs.offset else 0.0)

    def predicted_by_each(self, inputs: Inputs) -> Array:
        means = self._autoregression.moments(self._past(inputs), self._levels_of(inputs))[0]
        return means if self.n_responses > 1 else means[..., 0]

    def predicted(self, inputs: Inputs) -> Array:
        """One step ahead: given the rows before it, and its own predictors."""
        chances = self.filtered(replace(inputs, table=inputs.table.blanked(), labels=None))
        if (later := np.flatnonzero(steps_in(inputs.marks()) > self.lags)).size:
            covariates = inputs.covariates and inputs.covariates.take(later)
            (moves,) = self.model.transition.ahead(self.params, len(later), 1, covariates)
            chances[later] = np.vecmat(self.filtered(inputs)[later - 1], moves)
        return np.asarray(np.einsum("nk,nk...->n...", chances, self.predicted_by_each(inputs)))

    def posterior_columns(self, inputs: Inputs) -> dict[str, Array | Coded]:
        means, names = self.predicted(inputs), self.emissions.first.headings
        names = [f"prediction_{name}" for name in names] if names[1:] else ["prediction"]
        return super().posterior_columns(inputs) | dict(
            zip(names, np.atleast_2d(means.T), strict=True)
        )

    def impute(self, inputs: Inputs, rng: np.random.Generator | None = None) -> Completion:
        if self.lags:
            raise InputError(
                "With lags, a missing response is also a missing predictor of the next rows, so "
                "this model cannot fill it. A state-space model can."
            )
        return super().impute(inputs, rng)

    def forecast(self, inputs: Inputs, future: Future) -> Ahead:
        if future.n_steps > 1:
            self._refuse_unknown_trials("Forecast one step.")
        last, moves = self.last_and_moves(inputs, future)
        shape = len(last), future.n_steps, self.n_components, self.n_responses
        levels = self._levels(*self._known_ahead(future, len(last))).reshape(shape)
        outlook = Outlook(self._autoregression, self._latest(inputs), last, list(moves), levels)
        chances = states_ahead(last, outlook.moves)
        means, variances = (own.reshape(-1, shape[-1]).T for own in outlook.moments(chances))
        table = Table((means.T,), self.emissions.first.keys)
        return Ahead(chances.reshape(-1, shape[2]), table, variances, outlook.quantiles, True)

    def _refuse_unknown_trials(self, advice: str) -> None:
        if self.lags and len(self.keys) > self.n_responses:
            raise InputError(
                f"The lags are counts of successes, and new rows' trials are unknown. {advice}"
            )

    def _known_ahead(self, future: Future, n_sequences: int) -> tuple[Table, Array | float]:
        n_rows = n_sequences * future.n_steps
        for given, is_needed, name, keyword in (
            (
                future.predictors,
                bool(self.features),
                listing("predictor", list(map(repr, self.features)) or ["X"]),
                "future_X",
            ),
            (future.offset, self.has_offset, "an offset", "future_offset"),
        ):
            if given and not is_needed:
                raise InputError(f"The model has no use for {keyword}.")
            if is_needed and (given is None or given.n_rows != n_rows):
                raise InputError(
                    f"The model has {name}, so a forecast needs {keyword}, with a row for "
                    f"each step ahead of each sequence: {n_rows:,} in all."
                )
        predictors = future.predictors or Table((np.empty((n_rows, 0)),))
        return predictors, Inputs(
            predictors, offset=future.offset
        ).offsets() if future.offset else 0.0

    def _latest(self, inputs: Inputs) -> Array:
        """The past of the step after each sequence."""
        y, marks = self.emissions.first.values(inputs), inputs.marks()
        lasts = np.flatnonzero(np.roll(marks > 0, -1))
        for last in lasts[steps_in(marks)[lasts] + 1 < self.lags][:1]:
            raise InputError(
                f"A forecast needs the last {count(self.lags, 'response')}, and the sequence that "
                f"ends at {y.name_rows([last])} has fewer."
            )
        latest = y.take((lasts[:, None] - np.arange(self.lags)).ravel())
        for row, column in np.argwhere(np.isnan(values := latest.read()).T)[:1]:
            raise InputError(
                f"The response in {latest.place(column, row)} is missing, and a forecast needs it "
                "as a lag. End the rows before it."
            )
        return values.T.reshape(len(lasts), -1)

    # Draws

    def drawn_from_prior(self, inputs: Inputs, rng: np.random.Generator) -> Array:
        return self.drawn(replace(inputs, table=inputs.table.blanked()), rng)

    def _cells(self, inputs: Inputs, components: Array, rng: np.random.Generator) -> Table:
        """The first rows of a sequence stay if they are seen. Before them, y is at its average."""
        if not self.lags:
            return super()._cells(inputs, components, rng)
        model, emission, places = (
            self._autoregression,
            self.emissions.first,
            steps_in(inputs.marks()),
        )
        y, levels = emission.values(inputs).read().T, self._levels_of(inputs)
        trials = emission.encode(emission.values(inputs), inputs).read()[-1].clip(1)
        firsts, n_lagged = np.flatnonzero(places == 0), self.lags * self.n_responses
        past = np.tile(self.design.facts["centre"][-n_lagged:], (len(firsts), 1))
        lengths = np.diff(firsts, append=len(y))
        with np.errstate(all="ignore"):  # an explosive path may overflow
            for place in range(lengths.max()):
                firsts, past, lengths = (own[lengths > place] for own in (firsts, past, lengths))
                rows = firsts + place
                states = components[rows]
                drawn = model.step(past, levels[rows, states], states, rng, trials[rows])
                y[rows] = np.where((place < self.lags) & (y[rows] == y[rows]), y[rows], drawn)
                past = model.shifted(past, y[rows])
        cells = inputs.table.read()
        cells[: self.n_responses] = y.T
        levels_of_y = {0: emission.levels[0]} if emission.levels[0] else {}
        return replace(inputs.table.holding(cells), levels=levels_of_y)

    def sample(self, n_rows: int, rng: np.random.Generator, **sides: Any) -> tuple[Table, Array]:
        if self.features or self.has_offset or self.covariate_keys or self.start_covariate_keys:
            raise InputError(
                "This model says nothing of where new rows come from. Use latentia sample with "
                "--given and a file of predictors."
            )
        self._refuse_unknown_trials("Use latentia sample with --given and a file of responses.")
        return self.redraw(Inputs(self.blank(n_rows, rng), Table((np.empty((n_rows, 0)),))), rng)

    def blank(self, n_rows: int, rng: np.random.Generator) -> Table:
        cells = np.full((n_rows, self.n_responses), np.nan)
        return Table((cells,), self.emissions.first.keys, library=self.library)

    def example(self) -> Inputs:
        example = super().example()
        own = example.features.select(range(len(self.features)))
        return replace(example, predictors=replace(own, names=tuple(self.features)))

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        return SwitchingDescription(fit, inputs)


def _checked_lags(spec: Spec) -> int:
    check_number("lags", spec["lags"], 0)
    if spec["lags"] > MOST_TERMS:
        raise InputError(f"{spec['lags']:,} lags are past the limit of {MOST_TERMS:,}.")
    return int(spec["lags"])


def _check_room(inputs: Inputs, y: Table, lags: int, names: list[str]) -> None:
    if taken := [name for name in names if name in inputs.features.keys]:
        raise InputError(f"X has a column {taken[0]!r}, which is the name of a lag. Rename it.")
    values = y.read()
    n_usable = (~np.isnan(earlier(values, inputs.marks(), lags)).any(axis=0) & y.has_seen()).sum()
    if n_usable <= len(names) + 1:
        raise InputError(
            f"Only {count(int(n_usable), 'row')} with a response follow {count(lags, 'seen row')} "
            "in one sequence, which is too few. Use fewer lags."
        )
    if (constant := np.flatnonzero(np.fmin.reduce(values, 1) == np.fmax.reduce(values, 1))).size:
        raise InputError(
            f"The response in {y.name_columns(constant)} is the same in every row that has one, "
            "so there is nothing to fit."
        )
