"""The base classes of a user's own model."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from latentia.core.constraints import Constraint
from latentia.data.user_units import RowUnits
from latentia.inference.posterior import Posterior
from latentia.models.user.density import Density, row_terms
from latentia.models.user.latents import Continuous, Discrete, latent_of

type Values = dict[str, Any]


class Model:
    """The base class of a model whose E-step you know, for `lt.fit`.

    Write `initialize` and `e_step`, and at least one of `m_step` and `q`. Parameters and statistics
    are dicts of arrays or floats.

    Attributes
    ----------
    constraints : dict
        For each parameter that is not free to take any real value: `lt.positive`,
        `lt.unit_interval`, `lt.simplex` or `lt.positive_definite`.
    rowwise : bool
        Whether the data is independent rows, which may be split among threads and resampled.
    backend : {"numpy", "jax"}
        With "jax", `q` is written in `jax.numpy`, and is compiled and differentiated automatically.
    """

    constraints: ClassVar[Mapping[str, Constraint]] = {}
    rowwise: bool = False
    backend: str = "numpy"

    def initialize(self, data: Any, rng: np.random.Generator) -> Values:
        """Choose the parameters from which a run starts.

        Parameters
        ----------
        data : object
            As given to `lt.fit`, or a sample of a scan.
        rng : numpy.random.Generator
            Draw from it so that the starts differ.

        Returns
        -------
        dict
            Every parameter. These names and shapes hold for the whole fit.
        """
        raise NotImplementedError

    def e_step(self, params: Values, data: Any) -> tuple[Values, float]:
        """Compute the expected sufficient statistics and the log-likelihood.

        Parameters
        ----------
        params : dict
            The current parameters, which must not be changed.
        data : object
            As given to `lt.fit`, or some of its rows.

        Returns
        -------
        statistics : dict
            What `m_step` and `q` need, as sums over the rows and not means.
        log_likelihood : float
            The total for these rows, at `params`.
        """
        raise NotImplementedError

    def m_step(self, statistics: Values, params: Values) -> Values:
        """Find parameters that maximise Q, or at least raise it. Optional, if there is a `q`.

        Parameters
        ----------
        statistics : dict
            From `e_step`, added over all the rows.
        params : dict
            The parameters that gave them.

        Returns
        -------
        dict
            The new parameters. Any that it leaves out are found numerically, from `q`.
        """
        return {}

    def q(self, params: Values, statistics: Values) -> float:
        """EM's Q function: the expected log p(x, z; params). Optional, if `m_step` is complete.

        Parameters
        ----------
        params : dict
            The parameters at which to evaluate it.
        statistics : dict
            From `e_step`, whose posterior the expectation is under.

        Returns
        -------
        float
            The total over the rows. Terms with no parameter in them may be left out.
        """
        raise NotImplementedError

    def align(self, params: Values, reference: Values) -> Values:
        """Undo any label switching in a bootstrap refit. Optional.

        Parameters
        ----------
        params : dict
            The refit's estimates.
        reference : dict
            The original estimates, from which the refit started.

        Returns
        -------
        dict
            `params`, relabelled to match `reference`. By default, it is unchanged.
        """
        return params


class JointModel(Model):
    """The base class of a model of which you know only log p(x, z; θ), for `lt.fit`.

    Set `latent`, and write `initialize` and `log_joint`. `e_step` and `q` follow from them.

    Attributes
    ----------
    latent : Discrete, Continuous or a tuple of both
        The kind of hidden variable z that each row, or each subject, has.
    backend : {"numpy", "jax"}
        With "jax", `log_joint` is written in `jax.numpy`, and is compiled and differentiated
        automatically, which is far quicker with many parameters.
    constraints, rowwise
        As in `Model`.
    """

    latent: Discrete | Continuous | tuple[Discrete, Continuous]

    def log_joint(self, params: Values, data: Any, z: Any) -> Any:
        """The log of the joint density of each row and its hidden variable.

        Parameters
        ----------
        params : dict
            The parameters θ.
        data : object
            As given to `lt.fit`, or some of its rows.
        z : int, or ndarray of shape (n_rows,) or (n_rows, dim)
            If discrete, one value for all the rows. If continuous, one for each row. If both, a
            tuple of the two.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        raise NotImplementedError

    def log_latent(self, params: Values, data: Any, z: Any) -> Any:
        """log p(z), the part of `log_joint` that a subject's rows share. Only for `subjects`.

        Parameters
        ----------
        params, data, z
            As in `log_joint`. A subject's rows all have its z.

        Returns
        -------
        float or ndarray of shape (n_rows,)
        """
        raise NotImplementedError

    def _density(self, params: Values, data: Any) -> Density:
        units = RowUnits.of(data)
        return Density(partial(row_terms, self, params, units.data, repeats=units.repeats), units)

    def posterior(self, params: Values, data: Any) -> Posterior:
        """Each row's posterior of z, from `log_joint`.

        Parameters
        ----------
        params, data
            As in `log_joint`.

        Returns
        -------
        Posterior
        """
        return latent_of(self).posterior(self._density(params, data))

    def e_step(self, params: Values, data: Any) -> tuple[Values, float]:
        """The E-step, from `log_joint`. You need not write it.

        Parameters
        ----------
        params, data
            As in `log_joint`.

        Returns
        -------
        statistics : dict
            Under "parts", a list of pairs: some of the rows, and their `Posterior`.
        log_likelihood : float
        """
        posterior = self.posterior(params, data)
        # Lists add by joining, so these statistics add over rows like any others.
        return {"parts": [(data, posterior)]}, float(RowUnits.of(data).total(posterior.row_scores))

    def q(self, params: Values, statistics: Values) -> float:
        """EM's Q function, from `log_joint`. You need not write it.

        Parameters
        ----------
        params, statistics
            As in `Model.q`.

        Returns
        -------
        float
        """
        parts = statistics["parts"]
        return sum((self._density(params, data).expected(own) for data, own in parts), 0.0)


def defines(model: Model, method: str) -> bool:
    return getattr(getattr(model, method), "__func__", None) is not getattr(Model, method)
