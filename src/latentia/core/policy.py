"""The constants of the search, for every model. `benchmarks/search.py` measures what they achieve.

Costs are estimates, in about a nanosecond of one core, and never readings of a clock.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    # Short runs of a stack of starts or moves
    n_starts: int = 8
    n_steps: int = 18
    n_steps_on_few: int = 5
    """On a sample too small to climb on, where more would fit its noise."""
    momentum: float = 0.95
    stack_cost: float = 400_000
    """Of one step of a stack of moves, which sets its size between the next two."""
    least_stack: int = 12
    most_stack: int = 24
    horizon: float = 5
    """A candidate is heading for its score plus this many times its last gain."""
    at_rest: float = 0.2
    """A candidate whose steps gain fewer nats takes no more short runs."""
    same: float = 4.0
    """Candidates are one if their rows' log-densities differ by less, in summed squares."""
    n_parents: int = 4

    # Moves
    shifted: float = 0.17
    """The share of the moves that only shift boundaries. The others bring a new component."""
    shift: float = 6
    """The deviation, in nats, of what they add to each component's claim on every row."""
    local: float = 0.65
    borrowed: float = 0.15
    """With `local`, shares of the new components. The rest are splits."""
    n_screened: int = 14
    """For each component, local ones of which the most promising become moves."""
    crowded: float = 0.25
    """The share of those that are centred where rows lie closer than the best fit expects."""
    least_local: float = 3
    """The rows of the smallest, over those that a component needs."""
    stretch: float = 2.0
    """The most deviation in the logs of the columns' weights, in a distance between rows."""

    # Effort
    patience: float = 0.5
    """Scales the generations of moves that may fail in a row."""
    trust: float = 0.5
    """The power of the number of agreeing starts by which patience falls."""
    patience_if_large: float = 0.2
    """A further factor on a sample, and on all the rows of a table that is not small."""
    luck: float = 6
    """Nats that the best of the screened gains by chance, besides half a nat a parameter."""
    least_gain: float = 0.5
    rugged_gain: float = 20
    """Nats gained by later generations, past which the search begins once more."""
    small_table: float = 35
    """Times the first sample: rows that are all inspected, whatever the samples showed."""
    budget: float = 2e9
    budget_passes: float = 100
    """Moves end at a cost of `budget`, or of this many passes over all the rows if that is more."""
    noise_budget: float = 3e7
    """For moves on rows that show no structure beyond the model's."""
    short_budget: float = 2e6
    """For a table with too few rows for the model, whose every maximum is mostly noise."""

    # Climbs
    n_finalists: int = 3
    rough_tol: float = 0.1
    """Each finalist is climbed this closely, and any that leads goes on to the user's `tol`."""
    n_carried: int = 3
    """The most maxima that go on from a sample to more rows."""
    sample_max_iter: int = 50
    cheap_cost: float = 125_000
    """Of a pass, below which climbs are also run only to confirm or to polish the best."""
    n_polish_steps: int = 20
    """Past `tol`, so that rows on a boundary do not turn on the path."""

    # Models that have no moves
    n_agreeing: int = 5
    most_rounds: int = 16
    """Of new starts, which go on unless that many have ended on one maximum, and none elsewhere."""
    n_user_starts: int = 10
    nmf_starts: int = 8
    nmf_cost: float = 8e6
    """Of a pass from every start, in cells × components, past which NMF has fewer."""
    nmf_rough_tol: float = 1e-2

    # Samples
    rows_per_parameter: int = 120
    """On fewer, the highest maximum of overlapping groups is one of noise."""
    growth: float = 8
    free_cost: float = 50_000
    """Of a pass that takes less time than the Python around it."""

    @property
    def is_quick(self) -> bool:
        return not self.patience


FULL = Policy()
QUICK = Policy(
    n_starts=4,
    n_steps=6,
    n_steps_on_few=4,
    patience=0,
    n_finalists=1,
    n_polish_steps=0,
    most_rounds=1,
)
"""For one of many fits that also start from their neighbours: no moves, and one climb."""
