"""What the engine asks of data and of a model. It knows nothing else about either."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from latentia.core.policy import Policy
from latentia.core.reduce import ALONE, Combine, Workers
from latentia.core.tree import Array, Tree

type Prior = Callable[[Tree], tuple[Tree, Array]]
"""From parameters to what a conjugate prior adds to some statistics, and to the objective."""


class Data(Protocol):
    """Rows, cut into batches whose statistics add up."""

    @property
    def n_rows(self) -> int: ...

    @property
    def row_weight(self) -> float:
        """How many of the original rows a typical one of these stands for."""

    @property
    def in_memory(self) -> Data:
        """The rows that are in this process's memory: all of them, or a weighted sample."""

    @property
    def is_in_memory(self) -> bool:
        """Whether `in_memory` has all the rows."""

    def fold[Result](
        self, task: Callable[[Any], Result], combine: Combine[Result], workers: Workers = ALONE
    ) -> Result:
        """One pass: `task` of every batch, combined in a fixed order.

        Both may be sent to other machines, so they must not refer to the data.
        """


class DivisibleData(Data, Protocol):
    def blocks(self, count: int) -> Sequence[Data]:
        """At most `count` parts, whose statistics add up to the whole's."""


class SampleableData(Data, Protocol):
    @property
    def in_memory(self) -> SampleableData: ...

    def worst_rows(self, score: Callable[[Any], Array], count: int, workers: Workers) -> Array:
        """Bring about `count` rows of the lowest scores into `in_memory`. Returns their places."""

    def block(self) -> Any:
        """All the rows as one batch. Only asked of small samples."""

    def sample(self, size: int, keep: Array | None = None) -> SampleableData:
        """About `size` weighted rows and those in `keep`, whatever the rows' order and units."""


class ResamplableData(Data, Protocol):
    def resample(self, rng: np.random.Generator) -> Data:
        """As many rows, drawn with replacement."""

    def products(self) -> Callable[[Any, Array], Array]:
        """A function from a batch and its rows' scores to Σ s sᵀ over its independent units."""


class Parameterisation(Protocol):
    """Unconstrained coordinates for the parameters, one for each that is free."""

    @property
    def unit_free(self) -> Any:
        """For each coordinate, or for all: whether 10 is a large change, whatever the data."""

    def free(self, params: Tree) -> Array:
        """Raises `Infeasible` if they are too far from this parameterisation's origin."""

    def params(self, free: Array, near: Array | None = None) -> Tree:
        """May raise `Infeasible`. `near` is a point that is known to be feasible."""

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        """The log-likelihood's gradient, which is Q's, and Q's curvature along each coordinate."""


class ScoringParameterisation(Parameterisation, Protocol):
    def scoring_step(self, params: Tree, statistics: Tree) -> Array:
        """Newton's step, with the sum of the products of the rows' scores for the curvature."""


class Information(NamedTuple):
    """Second derivatives at a maximum, in the free coordinates of `parameterisation`."""

    parameterisation: Parameterisation
    observed: Array
    score_products: Array
    """Σ s sᵀ over the independent units."""


@runtime_checkable
class TwiceDifferentiable(Protocol):
    """A model whose errors need no differences."""

    def information(self, params: Tree, workers: Workers) -> Information: ...


class Acceleration(Enum):
    """What is extrapolated to make EM faster."""

    STATISTICS = auto()
    """The statistics, for an `ExponentialModel`."""
    PARAMETERS = auto()
    """The parameters, with the gradient."""
    STEPS = auto()
    """The parameters, from EM's steps alone."""
    GRADIENT = auto()
    """The parameters, with no M-step."""
    SCORES = auto()
    """The same, from Fisher's scoring step, for a `ScoringParameterisation`."""
    MOMENTUM = auto()
    """The parameters, along their last move, for a `MomentumModel`."""


