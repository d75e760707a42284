"""Information criteria. Lower is better."""

import math


def bic(log_likelihood: float, n_parameters: int, n_rows: float) -> float:
    return n_parameters * math.log(max(n_rows, 1)) - 2 * log_likelihood


def aic(log_likelihood: float, n_parameters: int) -> float:
    return 2 * n_parameters - 2 * log_likelihood


def adjusted_bic(log_likelihood: float, n_parameters: int, n_rows: float) -> float:
    """Sclove's, with the sample size (n + 2) / 24."""
    return n_parameters * math.log((n_rows + 2) / 24) - 2 * log_likelihood
