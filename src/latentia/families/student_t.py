"""Student's t: a Gaussian whose covariance is divided, row by row, by a hidden Gamma variable.

"covariances" are the scale matrices. The degrees of freedom, "df", take a scoring step on the
likelihood itself, since EM's own step for them all but stalls where the tails are light.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import digamma

from latentia.core.constraints import Constraint, positive
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.engine.settings import check_number
from latentia.families.base.family import LEAST_COUNT, Evaluation
from latentia.families.base.options import FamilyOptions
from latentia.families.base.parameterisations import JointParameterisation, limited_jump, scattered
from latentia.families.base.special import log_rising_excess
from latentia.families.gaussian.emission import GaussianEmission
from latentia.families.gaussian.family import GaussianFamily
from latentia.families.gaussian.missing import Gaps

FIRST_DF, LEAST_DF, MOST_DF = 5.0, 0.1, 1e6
TAIL_SHARE = 0.03


@dataclass(frozen=True)
class StudentT(FamilyOptions):
    """Columns that are jointly Student-t within a component, which resists outliers.

    Parameters
    ----------
    covariance_type : str or None
        "full", "tied", "diag", "spherical", or one of mclust's codes. None is the estimator's.
    df : float or None
        The degrees of freedom of every component. With None, each one's is estimated.

    Examples
    --------
    >>> import latentia as lt
    >>> masses = lt.datasets.penguins().select("body_mass_g")
    >>> lt.Mixture(2, lt.StudentT(df=4)).fit(masses).params_["student_t.df"]
    array([4., 4.])
    """

    covariance_type: str | None = None
    df: float | None = None
    name = "student_t"

    def __post_init__(self) -> None:
        if self.df is not None:
            check_number("df", self.df, 1e-3)


@dataclass(frozen=True)
class StudentFamily(GaussianFamily):
    @property
    def overshoots(self) -> bool:
        return True

    @property
    def is_exponential(self) -> bool:
        return False

    @property
    def cell_cost(self) -> float:
        return super().cell_cost + 5

    def n_parameters(self, n_components: int) -> int:
        return super().n_parameters(n_components) + int(self.free_df(n_components).sum())

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        return super().shapes(n_components, n_columns) | {"df": (n_components,)}

    def free_df(self, n_components: int) -> Array:
        return np.asarray(np.isnan(self.fixed.get("df", np.nan) + np.zeros(n_components)))

    def distances(self, params: Tree, batch: Batch) -> tuple[Array, Array, Gaps | None]:
        """Each row's squared Mahalanobis distance, and its number of seen cells."""
        distances, gaps = self._of_completed_rows(params, batch)
        np.subtract(self.log_peak(params)[..., None], distances, out=distances)
        np.maximum(np.multiply(distances, 2, out=distances), 0, out=distances)
        return distances, batch.derived(_count_seen), gaps

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        (ratios, seen, gaps), df = self.distances(params, batch), params["df"][..., None]
        ratios /= df
        logs, sizes = np.log1p(ratios), np.arange(self.n_columns + 1)
        densities = logs * ((df + seen) * -0.5)
        densities += (
            log_rising_excess(df / 2, sizes / 2)[..., seen] + self.log_peak(params)[..., None]
        )
        if gaps:
            gaps.integrate_out(densities)

        def accumulate(r: Array) -> Tree:
            scales = (1 + seen / df) / (1 + ratios)
            offsets = digamma((df + sizes) / 2) - digamma(df / 2) - sizes / df
            scores = scales * ratios - logs + offsets[..., seen]  # by log df, over df / 2
            weighted, half = r * scores, params["df"] / 2
            return {
                **self._moments(
                    params["means"], batch, gaps, r, np.multiply(scales, r, out=scales)
                ),
                "df_score": weighted.sum(axis=-1) * half,
                "df_information": np.vecdot(weighted, scores) * half**2,
            }

        return Evaluation(densities, accumulate)

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        step = statistics["df_score"] / (statistics["df_information"] + LEAST_COUNT)
        df = self.settled(params["df"] * np.exp(step.clip(-1, 1)))
        return {**super().m_step(statistics, params), "df": df}

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        fall = statistics["df_information"] * np.log(anchor["df"] / params["df"])
        return super().restate(statistics, params, anchor) | {
            "df_score": statistics["df_score"] - fall
        }

    def settled(self, df: Array) -> Array:
        fixed_values = self.fixed.get("df", np.nan)
        return np.where(np.isnan(fixed_values), df.clip(LEAST_DF, MOST_DF), fixed_values)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """From winsorised values, or one outlier would set a scale at which groups merge."""
        df = self.settled(np.full(responsibilities.shape[:-1], FIRST_DF))
        params = super().estimate(_winsorised(batch), responsibilities) | {"df": df}
        for _ in range(2):
            params |= super().m_step(
                self.evaluate(params, batch).accumulate(responsibilities), params
            )
        return params

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        yield from super().coordinates(_winsorised(batch))
        yield next(super().coordinates(batch))

    def parameterisation(self, params: Tree) -> Parameterisation:
        return JointParameterisation(
            [
                ("", super().parameterisation(params)),
                ("", _TailParameterisation(self, len(params["df"]))),
            ]
        )


