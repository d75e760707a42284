"""The state-space model as the engine climbs it. See `latentia.core.protocols.SearchableModel`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from latentia.core import tree
from latentia.core.protocols import Acceleration, Data
from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, batch_rows
from latentia.data.inputs import Inputs
from latentia.data.sequence_rows import SequenceRows
from latentia.data.table import Table
from latentia.errors import Infeasible
from latentia.models.state_space import textbook
from latentia.models.state_space.form import Form
from latentia.models.state_space.layout import FreeEntries, Roots
from latentia.models.state_space.passes import Series, System
from latentia.models.state_space.starts import Starter
from latentia.models.state_space.steps import DefaultStep
from latentia.models.state_space.units import Units

NUDGE = 0.05


def series_of(batch: Batch) -> Series:
    return Series(batch.values, batch.boundaries, batch.weights[0], batch.n_rows)


def cells_of(table: Table) -> Array:
    """(columns, rows). Raises for one that is no number, or is too large."""
    table.is_complete(cells := table.numbers().read())
    return cells


@dataclass(frozen=True, eq=False)
class LinearGaussian:
    form: Form
    units: Units
    layout: FreeEntries
    system: System
    is_textbook: bool = False
    signed: Callable[[Tree], Tree] = dict
    """Gives the states their published signs."""

    monotone, overshoots, prior, acceleration = True, True, None, Acceleration.PARAMETERS
    n_movable, rows_needed, largest_block = 0, 0, 1 << 21

    @property
    def n_parameters(self) -> int:
        return self.layout.size

    @property
    def sample_size(self) -> int:
        return max(2000, 20 * self.form.n_states)

    @cached_property
    def row_cost(self) -> float:
        n, m = self.form.n_columns, self.form.n_states
        return 20 + n * (20 + 2 * m * m) + m**3

    @property
    def step_cost(self) -> float:
        return 100_000.0

    def rows(self, inputs: Inputs, cells: Array | None = None) -> SequenceRows:
        table, n = inputs.table, self.form.n_columns
        values = np.empty((n + 1, table.n_rows))
        values[:n] = cells_of(table) if cells is None else cells
        values[:n] -= self.units.centre[:, None]
        values[:n] /= self.units.scale[:, None]
        values[n] = inputs.marks()
        return SequenceRows(
            Table((values.T,), weights=table.weights, weighting=table.weighting),
            lambda n_rows: batch_rows(n_rows, n * self.form.n_states, self.row_cost),
            {"boundaries": range(n, n + 1)},
        )

    @cached_property
    def _leaf(self) -> Array:
        return self.units.leaf

    def own(self, params: Tree) -> Tree:
        """In these units, if they come from a fit that had others."""
        if "units" not in params or np.array_equal(params["units"], self._leaf):
            return params
        named = Units.from_leaf(params["units"], self.form).named(params, self.form)
        return self.units.params(named, self.form)

    @cached_property
    def _has_free_pins(self) -> bool:
        """Whether the density of the cells that pin diffuse states down has a free parameter."""
        return self.layout.has_free_coefficients and bool(self.system.diffuse.any())

    def e_step(self, params: Tree, batch: Batch) -> tuple[Tree, Array]:
        if params["noise"].ndim > 1:
            each = [self.e_step(tree.take(params, i), batch) for i in range(tree.count(params))]
            return tree.stack([own for own, _ in each]), np.array([own for _, own in each])
        sums, height = self.system.expect(self.own(params), series_of(batch), self._has_free_pins)
        return sums, np.asarray(height)

    @cached_property
    def _steps(self) -> DefaultStep:
        if self.is_textbook:
            return textbook.TextbookStep(self.layout, self.system, self.form)
        return DefaultStep(self.layout, self.system)

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self._steps.step(statistics, params)

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        """The default step is near Newton's already, and momentum would carry it too far."""
        return params

    def parameterisation(self, params: Tree, statistics: Tree | None = None) -> Roots:
        return Roots(self.layout, params)

    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Data) -> float:
        params, form, units = self.own(params), self.form, self.units
        total = textbook.q(form, self.system, params, statistics, self.own(anchor))
        total -= textbook.log_jacobian(form, units, params, statistics)
        pins = data.fold(lambda batch: self.system.pins_height(params, series_of(batch)), plus)
        return float(total - pins)

    def score_rows(self, params: Tree, batch: Batch) -> Array:
        if params["noise"].ndim > 1:
            members = range(tree.count(params))
            return np.array([self.score_rows(tree.take(params, i), batch) for i in members])
        try:
            return self.system.filter(params, series_of(batch)).scores
        except Infeasible:
            return np.full(batch.n_rows, -np.inf)

    def starts(
        self, block: Batch, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
    ) -> Tree:
        """Only a start that is drawn alone is the plain one."""
        starter = block.derived(
            lambda own: Starter(self.form, self.layout, self.system, series_of(own)), self
        )
        return tree.stack([starter.plain(rng)] if count == 1 else list(starter.varied(count, rng)))

    def proposals(self, *_: Any) -> NoReturn:
        raise NotImplementedError("no state can be replaced alone")

    def nudge(self, params: Tree, rng: np.random.Generator) -> Tree:
        """It also lifts any variance off 0, where the gradient vanishes."""
        masks = self.layout.masks
        lifts = {
            name: rng.normal(0, NUDGE, masks[name].shape) * masks[name]
            for name in masks
            if name != "transition"
        }
        return self._steps.moved(params, lifts)

    def align(self, params: Tree, reference: Tree, data: Data, evenly: bool = False) -> Tree:
        return self.signed(params)

    def with_averages(self, params: Tree, statistics: Tree, data: Data) -> Tree:
        return params

    def degeneracy_penalty(self, params: Tree, data: Data) -> Array:
        return np.zeros(())

    def has_dead_parts(self, params: Tree, n_rows: int) -> bool:
        return False
