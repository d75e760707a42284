"""Standard errors and intervals, as a user gets them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from latentia.core import text, tree
from latentia.core.tree import Array, Tree

BOUNDARY = "on a boundary"
RISING = "not at a maximum"
UNIDENTIFIED = "not identified"
WEAK = "barely identified"
_MEANINGS = {
    BOUNDARY: " That is normal for a probability of 0 or 1.",
    RISING: " The likelihood still rises there, so lower tol or raise max_iter.",
}
_OF_SPREADS = (
    " It is also normal for a variance of random effects, or of a series' shocks or noise. Any "
    "other spread at its floor has collapsed."
)


@dataclass(frozen=True, repr=False)
class Uncertainty:
    """The standard errors and intervals that `Fit.uncertainty` returns. It prints as a table.

    Attributes
    ----------
    method : str
        "information", "profile", "sandwich" or "bootstrap".
    level : float
        The intervals' coverage, such as 0.95.
    estimates, errors, lower, upper : dict of ndarray
        Each is named and shaped like the estimates. NaN marks what cannot be trusted.
    names : list of str, of length n_estimates
        The name of each single number, such as "means[0, 1]", in the order of `covariance`.
    covariance : ndarray of shape (n_estimates, n_estimates)
    flags : dict
        For each of `names` that has no interval, or one without an end, the reason.
    remarks : list of str
        Warnings about the intervals as a whole.
    profiled : list of str
        Those of `names` whose intervals are from the profile likelihood.

    Examples
    --------
    >>> import latentia as lt
    >>> model = lt.Mixture(1, "poisson").fit({"calls": [2, 3, 5, 6]})
    >>> model.result_.uncertainty().errors["calls.rate"].round(2)
    array([1.])
    """

    method: str
    level: float
    estimates: Tree
    errors: Tree
    lower: Tree
    upper: Tree
    names: list[str]
    covariance: Array
    flags: dict[str, str]
    remarks: list[str] = field(default_factory=list)
    profiled: list[str] = field(default_factory=list)

    def cells(self, name: str) -> Array:
        """One parameter's estimates, errors, and lower and upper ends.

        Parameters
        ----------
        name : str
            A key of `estimates`.

        Returns
        -------
        ndarray of shape (*estimates[name].shape, 4)
        """
        return np.stack(
            [t[name] for t in (self.estimates, self.errors, self.lower, self.upper)], -1
        )

    def table(self) -> list[list[str]]:
        """The estimates, errors and intervals as text.

        Returns
        -------
        list of lists of str, of shape (1 + n_estimates, 4)
            The headings come first.
        """
        rows = np.concatenate([self.cells(name).reshape(-1, 4) for name in self.estimates])
        return [["parameter", "estimate", "SE", f"{self.level * 100:g}% interval"]] + [
            [name, *text.estimate(row, row[1])] for name, row in zip(self.names, rows, strict=True)
        ]

    def notes(self, words: Mapping[str, str] | None = None) -> list[str]:
        """The remarks, and why any estimate has no interval.

        Parameters
        ----------
        words : dict or None
            What to call each of `names`. One that it lacks is not mentioned.

        Returns
        -------
        list of str
        """
        flagged: dict[tuple[str, str], list[str]] = {}
        for name, why in self.flags.items():
            lack = "No end found to the interval" if name in self.profiled else "No interval"
            flagged.setdefault((lack, why), []).append(name)
        return [self._reworded(remark, words) for remark in self.remarks] + [
            f"{lack} for {text.series(called, 8)}: {why}.{_MEANINGS.get(why, '')}"
            + _OF_SPREADS * (why == BOUNDARY and not all("probabilities" in n for n in names))
            for (lack, why), names in flagged.items()
            if (called := _called(names, words))
        ]

    def account(self, words: Mapping[str, str] | None = None) -> list[str]:
        """A sentence on where the intervals come from, and then the `notes`.

        Parameters
        ----------
        words : dict or None
            As in `notes`.

        Returns
        -------
        list of str
        """
        return [*self._kinds(_called(self.profiled, words)), *self.notes(words)]

    def _reworded(self, remark: str, words: Mapping[str, str] | None) -> str:
        """Remarks are saved as text, with `names` in them."""
        named = [re.escape(name) for name in self.names if "[" in name and name in remark]
        if words is None or not named:
            return remark
        return re.sub("|".join(named), lambda own: words.get(own[0], "one not shown"), remark)

    def _kinds(self, profiled: list[str]) -> Iterator[str]:
        n_given = sum(np.sum(self.lower[name] < upper) for name, upper in self.upper.items())
        if self.method == "bootstrap":
            yield "Intervals are percentiles of the bootstrap."
        elif profiled and len(self.profiled) < n_given:
            yield (
                f"Intervals are from the profile likelihood for {text.series(profiled, 3)}, and "
                "otherwise from the SEs (Wald's)."
            )
        elif n_given:
            source = "the profile likelihood" if profiled else "the SEs (Wald's)"
            yield f"Intervals are from {source}."

    def __repr__(self) -> str:
        return text.page(f"Errors by the {self.method} method", [self.table()], self.account())


def _called(names: list[str], words: Mapping[str, str] | None) -> list[str]:
    return names if words is None else [*dict.fromkeys(words[n] for n in names if n in words)]


def derived_errors(found: Uncertainty, function: Callable[[Tree], Array]) -> Array:
    """The errors of a function of the estimates, by the delta method.

    A number that depends on an estimate with no error has none.
    """
    names = list(found.estimates)
    estimates, errors = (tree.flatten(own, names) for own in (found.estimates, found.errors))

    def at(vector: Array) -> Array:
        return function(tree.unflatten(vector, found.estimates, names))

    free, certain = np.flatnonzero(errors > 0), at(estimates + 0 * errors)
    slopes = np.empty((*certain.shape, len(free)))
    for column, i in enumerate(free):
        step = np.where(np.arange(len(errors)) == i, 1e-3 * errors[i], 0)
        slopes[..., column] = (at(estimates + step) - at(estimates - step)) / (2 * step[i])
    variances = np.vecdot(slopes @ found.covariance[np.ix_(free, free)], slopes)
    return np.asarray(np.sqrt(np.maximum(variances, 0)) + 0 * certain)


def names_of(estimates: Tree) -> list[str]:
    return [
        name + (str(list(index)) if index else "")
        for name, value in estimates.items()
        for index in np.ndindex(np.shape(value))
    ]
