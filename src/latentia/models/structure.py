"""`Structure`: what the library asks of one kind of hidden variable, and `Fitted`: its answer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from latentia.core.constraints import Constraint
from latentia.core.known import KnownValues
from latentia.core.reduce import plus
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.chunks import Chunks
from latentia.data.cluster import chunks_of
from latentia.data.frames import matching
from latentia.data.inputs import Inputs
from latentia.data.subjects import SubjectCounts
from latentia.data.table import Key, Level, Table
from latentia.data.weights import Weighting
from latentia.engine.online import Stream
from latentia.engine.result import SearchReport
from latentia.engine.settings import DEFAULT_TOL, Settings
from latentia.engine.stopping import Reason
from latentia.errors import InputError, InputTypeError
from latentia.inference.coordinates import MOST_PARAMETERS
from latentia.inference.criteria import aic, bic
from latentia.inference.fit import Fit, Forgotten
from latentia.inference.posterior import Posterior
from latentia.inference.uncertainty import Uncertainty
from latentia.models.description import Description
from latentia.models.disclosure import NOTHING, Withheld

OPTIONAL_SIDES = (
    "sequences", "covariates", "start_covariates", "labels", "subjects", "offset", "time",
)  # fmt: skip
QUICK_COST = 1e9  # of errors that are computed unasked. See `SearchableModel.row_cost`.


@dataclass(frozen=True)
class Spec:
    """What the user asks for, not yet checked."""

    kind: type[Structure]
    options: Mapping[str, Any]
    """A value for each of `kind.options`."""

    @classmethod
    def of(cls, kind: type[Structure], **options: Any) -> Spec:
        """With defaults for the rest."""
        return cls(kind, kind.options).changed(**options)

    def __getitem__(self, name: str) -> Any:
        return self.options[name]

    def changed(self, **options: Any) -> Spec:
        """Any option that the structure lacks is ignored."""
        return Spec(self.kind, {n: options.get(n, value) for n, value in self.options.items()})


class Start(NamedTuple):
    """What a fit may begin from. With none of these, it searches afresh."""

    given: Tree | None = None
    """The user's start, or part of one."""
    neighbours: Sequence[Any] = ()
    """Structures fitted to the same rows with as many components, or one more or fewer."""
    resume: Any = None
    """A fitted structure to climb on from, with as many components or fewer."""
    planned: Any = None
    """A structure whose families and categories are kept."""


class Completion(NamedTuple):
    """A table with its missing cells filled."""

    table: Table
    changed: Array
    """(columns, rows)"""
    variances: Array

    def as_given(self, inputs: Inputs) -> Completion:
        """See `Inputs.as_given`."""
        if (rows := inputs.places) is None:
            return self
        return Completion(self.table.take(rows), self.changed[:, rows], self.variances[:, rows])


class Future(NamedTuple):
    """What is known of the steps ahead. A table has those of one sequence, then of the next."""

    n_steps: int
    covariates: Table | None = None
    predictors: Table | None = None
    offset: Table | None = None
    time: Table | None = None


class Ahead(NamedTuple):
    """A forecast. Its rows are the steps ahead of one sequence, then of the next."""

    states: Array
    """(rows, components): the probabilities of discrete states, or a continuous state's means."""
    mean: Table
    variances: Array
    """(columns, rows)"""
    quantiles: Callable[[Array], Array]
    """From probabilities to (probabilities, columns, rows)."""
    is_discrete: bool = False


