"""Student's t: a Gaussian whose covariance is divided, row by row, by a hidden Gamma variable.

"covariances" are the scale matrices. The degrees of freedom, "df", take a scoring step on the
likelihood itself, since EM's own step for them all but stalls where the tails are light.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import digamma

from latentia.data.tiles import Tile
from latentia.families.charts import Charts, scattered, within_stride
from latentia.families.family import LEAST_COUNT, Evaluation
from latentia.families.gaps import Gaps
from latentia.families.gaussian import Gaussian
from latentia.families.special import log_rising_excess
from latentia.protocols import Chart
from latentia.tree import Array, Tree

FIRST_DF, LEAST_DF, MOST_DF = 5.0, 0.1, 1e6
TRIM = 0.03


@dataclass(frozen=True)
class Student(Gaussian):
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
        return np.asarray(np.isnan(self.held.get("df", np.nan) + np.zeros(n_components)))

    def distances(self, params: Tree, tile: Tile) -> tuple[Array, Array, Gaps | None]:
        """Each row's squared Mahalanobis distance, and its number of seen cells."""
        distances, gaps = self._of_completed_rows(params, tile)
        np.subtract(self.log_peak(params)[..., None], distances, out=distances)
        np.maximum(np.multiply(distances, 2, out=distances), 0, out=distances)
        return distances, tile.derived(_count_seen), gaps

    def evaluate(self, params: Tree, tile: Tile) -> Evaluation:
        (ratios, seen, gaps), df = self.distances(params, tile), params["df"][..., None]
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
                **self._moments(params["means"], tile, gaps, r, np.multiply(scales, r, out=scales)),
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
        held = self.held.get("df", np.nan)
        return np.where(np.isnan(held), df.clip(LEAST_DF, MOST_DF), held)

    def estimate(self, tile: Tile, responsibilities: Array) -> Tree:
        """One outlier must not set a scale, or the groups would have merged before it shrank."""
        df = self.settled(np.full(responsibilities.shape[:-1], FIRST_DF))
        params = super().estimate(_trimmed(tile), responsibilities) | {"df": df}
        for _ in range(2):
            params |= super().m_step(
                self.evaluate(params, tile).accumulate(responsibilities), params
            )
        return params

    def coordinates(self, tile: Tile) -> Iterator[Array]:
        yield from super().coordinates(_trimmed(tile))
        yield next(super().coordinates(tile))

    def chart(self, params: Tree) -> Chart:
        return Charts([("", super().chart(params)), ("", _TailChart(self, len(params["df"])))])


def _trimmed(tile: Tile) -> Tile:
    """With each column's most extreme values drawn in."""

    def clipped(_: Tile) -> Array:
        ends = np.quantile(tile.filled()[:, : tile.n_rows], [TRIM, 1 - TRIM], axis=1, keepdims=True)
        return np.asarray(tile.values.clip(*ends))

    memo = tile.derived(lambda _: dict[Hashable, Any](), "of trimmed")
    return replace(tile, values=tile.derived(clipped, "trimmed"), memo=memo)


def _count_seen(tile: Tile) -> Array:
    return np.array([len(tile.values)]) if tile.complete else (~np.isnan(tile.values)).sum(axis=0)


class _TailChart:
    def __init__(self, family: Student, n_components: int) -> None:
        self._family = family
        self._is_free = family.free_df(n_components)
        self.unit_free = np.ones(self._is_free.sum(), bool)

    def free(self, params: Tree) -> Array:
        return np.asarray(np.log(params["df"][self._is_free]))

    def params(self, free: Array, near: Array | None = None) -> Tree:
        logs = scattered(within_stride(free, near), self._is_free)
        return {"df": self._family.settled(np.exp(np.minimum(logs, 50)))}

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        information = statistics["df_information"] + LEAST_COUNT
        return statistics["df_score"][self._is_free], information[self._is_free]
