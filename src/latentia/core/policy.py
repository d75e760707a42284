"""The constants of the search, for every model. `benchmarks/search.py` measures what they achieve.

Costs are estimates, in about a nanosecond of one core, and never readings of a clock.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    # Short runs of a stack of starts or proposals
    n_starts: int = 8
    n_steps: int = 18
    n_steps_on_few: int = 5
    """The steps on a sample too small to climb on, where more would fit its noise."""
    momentum: float = 0.95
    stack_cost: float = 400_000
    """The cost to aim at for one step of a stack of proposals, within the next two sizes."""
    least_stack: int = 12
    most_stack: int = 24
    horizon: float = 5
    """A candidate's projected score is its score plus this many times its last gain."""
    at_rest: float = 0.2
    """A candidate whose steps gain fewer nats takes no more short runs."""
    same: float = 4.0
    """Candidates are duplicates if their rows' log-densities differ by less, in summed squares."""
    n_parents: int = 4

    # Proposals: changes to a good fit that may lead to a higher maximum
    shifted: float = 0.17
    """The share of proposals that only shift boundaries. The others bring a new component."""
    shift: float = 6
    """The standard deviation of what they add to each component's log-responsibilities."""
    local: float = 0.65
    borrowed: float = 0.15
    """With `local`, shares of the new components. The rest are splits."""
    components_per_aimed: int = 5
    """For each so many components, one more proposal splits a long component."""
    n_screened: int = 14
    """Local components that are screened for each fitted one. The best become proposals."""
    crowded: float = 0.25
    """The share of those that are centred where rows lie closer than the best fit expects."""
    least_local: float = 3
    """The rows of the smallest local component, as a multiple of those that it needs."""
    stretch: float = 2.0
    """The most deviation in the logs of the columns' weights, in a distance between rows."""

    # Effort
    patience: float = 0.5
    """Scales the generations of proposals that may fail in a row."""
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
    """A table of up to this many times the first sample is always screened on all its rows."""
    budget: float = 2e9
    budget_passes: float = 100
    """Proposals stop at a cost of `budget`, or of this many full passes if that is more."""
    noise_budget: float = 3e7
    """The budget for proposals on rows that show no structure beyond the model's."""
    short_budget: float = 2e6
    """The budget where rows are too few for the model, so that every maximum is mostly noise."""

    # Climbs
    n_finalists: int = 3
    rough_tol: float = 0.1
    """Each finalist is climbed this closely, and any that leads goes on to the user's `tol`."""
    n_carried: int = 3
    """The most maxima that go on from a sample to more rows."""
    sample_max_iter: int = 50
    cheap_cost: float = 125_000
    """The cost of a pass below which extra climbs are run, to confirm or to polish the best."""
    dear_cost: float = 2e6
    """The cost of a pass above which the climb of the first start stops once it is hopeless."""
    n_polish_steps: int = 20
    """Steps past `tol`, so that the labels of borderline rows do not depend on the path."""

    # Models that have no proposals
    n_agreeing: int = 5
    most_rounds: int = 16
    """Rounds of new starts. They stop once `n_agreeing` end on one maximum, and none elsewhere."""
    n_user_starts: int = 10

    # Samples
    rows_per_parameter: int = 120
    """On fewer, the highest maximum of overlapping groups is one of noise."""
    growth: float = 8
    free_cost: float = 50_000
    """The cost of a pass that takes less time than the Python around it."""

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
"""For one of many fits that also start from their neighbours: no proposals, and one climb."""