class Coded(NamedTuple):
    """A column of categories."""

    levels: Sequence[Level]
    codes: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Structure(ABC):
    """The class is a kind of hidden variable. An instance is a model of some columns.

    Once it has `params`, an instance can score, label and fill any rows.
    """

    name: ClassVar[str]
    """That of its estimator, by which a saved file knows it."""
    command_name: ClassVar[str] = ""
    """For `--model`."""
    noun: ClassVar[str] = "component"
    """What `n_components` counts."""
    unit: ClassVar[Literal["row", "sequence"]] = "row"
    """What is independent."""
    objective: ClassVar[Literal["likelihood", "ELBO", "loss"]] = "likelihood"
    options: ClassVar[Mapping[str, Any]]
    """The estimator's arguments that shape the model, with their defaults."""
    accepts: ClassVar[frozenset[str]] = frozenset()
    """The keywords of `fit` that it takes. One that takes "y" requires it."""
    refusals: ClassVar[Mapping[str, str]] = {}
    """Why it lacks an option or a keyword that other structures have, as a sentence."""
    takes_text: ClassVar[bool] = False
    needs_memory: ClassVar[bool] = False
    """Whether it must have all the rows at once."""
    can_grow: ClassVar[bool] = False
    """Whether it can resume from a fit with fewer components."""
    default_tol: ClassVar[float] = DEFAULT_TOL
    result_type: ClassVar[type[Fit]] = Fit
    record_type: ClassVar[type]
    """A `TypedDict`: what `to_record` gives, against which a file is checked."""

    keys: Sequence[Key] = ()
    """Of the modelled columns."""
    params: Tree = field(default_factory=dict)
    named: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """See `Inputs.named`."""
    library: str | None = None
    """That of the user's frame, in which results go back."""
    weighting: Weighting = field(default_factory=Weighting)
    """Of the fitted rows. Weights that come later are taken to be of the same kind."""
    subjects: SubjectCounts | None = None
    """If a subject's rows share their hidden variable."""
    n_jobs: int | None = None

    # Fitting

    @classmethod
    @abstractmethod
    def fit(cls, inputs: Inputs, spec: Spec, settings: Settings, start: Start) -> Fitted[Self]:
        """Call it through `latentia.fitting.fit.fit_spec`."""

    @classmethod
    def takes(cls, names: Collection[str]) -> bool:
        """Whether any of them is one of its options, or a keyword that it accepts."""
        return any(name in cls.options or name in cls.accepts for name in names)

    @classmethod
    def refuse(cls, names: Iterable[str]) -> None:
        """Raises if any of them is among its `refusals`."""
        for name in filter(cls.refusals.__contains__, names):
            what = "fixed values" if name == "fixed" else name
            raise InputTypeError(f"{cls.name} takes no {what}. {cls.refusals[name]}")

    @classmethod
    def chunks_of(cls, data: Any) -> Chunks | None:
        """None unless it takes `data` a chunk at a time."""
        return chunks_of(data)

    @classmethod
    def suits(cls, table: Table) -> bool:
        """Whether it is a sound default for these columns."""
        return True

    @classmethod
    def accepted(cls, inputs: Inputs) -> Inputs:
        """The rows to fit, once they are known to suit it, with their weights settled."""
        cls.check_sides(inputs.counted() if cls.unit == "sequence" else inputs)
        return (inputs.require_in_memory(cls.name) if cls.needs_memory else inputs).settled()

    @classmethod
    def check_sides(cls, inputs: Inputs) -> None:
        for side in OPTIONAL_SIDES:
            if getattr(inputs, side) is not None and side not in cls.accepts:
                cls.refuse([side])
                raise InputError(
                    f"{cls.name} takes no {'lengths or ' * (side == 'sequences')}{side}."
                )
        if inputs.has_design and cls.objective != "likelihood":
            raise InputError(f"{cls.name} has no errors, and so takes no clusters or strata.")
        if cls.unit == "sequence" and inputs.strata and not inputs.clusters:
            raise InputError("With strata, give clusters too: the sequences, or larger units.")
        if not inputs.whole:  # each chunk has been checked
            inputs.check_subjects()
        if cls.unit == "sequence" and (weights := inputs.table.weights) is not None:
            changes = np.flatnonzero((np.diff(weights) != 0) & (inputs.marks()[1:] == 0))
            if changes.size:
                raise InputError(
                    "A weight counts a whole sequence, and changes within one at "
                    f"{inputs.table.name_rows(changes[:1] + 1)}."
                )

    @classmethod
    def objective_name(cls) -> str:
        """What a fit's history holds, in words."""
        return "log-likelihood" if cls.objective == "likelihood" else cls.objective

    @classmethod
    def refuse_bound(cls, job: str) -> None:
        """For a `job` that would take a lower bound for a likelihood."""
        if cls.objective == "ELBO":
            raise InputError(cls.about_bound(job))

    @classmethod
    def about_bound(cls, job: str) -> str:
        return (
            f"{job} needs a maximum of the likelihood. {cls.name} climbs the ELBO, a lower bound "
            "on the evidence, and itself removes the components that the data does not need."
        )

    # Inference. See `latentia.inference.target`.

    @property
    def constraints(self) -> Mapping[str, Constraint]:
        return {}

    @abstractmethod
    def bind(self, data: Any, own: Any = None, by_row: bool = True) -> tuple[Any, Any]: ...

    def by_design(self, data: Any) -> Callable[[Callable[[Any], Array]], Array] | None:
        return None

    def publish(self, params: Tree) -> Tree:
        return params

    def count_units(self, data: Any) -> float:
        return float(data.fold(self.sample_size, plus, self.n_jobs))

    def joint_posterior(self, params: Tree, data: Any, subjects: Any = None) -> Posterior:
        raise InputError("Only a JointModel has this. An estimator has predict_proba.")

    def pass_cost(self, n_rows: int, has_gaps: bool) -> float:
        """Of the passes that errors take. See `SearchableModel.row_cost`."""
        return math.inf

    # Choosing a size

    @property
    @abstractmethod
    def n_parameters(self) -> int: ...

    @property
    def n_components(self) -> int:
        raise NotImplementedError

    @classmethod
    def most_components(cls, n_columns: int) -> float:
        """More would have nothing left to explain, or would not be identified."""
        return math.inf

    @classmethod
    def cross_validation(
        cls, inputs: Inputs, rng: np.random.Generator
    ) -> Callable[[Spec, Settings], float]:
        """For an objective that is a loss: from a candidate to its loss on held-out cells."""
        raise NotImplementedError

    @classmethod
    def scree(cls, inputs: Inputs, spec: Spec, settings: Settings) -> Array:
        """(3, columns): the correlations' eigenvalues, then chance's mean and 95th percentile."""
        raise InputError(f"The criterion 'parallel' counts factors, and {cls.name} has none.")

    @property
    def has_covariance_type(self) -> bool:
        """Whether that option changes anything, for these columns."""
        return False

    @property
    def has_duplicates(self) -> bool:
        """Whether two components are all but identical."""
        return False

    def log_certainty(self, inputs: Inputs) -> float:
        """The sum of the log-probabilities of the rows' likeliest components, for ICL."""
        return 0.0

    def rounding_credit(self, inputs: Inputs) -> float:
        """The nats that a degenerate fit gains if its rows are taken as rounding intervals."""
        return 0.0

    def unscored(self, inputs: Inputs) -> float:
        """A log-density for the cells that the likelihood takes as given.

        Candidates that take different cells as given compare in any units once it is added.
        """
        return 0.0

    def ties(self, n_rows: int) -> list[tuple[float, Array]]:
        """The share and the flat columns of each large component that lies on tied values."""
        return []

    # New rows

    @property
    def features(self) -> Sequence[Key]:
        """The columns of the user's X."""
        return self.keys

    @property
    def n_responses(self) -> int:
        """The first of `keys` are responses. Any other only gives the trials."""
        return len(self.keys)

    @property
    def covariate_keys(self) -> Sequence[Key]:
        return ()

    @property
    def start_covariate_keys(self) -> Sequence[Key]:
        return ()

    @property
    def levels(self) -> dict[Key, tuple[Level, ...]]:
        """Of every categorical column that it reads."""
        return {}

    @property
    def has_offset(self) -> bool:
        return False

    def check_covariates(self, given: Table | None) -> None:
        if given and not self.covariate_keys:
            raise InputError("The model was fitted without covariates, so it needs none here.")

    def name_columns(self, chosen: Array) -> str:
        named = [repr(self.keys[j]) for j in np.flatnonzero(chosen).tolist()]
        return listing("column", named) if named else "a combination of the columns"

    def matched(self, inputs: Inputs) -> Inputs:
        """With the columns in the order in which they were fitted."""
        return replace(inputs, table=matching(inputs.table, self.keys, self.name))

    def score_rows(self, inputs: Inputs) -> Array:
        """Each row's log-density."""
        raise NotImplementedError

    def log_likelihood(self, inputs: Inputs) -> float:
        return weighted_total(self.score_rows(inputs), inputs)

    def sample_size(self, inputs: Inputs) -> float:
        """BIC's n: the weight of the rows that tell the model anything."""
        return weighted_total(inputs.informative([inputs.table]), inputs)

    def example(self) -> Inputs:
        """One row, from which to learn the shape and the type of a result without reading any."""
        return Inputs(Table((np.full((1, len(self.keys)), np.nan),), tuple(self.keys)))

    def filtered(self, inputs: Inputs) -> Array:
        """(rows, components): the hidden state, given the steps so far. See `Ahead.states`."""
        raise NotImplementedError

    def forecast(self, inputs: Inputs, future: Future) -> Ahead:
        raise InputError(f"{self.name} has no steps in time, and so no forecast.")

    def posterior_columns(self, inputs: Inputs) -> dict[str, Array | Coded]:
        """What the command adds to each row of a file."""
        raise NotImplementedError

    def impute(self, inputs: Inputs, rng: np.random.Generator | None = None) -> Completion:
        """Conditional means, or with `rng` draws."""
        raise NotImplementedError

    def sample(self, n_rows: int, rng: np.random.Generator, **sides: Any) -> tuple[Table, Array]:
        """New rows and their components. `sides` are fields of `Inputs`."""
        raise self._has_no_density()

    def redraw(self, inputs: Inputs, rng: np.random.Generator) -> tuple[Table, Array]:
        """The same, for the rows' own predictors, covariates, trials and labels."""
        raise self._has_no_density()

    def _has_no_density(self) -> InputError:
        return InputError(
            f"{self.name} says nothing of where new rows come from. Use latentia predict."
        )

    def check_simulable(self) -> None:
        """Raise unless `redraw` gives rows like those that were fitted."""
        return

    def hidden_columns(self, components: Array) -> dict[str, Array | Coded]:
        """What the command adds to each row that it has drawn."""
        return {}

    # Known values

    @classmethod
    def outline(
        cls,
        spec: Spec,
        known: KnownValues,
        keys: Sequence[Key],
        levels: Mapping[Key, Sequence[Level]],
    ) -> Self:
        """One that has seen no data, for `assigned` to complete. `keys` may be empty."""
        raise NotImplementedError

    def assigned(self, known: KnownValues) -> Self:
        """The reverse of `publish`. It has no fixed values and no prior."""
        raise NotImplementedError

    # Reports and files

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        raise NotImplementedError

    def before_saving(self, fit: Fitted[Self]) -> None:
        """Its last chance to work out what its summary needs of the rows."""
        return

    def to_record(self) -> Mapping[str, Any]:
        """All that a file must hold besides `params`."""
        raise NotImplementedError

    @classmethod
    def from_record(cls, record: Any, params: Tree, own: OwnFamilies) -> Self:
        """Raises if they do not fit together, since kernels trust the shapes that they get."""
        raise NotImplementedError


