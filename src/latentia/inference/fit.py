"""`Fit`: the engine's result, and the questions that it can answer."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from latentia.core import text
from latentia.core.reduce import open_workers
from latentia.core.tree import Tree
from latentia.data.cluster import chunks_of
from latentia.data.inputs import Inputs, Whole
from latentia.engine.problem import Problem
from latentia.engine.result import OtherMaximum, Result
from latentia.engine.settings import check_choice, check_number
from latentia.engine.stopping import Reason
from latentia.errors import InputError, InputTypeError
from latentia.inference.bound import Decomposition, bound
from latentia.inference.coordinates import LocalCoordinates
from latentia.inference.criteria import aic, bic
from latentia.inference.errors import METHODS, UNCHECKED, assess
from latentia.inference.intervals import Quadratic, check_level
from latentia.inference.posterior import Posterior
from latentia.inference.rivals import checked
from latentia.inference.target import InferenceTarget
from latentia.inference.uncertainty import Uncertainty

MOST_OTHERS, MOST_IN_SUMMARY = 5, 30


class Forgotten:
    """Stands for the data in a copy or a pickle."""


@dataclass(frozen=True)
class Fit(Result):
    """The result of `lt.fit`, and an estimator's `result_`.

    It refers to the data for as long as it lives, and a pickle or a copy of it does not. Its
    estimates can still reveal rows: those of a component of one row are that row's values.

    Attributes
    ----------
    params : dict of ndarray
        The estimates. An estimator's are in an internal form, so read its attributes instead.
    log_likelihood : float
        The total, in nats, at `params`.
    log_prior : float
        Relative to the prior's mode. It is in `history`, but not in `log_likelihood`.
    integration_error : float
        The error in `log_likelihood` from quadrature or Monte Carlo over a continuous z.
    reason : str
        Why it stopped: "converged", "max_iter", "callback", "not_finite", "stream" after
        `partial_fit`, or "assigned" once parameters have been set by hand.
    history : ndarray of shape (n_iter + 1,)
        The log-likelihood at the start of the last run on all the rows, and after each step.
    path : tuple of dict
        With `keep_path=True`, the parameters at each entry of `history`.
    n_passes : float
        The work of all the E-steps, the search's included, in passes over the data.
    search : SearchReport
        How many starts were tried, and the other maxima that they reached.
    default_method : str
        The errors that "auto" gives: "sandwich" under sampling weights or a survey's design, or
        else "information".
    design : str
        A survey's clusters and strata, in words. It is empty if the fit had none.
    """

    target: InferenceTarget = field(repr=False)
    data: Any = field(repr=False)
    integration_error: float = 0.0
    log_prior: float = 0.0
    default_method: Literal["information", "sandwich"] = "information"
    design: str = ""
    assessed: dict[tuple[str, float], Uncertainty] = field(default_factory=dict, repr=False)
    # For those of `assessed` of which only the errors have been asked for.
    unchecked: dict[tuple[str, float], Quadratic] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "data": Forgotten, "unchecked": {}}

    @property
    def has_data(self) -> bool:
        """Whether it still refers to the data, which a loaded, pickled or copied fit does not."""
        return self.data is not Forgotten and not (self._whole and self._whole.chunks.is_freed)

    @property
    def _whole(self) -> Whole | None:
        return self.data.whole if isinstance(self.data, Inputs) else None

    @property
    def _height(self) -> float:
        """What an E-step at its parameters gives for the fitted data."""
        return self.log_likelihood + self.log_prior

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return self.target.n_parameters

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return aic(self.log_likelihood, self.n_parameters)

    @cached_property
    def bic(self) -> float:
        """The Bayesian information criterion. It needs the data, to count the rows or subjects."""
        n_units = self.target.count_units(self._own_data(None))
        return bic(self.log_likelihood, self.n_parameters, n_units)

    @property
    def is_current(self) -> bool:
        """Whether it has the data, and that has not changed since."""
        if self._whole:
            return self.has_data  # a pass is dear, and files say for themselves if they change
        try:
            self._own_data(None)
        except InputError:
            return False
        return True

    def standard_errors(self, method: str = "auto", **options: Any) -> Tree:
        """The estimates' standard errors. It is quicker than `uncertainty`, which adds intervals.

        Parameters
        ----------
        method : {"auto", "information", "profile", "sandwich", "bootstrap"}
            As in `uncertainty`.
        **options
            `level`, `n_resamples`, `random_state` and `data`, as in `uncertainty`.

        Returns
        -------
        dict of ndarray
            Named and shaped like the estimates. One on a boundary, or not identified, has NaN.
        """
        found, _ = self._assess(method, **options)
        return {name: v[()].copy() for name, v in found.errors.items()}

    def uncertainty(
        self,
        method: str = "auto",
        *,
        level: float = 0.95,
        n_resamples: int = 500,
        random_state: Any = None,
        data: Any = None,
    ) -> Uncertainty:
        """The estimates' standard errors, confidence intervals and covariance matrix.

        Parameters
        ----------
        method : {"auto", "information", "profile", "sandwich", "bootstrap"}
            "auto" is "sandwich" under sampling weights or a survey's design, else "information".
            "information" inverts the observed information, and "sandwich" allows for a wrong model.
            Both give Wald's intervals, or the profile likelihood's where Wald's are poor and that
            is quick. "profile" is "information" with every interval profiled, to the plain
            chi-squared limit. "bootstrap" refits resampled rows, and gives percentile intervals.
            For your own model, "sandwich" and "bootstrap" need `rowwise = True`.
        level : float
            The intervals' coverage, between 0 and 1.
        n_resamples : int
            The bootstrap's number of refits, at least 10.
        random_state : int, Generator, RandomState or None
            Seeds the bootstrap. None is a fixed seed.
        data : object or None
            The fitted data, if `has_data` is False. For an estimator it is X, or a dict of the
            arguments of `fit`, such as `{"X": X, "y": y}`.

        Returns
        -------
        Uncertainty
            Its `estimates`, `errors`, `lower` and `upper` are dicts like that of `standard_errors`.
            It prints as a table.

        Examples
        --------
        >>> import latentia as lt
        >>> fit = lt.Mixture(1, "poisson").fit({"calls": [2, 3, 5, 6]}).result_
        >>> fit.uncertainty("profile").upper["calls.rate"].round(1)
        array([6.3])
        """
        found, is_fresh = self._assess(method, level, n_resamples, random_state, data)
        method = found.method
        if (quadratic := self.unchecked.get((method, level))) and (is_fresh or self.is_current):
            # A scan's files may have gone since the errors were taken.
            with suppress(InputError), self._local(self.data if data is None else data) as local:
                found = checked(found, local, quadratic, self.search.others)
                self.assessed[method, level] = found
                self.unchecked.pop((method, level), None)
        return found

    def _assess(
        self,
        method: str,
        level: float = 0.95,
        n_resamples: int = 500,
        random_state: Any = None,
        data: Any = None,
    ) -> tuple[Uncertainty, bool]:
        """The errors, with intervals that may be unchecked, and whether they are new."""
        check_choice("method", method, ("auto", *METHODS))
        method = self.default_method if method == "auto" else method
        check_number("n_resamples", n_resamples, 10)
        check_number("level", level, 0.0)
        check_level(level)
        if data is None and (known := self.assessed.get((method, level))):
            return known, False
        data = self._own_data(data)
        if method == "bootstrap" and (self.design or self.target.by_design(data)):
            raise InputError("The bootstrap would ignore the clusters and strata. Use 'sandwich'.")
        if method == "sandwich" and self.design and not self.target.by_design(data):
            raise InputError(
                f"The fit had {self.design}, and this data has no design. Pass them as in the fit, "
                "such as data={'X': X, 'clusters': clusters}."
            )
        if (known := self.assessed.get((method, level))) and UNCHECKED not in known.remarks:
            return known, False
        with self._local(data, method in ("sandwich", "bootstrap")) as local:
            found, quadratic = assess(local, method, level, n_resamples, random_state)
        if quadratic:
            self.assessed[method, level], self.unchecked[method, level] = found, quadratic
        return found, True

    @contextmanager
    def _local(self, data: Any, by_row: bool = False) -> Iterator[LocalCoordinates]:
        model, rows = self.target.bind(data, by_row=by_row)
        # Degenerate fits overflow on the way to their flags.
        with open_workers(self.target.n_jobs) as workers, np.errstate(all="ignore"):
            yield LocalCoordinates(Problem(model, rows, workers), self.params, self.target, data)

    def posterior(self, data: Any = None, subjects: Any = None) -> Posterior:
        """The posterior of a `JointModel`'s hidden variable z, at the estimates.

        Parameters
        ----------
        data : object or None
            Rows in memory, in the form that was fitted. None is the fitted rows.
        subjects : array-like of shape (n_rows,), str or None
            As in `lt.fit`. None is as in the fit. Each row has the posterior of its subject.

        Returns
        -------
        Posterior
            With each row's `probabilities`, and `expect` for posterior means.
        """
        data = self._own_data(None) if data is None else data
        if chunks_of(data):
            raise InputError("A posterior needs rows in memory. Pass one chunk at a time, as data.")
        return self.target.joint_posterior(self.params, data, subjects)

    def half_steps(self) -> list[Decomposition]:
        """The log-likelihood and its lower bound after each E-step and each M-step.

        It needs a fit with `keep_path=True`, and of your own model a `q`.

        Returns
        -------
        list of Decomposition, of length 2 * n_iter + 1
            After the first E-step, the first M-step, the second E-step, and so on.
        """
        if not self.path:
            raise InputError("The steps were not kept. Fit with keep_path=True.")
        problem = Problem(*self.target.bind(self._own_data(None)))
        points = list(map(problem.evaluate, self.path))
        return [
            bound(problem, now, then) for then, now in pairwise(p for p in points for _ in "EM")
        ]

    def _own_data(self, data: Any) -> Any:
        if self.reason is Reason.ASSIGNED:
            raise InputError("This needs a fit, and the parameters were set by hand.")
        if self.reason is Reason.STREAM:
            raise InputError("This needs a maximum, and a stream only nears one. Fit all the rows.")
        if data is None and not self.has_data:
            raise InputError(
                "A fit that was saved, pickled or copied holds no data, and nor does one whose "
                "array was deleted. Pass it again, as data=."
            )
        data = self.data if data is None else data
        found = Problem(*self.target.bind(data, by_row=False)).evaluate(self.params).log_likelihood
        if not np.isclose(found, self._height, rtol=1e-6, atol=1e-6):
            raise InputError("The data is not what was fitted: it has changed since. Fit again.")
        return data

    def summary(self) -> text.Summary:
        """The estimates and how the fit went, as text.

        A converged fit of up to 30 numbers, which has its data, also shows errors and intervals.

        Returns
        -------
        str
            It shows without quotes at a prompt.
        """
        values = {name: np.ravel(v) for name, v in self.target.publish(self.params).items()}
        notes = [f"Log-likelihood {self.log_likelihood:.4f}.", *self.account()]
        if self.integration_error:
            notes.insert(1, f"Integrating over z leaves an error of {self.integration_error:.2g}.")
        if self.converged and self.has_data and sum(map(len, values.values())) <= MOST_IN_SUMMARY:
            errors = self.uncertainty()
            return text.page("Maximum likelihood", [errors.table()], notes + errors.account())
        cells = [[name, np.array2string(v, threshold=6, precision=4)] for name, v in values.items()]
        return text.page("Maximum likelihood", [[["parameter", "estimate"], *cells]], notes)

    def account(self) -> Iterator[str]:
        """Say how the fit stopped, and which other maxima the search saw.

        Yields
        ------
        str
            One line of text at a time.
        """
        if self.reason is Reason.ASSIGNED:
            yield "The parameters were set by hand, and not fitted."
            return
        if self.reason is Reason.STREAM:
            yield "Stepwise EM, which nears the maximum as rows come."
            return
        search, ending = self.search, "Converged" if self.converged else "Not converged"
        yield f"{ending} after {text.count(self.n_iter, 'iteration')}. {search.in_words()}"
        if others := search.others:
            more = f", and {len(others) - MOST_OTHERS} more" if len(others) > MOST_OTHERS else ""
            listed = ", ".join(map(_describe, others[:MOST_OTHERS]))
            yield f"Other maxima seen, in nats from this one: {listed}{more}."

    def plot(self) -> Figure:
        """Draw the log-likelihood at each step, and its distance below the last on a log scale.

        Returns
        -------
        matplotlib.figure.Figure
        """
        figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
        gaps = self.history[-1] - self.history
        left.plot(self.history, ".-")
        right.semilogy(np.where(gaps > 0, gaps, np.nan), ".-")
        left.set(xlabel="iteration", ylabel="log-likelihood")
        right.set(xlabel="iteration", ylabel="nats still to come")
        return figure


def _describe(other: OtherMaximum) -> str:
    details = [f"from {text.count(other.n_starts, 'start') if other.n_starts else 'a move'}"]
    details += ["degenerate"] * other.degenerate
    return f"{'about ' * other.estimated}{-other.shortfall:+,.2f} ({', '.join(details)})"


def decompose(current: Any, previous: Any, data: Any) -> Decomposition:
    """Split a log-likelihood into EM's lower bound (the ELBO) and a KL divergence.

    Parameters
    ----------
    current : Fit, fitted estimator or dict
        The parameters at which the log-likelihood is taken. A dict is like `Fit.params`.
    previous : Fit, fitted estimator or dict
        The parameters, of the same model, whose posterior gives the bound. Only one of the two may
        be a dict.
    data : object
        The data of your own model. For an estimator it is X, or a dict of the arguments of `fit`.
        With the X that was fitted, the other arguments are as they were then.

    Returns
    -------
    Decomposition
        The totals `log_likelihood`, `elbo`, `kl`, `q`, `r` and `entropy`, in nats.

    Examples
    --------
    >>> import latentia as lt
    >>> geyser = lt.datasets.faithful()
    >>> early = lt.GaussianMixture(2, n_init=1, tol=0, max_iter=1).fit(geyser)
    >>> split = lt.decompose(lt.GaussianMixture(2).fit(geyser), early, geyser)
    >>> round(split.log_likelihood), split.elbo < split.log_likelihood
    (-1130, True)
    """
    both = [getattr(given, "result_", given) for given in (current, previous)]
    fits = [given for given in both if isinstance(given, Fit)]
    if not fits or not all(isinstance(given, Fit | dict) for given in both):
        raise InputTypeError("decompose takes two fits or fitted estimators, or one and a dict.")
    now, then = (given.params if isinstance(given, Fit) else given for given in both)
    shapes = [{name: np.shape(value) for name, value in params.items()} for params in (now, then)]
    if shapes[0] != shapes[1]:
        raise InputError(f"The fits are of different models: {shapes[0]} and {shapes[1]}.")
    model, rows = fits[0].target.bind(data, fits[0].data if fits[0].has_data else None)
    with open_workers(fits[0].target.n_jobs) as workers:
        problem = Problem(model, rows, workers)
        return bound(problem, *map(problem.evaluate, (now, then)))
