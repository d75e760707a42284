"""From a user's model and data to the adapter that suits them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.data.cluster import chunks_of
from latentia.data.user_chunks import UserChunks
from latentia.data.user_units import RowUnits, UnitData, by_subject, merged, subject_codes
from latentia.data.whole import BATCH_ROWS, UserData, columns_of, count_rows
from latentia.engine.settings import check_choice
from latentia.errors import InputError, InputTypeError, ModelError
from latentia.models.user.adapter import Adapter, keeps_rows
from latentia.models.user.compiled import Compiled
from latentia.models.user.interface import JointModel, Model, defines
from latentia.models.user.jax_adapters import CompiledQ, JaxAdapter, JointAdapter, QAdapter
from latentia.models.user.jax_calls import require_jax
from latentia.models.user.latents import latent_of
from latentia.models.user.parameterisation import FreeLayout


def adapt(model: Any, data: Any, n_jobs: int | None = None) -> Adapter:
    """One that can draw starts. `Plan.applied` makes it ready for the passes."""
    if not isinstance(model, Model):
        raise InputTypeError(
            f"Expected an instance of lt.Model or lt.JointModel, and got {model!r:.60}. "
            "An estimator has its own fit method."
        )
    check_choice("backend", model.backend, ("numpy", "jax"))
    if model.backend == "jax":
        require_jax()
    kind = JaxAdapter if model.backend == "jax" else Adapter
    if (chunks := chunks_of(data)) is None:
        return kind(model, rows := UserData(data, model.rowwise), rows.is_split)
    return kind(model, UserChunks(chunks.as_users().kept(), n_jobs), True).by_passes()


@dataclass(frozen=True)
class Plan:
    """What a fit learns of a model once, and its errors and posteriors use again."""

    by_row: bool = False
    """Whether `log_joint` gives a row the same value whatever rows come with it."""
    subjects: str | Array | None = None
    """Their column, or each row's number."""
    compiled: Compiled | CompiledQ | None = None

    @classmethod
    def of(cls, adapter: Adapter, params: Tree, subjects: Any = None) -> Self:
        model, data = adapter.user, adapter.data.data
        layout, compiled = FreeLayout(model.constraints, params), None
        if not _is_only_a_density(model):
            if subjects is not None:
                raise InputError("subjects needs an lt.JointModel with no e_step or q of its own.")
            is_compiled = model.backend == "jax" and adapter.has_q and not keeps_rows(model)
            return cls(compiled=CompiledQ(model, layout) if is_compiled else None)
        assert isinstance(model, JointModel)
        if subjects is not None:
            _check_for_subjects(adapter)
            subjects = subjects if isinstance(subjects, str) else subject_codes(data, subjects)
        compiled = Compiled(model, layout) if model.backend == "jax" else None
        plan, params = cls(True, subjects, compiled), layout.nudged(params)
        if isinstance(adapter.data, UserChunks) or plan._can_cut(adapter, params):
            return plan
        plan = replace(plan, by_row=False)
        if subjects is not None and not plan._keeps_terms(adapter, params):
            raise ModelError(
                "log_joint gives other values once each subject's rows are put together. Pass all "
                "that it needs of each row in the data, or sort the rows by subject first."
            )
        return plan

    def _can_cut(self, adapter: Adapter, params: Tree) -> bool:
        """By trying it on every row. A model that fails on a part needs the whole."""
        data, compiled = adapter.data.data, self.compiled
        if (count_rows(data) or 0) < 2 or latent_of(adapter.user).n_rows:
            return False
        with suppress(Exception):
            if isinstance(compiled, Compiled):
                return compiled.is_by_row(params, data)
            return self._keeps_terms(adapter, params)
        return False

    def _keeps_terms(self, adapter: Adapter, params: Tree) -> bool:
        """Whether the rows have the same terms as they come, and once sorted, merged and cut."""
        model, compiled = adapter.user, self.compiled
        if (arranged := self.applied(adapter).data) is adapter.data:
            return True

        def totals(batch: Any) -> Iterator[float]:
            units = RowUnits.of(batch)
            if isinstance(compiled, Compiled):
                of_rows = compiled.density(params, RowUnits(units.data)).of_rows
            else:
                of_rows = partial(model.log_joint, params, units.data)  # type: ignore[attr-defined]
            for z in latent_of(model).examples(count_rows(units.data) or 1):
                # On this scale, a few huge terms do not hide a change in the others.
                yield units.total(units.gathered(np.arcsinh(np.nan_to_num(of_rows(z)))))

        both: tuple[Any, Any] = adapter.data, arranged
        with np.errstate(all="ignore"):
            before, after = (
                np.sum([[*totals(rows.batch(i))] for i in range(rows.n_batches)], axis=0)
                for rows in both
            )
        return bool(np.allclose(before, after, 1e-11, 1e-11))

    def codes(self, data: Any) -> Array | None:
        """Each row's subject."""
        return None if self.subjects is None else subject_codes(data, self.subjects)

    def _units(self, adapter: Adapter) -> RowUnits:
        model, data = adapter.user, adapter.data.data
        if (codes := self.codes(data)) is not None:
            return by_subject(data, codes)
        # An M-step sees the rows themselves, and copies of a row would share their draws of z.
        is_merged = not (defines(model, "m_step") or latent_of(model).is_random)
        return merged(data) if is_merged else RowUnits(data)

    def applied(self, adapter: Adapter) -> Adapter:
        compiled, rows = self.compiled, adapter.data
        if isinstance(compiled, CompiledQ):
            return QAdapter(adapter.user, rows, adapter.is_split, compiled=compiled)
        if self.by_row and isinstance(rows, UserData):
            units = self._units(adapter)
            if compiled or units.counts is not None or units.bounds is not None:
                rows = UnitData(rows.data, units, self._batch_rows(units.data))
        elif self.by_row:
            self._batch_rows(rows.data)
        elif self.subjects is not None:
            rows = UnitData(rows.data, self._units(adapter), None)
        elif compiled:
            rows = UserData(rows.data, False)
        if compiled:
            return JointAdapter(adapter.user, rows, True, compiled=compiled).by_passes()
        return adapter if rows is adapter.data else replace(adapter, data=rows, is_split=True)

    def for_any_rows(self, adapter: Adapter) -> Adapter:
        """For the posterior of rows as they are."""
        if isinstance(compiled := self.compiled, Compiled):
            return JointAdapter(adapter.user, adapter.data, compiled=compiled)
        return adapter

    def _batch_rows(self, data: Any) -> int:
        if not isinstance(compiled := self.compiled, Compiled):
            return BATCH_ROWS
        n_rows = count_rows(data) or 1
        return compiled.tile_rows or compiled.cut_into_tiles(n_rows, count_cells(data) // n_rows)


def count_cells(data: Any) -> int:
    return sum(math.prod(getattr(own, "shape", None) or [len(own)]) for own in columns_of(data))


def _is_only_a_density(model: Model) -> bool:
    steps = "e_step", "posterior", "q"
    return all(getattr(type(model), own, None) is getattr(JointModel, own) for own in steps)


def _check_for_subjects(adapter: Adapter) -> None:
    model = cast(JointModel, adapter.user)
    if type(model).log_latent is JointModel.log_latent:
        raise ModelError(
            f"With subjects, {type(model).__name__} needs a log_latent, so that each subject's "
            "log p(z) is counted once and not in each of its rows."
        )
    if isinstance(adapter.data, UserChunks):
        raise InputError("With subjects, a JointModel needs the rows in memory, to group them.")
    if defines(model, "m_step") or latent_of(model).n_rows:
        raise InputError(
            "With subjects, a JointModel may have no m_step, and its latent no n_rows."
        )