type OwnFamilies = Callable[[str], Any]
"""From its name to a user's own `Distribution`."""


@dataclass(frozen=True)
class Fitted[S: Structure]:
    """The outcome of fitting any structure."""

    structure: S
    result: Fit
    n_rows: int
    total_weight: float
    sample_size: float = math.nan
    """BIC's n: the weight of the rows, or of the subjects, that have a seen cell."""
    n_missing: int = 0
    n_labelled: int = 0
    degeneracy_penalty: float = 0.0
    """What it forfeits when fits are ranked, in nats. 0 unless a component has collapsed."""
    warnings: tuple[str, ...] = ()
    """What the user must know, apart from a failure to converge."""
    stream: Stream | None = None
    """What it needs to go on learning."""
    withheld: Withheld = NOTHING
    """What its description leaves out. Only a report's own copy has any."""
    remarks: list[str] = field(default_factory=list)
    """What a summary has found in the rows, kept for when they are gone."""
    residuals: dict[str, list[Any]] = field(default_factory=dict)
    """The bivariate residuals of the rows, once they have been asked for."""
    missing_codes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What the command's --missing said of each column."""

    @staticmethod
    def by_hand[Given: Structure](structure: Given) -> Fitted[Given]:
        """Of parameters that were given, and so have no rows, likelihood or errors."""
        result = structure.result_type(
            structure.params, math.nan, Reason.ASSIGNED, np.array([math.nan]), 0.0,
            SearchReport(), (), target=structure, data=Forgotten,
        )  # fmt: skip
        return Fitted(structure, result, 0, 0.0)

    @property
    def n_units(self) -> int:
        """The subjects, or else the rows. `total_weight` is theirs."""
        subjects = self.structure.subjects
        return subjects.n_subjects if subjects else self.n_rows

    @property
    def weight_type(self) -> str | None:
        """None if the weights, if any, add up to the number of rows as counts."""
        is_weighted = self.total_weight != self.n_units
        return self.structure.weighting.kind or ("counts" if is_weighted else None)

    @property
    def is_by_hand(self) -> bool:
        return self.result.reason is Reason.ASSIGNED

    @property
    def n_parameters(self) -> int:
        return self.structure.n_parameters

    @property
    def heights(self) -> dict[str, float]:
        """The ELBO or else the log-likelihood, under its public name."""
        if self.structure.objective == "ELBO":
            return {"elbo": float(self.result.history[-1])}
        return {"log_likelihood": self.result.log_likelihood}

    @property
    def bic(self) -> float:
        return bic(self.result.log_likelihood, self.n_parameters, self.sample_size)

    @property
    def aic(self) -> float:
        return aic(self.result.log_likelihood, self.n_parameters)

    @property
    def all_warnings(self) -> list[str]:
        return [*self.warnings, *self.result.about_convergence()]

    def describe(self, inputs: Inputs | None = None) -> Description:
        return self.structure.describe(self, inputs)

    def quick_errors(self) -> Uncertainty | None:
        """The standard errors, unless two passes for each parameter would keep the user waiting."""
        result, size = self.result, self.n_parameters
        if (result.default_method, 0.95) in result.assessed:
            return result.uncertainty()
        cost = 2 * size * self.structure.pass_cost(self.n_rows, self.n_missing > 0)
        is_quick = 0 < cost < QUICK_COST and size <= MOST_PARAMETERS
        return result.uncertainty() if result.converged and is_quick and result.is_current else None


def weighted_total(values: Array, inputs: Inputs) -> float:
    weights = inputs.table.weights
    return float(values.sum() if weights is None else values[weights > 0] @ weights[weights > 0])
