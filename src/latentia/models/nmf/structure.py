"""The structure of NMF. Its hidden variable is each row's non-negative factors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self, TypedDict

import numpy as np

from latentia.core.known import KnownValues
from latentia.core.reduce import open_workers
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.cells import Cells
from latentia.data.frames import as_table
from latentia.data.inputs import Inputs
from latentia.data.table import Key, Level, Table
from latentia.engine.problem import Problem
from latentia.engine.result import result_of
from latentia.engine.settings import Settings, check_choice, generator
from latentia.errors import InputError
from latentia.inference.fit import Fit
from latentia.models.description import Description
from latentia.models.nmf.completion import completed
from latentia.models.nmf.description import NMFDescription
from latentia.models.nmf.held_out import CrossValidation
from latentia.models.nmf.model import Factorisation
from latentia.models.nmf.options import NMFOptions
from latentia.models.nmf.search import best_of_starts, final_factors, starts
from latentia.models.nmf.solution import Solution, log_likelihood_of, loss_of, transform
from latentia.models.structure import Coded, Completion, Fitted, OwnFamilies, Spec, Start, Structure

NO_ERRORS = "NMF has no standard errors: its factors are not identified, and many are exactly 0."

MOST_FACTOR_CELLS = 500_000_000


@dataclass(frozen=True)
class NMFResult(Fit):
    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"params": {"parts": self.params["parts"]}}

    @property
    def is_current(self) -> bool:
        return self.has_data

    def summary(self) -> NoReturn:
        raise InputError("Ask the estimator for its summary.")

    def uncertainty(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(NO_ERRORS)


class NMFRecord(TypedDict):
    keys: tuple[str, ...] | None
    library: str | None
    options: dict[str, str | float | int | None]
    n_rows: int
    loss: float
    shares: np.ndarray
    means: np.ndarray
    misfit: float


@dataclass(frozen=True, kw_only=True, eq=False)
class NMFStructure(Structure):
    """A fit's history is minus the loss, with any penalties."""

    name, command_name, noun, objective = "NMF", "nmf", "part", "loss"
    options = {
        "n_components": 1,
        "beta_loss": "frobenius",
        "init": None,
        "alpha_W": 0.0,
        "alpha_H": "same",
        "l1_ratio": 0.0,
    }
    needs_memory, default_tol = True, 1e-4
    result_type, record_type = NMFResult, NMFRecord

    solution: Solution
    n_rows: int

    @classmethod
    def fit(cls, inputs: Inputs, spec: Spec, settings: Settings, start: Start) -> Fitted[Self]:
        table, options, given = inputs.table.numbers(), NMFOptions(**spec.options), start.given
        check_choice("algorithm", settings.algorithm, ("auto", "em"))
        if (k := options.n_components) * (table.n_rows + table.n_features) > MOST_FACTOR_CELLS:
            raise InputError(
                f"{k:,} components make factors past the limit of {MOST_FACTOR_CELLS:,} cells."
            )
        cells, rng = Cells(table), generator(settings.random_state)
        if not cells.mean > 0:
            raise InputError("Every value is 0 or missing, so there is nothing to factorise.")
        model = options.model(cells, settings.algorithm == "em")
        is_free = not (given or options.is_penalised)  # to rescale and reorder its parts
        with open_workers(settings.n_jobs) as workers:
            problem = Problem(model, cells, workers)
            first = [given] if given else starts(problem, cells, options, settings, rng)
            climb, reason, report = best_of_starts(
                problem, first, settings, is_free and not model.is_textbook
            )
        params = _in_order(final_factors(climb, model)) if is_free else final_factors(climb, model)
        solution = _solution(cells, model, options, params)
        result = replace(
            result_of(climb, reason, problem.meter.rows / cells.n_rows, report),
            params=params,
            log_likelihood=log_likelihood_of(cells, options.beta, solution.loss),
            history=np.minimum(climb.history, 0) * model.unit,
        )
        structure = cls(
            keys=table.keys,
            params={"parts": solution.parts},
            library=table.library,
            n_jobs=settings.n_jobs,
            solution=solution,
            n_rows=table.n_rows,
        )
        return Fitted(
            structure,
            NMFResult(**vars(result), target=structure, data=table),
            n_rows=table.n_rows,
            total_weight=table.n_rows,
            n_missing=cells.n_missing,
            warnings=tuple(_warnings(cells, solution)),
        )

    def publish(self, params: Tree) -> Tree:
        return {"components": params["parts"]}

    def bind(self, data: Any, own: Any = None, by_row: bool = True) -> tuple[Any, Any]:
        """As a model of Poisson counts, for `decompose`."""
        if self.solution.options.beta != 1:
            raise InputError("Only the Kullback-Leibler loss has hidden counts. Use upper_bound.")
        cells = Cells(as_matrix(data))
        model = NMFOptions(1, 1.0).model(cells, True)
        return replace(model, unit=1.0, offset=log_likelihood_of(cells, 1.0, 0.0)), cells

    @property
    def n_components(self) -> int:
        return len(self.solution.parts)

    @property
    def n_parameters(self) -> int:
        return self.n_components * (self.n_rows + len(self.keys) - 1)

    @classmethod
    def most_components(cls, n_columns: int) -> float:
        return n_columns - 1

    @classmethod
    def cross_validation(cls, inputs: Inputs, rng: np.random.Generator) -> CrossValidation:
        return CrossValidation(inputs.table.numbers(), rng)

    def matched(self, inputs: Inputs) -> Inputs:
        return super().matched(replace(inputs, table=inputs.table.numbers()))

    def factors(self, table: Table) -> Array:
        """W, as (components, rows)."""
        with open_workers(self.n_jobs) as workers:
            return transform(Cells(table), self.solution.parts, self.solution.options, workers)

    def posterior_columns(self, inputs: Inputs) -> dict[str, Array | Coded]:
        return {f"part_{k}": own for k, own in enumerate(self.factors(inputs.table.numbers()))}

    def impute(self, inputs: Inputs, rng: np.random.Generator | None = None) -> Completion:
        if rng is not None:
            raise InputError("NMF fills cells with its fitted values, and cannot --draw.")
        is_missing = np.isnan(cells := inputs.table.read())
        with open_workers(self.n_jobs) as workers:
            filled = np.where(is_missing, completed(inputs.table, self.solution, workers), cells)
        return Completion(inputs.table.holding(filled), is_missing, np.array(np.nan))

    @classmethod
    def outline(
        cls,
        spec: Spec,
        known: KnownValues,
        keys: Sequence[Key],
        levels: Mapping[Key, Sequence[Level]],
    ) -> Self:
        parts = np.atleast_2d(known.array("components"))
        options = NMFOptions(**spec.changed(n_components=len(parts)).options)
        solution = Solution(options, parts, math.nan, parts[:, 0], np.abs(parts).mean(axis=0), 1.0)
        return cls(keys=keys or range(parts.shape[1]), solution=solution, n_rows=0)

    def assigned(self, known: KnownValues) -> Self:
        """With no rows to go by, the parts' shares are those of H itself."""
        k = known.array("components").size // len(self.keys) or 1
        if (parts := known.get("components", (k, len(self.keys)))).min() < 0:
            raise InputError("components must have nothing negative.")
        options, totals = replace(self.solution.options, n_components=k), parts.sum(axis=1)
        shares = totals / (totals.sum() or 1)
        solution = replace(
            self.solution, options=options, parts=parts, loss=math.nan, shares=shares
        )
        return replace(self, params={"parts": parts}, solution=solution)

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        return NMFDescription(fit, self.solution)

    def to_record(self) -> NMFRecord:
        solution, names = self.solution, isinstance(self.keys[0], str)
        return NMFRecord(
            keys=tuple(map(str, self.keys)) if names else None,
            library=self.library,
            options={name: getattr(solution.options, name) for name in self.options},
            n_rows=self.n_rows,
            loss=solution.loss,
            shares=solution.shares,
            means=solution.means,
            misfit=solution.misfit,
        )

    @classmethod
    def from_record(cls, record: Any, params: Tree, own: OwnFamilies) -> Self:
        options, parts = NMFOptions(**record["options"]), params["parts"]
        keys = record["keys"] or range(parts.shape[1])
        shares = record["shares"]
        means = record["means"]
        shape = options.n_components, len(keys)
        if (
            not parts.shape == (*shares.shape, *means.shape) == shape
            or min(parts.min(), record["loss"]) < 0
        ):
            raise ValueError("its parts are not what it says")
        return cls(
            keys=keys,
            params={"parts": parts},
            library=record["library"],
            solution=Solution(options, parts, record["loss"], shares, means, record["misfit"]),
            n_rows=record["n_rows"],
        )