def _winsorised(batch: Batch) -> Batch:
    """The batch, with each column winsorised."""

    def clipped(_: Batch) -> Array:
        ends = np.quantile(
            batch.filled()[:, : batch.n_rows], [TAIL_SHARE, 1 - TAIL_SHARE], axis=1, keepdims=True
        )
        return np.asarray(batch.values.clip(*ends))

    memo = batch.derived(lambda _: dict[Hashable, Any](), "of trimmed")
    return replace(batch, values=batch.derived(clipped, "trimmed"), memo=memo)


def _count_seen(batch: Batch) -> Array:
    return (
        np.array([len(batch.values)]) if batch.complete else (~np.isnan(batch.values)).sum(axis=0)
    )


class _TailParameterisation:
    def __init__(self, family: StudentFamily, n_components: int) -> None:
        self._family = family
        self._is_free = family.free_df(n_components)
        self.unit_free = np.ones(self._is_free.sum(), bool)

    def free(self, params: Tree) -> Array:
        return np.asarray(np.log(params["df"][self._is_free]))

    def params(self, free: Array, near: Array | None = None) -> Tree:
        logs = scattered(limited_jump(free, near), self._is_free)
        return {"df": self._family.settled(np.exp(np.minimum(logs, 50)))}

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        information = statistics["df_information"] + LEAST_COUNT
        return statistics["df_score"][self._is_free], information[self._is_free]


@dataclass(frozen=True)
class StudentEmission(GaussianEmission):
    """The option "df" fixes the degrees of freedom."""

    names = ("locations", "scales")
    words = ("location", "scale", "co-scale")

    @property
    def _warns_of_outliers(self) -> bool:
        return False

    def sources(self, columns: range) -> list[int]:
        return []  # in more columns, the same degrees of freedom are another distribution

    def build(self, fixed: Tree, has_prior: bool = False) -> StudentFamily:
        fixed_values = self._own_fixed(fixed)
        if (df := fixed.get(self.title + "df", self.options.get("df"))) is not None:
            fixed_values["df"] = np.asarray(df, float)
        family = self._build(StudentFamily, fixed_values, has_prior)
        assert isinstance(family, StudentFamily)
        return family

    def publish(self, params: Tree) -> Tree:
        return super().publish(params) | {self.title + "df": params["df"]}

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        emission, params = super().unpublish(known, k)
        options = {name: value for name, value in self.options.items() if name != "df"}
        df = known.get(self.title + "df", (k,), positive)
        is_as_asked = (df == self.options.get("df")).all()
        return emission if is_as_asked else replace(emission, options=options), params | {"df": df}

    def constraints(self) -> dict[str, Constraint]:
        return super().constraints() | {self.title + "df": positive}

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        yield from super().parameter_rows(cells, pairs)
        yield ParameterRow(
            self.headings[0] if self.d == 1 else self.title[:-1], "df", cells[self.title + "df"]
        )

    def _given_seen(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        """The ν and s for which each row's hidden precision is χ²(ν) / s, given its seen cells."""
        distances, seen, _ = self.build({}).distances(params, batch)
        return params["df"][:, None] + seen + 0 * distances, params["df"][:, None] + distances

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        means, variances = super().moments(params, batch)
        freedom, spread = self._given_seen(params, batch)
        stretch = np.divide(
            spread, freedom - 2, out=np.full(spread.shape, np.inf), where=freedom > 2
        )
        return means, np.maximum(variances, 1e-300) * stretch[:, None]

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        freedom, spread = (
            a[components, np.arange(len(components))] for a in self._given_seen(params, batch)
        )
        scales = np.sqrt(spread / np.maximum(rng.chisquare(freedom), 1e-100))
        return self._draw(
            params, batch, components, rng.standard_normal(batch.values.shape) * scales
        )


FAMILY = StudentEmission
OPTIONS = StudentT
