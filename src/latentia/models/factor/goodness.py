"""The test of a factor model against the saturated one, and the indices that follow from it."""

import math
from typing import NamedTuple

lazy from scipy.special import chdtr, chdtrc, chndtrinc

from latentia.models.factor.baselines import Baselines

TAIL = 0.05  # on each side of the RMSEA's interval


class Goodness(NamedTuple):
    """By the formulas of R's psych. What is undefined is NaN."""

    chi2: float = math.nan
    df: int = 0
    p_value: float = math.nan
    rmsea: float = math.nan
    rmsea_lower: float = math.nan
    rmsea_upper: float = math.nan
    tli: float = math.nan

    @classmethod
    def of(cls, log_likelihood: float, baselines: Baselines, n: float, d: int, q: int) -> Goodness:
        df, share = degrees_of_freedom(d, q), bartlett_size(n, d, q) / n
        chi2 = 2 * share * max(baselines.saturated - log_likelihood, 0)
        null = 2 * share * (baselines.saturated - baselines.independent) / math.comb(d, 2)

        def end(chance: float) -> float:
            """From the noncentrality under which a smaller statistic has this chance."""
            noncentrality = chndtrinc(chi2, df, chance) if chdtr(df, chi2) > chance else 0
            return math.sqrt(noncentrality / (df * (n - 1)))

        rmsea = math.sqrt(max(chi2 / (df * n) - 1 / (n - 1), 0))
        # Where even independence fits, there is no misfit of which to take a share.
        tli = (null - chi2 / df) / (null - 1) if null > 1 else math.nan
        return cls(chi2, df, float(chdtrc(df, chi2)), rmsea, end(1 - TAIL), end(TAIL), tli)


def degrees_of_freedom(d: int, q: int) -> int:
    """For d columns and q factors."""
    return ((d - q) ** 2 - d - q) // 2


def bartlett_size(n: float, d: int, q: int) -> float:
    """What stands for the number of rows in the statistic, under Bartlett's correction."""
    return n - 1 - (2 * d + 5) / 6 - 2 * q / 3
