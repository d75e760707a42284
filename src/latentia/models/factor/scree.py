"""The eigenvalues of the columns' correlations, and those that chance alone gives (Horn, 1965)."""

import numpy as np

from latentia.core.reduce import Workers
from latentia.core.tree import Array
from latentia.data.chunked_rows import AnyRows
from latentia.errors import InputError
from latentia.models.factor.moments import PairwiseMoments

N_SIMULATED, PERCENTILE = 200, 95
MOST_COLUMNS = 1000


def scree(rows: AnyRows, rng: np.random.Generator, workers: Workers) -> Array:
    """See `Structure.scree`."""
    if (d := rows.table.n_columns) > MOST_COLUMNS:
        raise InputError(
            f"Parallel analysis takes at most {MOST_COLUMNS:,} columns, not {d:,}. Use 'bic'."
        )
    moments = PairwiseMoments.of(rows, workers)
    if (flat := np.flatnonzero(moments.variances == 0)).size:
        raise InputError(
            f"Parallel analysis needs correlations, and nothing varies in "
            f"{rows.table.name_columns(flat)}. Leave that out."
        )
    freedom = moments.counts - 1
    if (most := round(freedom.max())) < 2:
        raise InputError("Parallel analysis needs at least 3 rows.")
    # A chance correlation has the variance 1 / (n - 1), for the n rows that its pair shares.
    spread = np.sqrt(most / np.maximum(freedom, 1)) * (freedom > 0)
    np.fill_diagonal(spread, 1)
    seeds = rng.integers(2**63, size=N_SIMULATED)

    def simulate(index: int) -> Array:
        chance = _chance_correlations(most, d, np.random.default_rng(seeds[index]))
        return np.linalg.eigvalsh(chance * spread)

    simulated = np.array(workers.map(simulate, N_SIMULATED))
    observed = np.linalg.eigvalsh(moments.correlations)
    lines = observed, simulated.mean(axis=0), np.percentile(simulated, PERCENTILE, axis=0)
    return np.array(lines)[:, ::-1]


def _chance_correlations(freedom: int, d: int, rng: np.random.Generator) -> Array:
    """Of independent Gaussian columns. Bartlett's decomposition draws them without any rows."""
    rank = min(freedom, d)
    root = np.tril(rng.standard_normal((d, rank)), -1)
    np.fill_diagonal(root, np.sqrt(rng.chisquare(float(freedom) - np.arange(rank))))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.asarray(root @ root.T)
