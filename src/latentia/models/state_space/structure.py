"""The structure of the state-space model. Its hidden variable is a Gaussian state at each step."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, Self, TypedDict

import numpy as np

from latentia.core import tree
from latentia.core.constraints import Constraint
from latentia.core.known import KnownValues
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.data.sequence_rows import SequenceRows
from latentia.data.survey import DesignTotals
from latentia.data.table import Key, Level, Table
from latentia.engine.settings import Settings
from latentia.errors import InputError
from latentia.inference.fit import Fit
from latentia.models.common.estimation import default_errors
from latentia.models.description import Description
from latentia.models.reading import read_again
from latentia.models.state_space.boundary import Variances
from latentia.models.state_space.conventions import Conventions
from latentia.models.state_space.description import StateSpaceDescription
from latentia.models.state_space.estimation import estimate
from latentia.models.state_space.form import Form
from latentia.models.state_space.given import given_model, options_for
from latentia.models.state_space.model import LinearGaussian, cells_of
from latentia.models.state_space.passes import Series, System
from latentia.models.state_space.states import StatePath, simulated
from latentia.models.state_space.units import Units
from latentia.models.structure import (
    Ahead,
    Coded,
    Completion,
    Fitted,
    Future,
    OwnFamilies,
    Spec,
    Start,
    Structure,
)


class StateSpaceRecord(TypedDict):
    keys: tuple[str, ...] | None
    named: dict[str, list[str]]
    library: str | None
    dynamics: str
    noise: str
    fixed: dict[str, np.ndarray]
    user_fixed: tuple[str, ...]
    initial: tuple[np.ndarray, np.ndarray] | None
    n_parameters: int


@dataclass(frozen=True, kw_only=True, eq=False)
class StateSpaceStructure(Structure):
    """Its `params` are in the filter's units. See `latentia.models.state_space.units`."""

    name, command_name, noun, unit = "StateSpaceModel", "state-space", "state", "sequence"
    options = {
        "n_components": 1,
        "dynamics": "stationary",
        "order": 1,
        "drift": False,
        "noise": "diag",
        "initial": None,
        "fixed": None,
    }
    accepts = frozenset({"sample_weight", "sequences", "time", "checkpoint"})
    refusals = {
        "prior": "It is fitted by maximum likelihood alone. To hold a value, use fixed.",
        "labels": "Its state is continuous, so there are no components to name.",
    }
    needs_memory, record_type = True, StateSpaceRecord

    form: Form
    n_identified: int = 0

    @classmethod
    def takes(cls, names: Collection[str]) -> bool:
        """Its "noise" is not the component for outliers that mixtures have under that name."""
        return super().takes({*names} - {"noise"})

    @classmethod
    def fit(cls, inputs: Inputs, spec: Spec, settings: Settings, start: Start) -> Fitted[Self]:
        counted = cls._dense(inputs).counted()
        table = counted.table
        form = Form.of(spec.options, table.n_columns)
        hints = [own.params for own in start.neighbours if own.n_components == form.n_components]
        found = estimate(form, counted, settings, start.resume and start.resume.params, hints)
        structure = cls(
            keys=tuple(table.keys),
            params=found.result.params,
            named=inputs.named,
            library=table.library,
            weighting=table.weighting,
            n_jobs=settings.n_jobs,
            form=form,
            n_identified=found.n_parameters,
        )
        method, _ = default_errors(inputs, found.rows, settings.n_jobs)
        return Fitted(
            structure,
            Fit(**vars(found.result), target=structure, data=inputs, default_method=method),
            n_rows=inputs.n_rows,
            total_weight=table.total,
            sample_size=structure.sample_size(counted),
            n_missing=inputs.n_missing,
            warnings=tuple(found.warnings),
        )

    @staticmethod
    def _dense(inputs: Inputs) -> Inputs:
        if inputs.table.sparse is not None:
            raise InputError("The data is sparse, and must be dense: pass X.toarray().")
        return inputs

    @cached_property
    def units(self) -> Units:
        return Units.from_leaf(self.params["units"], self.form)

    @cached_property
    def conventions(self) -> Conventions:
        """They go by the units of the climb, whose origin was not yet the published one."""
        return Conventions(self.form, Units.of(self.form, self.units.centre, self.units.scale))

    @cached_property
    def model(self) -> LinearGaussian:
        layout, system = self.conventions.around(self.params), System(self.form, self.units)
        return LinearGaussian(self.form, self.units, layout, system, signed=self.conventions.signed)

    @property
    def n_parameters(self) -> int:
        return self.n_identified

    @property
    def n_components(self) -> int:
        return self.form.n_components

    @classmethod
    def most_components(cls, n_columns: int) -> float:
        return min(max(n_columns // 2, 2), n_columns)

    # Inference

    @property
    def constraints(self) -> dict[str, Constraint]:
        return {n: Variances(self.form.fixed[n]) for n in ("transition_covariance", "noise")}

    def bind(
        self, data: Any, own: Any = None, by_row: bool = True
    ) -> tuple[LinearGaussian, SequenceRows]:
        inputs = read_again(self, data, own).require_in_memory(self.name)
        return self.model, self.model.rows(inputs.counted())

    def by_design(self, data: Any) -> Callable[[Callable[[Any], Array]], Array] | None:
        if not (inputs := read_again(self, data, None).counted()).has_design:
            return None
        rows = self.model.rows(inputs)
        return lambda scores: DesignTotals.of(inputs, rows.each_row(scores)).covariance()

    def publish(self, params: Tree) -> Tree:
        return self.conventions.publish(params)

    def pass_cost(self, n_rows: int, has_gaps: bool) -> float:
        return n_rows * self.model.row_cost + 2 * self.model.step_cost

    # New rows

    def matched(self, inputs: Inputs) -> Inputs:
        return super().matched(self._dense(inputs))

    def _series(self, cells: Array, marks: Array) -> Series:
        centre, scale, _, _ = self.units
        values = np.ascontiguousarray((cells - centre[:, None]) / scale[:, None])
        return Series(values, marks, np.ones(len(marks)), len(marks))

    def _path(self, cells: Array, marks: Array, is_smoothed: bool) -> StatePath:
        return StatePath(self.model, self.params, self._series(cells, marks), is_smoothed)

    def path(self, inputs: Inputs, is_smoothed: bool = True) -> StatePath:
        return self._path(cells_of(inputs.table), inputs.marks(), is_smoothed)

    def score_rows(self, inputs: Inputs) -> Array:
        series = self._series(cells_of(inputs.table), inputs.marks())
        return self.model.system.filter(self.params, series).scores

    def unscored(self, inputs: Inputs) -> float:
        """Each cell that pins a diffuse state down counts as an average step of its column."""
        if not self.form.diffuse.any():
            return 0.0
        inputs = inputs.counted()
        series = self._series(cells_of(inputs.table), inputs.marks())
        if (weights := inputs.table.weights) is not None:
            series = series._replace(weights=weights)
        entropies = np.log(2 * np.pi * np.e * self.units.scale**2) / 2
        return -float(self.model.system.count_pins(self.params, series) @ entropies)

    def filtered(self, inputs: Inputs) -> Array:
        return self.path(inputs, is_smoothed=False).states.means

    def forecast(self, inputs: Inputs, future: Future) -> Ahead:
        """It filters on, through steps whose cells are all missing."""
        self.check_covariates(future.covariates)
        marks = inputs.marks()
        places = np.arange(len(marks)) + ((marks != 0).cumsum() - 1) * future.n_steps
        length = places[-1] + 1 + future.n_steps
        cells, longer = np.full((len(self.keys), length), np.nan), np.zeros(length)
        cells[:, places], longer[places] = cells_of(inputs.table), marks
        path, ahead = self._path(cells, longer, False), np.delete(np.arange(length), places)
        means, variances = (own[ahead].T for own in path.cells)

        def quantiles(levels: Array) -> Array:
            reaches = np.array([NormalDist().inv_cdf(level) for level in levels])
            return np.asarray(means + reaches[:, None, None] * np.sqrt(variances))

        return Ahead(path.states.means[ahead], self._table(means.T), variances, quantiles)

    def posterior_columns(self, inputs: Inputs) -> dict[str, Array | Coded]:
        means, variances = self.path(inputs).states
        columns: dict[str, Array | Coded] = {f"state_{k}": own for k, own in enumerate(means.T)}
        return columns | {f"state_{k}_sd": own for k, own in enumerate(np.sqrt(variances).T)}

    def impute(self, inputs: Inputs, rng: np.random.Generator | None = None) -> Completion:
        cells, marks = cells_of(inputs.table), inputs.marks()
        is_missing = np.isnan(cells)
        means, variances = self._path(cells, marks, True).cells
        if rng is not None:  # the simulation smoother of Durbin and Koopman (2002)
            drawn = self._drawn(marks, rng)[0]
            alike = self._path(np.where(is_missing, np.nan, drawn.T), marks, True)
            means += drawn - alike.cells.means
        filled = inputs.table.holding(np.where(is_missing, means.T, cells))
        return Completion(filled, is_missing, np.where(is_missing, variances.T, 0))

    def _drawn(self, marks: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        states, cells = simulated(self.model, self.params, marks, rng)
        centre, scale, origin, unit = self.units
        return centre + scale * cells, origin + unit * states[:, : self.n_components]

    def _table(self, cells: Array) -> Table:
        names = tuple(self.keys) if isinstance(self.keys[0], str) else None
        return Table((cells,), names, library=self.library)

    def sample(self, n_rows: int, rng: np.random.Generator, **sides: Any) -> tuple[Table, Array]:
        self.check_covariates(sides.get("covariates"))
        return self.redraw(Inputs(Table((np.empty((n_rows, 0)),)), **sides), rng)

    def redraw(self, inputs: Inputs, rng: np.random.Generator) -> tuple[Table, Array]:
        cells, states = self._drawn(inputs.marks(), rng)
        return self._table(cells), states

    def hidden_columns(self, components: Array) -> dict[str, Array | Coded]:
        return {f"state_{k}": own for k, own in enumerate(components.T)}

    # Known values

    @classmethod
    def outline(
        cls,
        spec: Spec,
        known: KnownValues,
        keys: Sequence[Key],
        levels: Mapping[Key, Sequence[Level]],
    ) -> Self:
        options, n = options_for(spec.options, known, len(keys))
        return cls(keys=tuple(keys or range(n)), form=Form.of(options, n))

    def assigned(self, known: KnownValues) -> Self:
        form, params, count = given_model(self.form, known, self.units if self.params else None)
        return replace(self, form=form, params=params, n_identified=self.n_identified or count)

    # Reports and files

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        return StateSpaceDescription(fit, inputs)

    def to_record(self) -> StateSpaceRecord:
        form = self.form
        return StateSpaceRecord(
            keys=tuple(map(str, self.keys)) if isinstance(self.keys[0], str) else None,
            named={side: list(names) for side, names in self.named.items()},
            library=self.library,
            dynamics=form.dynamics,
            noise=form.noise,
            fixed=form.fixed,
            user_fixed=form.user_fixed,
            initial=form.initial,
            n_parameters=self.n_identified,
        )

    @classmethod
    def from_record(cls, record: Any, params: Tree, own: OwnFamilies) -> Self:
        n, (k, size) = len(params["noise"]), record["fixed"]["transition"].shape
        options = {name: record[name] for name in ("dynamics", "noise", "fixed", "initial")}
        form = Form.of(options | {"n_components": k, "order": size // k, "drift": True}, n)
        m, keys = form.n_states, record["keys"] or tuple(range(n))
        shapes = {"transition": (m, m + 1), "loadings": (n, m + 1), "shocks": (m, m), "noise": (n,)}
        if tree.shapes(params) != shapes | {"units": (2 * n + 2 * k,)} or len(keys) != n:
            raise ValueError("its parameters have the wrong shapes")
        structure = cls(
            keys=keys,
            params={name: np.array(leaf, order="C") for name, leaf in params.items()},
            named=record["named"],
            library=record["library"],
            form=replace(form, user_fixed=record["user_fixed"]),
            n_identified=record["n_parameters"],
        )
        _, scale, _, unit = structure.units
        if min(*scale, *unit) <= 0 or not structure.model.system.is_stable(params["transition"]):
            raise ValueError("its parameters are out of range")
        return structure