class EMModel(Protocol):
    """The two steps of EM."""

    @property
    def monotone(self) -> bool:
        """Whether the M-step raises Q, so that only rounding can lower the log-likelihood."""

    @property
    def overshoots(self) -> bool:
        """Whether part of the M-step is a Newton step, which may have to be shortened."""

    @property
    def prior(self) -> Prior | None: ...

    @property
    def acceleration(self) -> Acceleration: ...

    def e_step(self, params: Tree, batch: Any) -> tuple[Tree, Array]:
        """Expected statistics and the log-likelihood. Both add over batches."""

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        """Parameters that raise Q, given statistics that were taken at `params`.

        Raises `Infeasible` if no data could give them.
        """

    def parameterisation(self, params: Tree, statistics: Tree | None = None) -> Parameterisation:
        """Coordinates that suit the neighbourhood of `params`, and Q's shape there if given."""


class MomentumModel(EMModel, Protocol):
    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        """Feasible parameters beyond `params`, by about `share` of the move from `previous`."""


class OnlineModel(EMModel, Protocol):
    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        """Statistics taken at `params`, in the form that they would have if taken at `anchor`.

        Only statistics in one form can be blended. Those of a Newton step follow its quadratic.
        """


class InferableModel(EMModel, Protocol):
    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Any) -> float:
        """Q at `params`, for statistics that were taken on `data` at `anchor`."""

    def score_rows(self, params: Tree, batch: Any) -> Array:
        """Each row's log-likelihood."""

    def align(self, params: Tree, reference: Tree, data: Any) -> Tree:
        """The same fit, with its hidden states labelled as in `reference`."""


class ExponentialModel(InferableModel, OnlineModel, Protocol):
    """A model whose Q is the inner product of its statistics and its natural parameters."""

    def is_near(self, params: Tree, anchor: Tree) -> bool:
        """Whether `restate` keeps its precision between them."""

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        """The coefficients of the statistics, in their form at `anchor`, in Q(params)."""


class Proposals(Protocol):
    """Changes to a few fits that may lead higher, and what one sample says of the best fit."""

    @property
    def is_strained(self) -> bool:
        """Whether one more component would gain more than chance, which makes for many maxima."""

    @property
    def has_weak_part(self) -> bool:
        """Whether some component gains no more than chance would."""

    def swapped(self, count: int) -> Tree:
        """A stack of `count` random proposals, most of which replace one component."""


class SearchableModel(InferableModel, MomentumModel, Protocol):
    """A model with many maxima, which knows where to look for them.

    Its steps also take a stack of parameter sets, with one more leading axis on every leaf, so
    that many starts cost one round of Python calls.
    """

    @property
    def n_parameters(self) -> int: ...

    @property
    def sample_size(self) -> int:
        """The fewest rows on which good and bad starts can be told apart."""

    @property
    def n_movable(self) -> int:
        """The components that a proposal can replace. With fewer than two, there are none."""

    @property
    def rows_needed(self) -> int:
        """The rows below which every maximum is mostly noise."""

    @property
    def largest_block(self) -> int:
        """The most rows on which `proposals` fit in memory."""

    @property
    def row_cost(self) -> float:
        """The rough cost of one row's E-step, in units of about a nanosecond on one core."""

    @property
    def step_cost(self) -> float:
        """The rough cost of one M-step, in the same units."""

    def starts(
        self, block: Any, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
    ) -> Tree:
        """A stack of `count` starts, or for a search at least so many."""

    def proposals(
        self, parents: Tree, sample: Any, policy: Policy, rng: np.random.Generator
    ) -> Proposals:
        """`parents` is a stack of fits, of which the first is the best."""

    def align(self, params: Tree, reference: Tree, data: Any, evenly: bool = False) -> Tree:
        """With `evenly`, a small component has as much say in the match as a large one."""

    def with_averages(self, params: Tree, statistics: Tree, data: Any) -> Tree:
        """With any leaves that only describe the rows, which a climb does not keep up to date."""

    def nudge(self, params: Tree, rng: np.random.Generator) -> Tree:
        """Parameters nearby, with any symmetry broken."""

    def degeneracy_penalty(self, params: Tree, data: Any) -> Array:
        """The part of the log-likelihood that is spurious: 0 unless the fit is degenerate."""

    def has_dead_parts(self, params: Tree, n_rows: int) -> bool:
        """Whether a component is empty or a duplicate, so that EM cannot put it to use."""