def as_matrix(data: Any, only: Sequence[Key] = ()) -> Table:
    return as_table(data, mixed=True, only=only).numbers()


def _in_order(params: Tree) -> Tree:
    """Each part adds up to 1, and the largest comes first."""
    sums = params["parts"].sum(axis=1, keepdims=True)
    rows, parts = params["rows"] * sums, params["parts"] / np.where(sums > 0, sums, 1)
    order = np.argsort(-rows.sum(axis=1), kind="stable")
    return {"rows": rows[order], "parts": parts[order]}


def _solution(cells: Cells, model: Factorisation, options: NMFOptions, params: Tree) -> Solution:
    loss, (by_row, by_column) = loss_of(cells, model, params), cells.totals()
    means = by_column / np.maximum(cells.seen_in_columns(), 1)
    levels = by_row / np.maximum(cells.over_seen(means), 1e-300)
    baseline = loss_of(cells, model, {"rows": levels[None], "parts": means[None]})
    totals = params["rows"].sum(axis=1) * params["parts"].sum(axis=1)
    shares, misfit = totals / (totals.sum() or 1), min(loss / (baseline or 1), 1)
    return Solution(options, params["parts"], loss, shares, means, misfit)


def _warnings(cells: Cells, solution: Solution) -> Iterator[str]:
    if (dead := np.flatnonzero(solution.shares == 0)).size:
        advice = (
            "Use fewer, or smaller penalties." if solution.options.is_penalised else "Use fewer."
        )
        yield f"The fit has no use for {listing('part', list(map(str, dead)))}. {advice}"
    if cells.n_missing and (unseen := np.flatnonzero(cells.seen_in_columns() == 0)).size:
        columns = cells.table.name_columns(unseen)
        yield f"Every value is missing in {columns}, so its parts mean nothing."
