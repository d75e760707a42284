"""The distribution of one column: the simplest way to add a family."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from latentia.core.constraints import Constraint
from latentia.core.tree import Array, Tree
from latentia.families.base.special import HUGE
from latentia.families.base.widths import Widths

type Limits = Mapping[str, tuple[Any, Any]]
LEAST_SHAPE, MOST_SHAPE = 1e-8, 1e10  # beyond which the M-step is lost to rounding


class Distribution:
    """The distribution of one column in one component. Subclass it to add a family.

    A subclass needs `constraints`, `log_density` and `guess`. Parameters arrive by name, as arrays
    that broadcast against the values `x`, so write NumPy formulas. Missing cells, weights, fixed
    values, standard errors and the guard against collapse need no code.

    Attributes
    ----------
    constraints : dict
        Every parameter's name, with `lt.real`, `lt.positive` or `lt.unit_interval`.
    discrete : bool
        Whether the values are counts, so that `log_density` is the log of a probability.
    support : str
        The allowed values in words, for the message about one that `allows` refuses.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia as lt
    >>> class Logistic(lt.Distribution):
    ...     constraints = {"centre": lt.real, "scale": lt.positive}
    ...
    ...     def log_density(self, x, centre, scale):
    ...         z = (x - centre) / scale
    ...         return -z - 2 * np.logaddexp(0, -z) - np.log(scale)
    ...
    ...     def guess(self, mean, variance):
    ...         return {"centre": mean, "scale": np.sqrt(variance) / 2}
    >>> x = np.random.default_rng(0).logistic([2, 12], 1, (1000, 2)).ravel()
    >>> lt.Mixture(2, Logistic()).fit({"x": x}).params_["x.centre"].round()
    array([ 2., 12.])
    """

    constraints: Mapping[str, Constraint] = {}
    discrete = False
    support = "any number"

    @property
    def name(self) -> str:
        """What messages and summaries call the family. By default, the name of the class."""
        return type(self).__name__

    def allows(self, x: Array) -> Array:
        """Which values are in the support, which must not depend on the parameters. Optional.

        Parameters
        ----------
        x : ndarray of any shape

        Returns
        -------
        ndarray of bool, with the shape of `x`
        """
        return np.ones(x.shape, bool)

    def log_density(self, x: Array, *args: Any, **params: Any) -> Array:
        """The log of the density, or of the probability, with all its constants.

        Parameters
        ----------
        x : ndarray of any shape
            Values in the support, never NaN.
        *args, **params : ndarray
            Each parameter, passed by name. It broadcasts against `x`.

        Returns
        -------
        ndarray with the broadcast shape
        """
        raise NotImplementedError

    def guess(self, mean: Array, variance: Array) -> Mapping[str, Any]:
        """Rough parameters for values with this mean and variance, from which a fit starts.

        Parameters
        ----------
        mean, variance : ndarray of shape (..., n_columns)

        Returns
        -------
        dict
            For each parameter, a number or an array of that shape.
        """
        raise NotImplementedError

    def moments(self, *args: Any, **params: Any) -> tuple[Array, Array]:
        """The mean and the variance. Optional: for `impute`.

        Parameters
        ----------
        *args, **params : ndarray of shape (..., n_components, n_columns)
            Each parameter, passed by name.

        Returns
        -------
        mean, variance : ndarray of the same shape
        """
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, *args: Any, **params: Any) -> Array:
        """One random value for each set of parameters. Optional: for `sample`.

        Parameters
        ----------
        rng : numpy.random.Generator
        *args, **params : ndarray of shape (n_columns, n_rows)
            Each parameter, passed by name.

        Returns
        -------
        ndarray of shape (n_columns, n_rows)
        """
        raise NotImplementedError

    def limits(self, low: Array, high: Array, step: Array) -> Limits:
        """Bounds on the parameters, such as those beyond which the formulas fail. Optional.

        Parameters
        ----------
        low, high, step : ndarray of shape (n_columns,)
            Each column's least and greatest value, and the smallest gap between its values.

        Returns
        -------
        dict
            For any parameters, (least, most). Each is a number or has the shape (n_columns,).
        """
        return {}

    def defines(self, method: str) -> bool:
        """Whether the subclass has its own version of a method.

        Parameters
        ----------
        method : str
            Its name, such as "draw".

        Returns
        -------
        bool
        """
        return getattr(type(self), method) is not getattr(Distribution, method)

    def _widths(self, params: Tree) -> Widths | None:
        """A formula for them, which saves measuring the density."""
        return None


class ExponentialDistribution(Distribution):
    """Its log-density is constant + Σ coefficients × features + base, and its M-step is closed."""

    @abstractmethod
    def features(self, x: Array) -> Sequence[Array]: ...

    @abstractmethod
    def natural(self, *args: Any, **params: Any) -> Sequence[Array]:
        """The constant, then the coefficient of each feature."""

    @abstractmethod
    def solve(self, averages: Sequence[Array], limits: Limits) -> Tree:
        """The best parameters within `limits`, for these averages of the features."""

    def base(self, x: Array) -> Array | None:
        return None

    def size(self, x: Array, *args: Any, **params: Any) -> Array:
        """Roughly, of the terms that cancel. With a `base`, it must be `x` itself."""
        return np.zeros(x.shape)

    def precise(self, x: Array, *args: Any, **params: Any) -> Array:
        """The log-density by a slower formula, for when the `size` is huge."""
        raise NotImplementedError

    def log_density(self, x: Array, *args: Any, **params: Any) -> Array:
        constant, *coefficients = self.natural(**params)
        terms = sum(c * f for c, f in zip(coefficients, self.features(x), strict=True))
        return self.completed(constant + terms, x, params)

    def completed(self, terms: Array, x: Array, params: Tree) -> Array:
        """The log-density, from all of it but the base."""
        base = self.base(x)
        logs = np.asarray(terms + (0 if base is None else base))
        if ((size := self.size(x, **params)) > HUGE).any():
            # Far from the peak, the terms do not cancel.
            near = (size > HUGE) & (np.abs(logs) < 10 * size / HUGE + HUGE**0.5)
            x, *own = (np.broadcast_to(a, near.shape)[near] for a in (x, *params.values()))
            logs[near] = self.precise(x, **dict(zip(params, own, strict=True)))
        return logs

    def _widths(self, params: Tree) -> Widths:
        mean, variance = self.moments(**params)
        return Widths(mean, variance, variance)
