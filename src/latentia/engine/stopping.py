"""When to stop: `tol` is the log-likelihood still to come, in total nats."""

import sys
from enum import StrEnum

# A slow direction can hide behind a fast one for a long time, so however quickly the gains
# seem to shrink, this many more plain steps at the present pace must fit within `tol`.
PATIENCE = 1000


class Reason(StrEnum):
    """Why a fit stopped."""

    CONVERGED = "converged"
    MAX_ITER = "max_iter"
    CALLBACK = "callback"
    NOT_FINITE = "not_finite"
    STREAM = "stream"
    ASSIGNED = "assigned"


def still_to_come(gain: float, previous_gain: float) -> float:
    """The sum of the gains after `gain`, if they go on shrinking by the same ratio."""
    gain, previous_gain = abs(gain), abs(previous_gain)
    if gain >= previous_gain:
        return float("inf")
    return gain * max(gain / (previous_gain - gain), PATIENCE)


def resolution(log_likelihood: float, n_rows: float) -> float:
    """The smallest change in a log-likelihood that is more than the rounding of its sum."""
    return 4 * sys.float_info.epsilon * (abs(log_likelihood) + n_rows)
