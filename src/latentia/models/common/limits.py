"""The sizes past which a fit is refused."""

from latentia.engine.settings import check_number
from latentia.errors import InputError

MOST_COMPONENTS = 2_000

MOST_COVARIANCE_CELLS = 50_000_000


def check_size(n: int, k: int) -> None:
    check_number("n_components", k, 1)
    if n < 2:
        raise InputError("The data has 1 sample, and a spread takes at least 2 rows.")
    if k > n:
        raise InputError(f"{k:,} components need at least as many rows, not {n:,}.")
    check_components(k)


def check_components(k: int) -> None:
    if k > MOST_COMPONENTS:
        raise InputError(f"{k:,} components are past the limit of {MOST_COMPONENTS:,}.")


def check_covariances(kind: str, d: int, k: int) -> None:
    if kind not in ("diag", "spherical") and k * d * d > MOST_COVARIANCE_CELLS:
        raise InputError(
            f"{k:,} covariance matrices of {d:,} columns are past the limit of "
            f"{MOST_COVARIANCE_CELLS:,} cells. Use fewer columns, or a 'diag' covariance."
        )
